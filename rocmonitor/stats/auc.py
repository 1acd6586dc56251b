"""The AUC, its bounds, DeLong's variances and the average precision, from one pass down both histograms."""

from functools import cached_property

import numpy as np

from rocmonitor.stats.arrays import Floats, ordinals, union, unit_of
from rocmonitor.stats.bins import Bins
from rocmonitor.stats.curve import Curve
from rocmonitor.stats.edges import just_above
from rocmonitor.stats.histogram import Histogram
from rocmonitor.stats.uncertainty import placement_variance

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

    def curve(self) -> Curve:
        """Give the curve that users see: only at thresholds that some row had, and with estimates rounded."""
        if self.exact:
            return self.walk
        seen = np.ones(len(self.walk.cuts), dtype=bool)
        seen[self.walk.cuts[::-1].searchsorted(self._added)] = False
        return self.walk.only(seen[::-1]).in_whole_rows()

    @cached_property
    def auc(self) -> float:
        return self._share_of_pairs(_steps(self.walk.tp), _middles(self.walk.fp))

    def auc_bounds(self) -> tuple[float, float]:
        """Count every pair that the bins leave open against the model, and then for it."""
        if self.exact:
            return self.auc, self.auc
        bins, negatives = self.positives.bins, self.negatives.ranks
        low = self._share_of_pairs(bins.mass, negatives.highs.above(bins.low))
        high = self._share_of_pairs(bins.mass, negatives.lows.above(bins.high))
        return min(low, self.auc), max(high, self.auc)

    def placement_variances(self) -> tuple[float | None, float | None]:
        walk = self.walk
        return (
            self._variance(self.positives, walk.tp, _middles(walk.fpr) - (1 - self.auc)),
            self._variance(self.negatives, walk.fp, _middles(walk.tpr) - self.auc),
        )

    def average_precision(self) -> float:
        walk = self.walk
        tp, fp, found = walk.tp[1:], walk.fp[1:], _steps(walk.tp)
        if not self.positives.ranks.exact:
            # Rows of one score are flagged together, but those spread over a slice one after another.
            places = ordinals(walk.cuts)
            spread = places[1:] + 1 < places[:-1]
            tp, fp = np.where(spread, _middles(walk.tp), tp), np.where(spread, _middles(walk.fp), fp)
        precision = tp / np.where(tp > 0, tp + fp, 1.0)
        return float((found * precision).sum() / found.sum())

    def _variance(self, label: Histogram, flagged: Floats, deviations: Floats) -> float | None:
        squares = label.squared_ranks.at_least(self.walk.cuts) if label.weighted else flagged
        return placement_variance(deviations, _steps(squares), label.effective_count)

    def _share_of_pairs(self, positives: Floats, negatives_above: Floats) -> float:
        positives = positives / unit_of(self.positives.weight)
        won, lost = (positives * (self.negatives.weight - negatives_above)).sum(), (positives * negatives_above).sum()
        return min(1.0, max(0.0, float(won / (won + lost))))


def _early_ends(bins: Bins) -> Floats:
    """Find the high ends of the bins that are followed by a gap of at least 1/32 of their width.

    Those are bins of one score or of few rows. Each needs a cut at its end, or its rows would tie with the other
    label's rows in the gap.
    """
    low, high = ordinals(bins.low) >> 1, ordinals(bins.high) >> 1  # halved, so that differences fit
    early = np.ones(len(low), dtype=bool)
    early[:-1] = low[1:] - high[:-1] >= (high - low)[:-1] >> 5
    return bins.high[early]


def _steps(running: Floats) -> Floats:
    return running[1:] - running[:-1]


def _middles(running: Floats) -> Floats:
    return (running[1:] + running[:-1]) / 2
