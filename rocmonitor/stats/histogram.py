"""The scores of one label, in bins that need no range or bin count and that merge."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from rocmonitor.errors import InputError
from rocmonitor.stats.arrays import Floats, Integers, run_bounds
from rocmonitor.stats.bins import Bins
from rocmonitor.stats.edges import around, edges_between, marker_shares
from rocmonitor.stats.ranks import Ranks

EXACT_BINS = 2048
MAX_BINS = 8000  # three weighted histograms then fit in 1 MB
MAX_PINNED = 32
MAX_COUNT = 2**63 - 1
MAX_WEIGHT = 1e250  # MAX_COUNT of these still have a finite sum


@dataclass(frozen=True, eq=False, repr=False)
class Histogram:
    """Bins in order of their lowest score. Those of a merged histogram may overlap.

    Each score has its own bin, up to EXACT_BINS of them. No bin is ever widened across a `pinned` score.
    """

    bins: Bins
    count: int
    pinned: tuple[float, ...] = ()

    @staticmethod
    def from_scores(scores: Floats, weights: Floats | None = None, pinned: Iterable[float] = ()) -> "Histogram":
        """Count finite scores, with weights that are not negative."""
        if not len(scores):
            return EMPTY
        pinned = checked_pins(pinned)
        if weights is None:
            scores = scores + 0.0  # a copy, in which -0.0 is 0.0
            scores.sort()
        else:
            check_weights(weights)
            order = scores.argsort()
            scores, weights = scores[order] + 0.0, weights[order]
        return Histogram(Bins.of_rows(scores, weights, _row_bounds(scores, weights, pinned)), len(scores), pinned)

    @staticmethod
    def merge(many: Iterable["Histogram"]) -> "Histogram":
        """Pool histograms. One merge of many blurs less than many merges of two."""
        parts = [part for part in many if part.count]
        if len(parts) < 2:
            return parts[0] if parts else EMPTY
        count = sum(part.count for part in parts)
        if count > MAX_COUNT:
            raise InputError(f"A histogram holds at most {MAX_COUNT:,} rows. Merge fewer.")
        pinned = tuple(dict.fromkeys(score for part in parts for score in part.pinned))[-MAX_PINNED:]
        pool = Bins.concatenate([part.bins for part in parts]).in_order()
        bounds = run_bounds(pool.low, pool.high)
        bins = pool.fuse(bounds) if len(bounds) - 1 <= EXACT_BINS else _coarsen(pool, count, pinned)
        return Histogram(bins, count, pinned)

    @property
    def weighted(self) -> bool:
        return self.bins.weights is not None

    @property
    def weight(self) -> float:
        return self.ranks.total if self.weighted else float(self.count)

    @cached_property
    def effective_count(self) -> float:
        """How many unweighted rows would be as precise: (Σw)² / Σw²."""
        if self.bins.norms is None or not self.weight:
            return self.weight
        return 1 / float(np.square(self.bins.norms / self.weight).sum())

    @cached_property
    def ranks(self) -> Ranks:
        return Ranks(self.bins)

    def weight_between(self, edges: ArrayLike) -> Floats:
        """The weight from each of the rising `edges` up to, but without, the next. They may be infinite."""
        at_least = self.ranks.at_least(np.asarray(edges, dtype=np.float64))
        return np.maximum(at_least[:-1] - at_least[1:], 0.0)

    def quantiles(self, shares: ArrayLike) -> Floats:
        """For each share, a score that was seen and has about that share of the weight below it."""
        if not self.count:
            return np.full(np.shape(shares), math.nan)
        return _markers(self.bins.low, self.bins.mass, np.asarray(shares, dtype=np.float64))

    def mirrored(self) -> "Histogram":
        """The histogram of the negated scores."""
        bins = self.bins._replace(low=0.0 - self.bins.high, high=0.0 - self.bins.low).in_order()
        return Histogram(bins, self.count, tuple(0.0 - score for score in self.pinned))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Histogram) and self.pinned == other.pinned and self.bins.equals(other.bins)

    def __repr__(self) -> str:
        return f"Histogram(count={self.count}, bins={len(self.bins.low)})"


EMPTY = Histogram(Bins(np.empty(0), np.empty(0), np.empty(0, dtype=np.int64)), 0)


def checked_pins(pinned: Iterable[float]) -> tuple[float, ...]:
    pins = tuple(dict.fromkeys(float(score) + 0.0 for score in pinned))
    if len(pins) > MAX_PINNED or not all(map(math.isfinite, pins)):
        raise InputError(f"Pin at most {MAX_PINNED} scores, all finite.")
    return pins


def check_weights(weights: Floats) -> None:
    if weights.max() > MAX_WEIGHT:
        raise InputError(f"The weight {weights.max():g} is over {MAX_WEIGHT:g}. Divide all weights by one number.")


def _markers(scores: Floats, weights: Floats | None, shares: Floats) -> Floats:
    if weights is None:
        return scores[(shares * len(scores)).astype(np.int64)]
    running = weights.cumsum()
    return scores[running[:-1].searchsorted(shares * running[-1], side="right")]


def _row_bounds(scores: Floats, weights: Floats | None, pinned: tuple[float, ...]) -> Integers:
    """Where to cut sorted rows into bins."""
    if len(scores) <= EXACT_BINS or np.count_nonzero(scores[1:] != scores[:-1]) < EXACT_BINS:
        return run_bounds(scores)
    edges = edges_between(_markers(scores, weights, marker_shares(len(scores))), pinned)
    return np.unique(np.concatenate([[0], scores.searchsorted(edges), [len(scores)]]))


def _coarsen(pool: Bins, count: int, pinned: tuple[float, ...]) -> Bins:
    """Choose new edges, and fuse the bins that start in the same part and end in the same part."""
    edges = edges_between(_markers(pool.low, pool.mass, marker_shares(count)), pinned)
    while True:
        span = edges.searchsorted(pool.low, "right") * (len(edges) + 1) + edges.searchsorted(pool.high, "right")
        order = span.argsort(kind="stable")
        pool = pool.take(order).fuse(run_bounds(span[order])).in_order()
        if len(pool.low) <= MAX_BINS:
            return pool
        edges = np.union1d(np.setdiff1d(edges, around(pinned))[1::2], around(pinned))
