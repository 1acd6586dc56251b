"""The ROC curve of a set of scored rows, and every figure that is read from it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from rocmonitor.errors import InputError
from rocmonitor.stats import analysis, calibration, codec, uncertainty
from rocmonitor.stats.arrays import Floats, sign_of
from rocmonitor.stats.auc import Ranking
from rocmonitor.stats.curve import Curve, Point
from rocmonitor.stats.histogram import Histogram
from rocmonitor.stats.rows import NEGATIVE, POSITIVE, checked_rows, histogram_of

if TYPE_CHECKING:
    import altair as alt
    import pandas as pd

_KIND = b"ROCR"


@dataclass(frozen=True, repr=False)
class Roc:
    """The ROC curve of some labelled scores, held as one small histogram for each label. It is immutable.

    Make one with `from_scores` or `Monitor.roc`, and pool several with `+` or `merge`. Figures are exact while each
    label has at most 2,048 distinct scores. One that is undefined, as with no positives, is None.

    A row is flagged when its score is at least the threshold, or with `higher_is="negative"` at most the threshold.

    Where a monitor has the setting `version`, the curve is of one version of the model, and `version` names it.

    Example:
        >>> roc = Roc.from_scores([0, 1, 1, 1, 1], [0.4, 0.4, 0.55, 0.8, 0.7])
        >>> roc.auc, roc.best().threshold
        (0.875, 0.55)
    """

    positive_scores: Histogram
    negative_scores: Histogram
    higher_is: str = "positive"
    version: str | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        if self.higher_is not in ("positive", "negative"):
            raise InputError(f'higher_is is {self.higher_is!r}. Pass "positive" or "negative".')

    @staticmethod
    def from_scores(labels: Any, scores: Any, weights: Any = None, *, higher_is: str = "positive") -> "Roc":
        """Count rows into a curve. A row that lacks its label or its score is left out.

        Args:
            labels: 1 or true for a positive, and 0 or false for a negative. A list, an array or a series.
            scores: The model's scores, on any scale.
            weights: Each row's sampling weight, 0 or more. By default each row weighs 1.
            higher_is: "positive", or "negative" where a high score is the safe one, as with scorecard points.

        Raises:
            InputError: The lengths differ, a label is neither kind, a score is infinite or a weight is negative.
        """
        codes, scores, weights = checked_rows(labels, scores, weights)
        positives, negatives = (histogram_of(codes == code, scores, weights, ()) for code in (POSITIVE, NEGATIVE))
        return Roc(positives, negatives, higher_is)

    @staticmethod
    def merge(many: Iterable["Roc"]) -> "Roc":
        """Pool curves into the curve of all their rows. Merging many at once is more precise than adding in turn.

        Args:
            many: The curves.

        Raises:
            InputError: The curves differ in `higher_is`, or are of different versions of a model.
        """
        parts = list(many)
        directions = {part.higher_is for part in parts}
        if len(directions) > 1:
            raise InputError("These curves differ in higher_is, so their scores cannot be pooled. Give all the same.")
        versions = {part.version for part in parts} - {None}
        if len(versions) > 1:
            raise InputError("These curves are of different versions, each with its own scale. Use `compare`.")
        return Roc(
            Histogram.merge(part.positive_scores for part in parts),
            Histogram.merge(part.negative_scores for part in parts),
            next(iter(directions), "positive"),
            next(iter(versions), None),
        )

    def __add__(self, other: "Roc") -> "Roc":
        return Roc.merge([self, other]) if isinstance(other, Roc) else NotImplemented

    @staticmethod
    def from_bytes(blob: bytes) -> "Roc":
        """Read what `to_bytes` wrote.

        Args:
            blob: The bytes.

        Raises:
            InputError: The bytes are cut short, damaged or from a newer version.
        """
        is_mirrored, (positives, negatives) = codec.decode(_KIND, blob, histograms=2)
        return Roc(positives, negatives, "negative" if is_mirrored else "positive")

    def to_bytes(self) -> bytes:
        """Write the histograms as under 1 MB of bytes, with a checksum, for `from_bytes` to read."""
        return codec.encode(_KIND, self.higher_is == "negative", [self.positive_scores, self.negative_scores])

    def __repr__(self) -> str:
        auc = "None" if self.auc is None else f"{self.auc:.4f}"
        direction = ', higher_is="negative"' if self.higher_is == "negative" else ""
        version = f", version={self.version!r}" if self.version else ""
        return f"Roc(auc={auc}, positives={self.positives}, negatives={self.negatives}{direction}{version})"

    @property
    def positives(self) -> int:
        """The number of positive rows, whatever their weights."""
        return self.positive_scores.count

    @property
    def negatives(self) -> int:
        """The number of negative rows, whatever their weights."""
        return self.negative_scores.count

    @property
    def effective_positives(self) -> float:
        """The number of unweighted positives that would be as precise as these: (Σw)² / Σw²."""
        return self.positive_scores.effective_count

    @property
    def effective_negatives(self) -> float:
        """The number of unweighted negatives that would be as precise as these."""
        return self.negative_scores.effective_count

    @property
    def auc(self) -> float | None:
        """The chance that a positive outranks a negative, where a tie counts half."""
        return self._ranking.auc if self._defined else None

    @cached_property
    def auc_bounds(self) -> tuple[float, float] | None:
        """The limits between which the AUC of the raw rows is certain to lie. They allow for binning only."""
        return self._ranking.auc_bounds() if self._defined else None

    @property
    def placement_variances(self) -> tuple[float, float] | None:
        """DeLong's variance of the positives' placements, and that of the negatives'. It takes two rows of each label.

        A row's placement is the share of the other label's rows that it is rightly ranked against.
        """
        positive, negative = self._variances
        return None if positive is None or negative is None else (positive, negative)

    @property
    def auc_se(self) -> float | None:
        """DeLong's standard error of the AUC. It takes two rows of each label."""
        if self.placement_variances is None:
            return None
        positive, negative = self.placement_variances
        return math.sqrt(positive / self.effective_positives + negative / self.effective_negatives)

    def auc_interval(self, level: float = 0.95) -> tuple[float, float] | None:
        """Give a confidence interval for the AUC, which allows for sampling error.

        Args:
            level: The confidence level.

        Returns:
            The low and the high end. With many rows they are AUC ± z × `auc_se`. With few, or near an AUC of 1, the
            interval is wider and not symmetric.

        Raises:
            InputError: The level is not between 0 and 1.
        """
        if self.auc is None:
            return None
        low, high = uncertainty.wilson_interval(self.auc, self._trials(self.auc), level)
        return float(low), float(high)

    def compare(self, other: "Roc", level: float = 0.95) -> uncertainty.Comparison | None:
        """Test whether this AUC differs from another. For two models on the same rows the test is too cautious.

        Args:
            other: A curve that shares no rows with this one.
            level: The confidence level of the interval.

        Returns:
            This AUC minus the other's, with an interval and a p-value. None if either has no AUC.

        Raises:
            InputError: The level is not between 0 and 1.
        """
        if self.auc is None or other.auc is None:
            return None
        return uncertainty.compare((self.auc, self._trials(self.auc)), (other.auc, other._trials(other.auc)), level)

    @property
    def gini(self) -> float | None:
        """The Gini coefficient: 2 × AUC − 1."""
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
        """Find the point with the largest TPR − FPR (Youden's J). Of equal points, it is the one that flags least."""
        return self._best if self._defined else None

    def at(self, threshold: float) -> Point:
        """Give the counts and rates at one threshold.

        Args:
            threshold: The score from which rows are flagged.

        Raises:
            InputError: The threshold is missing or is not a number.
        """
        return self._curve_at([threshold]).point(0)

    def counts_at(self, thresholds: ArrayLike) -> tuple[Floats, Floats]:
        """Give two arrays: the true positives and the false positives at each threshold.

        Args:
            thresholds: The scores from which rows are flagged.

        Raises:
            InputError: A threshold is missing or is not a number.
        """
        curve = self._curve_at(thresholds)
        return curve.tp, curve.fp

    def curve(self) -> "pd.DataFrame":
        """List the points from (0, 0), whose threshold is infinite, to (1, 1). The columns are those of `Point`."""
        return self._curve.frame()

    def plot(self, reference: "Roc | None" = None, *, log_fpr: bool = False) -> "alt.LayerChart":
        """Draw the curve with its best point.

        Args:
            reference: A second curve, drawn in grey.
            log_fpr: Whether the false positive rate gets a log axis, which shows small rates.

        Returns:
            An Altair chart, which a notebook shows and `save` writes to a file.

        Raises:
            RocMonitorError: The extra `charts` is not installed, or the curve lacks one of the labels.
        """
        from rocmonitor.plots.roc_plot import roc_chart

        return roc_chart(self, reference, log_fpr=log_fpr).altair()

    def precision_recall(self) -> "pd.DataFrame":
        """List the precision–recall curve by rising recall, in the columns threshold, recall and precision."""
        return analysis.precision_recall(self._curve)

    def gains(self, bands: int | Sequence[float] = 10) -> "pd.DataFrame":
        """Cut the rows into bands of equal weight, the riskiest first.

        Args:
            bands: How many. Tied scores stay in one band, so there may be fewer. Or the thresholds between them.

        Returns:
            A row for each band. band, threshold, row_count, positives, negatives, bad_rate and lift are its own.
            flag_rate, tpr, fpr, cumulative_lift and ks include the bands before it.

        Raises:
            InputError: `bands` is not a whole number from 1 to 1,000.
        """
        return analysis.gains(analysis.in_bands(self._curve, bands))

    def calibration(self, bands: int | Sequence[float] = 10, reference: "Roc | None" = None) -> "pd.DataFrame":
        """Set the expected rate of positives against the observed one in each band, the riskiest first.

        It needs the extra `calibration`, which is SciPy.

        Args:
            bands: As for `gains`. With at most 20 distinct scores, each is a band whatever number is asked for.
            reference: Expect the rate that this curve had at each score. By default the score itself is expected, or
                with `higher_is="negative"` 1 less the score.

        Returns:
            A row for each band: band, threshold, row_count, positives, expected_rate, observed_rate and p_value.
            That is the Jeffreys test's, and is small where there are more positives than expected. Against a
            reference it also allows for the reference's own sampling error.

        Raises:
            InputError: `bands` is wrong, the reference lacks a label or has another `higher_is`, or there is no
                reference and the scores are not probabilities.
        """
        if reference is not None and not (reference._defined and reference.higher_is == self.higher_is):
            raise InputError("The reference must have both labels, and the same higher_is.")
        strata = None if reference is None else calibration.Strata.of(*reference._oriented)
        ends = analysis.in_bands(self._curve, bands, by_grade=True)
        return calibration.table(ends, strata, has_probabilities=self.has_probabilities)

    @property
    def has_probabilities(self) -> bool:
        """Whether every score lies from 0 to 1, and so may state a chance."""
        return calibration.are_probabilities(self.positive_scores, self.negative_scores)

    @property
    def brier(self) -> float | None:
        """The Brier score: the mean of (chance − label)². It takes scores that are probabilities."""
        has_rows = self.positive_scores.weight + self.negative_scores.weight > 0
        return calibration.brier(self._curve) if has_rows and self.has_probabilities else None

    def partial_auc(self, max_fpr: float, *, standardised: bool = True) -> float | None:
        """Give the area under the curve up to a false positive rate.

        Args:
            max_fpr: Where the area ends.
            standardised: Whether to scale it as McClish and scikit-learn do: chance is 0.5, and a perfect model 1.

        Raises:
            InputError: `max_fpr` is not above 0 and at most 1.
        """
        return analysis.partial_auc(self._ranking.walk, max_fpr, standardised) if self._defined else None

    def threshold_for(
        self,
        *,
        fpr: float | None = None,
        recall: float | None = None,
        precision: float | None = None,
        flag_rate: float | None = None,
    ) -> Point | None:
        """Find the threshold that meets one target.

        Args:
            fpr: Catch the most positives with at most this false positive rate.
            recall: Flag the least while catching at least this share of the positives.
            precision: Catch the most positives with at least this precision.
            flag_rate: Flag the most, up to this share of the labelled rows.

        Returns:
            The point, or None if no threshold that flags anything meets the target.

        Raises:
            InputError: There is not exactly one target, or it is not from 0 to 1.
        """
        targets = {"fpr": fpr, "recall": recall, "precision": precision, "flag_rate": flag_rate}
        return analysis.threshold_for(self._curve, targets)

    def cheapest(self, miss_cost: float, false_alarm_cost: float) -> Point | None:
        """Find the threshold with the lowest total cost.

        Args:
            miss_cost: The cost of a positive that is not flagged.
            false_alarm_cost: The cost of a negative that is flagged.

        Returns:
            The point. Its threshold is infinite if flagging nothing is cheapest.

        Raises:
            InputError: A cost is negative or infinite, or both are 0.
        """
        return analysis.cheapest(self._curve, miss_cost, false_alarm_cost) if self._defined else None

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
        return Ranking(*self._oriented, sign_of(self.higher_is))

    @cached_property
    def _variances(self) -> tuple[float | None, float | None]:
        return self._ranking.placement_variances() if self._defined else (None, None)

    def _trials(self, auc: float) -> float:
        counts = self.effective_positives, self.effective_negatives
        return float(uncertainty.equivalent_trials(auc, zip(self._variances, counts, strict=True)))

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
        sign = sign_of(self.higher_is)
        return Curve.at(*self._oriented, sign, sign * cuts.astype(np.float64)).in_whole_rows()
