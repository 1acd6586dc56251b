"""The figures of many windows over a series of periods, in a few NumPy calls for them all.

No histograms are merged. Each period is read at cuts that its neighbours share, and a window is a sum of such rows.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rocmonitor.stats import uncertainty
from rocmonitor.stats.arrays import Flags, Floats, Integers, ratio, sign_of, union
from rocmonitor.stats.counters import Counters
from rocmonitor.stats.curve import TIE
from rocmonitor.stats.edges import around, just_above, marker_shares
from rocmonitor.stats.histogram import EXACT_BINS, Histogram
from rocmonitor.stats.walk import Walk, share_of_pairs, steps

FEW_BINS = 400  # windows are read together while their positives have only so many bins, or not many more than one's
HEAVY_SHARE = 1 / 256  # a score that so many negatives share is a slice of its own
POSITIVES, NEGATIVES, UNLABELLED_ROWS = range(3)  # the order of `Counters.histograms`


class Curves(NamedTuple):
    """Each window's figures. They are NaN where a label has no weight."""

    auc: Floats
    auc_bound_low: Floats
    auc_bound_high: Floats
    trials: Floats  # for the AUC's confidence interval
    ks: Floats
    average_precision: Floats
    best_threshold: Floats
    best_tpr: Floats
    best_fpr: Floats


