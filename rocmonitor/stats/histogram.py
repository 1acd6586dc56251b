"""The scores of one label, in bins that need no range or bin count and that merge."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import ArrayLike

from rocmonitor.errors import InputError
from rocmonitor.stats.arrays import Floats, Integers, run_bounds, union
from rocmonitor.stats.bins import Bins, sort_rows
from rocmonitor.stats.cells import fine_bins
from rocmonitor.stats.edges import MARKERS, around, edges_between, marker_shares
from rocmonitor.stats.tail_weights import Ranks

EXACT_BINS = 2048
MAX_BINS = 8000  # three weighted histograms then fit in 1 MB
MAX_PINNED = 32
MAX_COUNT = 2**63 - 1
MAX_WEIGHT = 1e250  # MAX_COUNT of these still have a finite sum
MANY_ROWS = 200_000  # from here on, counting in cells is worth its set-up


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
        pinned = _checked_pins(tuple(pinned))
        if weights is not None and weights.max() > MAX_WEIGHT:
            raise InputError(f"The weight {weights.max():g} is over {MAX_WEIGHT:g}. Divide all weights by one number.")
        return Histogram(_bins_of(scores, weights, pinned), len(scores), pinned)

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
        if len(bounds) - 1 <= EXACT_BINS:
            return Histogram(pool.fuse(bounds), count, pinned)
        # Adding a small part to a large one suggests a running total. Its many merges each blur, so it gets finer bins.
        running_total = max(part.count for part in parts) > 0.95 * count
        shares = marker_shares(count, 2 * MARKERS if running_total else MARKERS)
        return Histogram(_coarsen(pool, shares, pinned), count, pinned)

    def without(self, scores: Floats) -> "Histogram | None":
        """Take out unweighted rows that it holds. None where bins overlap, so that a row's bin cannot be told."""
        if not len(scores):
            return self
        low, high, counts = self.bins[:3]
        at = low.searchsorted(scores, "right") - 1
        if self.weighted or at.min() < 0 or (scores > high[at]).any():
            return None
        if (scores <= np.append(-np.inf, np.maximum.accumulate(high))[at]).any():
            return None
        rest = self.bins._replace(counts=counts - np.bincount(at, minlength=len(counts)))
        if not rest.counts.any():
            return EMPTY
        return Histogram(rest.take(rest.counts > 0), self.count - len(scores), self.pinned)

    @property
    def weighted(self) -> bool:
        """Whether the rows have weights."""
        return self.bins.weights is not None

    @cached_property
    def weight(self) -> float:
        """The sum of the rows' weights, or their number if they have none."""
        return float(self.count) if self.bins.weights is None else self.ranks.total

    @cached_property
    def effective_count(self) -> float:
        """How many unweighted rows would be as precise: (Σw)² / Σw²."""
        if self.bins.norms is None or not self.weight:
            return self.weight
        return 1 / self.squared_ranks.total

    @cached_property
    def ranks(self) -> Ranks:
        """The weight at or above any score."""
        return Ranks(self.bins.low, self.bins.high, self.bins.mass)

    @cached_property
    def squared_ranks(self) -> Ranks:
        """Like `ranks`, but with each row counted as (w / Σw)² if rows have weights."""
        if self.bins.norms is None:
            return self.ranks
        return Ranks(self.bins.low, self.bins.high, np.square(self.bins.norms / self.weight))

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

    def __hash__(self) -> int:
        return hash((self.count, self.pinned))

    def __repr__(self) -> str:
        return f"Histogram(count={self.count}, bins={len(self.bins.low)})"


EMPTY = Histogram(Bins(np.empty(0), np.empty(0), np.empty(0, dtype=np.int64)), 0)


@lru_cache
def _checked_pins(pinned: tuple[float, ...]) -> tuple[float, ...]:
    pins = tuple(dict.fromkeys(float(score) + 0.0 for score in pinned))
    if len(pins) > MAX_PINNED or not all(map(math.isfinite, pins)):
        raise InputError(f"Pin at most {MAX_PINNED} scores, all finite.")
    return pins


def _bins_of(scores: Floats, weights: Floats | None, pinned: tuple[float, ...]) -> Bins:
    count = len(scores)
    if count <= EXACT_BINS:
        return Bins.of_rows(scores, weights)
    if _is_sorted(scores[::-1]):
        scores, weights = scores[::-1], None if weights is None else weights[::-1]
    elif not _is_sorted(scores):
        if count >= MANY_ROWS:
            bins = fine_bins(scores, weights, pinned, EXACT_BINS)
            return bins if len(bins.low) <= EXACT_BINS else bins.fuse(_cut(bins.low, bins.mass, count, pinned))
        scores, weights = sort_rows(scores, weights)
    few = np.count_nonzero(scores[1:] != scores[:-1]) < EXACT_BINS
    return Bins.of_sorted_rows(scores, weights, run_bounds(scores) if few else _cut(scores, weights, count, pinned))


def _is_sorted(scores: Floats) -> bool:
    return all((part[:-1] <= part[1:]).all() for part in (scores[:: len(scores) // 64], scores))


def _markers(scores: Floats, weights: Floats | None, shares: Floats) -> Floats:
    if weights is None:
        return scores[(shares * len(scores)).astype(np.int64)]
    running = weights.cumsum()
    places: Integers = running[:-1].searchsorted(shares * running[-1], side="right")
    return scores[places]


def _cut(scores: Floats, weights: Floats | None, count: int, pinned: tuple[float, ...]) -> Integers:
    """The bounds of the bins that sorted scores fall in."""
    edges = edges_between(_markers(scores, weights, marker_shares(count)), pinned)
    return union(np.array([0, len(scores)]), scores.searchsorted(edges))


def _coarsen(pool: Bins, shares: Floats, pinned: tuple[float, ...]) -> Bins:
    """Choose new edges, and fuse the bins that start in the same part and end in the same part."""
    edges = edges_between(_markers(pool.low, pool.mass, shares), pinned)
    while True:
        spans = _spans(pool, edges)
        order = spans.argsort(kind="stable")
        pool = pool.take(order).fuse(run_bounds(spans[order])).in_order()
        if len(pool.low) <= MAX_BINS:
            return pool
        edges = union(np.setdiff1d(edges, around(pinned))[1::2], around(pinned))


def _spans(pool: Bins, edges: Floats) -> Integers:
    """One number for each pair of a first and a last part."""
    ceilings = np.append(edges, np.inf)
    first = np.arange(len(ceilings)).repeat(np.diff(pool.low.searchsorted(ceilings), prepend=0))
    spans = first * len(ceilings)
    straddling = (pool.high >= ceilings[first]).nonzero()[0]
    spans[straddling] += edges.searchsorted(pool.high[straddling], "right")
    return spans
