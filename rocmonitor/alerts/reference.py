"""The reference: which periods' rows say what is normal."""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta
from itertools import takewhile
from statistics import median
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rocmonitor.config import ALL, MonitorConfig
from rocmonitor.periods import EPOCH, EVER
from rocmonitor.stats import Counters
from rocmonitor.stats.means import arcsine

BATCHES, RANGE, AUTOMATIC = "batches", "range", "automatic"  # where a reference comes from
FIRST_ERA = EVER  # until `accept` ends it
LEARNING_PERIODS = 30
FEWER_PERIODS = {"week": 12, "month": 6, "quarter": 6, "year": 6}
SHORTEST_SPAN = timedelta(days=14)  # two of each weekday
LABELS_NEEDED = 100  # of each kind, in a reference
FEWEST_LABELS = 10  # of each kind, for any verdict
NONE_BY_CHANCE = 7  # where so many positives are expected, one period in a thousand has none
VALIDATION_SHIFT = timedelta(days=2000 * 365)
SHARE_SLACK = 0.2  # on the arcsine-root scale: from all rows labelled to 96%, or from 60% to 40%


class PeriodCounts(NamedTuple):
    """The scored rows of a period that has ended, by their label."""

    period: int
    positives: int
    negatives: int
    unlabelled: int
    is_complete: bool

    @staticmethod
    def of(period: int, counters: Counters, is_complete: bool) -> "PeriodCounts":
        """Take the counts from a period's `counters`."""
        return PeriodCounts(
            period, counters.positives.count, counters.negatives.count, counters.unlabelled.count, is_complete
        )

    @property
    def labelled(self) -> int:
        """The rows that have either label."""
        return self.positives + self.negatives

    @property
    def rows(self) -> int:
        """All scored rows."""
        return self.labelled + self.unlabelled

    def as_judged(self, config: MonitorConfig) -> "PeriodCounts":
        """The stored counts, with the unlabelled rows among the negatives where `labels.missing` says so."""
        if self.is_complete and config.labels.missing_is_negative:
            return self._replace(negatives=self.negatives + self.unlabelled, unlabelled=0)
        return self


class Reference(NamedTuple):
    """The periods whose rows say what is normal for one segment in one era."""

    origin: str
    periods: tuple[int, ...]
    complete: bool  # until then it serves only the rules that need no labels, and may still change

    @property
    def first_judged(self) -> int:
        """The first period to hold against it. Reference batches stand outside the history, so all are judged."""
        return FIRST_ERA.start if self.origin == BATCHES else self.periods[-1] + 1


def batch_periods(era_start: int, config: MonitorConfig) -> range:
    """The periods in which an era's reference batches are stored.

    Those of the first era lie at their own times. A later era's validation set is kept apart from them, as one period
    that lies so long after the era's start that no row's own time can.
    """
    shift = VALIDATION_SHIFT // config.calendar.length
    if era_start == FIRST_ERA.start:
        return range(FIRST_ERA.start, config.calendar.period_of(EPOCH + VALIDATION_SHIFT / 2))
    return range(era_start + shift, era_start + shift + 1)


def find_reference(
    counts_in: Callable[[range], Sequence[PeriodCounts]],
    batches: Sequence[PeriodCounts],
    segment: str,
    era: range,
    config: MonitorConfig,
    now: datetime,
) -> Reference | None:
    """Choose among the reference batches, the configured range and the era's first periods, in that order.

    `counts_in` gives the segment's counts in a range of periods, and `batches` those of the era's reference batches.
    What the user gave always holds for the whole monitor. A segment for which it is too small learns its own.
    The result is None while there are too few rows.
    """

    def candidates() -> Iterator[Reference | None]:
        if batches:
            yield choose_reference(batches, BATCHES, config)
        if era.start == FIRST_ERA.start and (periods := config.reference_periods):
            chosen = choose_reference(counts_in(periods), RANGE, config)
            has_ended = config.calendar.start(periods.stop) <= now
            yield chosen._replace(complete=chosen.complete and has_ended) if chosen else None
        yield choose_reference(counts_in(era), AUTOMATIC, config)

    first_incomplete = None
    for reference in candidates():
        if segment == ALL or (reference and reference.complete):
            return reference
        first_incomplete = first_incomplete or reference
    return first_incomplete


def choose_reference(counts: Sequence[PeriodCounts], origin: str, config: MonitorConfig) -> Reference | None:
    """Take all usable periods of a reference that the user gave, or the first that are enough for an automatic one."""
    scored: Sequence[PeriodCounts] = [each for each in counts if each.rows]
    if origin == AUTOMATIC:
        for_labels = _first_enough(_usable_so_far(scored, config), config, labels=LABELS_NEEDED)
        for_scores = _first_enough(scored, config, labels=0)
    else:
        for_labels, for_scores = _usable_of_given(scored), scored
    chosen = for_labels or for_scores
    return Reference(origin, tuple(each.period for each in chosen), complete=bool(for_labels)) if chosen else None


