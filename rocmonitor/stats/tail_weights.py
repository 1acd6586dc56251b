"""How much of a histogram's weight lies at or above a score: exact where the bins tell, else estimated."""

from functools import cached_property

import numpy as np

from rocmonitor.stats.arrays import Flags, Floats, Integers, ordinals, run_bounds, sums_from, unit_of

_FIRST, _LAST = ordinals(np.array([[-np.inf], [np.inf]]))


class Steps:
    """Weights that stand at sorted scores."""

    def __init__(self, scores: Floats, weights: Floats) -> None:
        self.scores, self.sums = scores, sums_from(weights)

    def at_least(self, scores: Floats) -> Floats:
        """Give the weight at or above each score."""
        return self.sums[self.scores.searchsorted(scores)]

    def above(self, scores: Floats) -> Floats:
        """Give the weight above each score, where weight at the score itself counts half."""
        return (self.at_least(scores) + self.sums[self.scores.searchsorted(scores, "right")]) / 2


class Ranks:
    """A histogram's weight at or above any score.

    `lows` puts each bin's weight at its low end and `highs` at its high end, so the truth lies between them.
    `at_least` spreads it evenly over the bin's floats, which is linear in a narrow bin and logarithmic in a wide one.
    """

    def __init__(self, low: Floats, high: Floats, mass: Floats) -> None:
        self._low, self._high, self._mass = low, high, mass
        self.exact = low is high or bool((low == high).all())
        self.lows = Steps(low, mass)
        self.total = float(self.lows.sums[0])

    @cached_property
    def highs(self) -> Steps:
        """Each bin's weight, placed at its highest score."""
        if self.exact:
            return self.lows
        order = self._high.argsort(kind="stable")
        return Steps(self._high[order], self._mass[order])

    def at_least(self, scores: Floats) -> Floats:
        """Give the weight at or above each score. Inside a bin it is an estimate."""
        if self.exact:
            return self.lows.at_least(scores)
        knots, sums = self._table
        places = ordinals(scores)
        after = knots.searchsorted(places, "right")
        before = after - 1
        start, first, last = knots[before], sums[before], sums[after]
        return np.maximum(first - (first - last) * (_span(start, places) / _span(start, knots[after])), last)

    def is_exact_at(self, scores: Floats) -> Flags:
        """Flag the scores that lie inside no bin, where `at_least` is exact."""
        exact: Flags = self.lows.scores.searchsorted(scores) == self.highs.scores.searchsorted(scores)
        return exact

    @cached_property
    def _table(self) -> tuple[Integers, Floats]:
        """The ordinals at which bins start or end, and the weight from each upwards. Between two it is linear."""
        starts, ends = ordinals(self._low), ordinals(self._high) + 1
        if (ends[:-1] <= starts[1:]).all():
            knots = np.concatenate([_FIRST, np.column_stack([starts, ends]).ravel(), _LAST + 1])
            return knots, self.lows.sums.repeat(2)
        knots, sums = self._overlaid(starts, ends)
        return np.concatenate([_FIRST, knots, _LAST + 1]), np.concatenate([[self.total], sums, [0.0]])

    def _overlaid(self, starts: Integers, ends: Integers) -> tuple[Integers, Floats]:
        events = np.concatenate([starts, ends])
        order = events.argsort(kind="stable")
        events = events[order]
        bounds = run_bounds(events)
        firsts = bounds[:-1]
        knots, unit = events[firsts], unit_of(self.total)

        density = self._mass / unit / _span(starts, ends)
        density = _precise_sums(np.concatenate([density, -density])[order])[firsts[1:] - 1]
        estimate = sums_from(np.maximum(density, 0.0) * _span(knots[:-1], knots[1:])) * unit

        # Where no bin is open, take the plain sum, which has no rounding from the densities.
        started = np.concatenate([[0], (order < len(starts)).cumsum()])
        ended = bounds[1:] - started[bounds[1:]]
        sums = np.where(started[firsts] == ended, self.lows.sums[ended], estimate)
        return knots, np.minimum(sums, self.total)


def _span(start: Integers, end: Integers) -> Floats:
    return (end - start).view(np.uint64).astype(np.float64)  # across zero, a span can pass the largest int64


def _precise_sums(values: Floats) -> Floats:
    """Running sums with each rounding error added back (Knuth's two-sum), as densities differ by up to 2⁶⁴ times."""
    sums = values.cumsum()
    added = sums[1:] - sums[:-1]
    sums[1:] += ((sums[:-1] - (sums[1:] - added)) + (values[1:] - added)).cumsum()
    return sums
