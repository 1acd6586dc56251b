"""Where a histogram cuts its scores. An edge is the lowest score of the part above it."""

import numpy as np

from rocmonitor.stats.arrays import Floats, Integers

MARKERS = 1024
TAIL_GROWTH = 1.04

# Towards each end the markers close in by a constant factor, from the point where that is the finer step.
_TAIL_STEPS = round(1 / (TAIL_GROWTH - 1))
_BODY = np.arange(_TAIL_STEPS, MARKERS - _TAIL_STEPS + 1) / MARKERS
_TAIL = _BODY[0] * TAIL_GROWTH ** np.arange(-400.0, 0)
_MAGNITUDE = np.int64(2**63 - 1)


def marker_shares(count: int) -> Floats:
    """The shares of the weight at which markers stand, in a histogram of `count` rows."""
    tail = _TAIL[_TAIL.searchsorted(0.5 / count) :]
    return np.concatenate([tail, _BODY, 1 - tail[::-1]])


def edges_between(markers: Floats, pinned: tuple[float, ...]) -> Floats:
    """One edge between each two markers. A pinned score, or one that holds two markers, gets a part to itself."""
    lower, upper = markers[:-1], markers[1:]
    apart = lower < upper
    return np.unique(np.concatenate([_roundest(lower[apart], upper[apart]), around(lower[~apart]), around(pinned)]))


def around(scores: Floats | tuple[float, ...]) -> Floats:
    """The edges that set each of `scores` apart from all others."""
    with np.errstate(over="ignore", under="ignore"):
        return np.concatenate([scores, np.nextafter(scores, np.inf)])


def _roundest(lower: Floats, upper: Floats) -> Floats:
    """The float in (lower, upper] with the most trailing zero bits.

    Batches that never met then choose mostly the same edges, so that merging them barely blurs.
    """
    low, high = _in_order(lower.view(np.int64)), _in_order(upper.view(np.int64))
    differing = low ^ high
    for shift in (1, 2, 4, 8, 16, 32):
        differing |= differing >> shift
    # Markers of opposite sign differ in every bit, and are cut at zero.
    return _in_order(np.where(differing < 0, 0, high & ~(differing >> 1))).view(np.float64)


def _in_order(bits: Integers) -> Integers:
    """Map a float's bits to an integer that sorts as the float does, or back."""
    return np.where(bits < 0, (bits ^ _MAGNITUDE) + 1, bits)
