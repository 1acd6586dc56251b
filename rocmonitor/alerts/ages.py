"""Periods whose labels are still coming, held against others as they stood at the same label age.

A positive's placement is the share of the rows not yet known to be positive that it outscores. An age table has a row
for each class of ages, with the positives that became known in it: their number, the sums of their placements and of
the squares. The mean placement is about the AUC. The same two sums follow with the top of the placements levelled, and
then with the placements taken among all rows, which does not depend on when the other positives became known. The
first class also holds the number of all rows.

A worse model is taken to tilt the placements: it lowers the mean of any group of positives by the tilt times the
group's variance. So early positives, whose placements are all near 1, say little, and the tilt of those that are known
gives the fall of the final AUC.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np

from rocmonitor.stats import Counters, Histogram
from rocmonitor.stats.arrays import Flags, Floats, Integers, weight_below
from rocmonitor.stats.means import TINY, Sums, variance_between

# The oldest age of each class, in periods: each of the first 20, and then about a tenth more each time.
AGES = np.unique(np.concatenate([np.arange(20), np.round(20 * 1.1 ** np.arange(130))]).astype(np.int64))
COUNT, _, _, _, _, _, _, ROWS = COLUMNS = range(8)
PLAIN, LEVELLED, AMONG_ALL = [0, 1, 2], [0, 3, 4], [0, 5, 6]
TOP = 0.1  # levelled placements make no difference within this share of the rows, which analysts may review at once
STALLED = 0.25  # of the usual first labels
REGULAR = 3  # positives of one class in the median period, so that their absence tells of a stall


def age_table(counters: Counters, higher_is: str) -> Floats:
    """Work out a period's age table, up to the last class in which a positive came. The ages must be known.

    Placements are taken within a version, so the tables of versions add up.
    """
    tables = [_age_table(own, higher_is) for own in counters.versions.values()]
    total: Floats = np.zeros((max(map(len, tables)), len(COLUMNS)))
    for table in tables:
        total[: len(table)] += table
    return total


def _age_table(counters: Counters, higher_is: str) -> Floats:
    positives = counters.positives
    if not positives.weight:
        return np.array([[0.0] * ROWS + [counters.scores.effective_count]])
    late = counters.late_positives
    classes = np.minimum(AGES.searchsorted(late["age"]), len(AGES) - 1)
    scores, places = np.unique(np.concatenate([late["score"], positives.bins.middles]), return_inverse=True)
    arrived = np.zeros((classes.max(initial=0) + 1, len(scores)))
    np.add.at(arrived, (classes, places[: len(late)]), late["weight"])
    if positives.count - late["count"].sum() > 0.5:  # the others were known within the period itself
        arrived[0] = np.bincount(places[len(late) :], positives.bins.mass, len(scores)) - arrived.sum(axis=0)

    rows = [part for part in (*counters.histograms, counters.barred) if part and part.count]  # merging would be slow
    known, weight = arrived.cumsum(axis=0), sum(part.weight for part in rows)
    others = np.maximum(weight - known.sum(axis=1), TINY * weight)
    classes, places = arrived.nonzero()
    below = np.sum([rows_below(part, scores) for part in rows], axis=0)[places]
    placements = np.clip((below - weight_below(known)[classes, places]) / others[classes], 0, 1)
    among_all = below / weight
    if higher_is == "negative":
        placements, among_all = 1 - placements, 1 - among_all
    table = np.zeros((len(arrived), len(COLUMNS)))
    np.add.at(table[:, :ROWS], classes, arrived[classes, places, None] * table_entries(placements, among_all))
    table[0, ROWS] = weight
    return table * float(positives.effective_count / positives.weight)


def rows_below(rows: Histogram, scores: Floats) -> Floats:
    """The weight of the rows under each score, where those at the score itself count half."""
    return rows.weight - (rows.ranks.at_least(scores) + rows.ranks.at_least(np.nextafter(scores, np.inf))) / 2


def table_entries(placements: Floats, among_all: Floats) -> Floats:
    """What a positive with each of these placements adds to an age table."""
    levelled = np.minimum(placements + TOP, 1)
    sums = [values**power for values in (placements, levelled, among_all) for power in (1, 2)]
    return np.stack([np.ones_like(placements), *sums], axis=-1)


class Tilt(NamedTuple):
    """How far some positives' placements lie under those of a reference."""

    shortfall: Floats  # summed over the positives
    variance: Floats  # of that sum, if nothing has changed
    third_moment: Floats
    information: Floats  # the shortfall that a tilt of 1 would cause
    positives: Floats

    def less(self, fall: Floats) -> "Tilt":
        """The same, once so much of the mean placement's `fall` is put down to something else."""
        return self._replace(shortfall=self.shortfall - fall * self.positives)

    @property
    def size(self) -> Floats:
        """The tilt itself. It is 0 where nothing is known."""
        return np.asarray(self.shortfall / np.where(self.information > TINY, self.information, np.inf))

    @property
    def size_variance(self) -> Floats:
        """The sampling variance of the tilt."""
        return np.asarray(np.maximum(self.variance, TINY) / np.maximum(self.information, TINY) ** 2)

    def sureness(self, variance_between_periods: Floats) -> Floats:
        """The tilt in standard errors. A few low placements are less rare than a normal law has it, so their weight is
        lessened as in Wilson and Hilferty's approximation."""
        variance = np.maximum(self.variance, TINY)
        skew = np.clip(self.third_moment / variance**1.5, 1e-3, 4)
        plain = self.shortfall / np.sqrt(variance + variance_between_periods * self.information**2)
        return np.where(plain > 0, 6 / skew * (np.cbrt(1 + skew * plain / 2) - 1), plain)


