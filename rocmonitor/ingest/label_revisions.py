"""Labels that change inside a replaced batch. No row says when, so the period is compared with what it was before."""

from dataclasses import replace

import numpy as np

from rocmonitor.stats import NEGATIVE, POSITIVE, Counters, Histogram
from rocmonitor.stats.arrays import Floats, union
from rocmonitor.stats.label_changes import CHANGE, NO_CHANGES, POINTS, Changes, thinned, undone

LARGEST_REVERSAL = 0.1  # a batch that loses more of its positives was a wrong export, and no earlier state of the truth


def with_revisions(new: Counters, old: Counters, age: int, pinned: tuple[float, ...]) -> Counters:
    """Give a period that was counted again its earlier revisions, and one more at this `age` if its labels changed."""
    revisions = old.changes[old.changes["is_revision"]]
    gained = {label: _own_count(new, label) - _own_count(old, label) for label in (POSITIVE, NEGATIVE)}
    if new.row_count < old.row_count or -gained[POSITIVE] > max(1, LARGEST_REVERSAL * old.positives.count):
        return new
    pieces = [new.changes, revisions]
    if age > 0 and new.row_count == old.row_count and any(gained.values()):
        positives = _revision(new, old, POSITIVE, age, gained[POSITIVE], pinned)
        if gained[NEGATIVE] == -gained[POSITIVE]:  # as when a label is 0 until a chargeback
            negatives = undone(positives)
            negatives["label"] = NEGATIVE
        else:
            negatives = _revision(new, old, NEGATIVE, age, gained[NEGATIVE], pinned)
        pieces += [positives, negatives]
    return replace(new, changes=thinned(np.concatenate(pieces), pinned))


def _own_count(counters: Counters, label: int) -> int:
    """The rows with this label, less those that have it from a late label or at a known time."""
    return _histogram(counters, label).count - round(float(_dated(counters, label)["count"].sum()))


def _dated(counters: Counters, label: int) -> Changes:
    return counters.changes.compress((counters.changes["label"] == label) & ~counters.changes["is_revision"])


def _histogram(counters: Counters, label: int) -> Histogram:
    return counters.positives if label == POSITIVE else counters.negatives


def _revision(new: Counters, old: Counters, label: int, age: int, gained: int, pinned: tuple[float, ...]) -> Changes:
    """The difference in each band of scores: of each score where the label's histograms are exact."""
    both = [histogram for histogram in (_histogram(new, label), _histogram(old, label)) if histogram.count]
    if not gained or not both:
        return NO_CHANGES
    if all(histogram.ranks.exact for histogram in both):
        scores = starts = union(*(histogram.bins.low for histogram in both))
    else:
        shares = np.sin(np.linspace(0, np.pi / 2, 2 * POINTS, endpoint=False)) ** 2
        starts = union(new.scores.quantiles(shares[::2]), np.array(pinned))
        middles = np.append(new.scores.quantiles(shares[1::2]), np.inf)
        scores = middles[middles.searchsorted(starts)]
        scores = np.where(scores < np.append(starts[1:], np.inf), scores, starts)
    weights = _own_weights(new, label, starts) - _own_weights(old, label, starts)
    changed = np.flatnonzero(np.abs(weights) > 1e-9 * np.abs(weights).max())
    revision = np.zeros(len(changed), CHANGE)
    revision["age"], revision["label"], revision["is_revision"] = age, label, True
    revision["score"], revision["weight"] = scores[changed], weights[changed]
    revision["count"] = weights[changed] * (gained / (weights.sum() or np.inf))
    return revision


def _own_weights(counters: Counters, label: int, starts: Floats) -> Floats:
    edges, dated = np.concatenate([[-np.inf], starts[1:], [np.inf]]), _dated(counters, label)
    late = np.bincount(starts[1:].searchsorted(dated["score"], "right"), dated["weight"], len(starts))
    return np.asarray(_histogram(counters, label).weight_between(edges) - late)
