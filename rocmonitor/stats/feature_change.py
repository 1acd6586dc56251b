"""How one feature differs from the reference, and how far that moves the scores."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from rocmonitor.stats.arrays import Flags, Floats, Integers, union
from rocmonitor.stats.features import (
    FEWEST_TO_JUDGE,
    FEWEST_TO_NAME,
    FIRST_TEXT,
    MISSING,
    OTHER,
    TRUTH_KEYS,
    FeatureCounts,
    are_mostly_distinct,
    is_sampled,
    is_text,
    numbers_of,
    widened,
)
from rocmonitor.stats.profile import DECILES, stability_index

FEW_VALUES = 20  # so many numbers, or the commonest texts, are each a band
FINE_SHARES = np.array([0.002, 0.01, 0.03, *DECILES, 0.97, 0.99, 0.998])
PRIOR_ROWS = 10  # with the mean score, which steady the mean of a band with few rows
SLACK_FACTOR = 5  # a text is held against the other side only if what may have been pooled of it is so much less
BEYOND_CHANCE = 1.5  # between the square roots of two counts, which is three standard errors
LARGE_SHARE = 0.2
NEW = OTHER + 1  # the band of the new values that have none of their own
BEFORE, AFTER = 0, 1


class FeatureChange:
    """The cells of the reference and of later rows, side by side. Arrays have a row for each of the two."""

    def __init__(self, before: FeatureCounts, after: FeatureCounts) -> None:
        self.sides, self.shift = (before, after), max(before.shift, after.shift)
        self._level = max(before.level, after.level)
        self._truths = {**before.truths, **after.truths} if before.is_boolean else {}
        self._common_texts = union(*map(self._texts_beyond_slack, self.sides))
        self.keys: Integers = union(*map(self._cells_of, self.sides))
        self.counts = np.array([self.aligned(side, side.counts) for side in self.sides])
        self.rows = self.counts.sum(axis=1)
        self.shares = self.counts / self.rows[:, None]
        self.is_number = self.keys < FIRST_TEXT
        self.has_few_numbers = not self.shift and np.count_nonzero(self.is_number) <= FEW_VALUES

    def aligned(self, side: FeatureCounts, values: Floats | Integers) -> Floats:
        """Add up a value for each cell of a `side`, or of a part of one, in the cells of both."""
        places = self.keys.searchsorted(self._cells_of(side))
        return np.bincount(np.minimum(places, len(self.keys) - 1), values, len(self.keys)).astype(float)

    def _cells_of(self, side: FeatureCounts) -> Integers:
        """The key of each of a side's cells among those of both. A text that either may have pooled joins the pool."""
        keys = side.keys.copy()
        for key, truth in self._truths.items():
            keys[side.keys == key] = TRUTH_KEYS[truth]
        if self._level:
            keys[is_text(keys) & ~is_sampled(keys, self._level) & ~np.isin(keys, self._common_texts)] = OTHER
        return widened(keys, self.shift)

    def _texts_beyond_slack(self, side: FeatureCounts) -> Integers:
        slack = side.counts.sum() * max(each.slack / each.counts.sum() for each in self.sides)
        least = max((np.sqrt(SLACK_FACTOR * slack) + BEYOND_CHANCE) ** 2, FEWEST_TO_NAME)
        return side.keys[is_text(side.keys) & (side.counts >= least)]

    @cached_property
    def names(self) -> dict[int, str]:
        """The texts that may be shown, by the keys of their cells."""
        if self.is_private:
            return {}
        names = {**self.sides[BEFORE].names, **self.sides[AFTER].names}
        return names | {int(TRUTH_KEYS[self._truths[key]]): name for key, name in names.items() if key in self._truths}

    @cached_property
    def is_private(self) -> bool:
        """Whether the values are mostly distinct on either side, so that one may identify someone."""
        return any(are_mostly_distinct([side]) for side in self.sides)

    @cached_property
    def is_whole(self) -> bool:
        """Whether each cell of numbers can hold a whole one, as it does if all the values are whole."""
        keys = self.keys[self.is_number]
        return bool((np.ceil(numbers_of(keys)) <= numbers_of(keys + 2**self.shift - 1)).all())

    @cached_property
    def single_numbers(self) -> dict[int, int]:
        """For each wide cell in which one number has nearly all the rows of a side, that number's key."""
        found = {}
        for side in (BEFORE, AFTER) if self.shift else ():
            for key, rows in self.sides[side].common_numbers.items():
                cell = int(self.keys.searchsorted(key >> self.shift << self.shift))
                if rows >= FEWEST_TO_NAME and rows / self.rows[side] >= 0.9 * self.shares[:, cell].max():
                    found[cell] = key
        return found

    @cached_property
    def bands(self) -> Integers:
        """Each cell's band: a decile of the reference's numbers, a common value, the other texts, or missing."""
        return self._banded([self._cuts(BEFORE, DECILES)])

    @cached_property
    def band_shares(self) -> Floats:
        """The share of each side's rows in each of the `bands`."""
        return np.array([np.bincount(self.bands, shares) for shares in self.shares])

    @cached_property
    def psi(self) -> float:
        """The population stability index over the `bands`. An empty one gets half a row."""
        before, after = np.where(self.band_shares > 0, self.band_shares, 0.5 / self.rows[:, None])
        return float(stability_index(after, before))

    @cached_property
    def beyond(self) -> tuple[Flags, Flags]:
        """The cells of numbers under all of the reference's, and those over them."""
        seen = self.keys[self.is_number & (self.counts[BEFORE] > 0)]
        if not len(seen):
            return np.zeros_like(self.is_number), np.zeros_like(self.is_number)
        return self.keys < seen[0], self.is_number & (self.keys > seen[-1])

    @cached_property
    def is_new(self) -> Flags:
        """The values that the reference lacks, unless its own rare values show that so many are to be expected.

        The share of rows that bring an unseen value is about that of the values seen once (Good, 1953).
        """
        before, after = self.counts
        is_absent = (before == 0) & (after > 0)
        is_common = (np.sqrt(self.shares[AFTER] * self.rows[BEFORE]) > 2 * BEYOND_CHANCE) & (after >= FEWEST_TO_NAME)
        found = np.zeros_like(is_absent)
        for kind in (is_text(self.keys), self.is_number & (not self.shift)):
            expected = np.count_nonzero(kind & (before == 1)) * self.rows[AFTER] / self.rows[BEFORE]
            rare_rows = after[kind & is_absent & ~is_common].sum()
            are_many = not expected or np.sqrt(rare_rows) > np.sqrt(2 * expected) + BEYOND_CHANCE
            found |= kind & is_absent & (is_common | are_many)
        return np.asarray(found)

    @property
    def new_share(self) -> float:
        """The share of the later rows whose value is new. Of the pooled texts, as many are new as of the sample."""
        shares = self.shares[AFTER]
        sample = is_sampled(self.keys, self._level) & ~np.isin(self.keys, self._common_texts)
        in_pool = shares[self.keys == OTHER].sum() * shares[sample & self.is_new].sum() / (shares[sample].sum() or 1)
        return float(shares[self.is_new].sum() + in_pool)

    @cached_property
    def is_turnover(self) -> bool:
        """Whether the new values are many and each rare, as when merchants come and go. A fault brings few, or all."""
        shares = self.shares[AFTER, self.is_new]
        return bool(2 * shares.max(initial=0) < shares.sum() and self.new_share < LARGE_SHARE)

    def share_of(self, cells: Flags) -> tuple[float, float]:
        """The share of each side's rows in some `cells`."""
        before, after = self.shares[:, cells].sum(axis=1).tolist()
        return before, after

    @property
    def missing_shares(self) -> tuple[float, float]:
        """The share of each side's rows that have no value."""
        return self.share_of(self.keys == MISSING)

    def quartiles(self, side: int) -> list[float]:
        """About the lower and the upper quartile of a side's numbers. Empty if it has none."""
        cells = self.sides[side]
        is_number = cells.keys < FIRST_TEXT
        if not is_number.any():
            return []
        keys, counts = cells.keys[is_number], cells.counts[is_number]
        edges = numbers_of(np.stack([keys, keys + 2**cells.shift - 1], axis=1).ravel())
        below = np.stack([counts.cumsum() - counts, counts.cumsum()], axis=1).ravel() / counts.sum()
        return list(np.interp([0.25, 0.75], below, np.nan_to_num(edges)).tolist())

    @cached_property
    def fine_bands(self) -> Integers:
        """Bands that follow both sides' numbers far into their tails, and that end where the reference's do."""
        ends = [np.flatnonzero(np.diff(cells)) + 1 for cells in self.beyond]
        return self._banded([self._cuts(BEFORE, FINE_SHARES), self._cuts(AFTER, FINE_SHARES), *ends])

    def _cuts(self, side: int, shares: Floats) -> Integers:
        running = np.append(0, self.counts[side, self.is_number].cumsum())
        nearest = np.abs(running[:, None] - shares * running[-1]).argmin(axis=0)
        return np.asarray(nearest[running[nearest] < running[-1]])

    def _banded(self, cuts: Sequence[Integers]) -> Integers:
        """A value that fills a decile has a band of its own, or what lay beside a constant would pass for it."""
        places = np.arange(len(self.keys))
        filled = places[((self.shares >= DECILES[0]) & (self.counts >= FEWEST_TO_JUDGE)).any(axis=0)]
        edges = np.unique(np.concatenate([*cuts, filled, filled + 1]))
        bands = places.copy() if self.has_few_numbers else edges.searchsorted(places, "right")
        bands[~self.is_number] = OTHER
        if not self.is_turnover:
            has_place = np.logical_or(*self.beyond) | (self.is_number & self.has_few_numbers)
            bands[self.is_new & ~has_place] = NEW
        texts = self._banded_texts
        bands[texts], bands[self.keys == MISSING] = self.keys[texts], MISSING
        return np.asarray(np.unique(bands, return_inverse=True)[1])

    @cached_property
    def _banded_texts(self) -> Integers:
        """The commonest texts of both sides together. One side's commonest would be those that chance has raised."""
        texts = np.flatnonzero(is_text(self.keys))
        rows, shares = self.counts[:, texts].sum(axis=0), self.shares[:, texts]
        has_risen = np.diff(np.sqrt(shares), axis=0)[0] > 2 * BEYOND_CHANCE * np.sqrt((1 / self.rows).sum())
        ranked = np.lexsort([rows, has_risen])[-FEW_VALUES:]
        return texts[ranked if len(texts) <= FEW_VALUES else ranked[rows[ranked] >= FEWEST_TO_NAME]]


