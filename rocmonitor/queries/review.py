"""What a person looks at after an alert: the history, a stretch of it pooled, its reference, and the segments."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from statistics import median
from typing import NamedTuple

import numpy as np

from rocmonitor.alerts import signals
from rocmonitor.alerts.baseline import Baseline
from rocmonitor.alerts.incidents import RESTATED
from rocmonitor.alerts.rules import rules_of_chart
from rocmonitor.alerts.summaries import has_auc
from rocmonitor.alerts.young import Auc
from rocmonitor.config import ALL
from rocmonitor.periods import Moment
from rocmonitor.queries import Row
from rocmonitor.queries.current_auc import read_projections
from rocmonitor.queries.era_baselines import EraBaselines
from rocmonitor.queries.pooled_range import Pooled, pool
from rocmonitor.queries.snapshot import Snapshot
from rocmonitor.queries.spans import MOST_POINTS, fewest_labels, read_spans, span_size, without_first_labels
from rocmonitor.queries.tables import read_alerts, read_history, read_log
from rocmonitor.stats import Counters, Roc
from rocmonitor.stats.means import rate_at
from rocmonitor.store import baselines, rollups, segments, summaries
from rocmonitor.store.rollups import PeriodOutline

MOST_PERIODS = 2000  # over five years of days, and two for each pixel of a chart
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
    is_firing: bool  # whether a rule about its AUC fired at the end of the selected dates

    @property
    def drop(self) -> float | None:
        """How far the AUC lies under its reference's, or None without a reference."""
        return None if self.reference_auc is None else self.reference_auc - self.auc


