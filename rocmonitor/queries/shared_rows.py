"""The rows that two monitors both scored, found by id among their kept rows, a period at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from functools import lru_cache

import numpy as np

from rocmonitor.alerts.account import Stage
from rocmonitor.alerts.cutoffs import is_past
from rocmonitor.config import ALL
from rocmonitor.ingest.hashes import hash_columns
from rocmonitor.ingest.label_join import Receipts, join
from rocmonitor.ingest.row_sets import KeptRows, Positions, concatenate
from rocmonitor.ingest.stored_rows import read_kept_rows, read_late_labels
from rocmonitor.ingest.tally import scales_in
from rocmonitor.periods import EVER, to_micros
from rocmonitor.queries.snapshot import Snapshot
from rocmonitor.stats import IGNORED, NEGATIVE, POSITIVE, UNLABELLED, Counters
from rocmonitor.stats.paired import Paired, Pairs, compare_paired, signs_of
from rocmonitor.store import kept, rollups

MOST_DISPUTED = 0.05  # of the positives. Beyond it, the monitors' ids or their outcomes are not the same thing


class SharedRows:
    """Pairs the rows of `first` in some periods and a segment with those of `other` in the same time."""

    def __init__(self, first: Snapshot, other: Snapshot, periods: range, segment: str) -> None:
        first.check_segment(segment)
        self._first, self._other, self._segment = first, other, segment
        self._signs = signs_of(first.config.higher_is, other.config.higher_is)
        self._periods = [period for period in _kept_periods(first) if period in periods]
        self._other_periods = _kept_periods(other)
        self._other_rows = lru_cache(2)(lambda period: _labelled_rows(other, period))
        self._disputed = 0
        # Early labels favour the model that chose which rows were reviewed.
        outline = rollups.outline(first.connection, first.name, ALL, periods)
        young = {row.period for row in outline if not row.is_complete}
        complete = [period for period in self._periods if period not in young]
        self.awaits_labels = not complete
        self.periods_left_out = len(self._periods) - len(complete) if complete else 0
        self._periods = complete or self._periods
        self._main = _main_version(first, segment, self._periods), Counters()
        if self._periods:
            start, end = first.calendar.start(self._periods[0]), first.calendar.end(self._periods[-1])
            same_time = range(other.calendar.period_of(start), other.calendar.first_from(end))
            self._main = self._main[0], _main_version(other, ALL, same_time)
        self.versions = [rows.version for rows in self._main]

    def compare(self, thresholds: tuple[float | None, float | None]) -> Paired | None:
        """Give the paired comparison, or None if the monitors share too few rows or disagree on their labels.

        A threshold that is None is the one that the monitor has configured for the last period, if there is one.
        """
        if not (self._periods and self._other_periods):
            return None
        last = self._first.calendar.start(self._periods[-1])
        first, other = (
            _threshold_in_use(snapshot, rows, last) if given is None else given
            for snapshot, given, rows in zip((self._first, self._other), thresholds, self._main, strict=True)
        )
        found = compare_paired(self._pairs, self._signs, (first, other))
        return found if found and self._disputed <= MOST_DISPUTED * found.positives else None

    def _pairs(self) -> Iterator[Pairs]:
        self._disputed, calendar = 0, self._first.calendar
        for period in self._periods:
            others = self._others_between(calendar.start(period), calendar.end(period))
            if others is None:
                continue
            rows = _labelled_rows(self._first, period)
            if self._first.config.version_of(self._segment) is None:
                rows = _in_segment(rows, self._segment)
            rows, others = map(_of_version, (rows, others), self.versions)
            rows, others = (side.take(at) for side, at in zip((rows, others), _partners(rows, others), strict=True))
            codes = rows.labels
            if (others.labels == POSITIVE).any():  # a challenger need not be given the labels
                codes = others.labels if (codes == UNLABELLED).all() else codes
                differs = (codes == POSITIVE) != (others.labels == POSITIVE)
                self._disputed += int(np.count_nonzero(differs & (others.labels != UNLABELLED) & (codes != UNLABELLED)))
            yield Pairs.of([rows.scores, others.scores], self._signs, codes, rows.weights)

    def _others_between(self, start: datetime, end: datetime) -> KeptRows | None:
        calendar = self._other.calendar
        overlapping = range(calendar.period_of(start), calendar.first_from(end))
        pieces = [self._other_rows(period) for period in self._other_periods if period in overlapping]
        if not pieces:
            return None
        rows = concatenate(pieces)
        return rows.take((rows.times >= to_micros(start)) & (rows.times < to_micros(end)))


def _main_version(snapshot: Snapshot, segment: str, periods: Sequence[int]) -> Counters:
    """The rows of the version with most, where columns name versions or thresholds."""
    if not (snapshot.config.version or snapshot.config.threshold_column):
        return Counters()
    return rollups.pooled(snapshot.connection, snapshot.name, segment, periods, snapshot.config).of_version()


def _threshold_in_use(snapshot: Snapshot, rows: Counters, moment: datetime) -> float | None:
    config = snapshot.config
    return rows.threshold if config.threshold_column else config.threshold_in(config.calendar.period_of(moment))


def _of_version(rows: KeptRows, version: str) -> KeptRows:
    if rows.versions is None:
        return rows.take(slice(0)) if version else rows
    return rows.take(np.array([*rows.versions.values, ""])[rows.versions.codes] == version)  # the last is NOT_RECORDED


def _kept_periods(snapshot: Snapshot) -> list[int]:
    return kept.periods_before(snapshot.connection, snapshot.name, EVER.stop)


def _labelled_rows(snapshot: Snapshot, period: int) -> KeptRows:
    """A period's kept rows, each scoring once and with its label as the history counts it."""
    connection, name, config = snapshot.connection, snapshot.name, snapshot.config
    chunks, late = read_kept_rows(connection, name, period), read_late_labels(connection, name, period)
    rows = join(chunks, late, Receipts()).rows
    codes, is_barred = rows.labels.copy(), np.zeros(len(rows), bool) if rows.barred is None else rows.barred.copy()
    codes[is_barred & (codes != IGNORED)] = UNLABELLED
    if config.labels.missing_is_negative and snapshot.clock.stage_of(period, awaits_labels=True) is Stage.SETTLED:
        account = next(rollups.accounts(connection, name, ALL, [period], config, snapshot.habits), None)
        if account and account.stored.barred is None:
            for scale, at in scales_in(rows):
                if scale.version in account.cutoffs:
                    is_barred[at] = is_past(rows.scores[at], account.cutoffs[scale.version], config.higher_is)
        codes[(codes == UNLABELLED) & ~is_barred] = NEGATIVE
    return replace(rows, labels=codes)


def _in_segment(rows: KeptRows, segment: str) -> KeptRows:
    if segment == ALL:
        return rows
    chosen = np.zeros(len(rows), bool)
    for column, (codes, values) in rows.segments.items():
        chosen |= np.isin(codes, [code for code, value in enumerate(values) if f"{column}={value}" == segment])
    return rows.take(chosen)


def _partners(first: KeptRows, other: KeptRows) -> tuple[Positions, Positions]:
    """The positions of the rows that belong together: by id, and by time too where an id was scored more than once."""
    ids = [hash_columns(list(side.T)) for side in (first.ids, other.ids)]
    distinct = (np.unique(side, return_counts=True) for side in ids)
    repeated = np.concatenate([values[counts > 1] for values, counts in distinct])
    keys, other_keys = (
        hash_columns([side, np.where(np.isin(side, repeated), times, 0)])
        for side, times in zip(ids, (first.times, other.times), strict=True)
    )
    _, in_first, in_other = np.intersect1d(keys, other_keys, return_indices=True)
    return in_first, in_other
