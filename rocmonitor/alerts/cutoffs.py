"""Selective labels: past a cut-off, a declined loan or a blocked payment never gets one."""

from dataclasses import replace

import numpy as np

from rocmonitor.stats import Counters, Histogram
from rocmonitor.stats.arrays import Flags, Floats, sign_of
from rocmonitor.stats.histogram import EMPTY

OVERRIDES = 0.1  # of the labels that the rows past the cut-off would have had, at the rate of those just before it
FEWEST_EXPECTED = 20
AS_LIKELY = 6  # a difference of log-likelihoods that does not speak against the configured threshold


def find_cutoff(counters: Counters, higher_is: str, threshold: float | None) -> float | None:
    """The score from which labels all but stop on the risky side, or None if they do not.

    Each candidate is held against as many rows just before it. The `threshold` in use is taken if it fits about as
    well as any.
    """
    labelled, rows = Histogram.merge([counters.positives, counters.negatives]), counters.scores
    if not labelled.weight or not counters.unlabelled.weight:
        return None
    sign = sign_of(higher_is)
    if sign < 0:
        labelled, rows = labelled.mirrored(), rows.mirrored()
    cuts = np.unique(np.nextafter(labelled.bins.high, np.inf))
    cuts = cuts if threshold is None else np.append(cuts, sign * threshold)
    rows_past, labels_past = rows.ranks.at_least(cuts), labelled.ranks.at_least(cuts)
    before = rows.quantiles(np.clip(1 - 2 * rows_past / rows.weight, 0, 1 - 1e-9))
    rows_before, labels_before = rows.ranks.at_least(before) - rows_past, labelled.ranks.at_least(before) - labels_past
    per_weight = labelled.effective_count / labelled.weight
    seen = labels_past * per_weight
    expected = labels_before * per_weight * rows_past / np.where(rows_before > 0, rows_before, np.inf)
    # With too few labels before it, a cut-off cannot be told from a tail in which they are merely rare.
    collapses = (np.minimum(expected, labels_before * per_weight) >= FEWEST_EXPECTED) & (seen <= OVERRIDES * expected)
    if not collapses.any():
        return None
    # This is the log-likelihood of one labelled share before each cut and another past it, by the labels lost there.
    fit = np.where(collapses, expected - seen + seen * np.log((seen + 1e-9) / (expected + 1e-9)), -np.inf)
    best = int(fit.argmax())
    if threshold is not None and collapses[-1] and _fits_as_well(best, expected, seen, rows_past):
        return threshold
    return sign * float(cuts[best])


def _fits_as_well(best: int, expected: Floats, seen: Floats, rows_past: Floats) -> bool:
    """Whether the rows between the best cut and the last one hold, or would have held, hardly any labels."""
    would_hold = abs(rows_past[best] - rows_past[-1]) * expected[best] / rows_past[best]
    return bool(max(would_hold, abs(seen[best] - seen[-1])) <= AS_LIKELY + OVERRIDES * expected[best] / 2)


def is_past(scores: Floats | float, cutoff: float, higher_is: str) -> Flags:
    """Flag the scores that lie at the cut-off or on its risky side."""
    return np.asarray(scores >= cutoff if higher_is == "positive" else scores <= cutoff)


def flags_no_labels(threshold: float | None, cutoff: float | None, higher_is: str) -> bool:
    """Whether all the rows that a threshold flags lie past the cut-off. Its rates are then undefined."""
    return threshold is not None and cutoff is not None and bool(is_past(threshold, cutoff, higher_is))


def split_at(counters: Counters, cutoff: float, higher_is: str) -> tuple[Counters, Counters]:
    """The rows before the cut-off, with their labels' changes, and those at or past it."""
    before: list[Histogram] = []
    past: list[Histogram] = []
    for histogram in counters.histograms:
        flags = is_past(histogram.bins.middles, cutoff, higher_is)
        for side, chosen in ((before, ~flags), (past, flags)):
            bins = histogram.bins.take(chosen)
            side.append(Histogram(bins, int(bins.counts.sum()), histogram.pinned) if chosen.any() else EMPTY)
    changes = counters.changes[~is_past(counters.changes["score"], cutoff, higher_is)]
    inside = replace(counters, positives=before[0], negatives=before[1], unlabelled=before[2], changes=changes)
    return inside, Counters(past[0], past[1], past[2])


def rows_in_range(counters: Counters, cutoff: float | None, higher_is: str) -> Counters:
    """The rows that can get a label."""
    return counters if cutoff is None else split_at(counters, cutoff, higher_is)[0]


def within_labelled_range(counters: Counters, cutoff: float, higher_is: str) -> Counters:
    """The same rows, with no label at or past the cut-off."""
    before, past = split_at(counters, cutoff, higher_is)
    return replace(before, unlabelled=Histogram.merge([before.unlabelled, *past.histograms]))
