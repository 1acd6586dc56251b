"""The ROC curve of a set of scored rows, and every figure that is read from it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from rocmonitor.errors import InputError
from rocmonitor.stats import answers, codec, uncertainty
from rocmonitor.stats.area import Ranking
from rocmonitor.stats.arrays import Floats
from rocmonitor.stats.curve import Curve, Point
from rocmonitor.stats.histogram import Histogram
from rocmonitor.stats.rows import NEGATIVE, POSITIVE, checked_rows, histogram_of

if TYPE_CHECKING:
    import altair as alt
    import pandas as pd

_KIND = b"ROCR"


@dataclass(frozen=True, repr=False)
class Roc:
    """An immutable summary of labelled scores. A figure that is undefined, as with no positives, is None.

    A row is flagged when its score is at least the threshold, or at most with `higher_is="negative"`.
    """

    positive_scores: Histogram
    negative_scores: Histogram
    higher_is: str = "positive"

    def __post_init__(self) -> None:
        if self.higher_is not in ("positive", "negative"):
            raise InputError(f'higher_is is {self.higher_is!r}. Pass "positive" or "negative".')

    @staticmethod
    def from_scores(labels: Any, scores: Any, weights: Any = None, *, higher_is: str = "positive") -> "Roc":
        """From lists, arrays, or pandas or Polars series. A row that lacks its label or its score is left out."""
        codes, scores, weights = checked_rows(labels, scores, weights)
        positives, negatives = (histogram_of(codes == code, scores, weights, ()) for code in (POSITIVE, NEGATIVE))
        return Roc(positives, negatives, higher_is)

    @staticmethod
    def merge(many: Iterable["Roc"]) -> "Roc":
        """The Roc of all their rows together."""
        parts = list(many)
        directions = {part.higher_is for part in parts}
        if len(directions) > 1:
            raise InputError("These curves differ in higher_is, so their scores cannot be pooled. Give all the same.")
        return Roc(
            Histogram.merge(part.positive_scores for part in parts),
            Histogram.merge(part.negative_scores for part in parts),
            *directions,
        )

    def __add__(self, other: "Roc") -> "Roc":
        return Roc.merge([self, other]) if isinstance(other, Roc) else NotImplemented

    @staticmethod
    def from_bytes(blob: bytes) -> "Roc":
        mirrored, (positives, negatives) = codec.decode(_KIND, blob, histograms=2)
        return Roc(positives, negatives, "negative" if mirrored else "positive")

    def to_bytes(self) -> bytes:
        return codec.encode(_KIND, self.higher_is == "negative", [self.positive_scores, self.negative_scores])

    def __repr__(self) -> str:
        auc = "None" if self.auc is None else f"{self.auc:.4f}"
        direction = ', higher_is="negative"' if self.higher_is == "negative" else ""
        return f"Roc(auc={auc}, positives={self.positives}, negatives={self.negatives}{direction})"

    @property
    def positives(self) -> int:
        """The number of positive rows, whatever their weights."""
        return self.positive_scores.count

    @property
    def negatives(self) -> int:
        return self.negative_scores.count

    @property
    def effective_positives(self) -> float:
        """How many unweighted positives would be as precise."""
        return self.positive_scores.effective_count

    @property
    def effective_negatives(self) -> float:
        return self.negative_scores.effective_count

    @property
    def auc(self) -> float | None:
        """The chance that a positive outranks a negative, where a tie counts half."""
        return self._ranking.auc if self._defined else None

    @cached_property
    def auc_bounds(self) -> tuple[float, float] | None:
        """The AUC of the raw rows is certain to lie in here. This is the error of binning, not of sampling."""
        return self._ranking.auc_bounds() if self._defined else None

    @property
    def placement_variances(self) -> tuple[float, float] | None:
        """DeLong's variance of the positives' placements, and of the negatives'. It takes two rows of each."""
        positive, negative = self._variances
        return None if positive is None or negative is None else (positive, negative)

    @property
    def auc_se(self) -> float | None:
        """DeLong's standard error."""
        if self.placement_variances is None:
            return None
        positive, negative = self.placement_variances
        return math.sqrt(positive / self.effective_positives + negative / self.effective_negatives)

    def auc_interval(self, level: float = 0.95) -> tuple[float, float] | None:
        """A confidence interval: AUC ± z × auc_se with many rows, and wider and lopsided with few or near 1."""
        return None if self.auc is None else uncertainty.wilson_interval(self.auc, self._trials(self.auc), level)

    def compare(self, other: "Roc", level: float = 0.95) -> uncertainty.Comparison | None:
        """This AUC less the other's. The test is unpaired: for two models on the same rows it is too cautious."""
        if self.auc is None or other.auc is None:
            return None
        return uncertainty.compare((self.auc, self._trials(self.auc)), (other.auc, other._trials(other.auc)), level)

    @property
    def gini(self) -> float | None:
        return None if self.auc is None else 2 * self.auc - 1

    @property
    def ks(self) -> float | None:
        """The Kolmogorov–Smirnov distance between the labels: the largest |TPR − FPR|."""
        return float(np.abs(self._separation).max()) if self._defined else None

    @cached_property
    def average_precision(self) -> float | None:
        """The mean, over the positives, of the precision at their own score."""
        return self._ranking.average_precision() if self._defined else None

    def best(self) -> Point | None:
        """The point of the largest TPR − FPR, and of equals the one that flags least. Its threshold is finite."""
        return self._best if self._defined else None

    def at(self, threshold: float) -> Point:
        return self._curve_at([threshold]).point(0)

    def counts_at(self, thresholds: ArrayLike) -> tuple[Floats, Floats]:
        """The flagged weight of positives, and of negatives, at each threshold."""
        curve = self._curve_at(thresholds)
        return curve.tp, curve.fp

    def curve(self) -> "pd.DataFrame":
        """The points from (0, 0), whose threshold is infinite, to (1, 1)."""
        return self._curve.frame()

    def plot(self, reference: "Roc | None" = None, *, log_fpr: bool = False) -> "alt.LayerChart":
        """The curve with its best point, as an Altair chart to show or `save`. It needs the extra `charts`."""
        from rocmonitor.plots.roc_plot import roc_chart

        return roc_chart(self, reference, log_fpr=log_fpr).altair()

    def precision_recall(self) -> "pd.DataFrame":
        """Threshold, recall and precision, by rising recall."""
        return answers.precision_recall(self._curve)

    def gains(self, bands: int = 10) -> "pd.DataFrame":
        """Bad rate, lift and KS in bands of equal weight, the riskiest first. Tied scores stay in one band."""
        return answers.gains(self._curve, bands)

    def partial_auc(self, max_fpr: float, *, standardised: bool = True) -> float | None:
        """The area up to `max_fpr`. Standardised (McClish), chance is 0.5 and a perfect model 1."""
        return answers.partial_auc(self._ranking.walk, max_fpr, standardised) if self._defined else None

    def threshold_for(
        self,
        *,
        fpr: float | None = None,
        recall: float | None = None,
        precision: float | None = None,
        flag_rate: float | None = None,
    ) -> Point | None:
        """The best point with at most this `fpr` or `flag_rate`, or at least this `recall` or `precision`."""
        targets = {"fpr": fpr, "recall": recall, "precision": precision, "flag_rate": flag_rate}
        return answers.threshold_for(self._curve, targets)

    def cheapest(self, miss_cost: float, false_alarm_cost: float) -> Point | None:
        """The point of the lowest total cost. Its threshold is infinite if flagging nothing is cheapest."""
        return answers.cheapest(self._curve, miss_cost, false_alarm_cost) if self._defined else None

    @property
    def _sign(self) -> float:
        return 1.0 if self.higher_is == "positive" else -1.0

    @cached_property
    def _oriented(self) -> tuple[Histogram, Histogram]:
        """The positives and the negatives, on a scale where higher is positive."""
        if self.higher_is == "positive":
            return self.positive_scores, self.negative_scores
        return self.positive_scores.mirrored(), self.negative_scores.mirrored()

    @property
    def _defined(self) -> bool:
        return self.positive_scores.weight > 0 and self.negative_scores.weight > 0

    @cached_property
    def _ranking(self) -> Ranking:
        return Ranking(*self._oriented, self._sign)

    @cached_property
    def _variances(self) -> tuple[float | None, float | None]:
        return self._ranking.placement_variances() if self._defined else (None, None)

    def _trials(self, auc: float) -> float:
        counts = self.effective_positives, self.effective_negatives
        return uncertainty.equivalent_trials(auc, zip(self._variances, counts, strict=True))

    @cached_property
    def _curve(self) -> Curve:
        return self._ranking.curve()

    @cached_property
    def _separation(self) -> Floats:
        return self._curve.tpr - self._curve.fpr

    @cached_property
    def _best(self) -> Point:
        return self._curve.first_peak(np.where(self._curve.tp > 0, self._separation, -1.0))

    def _curve_at(self, thresholds: ArrayLike) -> Curve:
        cuts = np.array(thresholds, ndmin=1)
        if cuts.dtype.kind not in "iuf" or np.isnan(cuts).any():
            raise InputError("A threshold is missing or is not a number. Pass a score, such as 0.5.")
        return Curve.at(*self._oriented, self._sign, self._sign * cuts.astype(np.float64)).in_whole_rows()
