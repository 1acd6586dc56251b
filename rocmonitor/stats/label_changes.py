"""When the labels of a period became known. Its counters less the later changes are the period as it stood before."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rocmonitor.stats.arrays import Floats, LabelCodes, run_bounds
from rocmonitor.stats.rows import NEGATIVE, POSITIVE

UNKNOWN_AGE = -1
POINTS = 128  # more changes of one age and label are thinned to about so many

CHANGE = np.dtype(
    [
        ("age", "<i4"),  # in periods after the row's own. A label that was known by the end of that has no entry
        ("label", "i1"),  # POSITIVE or NEGATIVE
        ("is_revision", "?"),  # seen in a replaced batch, so that it cannot be worked out from the rows again
        ("score", "<f8"),
        ("count", "<f8"),  # the rows that gained the label, or if negative lost it
        ("weight", "<f8"),
    ]
)
Changes = NDArray[np.void]
NO_CHANGES: Changes = np.empty(0, CHANGE)


def changes_of(
    ages: NDArray[Any], before: LabelCodes, after: LabelCodes, scores: Floats, weights: Floats | None
) -> Changes:
    """The changes of scored rows whose label went from `before` to `after` at these ages."""
    pieces = []
    for labels, sign in ((after, 1.0), (before, -1.0)):
        rows = np.flatnonzero((labels == POSITIVE) | (labels == NEGATIVE))
        piece = np.zeros(len(rows), CHANGE)
        piece["age"], piece["label"], piece["score"] = ages[rows], labels[rows], scores[rows]
        piece["count"], piece["weight"] = sign, sign if weights is None else sign * weights[rows]
        pieces.append(piece)
    return np.concatenate(pieces, dtype=CHANGE)


def flips_in(changes: Changes) -> float:
    """How many rows went from negative to positive."""
    counts, labels = changes["count"], changes["label"]
    return float(min(-counts[(labels == NEGATIVE) & (counts < 0)].sum(), counts[labels == POSITIVE].clip(0).sum()))


def undone(changes: Changes) -> Changes:
    """The changes that cancel these."""
    opposite = changes.copy()
    opposite["count"] *= -1
    opposite["weight"] *= -1
    return opposite


def thinned(changes: Changes, pinned: Sequence[float]) -> Changes:
    """Fuse each large group of one age, label and sign into points, which are finest in the tails of its scores."""
    if len(changes) <= POINTS:
        return changes
    kinds = changes["label"] * 4 + changes["is_revision"] * 2 + (changes["count"] < 0)
    groups = (changes["age"].astype(np.int64) - UNKNOWN_AGE) * 8 + kinds
    order = groups.astype(np.min_scalar_type(groups.max())).argsort(kind="stable")
    bounds = run_bounds(groups[order])
    is_large = np.diff(bounds) > 2 * POINTS
    pieces = [changes.take(order[np.repeat(~is_large, np.diff(bounds))])]
    for start, stop in zip(bounds[:-1][is_large], bounds[1:][is_large], strict=True):
        pieces.append(_fused(changes, order[start:stop], pinned))
    return np.concatenate(pieces)


def _fused(changes: Changes, group: NDArray[np.intp], pinned: Sequence[float]) -> Changes:
    group = group[changes["score"][group].argsort()]
    scores, counts = changes["score"][group], changes["count"][group]
    running = np.abs(counts).cumsum()
    shares = np.sin(np.linspace(0, np.pi / 2, POINTS, endpoint=False)) ** 2
    cuts = [
        running.searchsorted(shares * running[-1]),
        scores.searchsorted(pinned),
        scores.searchsorted(pinned, "right"),
    ]
    bounds = np.unique(np.concatenate([*cuts, [len(group)]]))
    fused: Changes = changes.take(group[(bounds[:-1] + bounds[1:]) // 2])
    fused["count"] = np.add.reduceat(counts, bounds[:-1])
    fused["weight"] = np.add.reduceat(changes["weight"][group], bounds[:-1])
    return fused