@dataclass(frozen=True)
class Review:
    """A selection's figures as of the last evaluation. Each is read from the snapshot once, when first asked for."""

    snapshot: Snapshot
    selection: Selection

    @cached_property
    def baselines(self) -> EraBaselines:
        """The selected segment's baseline in each era."""
        return EraBaselines(self.snapshot, self.selection.segment)

    @cached_property
    def history(self) -> list[Row]:
        """The selected history rows, up to the newest `MOST_PERIODS`."""
        return read_history(self.snapshot, *self.selection, last=MOST_PERIODS)

    @cached_property
    def periods_a_point(self) -> int:
        """How many periods each point of a chart pools. It is 1 unless they are many and each is mostly chance."""
        if self.selection.window > 1 or len(self.history) <= MOST_POINTS:
            return 1
        if median(map(fewest_labels, self.history)) >= STEADY_LABELS:
            return 1
        return span_size(self.snapshot.config, self._periods)

    @cached_property
    def points(self) -> list[Row]:
        """The rows that charts over time draw: the history, pooled if need be."""
        if self.periods_a_point == 1:
            return without_first_labels(self.history)
        spans = read_spans(self.snapshot, self.selection.segment, self._periods, self.periods_a_point)
        return without_first_labels(spans)

    @cached_property
    def messages(self) -> list[Row]:
        """The log's messages of the dates, oldest first. With a segment, only those that it leads or that name it."""
        _, segment, since, until = self.selection
        rows = read_log(self.snapshot, since, until, ["message"], with_details=True)
        return [row for row in rows if segment in (ALL, row["segment"]) or segment in row["text"]]

    @cached_property
    def flag_threshold(self) -> float | None:
        """With no threshold configured, the one at which the newest incident of `flag_rate` found its change."""
        if self.configured_threshold is not None:
            return None
        own = (
            row for row in self.real_incidents if (row["rule"], row["segment"]) == ("flag_rate", self.selection.segment)
        )
        return next((row["figures"].get("threshold") for row in own), None)

    def flag_rates_at(self, threshold: float) -> list[float | None]:
        """The share of each point's scored rows that the threshold flags."""
        snapshot, period_of = self.snapshot, self.snapshot.calendar.period_of
        spans = [range(period_of(row["window_start"]), period_of(row["period_end"])) for row in self.points]
        periods = range(spans[0].start, spans[-1].stop)
        flagged, weights = np.zeros((2, len(periods)))
        for each in rollups.accounts(
            snapshot.connection, snapshot.name, self.selection.segment, periods, snapshot.config
        ):
            scores, at = each.counted.scores, each.period - periods.start
            if scores.weight:
                flagged[at], weights[at] = (
                    Counters(scores).roc(snapshot.config.higher_is).at(threshold).tp,
                    scores.weight,
                )
        parts = (slice(span.start - periods.start, span.stop - periods.start) for span in spans)
        return [float(flagged[part].sum() / weights[part].sum()) if weights[part].any() else None for part in parts]

    @property
    def _periods(self) -> range:
        period_of = self.snapshot.calendar.period_of
        return range(period_of(self.history[0]["period_start"]), period_of(self.history[-1]["period_end"]))

    @cached_property
    def incidents(self) -> list[Row]:
        """The incidents of the dates and the segment, or of all segments. Those that fire come first, then the newest.

        Besides the columns of `alerts`, each has its `onset`: when the change most likely began.
        """
        moment, (_, segment, since, until) = self.snapshot.calendar.moment, self.selection
        rows = [
            row
            for row in reversed(self._all_incidents)
            if segment in (ALL, row["segment"])
            and (until is None or row["started_at"] < moment(until))
            and (since is None or row["resolved_at"] is None or row["resolved_at"] > moment(since))
        ]
        firing = sorted((row for row in rows if row["state"] == "firing"), key=lambda row: row["segment"] != ALL)
        return firing + [row for row in rows if row["state"] != "firing"]

    @property
    def real_incidents(self) -> list[Row]:
        """The same, without those that a restatement showed never to have happened."""
        return [row for row in self.incidents if row["resolution"] != RESTATED]

    @cached_property
    def _all_incidents(self) -> list[Row]:
        return read_alerts(self.snapshot, with_onset=True)

    def fires_at_end(self, incident: Row) -> bool:
        """Whether the incident was firing at the end of the selected dates, or now if they have no end."""
        if self.selection.until is None:
            return bool(incident["state"] == "firing")
        end = self.snapshot.calendar.moment(self.selection.until)
        was_open = incident["state"] == "firing" or (
            incident["resolution"] != RESTATED and incident["resolved_at"] > end
        )
        return bool(was_open and incident["started_at"] < end)

    @cached_property
    def _pooled_range(self) -> range:
        """All periods if a first date is given, and otherwise the recent ones. No segment or window changes them."""
        calendar, (window, segment, since, until) = self.snapshot.calendar, self.selection
        rows = self.history
        if (window, segment) != (1, ALL):
            rows = read_history(self.snapshot, 1, ALL, since, until, last=MOST_PERIODS)
        if not rows:
            return range(0)
        if since is None:
            rows = self._recent(rows)
        start = calendar.moment(since) if since and len(rows) == MOST_PERIODS else rows[0]["period_start"]
        return range(calendar.first_from(start), calendar.first_from(rows[-1]["period_end"]))

    def _recent(self, rows: list[Row]) -> list[Row]:
        """End at the newest settled AUC, as partial labels mislead. Start at the oldest firing onset, if any."""
        with_auc = [index for index, row in enumerate(rows) if row["auc"] is not None]
        settled = [index for index in with_auc if rows[index]["settled"]]
        if with_auc:
            rows = rows[: max(settled or with_auc) + 1]
        onsets = [row["onset"] for row in self._all_incidents if self.fires_at_end(row)]
        if onsets and (troubled := [row for row in rows if row["period_start"] >= min(onsets)]):
            return troubled
        periods_in_a_day = timedelta(days=1) // self.snapshot.calendar.length
        return rows[-max(RECENT_PERIODS, periods_in_a_day) :]

    @cached_property
    def pooled_periods(self) -> Sequence[PeriodOutline]:
        """The counts of the periods to pool, among those in which the segment has rows."""
        snapshot = self.snapshot
        return rollups.outline(snapshot.connection, snapshot.name, self.selection.segment, self._pooled_range)

    @property
    def span(self) -> tuple[datetime, datetime]:
        """When the pooled periods start and end."""
        calendar = self.snapshot.calendar
        return calendar.start(self._pooled_range.start), calendar.start(self._pooled_range.stop)

    @cached_property
    def pooled(self) -> Pooled:
        """The rows of the pooled periods."""
        return pool(self.snapshot, self.selection.segment, self._pooled_range, {})

    @cached_property
    def counters(self) -> Counters:
        """The pooled rows. Young periods are among them only if there is nothing else, and then without labels."""
        fair, young = self.pooled.fair, self.pooled.young
        return fair if fair.row_count else young.without_labels()

    @cached_property
    def roc(self) -> Roc:
        """The curve of `counters`."""
        return self.counters.roc(self.snapshot.config.higher_is)

    @property
    def baseline(self) -> Baseline | None:
        """The baseline that the last pooled period was judged against."""
        return self.baselines.before(self.span[1])

    @property
    def baseline_of_scale(self) -> Baseline | None:
        """The same, unless it is of another version than the pooled rows. Then only its AUC and curve compare."""
        return self.baseline if self.baseline and self.baseline.has_scale_of(self.counters) else None

    @property
    def threshold(self) -> float | None:
        """The threshold in use: the configured one, or else the reference's best."""
        configured, baseline = self.configured_threshold, self.baseline_of_scale
        return baseline.threshold_in(self._last_period) if baseline and configured is None else configured

    @property
    def configured_threshold(self) -> float | None:
        """The threshold that the settings give for the last pooled period."""
        return self.pooled.threshold_in(self._last_period, self.snapshot.config)

    @property
    def _last_period(self) -> int:
        return self._pooled_range.stop - 1

    @cached_property
    def projections(self) -> dict[str, Auc]:
        """The current AUC of the whole and of each segment whose labels are still coming, if the dates reach today."""
        return read_projections(self.snapshot) if self.selection.until is None else {}

    @cached_property
    def projected_segments(self) -> dict[str, Auc]:
        """Segments are shown by their current AUC, unless a first date is chosen from which periods have settled."""
        if self.selection.since is not None and any(period.settled for period in self.pooled_periods):
            return {}
        return {name: auc for name, auc in self.projections.items() if name != ALL}

    @property
    def firing_segments(self) -> set[str]:
        """Those in which a rule about the AUC fired at the end of the selected dates."""
        return {row["segment"] for row in self._all_incidents if row["rule"] in AUC_RULES and self.fires_at_end(row)}

    @property
    def is_pooled_before_trouble(self) -> bool:
        """Whether every alert that fires began after the pooled periods, which are those that have their labels."""
        onsets = [row["onset"] for row in self.incidents if row["level"] == "alert" and self.fires_at_end(row)]
        return bool(onsets) and min(onsets) >= self.span[1]

    @cached_property
    def segments(self) -> list[SegmentAuc]:
        """The segments with enough labels, the largest drop first. Those with no reference follow, the lowest first."""
        connection, name, config = self.snapshot.connection, self.snapshot.name, self.snapshot.config
        if not (known := segments.names(connection, name)):
            return []
        of_era = baselines.of_era(connection, name, self.baselines.era_before(self.span[1]), config)
        firing = self.firing_segments
        found, projected = [], self.projected_segments
        for segment, series in summaries.series(connection, name, self._pooled_range).items():
            ranked, baseline = series[has_auc(series.summaries)], of_era.get(segment)
            labels = baseline.labels if baseline else None
            signal = signals.auc(ranked, labels.spreads if labels else signals.USUAL_SPREADS)
            auc, positives = float(rate_at(signal.over().value)), int(ranked.summaries["positives"].sum())
            if segment in known and not projected and signals.has_enough_labels(signal.terms.sum(axis=0)):
                found.append(SegmentAuc(segment, auc, baseline.auc if baseline else None, positives, segment in firing))
        for segment, current in projected.items():
            usual = of_era[segment].auc if segment in of_era else None
            found.append(SegmentAuc(segment, current.auc, usual, current.positives, segment in firing))
        return sorted(found, key=lambda each: (each.drop is None, each.auc if each.drop is None else -each.drop))
