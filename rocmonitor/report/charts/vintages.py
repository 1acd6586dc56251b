"""The positive rate and the AUC by label age: a line for each recent vintage, and a grey one for the reference."""

import math
from functools import lru_cache

import altair as alt
import numpy as np

from rocmonitor.alerts.rules import FEWEST_LABELS
from rocmonitor.periods import Calendar
from rocmonitor.plots.chart import AMBER, BLUE, GREY, Chart, Key, Layout, rows_of
from rocmonitor.queries.vintages import POSITIVE_COUNT, ROW_COUNT, Vintages, vintage_figures
from rocmonitor.stats.arrays import Floats

SHADES = ("#c3d5f0", "#a3bde6", "#7fa3db", "#5a87cc", BLUE, AMBER)  # from the oldest vintage to the newest
TITLES = {"rate": "Positive rate by label age", "auc": "AUC by label age"}


def vintage_charts(vintages: Vintages, calendar: Calendar) -> dict[str, Chart]:
    """Draw both charts, by their titles. Neighbouring periods are pooled until there are few enough lines."""
    periods = list(vintages.periods)
    size = math.ceil(len(periods) / len(SHADES))
    groups = [periods[max(stop - size, 0) : stop] for stop in range(len(periods), 0, -size)][::-1]
    lines, legend = _line(vintages, vintages.reference, GREY), [Key("Reference", GREY, "line")]
    for group, shade in zip(groups, SHADES[-len(groups) :], strict=True):
        sums = np.array([vintages.periods[period] for period in group])
        has_enough = np.mean(~np.isnan(sums[..., [ROW_COUNT]]), axis=0) >= 0.5  # of the periods have reached the age
        lines += _line(vintages, np.where(has_enough, np.nansum(sums, axis=0), 0), shade)
        legend.append(Key(calendar.show_periods(group[0], group[-1]), shade, "line"))
    unit = f"{calendar.word}s"
    return {title: Chart(_layout(field, unit), {"lines": lines}, tuple(legend)) for field, title in TITLES.items()}


def _line(vintages: Vintages, sums: Floats, shade: str) -> list[dict[str, object]]:
    points = zip(vintages.ages.tolist(), sums[:, POSITIVE_COUNT], vintage_figures(sums), strict=True)
    return [
        {"age": age, "shade": shade, "rate": rate, "auc": auc if positives >= FEWEST_LABELS else None}
        for age, positives, (rate, auc) in points
        if rate is not None
    ]


@lru_cache
def _layout(field: str, unit: str) -> Layout:
    ages = alt.Axis(title=f"Label age in {unit}", titleFontWeight="normal", grid=False, tickMinStep=1, tickCount=6)
    figures = alt.Axis(title=None, format=".2~%" if field == "rate" else ".3~f", tickCount=4)
    lines = rows_of("lines").encode(
        alt.X("age:Q", axis=ages, scale=alt.Scale(nice=False)),
        alt.Y(f"{field}:Q", axis=figures, scale=alt.Scale(zero=field == "rate")),
        color=alt.Color("shade:N", scale=None),
    )
    reference = lines.transform_filter(alt.datum.shade == GREY).mark_line(strokeWidth=5, opacity=0.45)
    return Layout(reference, lines.transform_filter(alt.datum.shade != GREY).mark_line(strokeWidth=1.5), height=220)