class ScoreEffect:
    """What a feature adds to the score, band by band, and how the spread of that has changed.

    Each band's mean score is fitted from both sides at once, with one offset for whatever else moved the later scores.
    All figures are in standard deviations of the reference's scores, which are `spread` wide.
    """

    def __init__(self, change: FeatureChange, spread: float) -> None:
        self._change, bands = change, change.fine_bands
        self.counts = counts = np.array([np.bincount(bands, row) for row in change.counts])
        sums = np.array([np.bincount(bands, change.aligned(side, side.score_sums)) for side in change.sides]) / spread
        sums -= counts * sums[BEFORE].sum() / change.rows[BEFORE]
        means, overlap = sums / np.maximum(counts, 1), counts.prod(axis=0) / counts.sum(axis=0)
        offset = overlap @ (means[AFTER] - means[BEFORE]) / (overlap.sum() + PRIOR_ROWS)
        self.curve = (sums.sum(axis=0) - offset * counts[AFTER]) / (counts.sum(axis=0) + PRIOR_ROWS)
        self._shares = counts / change.rows[:, None]
        self.move = float(np.diff(self._shares @ self.curve)[0])  # of the mean of what it adds
        self.widening = float(np.diff(self._variance(self._shares))[0])  # of the variance of that
        self.score_move = float(sums[AFTER].sum() / change.rows[AFTER])
        # The correlation ratio, less what chance gives it. A broken feature may bear more now than it ever did.
        between = (sums * means).sum(axis=1) - sums.sum(axis=1) ** 2 / change.rows - np.count_nonzero(counts, axis=1)
        self.bearings: Floats = np.sqrt(np.maximum(between, 0) / change.rows)

    def weigh(self, periods: Sequence[FeatureCounts], length: int) -> float:
        """The effect beyond what any `length` of the reference's `periods` show, so that a weekend is no cause."""
        move, reshaping = self._distance(self._shares[AFTER])
        # A move counts as far as the scores did move so. A mere companion of the true cause foretells a wrong one.
        confirmed = max(abs(self.score_move) - abs(self.score_move - move), 0)
        effect = float(np.hypot(min(confirmed, 3 * self.bearings.max()), reshaping))
        if len(periods) < 2:
            return effect
        each = [self._in_bands(period) for period in periods]
        length = min(length, len(each) // 2)
        stretches = np.add.reduceat(each, np.arange(0, len(each), length))
        stretches /= stretches.sum(axis=1, keepdims=True)
        usual = np.quantile([np.hypot(*self._distance(shares)) for shares in stretches], 0.9)
        return float(np.sqrt(max(effect**2 - usual**2, 0)))

    def variance_within(self, periods: Sequence[FeatureCounts]) -> float:
        """The variance of what the feature adds to the scores of one period, which is what can rank its rows."""
        counts = np.array([self._in_bands(period) for period in periods])
        rows = counts.sum(axis=1)
        return float(np.average(self._variance(counts / rows[:, None]), weights=rows))

    def _variance(self, shares: Floats) -> Floats:
        return np.asarray(shares @ self.curve**2 - (shares @ self.curve) ** 2)

    def _in_bands(self, period: FeatureCounts) -> Floats:
        return np.asarray(np.bincount(self._change.fine_bands, self._change.aligned(period, period.counts)), float)

    def _distance(self, shares: Floats) -> tuple[float, float]:
        """How far these `shares` move the mean of what the feature adds, and how far they change its spread besides.

        The whole is Hellinger's distance, with each band weighed by what it adds. So a few rows count for much where
        there were none, and for little where there were many.
        """
        usual = self._shares[BEFORE]
        move = float((shares - usual) @ self.curve)
        whole = (np.sqrt(shares) - np.sqrt(usual)) ** 2 @ self.curve**2
        return move, float(np.sqrt(max(whole - move**2, 0)))
