"""Pulling scores and labels from a SQL table or query, and in the same way from a Delta or Iceberg table."""

import logging
import pickle
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any, Protocol

import xxhash

from rocmonitor.config import ALL, Feed
from rocmonitor.errors import InputError
from rocmonitor.ingest.batch_names import period_batch_name
from rocmonitor.ingest.destination import Destination
from rocmonitor.ingest.label_table import commit_label_table, labels_in
from rocmonitor.ingest.row_sets import concatenate, in_large_chunks
from rocmonitor.ingest.score_table import TablePeriods
from rocmonitor.ingest.scores import remove_to_replace
from rocmonitor.ingest.spool import Spool, Spooled
from rocmonitor.ingest.tally import split_by
from rocmonitor.inputs.columns import Wanted
from rocmonitor.inputs.reader import label_columns, read_labels, read_scores, score_columns
from rocmonitor.inputs.rows import NO_TIME, Labels, Rows
from rocmonitor.periods import from_micros, to_micros
from rocmonitor.sources.protocol import Cursor, each_in_time
from rocmonitor.store import batches, rollups
from rocmonitor.store.source_files import DELETED

SLOW_SECONDS = 5
REST = 10  # after a slow look back, the user's database is spared for this many times as long
SEARCH_EVERY = timedelta(days=1)  # so often, periods before the lookback are read again if they lack labels
SEARCH_SPAN = timedelta(days=400)
EARLIEST, LATEST = datetime(1899, 1, 1, tzinfo=UTC), datetime(9999, 1, 1, tzinfo=UTC)
MOST_PERIODS = 1000  # of which the cursor keeps a note

log = logging.getLogger("rocmonitor")


class TableReader(Protocol):
    """A table that can be read from some time on."""

    origin: str  # what messages call it
    identity: str  # when it changes, the table is read from its start
    folder: str | None  # where its files are, if it has any

    def open(self, wanted: Wanted, since: datetime | None) -> AbstractContextManager[Any]:
        """An input with the wanted columns of at least the rows from `since` on."""


class _Progress:
    """How far a table has been read. One that now names other rows is read from the start."""

    def __init__(self, destination: Destination, feed: Feed, reader: TableReader, cursor: Cursor) -> None:
        self._now, self._cursor, self._started = destination.now, cursor, time.time()
        self._lookback = destination.config.labels.wait if feed.lookback is None else feed.lookback
        rows = xxhash.xxh3_64_hexdigest(f"{reader.identity}\n{self._lookback}".encode())
        if cursor.get("rows") != rows:
            cursor.clear()
            cursor["rows"] = rows
        rest_from, rest_until = cursor.get("rest", (0, 0))
        self.is_resting = rest_from <= self._started < rest_until

    @property
    def since(self) -> datetime | None:
        """Counted from the newest row, and not from now, so that nothing is skipped after a pause."""
        if "newest" not in self._cursor:
            return None
        newest = min(self._now, datetime.fromisoformat(self._cursor["newest"]))
        return newest if self.is_resting else newest - self._lookback

    def move_to(self, newest: int) -> None:
        ended = time.time()
        if newest != NO_TIME:
            self._cursor["newest"] = from_micros(newest).isoformat()
        if not self.is_resting and ended - self._started > SLOW_SECONDS:
            self._cursor["rest"] = [ended, ended + REST * (ended - self._started)]


@dataclass(frozen=True)
class ScoreTable:
    """A table or query of scores. Each period is one batch, which is replaced when its rows have changed."""

    feed: Feed
    reader: TableReader

    def pull(self, destination: Destination, cursor: Cursor) -> Iterator[str | InputError]:
        """Read the table from the start of the lookback, and store the periods that differ."""
        config, calendar = destination.config, destination.config.calendar
        reader, progress = self.reader, _Progress(destination, self.feed, self.reader, cursor)
        first = calendar.period_of(progress.since) if progress.since else None
        is_search = self.feed.lookback is None and not progress.is_resting and _is_search_due(cursor, destination.now)
        if first is not None and is_search:
            first = _oldest_without_labels(destination, first)

        def rows() -> Iterator[Rows]:
            with reader.open(score_columns(config), None if first is None else calendar.start(first)) as table:
                yield from read_scores(table, config, destination.now, origin=reader.origin)

        read = _RowsByPeriod(destination, each_in_time(rows(), self.feed.timeout, reader.origin))
        if first is None and read.chunks and reader.folder:
            _replace_files_of_table(destination, reader.folder)
        periods, was_refused = TablePeriods(destination, read.oldest, dict(cursor.get("peaks", {}))), False
        for period in sorted(period for period in read.chunks if first is None or period >= first):
            try:
                receipt = periods.commit(period, read.rows_of(period))
            except InputError as error:
                was_refused = True
                place = f"In {reader.origin}"
                yield InputError(f"{place}: {error}", without_cells=f"{place}: {error.without_cells}")
            else:
                if receipt.outcome not in ("unchanged", "empty"):
                    yield " ".join([str(receipt), *receipt.notes])
        cursor["peaks"] = dict(sorted(periods.peak_counts.items())[-MOST_PERIODS:])
        _note_deleted_rows(destination, reader.origin, read, first, cursor)
        if not was_refused:
            progress.move_to(read.newest)
        if is_search:
            cursor["searched"] = destination.now.isoformat()