def learning_progress(counts: Sequence[PeriodCounts], config: MonitorConfig) -> str:
    """What the automatic reference still lacks, as in "12 of 30 days, 41 of 100 positives"."""
    usable = _usable_so_far(counts, config)
    calendar = config.calendar
    span = (usable[-1].period - usable[0].period + 1) * calendar.length if usable else timedelta(0)
    wanted = [
        (len(usable), _periods_needed(config), f"{config.calendar.word}s"),
        (span.days, SHORTEST_SPAN.days if calendar.within_day else 0, "days"),
        (sum(each.positives for each in usable), LABELS_NEEDED, "positives"),
        (sum(each.negatives for each in usable), LABELS_NEEDED, "negatives"),
    ]
    lacking = ", ".join(f"{have} of {need} {what}" for have, need, what in wanted if have < need)
    young = [each for each in counts if not each.is_complete]
    if not lacking or not young:
        return lacking or "ready at the next pass"
    last = young[min(max(_periods_needed(config) - len(usable), 1), len(young)) - 1].period
    last += max(_periods_needed(config) - len(usable) - len(young), 0)
    ready = calendar.show(calendar.end(last) + config.labels.wait)
    known = (
        f"{len(young):,} more still await labels, and have {sum(each.positives for each in young):,} positives so far"
    )
    return f"{lacking} have settled. Of the {calendar.word}s, {known}. Enough of them settle by {ready} at the soonest"


def learning_periods(config: MonitorConfig) -> int:
    """The fewest periods that an automatic reference spans: 30 days, 12 weeks, or 14 days of hours."""
    return max(_periods_needed(config), SHORTEST_SPAN // config.calendar.length)


def has_usual_labels(labelled: NDArray[Any], rows: NDArray[Any], usual_share: NDArray[Any] | float) -> NDArray[np.bool]:
    """Flag the periods with about the usual share of labels. Missing labels are seldom a random sample."""
    shortfall = arcsine(usual_share) - arcsine(labelled / rows)
    return np.asarray(shortfall <= np.maximum(SHARE_SLACK, 1.5 / np.sqrt(rows)))


def _periods_needed(config: MonitorConfig) -> int:
    return FEWER_PERIODS.get(config.period, LEARNING_PERIODS)


def _usable(counts: Sequence[PeriodCounts], typical: slice) -> list[PeriodCounts]:
    """The periods that have both labels, and as large a share of labels as the `typical` ones among them.

    A period that may lack positives by mere chance stays too, or the reference's rate of positives would be too high.
    """
    both = [each for each in counts if each.positives and each.negatives]
    if not both:
        return []
    usual_share = median(each.labelled / each.rows for each in both[typical])
    rate = sum(each.positives for each in both[typical]) / sum(each.labelled for each in both[typical])
    kept = [each for each in counts if each.negatives and (each.positives or each.labelled * rate < NONE_BY_CHANCE)]
    labelled, rows = np.array([(each.labelled, each.rows) for each in kept]).T
    return [each for each, usual in zip(kept, has_usual_labels(labelled, rows, usual_share), strict=True) if usual]


def _usable_so_far(counts: Sequence[PeriodCounts], config: MonitorConfig) -> list[PeriodCounts]:
    """Stop at the first young period, as the choice would change when that period settles."""
    return _usable(list(takewhile(lambda each: each.is_complete, counts)), slice(_periods_needed(config)))


def _usable_of_given(counts: Sequence[PeriodCounts]) -> Sequence[PeriodCounts]:
    has_both = any(each.positives for each in counts) and any(each.negatives for each in counts)
    if not has_both or not all(each.is_complete for each in counts):
        return []
    return _usable(counts, slice(None)) or counts  # the positives may have come as a batch of their own


def _first_enough(counts: Sequence[PeriodCounts], config: MonitorConfig, labels: int) -> Sequence[PeriodCounts]:
    periods, span = _periods_needed(config), SHORTEST_SPAN / config.calendar.length
    positives = negatives = rows = 0
    for taken, each in enumerate(counts, start=1):
        positives, negatives, rows = positives + each.positives, negatives + each.negatives, rows + each.rows
        long_enough = taken >= periods and each.period - counts[0].period + 1 >= span
        if long_enough and min(positives, negatives) >= labels and rows >= 2 * LABELS_NEEDED:
            return counts[:taken]
    return []
