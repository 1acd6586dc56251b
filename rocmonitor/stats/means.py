"""Means of rates over stretches of periods. On the arcsine-root scale a rate is about as noisy near 1 as near 0.5."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rocmonitor.stats.arrays import Floats, Integers

Z_95 = 1.96  # the standard errors on each side of a 95% interval
FEW_PERIODS = 6  # with fewer, the variance between periods cannot be measured
TINY = 1e-12  # stands in for 0 under a division


def arcsine(rate: Any) -> Floats:
    """Put a rate on the arcsine-root scale, where a share of n rows has the sampling variance 0.25 / n."""
    return np.asarray(np.arcsin(np.sqrt(np.clip(rate, 0, 1))))


def rate_at(angle: Any) -> Floats:
    """The rate that `arcsine` gives this value."""
    return np.asarray(np.sin(np.clip(angle, 0, np.pi / 2)) ** 2)


def rate_per_angle(rate: Any, nearest_end: float = 1e-9) -> Floats:
    """How far a rate moves for each unit of the arcsine-root scale. A rate of 0 or 1 counts as `nearest_end` away."""
    return np.asarray(2 * np.sqrt(np.maximum(rate * (1 - rate), nearest_end)))


class Sums:
    """Running totals of `values`, from which the total of any stretch of rows is one subtraction."""

    def __init__(self, values: NDArray[Any]) -> None:
        self._running = np.zeros((len(values) + 1, *values.shape[1:]))
        np.cumsum(values, axis=0, dtype=float, out=self._running[1:])

    def __call__(self, starts: Any, stops: Any) -> Floats:
        """The total from each of `starts` up to, but not including, its partner in `stops`."""
        return np.asarray(self.before(stops) - self.before(starts))

    def before(self, stops: Any) -> Floats:
        """The total of all rows before each of `stops`."""
        return np.asarray(self._running.take(stops, axis=0))

    def of_each_column(self, starts: Integers, stops: Integers) -> Floats:
        """Totals with a stretch for each column. The last axis of `starts` and `stops` runs over the columns."""
        width = self._running.shape[1]
        columns = np.arange(width)
        return np.asarray(self._running.take(stops * width + columns) - self._running.take(starts * width + columns))


def variance_between(values: Floats, variances: Floats) -> float:
    """DerSimonian and Laird's estimate of the variance among `values` that their own `variances` do not explain."""
    if len(values) < FEW_PERIODS:
        return 0.0
    weights = 1 / variances
    total = weights.sum()
    excess = weights @ (values - (values * weights).sum() / total) ** 2 - (len(values) - 1)
    return max(0.0, float(excess / (total - weights @ weights / total)))