class Level(NamedTuple):
    """A reference's placements at some ages."""

    positives: Floats
    mean: Floats
    variance: Floats  # between positives
    between_periods: Floats


@dataclass(frozen=True)
class AgeTables:
    """The age tables of some periods of one segment, in order."""

    periods: Integers
    tables: Floats  # by period, class and column

    @staticmethod
    def from_bytes(periods: Sequence[int], packed: Sequence[bytes], classes: int) -> "AgeTables":
        """Read stored tables, each of which has at most so many `classes`."""
        padded = b"".join(table.ljust(8 * len(COLUMNS) * classes, b"\0") for table in packed)
        return AgeTables(np.array(periods, np.int64), np.frombuffer(padded, "<f8").reshape(-1, classes, len(COLUMNS)))

    def __len__(self) -> int:
        return len(self.periods)

    def __add__(self, later: "AgeTables") -> "AgeTables":
        return AgeTables(np.concatenate([self.periods, later.periods]), np.concatenate([self.tables, later.tables]))

    def __getitem__(self, rows: Any) -> "AgeTables":
        return AgeTables(self.periods[rows], self.tables[rows])

    def within(self, first: int, stop: int) -> "AgeTables":
        """Those of the periods from `first` up to, but not including, `stop`."""
        return self[slice(*self.periods.searchsorted([first, stop]))]

    def class_at(self, ages: Integers) -> Integers:
        """The last class that is complete at each of these ages. It is -1 for a period that has not ended."""
        return AGES[: self.tables.shape[1]].searchsorted(ages, side="right") - 1

    @cached_property
    def cumulative(self) -> Floats:
        """Each period as it stood at the end of each class."""
        return self.tables.cumsum(axis=1)

    @property
    def row_count(self) -> float:
        """The rows of all these periods."""
        return max(float(self.tables[:, 0, ROWS].sum()), TINY)

    def missed_first_labels(self, usual: "AgeTables") -> tuple[Flags, int]:
        """Flag the periods that lacked most of the first labels which are `usual`, and give the class of those."""
        is_regular = np.median(usual.tables[..., COUNT], axis=0) >= REGULAR
        first = int(is_regular.argmax())
        expected = self.tables[:, 0, ROWS] * usual.cumulative[:, first, COUNT].sum() / usual.row_count
        return is_regular.any() & (self.cumulative[:, first, COUNT] < STALLED * expected), first

    def without_stalls(self, usual: "AgeTables") -> "AgeTables":
        """These tables, without what came later for the periods that missed their first labels.

        Once a stalled feed catches up, the reviews of the first day would pass for chargebacks with very high scores.
        """
        missed, first = self.missed_first_labels(usual)
        if not missed.any():
            return self
        tables = self.tables.copy()
        tables[missed, first + 1 :] = 0
        return AgeTables(self.periods, tables)

    def lost_labels(self, usual: "AgeTables") -> Integers:
        """The periods that missed their first labels and did not get them later, as when a feed was dead."""
        expected = self.tables[:, 0, ROWS] * usual.level.positives[-1] / usual.row_count
        is_short = self.cumulative[:, -1, COUNT] < (1 - STALLED) * expected
        return self.periods.compress(self.missed_first_labels(usual)[0] & is_short)

    @cached_property
    def level(self) -> Level:
        """These periods together, as they stood at the end of each class."""
        positives, mean, squares = _moments(_columns(self.cumulative[..., PLAIN].sum(axis=0)))
        variance = squares / np.maximum(positives - 1, 1)
        each_count, each_mean, _ = _moments(_columns(self.cumulative[..., PLAIN]))
        between = [
            variance_between(means[counts > 0], (spread + TINY) / counts[counts > 0])
            for counts, means, spread in zip(each_count.T, each_mean.T, variance, strict=True)
        ]
        return Level(positives, mean, variance, np.array(between))

    def known_by(self, firsts: Integers, lasts: Integers, now: Integers | int) -> "Known":
        """The periods from each of `firsts` to its partner in `lasts`, as they stood at the end of the period `now`."""
        firsts, lasts, now = (each[..., None] for each in np.broadcast_arrays(firsts, lasts, now))
        classes = np.arange(self.tables.shape[1])
        starts = self.periods.searchsorted(firsts)
        # These are the ends of the rows that have been through each class, and through the one after it.
        stops = np.maximum(self.periods.searchsorted(np.minimum(now - AGES[classes], lasts), side="right"), starts)
        older = np.concatenate([stops[..., 1:], starts], axis=-1)
        return Known(
            so_far=cache(lambda column: self._sums_so_far(column).of_each_column(older, stops)),
            arrived=cache(lambda column: self._sums_arrived(column).of_each_column(starts, stops)),
        )

    def first(self, counts: Integers | int) -> "Known":
        """The first so many periods together, at every age."""
        return Known(
            so_far=cache(lambda column: self._sums_so_far(column).before(counts)),
            arrived=cache(lambda column: self._sums_arrived(column).before(counts)),
        )

    @cached_property
    def _sums_so_far(self) -> Callable[[int], Sums]:
        return _sums_by_column(self.cumulative)

    @cached_property
    def _sums_arrived(self) -> Callable[[int], Sums]:
        return _sums_by_column(self.tables)


