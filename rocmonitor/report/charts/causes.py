"""A cause before and after, as pairs of bars, and how far each feature lay from the reference in each period."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

import altair as alt

from rocmonitor.alerts.causes.cause import Cause
from rocmonitor.alerts.wording import show_share
from rocmonitor.periods import Calendar
from rocmonitor.plots.chart import BLUE, GREY, PALE_BLUE, RED, SOFT_INK, Chart, Key, Layout, rows_of
from rocmonitor.queries import Row
from rocmonitor.report.charts.timelines import DAY_TICKS, LONG_SPAN, MONTH_TICKS, wall_clock

LINE_HEIGHT, ROW_GAP = 13, 9
# A line of a name leaves a phone room for the chart, and by choice ends where a word does.
LINE = re.compile(r".{1,20}(?:(?<=[ _=])|$)|.{20}")
# Each shade, from its PSI on.
SHADES = {0.0: "#f3f5f8", 0.1: PALE_BLUE, 0.25: "#7fa3dc", 1.0: BLUE}


def cause_chart(cause: Cause) -> Chart:
    """Draw the reference's bar over that of the range."""
    is_auc = cause.measure == "AUC"
    names, height = _names([bar.label for bar in cause.bars])
    rows = []
    for rank, bar in enumerate(cause.bars):
        before, after = (
            "none" if v is None else f"{v:.3f}" if is_auc else show_share(v) for v in (bar.before, bar.after)
        )
        tip = f"{bar.label}: {after}" + ("" if bar.before is None else f", against {before}")
        rows.append({"rank": rank, "before": bar.before, "after": bar.after, "tip": tip})
    legend = Key("Reference", GREY, "area"), Key("These periods", BLUE, "area")
    has_reference = any(bar.before is not None for bar in cause.bars)
    layout = _bars(max(height, 4 * (LINE_HEIGHT + ROW_GAP)), is_auc)
    return Chart(layout, {"bars": rows, "names": names}, legend if has_reference else ())


def courses_chart(courses: Mapping[str, Mapping[int, float]], explained: range, calendar: Calendar) -> Chart | None:
    """Shade each feature's PSI in each period, and mark the start of those that are `explained`."""
    periods = sorted({period for course in courses.values() for period in course})
    if len(periods) < 2:
        return None
    names, height = _names(list(courses))
    ends = dict(zip(periods, [*periods[1:], periods[-1] + 1], strict=True))
    cells = [
        {
            "rank": rank,
            "start": wall_clock(calendar.start(period)),
            "end": wall_clock(calendar.start(ends[period])),
            "shade": SHADES[max(start for start in SHADES if start <= psi)],
            "tip": f"{name}, {calendar.show_period(period)}: PSI {psi:.2f}",
        }
        for rank, (name, course) in enumerate(courses.items())
        for period, psi in course.items()
    ]
    legend = [Key(f"PSI from {start:g}", shade, "area") for start, shade in SHADES.items() if start]
    legend.append(Key("Start of these periods", RED, "line"))
    datasets = {"cells": cells, "names": names, "start": [{"start": wall_clock(calendar.start(explained.start))}]}
    is_long = calendar.start(periods[-1]) - calendar.start(periods[0]) > LONG_SPAN
    return Chart(_cells(height, is_long), datasets, tuple(legend))


def _names(names: Sequence[str]) -> tuple[list[Row], int]:
    """Each name in lines, as an axis would cut a long one, and the height that they need."""
    lines = [LINE.findall(name) or [""] for name in names]
    rows = [{"rank": rank, "lines": each, "rise": (len(each) - 1) / 2} for rank, each in enumerate(lines)]
    return rows, len(rows) * (LINE_HEIGHT * max(map(len, lines)) + ROW_GAP)


def _ranked(dataset: str) -> alt.Chart:
    chart: alt.Chart = rows_of(dataset).encode(alt.Y("rank:O", axis=None))
    return chart


def _name_layer() -> alt.Chart:
    rise = alt.expr(f"-{LINE_HEIGHT} * datum.rise")
    names = _ranked("names").mark_text(align="right", color=SOFT_INK, fontSize=12, lineHeight=LINE_HEIGHT, dy=rise)
    layer: alt.Chart = names.encode(text="lines:N", x=alt.value(-6))
    return layer


@lru_cache
def _bars(height: int, is_auc: bool) -> Layout:
    rows = _ranked("bars").encode(tooltip="tip:N")
    axis = alt.Axis(title=None, tickCount=4, format=".2~f" if is_auc else ".2~p")
    before, after = (alt.X(f"{side}:Q", axis=axis) for side in ("before", "after"))
    return Layout(
        rows.mark_bar(color=GREY, height=7, yOffset=-4).encode(before),
        rows.mark_bar(color=BLUE, height=7, yOffset=4).encode(after),
        _name_layer(),
        height=height,
    )


@lru_cache
def _cells(height: int, is_long: bool) -> Layout:
    ticks = MONTH_TICKS if is_long else DAY_TICKS
    axis = alt.Axis(title=None, format=ticks, grid=False, tickCount=alt.expr("width / 80"))
    start = alt.X("start:T", scale=alt.Scale(type="utc"), axis=axis)
    cells = _ranked("cells").mark_bar(height=LINE_HEIGHT + 2, binSpacing=0)
    return Layout(
        cells.encode(start, alt.Color("shade:N", scale=None), x2="end:T", tooltip="tip:N"),
        rows_of("start").mark_rule(color=RED, strokeWidth=1.5).encode(start),
        _name_layer(),
        height=height,
    )
