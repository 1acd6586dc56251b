"""Pulling scores and labels from a table or query."""

import pickle
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from pathlib import Path

import xxhash

from rocmonitor.config import ALL, Feed
from rocmonitor.errors import InputError
from rocmonitor.ingest.destination import Destination
from rocmonitor.ingest.label_table import commit_label_table, labels_in
from rocmonitor.ingest.row_sets import concatenate, in_large_chunks
from rocmonitor.ingest.score_table import TablePeriods
from rocmonitor.ingest.spool import Spool, Spooled
from rocmonitor.ingest.tally import split_by
from rocmonitor.inputs.reader import label_columns, read_labels, read_scores, score_columns
from rocmonitor.inputs.rows import NO_TIME, Rows
from rocmonitor.periods import from_micros, to_micros
from rocmonitor.sources.protocol import Cursor, each_in_time
from rocmonitor.sources.sql_reader import SqlReader
from rocmonitor.store import rollups

SLOW_SECONDS = 5
REST = 10  # after a slow look back, the user's database is spared for this many times as long
SEARCH_EVERY = timedelta(days=1)  # so often, periods before the lookback are read again if they lack labels
SEARCH_SPAN = timedelta(days=400)


class _Progress:
    """How far a table has been read. One that now names other rows is read from the start."""

    def __init__(self, destination: Destination, feed: Feed, cursor: Cursor) -> None:
        self._now, self._cursor, self._started = destination.now, cursor, time.time()
        self._lookback = destination.config.labels.wait if feed.lookback is None else feed.lookback
        rows = xxhash.xxh3_64_hexdigest(f"{feed.table}\n{feed.query}\n{self._lookback}".encode())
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
    start: Path  # of a relative SQLite path

    def pull(self, destination: Destination, cursor: Cursor) -> Iterator[str | InputError]:
        """Read the table from the start of the lookback, and store the periods that differ."""
        config, calendar = destination.config, destination.config.calendar
        reader, progress = SqlReader(self.feed, "source", self.start), _Progress(destination, self.feed, cursor)
        first = calendar.period_of(progress.since) if progress.since else None
        is_search = self.feed.lookback is None and not progress.is_resting and _is_search_due(cursor, destination.now)
        if first is not None and is_search:
            first = _oldest_without_labels(destination, first)
        frames = reader.frames(score_columns(config), None if first is None else calendar.start(first))
        rows = read_scores(
            each_in_time(frames, self.feed.timeout, reader.origin), config, destination.now, origin=reader.origin
        )
        read = _RowsByPeriod(destination, rows)
        periods, was_refused = TablePeriods(destination, read.oldest, dict(cursor.get("peaks", {}))), False
        for period in sorted(period for period in read.chunks if first is None or period >= first):
            try:
                receipt = periods.commit(period, read.rows_of(period))
            except InputError as error:
                was_refused = True
                yield InputError(f"In {reader.origin}: {error}")
            else:
                if receipt.outcome not in ("unchanged", "empty"):
                    yield " ".join([str(receipt), *receipt.notes])
        cursor["peaks"] = dict(sorted(periods.peak_counts.items())[-1000:])
        if not was_refused:
            progress.move_to(read.newest)
        if is_search:
            cursor["searched"] = destination.now.isoformat()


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
                raise InputError(f'A SQL source needs a time column, and has none called "{config.time}". Set `time`.')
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
    start: Path

    def pull(self, destination: Destination, cursor: Cursor) -> Iterator[str | InputError]:
        """Store only the labels that differ from the read before, so that only their periods are restated."""
        reader, progress = SqlReader(self.feed, "labels", self.start), _Progress(destination, self.feed, cursor)
        if progress.is_resting:
            return
        config, since = destination.config, None if self.feed.lookback is None else progress.since
        frames = each_in_time(reader.frames(label_columns(config), since), self.feed.timeout, reader.origin)
        current = labels_in(read_labels(frames, config, destination.now, origin=reader.origin))
        added, withdrawn = commit_label_table(destination, current, to_micros(since) if since else NO_TIME)
        if added:
            yield f"Added {added:,} labels from {reader.origin}."
        if withdrawn:
            yield f"Withdrew {withdrawn:,} labels that {reader.origin} no longer holds."
        progress.move_to(int(current["time"].max(initial=NO_TIME)))
