"""What a person looks at after an alert: the history, a stretch of it pooled, its reference, and the segments.

It only reads, so it shows the monitor as of the last evaluation.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import NamedTuple

from rocmonitor.alerts.evidence import Baseline
from rocmonitor.alerts.rules import FEWEST_LABELS
from rocmonitor.config import ALL
from rocmonitor.periods import Moment
from rocmonitor.queries.tables import Records, Row
from rocmonitor.stats import Counters, Roc
from rocmonitor.store import baselines, history, incidents, monitors, rollups, segments
from rocmonitor.store.schema import Record

MOST_PERIODS = 2000  # over five years of days, and two for each pixel of a chart
RECENT_PERIODS = 30
AUC_RULES = ("auc_drop", "auc_floor")


class SegmentAuc(NamedTuple):
    segment: str
    auc: float
    reference_auc: float | None
    positives: int
    is_firing: bool  # a rule about its AUC

    @property
    def drop(self) -> float | None:
        return None if self.reference_auc is None else self.reference_auc - self.auc


class References:
    """A segment's references: one, and another for each new normal that was accepted."""

    def __init__(self, records: Records, segment: str) -> None:
        self._calendar = records.config.calendar
        records.check_segment(segment)
        with records.reading() as connection:
            self._eras = baselines.eras(state) if (state := monitors.find(connection, records.name)) else []
            stored = baselines.of_segment(connection, records.name, segment)
        self._baselines = {era: Baseline.from_bytes(row.packed, records.config) for era, row in stored.items()}

    def era_before(self, end: Moment | None) -> int:
        """The era of the last period that starts before `end`; without an end, the newest."""
        stop = None if end is None else self._calendar.first_from(self._calendar.moment(end))
        return max((era.start for era in self._eras if stop is None or era.start < stop), default=baselines.FIRST_ERA)

    def before(self, end: Moment | None) -> Baseline | None:
        return self._baselines.get(self.era_before(end))


@dataclass(frozen=True)
class Review:
    records: Records
    window: int = 1
    segment: str = ALL
    since: Moment | None = None
    until: Moment | None = None

    @cached_property
    def references(self) -> References:
        return References(self.records, self.segment)

    @cached_property
    def history(self) -> list[Row]:
        self.records.check_segment(self.segment)
        return self.records.history(self.window, self.segment, self.since, self.until, last=MOST_PERIODS)

    @cached_property
    def latest(self) -> Row | None:
        """The whole monitor's newest period with an AUC."""
        with self.records.reading() as connection:
            row = history.latest_auc(connection, self.records.name, ALL)
        return row._asdict() if row else None

    @cached_property
    def incidents(self) -> list[Row]:
        """Of this segment; or for the whole monitor, of every segment. What is firing comes first, then the newest."""
        rows = [row for row in reversed(self.records.alerts()) if self.segment in (ALL, row["segment"])]
        return sorted(
            rows, key=lambda row: (row["state"] != "firing", row["state"] == "firing" and row["segment"] != ALL)
        )

    @cached_property
    def pooled_periods(self) -> Sequence[Record]:
        """With a first date, all in the range. Otherwise the recent ones."""
        if not self.history:
            return ()
        calendar = self.records.config.calendar
        rows = self._recent() if self.since is None else self.history
        start = rows[0]["period_start"] if self.since is None else calendar.moment(self.since)
        periods = range(calendar.first_from(start), calendar.first_from(rows[-1]["period_end"]))
        with self.records.reading() as connection:
            return rollups.outline(connection, self.records.name, self.segment, periods)

    def _recent(self) -> list[Row]:
        """Up to the newest settled AUC, as partial labels mislead; from the start of the trouble, if there is any."""
        ranked = [index for index, row in enumerate(self.history) if row["auc"] is not None]
        settled = [index for index in ranked if self.history[index]["settled"]]
        rows = self.history[: (settled or ranked or [len(self.history)])[-1] + 1]
        starts = [row["started_at"] for row in self.incidents if row["state"] == "firing"]
        troubled = [row for row in rows if row["period_start"] >= min(starts)] if starts else []
        return troubled or rows[-max(RECENT_PERIODS, timedelta(days=1) // self.records.config.calendar.length) :]

    @property
    def span(self) -> tuple[datetime, datetime]:
        calendar = self.records.config.calendar
        return calendar.start(self.pooled_periods[0].period), calendar.end(self.pooled_periods[-1].period)

    @cached_property
    def counters(self) -> Counters:
        records, periods = self.records, [row.period for row in self.pooled_periods]
        with records.reading() as connection:
            return rollups.pooled(connection, records.name, self.segment, periods, records.config)

    @cached_property
    def roc(self) -> Roc:
        return self.counters.roc(self.records.config.higher_is)

    @property
    def threshold(self) -> float | None:
        """The one in use: configured, or else the reference's best."""
        return self.baseline.threshold if self.baseline else self.records.config.threshold

    @property
    def baseline(self) -> Baseline | None:
        return self.references.before(self.span[1])

    @cached_property
    def segments(self) -> list[SegmentAuc]:
        """Those with enough labels, the largest drop first; then those with no reference, the lowest AUC first."""
        name, config = self.records.name, self.records.config
        era = self.references.era_before(self.span[1])
        with self.records.reading() as connection:
            means = segments.mean_aucs(connection, name, *self.span)
            stored = incidents.all_baselines(connection, name, era) if means else []
            firing = {row.segment for row in incidents.firing(connection, name) if row.rule in AUC_RULES}
        norms = ((row.segment, Baseline.from_bytes(row.packed, config).labels) for row in stored)
        normal = {segment: labels.auc.mean for segment, labels in norms if labels}
        found = [
            SegmentAuc(row.segment, row.auc, normal.get(row.segment), int(row.positives), row.segment in firing)
            for row in means
            if min(row.positives, row.negatives) >= FEWEST_LABELS
        ]
        return sorted(found, key=lambda each: (each.drop is None, each.auc if each.drop is None else -each.drop))