def _replace_files_of_table(destination: Destination, folder: str) -> None:
    """Batches that were read from a table's folder or files hold its rows already, and maybe removed ones too."""
    with destination.write() as connection:
        stored = batches.by_name(connection, destination.monitor).values()
        files = [batch for batch in stored if f"{batch.name}/".startswith(f"{folder}/") and not batch.is_reference]
        if files and destination.config.source.on_change != "replace":
            raise InputError(
                f"Rows of {folder} are stored already, in batches that are named after it or its files. Set "
                'source.on_change = "replace" to put the rows that the table has now in their place.'
            )
        for batch in files:
            remove_to_replace(connection, batch)


def _note_deleted_rows(
    destination: Destination, origin: str, read: "_RowsByPeriod", first: int | None, cursor: Cursor
) -> None:
    """Note the counted rows that a read from the period `first` on has lacked, and log each period once."""
    calendar = destination.config.calendar
    since = EARLIEST if first is None else calendar.start(first)
    with destination.database.read() as connection:
        stored = batches.overlapping(connection, destination.monitor, since, LATEST)
    lacking = Counter[int]()
    for batch in stored:
        period = calendar.period_of(batch.first_time)
        if batch.name == period_batch_name("source", period, calendar):
            lacking[period] += batch.row_count
    lacking -= Counter({period: sum(chunk.row_count for chunk in chunks) for period, chunks in read.chunks.items()})
    before = {calendar.period_of(datetime.fromisoformat(day)): rows for day, rows in cursor.pop(DELETED, {}).items()}
    unread = {period: rows for period, rows in before.items() if first is not None and period < first}
    if noted := dict(sorted((unread | lacking).items())[-MOST_PERIODS:]):
        cursor[DELETED] = {calendar.start(period).isoformat(): rows for period, rows in noted.items()}
    if new := sorted(noted.keys() - before.keys()):
        span = " to ".join(map(calendar.show_period, sorted({new[0], new[-1]})))
        log.warning(
            "%s: %s rows of %s were deleted from %s, and stay counted. To take them out, retract their batches.",
            destination.monitor,
            f"{sum(noted[period] for period in new):,}",
            span,
            origin,
        )


def _is_search_due(cursor: Cursor, now: datetime) -> bool:
    return "searched" not in cursor or abs(now - datetime.fromisoformat(cursor["searched"])) >= SEARCH_EVERY


def _oldest_without_labels(destination: Destination, first: int) -> int:
    """Labels may be filled in later than anyone said."""
    calendar = destination.config.calendar
    span = range(calendar.period_of(calendar.start(first) - SEARCH_SPAN), first)
    with destination.database.read() as connection:
        periods = rollups.outline(connection, destination.monitor, ALL, span)
    return min((period.period for period in periods if period.unlabelled), default=first)


class _RowsByPeriod:
    """A whole read, set aside so that no transaction on the user's database stays open while we write."""

    def __init__(self, destination: Destination, chunks: Iterable[Rows]) -> None:
        config, self._spool = destination.config, Spool()
        self.chunks = defaultdict[int, list[Spooled]](list)
        self.oldest, self.newest, self._notes = -NO_TIME, NO_TIME, tuple[str, ...]()
        for rows in in_large_chunks(chunks):
            if rows.times is None:
                raise InputError(f'A table needs a time column, and has none called "{config.time}". Set `time`.')
            self.oldest, self.newest = min(self.oldest, int(rows.times.min())), max(self.newest, int(rows.times.max()))
            self._notes = rows.notes
            for period, positions in split_by(config.calendar.periods_of(rows.times)):
                self.chunks[period].append(self._spool.add(len(positions), pickle.dumps(rows.take(positions))))

    def rows_of(self, period: int) -> Rows:
        chunks: list[Rows] = [pickle.loads(self._spool.read(chunk)) for chunk in self.chunks[period]]
        return replace(concatenate(chunks), notes=self._notes)


@dataclass(frozen=True)
class LabelTable:
    """A table or query of late labels."""

    feed: Feed
    reader: TableReader

    def pull(self, destination: Destination, cursor: Cursor) -> Iterator[str | InputError]:
        """Store only the labels that differ from the read before, so that only their periods are restated."""
        reader, progress = self.reader, _Progress(destination, self.feed, self.reader, cursor)
        if progress.is_resting:
            return
        config, since = destination.config, None if self.feed.lookback is None else progress.since

        def labels() -> Iterator[Labels]:
            with reader.open(label_columns(config), since) as table:
                yield from read_labels(table, config, destination.now, origin=reader.origin)

        current = labels_in(each_in_time(labels(), self.feed.timeout, reader.origin))
        added, withdrawn = commit_label_table(destination, current, to_micros(since) if since else NO_TIME)
        if added:
            yield f"Added {added:,} labels from {reader.origin}."
        if withdrawn:
            yield f"Withdrew {withdrawn:,} labels that {reader.origin} no longer holds."
        progress.move_to(int(current["time"].max(initial=NO_TIME)))
