"""Signals: what is measured of each period, in terms that add up over any stretch of periods."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from rocmonitor.alerts.reference import FEWEST_LABELS, LABELS_NEEDED
from rocmonitor.alerts.summaries import Series, Summaries, label_counts
from rocmonitor.stats.arrays import Floats, Integers
from rocmonitor.stats.means import TINY, Z_95, arcsine, rate_at
from rocmonitor.stats.profile import stability_index

# An uninformative model's placements have a third of the variance AUC × (1 − AUC), and most real ones lie near that.
USUAL_SPREADS = (1 / 3, 1 / 3)
# No period's AUC counts as surer than this, on the arcsine-root scale. Else one stormy day would outweigh a month.
SUREST_PERIOD = 0.04
ENOUGH_LABELS = FEWEST_LABELS * (1 - 1e-4)  # effective counts are sums of floats


class Estimate(NamedTuple):
    """A signal over each of some stretches. The value is NaN where a stretch holds too little."""

    value: Floats
    variance: Floats  # of sampling


class Signal(NamedTuple):
    """For each period some `terms`, and the function that reads the measure from their sums."""

    periods: Integers
    terms: Floats
    read: Callable[[Floats], Estimate]

    def over(self, start: int = 0, stop: int | None = None) -> Estimate:
        """The measure over one stretch of rows."""
        return self.read(self.terms[start:stop].sum(axis=0))


def auc(ranked: Series, spreads: Sequence[float] = USUAL_SPREADS) -> Signal:
    """A weighted mean of the periods' AUCs, on the arcsine-root scale. No change of the scores' scale moves it.

    The `spreads` of the placements are the reference's, as a period's own collapse when its positives are few.
    """
    positives, negatives = label_counts(ranked.summaries)
    of_pairs = max(1 - spreads[0] - spreads[1], 0) / (positives * negatives)  # it matters only in tiny periods
    variances = (spreads[0] / positives + spreads[1] / negatives + of_pairs) / 4
    weights = 1 / (variances + SUREST_PERIOD**2)
    terms = [weights, weights * ranked.summaries["auc"], weights**2 * variances, positives, negatives]
    return Signal(ranked.periods, np.stack(terms, axis=-1), _read_auc)


def _read_auc(sums: Floats) -> Estimate:
    weight = np.maximum(sums[..., 0], TINY)
    return Estimate(arcsine(sums[..., 1] / weight), sums[..., 2] / weight**2)


def has_enough_labels(sums: Floats) -> np.ndarray:
    """Whether each stretch of a signal whose last two terms count the labels has enough of both for a verdict."""
    return np.asarray(np.minimum(sums[..., -2], sums[..., -1]) >= ENOUGH_LABELS)


def interval(estimate: Estimate) -> tuple[Floats, Floats]:
    """The 95% interval of a rate that was estimated on the arcsine-root scale."""
    reach = Z_95 * np.sqrt(estimate.variance)
    return rate_at(estimate.value - reach), rate_at(estimate.value + reach)


def share(periods: Integers, shares: Floats, rows: Floats) -> Signal:
    """A share of the rows, pooled, on the arcsine-root scale."""
    rows = rows.astype(float)
    return Signal(periods, np.stack([shares * rows, rows], axis=-1), _read_share)


def _read_share(sums: Floats) -> Estimate:
    hits, rows = sums[..., 0], sums[..., 1]
    return Estimate(arcsine((hits + 3 / 8) / (rows + 3 / 4)), 0.25 / np.maximum(rows, TINY))  # Anscombe's


def shift(scored: Series, reference: Summaries) -> Signal:
    """The root of the pooled scores' PSI against the `reference`, less what sampling alone adds to it."""

    def bands(summaries: Summaries) -> Floats:
        return np.asarray(summaries["shares"] * summaries["effective_rows"][:, None].astype(float))

    usual = bands(reference).sum(axis=0)
    usual_rows = max(usual.sum(), TINY)

    def read(sums: Floats) -> Estimate:
        rows = np.maximum(sums.sum(axis=-1), TINY)
        psi = stability_index((sums + 0.5) / rows[..., None], (usual + 0.5) / usual_rows)
        variance = 1 / rows + 1 / usual_rows
        value = np.sqrt(np.maximum(psi - (len(usual) - 1) * variance, 0))
        return Estimate(np.where(np.minimum(rows, usual_rows) > LABELS_NEEDED - 0.5, value, np.nan), variance)

    return Signal(scored.periods, bands(scored.summaries), read)


