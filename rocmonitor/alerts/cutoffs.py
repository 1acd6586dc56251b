"""Selective labels: past a cut-off, a declined loan or a blocked payment never gets one. This finds where."""

from dataclasses import replace

import numpy as np

from rocmonitor.stats import Counters, Histogram
from rocmonitor.stats.arrays import Flags, Floats, sign_of
from rocmonitor.stats.histogram import EMPTY

OVERRIDES = 0.1  # of the labels that the rows past the cut-off would have had, at the rate of those just before it
UNDER_CHANCE = 0.25  # of the labels that as many rows would have, if they were drawn from all
FEWEST_EXPECTED = 20
AS_LIKELY = 6  # so many labels, more or fewer, can be chance


def find_cutoff(counters: Counters, higher_is: str, threshold: float | None) -> float | None:
    """The score from which labels all but stop on the risky side, or None if they do not.

    Each candidate is held against as many rows just before it. The `threshold` in use is taken if it fits about as
    well as any.
    """
    labelled, rows = Histogram.merge([counters.positives, counters.negatives]), counters.scores
    if not labelled.weight or not (counters.unlabelled.weight or counters.barred_count):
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
    # Rows with a fallback score have as many positives as any others, however high it is.
    collapses &= seen <= UNDER_CHANCE * labelled.effective_count * rows_past / rows.weight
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


def is_lifted(counters: Counters, cutoff: float, higher_is: str) -> bool:
    """Whether rows past the cut-off have labels about as often as those just before it."""
    labelled = [_split(histogram, cutoff, higher_is) for histogram in (counters.positives, counters.negatives)]
    labels_past = Histogram.merge(past for _, past in labelled)
    if labels_past.count < AS_LIKELY / 2:
        return False
    labels_before = Histogram.merge(before for before, _ in labelled)
    rows_before, rows_past = _split(counters.scores, cutoff, higher_is)
    if higher_is != "positive":
        labels_before, rows_before = labels_before.mirrored(), rows_before.mirrored()
    start = rows_before.quantiles([max(1 - rows_past.weight / (rows_before.weight or 1), 0) * (1 - 1e-9)])
    rate_before = (
        labels_before.ranks.at_least(start)[0] / rows_before.ranks.at_least(start)[0] if labels_before.weight else 0
    )
    return bool(labels_past.weight > rate_before * rows_past.weight / 2)


def barring_unlabelled(counters: Counters, cutoff: float, higher_is: str) -> Counters:
    """The same rows, with those at or past the cut-off barred unless they have a label."""
    before, past = _split(counters.unlabelled, cutoff, higher_is)
    return replace(counters, unlabelled=before, barred=past)


def cut_at(counters: Counters, cutoff: float, higher_is: str) -> Counters:
    """The same rows, with all of those at or past the cut-off barred."""
    if counters.parts:
        return counters.with_each_part(lambda _, part: cut_at(part, cutoff, higher_is))
    (positives, negatives, unlabelled), past = zip(
        *(_split(histogram, cutoff, higher_is) for histogram in counters.histograms), strict=True
    )
    changes = counters.changes[~is_past(counters.changes["score"], cutoff, higher_is)]
    barred = Histogram.merge([*past, counters.barred or EMPTY])
    return Counters(positives, negatives, unlabelled, counters.unscored, changes, barred)


def _split(histogram: Histogram, cutoff: float, higher_is: str) -> tuple[Histogram, Histogram]:
    """The rows before the cut-off, and those at or past it."""
    flags = is_past(histogram.bins.middles, cutoff, higher_is)
    if not flags.any():
        return histogram, EMPTY
    sides = (histogram.bins.take(chosen) for chosen in (~flags, flags))
    before, past = (Histogram(bins, int(bins.counts.sum()), histogram.pinned) for bins in sides)
    return before if before.count else EMPTY, past
