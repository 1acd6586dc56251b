"""Means of a rate over lookbacks, and how far chance moves them.

Variances are on the arcsine-root scale, where a rate is about as noisy near 1 as near 0.5. A period's rate has two:
that of sampling, and the variance between periods, by which the true rate itself moves from one period to the next.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rocmonitor.periods import DAY, Calendar
from rocmonitor.stats.arrays import Floats, Integers

RECENT = 32  # the periods that say how production usually behaves
Z_95 = 1.96  # the standard errors on each side of a 95% interval
STUDENT = 0.15  # the variance between periods is an estimate, so an error that is all of it is widened by this share
FEW_PERIODS = 6  # with fewer, the variance between periods cannot be measured
ASSUMED_BETWEEN_PERIODS = 0.015**2  # until it is measured: about 0.01 of an AUC of 0.85


def arcsine(rate: Any) -> Floats:
    """Put a rate on the arcsine-root scale, where a share of n rows has the sampling variance 0.25 / n."""
    return np.asarray(np.arcsin(np.sqrt(np.clip(rate, 0, 1))))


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
        return np.asarray(self._running[stops] - self._running[starts])


class RateBaseline(NamedTuple):
    """The part of a baseline that describes one rate, such as the AUC. It is stored as a list, in this order."""

    mean: float = np.nan
    sampling_variance: float = 0.0  # of the mean
    share_in_mean: float = 0.0  # how much of the variance between periods is left in the mean
    between_periods: float = 0.0
    between_days: float = 0.0  # where periods are shorter than a day
    days: float = 1.0
    periods: float = 0

    @staticmethod
    def learn(periods: Integers, rates: Floats, variances: Floats, calendar: Calendar) -> "RateBaseline":
        """Describe a reference from its `periods`' numbers, their `rates` and those rates' sampling `variances`."""
        rough = np.average(rates, weights=1 / variances)
        rescaled = rates / rate_per_angle(rough)
        between_periods, between_days = variance_between(rescaled, variances), 0.0
        weights = precision(variances, between_periods)
        if calendar.within_day:
            _, day = np.unique(periods // (DAY // calendar.length), return_inverse=True)
            totals = np.bincount(day, weights)
            between_days = variance_between(np.bincount(day, weights * rescaled) / totals, 1 / totals)
        shares = weights / weights.sum()
        return RateBaseline(
            mean=float(shares @ rates),
            sampling_variance=float(shares**2 @ variances),
            share_in_mean=float(share_in_mean(shares @ shares)),
            between_periods=between_periods,
            between_days=between_days,
            days=float((periods[-1] - periods[0] + 1) * (calendar.length / DAY)),
            periods=len(rates),
        )

    @property
    def error(self) -> float:
        """The standard error of the mean, on the arcsine-root scale."""
        return float(np.sqrt(self.sampling_variance + self.share_in_mean * self.between_periods))


class Estimate(NamedTuple):
    """The mean of a rate over each of some lookbacks."""

    mean: Floats
    sampling_error: Floats
    error: Floats  # the whole standard error of its distance from the baseline


class Means:
    """Precision-weighted means of a rate. Pooled counters would give another AUC when scores shift between periods."""

    def __init__(
        self, periods: Integers, rates: Floats, variances: Floats, baseline: RateBaseline, calendar: Calendar
    ) -> None:
        weights = precision(variances, baseline.between_periods)
        self._sums = Sums(np.stack([weights, weights * rates, weights**2 * variances, weights**2], axis=-1))
        self._between_periods = _expected_between_periods(periods, rates, variances, baseline)
        self._days = periods * (calendar.length / DAY)
        self._baseline = baseline

    def over(self, starts: Integers, stops: Integers) -> Estimate:
        """Estimate the rate over the rows from each of `starts` up to its partner in `stops`."""
        mean, sampling, variance = self._of_rows(starts, stops, stops)
        return Estimate(mean, np.sqrt(sampling), np.sqrt(variance + self._baseline_variance(stops)))

    def grown_baseline(self, firsts: Integers, starts: Integers, stops: Integers) -> tuple[Floats, Floats]:
        """Pool the baseline with the rows from `firsts` up to each lookback's start.

        Return the pooled mean, and the standard error of the lookback's distance from it.
        """
        earlier, _, variance = self._of_rows(firsts, np.maximum(starts, firsts + 1), stops)
        of_baseline = self._baseline_variance(stops)
        share = np.where(firsts < starts, of_baseline / (of_baseline + variance), 0)
        _, sampling, own = self._of_rows(starts, stops, stops)
        error = np.sqrt(own + (1 - share) * of_baseline) * (1 + STUDENT * (1 - sampling / own) ** 2)
        return self._baseline.mean + share * (earlier - self._baseline.mean), error

    def _of_rows(self, starts: Integers, stops: Integers, judged: Integers) -> tuple[Floats, Floats, Floats]:
        """The mean, its sampling variance and its whole variance, as that is known before the rows `judged`."""
        weight, total, sampling, squares = np.moveaxis(self._sums(starts, stops), -1, 0)
        by_period = self._between_periods[judged - 1] * share_in_mean(squares / weight**2)
        days = np.maximum(self._days[stops - 1] - self._days[starts], 1)
        by_day = self._baseline.between_days * share_in_mean(1 / days)
        return total / weight, sampling / weight**2, sampling / weight**2 + np.maximum(by_period, by_day)

    def _baseline_variance(self, judged: Integers) -> Floats:
        baseline = self._baseline
        by_day = baseline.between_days * share_in_mean(1 / baseline.days)
        by_period = self._between_periods[judged - 1] * baseline.share_in_mean
        return baseline.sampling_variance + np.maximum(by_period, by_day)

    def of_one(self, start: int, stop: int) -> float:
        """The mean over one lookback."""
        return float(self.over(np.array([start]), np.array([stop])).mean[0])


def precision(sampling_variances: Floats, between_periods: float) -> Floats:
    """The weight of each period in a mean."""
    return 1 / (sampling_variances + between_periods)


def share_in_mean(squared_shares: Any) -> Floats:
    """How much of the variance between periods is left in a mean, given the sum of its periods' squared shares.

    Neighbouring periods move together, so it is twice what independent periods would leave.
    """
    return np.asarray(np.minimum(1, 2 * squared_shares))


def variance_between(values: Floats, variances: Floats) -> float:
    """DerSimonian and Laird's estimate of the variance among `values` that their own `variances` do not explain."""
    if len(values) < FEW_PERIODS:
        return 0.0
    weights = 1 / variances
    excess = weights @ (values - np.average(values, weights=weights)) ** 2 - (len(values) - 1)
    return max(0.0, float(excess / (weights.sum() - weights @ weights / weights.sum())))


def _expected_between_periods(periods: Integers, rates: Floats, variances: Floats, baseline: RateBaseline) -> Floats:
    """The variance between periods at each period: the reference's, or more if recent steps of the rate show more.

    Each step is capped, so that a real drop does not pass for variance.
    """
    known = baseline.between_periods if baseline.periods >= FEW_PERIODS else ASSUMED_BETWEEN_PERIODS
    sampling = (variances[1:] + variances[:-1]) / 2
    steps = np.minimum(np.diff(arcsine(rates)) ** 2 / 2, 9 * (sampling + known)) - sampling
    weights = 1 / (sampling + known) ** 2
    stops = np.maximum(np.arange(len(periods)) - 1, 0)  # a period's own step is what is being judged
    starts = np.minimum(periods.searchsorted(periods - RECENT), stops)
    prior = max(baseline.periods, 2) / (variances + known) ** 2
    recent = (Sums(weights * steps)(starts, stops) + prior * known) / (Sums(weights)(starts, stops) + prior)
    return np.maximum(recent, baseline.between_periods)
