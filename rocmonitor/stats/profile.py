"""What a reference says about scores alone: how far they have shifted, and what AUC they should give."""

from functools import cached_property

import numpy as np

from rocmonitor.stats.arrays import Floats, ratio, weight_below
from rocmonitor.stats.counters import Counters
from rocmonitor.stats.edges import around
from rocmonitor.stats.windows import Windows

DECILES = np.arange(1, 10) / 10
FEWEST_PAST_CUTOFF = 20
SMALLEST_SHARE = 1e-4


class ScoreProfile:
    """Built once from a `reference`, then applied to many periods. The PSI needs labels on neither side."""

    def __init__(self, reference: Counters, higher_is: str = "positive") -> None:
        self._roc, self._unlabelled = reference.roc(higher_is), reference.unlabelled
        deciles = reference.scores.quantiles(DECILES) if reference.scores.weight else np.empty(0)
        # A score that fills a whole decile is a band of its own, so that a move to either side of it shows.
        tied = deciles[1:][deciles[1:] == deciles[:-1]]
        self.edges = np.unique(np.concatenate([[-np.inf], deciles, around(tied), [np.inf]]))
        self._reference = reference

    def shares_of(self, windows: Windows) -> Floats:
        """Each window's share of its scored weight in each band, from the lowest scores up. All 0 without scores."""
        return _shares_between(windows, self.edges)

    def psi_of(self, windows: Windows) -> Floats:
        """Each window's population stability index of all scored rows, over the reference's deciles."""
        shares, whole = self.shares_of(windows), Windows.of_each([self._reference], self._roc.higher_is)
        usual = self.shares_of(whole)[0]
        actual = _fill_empty(shares, windows.effective_counts[:, -1:], usual)
        expected = _fill_empty(usual, whole.effective_counts[0, -1], shares)
        psi = stability_index(*(np.where((actual > 0) & (expected > 0), side, 1.0) for side in (actual, expected)))
        return np.where(shares.any(axis=1) & usual.any(), psi, np.nan)

    def estimated_auc_of(self, windows: Windows) -> Floats:
        """The AUC that each window's scores would give if the chance of a positive at each were the reference's."""
        if self._roc.auc is None:
            return np.full(len(windows.counts), np.nan)
        edges, chances = self._calibration
        shares = _shares_between(windows, edges)
        positives, negatives = shares * chances, shares * (1 - chances)
        won = (positives * weight_below(negatives)).sum(axis=1)
        rising = ratio(won, positives.sum(axis=1) * negatives.sum(axis=1)).clip(0, 1)
        return rising if self._roc.higher_is == "positive" else 1 - rising

    def shares(self, counters: Counters) -> Floats:
        """Give `shares_of` for one set of counters."""
        return np.asarray(self.shares_of(Windows.of_each([counters], self._roc.higher_is))[0])

    def psi(self, counters: Counters) -> float | None:
        """Give `psi_of` for one set of counters, or None if it or the reference has no scores."""
        (psi,) = self.psi_of(Windows.of_each([counters], self._roc.higher_is))
        return None if np.isnan(psi) else float(psi)

    @cached_property
    def _calibration(self) -> tuple[Floats, Floats]:
        """The edges of the isotonic fit's steps, and the chance of a positive on each."""
        positives, negatives = self._roc.positive_scores, self._roc.negative_scores
        edges = np.concatenate([[-np.inf], np.union1d(positives.bins.low, negatives.bins.low)[1:], [np.inf]])
        bad, good = positives.weight_between(edges), negatives.weight_between(edges)
        rising = self._roc.higher_is == "positive"
        starts = _isotonic_steps(bad if rising else good, bad + good)
        chances = np.add.reduceat(bad, starts) / np.add.reduceat(bad + good, starts)
        low, high = self._labelled_range()
        return np.concatenate([[low], edges[starts[1:]], [high]]), chances

    def _labelled_range(self) -> tuple[float, float]:
        """The scores that the estimate covers: all, or up to where the reference's rows go on with no label at all."""
        labelled = self._roc.positive_scores.bins, self._roc.negative_scores.bins
        low = min(bins.low.min() for bins in labelled)
        high = np.nextafter(max(bins.high.max() for bins in labelled), np.inf)
        below, _, above = self._unlabelled.weight_between([-np.inf, low, high, np.inf]) / (self._unlabelled.weight or 1)
        is_cut = np.array([below, above]) * self._unlabelled.count >= FEWEST_PAST_CUTOFF
        return low if is_cut[0] else -np.inf, high if is_cut[1] else np.inf


def _shares_between(windows: Windows, edges: Floats) -> Floats:
    at_least = windows.weights_from(edges).sum(axis=1)
    weights = np.maximum(at_least[:, :-1] - at_least[:, 1:], 0.0)
    return np.nan_to_num(ratio(weights, weights.sum(axis=1, keepdims=True)))


def stability_index(actual: Floats, expected: Floats) -> Floats:
    """The PSI of two sets of shares, none of which is 0, with the bands along the last axis."""
    return np.asarray(((actual - expected) * np.log(actual / expected)).sum(axis=-1))


def _fill_empty(shares: Floats, count: Floats, others: Floats) -> Floats:
    """Give an empty band half a row, but no more than it has on the other side."""
    return np.where(shares > 0, shares, np.minimum(np.maximum(0.5 / np.maximum(count, 1), SMALLEST_SHARE), others))


def _isotonic_steps(hits: Floats, weights: Floats) -> list[int]:
    """Pool adjacent bands until their rates of hits rise, and return where each pool starts."""
    pools: list[tuple[int, float, float]] = []
    for start, (hit, weight) in enumerate(zip(hits.tolist(), weights.tolist(), strict=True)):
        if not weight:
            continue
        while pools and pools[-1][1] / pools[-1][2] >= hit / weight:
            start, earlier_hit, earlier_weight = pools.pop()
            hit, weight = hit + earlier_hit, weight + earlier_weight
        pools.append((start, hit, weight))
    return [start for start, _, _ in pools]
