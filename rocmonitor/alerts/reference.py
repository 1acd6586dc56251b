"""Which periods say what is normal."""

from collections.abc import Sequence
from datetime import timedelta
from itertools import takewhile
from statistics import median
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rocmonitor.config import MonitorConfig

PERIODS_NEEDED = {"week": 12, "month": 6, "quarter": 6, "year": 6}  # otherwise 30
SHORTEST_SPAN = timedelta(days=14)  # two of each weekday
LABELS_NEEDED = 100
SCORES_NEEDED = 200
SHARE_SLACK = 0.2  # on the arcsine-root scale: from all rows labelled to 96%, or from 60% to 40%


class Volume(NamedTuple):
    """The counts of a period that has ended."""

    period: int
    positives: int
    negatives: int
    unlabelled: int
    settled: bool

    @property
    def labelled(self) -> int:
        return self.positives + self.negatives

    @property
    def rows(self) -> int:
        return self.labelled + self.unlabelled


class Choice(NamedTuple):
    periods: tuple[int, ...]
    complete: bool  # until then the reference serves only the scores, and may still change


def choose_reference(volumes: Sequence[Volume], config: MonitorConfig, *, given: bool) -> Choice | None:
    """All usable periods of a reference that the user gave, or else the first that are enough. None while learning."""
    scored: Sequence[Volume] = [volume for volume in volumes if volume.rows]
    if given:
        labelled, scores = _usable_of_given(scored), scored
    else:
        labelled = _first_enough(_usable_so_far(scored, config), config, labels=LABELS_NEEDED)
        scores = _first_enough(scored, config, labels=0)
    chosen = labelled or scores
    return Choice(tuple(volume.period for volume in chosen), complete=bool(labelled)) if chosen else None


def learning_progress(volumes: Sequence[Volume], config: MonitorConfig) -> str:
    """What the automatic reference still lacks, as in "12 of 30 days, 41 of 100 positives"."""
    usable = _usable_so_far(volumes, config)
    calendar = config.calendar
    span = (usable[-1].period - usable[0].period + 1) * calendar.length if usable else timedelta(0)
    counts = [
        (len(usable), periods_needed(config), f"{period_word(config)}s"),
        (span.days, SHORTEST_SPAN.days * calendar.within_day, "days"),
        (sum(volume.positives for volume in usable), LABELS_NEEDED, "positives"),
        (sum(volume.negatives for volume in usable), LABELS_NEEDED, "negatives"),
    ]
    return ", ".join(f"{have} of {need} {what}" for have, need, what in counts if have < need)


def periods_needed(config: MonitorConfig) -> int:
    return PERIODS_NEEDED.get(config.period, 30)


def period_word(config: MonitorConfig) -> str:
    return config.period if config.period.isalpha() else "period"


def has_usual_labels(labelled: NDArray[Any], rows: NDArray[Any], usual_share: NDArray[Any] | float) -> NDArray[np.bool]:
    """Labels that are missing are seldom a random sample, so a period with unusually few would mislead."""
    shortfall = np.arcsin(np.sqrt(usual_share)) - np.arcsin(np.sqrt(labelled / rows))
    return np.asarray(shortfall <= np.maximum(SHARE_SLACK, 1.5 / np.sqrt(rows)))


def _usable(volumes: Sequence[Volume], typical: slice) -> list[Volume]:
    """Those with both labels, and as many labels as the `typical` ones among them have."""
    both = [volume for volume in volumes if volume.positives and volume.negatives]
    if not both:
        return []
    usual_share = median(volume.labelled / volume.rows for volume in both[typical])
    labelled, rows = np.array([(volume.labelled, volume.rows) for volume in both]).T
    return [volume for volume, usual in zip(both, has_usual_labels(labelled, rows, usual_share), strict=True) if usual]


def _usable_so_far(volumes: Sequence[Volume], config: MonitorConfig) -> list[Volume]:
    """Nothing past a provisional period counts yet: the choice would change when that period settles."""
    return _usable(list(takewhile(lambda volume: volume.settled, volumes)), slice(periods_needed(config)))


def _usable_of_given(volumes: Sequence[Volume]) -> Sequence[Volume]:
    has_both = any(volume.positives for volume in volumes) and any(volume.negatives for volume in volumes)
    if not has_both or not all(volume.settled for volume in volumes):
        return []
    return _usable(volumes, slice(None)) or volumes  # the positives may have come as a batch of their own


def _first_enough(volumes: Sequence[Volume], config: MonitorConfig, labels: int) -> Sequence[Volume]:
    periods, span = periods_needed(config), SHORTEST_SPAN / config.calendar.length
    positives = negatives = rows = 0
    for count, volume in enumerate(volumes, start=1):
        positives, negatives, rows = positives + volume.positives, negatives + volume.negatives, rows + volume.rows
        long_enough = count >= periods and volume.period - volumes[0].period + 1 >= span
        if long_enough and min(positives, negatives) >= labels and rows >= SCORES_NEEDED:
            return volumes[:count]
    return []