class Windows:
    """Windows over some periods. Window `i` pools `periods[starts[i]:stops[i]]`, which is never empty."""

    def __init__(self, periods: Sequence[Counters], starts: Integers, stops: Integers, higher_is: str) -> None:
        self._periods, self._starts, self._stops = periods, starts, stops
        self._sign = sign_of(higher_is)
        self._histograms = [period.histograms for period in periods]
        self._is_weighted = any(part.weighted for parts in self._histograms for part in parts)
        self._period_weights = np.array([[part.weight for part in parts] for parts in self._histograms])
        counts = np.array([[*(part.count for part in period.histograms), period.unscored] for period in periods])
        self.counts: Integers = self._total(counts)  # positives, negatives, unlabelled and unscored rows
        self.weights: Floats = self._total(self._period_weights)  # of the first three

    @classmethod
    def of_each(cls, periods: Sequence[Counters], higher_is: str) -> "Windows":
        """A window for each period alone."""
        return cls(periods, np.arange(len(periods)), np.arange(len(periods)) + 1, higher_is)

    def weights_from(self, scores: Floats) -> Floats:
        """The weight at or above each score, by window, label and score."""
        return self._total(self._read(scores))

    def flagged(self, thresholds: Floats) -> Floats:
        """The weight that each threshold flags, by window, label and threshold. Unweighted rows are whole."""
        if self._sign > 0:
            flagged = self.weights_from(thresholds)
        else:
            flagged = self._total(self._period_weights[..., None] - self._read(just_above(thresholds + 0.0)))
        return flagged if self._is_weighted else np.rint(flagged)

    @cached_property
    def effective_counts(self) -> Floats:
        """For each label, and last for all scored rows: how many unweighted rows would be as precise."""
        weights = np.column_stack([self.weights, self.weights.sum(axis=1)])
        if not self._is_weighted:
            return weights
        norms = np.array(
            [np.hypot.reduce(self._period_norms[window]) for window in map(slice, self._starts, self._stops)]
        )
        norms = np.column_stack([norms, np.hypot.reduce(norms, axis=1)])
        return np.asarray(np.square(weights / np.where(norms > 0, norms, np.inf)))

    def mean_scores(self) -> Floats:
        """Each window's weighted mean score, or NaN if it has no scores."""

        def weighted_sum(part: Histogram) -> float:
            scores = part.bins.low if part.bins.low is part.bins.high else part.bins.middles
            return float(scores @ (part.bins.mass / self._unit))

        sums = np.array([sum(weighted_sum(part) for part in parts if part.count) for parts in self._histograms], float)
        return ratio(self._total(sums), self.weights.sum(axis=1) / self._unit)

    def curves(self, wanted: Flags | bool = True) -> Curves:
        """Read the figures of the ROC curve of each window that is `wanted`."""
        figures = np.full((len(Curves._fields), len(self._starts)), np.nan)
        defined = np.flatnonzero(wanted & (self.weights[:, POSITIVES] > 0) & (self.weights[:, NEGATIVES] > 0))
        for windows, is_coarse in self._blocks(defined):
            figures[:, windows] = self._read_block(windows, is_coarse)
        return Curves(*figures)

    def _read(self, scores: Floats) -> Floats:
        weights = np.zeros((len(self._periods), 3, len(scores)))
        for row, parts in zip(weights, self._histograms, strict=True):
            for label, part in enumerate(parts):
                if part.count:
                    row[label] = part.ranks.at_least(scores)
        return weights

    def _total(self, values: np.ndarray, windows: Integers | slice = slice(None), first: int = 0) -> np.ndarray:
        """Sum the values of the periods from `first` on over each window."""
        starts, stops = self._starts[windows] - first, self._stops[windows] - first
        if (stops - starts == 1).all():
            return np.asarray(values[starts])
        if self._is_weighted:  # a difference of running sums would lose the digits of light periods beside heavy ones
            return np.array([values[start:stop].sum(axis=0) for start, stop in zip(starts, stops, strict=True)])
        running = np.zeros((len(values) + 1, *values.shape[1:]), values.dtype)
        for row, value in enumerate(values):  # much quicker than `cumsum` down the rows
            running[row + 1] = running[row] + value
        return np.asarray(running[stops] - running[starts])

    @cached_property
    def _unit(self) -> float:
        """Weights are divided by this before they multiply scores, so that nothing overflows."""
        return float(self._period_weights.sum(axis=1).max() * len(self._periods)) or 1.0

    @cached_property
    def _period_norms(self) -> Floats:
        """The root of the sum of squared weights, which unlike that sum neither overflows nor vanishes."""
        effective = np.array([[part.effective_count or np.inf for part in parts] for parts in self._histograms])
        return np.asarray(self._period_weights / np.sqrt(effective))

    @cached_property
    def _oriented(self) -> list[tuple[Histogram, Histogram]]:
        """Each period's positives and negatives, on a scale where higher is positive."""
        if self._sign > 0:
            return [(period.positives, period.negatives) for period in self._periods]
        return [(period.positives.mirrored(), period.negatives.mirrored()) for period in self._periods]

    def _blocks(self, windows: Integers) -> Iterator[tuple[Integers, bool]]:
        """Yield groups of windows that share their cuts, and whether those are fewer than the positives' bins."""
        bins_before = np.cumsum([0, *(len(period.positives.bins.low) for period in self._periods)])
        waiting = [windows] if len(windows) else []
        while waiting:
            block = waiting.pop()
            starts, stops = self._starts[block], self._stops[block]
            own, shared = bins_before[stops] - bins_before[starts], bins_before[stops.max()] - bins_before[starts.min()]
            is_short = stops.max() - starts.min() <= 2 * (stops - starts).min()
            least = own.argmin()
            if is_short and (stops - starts).min() > 1 and own[least] > EXACT_BINS:
                yield block, len(self._positive_scores(starts[least], stops[least])) > EXACT_BINS
            elif len(block) == 1 or shared <= max(FEW_BINS, min(2 * own.max(), 2 * EXACT_BINS)):
                yield block, False
            else:
                waiting += np.array_split(block, 2)

    def _positive_scores(self, start: int, stop: int) -> Floats:
        return union(*(positives.bins.low for positives, _ in self._oriented[start:stop]))

    def _cuts(self, start: int, stop: int, is_coarse: bool) -> tuple[Floats, Floats]:
        """Falling cuts, and those among them that some row had as its score.

        Only the positives' scores are needed: between two of them, the curve runs straight along the FPR.
        """
        positives, negatives = (
            [part for part in parts if part.count] for parts in zip(*self._oriented[start:stop], strict=True)
        )
        seen = np.concatenate([part.bins.low for part in positives])
        ends = np.concatenate([part.bins.high for part in positives])
        if is_coarse:
            # Every period has some say, or a small one would fall between the cuts that a large one chooses.
            total = sum(part.weight for part in positives)
            say = [part.bins.mass * (1 / total + 1 / len(positives) / (part.weight or np.inf)) for part in positives]
            order = seen.argsort()
            running = np.concatenate(say)[order].cumsum()
            markers = order[running[:-1].searchsorted(marker_shares(len(seen)) * running[-1])]
            seen, ends = np.append(seen[markers], seen.min()), np.append(ends[markers], ends.max())
        heavy = []
        if is_coarse or not all(part.ranks.exact for part in positives):
            heavy = [
                around(part.bins.low[part.bins.mass > HEAVY_SHARE * part.weight])
                for part in negatives
                if part.count > 1 / HEAVY_SHARE
            ]
        seen = np.append(seen, [part.bins.low[0] for part in negatives])
        return np.unique(np.concatenate([seen, just_above(ends), *heavy, [np.inf]]))[::-1].copy(), seen

    def _read_block(self, windows: Integers, is_coarse: bool) -> Curves:
        start, stop = self._starts[windows].min(), self._stops[windows].max()
        cuts, seen = self._cuts(start, stop, is_coarse)
        rising = cuts[::-1].copy()  # searching in this order is quicker
        labels = list(zip(*self._oriented[start:stop], strict=True))
        is_exact = [all(part.ranks.exact for part in parts) for parts in labels]

        def summed(rows: list[Floats]) -> Floats:
            return self._total(np.array(rows)[:, ::-1], windows, start)

        tp, fp = (summed([part.ranks.at_least(rising) for part in parts]) for parts in labels)
        lows, highs, squares = [tp, fp], [tp, fp], [tp, fp]
        for label, parts in enumerate(labels):
            if not is_exact[label]:
                lows[label] = summed([part.ranks.lows.at_least(rising) for part in parts])
                highs[label] = summed([part.ranks.highs.at_least(rising) for part in parts])
            if self._is_weighted:
                heaviest = max(part.weight for part in parts)
                squares[label] = summed([_squares_from(part, rising, heaviest) for part in parts])

        walk, counts = Walk(cuts, tp, fp), self.effective_counts[windows]
        label_counts = counts[:, POSITIVES], counts[:, NEGATIVES]
        variances = walk.placement_variances((squares[POSITIVES], squares[NEGATIVES]), label_counts)
        trials = uncertainty.equivalent_trials(walk.auc, zip(variances, label_counts, strict=True))
        low, high = (walk.auc, walk.auc) if all(is_exact) and not is_coarse else _bounds(walk, lows, highs)
        average_precision = walk.average_precision(is_binned=is_coarse or not is_exact[POSITIVES])

        if not self._is_weighted and not all(is_exact):
            tp, fp = np.rint(tp), np.rint(fp)
        tpr, fpr = tp / tp[:, -1:], fp / fp[:, -1:]
        separation = tpr - fpr
        is_own = (steps(lows[POSITIVES]) > 0) | (tpr + fpr == 2)[:, 1:]
        merit = np.where(is_own & np.isin(cuts[1:], seen) & (tp[:, 1:] > 0), separation[:, 1:], -1.0)
        best = np.arange(len(windows)), 1 + (merit >= merit.max(axis=1, keepdims=True) - TIE).argmax(axis=1)
        ks, threshold = np.abs(separation).max(axis=1), self._sign * cuts[best[1]] + 0.0
        return Curves(walk.auc, low, high, trials, ks, average_precision, threshold, tpr[best], fpr[best])


def _squares_from(part: Histogram, scores: Floats, unit: float) -> Floats:
    if not part.weight:
        return np.zeros(len(scores))
    return part.squared_ranks.at_least(scores) * (part.weight / unit) ** 2


def _bounds(walk: Walk, lows: list[Floats], highs: list[Floats]) -> tuple[Floats, Floats]:
    """Count every pair that the bins and the slices leave open against the model, and then for it."""
    tied, totals = np.where(walk.is_one_score, 0.5, 0.0), (walk.tp[:, -1:], walk.fp[:, -1:])
    most_above = highs[NEGATIVES][:, 1:] - tied * steps(highs[NEGATIVES])
    least_above = lows[NEGATIVES][:, :-1] + tied * steps(lows[NEGATIVES])
    low = share_of_pairs(steps(lows[POSITIVES]), most_above, *totals)
    high = share_of_pairs(steps(highs[POSITIVES]), least_above, *totals)
    return np.minimum(low, walk.auc), np.maximum(high, walk.auc)
