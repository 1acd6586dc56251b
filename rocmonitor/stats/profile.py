"""What a reference says about scores alone: how far they have shifted, and what AUC they should give."""

from functools import cached_property

import numpy as np

from rocmonitor.stats.arrays import Floats
from rocmonitor.stats.counters import Counters
from rocmonitor.stats.edges import around

DECILES = np.arange(1, 10) / 10
SMALLEST_SHARE = 1e-4


class ScoreProfile:
    """Built once from a `reference`, then applied to many periods. The PSI needs labels on neither side."""

    def __init__(self, reference: Counters, higher_is: str = "positive") -> None:
        self._roc = reference.roc(higher_is)
        deciles = reference.scores.quantiles(DECILES) if reference.scores.weight else np.empty(0)
        # A score that fills a whole decile is a band of its own, so that a move to either side of it shows.
        tied = deciles[1:][deciles[1:] == deciles[:-1]]
        self.edges = np.unique(np.concatenate([[-np.inf], deciles, around(tied), [np.inf]]))
        self._expected = self.shares(reference)
        self._reference_count = effective_rows(reference)

    def shares(self, counters: Counters) -> Floats:
        """The share of the scored weight in each band, from the lowest scores up. All 0 when nothing is scored."""
        weights = _weight_between(counters, self.edges)
        return weights / (weights.sum() or 1.0)

    def psi(self, counters: Counters) -> float | None:
        """The population stability index of all scored rows, over the reference's deciles."""
        shares = self.shares(counters)
        if not (shares.any() and self._expected.any()):
            return None
        actual = _fill_empty(shares, effective_rows(counters), self._expected)
        expected = _fill_empty(self._expected, self._reference_count, shares)
        used = actual > 0
        return float(stability_index(actual[used], expected[used]))

    def estimated_auc(self, counters: Counters) -> float | None:
        """The AUC that these scores would give if the chance of a positive at each were still the reference's."""
        if self._roc.auc is None:
            return None
        edges, chances = self._calibration
        weights = _weight_between(counters, edges)
        weights /= weights.sum() or 1.0
        positives, negatives = weights * chances, weights * (1 - chances)
        pairs = positives.sum() * negatives.sum()
        if not pairs:
            return None
        rising = float((positives * (negatives.cumsum() - negatives / 2)).sum() / pairs)
        return min(1.0, max(0.0, rising if self._roc.higher_is == "positive" else 1 - rising))

    @cached_property
    def _calibration(self) -> tuple[Floats, Floats]:
        """The edges of the isotonic fit's steps, and the chance of a positive on each."""
        positives, negatives = self._roc.positive_scores, self._roc.negative_scores
        edges = np.concatenate([[-np.inf], np.union1d(positives.bins.low, negatives.bins.low)[1:], [np.inf]])
        bad, good = positives.weight_between(edges), negatives.weight_between(edges)
        rising = self._roc.higher_is == "positive"
        starts = _isotonic_steps(bad if rising else good, bad + good)
        chances = np.add.reduceat(bad, starts) / np.add.reduceat(bad + good, starts)
        return np.concatenate([[-np.inf], edges[starts[1:]], [np.inf]]), chances


def _weight_between(counters: Counters, edges: Floats) -> Floats:
    parts = (part.weight_between(edges) for part in counters.histograms if part.count)
    return sum(parts, np.zeros(len(edges) - 1))


def stability_index(actual: Floats, expected: Floats) -> Floats:
    """The PSI of two sets of shares, none of which is 0, with the bands along the last axis."""
    return np.asarray(((actual - expected) * np.log(actual / expected)).sum(axis=-1))


def effective_rows(counters: Counters) -> float:
    """How many unweighted rows would tell as much as all the scored ones do (Kish's effective sample size)."""
    parts = [part for part in counters.histograms if part.weight]
    weight = sum(part.weight for part in parts)
    return 1 / sum((part.weight / weight) ** 2 / part.effective_count for part in parts) if parts else 0.0


def _fill_empty(shares: Floats, count: float, others: Floats) -> Floats:
    """Give an empty band half a row, but no more than it has on the other side."""
    return np.where(shares > 0, shares, np.minimum(max(0.5 / count, SMALLEST_SHARE), others))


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
