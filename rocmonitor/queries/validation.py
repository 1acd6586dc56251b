"""What a validator asks of a range of periods, as of the last evaluation."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rocmonitor.alerts.baseline import Baseline
from rocmonitor.alerts.causes.cause import CAUSE
from rocmonitor.alerts.reference import BATCHES, FEWEST_LABELS
from rocmonitor.alerts.rhythm import WEEK, WEEKS_LEARNT
from rocmonitor.config import ALL
from rocmonitor.errors import escaped
from rocmonitor.queries import Row
from rocmonitor.queries.causes import read_explanation, read_feature_stability
from rocmonitor.queries.review import Review, Selection
from rocmonitor.queries.snapshot import Snapshot
from rocmonitor.queries.vintages import Vintages, read_vintages
from rocmonitor.stats import Comparison, Counters, Roc
from rocmonitor.store import baselines, pending, rollups
from rocmonitor.store.rollups import PeriodOutline
from rocmonitor.store.statements import in_groups


class Ranked(NamedTuple):
    """The labelled rows of a segment's settled periods, beside those of its reference."""

    segment: str
    roc: Roc
    reference: Roc | None

    @property
    def has_enough_labels(self) -> bool:
        """Whether there are enough of each label to judge the AUC."""
        return self.roc.auc is not None and min(self.roc.positives, self.roc.negatives) >= FEWEST_LABELS

    @property
    def change(self) -> Comparison | None:
        """The AUC less the reference's, if both have enough labels."""
        return self.roc.compare(self.reference) if self.reference and self.has_enough_labels else None


