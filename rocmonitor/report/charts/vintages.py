"""The positive rate and the AUC by label age: a named line for each vintage, and a broad grey one for the reference."""

import math
from functools import lru_cache
from itertools import cycle
from typing import Any, NamedTuple

import altair as alt
import numpy as np

from rocmonitor.alerts.reference import FEWEST_LABELS
from rocmonitor.periods import Calendar
from rocmonitor.plots.chart import AMBER, BLUE, GREY, RED, Chart, Layout, rows_of
from rocmonitor.queries.vintages import POSITIVE_COUNT, ROW_COUNT, Vintages, vintage_figures
from rocmonitor.stats.arrays import Floats

COLOURS = (BLUE, AMBER, "#17793f", "#8a3fb0", "#0b7f8c", RED, "#5c4a1e", "#c2378a")  # all dark enough for text
TITLES = {"rate": "Positive rate by label age", "auc": "AUC by label age"}
FORMATS = {"rate": ".2%", "auc": ".3f"}
MOST_LINES, POOLED_LINES = 36, 12  # more periods than the first are pooled into as many lines as the second
NAME_HEIGHT, LEAST_HEIGHT = 14, 220  # in pixels


class Line(NamedTuple):
    """Some rows, followed through the ages that all of them have reached."""

    name: str
    dates: str
    colour: str
    sums: Floats  # NaN at the other ages


def vintage_charts(vintages: Vintages, calendar: Calendar) -> dict[str, Chart]:
    """Draw both charts, by their titles."""
    periods, unit = list(vintages.periods), f"{calendar.word}s"
    size = 1 if len(periods) <= MOST_LINES else math.ceil(len(periods) / POOLED_LINES)
    groups = [periods[start : start + size] for start in range(0, len(periods), size)]
    has_all_rows = vintages.reference[:, [ROW_COUNT]] == vintages.reference[0, ROW_COUNT]
    lines = [Line("Usual", "Usual (the reference by age)", GREY, np.where(has_all_rows, vintages.reference, np.nan))]
    for group, colour in zip(groups, cycle(COLOURS)):
        sums = np.sum([vintages.periods[period] for period in group], axis=0)
        name, dates = (calendar.show_periods(group[0], last) for last in (group[0], group[-1]))
        lines.append(Line(name, dates, colour, sums))
    axis = f"Label age in {unit}" + (f" ({size} {unit} a line)" if size > 1 else "")
    return {title: _chart(lines, vintages.ages.tolist(), field, axis) for field, title in TITLES.items()}


def _chart(lines: list[Line], ages: list[int], field: str, axis: str) -> Chart:
    drawn = [points for line in lines if (points := _points(line, ages, field))]
    points = [point for line in drawn for point in line]
    height = max(LEAST_HEIGHT, NAME_HEIGHT * len(lines))
    ends = sorted((line[-1] for line in drawn), key=lambda point: point["value"])
    values = [point["value"] for point in points] or [0.5]
    low, high = 0 if field == "rate" else min(values), max(values)
    places = _spread([end["value"] for end in ends], (high - low) * NAME_HEIGHT / height, high)
    edge = max((end["age"] for end in ends), default=0)
    names = [
        end | {"edge": edge, "place": place, "text": f"{end['name']}: {end['value']:{FORMATS[field]}}"}
        for end, place in zip(ends, places, strict=True)
    ]
    return Chart(_layout(field, axis, height), {f"{field}_points": points, f"{field}_names": names})


def _points(line: Line, ages: list[int], field: str) -> list[dict[str, Any]]:
    points = []
    for age, sums, (rate, auc) in zip(ages, line.sums, vintage_figures(line.sums), strict=True):
        positives, value = sums[POSITIVE_COUNT], rate if field == "rate" else auc
        if value is not None and (field == "rate" or positives >= FEWEST_LABELS):
            counts = f"{positives:,.0f} of {sums[ROW_COUNT]:,.0f} rows positive"
            tip = f"{line.dates}, at age {age}: {value:{FORMATS[field]}} ({counts})"
            points.append({"name": line.name, "colour": line.colour, "age": age, "value": value, "tip": tip})
    return points


def _spread(values: list[float], gap: float, highest: float) -> list[float]:
    """Move rising values until they lie a `gap` apart, with none above the `highest`."""
    steps = gap * np.arange(len(values))
    lifted = np.maximum.accumulate(np.array(values) - steps)
    return list((np.minimum(lifted, highest - gap * (len(values) - 1)) + steps).tolist())


@lru_cache
def _layout(field: str, axis: str, height: int) -> Layout:
    ages = alt.Axis(title=axis, titleFontWeight="normal", grid=False, tickMinStep=1, tickCount=6)
    figures = alt.Axis(title=None, format=".2~%" if field == "rate" else ".3~f", tickCount=4)
    x = alt.X("age:Q", axis=ages, scale=alt.Scale(nice=False))
    y = alt.Y("value:Q", axis=figures, scale=alt.Scale(zero=field == "rate", nice=False))
    colour = alt.Color("colour:N", scale=None)
    lines = rows_of(f"{field}_points").encode(x, y, colour, detail="name:N")
    names = rows_of(f"{field}_names").encode(color=colour, tooltip="tip:N")
    return Layout(
        lines.transform_filter(alt.datum.colour == GREY).mark_line(strokeWidth=6, opacity=0.45),
        lines.transform_filter(alt.datum.colour != GREY).mark_line(strokeWidth=1.3),
        # A dot ends each line, and a faint rule leads from it to the line's name.
        names.mark_circle(size=22, opacity=1).encode(x, y),
        names.mark_rule(strokeDash=[1, 3], opacity=0.6).encode(x, y, x2="edge:Q"),
        names.mark_rule(strokeWidth=0.6, x2Offset=18).encode(y, x="edge:Q", x2="edge:Q", y2="place:Q"),
        names.mark_text(align="left", dx=21, fontSize=11).encode(x="edge:Q", y="place:Q", text="text:N"),
        lines.mark_circle(size=120, opacity=0).encode(tooltip="tip:N"),
        height=height,
    )
