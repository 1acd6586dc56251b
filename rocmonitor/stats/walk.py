"""The formulas of a curve, for one curve or for many at once: the cuts always run along the last axis."""

from functools import cached_property
from typing import Any

import numpy as np

from rocmonitor.stats.arrays import Flags, Floats, ordinals


class Walk:
    """The weight of positives, `tp`, and of negatives, `fp`, at or above each of some falling `cuts`.

    The first cut flags nothing and the last everything. Rows between two neighbouring cuts count as tied. Both labels
    must have some weight.
    """

    def __init__(self, cuts: Floats, tp: Floats, fp: Floats) -> None:
        self.cuts, self.tp, self.fp = cuts, tp, fp

    @cached_property
    def auc(self) -> Any:
        """The area under each curve."""
        return share_of_pairs(self._found, middles(self.fp), self.tp[..., -1:], self.fp[..., -1:])

    @cached_property
    def is_one_score(self) -> Flags:
        """For each slice between two cuts, whether it holds only one floating-point number."""
        places = ordinals(self.cuts)
        return np.asarray(places[1:] + 1 >= places[:-1])

    def placement_variances(self, squares: tuple[Floats, Floats], counts: tuple[Any, Any]) -> tuple[Any, Any]:
        """DeLong's sample variance of each label's placements, or NaN for a label with under two rows.

        Rows count by their squared weights, whose sums above the cuts are `squares`. Dividing by the effective
        `counts` then gives the variance of the weighted mean even where weight and score are related.
        """
        auc = np.asarray(self.auc)[..., None]
        of_positives = middles(self.fp) / self.fp[..., -1:] - (1 - auc)
        of_negatives = middles(self.tp) / self.tp[..., -1:] - auc
        return _variance(of_positives, squares[0], counts[0]), _variance(of_negatives, squares[1], counts[1])

    def average_precision(self, *, is_binned: bool) -> Any:
        """The average precision. Rows of one score are flagged together, and those of a wider bin one by one."""
        tp, fp = self.tp[..., 1:], self.fp[..., 1:]
        if is_binned:
            tp, fp = (np.where(self.is_one_score, of[..., 1:], middles(of)) for of in (self.tp, self.fp))
        precision = tp / np.where(tp > 0, tp + fp, 1.0)
        return (self._found * precision).sum(axis=-1) / self._found.sum(axis=-1)

    @cached_property
    def _found(self) -> Floats:
        return steps(self.tp)


def share_of_pairs(positives: Floats, negatives_above: Floats, all_positives: Any, all_negatives: Any) -> Any:
    """The share of pairs in which the positive is higher, given groups of positives and the negatives above each."""
    positives = np.ldexp(positives, -np.frexp(all_positives)[1])  # this rounds nothing, and spares an overflow
    won = (positives * (all_negatives - negatives_above)).sum(axis=-1)
    lost = (positives * negatives_above).sum(axis=-1)
    return np.minimum(1.0, np.maximum(0.0, won / (won + lost)))


def steps(running: Floats) -> Floats:
    """What running totals gain from each cut to the next."""
    return running[..., 1:] - running[..., :-1]


def middles(running: Floats) -> Floats:
    """The running totals halfway between each cut and the next."""
    return (running[..., 1:] + running[..., :-1]) / 2


def _variance(deviations: Floats, squares: Floats, count: Any) -> Any:
    total = np.maximum(squares[..., -1], np.finfo(float).tiny)
    mean_square = np.maximum(0.0, (steps(squares) * deviations * deviations).sum(axis=-1) / total)
    return mean_square * count / np.where(count < 1 + 1e-9, np.nan, count - 1)
