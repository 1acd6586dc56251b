"""Two models on the same rows: DeLong's paired test, and the swap set at their thresholds.

The rows are read twice, a piece at a time, and only the positives are held. The test is exact all the same.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rocmonitor.stats.arrays import Floats, LabelCodes, sign_of
from rocmonitor.stats.histogram import EMPTY, Histogram
from rocmonitor.stats.roc import Roc
from rocmonitor.stats.rows import NEGATIVE, POSITIVE, UNLABELLED
from rocmonitor.stats.uncertainty import Comparison, normal_comparison

GROUPS = ("neither", "only_other", "only_this", "both")  # by who flags a row


class Pairs(NamedTuple):
    """Rows that both models scored. `scores` has a row for each model, on a scale where higher is positive."""

    scores: Floats
    labels: LabelCodes
    weights: Floats

    @staticmethod
    def of(scores: Iterable[Floats], signs: Floats, labels: LabelCodes, weights: Floats | None) -> "Pairs":
        """Leave out the rows that are ignored or lack a score."""
        both = np.stack(list(scores)) * signs[:, None]
        pairs = Pairs(both, labels, np.ones(len(labels)) if weights is None else weights)
        used = ~np.isnan(both).any(axis=0) & np.isin(labels, [POSITIVE, NEGATIVE, UNLABELLED])
        return Pairs(*(column[..., used] for column in pairs))  # type: ignore[arg-type]

    def of_label(self, label: int) -> tuple[Floats, Floats]:
        """The scores and the weights of the rows that have this label."""
        chosen = (self.labels == label) & (self.weights > 0)
        return self.scores[:, chosen], self.weights[chosen]


@dataclass(frozen=True)
class Paired:
    """How two models compare on the rows that they share.

    Attributes:
        aucs: The AUC of each on those rows.
        error: DeLong's standard error of the difference.
        thresholds: The two thresholds, each on its model's own scale.
        swaps: For each of `GROUPS`, the weight of its positives, negatives and unlabelled rows.
    """

    rows: int
    positives: int
    aucs: tuple[float, float]
    error: float
    comparison: Comparison
    thresholds: tuple[float, float]
    swaps: dict[str, dict[str, float]]


def signs_of(*higher_is: str) -> Floats:
    """For each model, the factor that makes its higher scores the positive ones."""
    return np.array(list(map(sign_of, higher_is)))


def compare_paired(
    read: Callable[[], Iterable[Pairs]], signs: Floats, thresholds: tuple[float | None, float | None]
) -> Paired | None:
    """Compare the models, or return None unless each label has two rows.

    Where the first has no threshold, it gets its best. Where the other has none, it flags as many rows as the first.
    """
    held, rows, counted = [], 0, []
    for pairs in read():
        held.append(pairs.of_label(POSITIVE))
        rows += int(np.count_nonzero(pairs.labels != UNLABELLED))
        # The first model's positives and negatives, and then all rows under each model.
        labels = (pairs.of_label(label) for label in (POSITIVE, NEGATIVE))
        by_label = [Histogram.from_scores(scores[0], weights) for scores, weights in labels]
        counted.append(by_label + [Histogram.from_scores(scores, pairs.weights) for scores in pairs.scores])
    histograms = [Histogram.merge(parts) for parts in zip(*counted, strict=True)]
    if not histograms or min(histograms[0].count, histograms[1].count) < 2:
        return None
    cuts = _cuts(histograms, signs, thresholds)
    test = _DeLong(*(np.concatenate(column, axis=-1) for column in zip(*held, strict=True)))
    swaps = np.zeros((len(GROUPS), 3))
    for pairs in read():
        test.add_negatives(*pairs.of_label(NEGATIVE))
        this, other = pairs.scores >= cuts[:, None]
        np.add.at(swaps, (2 * this + other, pairs.labels), pairs.weights)
    aucs, error = test.result()
    label_codes = {"positives": POSITIVE, "negatives": NEGATIVE, "unlabelled": UNLABELLED}
    return Paired(
        rows=rows,
        positives=histograms[0].count,
        aucs=aucs,
        error=error,
        comparison=normal_comparison(aucs[0] - aucs[1], error, 0.95),
        thresholds=tuple((cuts * signs + 0.0).tolist()),
        swaps={
            group: {name: float(weights[label]) for name, label in label_codes.items()}
            for group, weights in zip(GROUPS, swaps, strict=True)
        },
    )


def _cuts(histograms: list[Histogram], signs: Floats, thresholds: tuple[float | None, float | None]) -> Floats:
    positives, negatives, these, others = histograms
    best = Roc(positives, negatives).best()
    assert best is not None
    first = best.threshold if thresholds[0] is None else signs[0] * thresholds[0]
    if thresholds[1] is not None:
        return np.array([first, signs[1] * thresholds[1]])
    as_many = Roc(others, EMPTY).threshold_for(recall=Roc(these, EMPTY).at(first).tpr)
    assert as_many is not None
    return np.array([first, as_many.threshold])


class _DeLong:
    """Places each negative among the positives as it comes, and so adds to the positives' placements too."""

    def __init__(self, scores: Floats, weights: Floats) -> None:
        self._weights, self._order = weights, scores.argsort(axis=1)
        self._scores = np.take_along_axis(scores, self._order, axis=1)
        self._shares_below = np.pad(weights[self._order].cumsum(axis=1), [(0, 0), (1, 0)]) / weights.sum()
        self._negatives_at = np.zeros_like(self._shares_below)  # the weight that lies just under each positive
        self._negative_sums = np.zeros(5)

    def add_negatives(self, scores: Floats, weights: Floats) -> None:
        placements = np.ones_like(scores)
        for model in (0, 1):
            for side in ("left", "right"):  # each side counts half, and so does a tie
                places = self._scores[model].searchsorted(scores[model], side)
                placements[model] -= self._shares_below[model, places] / 2
                np.add.at(self._negatives_at[model], places, weights / 2)
        self._negative_sums += _sums(placements[0] - placements[1], weights)

    def result(self) -> tuple[tuple[float, float], float]:
        """The two AUCs, and the standard error of their difference."""
        placements = np.empty_like(self._scores)
        outscored = self._negatives_at.cumsum(axis=1)[:, :-1] / self._negative_sums[0]
        np.put_along_axis(placements, self._order, outscored, axis=1)
        first, other = np.average(placements, axis=1, weights=self._weights).tolist()
        positive_sums = _sums(placements[0] - placements[1], self._weights)
        return (first, other), math.sqrt(_variance_of_mean(positive_sums) + _variance_of_mean(self._negative_sums))


def _sums(gaps: Floats, weights: Floats) -> Floats:
    squares = weights**2
    return np.array([weights.sum(), weights @ gaps, squares.sum(), squares @ gaps, squares @ gaps**2])


def _variance_of_mean(sums: Floats) -> float:
    weight, total, squares, by_squares, squared = sums
    mean = total / weight
    return float(max(0.0, squared - 2 * mean * by_squares + mean**2 * squares) / (weight**2 - squares))
