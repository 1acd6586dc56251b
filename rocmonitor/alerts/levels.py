"""The arithmetic of looks: means of a rate over stretches of periods, and how far chance moves them.

Variances are on the arcsine-root scale, where a rate is about as noisy near 1 as near 0.5.
"""

from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rocmonitor.periods import Calendar
from rocmonitor.stats.arrays import Floats, Integers

DAY = timedelta(days=1)
RECENT = 32  # the periods that say how production usually behaves
FEW_PERIODS = 6  # too few to measure a wobble on
ASSUMED_WOBBLE = 0.015**2  # until it is measured: about 0.01 of an AUC of 0.85


def arcsine(rate: Any) -> Floats:
    return np.asarray(np.arcsin(np.sqrt(np.clip(rate, 0, 1))))


class Sums:
    """Running totals, from which that of any stretch of rows is one subtraction."""

    def __init__(self, values: NDArray[Any]) -> None:
        self._running = np.zeros((len(values) + 1, *values.shape[1:]))
        np.cumsum(values, axis=0, dtype=float, out=self._running[1:])

    def __call__(self, starts: Any, stops: Any) -> Floats:
        return np.asarray(self._running[stops] - self._running[starts])


class Level(NamedTuple):
    """A rate in the reference. Its wobble is the variance between periods that sampling does not explain."""

    mean: float = np.nan
    noise: float = 0.0  # the mean's sampling variance
    wobble_share: float = 0.0  # how much of a period's wobble is left in the mean
    wobble: float = 0.0
    daily_wobble: float = 0.0  # between days, where periods are shorter
    days: float = 1.0
    periods: float = 0

    @staticmethod
    def learn(periods: Integers, rates: Floats, variances: Floats, calendar: Calendar) -> "Level":
        rough = np.average(rates, weights=1 / variances)
        straightened = rates / (2 * np.sqrt(max(rough * (1 - rough), 1e-9)))
        wobble, daily_wobble = between_periods(straightened, variances), 0.0
        weights = 1 / (variances + wobble)
        if calendar.within_day:
            _, day = np.unique(periods // (DAY // calendar.length), return_inverse=True)
            totals = np.bincount(day, weights)
            daily_wobble = between_periods(np.bincount(day, weights * straightened) / totals, 1 / totals)
        shares = weights / weights.sum()
        days = (periods[-1] - periods[0] + 1) * (calendar.length / DAY)
        figures = shares @ rates, shares**2 @ variances, wobble_share(shares @ shares), wobble, daily_wobble, days
        return Level(*map(float, (*figures, len(rates))))


class Means:
    """Precision-weighted means of a rate. Pooled counters would give another AUC when scores shift between periods."""

    def __init__(self, periods: Integers, rates: Floats, variances: Floats, normal: Level, calendar: Calendar) -> None:
        weights = 1 / (variances + normal.wobble)
        self._sums = Sums(np.stack([weights, weights * rates, weights**2 * variances, weights**2], axis=-1))
        self._wobbles = _wobbles(periods, rates, variances, normal)
        self._days = periods * (calendar.length / DAY)
        self._normal = normal

    def over(self, starts: Integers, stops: Integers) -> tuple[Floats, Floats, Floats]:
        """The mean, its sampling error, and the whole error of its distance from normal."""
        weight, total, noise, squares = np.moveaxis(self._sums(starts, stops), -1, 0)
        normal, noise = self._normal, noise / weight**2
        wobble = self._wobbles[stops - 1] * (wobble_share(squares / weight**2) + normal.wobble_share)
        days = np.maximum(self._days[stops - 1] - self._days[starts], 1)
        daily = normal.daily_wobble * (wobble_share(1 / days) + wobble_share(1 / normal.days))
        return total / weight, np.sqrt(noise), np.sqrt(noise + normal.noise + np.maximum(wobble, daily))


def wobble_share(concentration: Any) -> Floats:
    """Neighbouring periods wobble together, so a mean of several keeps twice what independence would leave."""
    return np.asarray(np.minimum(1, 2 * concentration))


def between_periods(values: Floats, variances: Floats) -> float:
    """DerSimonian and Laird's estimate of the variance that the periods' own do not explain."""
    if len(values) < FEW_PERIODS:
        return 0.0
    weights = 1 / variances
    excess = weights @ (values - np.average(values, weights=weights)) ** 2 - (len(values) - 1)
    return max(0.0, float(excess / (weights.sum() - weights @ weights / weights.sum())))


def noisy_psi(shares: Floats, rows: Floats, normal: Floats, normal_rows: float) -> tuple[Floats, Floats]:
    """The PSI less what sampling alone adds to it, and the standard error of its root. Each band gets half a row."""
    actual, expected = shares + 0.5 / rows[..., None], normal + 0.5 / normal_rows
    psi = ((shares - normal) * np.log(actual / expected)).sum(axis=-1)
    variance = 1 / rows + 1 / normal_rows
    return np.maximum(psi - (len(normal) - 1) * variance, 0), np.sqrt(variance)


def _wobbles(periods: Integers, rates: Floats, variances: Floats, normal: Level) -> Floats:
    """The wobble to expect of each period: the reference's, or more if the steps between recent periods show more.

    Each step is capped, so that a real drop is not mistaken for wobble.
    """
    known = normal.wobble if normal.periods >= FEW_PERIODS else ASSUMED_WOBBLE
    noise = (variances[1:] + variances[:-1]) / 2
    steps = np.minimum(np.diff(arcsine(rates)) ** 2 / 2, 9 * (noise + known)) - noise
    weights = 1 / (noise + known) ** 2
    stops = np.maximum(np.arange(len(periods)) - 1, 0)  # a period's own step is what is being judged
    starts = np.minimum(periods.searchsorted(periods - RECENT), stops)
    prior = max(normal.periods, 2) / (variances + known) ** 2
    recent = (Sums(weights * steps)(starts, stops) + prior * known) / (Sums(weights)(starts, stops) + prior)
    return np.maximum(recent, normal.wobble)