def _sums_by_column(tables: Floats) -> Callable[[int], Sums]:
    return cache(lambda column: Sums(tables[..., column]))


class Known(NamedTuple):
    """Sums of the age tables of some stretches of periods, by class. A column is summed only if it is asked for."""

    so_far: Callable[[int], Floats]  # each period in the class that it has reached, with all its positives until then
    arrived: Callable[[int], Floats]  # each positive in the class in which it came

    def tilts(self, usual: "Known", same_age: list[int], same_arrival: list[int]) -> tuple[Tilt, Tilt]:
        """Compare with older periods in two ways, each by the placements in the given columns.

        The first holds each period's positives so far against the `usual` ones at the same age. The second holds each
        positive against those that became known at the same age.
        """
        return (
            _against_same_age(_compared(map(self.so_far, same_age), map(usual.so_far, same_age))),
            _against_same_arrival(_compared(map(self.arrived, same_arrival), map(usual.arrived, same_arrival))),
        )

    def fall_by_share(self, usual: "Known", usual_share: Floats | float, auc: Floats | float) -> Floats:
        """How far a greater share of positives lowers their placements, as it puts more of them among the others."""
        rates = usual.so_far(COUNT) / np.maximum(usual.so_far(ROWS), TINY)
        expected = np.vecdot(self.so_far(ROWS), rates)
        growth = self.so_far(COUNT).sum(axis=-1) / np.maximum(expected, 1) - 1
        return np.asarray(growth * usual_share * (auc - 0.5))


def tilt_between(sums: Floats, others: Floats) -> Tilt:
    """How far some positives lie under `others`, within like groups. Both have the three sums of each group."""
    return _against_same_arrival(_compared(_columns(sums), _columns(others)))


def _columns(sums: Floats) -> Floats:
    return np.moveaxis(sums, -1, 0)


def _moments(sums: Iterable[Floats]) -> tuple[Floats, Floats, Floats]:
    """The count, the mean and the sum of squared deviations. A class in which more labels went than came has none."""
    count, total, squares = sums
    count = np.where(count > 1e-6, count, 0.0)
    mean = np.clip(total / np.maximum(count, TINY), 0, 1)
    return count, mean, np.clip(squares - count * mean**2, 0, count * mean * (1 - mean))


class _Classes(NamedTuple):
    """Some positives beside the reference's, with a column for each class."""

    positives: Floats
    usual_positives: Floats
    fall: Floats  # of the mean
    usual_variance: Floats
    variance: Floats  # of both samples together, as in a permutation test
    third_moment: Floats  # of a beta law with that variance


def _compared(sums: Iterable[Floats], reference: Iterable[Floats]) -> _Classes:
    (count, mean, squares), (usual_count, usual_mean, usual_squares) = _moments(sums), _moments(reference)
    count, usual_count = np.where(usual_count > 0, count, 0.0), np.maximum(usual_count, TINY)
    total, fall = count + usual_count, usual_mean - mean
    variance = (squares + usual_squares + count * usual_count / total * fall**2) / np.maximum(total - 1, 1)
    centre = usual_mean - fall * count / total
    third_moment = 2 * variance**2 * (2 * centre - 1) / (centre * (1 - centre) + variance + TINY)
    return _Classes(count, usual_count, fall, usual_squares / np.maximum(usual_count - 1, 1), variance, third_moment)


def _against_same_age(classes: _Classes) -> Tilt:
    count, usual_count, fall, usual_variance, variance, third_moment = classes
    of_reference = np.vecdot(count, np.sqrt(variance / usual_count)) ** 2  # its early positives are in every class
    return Tilt(
        shortfall=np.vecdot(count, fall),
        variance=np.vecdot(count, variance) + of_reference,
        third_moment=np.vecdot(count, third_moment),
        information=np.vecdot(count, usual_variance),
        positives=count.sum(axis=-1),
    )


def _against_same_arrival(classes: _Classes) -> Tilt:
    count, usual_count, fall, usual_variance, variance, third_moment = classes
    weight = count * usual_count / (count + usual_count)  # as in van Elteren's stratified test
    return Tilt(
        shortfall=np.vecdot(weight, fall),
        variance=np.vecdot(weight, variance),
        third_moment=np.vecdot(weight, third_moment * (usual_count - count) / (count + usual_count)),
        information=np.vecdot(weight, usual_variance),
        positives=count.sum(axis=-1),
    )
