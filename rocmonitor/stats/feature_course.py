"""One feature period by period: when it moved, and whether it broke.

Weather, seasons and large bookings move a feature far from its reference too. What tells a break from those is the
feature's own past: a break gives many rows one kind of value, well beyond what any earlier stretch as long has shown.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rocmonitor.stats.arrays import Flags, Floats
from rocmonitor.stats.feature_change import AFTER, BEFORE, FeatureChange
from rocmonitor.stats.features import MISSING, OTHER, FeatureCounts, numbers_of
from rocmonitor.stats.means import Sums, arcsine
from rocmonitor.stats.profile import stability_index

SURELY = 4  # standard errors, as many features and segments are tried
WEEK = 7  # periods: what has lasted so long is held against what lasted as long, however much longer it goes on
RECENT = 2 * WEEK  # the periods that say what was usual just before a change
OTHER_UNITS = 3  # times the largest usual size of a number, or that part of the smallest
STUCK_FACTOR, NEARLY_ALL = 5, 0.99  # a stuck value is so many times as common as it was, or fills that many rows


class Break(NamedTuple):
    """How a feature broke."""

    began: int
    share: float  # of the rows to explain
    pull: float  # how far those rows' scores lie from their period's mean, times the rise in the root of their share
    is_missing: bool


class FeatureCourse:
    """The periods of a `reference`, and some `later` ones by their numbers. Arrays have a row for each, in that order.

    The later periods from `first` on are to be explained. Those before show what is usual, and when a change began.
    """

    def __init__(self, reference: Sequence[FeatureCounts], later: Mapping[int, FeatureCounts], first: int) -> None:
        self._change = change = FeatureChange(FeatureCounts.merge(reference), FeatureCounts.merge([*later.values()]))
        self._each = [*reference, *later.values()]
        self._counts = np.array([change.aligned(each, each.counts) for each in self._each])
        self._rows = self._counts.sum(axis=1)
        self._shares = self._counts / self._rows[:, None]
        self._periods, self._start = list(later), len(reference)
        self._first = min(self._start + int(np.searchsorted(self._periods, first)), len(self._rows) - 1)

    @property
    def psi(self) -> dict[int, float]:
        """Each later period's PSI, less what chance gives so few rows."""
        change, rows = self._change, self._rows[self._start :, None]
        counts = np.array([np.bincount(change.bands, each) for each in self._counts[self._start :]])
        usual = np.where(change.band_shares[BEFORE] > 0, change.band_shares[BEFORE], 0.5 / change.rows[BEFORE])
        shares = np.where(counts > 0, counts / rows, np.minimum(0.5 / rows, usual))
        by_chance = (len(usual) - 1) * (1 / rows[:, 0] + 1 / change.rows[BEFORE])
        return dict(zip(self._periods, (stability_index(shares, usual) - by_chance).clip(0).tolist(), strict=True))

    @cached_property
    def began(self) -> int:
        """The period in which it broke, or else that from which its rows lean most surely the way they do now."""
        if self.broken:
            return self.broken.began
        change = self._change
        now = np.bincount(change.fine_bands, self._counts[self._first :].sum(axis=0))
        usual = np.bincount(change.fine_bands, change.shares[BEFORE])
        has_grown = (now / now.sum() > usual)[change.fine_bands]
        start, _ = self._surest_stretch(has_grown, self._start)
        return self._periods[start - self._start]

    @cached_property
    def broken(self) -> Break | None:
        """The largest break that began in the periods to explain, or so shortly before that it may be their cause."""
        earliest = max(self._start, self._first - max(len(self._rows) - self._first, WEEK))
        found = [self._break_of(cells, earliest, is_value=False) for cells in self._alien_cells(earliest)]
        found += [self._break_of(cells, earliest, is_value=True) for cells in self._risen_values(earliest)]
        return max(filter(None, found), key=lambda each: each.share, default=None)

    def _alien_cells(self, earliest: int) -> Iterator[Flags]:
        """The missing values, and the numbers that are far larger or far smaller than they were."""
        change = self._change
        yield change.keys == MISSING
        sizes = np.abs(numbers_of(np.where(change.is_number, change.keys, 0)))
        lately = self._counts[max(self._start, earliest - RECENT) : earliest].sum(axis=0)
        usual = (change.counts[BEFORE] + lately) * (sizes > 0)
        if usual.any():
            order = sizes.argsort()
            running = usual[order].cumsum() / usual.sum()
            smallest, largest = sizes[order][running.searchsorted([1 - NEARLY_ALL, NEARLY_ALL])]
            yield sizes > OTHER_UNITS * largest
            yield (sizes > 0) & (sizes < smallest / OTHER_UNITS)

    def _risen_values(self, earliest: int) -> Iterator[Flags]:
        """The codes that the reference lacks, and the one value that has gained most."""
        change = self._change
        yield change.is_new & (~change.is_number | change.has_few_numbers)
        gains = self._shares[self._first :].mean(axis=0) - self._shares[:earliest].mean(axis=0)
        yield np.arange(len(gains)) == np.where(change.keys < OTHER, gains, -1).argmax()

    def _surest_stretch(self, cells: Flags, earliest: int) -> tuple[int, int]:
        """The rows over which some `cells` have most surely had more than their share of the reference.

        It reaches into the periods to explain, and one that is over before their end has lasted for a week.
        """
        count = len(self._rows)
        excess = arcsine(self._shares[:, cells].sum(axis=1)) - arcsine(self._change.share_of(cells)[BEFORE])
        starts, stops = np.arange(earliest, count)[:, None], np.arange(self._first + 1, count + 1)
        sureness = Sums(excess * self._rows)(starts, stops) / np.sqrt(Sums(self._rows)(starts, stops).clip(1))
        sureness[stops - starts < np.where(stops == count, 1, WEEK)] = -np.inf
        start, stop = np.unravel_index(sureness.argmax(), sureness.shape)
        return int(starts[start, 0]), int(stops[stop])

    def _break_of(self, cells: Flags, earliest: int, *, is_value: bool) -> Break | None:
        if not self._change.counts[AFTER, cells].any():
            return None
        start, stop = self._surest_stretch(cells, earliest)
        shares, rows = self._shares[:, cells].sum(axis=1), self._rows[start:stop]
        usual, now = self._change.share_of(cells)[BEFORE], float(np.average(shares[start:stop], weights=rows))
        excess = arcsine(shares) - arcsine(usual)
        if arcsine(now) - arcsine(usual) < SURELY * np.sqrt(0.25 / rows.sum() + 0.25 / self._change.rows[BEFORE]):
            return None
        if is_value and not self._has_taken_over(cells, start, stop):
            return None
        # An earlier break of all the rows is no habit of the feature, unless it was in the reference or just now.
        length, is_habit = min(stop - start, WEEK), shares[:start] < NEARLY_ALL
        is_habit[: self._start] = is_habit[-RECENT:] = True
        record = _record(excess[:start][is_habit], length)
        if is_value:  # where single values come in lumps, as a group's bookings do, a lump of another is no news
            lumps = arcsine(self._shares[:start][is_habit]) - arcsine(self._change.shares[BEFORE])
            record = max(record, _record(lumps[:, self._change.keys < OTHER], length))
        # Twice the record, or halfway from it to all the rows.
        needed = record + min(record, abs(np.pi / 2 - float(arcsine(usual)) - record) / 2)
        if np.quantile(excess[start:stop], 0.5, method="lower") <= needed:
            return None
        sums = np.array([self._change.aligned(each, each.score_sums) for each in self._each[start:stop]])
        gap = (sums[:, cells].sum() - shares[start:stop] @ sums.sum(axis=1)) / (now * rows.sum())
        lasted = self._rows[max(start, self._first) : stop].sum() / self._rows[self._first :].sum()
        pull = abs(gap) * (np.sqrt(now) - np.sqrt(usual)) * np.sqrt(lasted)
        is_missing = bool(self._change.keys[cells][0] == MISSING)
        return Break(self._periods[start - self._start], float((now - usual) * lasted), float(pull), is_missing)

    def _has_taken_over(self, cells: Flags, start: int, stop: int) -> bool:
        """Whether these values alone have gained, at the cost of all others. A drift lifts their neighbours too."""
        change, counts = self._change, self._counts[start:stop].sum(axis=0)
        usual, now = change.share_of(cells)[BEFORE], counts[cells].sum() / counts.sum()
        gains = np.bincount(change.bands, (counts / counts.sum() - change.shares[BEFORE]) * ~cells)
        return bool(now >= min(STUCK_FACTOR * usual, NEARLY_ALL) and now - usual > gains.clip(0).sum())


def _record(excess: Floats, length: int) -> float:
    """The most that was reached in most of `length` periods in a row, in any column."""
    stretches = sliding_window_view(excess, min(length, len(excess)), axis=0)
    return float(np.quantile(stretches, 0.5, axis=-1, method="lower").max(initial=0))
