"""Figures over time, in the monitor's time zone whatever the browser's."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from itertools import groupby, pairwise
from statistics import median
from typing import Any, NamedTuple

import altair as alt

from rocmonitor.alerts.model_checks import SHIFTED_PSI
from rocmonitor.alerts.rules import rules_of_chart
from rocmonitor.alerts.wording import show_share
from rocmonitor.errors import escaped
from rocmonitor.periods import Calendar
from rocmonitor.plots.chart import (
    AMBER,
    BLUE,
    DASH,
    GREEN,
    GREY,
    GRID,
    PALE_BLUE,
    PALE_RED,
    RED,
    SCORE_FORMAT,
    Chart,
    Key,
    Layout,
    needs_log_scale,
    rows_of,
)
from rocmonitor.plots.score_text import show_score
from rocmonitor.queries import Row
from rocmonitor.queries.review import Review
from rocmonitor.queries.versions import read_releases
from rocmonitor.report.formatting import awaited_estimate, shown_projection, shows_estimates

MOST_DOTS = 50
MOST_NAMED_RELEASES = 20
MILLISECOND = timedelta(milliseconds=1)
# Over a few months, a tick on the first of a month or year is one more day.
DAY_TICKS = dict.fromkeys(["minutes", "hours"], "%H:%M") | dict.fromkeys(
    ["date", "week", "month", "quarter", "year"], "%b %-d"
)
MONTH_TICKS = DAY_TICKS | dict.fromkeys(["month", "quarter", "year"], "%b %Y")
LONG_SPAN = timedelta(days=150)
AFTER_THE_END = timedelta(days=2)  # a later message, as after a backfill, would stretch the axis over nothing


class Style(NamedTuple):
    """How a chart draws its figure."""

    name: str
    form: str  # of the axis's labels
    from_zero: bool = False
    is_log: bool = False
    height: int = 160


class Timeline:
    """The charts of one history. A period stands at its start, and is drawn as wide as it is long."""

    def __init__(self, review: Review) -> None:
        calendar, self._review, self._rows = review.snapshot.calendar, review, review.points
        self._step = review.periods_a_point * calendar.length // MILLISECOND
        self._times = [wall_clock(row["period_start"]) for row in self._rows]
        self._names = [_period_name(row, calendar) for row in self._rows]
        self._incidents = [row for row in review.real_incidents if row["segment"] == review.selection.segment]
        # The line breaks where rows stopped for unusually long, as between two seasons.
        gaps = [later - earlier for earlier, later in pairwise(self._times)]
        longest = 2.5 * median(gaps or [0])
        self._before_gap = {index for index, gap in enumerate(gaps) if gap > longest}

    def auc(self) -> Chart | None:
        """Draw the AUC, its interval and the reference's AUC, what to expect of young periods, and each message."""
        extras = {"projected": list(map(shown_projection, self._rows))}
        current = self._current()
        with_estimates = not current and shows_estimates([*self._review.history, *self._rows])
        if with_estimates:
            extras["estimate"] = list(map(awaited_estimate, self._rows))
        for end in ("low", "high"):
            extras[end] = [row[f"projected_auc_{end}" if row["auc"] is None else f"auc_ci_{end}"] for row in self._rows]
        tips = [_auc_tip(row, with_estimates) for row in self._rows]
        periods, messages = self._periods(self._column("auc"), tips, extras, MOST_DOTS * 2), self._messages()
        for message in messages:
            nearest = min((each for each in periods if "tip" in each), key=lambda of: abs(of["time"] - message["time"]))
            nearest["tip"] += message.pop("tip")
        marks = {"current": current, "alerts": [each for each in messages if each["is_alert"]]}
        marks["all_clears"] = [each for each in messages if not each["is_alert"]]
        marks["releases"] = self._releases()
        baselines = (self._review.baselines.before(row["period_end"]) for row in self._rows)
        reference = [baseline.auc if baseline else None for baseline in baselines]
        style = Style("AUC", ".3~f", height=240)
        return self._chart(style, periods, rules_of_chart("auc"), "Reference", reference, marks)

    def _releases(self) -> list[Row]:
        """Where each version came. Many are left without their names, and too many are left out."""
        snapshot = self._review.snapshot
        starts = {name: snapshot.calendar.start(first) for name, first in read_releases(snapshot).items()}
        times = {name: wall_clock(start.astimezone(snapshot.calendar.zone)) for name, start in starts.items()}
        shown = {name: time for name, time in times.items() if self._times[0] < time <= self._times[-1]}
        has_room = len(shown) <= MOST_NAMED_RELEASES
        marks = [
            {"start": time - self._step // 2, "name": escaped(name) if has_room else ""} for name, time in shown.items()
        ]
        return marks if len(marks) <= MOST_DOTS else []

    def _current(self) -> list[Row]:
        """The projection that heads the page, over the periods that it is of."""
        calendar, current = self._review.snapshot.calendar, self._review.projections.get(self._review.selection.segment)
        if current is None:
            return []
        first, last = (wall_clock(calendar.start(period)) for period in (current.first, current.last))
        span = self._span(max(first, self._times[0]), min(last, self._times[-1]))
        return [span | {"level": current.auc, "low": current.low, "high": current.high}]

    def _messages(self) -> list[Row]:
        start, end = self._rows[0]["period_start"], self._rows[-1]["period_end"] + AFTER_THE_END
        return [
            {
                "time": wall_clock(row["at"]),
                "is_alert": row["state"] == "firing",
                "tip": f". Message of {row['at']:%Y-%m-%d %H:%M}: {row['rule']} {row['state']}",
            }
            for row in self._review.messages
            if start <= row["at"] <= end and row["state"] in ("firing", "resolved")
        ]

    def threshold(self, name_in_use: str) -> Chart | None:
        """Draw the best threshold against the one in use, which the legend calls `name_in_use`."""
        best, in_use = self._column("best_threshold"), self._column("threshold")
        known = sorted(value for value in best + in_use if value is not None) or [0]
        style = Style("Best threshold", SCORE_FORMAT, is_log=needs_log_scale(known[0], median(known), known[-1]))
        periods = self._periods(best, list(map(show_score, best)))
        return self._chart(style, periods, rules_of_chart("best_threshold"), name_in_use, in_use)

    def false_positives(self) -> Chart | None:
        """Draw the false positives. Periods with no labels, or only young ones, are left blank and not drawn as 0."""
        counts = [
            row["fp"] if row["negatives"] and (row["settled"] or row["auc"] is not None) else None for row in self._rows
        ]
        return self._counts("False positives", counts, rules_of_chart("fp"))

    def flag_rate(self) -> Chart | None:
        """Draw the share of all scored rows that is flagged."""
        threshold = self._review.flag_threshold
        shares = self._column("flag_rate") if threshold is None else self._review.flag_rates_at(threshold)
        periods = self._periods(shares, ["" if share is None else show_share(share) for share in shares])
        return self._chart(Style("Flagged", ".3~p", from_zero=True), periods, rules_of_chart("flag_rate"))

    def volume(self) -> Chart | None:
        """Draw the number of rows."""
        return self._counts("Rows", self._column("row_count"), rules_of_chart("row_count"))

    def psi(self) -> Chart | None:
        """Draw the PSI of the scores against the level of a large shift."""
        values = self._column("psi")
        periods = self._periods(values, ["" if value is None else f"{value:.3f}" for value in values])
        style = Style("PSI", ".2~f", from_zero=True)
        return self._chart(style, periods, rules_of_chart("psi"), "A large shift", [SHIFTED_PSI] * len(values))

    def _counts(self, name: str, counts: Sequence[float | None], rules: Sequence[str]) -> Chart | None:
        periods = self._periods(counts, ["" if count is None else f"{round(count, 2):,}" for count in counts])
        return self._chart(Style(name, ",.10~r", from_zero=True), periods, rules)

    def _column(self, name: str) -> list[Any]:
        return [row[name] for row in self._rows]

    def _chart(
        self,
        style: Style,
        periods: list[Row],
        rules: Sequence[str],
        level: str = "",
        levels: Sequence[float | None] = (),
        marks: dict[str, list[Row]] | None = None,
    ) -> Chart | None:
        """Shade the incidents of `rules`, and draw `levels` as the line to judge by."""
        datasets = {"periods": periods, "levels": self._runs(levels), **(marks or {})}
        datasets |= {"incidents": self._spans(rules, "alert"), "notices": self._spans(rules, "notice")}
        datasets["whole"] = [self._span(self._times[0], self._times[-1])]
        drawn = {field for row in periods for field in row} | {name for name, rows in datasets.items() if rows}
        if not drawn & {"settled", "draft", "estimate", "projected"}:
            return None
        keys = {
            "settled": Key(style.name, BLUE, "line"),
            "draft": Key("Open or young", BLUE, "dashes"),
            "projected": Key("Projected from young labels", AMBER, "dashes"),
            "current": Key("Current AUC", AMBER, "line"),
            "low": Key("95% interval", PALE_BLUE, "area"),
            "estimate": Key("Estimated without labels", AMBER, "dot"),
            "levels": Key(level, GREY, "line"),
            "releases": Key("A release", GREY, "dashes"),
            "incidents": Key("Alert, from its likely onset", PALE_RED, "area"),
            "notices": Key("Notice", GRID, "area"),
            "alerts": Key("Message: firing", RED, "dot"),
            "all_clears": Key("Message: resolved", GREEN, "ring"),
        }
        is_long = self._rows[-1]["period_end"] - self._rows[0]["period_start"] > LONG_SPAN
        layout = _layout(style, frozenset(drawn), self._step, is_long)
        return Chart(layout, datasets, tuple(key for part, key in keys.items() if part in drawn))

    def _periods(
        self,
        values: Sequence[float | None],
        tips: Sequence[str],
        extras: dict[str, list[Any]] | None = None,
        most_dots: int = MOST_DOTS,
    ) -> list[Row]:
        """A value goes in the field of each layer that draws it. A line breaks where its field is absent."""
        periods: list[Row] = []
        for index, (row, time, value) in enumerate(zip(self._rows, self._times, values, strict=True)):
            near = [at for at in (index - 1, index + 1) if self._joins(index, at) and values[at] is not None]
            is_draft = not all(self._rows[at]["settled"] for at in (index, *near))
            has_dot = len(values) <= most_dots or not near
            fields = {"settled": row["settled"], "draft": is_draft, "dot": has_dot, "alone": not near}
            period = {field: value for field, applies in fields.items() if applies and value is not None}
            period |= {field: column[index] for field, column in (extras or {}).items() if column[index] is not None}
            periods.append(period | {"time": time, "tip": f"{self._names[index]}: {tips[index] or 'none'}"})
            if index in self._before_gap:
                periods.append({"time": time + self._step})
        return periods

    def _joins(self, index: int, other: int) -> bool:
        return 0 <= other < len(self._rows) and min(index, other) not in self._before_gap

    def _runs(self, levels: Sequence[float | None]) -> list[Row]:
        """Give a span for each stretch of periods that share a level."""
        spans = []
        for level, run in groupby(range(len(levels)), levels.__getitem__):
            times = [self._times[at] for at in run]
            if level is not None:
                spans.append(self._span(times[0], times[-1]) | {"level": level})
        return spans

    def _spans(self, rules: Sequence[str], level: str) -> list[Row]:
        first, last = self._times[0], self._times[-1]
        shaded = (row for row in self._incidents if row["rule"] in rules and row["level"] == level)
        incidents = [(row["onset"], row["resolved_at"]) for row in shaded]
        spans = (
            (max(first, wall_clock(start)), min(last, wall_clock(end)) if end else last) for start, end in incidents
        )
        return [self._span(start, end) for start, end in spans if start <= end]

    def _span(self, first: int, last: int) -> Row:
        return {"start": first - self._step // 2, "end": last + self._step // 2}


def _period_name(row: Row, calendar: Calendar) -> str:
    name = calendar.show_span(row["window_start"], row["period_end"])
    return name if row["settled"] else f"{name} (not settled)"


def _auc_tip(row: Row, with_estimate: bool) -> str:
    if shown_projection(row) is not None:
        return "projected {projected_auc:.3f} ({projected_auc_low:.3f}–{projected_auc_high:.3f})".format_map(row)
    known = row["note"] if row["auc"] is None else "{auc:.3f} ({auc_ci_low:.3f}–{auc_ci_high:.3f})".format_map(row)
    estimate = awaited_estimate(row) if with_estimate else None
    return known + ("" if estimate is None else f", estimated {estimate:.3f}")


def wall_clock(moment: datetime) -> int:
    """Give the local time in milliseconds as if it were UTC, so that no browser shifts it to its own zone."""
    return round(moment.replace(tzinfo=UTC).timestamp() * 1000)


@lru_cache(maxsize=256)
def _layout(style: Style, drawn: frozenset[str], step: int, is_long: bool) -> Layout:
    axis = alt.Axis(
        title=None,
        format=MONTH_TICKS if is_long else DAY_TICKS,
        grid=False,
        tickCount=alt.expr("width / 80"),
        tickMinStep=1.5 * step,
    )
    scale = alt.Scale(type="log") if style.is_log else alt.Scale(zero=style.from_zero, nice=4)
    figures = alt.Axis(title=None, format=style.form, tickCount=4, minExtent=40)

    def x(field: str) -> alt.X:
        return alt.X(f"{field}:T", scale=alt.Scale(type="utc"), axis=axis)

    def y(field: str) -> alt.Y:
        return alt.Y(f"{field}:Q", scale=scale, axis=figures, stack=None)

    periods = rows_of("periods").encode(x("time"))

    def sent(dataset: str, colour: str, fill: str) -> list[alt.Chart]:
        messages = rows_of(dataset).encode(x("time"))
        return [
            messages.mark_rule(color=colour, opacity=0.6),
            messages.mark_point(color=colour, fill=fill, size=60, opacity=1, y=0),
        ]

    current = rows_of("current").encode(x("start"), x2="end:T")
    parts = {
        "notices": rows_of("notices").mark_rect(color=GRID).encode(x("start"), x2="end:T"),
        "incidents": rows_of("incidents").mark_rect(color=PALE_RED).encode(x("start"), x2="end:T"),
        "low": periods.mark_area(color=BLUE, opacity=0.17).encode(y("low"), y2="high:Q"),
        "whisker": periods.transform_filter("isValid(datum.alone)")
        .mark_rule(color=PALE_BLUE, strokeWidth=5)
        .encode(y("low"), y2="high:Q"),
        "levels": rows_of("levels").mark_rule(color=GREY, strokeWidth=1.5).encode(x("start"), y("level"), x2="end:T"),
        "draft": periods.mark_line(color=BLUE, strokeWidth=1.5, strokeDash=DASH).encode(y("draft")),
        "settled": periods.mark_line(color=BLUE, strokeWidth=1.5, strokeJoin="round").encode(y("settled")),
        "projected": periods.mark_line(color=AMBER, strokeWidth=1.5, strokeDash=DASH).encode(y("projected")),
        "estimate": periods.mark_circle(color=AMBER, size=24, opacity=1).encode(y("estimate")),
        "dot": periods.mark_point(color=BLUE, size=14, strokeWidth=1.25, opacity=1).encode(
            y("dot"), fill=alt.condition("isValid(datum.settled)", alt.value(BLUE), alt.value("white"))
        ),
    }
    if {"alone", "low"} <= drawn:
        drawn |= {"whisker"}
    layers = [layer for part, layer in parts.items() if part in drawn]
    if "releases" in drawn:
        releases = rows_of("releases").encode(x("start"))
        names = releases.mark_text(color=GREY, align="left", baseline="bottom", dx=3, y=style.height - 3, limit=60)
        layers += [releases.mark_rule(color=GREY, strokeDash=DASH), names.encode(text="name:N")]
    if "current" in drawn:
        layers.append(current.mark_rect(color=AMBER, opacity=0.15).encode(y("low"), y2="high:Q"))
        layers.append(current.mark_rule(color=AMBER, strokeWidth=2.5).encode(y("level")))
    layers += sent("all_clears", GREEN, "white") if "all_clears" in drawn else []
    layers += sent("alerts", RED, RED) if "alerts" in drawn else []
    # An unseen rule, so that all charts span the same dates.
    whole = rows_of("whole").mark_rule(opacity=0).encode(x("start"), x2="end:T")
    return Layout(*layers, whole, height=style.height)
