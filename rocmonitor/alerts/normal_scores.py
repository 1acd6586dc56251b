"""The mean normal score of a period's positives, which shows a fall of the AUC with fewer of them than the AUC does.

A placement's normal score is its quantile of the normal law. The AUC hears next to nothing from a positive that slips
from the top 1% of the negatives to the top 5%, while the normal score hears as much as from any other. It is read
from the rates at the baseline's thresholds, which every period summary has.
"""

from statistics import NormalDist
from typing import Any

import numpy as np

from rocmonitor.alerts.means import Means, RateBaseline
from rocmonitor.alerts.series import Series
from rocmonitor.alerts.summaries import Summaries, has_auc, label_counts
from rocmonitor.periods import Calendar
from rocmonitor.stats.arrays import Floats, Integers

QUANTILES = np.linspace(-2.6, 2.6, 105)  # beyond these, a placement would depend on how many negatives there are
PLACEMENTS = np.array([NormalDist().cdf(quantile) for quantile in QUANTILES])
FEWEST_NEGATIVES = 40  # with fewer, placements are too coarse, and the period gets next to no weight
SCALE = 0.25  # puts the scores about on the arcsine-root scale of an AUC, around a rate of a half
USUAL_VARIANCE, USUAL_POSITIVES = 0.8, 30  # a small reference cannot tell its own variance


def learn_normal_scores(periods: Integers, summaries: Summaries, calendar: Calendar) -> dict[str, Any]:
    """Describe a reference by its periods that have an AUC. The result is empty if they have few negatives."""
    ranked = has_auc(summaries)
    if not ranked.any() or np.median(label_counts(summaries[ranked])[1]) < 2 * FEWEST_NEGATIVES:
        return {}
    periods, summaries = periods[ranked], summaries[ranked]
    positives, _ = label_counts(summaries)
    mean, square = np.average(_moments(summaries), axis=-1, weights=positives)
    total = positives.sum()
    variance = ((square - mean**2) * total + USUAL_VARIANCE * USUAL_POSITIVES) / (total + USUAL_POSITIVES)
    usual = {"centre": float(mean), "variance": float(variance)}
    return usual | {"baseline": RateBaseline.learn(periods, *_as_rates(summaries, usual), calendar)}


def normal_score_means(series: Series, usual: dict[str, Any], calendar: Calendar) -> Means:
    """The means over a `series` of ranked periods, against what `learn_normal_scores` gave."""
    return Means(series.periods, *_as_rates(series.summaries, usual), RateBaseline(*usual["baseline"]), calendar)


def _moments(summaries: Summaries) -> Floats:
    """Each period's mean normal score, and its mean square."""
    ends = np.tile([0.0, 1.0], (len(summaries), 1))
    tpr, fpr = (np.sort(np.hstack([ends, summaries[rate][:, 1:]])) for rate in ("tpr", "fpr"))
    scores = np.interp(1 - (fpr[:, 1:] + fpr[:, :-1]) / 2, PLACEMENTS, QUANTILES)
    return np.array([np.vecdot(np.diff(tpr), scores**power) for power in (1, 2)])


def _as_rates(summaries: Summaries, usual: dict[str, Any]) -> tuple[Floats, Floats]:
    positives, negatives = label_counts(summaries)
    rates = 0.5 + SCALE * (_moments(summaries)[0] - usual["centre"])
    variances = SCALE**2 * usual["variance"] * (1 / positives + 2 / negatives)
    return rates, np.where(negatives >= FEWEST_NEGATIVES, variances, 1e6)
