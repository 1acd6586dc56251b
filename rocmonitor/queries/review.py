"""What a person looks at after an alert: the history, a stretch of it pooled, its reference, and the segments."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from statistics import median
from typing import NamedTuple

from rocmonitor.alerts.baseline import Baseline
from rocmonitor.alerts.rules import FEWEST_LABELS, rules_of_chart
from rocmonitor.config import ALL
from rocmonitor.periods import Moment
from rocmonitor.queries.references import References
from rocmonitor.queries.snapshot import Snapshot
from rocmonitor.queries.spans import read_spans
from rocmonitor.queries.tables import Row, read_alerts, read_history
from rocmonitor.stats import Counters, Roc
from rocmonitor.store import incidents, rollups, segments
from rocmonitor.store.schema import Record

MOST_PERIODS = 2000  # over five years of days, and two for each pixel of a chart
MOST_POINTS = 200  # on a chart, before its points run together
POOLED_POINTS = 100
STEADY_LABELS = 100  # of each kind in a period, from which its AUC makes a line and not a band of noise
RECENT_PERIODS = 30
AUC_RULES = rules_of_chart("auc")


class Selection(NamedTuple):
    """What the reader chose to look at. `until` is exclusive."""

    window: int = 1
    segment: str = ALL
    since: Moment | None = None
    until: Moment | None = None


class SegmentAuc(NamedTuple):
    """One segment's mean AUC over the pooled periods, beside that of its own reference."""

    segment: str
    auc: float
    reference_auc: float | None
    positives: int
    is_firing: bool  # whether a rule about its AUC fires

    @property
    def drop(self) -> float | None:
        return None if self.reference_auc is None else self.reference_auc - self.auc


@dataclass(frozen=True)
class Review:
    """A selection's figures as of the last evaluation. Each is read from the snapshot once, when first asked for."""

    snapshot: Snapshot
    selection: Selection

    @cached_property
    def references(self) -> References:
        return References(self.snapshot, self.selection.segment)

    @cached_property
    def history(self) -> list[Row]:
        return read_history(self.snapshot, *self.selection, last=MOST_PERIODS)

    @cached_property
    def periods_a_point(self) -> int:
        """How many periods each point of a chart pools. It is 1 unless they are many and each is mostly chance."""
        fewest_labels = [min(row["positives"], row["negatives"]) for row in self.history]
        if self.selection.window > 1 or len(self.history) <= MOST_POINTS or median(fewest_labels) >= STEADY_LABELS:
            return 1
        return math.ceil(len(self._periods) / POOLED_POINTS)

    @cached_property
    def points(self) -> list[Row]:
        """The rows that charts over time draw: the history, pooled if need be."""
        if self.periods_a_point == 1:
            return self.history
        return read_spans(self.snapshot, self.selection.segment, self._periods, self.periods_a_point)

    @property
    def _periods(self) -> range:
        period_of = self.snapshot.calendar.period_of
        return range(period_of(self.history[0]["period_start"]), period_of(self.history[-1]["period_end"]))

    @cached_property
    def incidents(self) -> list[Row]:
        """The segment's incidents, or for the whole monitor all. Those that fire come first, and then the newest."""
        rows = [row for row in reversed(read_alerts(self.snapshot)) if self.selection.segment in (ALL, row["segment"])]
        firing = sorted((row for row in rows if row["state"] == "firing"), key=lambda row: row["segment"] != ALL)
        return firing + [row for row in rows if row["state"] != "firing"]

    @cached_property
    def pooled_periods(self) -> Sequence[Record]:
        """The counts of the periods to pool: all in the range if it has a first date, and otherwise the recent ones."""
        if not self.history:
            return ()
        snapshot, calendar = self.snapshot, self.snapshot.calendar
        if self.selection.since is None:
            recent = self._recent()
            start, end = recent[0]["period_start"], recent[-1]["period_end"]
        else:
            start, end = calendar.moment(self.selection.since), self.history[-1]["period_end"]
        periods = range(calendar.first_from(start), calendar.first_from(end))
        return rollups.outline(snapshot.connection, snapshot.name, self.selection.segment, periods)

    def _recent(self) -> list[Row]:
        """End at the newest settled AUC, as partial labels mislead. Start with the oldest firing incident, if any."""
        rows = self.history
        with_auc = [index for index, row in enumerate(rows) if row["auc"] is not None]
        settled = [index for index in with_auc if rows[index]["settled"]]
        if with_auc:
            rows = rows[: max(settled or with_auc) + 1]
        starts = [row["started_at"] for row in self.incidents if row["state"] == "firing"]
        if starts and (troubled := [row for row in rows if row["period_start"] >= min(starts)]):
            return troubled
        periods_in_a_day = timedelta(days=1) // self.snapshot.calendar.length
        return rows[-max(RECENT_PERIODS, periods_in_a_day) :]

    @property
    def span(self) -> tuple[datetime, datetime]:
        """When the pooled periods start and end."""
        calendar = self.snapshot.calendar
        return calendar.start(self.pooled_periods[0].period), calendar.end(self.pooled_periods[-1].period)

    @cached_property
    def counters(self) -> Counters:
        snapshot, periods = self.snapshot, [row.period for row in self.pooled_periods]
        return rollups.pooled(snapshot.connection, snapshot.name, self.selection.segment, periods, snapshot.config)

    @cached_property
    def roc(self) -> Roc:
        return self.counters.roc(self.snapshot.config.higher_is)

    @property
    def baseline(self) -> Baseline | None:
        """The baseline that the last pooled period was judged against."""
        return self.references.before(self.span[1])

    @property
    def threshold(self) -> float | None:
        """The threshold in use: the configured one, or else the reference's best."""
        return self.baseline.threshold if self.baseline else self.snapshot.config.threshold

    @cached_property
    def segments(self) -> list[SegmentAuc]:
        """The segments with enough labels, the largest drop first. Those with no reference follow, the lowest first."""
        connection, name = self.snapshot.connection, self.snapshot.name
        era = self.references.era_before(self.span[1])
        means = segments.mean_aucs(connection, name, *self.span, era, self.snapshot.config)
        if not means:
            return []
        firing = {row.segment for row in incidents.firing(connection, name) if row.rule in AUC_RULES}
        found = [
            SegmentAuc(row.segment, row.auc, row.reference_auc, row.positives, row.segment in firing)
            for row in means
            if min(row.positives, row.negatives) >= FEWEST_LABELS
        ]
        return sorted(found, key=lambda each: (each.drop is None, each.auc if each.drop is None else -each.drop))
