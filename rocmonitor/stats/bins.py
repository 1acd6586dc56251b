"""The columns of a histogram, and the arithmetic of putting rows or bins together."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rocmonitor.stats.arrays import Flags, Floats, Integers, run_bounds, unit_of


class Bins(NamedTuple):
    """For each bin: the lowest and highest score seen, and the rows. With weights, also Σw and √Σw²."""

    low: Floats
    high: Floats
    counts: Integers
    weights: Floats | None = None
    norms: Floats | None = None  # the root, because Σw² itself overflows or vanishes long before Σw does

    @staticmethod
    def of_rows(scores: Floats, weights: Floats | None) -> "Bins":
        """One bin for each distinct score."""
        scores, weights = sort_rows(scores, weights)
        bounds = run_bounds(scores)
        distinct = scores[bounds[:-1]]
        return Bins(distinct, distinct, bounds[1:] - bounds[:-1], *_weigh(weights, weights, bounds[:-1]))

    @staticmethod
    def of_sorted_rows(scores: Floats, weights: Floats | None, bounds: Integers) -> "Bins":
        """One bin for the rows between each two bounds."""
        starts, ends = bounds[:-1], bounds[1:]
        return Bins(scores[starts] + 0.0, scores[ends - 1] + 0.0, ends - starts, *_weigh(weights, weights, starts))

    @staticmethod
    def concatenate(parts: Sequence["Bins"]) -> "Bins":
        """Put bins one after another. If any have weights, all get them."""
        if any(part.weights is not None for part in parts):
            parts = [part._replace(weights=part.mass, norms=part.norm) for part in parts]
        return Bins._make(None if column[0] is None else np.concatenate(column) for column in zip(*parts, strict=True))

    @property
    def middles(self) -> Floats:
        """The score halfway through each bin."""
        return self.low / 2 + self.high / 2  # their sum could overflow

    @property
    def mass(self) -> Floats:
        """Σw, where a row without a weight weighs 1."""
        return self.counts.astype(np.float64) if self.weights is None else self.weights

    @property
    def norm(self) -> Floats:
        """√Σw², where a row without a weight weighs 1."""
        return np.sqrt(self.counts) if self.norms is None else self.norms

    def take(self, which: Integers | Flags) -> "Bins":
        """The bins that positions or flags pick."""
        return Bins._make(None if column is None else column[which] for column in self)

    def in_order(self) -> "Bins":
        """The same bins, in order of their lowest score."""
        return self.take(self.low.argsort(kind="stable"))

    def fuse(self, bounds: Integers) -> "Bins":
        """One bin for the bins between each two bounds."""
        starts = bounds[:-1]
        return Bins(
            np.minimum.reduceat(self.low, starts),
            np.maximum.reduceat(self.high, starts),
            np.add.reduceat(self.counts, starts),
            *_weigh(self.weights, self.norms, starts),
        )

    def equals(self, other: "Bins") -> bool:
        """Whether both have the same columns."""
        return all(map(np.array_equal, self, other))  # type: ignore[arg-type]


def sort_rows(scores: Floats, weights: Floats | None) -> tuple[Floats, Floats | None]:
    """Copy the scores in rising order, with their weights."""
    scores = scores + 0.0  # a copy, in which -0.0 is 0.0
    if weights is None:
        scores.sort()
        return scores, None
    order = scores.argsort()
    return scores[order], weights[order]


def _weigh(weights: Floats | None, norms: Floats | None, starts: Integers) -> tuple[Floats | None, Floats | None]:
    if weights is None or norms is None:
        return None, None
    unit = unit_of(norms.max())
    return np.add.reduceat(weights, starts), np.sqrt(np.add.reduceat(np.square(norms / unit), starts)) * unit
