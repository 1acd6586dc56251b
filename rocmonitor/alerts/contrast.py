"""The contrast of a lookback with what is normal: its effect, and the error of that. It is the only error model.

A lookback is the last so many rows of a signal. What is normal for it is learnt from the rows before it that lay in no
incident, so a verdict uses nothing that came later. docs/method.md has each formula.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rocmonitor.alerts.signals import Estimate, Signal
from rocmonitor.periods import DAY, Calendar
from rocmonitor.stats.arrays import Flags, Floats, Integers
from rocmonitor.stats.means import FEW_PERIODS, TINY, Sums

LOOKBACKS = np.array([1, 2, 3, 4, 7, 11, 16, 23, 32, 45, 64, 91])  # each about √2 times the last, up to a quarter
MONTH = 32  # periods: the lookback from which one is so like the next that the bar falls no further
BAR = 4.0  # standard errors, for a lookback of one period
OVERLAP = 1.25  # how fast the bar falls as lookbacks grow, to 2.7 at a month
PRIOR_STRETCHES = 4  # as so many stretches of history does the spread count that is expected of a length
SLOW_SHARE = 1 / 3  # of the assumed variation: the part that no lookback averages out
BURSTS = 2  # neighbouring periods move together, so a mean keeps this many times what independent ones would leave

Stretches = Sequence[range]  # of periods


class Reading(NamedTuple):
    """What a test makes of each of some lookbacks."""

    effect: Floats  # how much worse than normal; NaN with too little data
    error: Floats
    fires: Flags
    calm: Floats | float = 0.0  # an effect under this is as good as none


def periods_a_day(calendar: Calendar) -> int:
    """How many periods are judged in a day, and at least 1."""
    return max(1, DAY // calendar.length)


def lookbacks_in(calendar: Calendar, days: Integers = LOOKBACKS) -> Integers:
    """The lengths to try. Periods under a day get the doubling lengths under a day too, and none over a month."""
    per_day = periods_a_day(calendar)
    if per_day == 1:
        return days
    return np.concatenate([2 ** np.arange((per_day - 1).bit_length()), days[days <= MONTH] * per_day])


def bar(days: Floats | Integers | float, sharers: Integers | int = 1) -> Floats:
    """The standard errors that chance seldom reaches in lookbacks of so many `days`, or longer periods.

    A long lookback is nearly the same as the one before, so chance has fewer tries at it. The `sharers` are the
    segments that split one allowance of false incidents.
    """
    return np.asarray(np.sqrt(BAR**2 + 2 * np.log(sharers / np.minimum(days, MONTH) ** OVERLAP)))


def outside(periods: Integers, stretches: Stretches) -> Flags:
    """Flag the `periods` that lie in none of the `stretches`."""
    flags = np.ones(len(periods), bool)
    for stretch in stretches:
        flags[slice(*periods.searchsorted([stretch.start, stretch.stop]))] = False
    return flags


@dataclass(frozen=True)
class Normal:
    """A signal's healthy rows, and what they say of lookbacks of each of some `lengths`."""

    signal: Signal
    troubled: Stretches
    lengths: Integers
    per_day: int

    @cached_property
    def _is_healthy(self) -> Flags:
        return outside(self.signal.periods, self.troubled)

    @cached_property
    def _sums(self) -> Sums:
        return Sums(self.signal.terms[self._is_healthy])

    def count_before(self, rows: Integers) -> Integers:
        """How many healthy rows precede each of these rows of the signal."""
        return np.asarray(np.append(0, self._is_healthy.cumsum())[rows])

    def sums(self, counts: Integers) -> Floats:
        """The terms of the first so many healthy rows, added up."""
        return self._sums(0, counts)

    def level(self, counts: Integers) -> Estimate:
        """The signal over the first so many healthy rows."""
        value, variance = self.signal.read(self.sums(counts))
        return Estimate(np.where(counts > 0, value, np.nan), variance)

    @cached_property
    def _windows(self) -> Estimate:
        """The signal over every stretch of healthy rows, by the count of rows at its end and by its length."""
        stops = np.arange(self._is_healthy.sum() + 1)[:, None]
        value, variance = self.signal.read(self._sums(np.maximum(stops - self.lengths, 0), stops))
        return Estimate(np.where(stops >= self.lengths, value, np.nan), variance)

    @cached_property
    def _steps(self) -> tuple[Floats, Floats]:
        """Allan's variance less that of sampling, and how many separate stretches it rests on.

        It is half the squared step from one stretch to the next, so a slow decline does not pass for variation.
        """
        value, variance = self._windows
        before = np.maximum(np.arange(len(value))[:, None] - self.lengths, 0), np.arange(len(self.lengths))
        sampling = (variance + variance[before]) / 2
        excess = (value - value[before]) ** 2 / 2 - sampling
        is_known = ~np.isnan(excess)
        weights = np.where(is_known, 1 / (sampling + np.nanmin(sampling) + TINY), 0)
        mean = (weights * np.nan_to_num(excess)).cumsum(axis=0) / np.maximum(weights.cumsum(axis=0), TINY)
        return mean, is_known.cumsum(axis=0) / self.lengths

    def variation(self, counts: Integers, lengths: Integers, assumed: float) -> Floats:
        """The variance that real variation adds to the distance of lookbacks from the level.

        Args:
            counts: How many healthy rows precede each lookback.
            lengths: How many rows each has.
            assumed: The standard deviation between periods, until it can be measured.
        """
        seen, stretches = self._steps
        place = np.minimum(self.lengths.searchsorted(lengths), len(self.lengths) - 1)

        def expected_from(unit: int, rows: Integers) -> Floats:
            at = counts, np.minimum(self.lengths.searchsorted(unit), len(self.lengths) - 1)
            between = np.where(stretches[at] >= FEW_PERIODS - 1, np.maximum(seen[at], 0), assumed**2)
            return np.asarray(between * np.minimum(1, BURSTS * unit / np.maximum(rows, 1)))

        def quick(rows: Integers) -> Floats:
            return np.maximum(expected_from(1, rows), expected_from(self.per_day, rows))

        # Where even single periods differ by less, slow variation is taken to be no larger than that.
        of_a_period = quick(np.ones_like(counts)) + self.level(counts).variance * counts
        expected = quick(lengths) + np.minimum((SLOW_SHARE * assumed) ** 2, of_a_period)
        known = stretches[counts, place]
        own = (known * seen[counts, place] + PRIOR_STRETCHES * expected) / (known + PRIOR_STRETCHES)
        slow = np.maximum(own - quick(lengths), 0)
        in_level = np.minimum(1, np.maximum(lengths, MONTH * self.per_day) / np.maximum(counts, 1))
        return np.asarray(quick(lengths) + quick(counts) + slow * (1 + in_level))

    def range(self, counts: Integers, lengths: Integers) -> tuple[Floats, Floats]:
        """The lowest and the highest that stretches of these lengths surely reached, in so many healthy rows.

        Where those hold fewer than two such stretches, shorter ones stand in.
        """
        lowest, highest = self._extremes
        place = np.maximum(self.lengths.searchsorted(np.minimum(lengths, counts // 2), side="right") - 1, 0)
        low, high, level = lowest[counts, place], highest[counts, place], self.level(counts).value
        return np.fmin(low, level), np.fmax(high, level)

    @cached_property
    def _extremes(self) -> tuple[Floats, Floats]:
        value, variance = self._windows
        return np.fmin.accumulate(value + np.sqrt(variance)), np.fmax.accumulate(value - np.sqrt(variance))