class Validation:
    """One segment in a range. Figures that need labels are of the `settled` periods, which may lie before it.

    Where a new normal was accepted within the range, only the periods since then are pooled, as the model changed.
    """

    def __init__(self, snapshot: Snapshot, selection: Selection) -> None:
        self.snapshot, self.config, self.segment = snapshot, snapshot.config, selection.segment
        self.review = Review(snapshot, selection)
        self.history = self.review.history  # read first, as that refuses a window or a segment that does not exist
        self._asked = snapshot.periods(selection.since, selection.until)
        stored = self._outline(self.segment, self._asked)
        end = snapshot.calendar.end(stored[-1].period) if stored else selection.until
        self._era = self.review.baselines.era_before(end)
        self.baseline = self.review.baselines.before(end)
        self.periods = [row for row in stored if row.period >= self._era]
        self.earlier_periods = len(stored) - len(self.periods)
        self._so_far = self._outline(self.segment, range(self._era, stored[-1].period + 1)) if self.periods else []
        self.settled = self._newest_settled()
        self._last_period = stored[-1].period if stored else self._asked.start

    def label_cutoff_of(self, counters: Counters) -> float | None:
        """The score from which the rows of these counters' main version get no label."""
        return self.snapshot.habits.cutoff_in(self._last_period, counters.version).score

    @property
    def label_cutoff(self) -> float | None:
        """That of the settled periods."""
        return self.label_cutoff_of(self.settled_counters) if self.periods else None

    def _outline(self, segment: str, periods: range) -> Sequence[PeriodOutline]:
        return rollups.outline(self.snapshot.connection, self.snapshot.name, segment, periods)

    def _newest_settled(self) -> list[PeriodOutline]:
        """Those of the range or, if most of it still awaits labels, as many of the newest as the range has."""
        own = [row for row in self.periods if row.is_complete]
        if 2 * len(own) >= len(self.periods):
            return own
        settled = [row for row in self._so_far if row.is_complete]
        since_reference = [row for row in settled if row.period not in self._reference_periods]
        return (since_reference or settled)[-len(self.periods) :]

    @cached_property
    def young(self) -> list[PeriodOutline]:
        """The periods up to the range's end that have not settled, also those before its start."""
        return [row for row in self._so_far if not row.is_complete]

    @property
    def judged(self) -> list[PeriodOutline]:
        """The `settled` periods and those of the range, in order."""
        return [row for row in self.settled if row.period < self.periods[0].period] + self.periods

    @cached_property
    def _covered(self) -> range:
        """The periods asked for, with rows or not, as far as they are of this era and had ended at the last pass."""
        selection, state = self.review.selection, self.snapshot.state
        start = self.periods[0].period if selection.since is None else max(self._asked.start, self._era)
        open_from = self.config.calendar.period_of((state and state.evaluated_at) or self.snapshot.now)
        stop = self.periods[-1].period + 1
        return range(start, stop if selection.until is None else max(min(self._asked.stop, open_from), stop))

    @property
    def dates(self) -> str:
        """Name the range."""
        return self.config.calendar.show_periods(self._covered[0], self._covered[-1])

    @cached_property
    def gaps(self) -> tuple[int, list[int]]:
        """How many periods should have rows, and those of them in which the whole monitor has none.

        A day or an hour of the week that is mostly without rows, such as Sunday, is not expected to have any.
        """
        length, covered = self.config.calendar.length, np.arange(self._covered.start, self._covered.stop)
        recent = range(self._covered.start - WEEKS_LEARNT * WEEK // length, self._covered.stop)
        with_rows = np.array([row.period for row in self._outline(ALL, recent)])
        cycle = max(WEEK // length, 1)
        weeks_with_rows = np.bincount(with_rows % cycle, minlength=cycle)
        expected = covered[weeks_with_rows[covered % cycle] >= weeks_with_rows.max() / 2]
        return len(expected), np.setdiff1d(expected, with_rows).tolist()

    def pooled(self, periods: Sequence[PeriodOutline], segment: str | None = None) -> Counters:
        """Pool some of the `periods`, by default of the selected segment. Rows that get no outcome stay barred."""
        numbers, snapshot = [row.period for row in periods], self.snapshot
        rows = snapshot.connection, snapshot.name, segment or self.segment
        groups = (rollups.accounts(*rows, group, self.config) for group in in_groups(numbers, 100))
        return Counters.merge(Counters.merge(each.counted for each in accounts) for accounts in groups)

    @cached_property
    def counters(self) -> Counters:
        """All rows, of young periods too. Of several versions, they are those of the one with most."""
        return self.pooled(self.periods).of_version().with_barred_as_unlabelled()

    @cached_property
    def settled_counters(self) -> Counters:
        """The rows of the settled periods."""
        return self.pooled(self.settled)

    def has_reference_scale(self, counters: Counters) -> bool:
        """Whether there is a reference against whose scores these can be held, as it is of the same version."""
        return self.baseline is not None and self.baseline.has_scale_of(counters)

    @cached_property
    def reference_counters(self) -> Counters | None:
        """The rows of the reference, with those that are left out of its rates barred."""
        if self.baseline is None:
            return None
        snapshot, reference = self.snapshot, self.baseline.reference
        rows = snapshot.connection, snapshot.name, self.segment, reference.periods, self.config
        accounts = rollups.accounts(*rows, reference=reference.origin == BATCHES)
        return Counters.merge(each.compared for each in accounts)

    @cached_property
    def ranked(self) -> Ranked:
        """The curve of the settled periods, beside the reference's."""
        return self._ranked(self.segment, self.settled_counters, self.baseline)

    @cached_property
    def segments(self) -> list[Ranked]:
        """Each segment that has labels, the largest fall first. There are none within a selected segment."""
        snapshot = self.snapshot
        of_era = baselines.of_era(snapshot.connection, snapshot.name, self._era, self.config)
        names = snapshot.segments()[1:] if self.segment == ALL else []
        found = []
        for name in names:
            counters = self.pooled(self.settled, name)
            if self.config.version_of(name) is None:
                found.append(self._ranked(name, counters.of_version(self.settled_counters.version), of_era.get(name)))
            else:  # the normal AUC belongs to the job
                found.append(self._ranked(name, counters, self.baseline))
        labelled = (each for each in found if each.roc.positives + each.roc.negatives)
        return sorted(labelled, key=lambda each: change.difference if (change := each.change) else 1)

    @cached_property
    def features(self) -> list[Row]:
        """How stable each feature is, in the order of `explain`. Features are counted only for the whole monitor."""
        if not self.periods or self.segment != ALL:
            return []
        calendar = self.snapshot.calendar
        since, until = calendar.start(self.periods[0].period), calendar.end(self.periods[-1].period)
        rows = {row["name"]: row for row in read_feature_stability(self.snapshot, since, until)}
        causes = read_explanation(self.snapshot, since, until).causes if rows else ()
        changed = {cause.name: cause for cause in causes if cause.kind == "feature"}
        messages = [row["message"] for row in self.review.real_incidents]
        return [
            rows[name]
            | {
                "effect": changed[name].figures["effect"] if name in changed else None,
                "is_likely": name in changed and changed[name].is_likely,
                "incidents": sum(_blames(message, name) for message in messages),
            }
            for name in changed | rows
        ]

    @cached_property
    def vintages(self) -> Vintages | None:
        """The periods from the first settled one on, by label age, if some positives came late."""
        if not (self.periods and self.snapshot.habits.has_ages):
            return None
        first = min(row.period for row in (*self.judged, *self.young))
        found = read_vintages(self.snapshot, self.segment, range(first, self.periods[-1].period + 1))
        return found if found.has_late_positives else None

    @property
    def has_stated_rates(self) -> bool:
        """Whether the scores are probabilities, and there are enough labels to test them."""
        _, roc, reference = self.ranked
        usual = reference if reference and reference.version == roc.version else roc
        return self.ranked.has_enough_labels and roc.has_probabilities and usual.has_probabilities

    @property
    def is_behind(self) -> bool:
        """Whether rows or labels wait for the next evaluation."""
        return pending.anything(self.snapshot.connection, self.snapshot.name)

    def show_span(self, periods: Sequence[PeriodOutline]) -> str:
        """Name the time from the first of these periods to the last."""
        return self.snapshot.calendar.show_periods(periods[0].period, periods[-1].period) if periods else "–"

    def in_reference(self, periods: Sequence[PeriodOutline]) -> int:
        """How many of these periods the reference itself was made from."""
        return len({row.period for row in periods} & self._reference_periods)

    @cached_property
    def _reference_periods(self) -> set[int]:
        if self.baseline is None or self.baseline.reference.origin == BATCHES:
            return set()
        return set(self.baseline.reference.periods)

    def _ranked(self, segment: str, counters: Counters, baseline: Baseline | None) -> Ranked:
        return Ranked(segment, counters.roc(self.config.higher_is), baseline.roc if baseline else None)


def _blames(message: str, feature: str) -> bool:
    """Whether an incident's message gives this feature as a cause."""
    return any(f"{opening} {escaped(feature)}," in message for opening in (CAUSE, "Also:"))
