"""Gains, precision–recall, partial AUC and the choice of a threshold. The methods of `Roc` describe each."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from rocmonitor.errors import InputError
from rocmonitor.stats.arrays import ratio
from rocmonitor.stats.calibration import grades
from rocmonitor.stats.curve import TIE, Curve, Point

if TYPE_CHECKING:
    import pandas as pd

MAX_BANDS = 1000


def in_bands(curve: Curve, bands: int | Sequence[float], *, by_grade: bool = False) -> Curve:
    """Keep the curve's start and the end of each band. `by_grade` makes each of a few distinct scores a band."""
    if np.ndim(bands) == 1:
        cuts = np.asarray(bands)
        if cuts.dtype.kind not in "iuf" or not np.isfinite(cuts).all() or len(cuts) >= MAX_BANDS:
            raise InputError(f"The thresholds between bands must be finite numbers, and under {MAX_BANDS:,} of them.")
        cuts = np.concatenate([[np.inf], np.unique(curve.sign * cuts)[::-1], [-np.inf]])
        return Curve.at(curve.positives, curve.negatives, curve.sign, cuts).in_whole_rows()
    if not (isinstance(bands, int | np.integer) and 1 <= bands <= MAX_BANDS):
        raise InputError(f"bands is {bands!r}. Pass a whole number from 1 to {MAX_BANDS:,}.")
    if by_grade and grades(curve.positives, curve.negatives) is not None:
        return curve
    ends = curve.flag_rate.searchsorted(np.arange(1, bands + 1) / bands - TIE)
    return curve.only(np.isin(np.arange(len(curve.cuts)), [0, *ends]))


def gains(curve: Curve) -> "pd.DataFrame":
    import pandas as pd

    points = curve.frame().iloc[1:].reset_index(drop=True)
    positives, negatives = (np.diff(points[column], prepend=0) for column in ("tp", "fp"))
    bad_rate = ratio(positives, positives + negatives)
    overall = curve.precision[-1] or np.nan
    return pd.DataFrame(
        {
            "band": np.arange(1, len(points) + 1),
            "threshold": points["threshold"],
            "row_count": positives + negatives,
            "positives": positives,
            "negatives": negatives,
            "bad_rate": bad_rate,
            "lift": bad_rate / overall,
            "flag_rate": curve.flag_rate[1:],
            "tpr": points["tpr"],
            "fpr": points["fpr"],
            "cumulative_lift": points["precision"] / overall,
            "ks": (points["tpr"] - points["fpr"]).abs(),
        }
    )


def precision_recall(curve: Curve) -> "pd.DataFrame":
    points = curve.frame().rename(columns={"tpr": "recall"}).dropna(subset="precision", ignore_index=True)
    return points[["threshold", "recall", "precision"]]


def partial_auc(curve: Curve, max_fpr: float, standardised: bool) -> float:
    if not 0 < max_fpr <= 1:
        raise InputError(f"max_fpr is {max_fpr!r}. Pass a rate above 0 and at most 1.")
    fpr, tpr = curve.fpr, curve.tpr
    stop = int(fpr.searchsorted(max_fpr))
    last = np.interp(max_fpr, fpr[stop - 1 : stop + 1], tpr[stop - 1 : stop + 1])
    mean_tpr = float(np.trapezoid(np.append(tpr[:stop], last), np.append(fpr[:stop] / max_fpr, 1.0)))
    chance = max_fpr / 2
    return (1 + (mean_tpr - chance) / (1 - chance)) / 2 if standardised else mean_tpr * max_fpr


def threshold_for(curve: Curve, targets: dict[str, float | None]) -> Point | None:
    given = [(name, value) for name, value in targets.items() if value is not None]
    if len(given) != 1:
        raise InputError(f"Pass exactly one of {', '.join(targets)}.")
    [(name, target)] = given
    if not 0 <= target <= 1:
        raise InputError(f"{name} is {target!r}. Pass a rate from 0 to 1, such as 0.05 for 5%.")
    rates = getattr(curve, "tpr" if name == "recall" else name)
    is_ceiling = name in ("fpr", "flag_rate")
    allowed = rates <= target * (1 + TIE) if is_ceiling else rates >= target * (1 - TIE)
    allowed[0] = False  # flagging nothing is no answer
    if not allowed.any():
        return None
    if name == "recall":
        return curve.point(int(allowed.argmax()))  # the first point flags least
    merit = rates if name == "flag_rate" else np.nan_to_num(curve.tpr)
    return curve.first_peak(np.where(allowed, merit, -1.0))


def cheapest(curve: Curve, miss_cost: float, false_alarm_cost: float) -> Point:
    costs = (miss_cost, false_alarm_cost)
    if not (all(0 <= cost < math.inf for cost in costs) and any(costs)):
        raise InputError(f"The costs are {miss_cost!r} and {false_alarm_cost!r}. Pass 0 or more, and not both 0.")
    saved, spent = curve.tp * (miss_cost / max(costs)), curve.fp * (false_alarm_cost / max(costs))
    return curve.first_peak((saved - spent) / (saved[-1] or spent[-1]))
