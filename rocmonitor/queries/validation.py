"""What a validator asks of a range of periods, as of the last evaluation."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from rocmonitor.alerts.baseline import Baseline
from rocmonitor.alerts.reference import BATCHES, FEWEST_LABELS
from rocmonitor.config import ALL
from rocmonitor.queries import Row
from rocmonitor.queries.causes import read_feature_stability
from rocmonitor.queries.review import Review, Selection
from rocmonitor.queries.snapshot import Snapshot
from rocmonitor.queries.vintages import Vintages, read_vintages
from rocmonitor.stats import Comparison, Counters, Roc
from rocmonitor.store import baselines, pending, rollups
from rocmonitor.store.rollups import PeriodOutline


class Ranked(NamedTuple):
    """The labelled rows of a segment's mature periods, beside those of its reference."""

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
    """One segment in a range. Figures that need labels are of its mature periods, which await no more.

    Where a new normal was accepted within the range, only the periods since then are pooled, as the model changed.
    """

    def __init__(self, snapshot: Snapshot, selection: Selection) -> None:
        self.snapshot, self.config, self.segment = snapshot, snapshot.config, selection.segment
        self.review = Review(snapshot, selection)
        self.history = self.review.history  # read first, as that refuses a window or a segment that does not exist
        asked = snapshot.periods(selection.since, selection.until)
        stored = rollups.outline(snapshot.connection, snapshot.name, self.segment, asked)
        end = snapshot.calendar.end(stored[-1].period) if stored else selection.until
        self._era = self.review.baselines.era_before(end)
        self.baseline = self.review.baselines.before(end)
        self.periods = [row for row in stored if row.period >= self._era]
        self.earlier_periods = len(stored) - len(self.periods)
        self.mature = [row for row in self.periods if row.is_complete]
        self.label_cutoff = snapshot.habits.cutoff_in(stored[-1].period).score if stored else None

    def pooled(self, periods: Sequence[PeriodOutline], segment: str | None = None) -> Counters:
        """Pool some of the `periods`, by default of the selected segment."""
        numbers, snapshot = [row.period for row in periods], self.snapshot
        return rollups.pooled(snapshot.connection, snapshot.name, segment or self.segment, numbers, self.config)

    @cached_property
    def counters(self) -> Counters:
        """All rows, of immature periods too."""
        return self.pooled(self.periods)

    @cached_property
    def mature_counters(self) -> Counters:
        """The rows of the mature periods."""
        return self.counters if len(self.mature) == len(self.periods) else self.pooled(self.mature)

    @cached_property
    def ranked(self) -> Ranked:
        """The curve of the mature periods, beside the reference's."""
        return self._ranked(self.segment, self.mature_counters, self.baseline)

    @cached_property
    def segments(self) -> list[Ranked]:
        """Each segment that has labels, the largest fall first. There are none within a selected segment."""
        snapshot = self.snapshot
        of_era = baselines.of_era(snapshot.connection, snapshot.name, self._era, self.config)
        names = snapshot.segments()[1:] if self.segment == ALL else []
        found = [self._ranked(name, self.pooled(self.mature, name), of_era.get(name)) for name in names]
        labelled = (each for each in found if each.roc.positives + each.roc.negatives)
        return sorted(labelled, key=lambda each: change.difference if (change := each.change) else 1)

    @cached_property
    def features(self) -> list[Row]:
        """How stable each feature is. Features are counted only for the whole monitor."""
        if not self.periods or self.segment != ALL:
            return []
        calendar = self.snapshot.calendar
        since, until = calendar.start(self.periods[0].period), calendar.end(self.periods[-1].period)
        return read_feature_stability(self.snapshot, since, until)

    @cached_property
    def vintages(self) -> Vintages | None:
        """The periods by label age, if some positives came late."""
        if not (self.periods and self.snapshot.habits.has_ages):
            return None
        found = read_vintages(self.snapshot, self.segment, range(self.periods[0].period, self.periods[-1].period + 1))
        return found if found.has_late_positives else None

    @property
    def has_stated_rates(self) -> bool:
        """Whether the scores are probabilities, and there are enough labels to test them."""
        _, roc, reference = self.ranked
        return self.ranked.has_enough_labels and roc.has_probabilities and (reference or roc).has_probabilities

    @property
    def is_behind(self) -> bool:
        """Whether rows or labels wait for the next evaluation."""
        return pending.anything(self.snapshot.connection, self.snapshot.name)

    def show_span(self, periods: Sequence[PeriodOutline]) -> str:
        """Name the time from the first of these periods to the last."""
        return self.snapshot.calendar.show_periods(periods[0].period, periods[-1].period)

    def in_reference(self, periods: Sequence[PeriodOutline]) -> int:
        """How many of these periods the reference itself was made from."""
        if self.baseline is None or self.baseline.reference.origin == BATCHES:
            return 0
        return len({row.period for row in periods} & set(self.baseline.reference.periods))

    def _ranked(self, segment: str, counters: Counters, baseline: Baseline | None) -> Ranked:
        return Ranked(segment, counters.roc(self.config.higher_is), baseline.roc if baseline else None)
