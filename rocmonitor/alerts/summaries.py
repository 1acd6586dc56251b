"""The period summary: the few numbers of a period and segment that the rules work from.

These are the fields that several rules share. A rule names any others in its `summary_fields`.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rocmonitor.config import MonitorConfig
from rocmonitor.stats import Counters, ScoreProfile
from rocmonitor.stats.arrays import Floats, ratio
from rocmonitor.stats.profile import stability_index
from rocmonitor.stats.windows import NEGATIVES, POSITIVES, Windows

BANDS = 10
GRID = np.arange(1, 16) / 16
# An uninformative model's placements have a third of the variance AUC × (1 − AUC), and most real ones lie near that.
USUAL_SPREAD = 1 / 3

# Every stored summary starts with these bytes, so their order and types never change.
SHARED_FIELDS: list[tuple[Any, ...]] = [
    *((name, "<i8") for name in ("positives", "negatives", "unlabelled")),
    *((name, "<f4") for name in ("effective_positives", "effective_negatives", "effective_rows")),
    ("auc", "<f4"),
    ("best_threshold", "<f8"),
    ("shares", "<f4", BANDS),  # of the scores, in the reference's deciles
    *((name, "<f4", 1 + len(GRID)) for name in ("tpr", "fpr")),  # at the baseline's thresholds
]
SHARED = np.dtype(SHARED_FIELDS)
Summaries = NDArray[np.void]  # a record for each period


def shared_summaries(
    periods: Sequence[Counters], profile: ScoreProfile | None, thresholds: Sequence[float], config: MonitorConfig
) -> Summaries:
    """Summarise each period. The fields that need a `profile` or `thresholds` stay 0 without them."""
    summaries, windows = np.zeros(len(periods), SHARED), Windows.of_each(periods, config.higher_is)
    curves, effective = windows.curves(), windows.effective_counts
    summaries["positives"], summaries["negatives"], summaries["unlabelled"], _ = windows.counts.T
    summaries["effective_positives"] = effective[:, POSITIVES]
    summaries["effective_negatives"] = effective[:, NEGATIVES]
    summaries["auc"], summaries["best_threshold"] = np.nan_to_num(curves.auc), np.nan_to_num(curves.best_threshold)
    if thresholds:
        rates = np.nan_to_num(ratio(windows.flagged(np.array(thresholds, float)), windows.weights[..., None]))
        summaries["tpr"], summaries["fpr"] = rates[:, POSITIVES], rates[:, NEGATIVES]
    if profile:
        shares = profile.shares_of(windows)
        summaries["shares"][:, : shares.shape[1]] = shares
        summaries["effective_rows"] = effective[:, -1]
    return summaries


def scored_rows(summaries: Summaries) -> NDArray[np.int64]:
    """Each period's number of rows that have a score."""
    return np.asarray(summaries["positives"] + summaries["negatives"] + summaries["unlabelled"])


def label_counts(summaries: Summaries) -> tuple[Floats, Floats]:
    """Each period's effective number of positives, and of negatives."""
    return summaries["effective_positives"].astype(float), summaries["effective_negatives"].astype(float)


def has_auc(summaries: Summaries) -> NDArray[np.bool]:
    """Flag the periods that have weight under both labels."""
    return np.asarray(np.minimum(*label_counts(summaries)) > 0)


def auc_variances(summaries: Summaries, spreads: Sequence[float] = (USUAL_SPREAD, USUAL_SPREAD)) -> Floats:
    """The sampling variance of each period's AUC, on the arcsine-root scale.

    The `spreads` of the placements are the reference's, as a period's own collapse when its positives are few.
    """
    positives, negatives = label_counts(summaries)
    of_pairs = max(1 - spreads[0] - spreads[1], 0) / (positives * negatives)  # it matters only in tiny periods
    return (spreads[0] / positives + spreads[1] / negatives + of_pairs) / 4


def gains_over_first(
    tpr: NDArray[Any], fpr: NDArray[Any], positives: Floats, negatives: Floats
) -> tuple[Floats, Floats]:
    """How much TPR − FPR each threshold adds to that of the first, and the sampling variance of that gain."""
    caught, flagged = tpr - tpr[..., :1], fpr - fpr[..., :1]
    share_between = (np.abs(caught) + np.abs(flagged)) / 2  # the same for both labels when there is no gain
    return caught - flagged, share_between * (1 / positives + 1 / negatives)[..., None]


def psi_beyond_noise(shares: Floats, rows: Floats, expected: Floats, expected_rows: float) -> tuple[Floats, Floats]:
    """The PSI less what sampling alone adds to it, and the standard error of its root. Each band gets half a row."""
    psi = stability_index(shares + 0.5 / rows[..., None], expected + 0.5 / expected_rows)
    variance = 1 / rows + 1 / expected_rows
    return np.maximum(psi - (len(expected) - 1) * variance, 0), np.sqrt(variance)
