"""The columns of a histogram, and the arithmetic of putting rows or bins together."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rocmonitor.stats.arrays import Floats, Integers


class Bins(NamedTuple):
    """For each bin: the lowest and highest score seen, and the rows. With weights, also Σw and √Σw²."""

    low: Floats
    high: Floats
    counts: Integers
    weights: Floats | None = None
    norms: Floats | None = None  # the root, because Σw² itself overflows or vanishes long before Σw does

    @staticmethod
    def of_rows(scores: Floats, weights: Floats | None, bounds: Integers) -> "Bins":
        """One bin for the sorted rows between each two bounds."""
        starts, ends = bounds[:-1], bounds[1:]
        return Bins(scores[starts], scores[ends - 1], ends - starts, *_weigh(weights, weights, starts))

    @staticmethod
    def concatenate(parts: Sequence["Bins"]) -> "Bins":
        if any(part.weights is not None for part in parts):
            parts = [part._replace(weights=part.mass, norms=part.norm) for part in parts]
        return Bins._make(None if column[0] is None else np.concatenate(column) for column in zip(*parts, strict=True))

    @property
    def mass(self) -> Floats:
        """Σw, where a row without a weight weighs 1."""
        return self.counts.astype(np.float64) if self.weights is None else self.weights

    @property
    def norm(self) -> Floats:
        """√Σw², where a row without a weight weighs 1."""
        return np.sqrt(self.counts) if self.norms is None else self.norms

    @property
    def middle(self) -> Floats:
        return np.where(self.low == self.high, self.low, self.low / 2 + self.high / 2)

    def take(self, which: Integers | slice) -> "Bins":
        return Bins._make(None if column is None else column[which] for column in self)

    def in_order(self) -> "Bins":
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
        return all(map(np.array_equal, self, other))  # type: ignore[arg-type]


def _weigh(weights: Floats | None, norms: Floats | None, starts: Integers) -> tuple[Floats | None, Floats | None]:
    if weights is None or norms is None:
        return None, None
    return np.add.reduceat(weights, starts), np.hypot.reduceat(norms, starts)
