"""How a monitor's labels come, as its periods show it now. Nothing is latched: a habit lapses with its evidence."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import accumulate, pairwise

from rocmonitor.alerts.account import SURELY, Cutoff
from rocmonitor.alerts.cutoffs import find_cutoff
from rocmonitor.alerts.reference import LABELS_NEEDED, PeriodCounts, learning_periods
from rocmonitor.alerts.young import LONGEST_LEARNING
from rocmonitor.config import MonitorConfig
from rocmonitor.stats import NEGATIVE, Counters

FLIPPED_SHARE = 0.05  # of the recent positives
MOST_POSITIVES = 0.8  # of the usual number: with so many, new periods' labels look final


def recent_periods(newest: int, config: MonitorConfig) -> range:
    """The periods whose flips say whether labels flip."""
    return range(newest - max(2 * learning_periods(config), config.labels.wait // config.calendar.length), newest + 1)


def labels_flip(flipped: int, positives: int, periods: Iterable[tuple[int, Counters]], config: MonitorConfig) -> bool:
    """Whether a fair part of the recent positives were negatives at first. `periods` yields those that have flips."""
    if flipped <= FLIPPED_SHARE * positives:
        return False
    deliveries = set()
    for period, counters in periods:
        ages = counters.changes["age"][(counters.changes["label"] == NEGATIVE) & (counters.changes["count"] < 0)]
        deliveries |= set((period + ages[ages > 0]).tolist())
        if config.labels.has_stated_wait or len(deliveries) >= SURELY:  # one replaced export is a correction
            return True
    return False


def labels_look_final(
    periods: Sequence[PeriodCounts], reference: Sequence[PeriodCounts], config: MonitorConfig
) -> bool:
    """Whether the newest periods already have their usual positives, by the reference batches or else the first."""
    later = [each for each in periods if each.negatives > each.unlabelled]
    usual, later = (
        (reference, later) if reference else (later[: learning_periods(config)], later[learning_periods(config) :])
    )
    rate = sum(each.positives for each in usual) / max(sum(each.labelled for each in usual), 1)
    positives, expected = 0, 0.0
    for each in reversed(later):
        positives, expected = positives + each.positives, expected + rate * each.labelled
        if expected >= LABELS_NEEDED:
            return positives >= MOST_POSITIVES * expected
    return False


def find_cutoffs(
    eras: Sequence[range],
    positives_in: Callable[[range], dict[int, int]],
    cutoff_of: Callable[[int, list[int]], float | None],
    config: MonitorConfig,
) -> tuple[Cutoff, ...]:
    """Where labels end, from the first periods of each era and of each dated threshold. Empty if they never do.

    Args:
        eras: The periods of each.
        positives_in: Gives the positives of each period with rows in a range, in order.
        cutoff_of: Gives what `cutoff_in` would of the periods that open the stretch with this start.
        config: The monitor's settings.
    """
    cutoffs: list[Cutoff] = []
    strictest = min if config.higher_is == "positive" else max
    for era in eras if config.labels.never != () else ():
        bounds = [era.start, *sorted(start for start in config.threshold_changes if start in era), era.stop]
        scores: dict[int, float | None] = {}
        for start, stop in pairwise(bounds):
            opening = opening_periods(positives_in(range(start, stop)), config)
            scores[start] = cutoff_of(start, opening) if opening else next(reversed(scores.values()), None)
        of_era = strictest((score for score in scores.values() if score is not None), default=None)
        cutoffs += [Cutoff(start, score, of_era) for start, score in scores.items()]
    return tuple(cutoffs) if any(each.score is not None for each in cutoffs) else ()


def cutoff_in(periods: Iterable[Counters], first: int, config: MonitorConfig, version: str = "") -> float | None:
    """Where the labels of one version end in some periods, the `first` of which is given."""
    rows = Counters.merge(each.of_version(version) for each in periods)
    threshold = rows.threshold if config.threshold_column else config.threshold_in(first)
    return find_cutoff(rows, config.higher_is, threshold)


def cutoff_of_version(version: str, opening: Mapping[int, Counters], config: MonitorConfig) -> tuple[Cutoff, ...]:
    """Where a version's labels end, from its `opening_periods`. Empty if they do not."""
    if not opening or config.labels.never == ():
        return ()
    score = cutoff_in(opening.values(), min(opening), config, version)
    return () if score is None else (Cutoff(min(opening), score, None, version),)


def opening_periods(positives: dict[int, int], config: MonitorConfig) -> list[int]:
    """The first periods of a stretch, about as many as a reference takes."""
    totals = list(accumulate(positives.values()))[: LONGEST_LEARNING * learning_periods(config)]
    enough = next((count for count, total in enumerate(totals, 1) if total >= LABELS_NEEDED), len(totals))
    return list(positives)[: max(enough, learning_periods(config))]
