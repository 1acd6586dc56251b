"""Where a histogram cuts its scores. An edge is the lowest score of the part above it."""

import math
from functools import cache

import numpy as np

from rocmonitor.stats.arrays import Floats, from_ordinals, ordinals, union

MARKERS = 1024
TAIL_GROWTH = 1.04
SMALLEST_TAIL = 1e-9


def marker_shares(count: int, markers: int = MARKERS) -> Floats:
    """The shares of the weight at which markers stand, in a histogram of `count` rows."""
    shares = _all_shares(markers)
    unused = shares.searchsorted(0.5 / count)
    return shares[unused : len(shares) - unused]


@cache
def _all_shares(markers: int) -> Floats:
    """Place markers at equal steps, and near both ends at steps that shrink by a constant factor."""
    steps = round(1 / (TAIL_GROWTH - 1))
    body = np.arange(steps, markers - steps + 1) / markers
    tail = body[0] / TAIL_GROWTH ** np.arange(1, math.log(body[0] / SMALLEST_TAIL, TAIL_GROWTH))
    return np.concatenate([tail[::-1], body, 1 - tail])


def edges_between(markers: Floats, pinned: tuple[float, ...]) -> Floats:
    """One edge between each two markers. A pinned score, or one that holds two markers, gets a part to itself."""
    lower, upper = markers[:-1], markers[1:]
    apart = lower < upper
    return union(_roundest(lower[apart], upper[apart]), around(lower[~apart]), around(pinned))


def around(scores: Floats | tuple[float, ...]) -> Floats:
    """The edges that set each of `scores` apart from all others."""
    scores = np.asarray(scores, dtype=np.float64)
    return np.concatenate([scores, just_above(scores)])


def just_above(scores: Floats) -> Floats:
    """The next float up from each score."""
    return from_ordinals(ordinals(scores) + 1)


def _roundest(lower: Floats, upper: Floats) -> Floats:
    """Find the float in (lower, upper] with the most trailing zero bits.

    Separate batches then choose mostly the same edges, so that merging them loses little precision.
    """
    low, high = ordinals(lower), ordinals(upper)
    differing = low ^ high
    for shift in (1, 2, 4, 8, 16, 32):
        differing |= differing >> shift
    # Markers of opposite sign differ in every bit, and are cut at zero.
    return from_ordinals(np.where(differing < 0, 0, high & ~(differing >> 1)))
