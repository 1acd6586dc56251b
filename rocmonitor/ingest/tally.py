"""Chunks of rows, gathered by period: counted at once, or set aside where they have an id."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rocmonitor.config import ALL, MAX_VERSIONS, MonitorConfig
from rocmonitor.errors import InputError
from rocmonitor.ingest.hashes import hash_scorings
from rocmonitor.ingest.packed_rows import CHUNK_ROWS, pack_rows, unpack_rows
from rocmonitor.ingest.row_sets import NOT_RECORDED, KeptRows, concatenate, distinct_scorings
from rocmonitor.ingest.spool import Spool, Spooled
from rocmonitor.inputs.rows import UNKNOWN_TIME, Rows, Segment
from rocmonitor.stats import IGNORED, UNLABELLED, Counters, count_groups
from rocmonitor.stats.counters import Scale
from rocmonitor.stats.features import Features
from rocmonitor.stats.histogram import EMPTY, MAX_PINNED
from rocmonitor.stats.label_changes import UNKNOWN_AGE, Changes, changes_of, thinned

MAX_CELLS = 2_000_000
MERGE_AT = 8

Periods = NDArray[np.int64]


class Cell(NamedTuple):
    """One period of one segment, which is what a set of counters covers."""

    period: int
    segment: str


def count_cells(rows: Rows, periods: Periods, config: MonitorConfig) -> Iterator[tuple[Cell, Counters]]:
    """Count rows into the counters of each period and segment. A cell may come in several pieces."""
    for scale, at in scales_in(rows):
        for cell, counters in _count_one_scale(rows_of(scale, rows, at, config), periods[at], scale, config):
            yield cell, counters if scale == Scale() else Counters.of_parts({scale: counters})


def scales_in(rows: Rows) -> Iterator[tuple[Scale, slice | NDArray[np.intp]]]:
    """Yield each version and threshold with the positions of its rows."""
    if rows.versions is None and rows.thresholds is None:
        yield Scale(), slice(None)
        return
    codes, names = rows.versions or Segment(np.full(len(rows), NOT_RECORDED, np.int32), [])
    given = np.full(len(rows), np.nan) if rows.thresholds is None else rows.thresholds
    thresholds, places = np.unique(given, return_inverse=True)
    for key, positions in split_by(codes.astype(np.int64) * len(thresholds) + places):
        code, place = divmod(key, len(thresholds))
        threshold = None if np.isnan(thresholds[place]) else float(thresholds[place]) + 0.0
        yield Scale("" if code == NOT_RECORDED else names[code], threshold), positions


def rows_of(scale: Scale, rows: Rows, positions: slice | NDArray[np.intp], config: MonitorConfig) -> Rows:
    """The rows of one scale, with their version as one more segment."""
    rows = rows.take(positions)
    if not (scale.version and config.version):
        return rows
    own = Segment(np.zeros(len(rows), np.int32), [scale.version])
    return replace(rows, segments=rows.segments | {config.version: own})


def pinned_in(scale: Scale, config: MonitorConfig) -> tuple[float, ...]:
    """The scores at which the counts of these rows must be exact."""
    return config.pinned if scale.threshold is None else (scale.threshold,)


def check_scales(scales: Collection[Scale], period: int, config: MonitorConfig) -> None:
    """Raise an `InputError` if one period has so many versions or thresholds that their column must be another."""
    thresholds = Counter(scale.version for scale in scales if scale.threshold is not None)
    when = config.calendar.show_period(period)
    if len({scale.version for scale in scales} - {""}) > MAX_VERSIONS:
        raise InputError(
            f'The column "{config.version}" has over {MAX_VERSIONS} versions in {when}, which is the limit for one '
            "period. It looks like an id or a time: set `version` to the column that names the model."
        )
    if max(thresholds.values(), default=0) > MAX_PINNED:
        raise InputError(
            f'The column "{config.threshold_column}" gives one version over {MAX_PINNED} thresholds in {when}, which '
            "is the limit for one period. Set `threshold` to a number, or to the column that holds it."
        )


def _count_one_scale(
    rows: Rows, periods: Periods, scale: Scale, config: MonitorConfig
) -> Iterator[tuple[Cell, Counters]]:
    count = partial(_count_by_label, config=config, pinned=pinned_in(scale, config))
    if rows.barred is None:
        yield from count(rows, periods)
        return
    for cell, counters in count(rows.take(~rows.barred), periods[~rows.barred]):
        yield cell, replace(counters, barred=EMPTY)
    for cell, counters in count(rows.take(rows.barred), periods[rows.barred]):
        with_label = counters.positives.count + counters.negatives.count
        yield cell, Counters(unscored=counters.unscored, barred=counters.scores, barred_labels=with_label)


def _count_by_label(
    rows: Rows, periods: Periods, config: MonitorConfig, pinned: tuple[float, ...]
) -> Iterator[tuple[Cell, Counters]]:
    changes = changes_in(rows, periods, config, pinned)
    for keys, cell_of in _cell_keys(rows, periods):
        for key, counters in count_groups(keys, rows.scores, rows.labels, rows.weights, pinned).items():
            if cell := cell_of(key):
                yield cell, replace(counters, changes=changes[cell]) if cell in changes else counters


def cell_rows(rows: Rows, periods: Periods) -> Iterator[tuple[Cell, NDArray[np.intp]]]:
    """Yield each period and segment with the positions of its rows."""
    for keys, cell_of in _cell_keys(rows, periods):
        yield from ((cell, positions) for key, positions in split_by(keys) if (cell := cell_of(key)))


def _cell_keys(rows: Rows, periods: Periods) -> Iterator[tuple[NDArray[np.int64], Callable[[int], Cell | None]]]:
    """For all rows and then for each segment column: a key for each row, and the cell that a key stands for."""
    yield periods, lambda period: Cell(period, ALL)
    for name, (codes, values) in rows.segments.items():
        segments = [None, *(f"{name}={value}" for value in values)]  # the first is for rows that are NOT_RECORDED
        yield periods * len(segments) + (codes - NOT_RECORDED), partial(_segment_cell, segments)


def _segment_cell(segments: list[str | None], key: int) -> Cell | None:
    period, slot = divmod(key, len(segments))
    return Cell(period, segment) if (segment := segments[slot]) else None


def changes_in(rows: Rows, periods: Periods, config: MonitorConfig, pinned: tuple[float, ...]) -> dict[Cell, Changes]:
    """The changes of the labels that became known after their period had ended."""
    if rows.known is None:
        return {}
    ages = np.where(rows.known == UNKNOWN_TIME, UNKNOWN_AGE, 0)
    if (is_dated := rows.known > UNKNOWN_TIME).any():  # a label of midnight sharp is known as the day before ends
        ages[is_dated] = np.maximum(config.calendar.periods_of(rows.known[is_dated] - 1) - periods[is_dated], 0)
    late = np.flatnonzero((ages != 0) & ~np.isnan(rows.scores))
    rows, ages = rows.take(late), ages[late]
    earlier = np.full(len(rows), UNLABELLED, np.int8) if rows.earlier_labels is None else rows.earlier_labels
    found = {}
    for cell, at in cell_rows(rows, periods[late]):
        weights = None if rows.weights is None else rows.weights[at]
        found[cell] = thinned(changes_of(ages[at], earlier[at], rows.labels[at], rows.scores[at], weights), pinned)
    return found


def split_by(keys: NDArray[np.int64]) -> Iterator[tuple[int, NDArray[np.intp]]]:
    """Each distinct key with its positions, in their order."""
    if not len(keys):
        return
    offsets = keys - keys.min()
    is_narrow = len(keys) > 1000 and 0 <= offsets.min() <= offsets.max() < 2**16  # which NumPy sorts by radix
    order = np.argsort(offsets.astype(np.uint16) if is_narrow else keys, kind="stable")
    for positions in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
        yield int(keys[positions[0]]), positions


class Tally:
    """What a batch holds so far: counters for each cell, features for each period, and the rows to keep."""

    def __init__(self, config: MonitorConfig, spool: Spool | None = None) -> None:
        self.config = config
        self.spool = spool or Spool()
        self.kept: dict[int, list[Spooled]] = defaultdict(list)
        self._kept_hashes: dict[int, list[Spooled]] = defaultdict(list)
        self.segments: set[str] = set()
        self.scales: dict[int, set[Scale]] = defaultdict(set)  # by period, where columns name them
        self.features: dict[int, Features] = {}
        self._pieces: dict[Cell, list[Counters]] = defaultdict(list)

    def add(self, rows: Rows, periods: Periods) -> None:
        """Count the rows that have no id, and set aside those that have one."""
        for scale, at in scales_in(rows):
            for period in np.unique(periods[at]).tolist() if scale != Scale() else ():
                self._note_scale(scale, period)
        if rows.features:
            self.count_features(rows, periods)
            rows = replace(rows, features={})
        if rows.ids is not None:
            has_id = (rows.ids[:, 0] | rows.ids[:, 1]) != 0
            if has_id.all():
                self._keep(rows, periods)
                return
            self._keep(rows.take(has_id), periods[has_id])
            rows, periods = replace(rows, ids=None).take(~has_id), periods[~has_id]
        for cell, counters in count_cells(rows, periods, self.config):
            self.add_counters(cell, counters)

    def _note_scale(self, scale: Scale, period: int) -> None:
        self.scales[period].add(scale)
        check_scales(self.scales[period], period, self.config)
        if scale.version:
            self.segments.add(self.config.segment_of(scale.version))

    def count_features(self, rows: Rows, periods: Periods) -> None:
        """Count the features of all rows but the ignored ones."""
        for period, positions in split_by(periods) if rows.features else ():
            positions = positions[rows.labels[positions] != IGNORED]
            if len(positions):
                is_run = positions[-1] - positions[0] + 1 == len(positions)  # which needs no copy
                own = rows.take(slice(positions[0], positions[-1] + 1) if is_run else positions)
                self.add_features(period, Features.of_rows(own.features, own.scores))

    def add_features(self, period: int, features: Features) -> None:
        """Add features that were counted elsewhere."""
        known = self.features.get(period)
        self.features[period] = Features.merge([known, features]) if known else features

    def add_counters(self, cell: Cell, counters: Counters) -> None:
        """Add counters that were counted elsewhere. Raises `InputError` past the limit on cells."""
        pieces = self._pieces[cell]
        pieces.append(counters)
        if len(pieces) == MERGE_AT:
            pieces[:] = [Counters.merge(pieces)]
        if cell.segment != ALL:
            self.segments.add(cell.segment)
        if len(self._pieces) > MAX_CELLS:
            raise InputError(
                f"The rows fall in over {MAX_CELLS:,} pairs of period and segment. "
                "Split the input by time, or use a longer period or fewer segments."
            )

    def count_repeats(self) -> int:
        """Count the rows with the id, time and score of another. Refuse them if their labels disagree."""
        repeats = 0
        for period, pieces in self._kept_hashes.items():
            hashes = np.sort(np.frombuffer(b"".join(map(self.spool.read, pieces)), np.uint64))
            if (hashes[1:] == hashes[:-1]).any():
                rows = self._kept_rows(period)
                repeats += len(rows) - len(self._distinct(rows, period))
        return repeats

    def count_kept(self) -> None:
        """Count each distinct row that was set aside, where there is no store to keep them."""
        for period in list(self.kept):
            distinct = self._distinct(self._kept_rows(period), period)
            self.add(replace(distinct, ids=None), np.full(len(distinct), period))
        self.kept.clear()

    def drain(self) -> Iterator[tuple[Cell, Counters]]:
        """The counters of each cell, which leave the tally as they are handed out."""
        for cell in sorted(self._pieces):
            pieces = self._pieces.pop(cell)
            counters = Counters.merge(pieces)
            if len(pieces) > 1 and len(counters.changes):
                counters = counters.with_each_part(self._thinned)
            yield cell, counters

    def _thinned(self, scale: Scale, counters: Counters) -> Counters:
        return replace(counters, changes=thinned(counters.changes, pinned_in(scale, self.config)))

    def _keep(self, rows: Rows, periods: Periods) -> None:
        for name, (codes, values) in rows.segments.items():
            self.segments.update(f"{name}={values[code]}" for code in np.flatnonzero(np.bincount(codes)))
        for period, positions in split_by(periods):
            for start in range(0, len(positions), CHUNK_ROWS):
                chunk = rows.take(positions[start : start + CHUNK_ROWS])
                self.kept[period].append(self.spool.add(len(chunk), pack_rows(chunk)))
                self._kept_hashes[period].append(self.spool.add(len(chunk), hash_scorings(chunk).tobytes()))

    def _kept_rows(self, period: int) -> KeptRows:
        return concatenate([unpack_rows(self.spool.read(chunk)) for chunk in self.kept[period]])

    def _distinct(self, rows: KeptRows, period: int) -> Rows:
        counted, scoring_of = distinct_scorings(rows)
        if len(counted) == len(rows):
            return rows
        disagrees = (rows.labels != rows.labels[counted][scoring_of]) & (rows.labels != UNLABELLED)
        if disagrees.any():
            calendar = self.config.calendar
            fault = f"Rows of {calendar.show_period(period)} have the same id, time and score"
            advice = (
                f'but different labels. If they are different rows, the column "{self.config.id}" is not their id: '
                "name the right one with `id`, or leave it out. If one label corrects the other, keep only that row."
            )
            score = rows.scores[disagrees.argmax()]
            raise InputError(f"{fault} ({score:g}), {advice}", without_cells=f"{fault}, {advice}")
        return rows.take(counted)
