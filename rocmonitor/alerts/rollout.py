"""Whether a version of the model is to blame. Being new is no cause.

A version is to blame if it does worse than the others on the same days, or if a fall came with it and in step with its
share of the rows. Both are read from age tables, so labels are held against others of the same age.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rocmonitor.alerts.ages import AMONG_ALL, COLUMNS, COUNT, LEVELLED, PLAIN, ROWS, AgeTables, Tilt, tilt_between
from rocmonitor.alerts.checks import CLEARLY
from rocmonitor.alerts.contrast import LOOKBACKS, MONTH, bar, periods_a_day
from rocmonitor.alerts.reference import FEWEST_LABELS, learning_periods
from rocmonitor.alerts.signals import USUAL_SPREADS
from rocmonitor.alerts.summaries import Series, label_counts
from rocmonitor.alerts.young import YoungContrast
from rocmonitor.config import ALL, MonitorConfig
from rocmonitor.periods import EVER
from rocmonitor.stats.arrays import Flags, Floats, Integers, union
from rocmonitor.stats.means import TINY

ODDS = 10  # how much likelier a version must make the labels than a change of the world does, on any day of a month


class SameDays(NamedTuple):
    """A version beside the others, on the days that they shared. Each AUC is by the labels so far."""

    auc: Floats
    other_auc: Floats
    tilt: Tilt

    @property
    def sureness(self) -> Floats:
        """How far it lies under the others, in standard errors."""
        return self.tilt.sureness(np.zeros(()))

    @property
    def has_enough_labels(self) -> np.ndarray:
        """Whether both sides had positives, and enough of them for a verdict."""
        return np.asarray((self.tilt.positives >= FEWEST_LABELS) & (self.tilt.information > TINY))


@dataclass(frozen=True)
class Lineup:
    """The versions of one monitor. Series and age tables are by segment."""

    config: MonitorConfig
    series: Mapping[str, Series]
    tables: Mapping[str, AgeTables]

    @cached_property
    def periods(self) -> dict[str, Integers]:
        """The periods in which each version has rows."""
        named = ((self.config.version_of(segment), series) for segment, series in self.series.items())
        return {version: series.periods for version, series in named if version is not None and len(series)}

    def beside(self, version: str, firsts: Integers, lasts: Integers, rival: str | None = None) -> SameDays:
        """Hold a version against all others, or one `rival`, in some lookbacks as they stood when they ended."""
        own, whole = self._tables_of(version)
        others = whole.tables - own.tables if rival is None else self._tables_of(rival, like=version)[0].tables
        shared = np.minimum(own.tables[..., COUNT].sum(axis=1), others[..., COUNT].sum(axis=1)) > 1e-6
        periods, (firsts, lasts) = own.periods[shared], (end[..., None] for end in np.broadcast_arrays(firsts, lasts))
        known = np.arange(len(periods)), own.class_at(lasts - periods)
        is_within = ((firsts <= periods) & (periods <= lasts))[..., None]
        sides = [tables[shared].cumsum(axis=1)[..., PLAIN][known] * is_within for tables in (own.tables, others)]
        # Both are averaged with the same weight for each day, as their shares change during a roll-out.
        counts = [np.maximum(side[..., COUNT], 0) for side in sides]
        weights = counts[0] * counts[1] / np.maximum(counts[0] + counts[1], TINY)
        means = (side[..., 1] / np.maximum(count, TINY) for side, count in zip(sides, counts, strict=True))
        auc, other_auc = (np.vecdot(weights, mean) / np.maximum(weights.sum(axis=-1), TINY) for mean in means)
        return SameDays(auc, other_auc, tilt_between(*sides))

    def brought_a_fall(self, version: str, lasts: Integers, steady_from: int, variation: Floats | float) -> Flags:
        """Flag the periods by whose end its rows account for a fall far better than the rows since any one day do.

        Both are held against the periods just before, so an older fall neither hides this one nor passes for it.

        Args:
            version: Its name.
            lasts: The periods to judge.
            steady_from: When the whole monitor's AUC last fell or recovered before the version came.
            variation: As for `YoungContrast.fall`.
        """
        first, month = int(self.periods[version][0]), learning_periods(self.config)
        own, whole = (each.within(max(steady_from, first - 2 * month), EVER.stop) for each in self._tables_of(version))
        before, days = whole[whole.periods < first], (lasts - first + 1) / periods_a_day(self.config.calendar)
        if not before:
            return np.zeros(len(lasts), bool)
        with_version = YoungContrast(before + own[own.periods >= first], before, ())
        fall = with_version.fall(np.full(len(lasts), first), lasts, variation)
        # Early labels show a fall mostly in how few of them are reviews. So would fewer reviews, but then the later
        # labels would rank higher than before, and not lower.
        same_age, same_arrival = fall.sureness
        evidence = np.maximum(same_age, 0) ** 2 / 2 + _of_fewer_labels(own, whole, lasts)  # a log-likelihood ratio
        has_fallen: Flags = (evidence > bar(MONTH) ** 2 / 2) & (same_arrival > 0) & (fall.size > 0)
        has_fallen &= days <= LOOKBACKS[-1]
        with_time, variations = YoungContrast(whole, before, ()), np.broadcast_to(variation, len(lasts))
        for row in np.flatnonzero(has_fallen):
            onsets = np.arange(max(first - month, before.periods[0] + 1), lasts[row] + 1)
            of_days = with_time.fall(onsets, np.full(len(onsets), lasts[row]), variations[row]).sureness[0]
            likelihood = np.logaddexp.reduce(np.maximum(of_days, 0) ** 2 / 2) - np.log(month)
            has_fallen[row] = evidence[row] - likelihood > np.log(ODDS)
        return has_fallen

    def rival_of(self, version: str, periods: range) -> str | None:
        """The other version with most rows, in those of these periods that this one has rows in."""
        own = self.periods[version][(self.periods[version] >= periods.start) & (self.periods[version] < periods.stop)]
        rows = {
            name: self.series[self.config.segment_of(name)].summaries["rows"][np.isin(theirs, own)].sum()
            for name, theirs in sorted(self.periods.items())
            if name != version
        }
        return max((name for name in rows if rows[name]), key=rows.__getitem__, default=None)

    def newer_from(self, version: str) -> int | None:
        """The first period of the next version to come after this one, if one has."""
        first = self.periods[version][0]
        return min((int(own[0]) for own in self.periods.values() if own[0] > first), default=None)

    def in_the_job(self, version: str, whole: Series, tables: AgeTables | None) -> tuple[Series, AgeTables | None]:
        """The `whole` monitor's periods until the version came, and then its own. What is normal so carries over."""
        segment, first = self.config.segment_of(version), int(self.periods[version][0])
        series = whole[whole.periods < first] + self.series[segment]
        own = self.tables.get(segment)
        return series, tables[tables.periods < first] + own if tables and own else None

    def _tables_of(self, version: str, like: str | None = None) -> tuple[AgeTables, AgeTables]:
        """A version's tables and those of all rows, over the same periods. They are of the same kind as `like`'s."""
        segment = self.config.segment_of(version)
        if self.config.segment_of(like or version) in self.tables:
            whole = self.tables[ALL]
            return _added([self.tables[segment]] if segment in self.tables else [], whole), whole
        whole = self._as_settled(like or version)
        return _added([_at_once(self.series[segment])], whole), whole

    def _as_settled(self, version: str) -> AgeTables:
        """Where labels have no ages, each complete period stands as one whose labels came at once.

        While the version is live the whole is the sum of its parts, so that what is left of it is the others.
        """
        first, last = self.periods[version][[0, -1]].tolist()
        live = (name for name, periods in self.periods.items() if periods[0] <= last and periods[-1] >= first)
        parts = [_at_once(self.series[self.config.segment_of(name)]).within(first, last + 1) for name in live]
        whole = _at_once(self.series[ALL])
        parts.append(whole[(whole.periods < first) | (whole.periods > last)])
        periods = union(*(each.periods for each in parts))
        return _added(parts, AgeTables(periods, np.zeros((len(periods), 1, len(COLUMNS)))))


