"""The array types of this package, and the few operations that NumPy lacks."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]
LabelCodes = NDArray[np.int8]

_MAGNITUDE = np.int64(2**63 - 1)


def ordinals(scores: Floats) -> Integers:
    """Number the floats in their order: 0 is 0, and the next float up is always one more."""
    return _mirror_negatives(scores.view(np.int64))


def from_ordinals(numbers: Integers) -> Floats:
    """The floats that `ordinals` gave these numbers."""
    return _mirror_negatives(numbers).view(np.float64)


def _mirror_negatives(bits: Integers) -> Integers:
    if not len(bits) or bits.min() >= 0:
        return bits
    sign = bits >> 63
    return (bits ^ (sign & _MAGNITUDE)) - sign


def run_bounds(*columns: NDArray[Any]) -> Integers:
    """Where each run of equal rows starts, and last the number of rows."""
    first, *others = columns
    starts = np.empty(len(first) + 1, dtype=bool)
    starts[0] = starts[-1] = True
    np.not_equal(first[1:], first[:-1], out=starts[1:-1])
    for column in others:
        starts[1:-1] |= column[1:] != column[:-1]
    return starts.nonzero()[0]


def union(*parts: NDArray[Any]) -> NDArray[Any]:
    """The distinct values in order. On parts that are sorted already, this is much quicker than `np.unique`."""
    values = np.concatenate(parts)
    values.sort(kind="stable")
    return values[run_bounds(values)[:-1]]


def sums_from(weights: Floats) -> Floats:
    """The sum from each position to the end, and last 0."""
    sums = np.zeros(len(weights) + 1)
    np.add.accumulate(weights[::-1], out=sums[-2::-1])
    return sums


def unit_of(largest: float) -> float:
    """A power of two near `largest`. Dividing by it rounds nothing, and keeps products from overflow and underflow."""
    return math.ldexp(0.5, math.frexp(largest)[1])


def ratio(part: Floats, whole: Floats) -> Floats:
    """Divide, with NaN where the whole is 0."""
    return np.asarray(part / np.where(whole > 0, whole, np.nan))


def weight_below(weights: Floats) -> Floats:
    """For each band along the last axis, the weight of the bands before it and half of its own."""
    return np.asarray(weights.cumsum(axis=-1) - weights / 2)


def sign_of(higher_is: str) -> float:
    """The factor that makes a model's higher scores the positive ones."""
    return 1.0 if higher_is == "positive" else -1.0
