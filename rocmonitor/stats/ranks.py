"""How much of a histogram's weight lies above a score: exact where the bins tell, else estimated."""

import numpy as np
from numpy.typing import NDArray

from rocmonitor.stats.arrays import Floats, sums_from
from rocmonitor.stats.bins import Bins


class Steps:
    """Weights that stand at single scores."""

    def __init__(self, scores: Floats, weights: Floats) -> None:
        order = scores.argsort(kind="stable")
        self.scores, self.sums = scores[order], sums_from(weights[order])

    def at_least(self, scores: Floats) -> Floats:
        return self.sums[self.scores.searchsorted(scores)]

    def above(self, scores: Floats) -> Floats:
        """A tie counts half."""
        return (self.at_least(scores) + self.sums[self.scores.searchsorted(scores, "right")]) / 2


class Ranks:
    def __init__(self, bins: Bins) -> None:
        mass, wide = bins.mass, bins.low != bins.high
        self.exact = not wide.any()
        self._points = Steps(bins.low[~wide], mass[~wide])
        self.total = float(self._points.sums[0])
        if not self.exact:
            self._lows, self._highs = Steps(bins.low[wide], mass[wide]), Steps(bins.high[wide], mass[wide])
            self._middles = Steps(bins.middle[wide], mass[wide])
            self.total += float(self._highs.sums[0])

    def at_least(self, scores: Floats) -> Floats:
        return self._points.at_least(scores) + self._spread(scores)

    def above(self, scores: Floats) -> Floats:
        """A tie counts half."""
        return self._points.above(scores) + self._spread(scores)

    def surely_above(self, scores: Floats) -> Floats:
        return self._points.above(scores) + (0.0 if self.exact else self._lows.above(scores))

    def possibly_above(self, scores: Floats) -> Floats:
        return self._points.above(scores) + (0.0 if self.exact else self._highs.above(scores))

    def is_exact_at(self, scores: Floats) -> NDArray[np.bool_]:
        if self.exact:
            return np.ones(len(scores), dtype=bool)
        return np.equal(self._lows.scores.searchsorted(scores), self._highs.scores.searchsorted(scores))

    def _spread(self, scores: Floats) -> Floats | float:
        if self.exact:
            return 0.0
        sums = self._middles.sums
        guess = np.interp(scores, self._middles.scores, (sums[:-1] + sums[1:]) / 2, sums[0], 0.0)
        return np.fmin(np.fmax(guess, self._lows.at_least(scores)), self._highs.at_least(scores))