def regret(ranked: Series) -> Signal:
    """The TPR − FPR that the best threshold of the grid gains over the one in use, in the pooled periods."""
    positives, negatives = label_counts(ranked.summaries)
    variances = 1 / positives + 1 / negatives
    weights = (1 / (variances + (4 * SUREST_PERIOD) ** 2))[:, None]
    caught, flagged = (ranked.summaries[rate][:, 1:] - ranked.summaries[rate][:, :1] for rate in ("tpr", "fpr"))
    between = (np.abs(caught) + np.abs(flagged)) / 2  # the share of rows between two thresholds, if neither gains
    terms = [weights * (caught - flagged), weights**2 * variances[:, None] * between, weights, positives, negatives]
    return Signal(ranked.periods, np.column_stack(terms), _read_regret)


def gains_of(sums: Floats) -> Floats:
    """What each threshold of the grid gains, from sums of the terms of `regret`."""
    count = (sums.shape[-1] - 3) // 2
    return np.asarray(sums[..., :count] / np.maximum(sums[..., [-3]], TINY))


def _read_regret(sums: Floats) -> Estimate:
    gains = gains_of(sums)
    variance = np.take_along_axis(sums, gains.argmax(axis=-1)[..., None] + gains.shape[-1], axis=-1)[..., 0]
    return Estimate(np.maximum(gains.max(axis=-1), 0), variance / np.maximum(sums[..., -3], TINY) ** 2)


def calibration(labelled: Series, reference: Summaries, riskiest_first: Integers) -> Signal:
    """The log of the odds of a positive, over those that the same scores had in the `reference`."""

    def in_bands(summaries: Summaries) -> tuple[Floats, Floats]:
        rates = (summaries[rate][:, 1 + riskiest_first].astype(float) for rate in ("tpr", "fpr"))
        positives, negatives = (np.maximum(np.diff(rate, prepend=0, append=1), 0) for rate in rates)
        return positives * summaries["label_weights"][:, :1], negatives * summaries["label_weights"][:, 1:]

    usual_positives, usual_negatives = (bands.sum(axis=0) for bands in in_bands(reference))
    filled = np.flatnonzero(usual_positives + usual_negatives > 0)
    known_rates = usual_positives[filled] / (usual_positives + usual_negatives)[filled]
    rates = np.interp(np.arange(len(usual_positives)), filled, known_rates)
    weights = labelled.summaries["label_weights"].astype(float)
    expected = np.add(*in_bands(labelled.summaries)) @ rates
    terms = [weights[:, 0], expected, weights.sum(axis=1), *label_counts(labelled.summaries)]
    return Signal(labelled.periods, np.stack(terms, axis=-1), _read_calibration)


def rates_of(sums: Floats) -> tuple[Floats, Floats]:
    """The observed and the expected rate of positives, from sums of the terms of `calibration`."""
    half_a_row = sums[..., 2] / np.maximum(sums[..., 3] + sums[..., 4], TINY) / 2 + TINY
    observed, expected = ((sums[..., at] + half_a_row) / (sums[..., 2] + 2 * half_a_row) for at in range(2))
    return observed, expected


def _read_calibration(sums: Floats) -> Estimate:
    observed, expected = (np.clip(rate, TINY, 1 - TINY) for rate in rates_of(sums))
    value = np.log(observed / (1 - observed) * (1 - expected) / expected)
    return Estimate(value, 1 / (sums[..., 3] + 0.5) + 1 / (sums[..., 4] + 0.5))  # Woolf's
