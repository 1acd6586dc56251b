"""The array types of this package, and two operations on sorted arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Labels = NDArray[np.int8]


def run_bounds(*columns: NDArray[Any]) -> Integers:
    """Where each run of equal rows starts, and last the number of rows."""
    first, *others = columns
    starts = np.empty(len(first) + 1, dtype=bool)
    starts[0] = starts[-1] = True
    np.not_equal(first[1:], first[:-1], out=starts[1:-1])
    for column in others:
        starts[1:-1] |= column[1:] != column[:-1]
    return starts.nonzero()[0]


def sums_from(weights: Floats) -> Floats:
    """The sum from each position to the end, and last 0."""
    sums = np.zeros(len(weights) + 1)
    np.add.accumulate(weights[::-1], out=sums[-2::-1])
    return sums
