"""Sampling error of the AUC: DeLong's variance, an interval from it, and the comparison of two AUCs."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, TypeVar

import numpy as np

from rocmonitor.errors import InputError
from rocmonitor.stats.arrays import Floats

# The prior for the variance of placements: this share of the largest variance that their mean allows, with as much
# weight as this many misranked rows.
PRIOR_RATIO = 0.6
PRIOR_STRENGTH = 1.0

Numbers = TypeVar("Numbers", float, Floats)  # of one curve, or of many
ROUNDING = 1e-12


@dataclass(frozen=True)
class Comparison:
    """The result of `Roc.compare`, for two samples that share no rows.

    Attributes:
        difference: The first AUC minus the other.
        interval: The low and the high end of the difference's confidence interval.
        p_value: The two-sided p-value, against the hypothesis that the AUCs are equal.
    """

    difference: float
    interval: tuple[float, float]
    p_value: float


def equivalent_trials(auc: Numbers, labels: Iterable[tuple[Numbers | None, Numbers]]) -> Numbers:
    """How many coin tosses would give a proportion as precise as this AUC, from each label's variance and count.

    DeLong's variance collapses when few rows are misranked, and is 0 at an AUC of 1. The prior then takes over.
    """
    inverse: Any = 0.0
    for variance, count in labels:
        seen, largest = (count - 1) * np.fmax(0.0, 0.0 if variance is None else variance), (count - 1) * auc * (1 - auc)
        inverse += (seen + PRIOR_STRENGTH * PRIOR_RATIO) / (largest + PRIOR_STRENGTH) / count
    trials: Numbers = 1 / inverse
    return trials


def wilson_interval(share: Numbers, trials: Numbers, level: float) -> tuple[Any, Any]:
    """Give Wilson's score interval for a proportion."""
    pull = _normal_quantile(level) ** 2 / trials
    centre = (share + pull / 2) / (1 + pull)
    reach = np.sqrt(pull * share * (1 - share) + pull * pull / 4) / (1 + pull)
    return np.maximum(0.0, np.minimum(share, centre - reach)), np.minimum(1.0, np.maximum(share, centre + reach))


def compare(first: tuple[float, float], second: tuple[float, float], level: float) -> Comparison:
    """Compare two (AUC, equivalent trials) as Agresti and Caffo compare proportions, which holds up at an AUC of 1."""
    variance = 0.0
    for auc, trials in (first, second):
        share = (auc * trials + 1) / (trials + 2)
        variance += share * (1 - share) / trials
    return normal_comparison(first[0] - second[0], math.sqrt(variance), level)


def normal_comparison(difference: float, error: float, level: float) -> Comparison:
    """Test a difference of AUCs that has this standard error. Two models that rank alike have neither."""
    reach = _normal_quantile(level) * error
    p_value = math.erfc(abs(difference) / max(error, ROUNDING) / math.sqrt(2))
    return Comparison(difference, (max(-1.0, difference - reach), min(1.0, difference + reach)), p_value)


def auc_test(initial: float, auc: float, error: float) -> tuple[float, float]:
    """The ECB's test that an AUC has not fallen from an initial one, taken as fixed: its statistic and p-value."""
    statistic = (initial - auc) / max(error, ROUNDING)
    return statistic, math.erfc(statistic / math.sqrt(2)) / 2


def _normal_quantile(level: float) -> float:
    if not 0 < level < 1:
        raise InputError(f"The level {level!r} is not between 0 and 1. For a 95% interval, pass 0.95.")
    return -NormalDist().inv_cdf((1 - level) / 2)
