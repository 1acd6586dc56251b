"""The test of young periods, which needs no period to have settled."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rocmonitor.alerts.ages import COUNT, TINY, AgeTables
from rocmonitor.alerts.means import share_in_mean
from rocmonitor.alerts.reference import FIRST_ERA, LABELS_NEEDED, learning_periods
from rocmonitor.config import MonitorConfig
from rocmonitor.periods import DAY
from rocmonitor.stats.arrays import Floats, Integers

FEWEST_POSITIVES = 10
SUSPECT = 2.0  # standard errors
YOUNG_PACE = 3  # a young lookback changes so much faster from one period to the next than a settled one


class Fall(NamedTuple):
    """How far the mean placement of each of some lookbacks lies under the reference's."""

    size: Floats  # NaN where too little is known
    error: Floats
    sureness: Floats  # in standard errors, with a row for each of the two comparisons
    level: Floats  # the reference's mean placement
    positives: Floats


def longest_learning(config: MonitorConfig) -> int:
    """The most periods that the reference by age spans, counted from the first whose ages are known."""
    return 4 * learning_periods(config)


def first_period_for_ages(era: range, config: MonitorConfig) -> int:
    """Where the reference by age may start. A configured reference rules out the periods before it."""
    configured = config.reference_periods
    return configured.start if configured and era.start == FIRST_ERA.start else era.start


@dataclass(frozen=True)
class YoungPeriods:
    """One segment's age tables in one era, and among them the reference by age.

    Every period of the reference is older than those that are judged, so it has always reached their age. Each verdict
    uses only what was known at the time, and so is the same on that day and in any later replay.
    """

    tables: AgeTables
    reference: AgeTables
    longest_reference: int  # in periods

    @staticmethod
    def of(tables: AgeTables, config: MonitorConfig) -> "YoungPeriods | None":
        """Take the first periods whose positives, as known at their end, make a reference. None until there are."""
        if not len(tables.periods):
            return None
        first, most = int(tables.periods[0]), longest_learning(config)
        opening = tables.within(first, first + most)
        ages = opening.periods[:, None] - opening.periods[None, :]
        counts = opening.cumulative[np.arange(len(ages)), opening.class_at(ages), COUNT]
        known = np.where(ages >= 0, counts, 0).sum(axis=1)
        is_enough = (known >= LABELS_NEEDED) & (opening.periods - first + 1 >= learning_periods(config))
        if is_enough.any():
            return YoungPeriods(tables, tables.within(first, int(opening.periods[is_enough.argmax()]) + 1), most)
        return YoungPeriods(tables, opening, most) if tables.periods[-1] >= first + most else None

    @property
    def first_judged(self) -> int:
        """The first period to hold against the reference."""
        return int(self.reference.periods[-1]) + 1

    def is_mature(self, period: int, config: MonitorConfig) -> bool:
        """Whether the whole reference had waited for its labels by the end of this period."""
        return (period - self.first_judged + 1) * config.calendar.length >= config.labels.wait

    @staticmethod
    def pace(periods: Integers, config: MonitorConfig) -> Floats:
        """The length of a settled lookback that gives chance about as many tries as a young one of so many periods."""
        return periods * max(config.calendar.length / DAY, 1) / YOUNG_PACE

    def fall(self, firsts: Integers, lasts: Integers) -> Fall:
        """Judge the lookbacks from each of `firsts` to its partner in `lasts`, as they stood when they ended.

        The size is that of a fall at the age which the whole reference had reached by then.
        """
        firsts, lasts = np.broadcast_arrays(np.maximum(firsts, self.first_judged), lasts)
        fall = self._against(self.reference, firsts, lasts)
        # A larger reference is surer, but may hold the start of a fall. So it can confirm one, and cannot end one.
        if (is_suspect := fall.sureness.min(axis=0) > SUSPECT).any():
            first = int(self.reference.periods[0])
            grown = self.tables.within(first, first + self.longest_reference)
            fall.sureness[:, is_suspect] = self._against(grown, firsts[is_suspect], lasts[is_suspect]).sureness
        return fall

    def _against(self, reference: AgeTables, firsts: Integers, lasts: Integers) -> Fall:
        same_age, same_arrival = self.tables.tilts(reference, firsts, lasts, lasts, to_judge=True)
        reached = self.reference.class_at(np.maximum(lasts - self.first_judged + 1, 0))
        _, level, spread, between_periods = (column[reached] for column in self.reference.level)
        # Most of what is known comes from the older half of a lookback.
        in_lookback = share_in_mean(2 / np.maximum(lasts - firsts + 1, 1))
        share = in_lookback + share_in_mean(1 / reference.periods.searchsorted(firsts))
        of_tilt = between_periods * share / np.maximum(spread, TINY) ** 2
        is_enough = (same_arrival.positives >= FEWEST_POSITIVES) & (same_arrival.information > TINY)
        return Fall(
            size=np.where(is_enough, spread * same_arrival.size, np.nan),
            error=np.maximum(spread * np.sqrt(same_arrival.size_variance + of_tilt), TINY),
            sureness=np.array([same_age.sureness(of_tilt), same_arrival.sureness(of_tilt)]),
            level=level,
            positives=same_age.positives,
        )