def _of_fewer_labels(own: AgeTables, whole: AgeTables, lasts: Integers) -> Floats:
    """The evidence that a version has had fewer labels than its share of the rows, as when its reviews find less.

    It is the log-likelihood ratio of a shortfall of one standard error. The rows may not have been split at random,
    so it is capped, and cannot blame a version by itself.
    """
    ages = lasts[:, None] - whole.periods
    known = np.arange(len(whole)), whole.class_at(ages)
    labels, all_labels = (np.maximum(each.cumulative[..., COUNT][known], 0) * (ages >= 0) for each in (own, whole))
    share = np.clip(own.tables[:, 0, ROWS] / np.maximum(whole.tables[:, 0, ROWS], TINY), 0, 1)
    shortfall = (all_labels @ share - labels.sum(axis=1)) / np.sqrt(all_labels @ (share * (1 - share)) + 1)
    return np.asarray(np.clip(shortfall, 0, CLEARLY) - 0.5)


def _at_once(series: Series) -> AgeTables:
    """The variance of the placements is widened to stand for the negatives' sampling error too."""
    ranked = series.ranked
    (positives, negatives), auc = label_counts(ranked.summaries), ranked.summaries["auc"].astype(float)
    count = 1 / (1 / positives + 1 / negatives)
    tables = np.zeros((len(ranked), 1, len(COLUMNS)))
    tables[:, 0, ROWS] = ranked.summaries["effective_rows"]
    for columns in (PLAIN, LEVELLED, AMONG_ALL):
        sums = [count, count * auc, count * (auc**2 + USUAL_SPREADS[0] * auc * (1 - auc))]
        tables[:, 0, columns] = np.stack(sums, axis=-1)
    return AgeTables(ranked.periods, tables)


def _added(many: Sequence[AgeTables], like: AgeTables) -> AgeTables:
    """The sum of some tables, in the periods of another."""
    total = np.zeros(like.tables.shape)
    for each in many:
        _, places, own = np.intersect1d(like.periods, each.periods, return_indices=True)
        total[places] += each.tables[own]
    return AgeTables(like.periods, total)
