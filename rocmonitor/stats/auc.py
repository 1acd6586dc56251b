"""The AUC, its bounds, DeLong's variances and the average precision, from one pass down both histograms."""

from functools import cached_property

import numpy as np

from rocmonitor.stats.arrays import Floats, ordinals, union
from rocmonitor.stats.bins import Bins
from rocmonitor.stats.curve import Curve
from rocmonitor.stats.edges import just_above
from rocmonitor.stats.histogram import Histogram
from rocmonitor.stats.walk import Walk, share_of_pairs

_TOP = np.array([np.inf])


class Ranking:
    """Both labels' weight above each of a falling series of cuts, one at each bin's low end.

    Rows between two neighbouring cuts count as tied. All but `curve` need some weight of both labels.
    """

    def __init__(self, positives: Histogram, negatives: Histogram, sign: float) -> None:
        self.positives, self.negatives = positives, negatives
        self.exact = positives.ranks.exact and negatives.ranks.exact
        cuts, self._added = union(positives.bins.low, negatives.bins.low, _TOP), _TOP[:0]
        if not self.exact:
            ends = just_above(np.concatenate([_early_ends(positives.bins), _early_ends(negatives.bins)]))
            self._added = ends[cuts[cuts.searchsorted(ends)] != ends]
            cuts = union(cuts, self._added)
        self.walk = Curve.at(positives, negatives, sign, cuts[::-1].copy())
        self._formulas = Walk(self.walk.cuts, self.walk.tp, self.walk.fp)

    def curve(self) -> Curve:
        """Give the curve that users see: only at thresholds that some row had, and with estimates rounded."""
        if self.exact:
            return self.walk
        seen = np.ones(len(self.walk.cuts), dtype=bool)
        seen[self.walk.cuts[::-1].searchsorted(self._added)] = False
        return self.walk.only(seen[::-1]).in_whole_rows()

    @cached_property
    def auc(self) -> float:
        """The area under the curve."""
        return float(self._formulas.auc)

    def auc_bounds(self) -> tuple[float, float]:
        """Count every pair that the bins leave open against the model, and then for it."""
        if self.exact:
            return self.auc, self.auc
        bins, negatives = self.positives.bins, self.negatives.ranks
        totals = self.positives.weight, self.negatives.weight
        low = share_of_pairs(bins.mass, negatives.highs.above(bins.low), *totals)
        high = share_of_pairs(bins.mass, negatives.lows.above(bins.high), *totals)
        return min(float(low), self.auc), max(float(high), self.auc)

    def placement_variances(self) -> tuple[float | None, float | None]:
        """DeLong's variance for the positives and for the negatives. It is None for a label with under two rows."""
        squares = self._squares(self.positives, self.walk.tp), self._squares(self.negatives, self.walk.fp)
        counts = self.positives.effective_count, self.negatives.effective_count
        positive, negative = self._formulas.placement_variances(squares, counts)
        return None if np.isnan(positive) else float(positive), None if np.isnan(negative) else float(negative)

    def average_precision(self) -> float:
        """The mean, over the positives, of the precision at their own score."""
        return float(self._formulas.average_precision(is_binned=not self.positives.ranks.exact))

    def _squares(self, label: Histogram, flagged: Floats) -> Floats:
        return label.squared_ranks.at_least(self.walk.cuts) if label.weighted else flagged


def _early_ends(bins: Bins) -> Floats:
    """Find the high ends of the bins that are followed by a gap of at least 1/32 of their width.

    Those are bins of one score or of few rows. Each needs a cut at its end, or its rows would tie with the other
    label's rows in the gap.
    """
    low, high = ordinals(bins.low) >> 1, ordinals(bins.high) >> 1  # halved, so that differences fit
    early = np.ones(len(low), dtype=bool)
    early[:-1] = low[1:] - high[:-1] >= (high - low)[:-1] >> 5
    return bins.high[early]
