"""Pulling scores and labels from the files that match a pattern, or from the table that it names."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import xxhash

from rocmonitor.config import Feed
from rocmonitor.errors import InputError
from rocmonitor.ingest.batch_names import BatchName
from rocmonitor.ingest.destination import Destination
from rocmonitor.ingest.labels import LabelBatch
from rocmonitor.ingest.receipts import Receipt
from rocmonitor.ingest.rewritten_files import Rewrites
from rocmonitor.ingest.scores import Options, ScoreBatch
from rocmonitor.ingest.spool import Spool
from rocmonitor.inputs.chunks import ChangedError
from rocmonitor.inputs.columns import Wanted
from rocmonitor.inputs.lakehouse import LakeTable, is_table
from rocmonitor.inputs.locations import S3, ListedFile, WholeLines, canonical_name, local_path
from rocmonitor.inputs.reader import read_labels, read_scores
from rocmonitor.sources.patterns import list_files, split_pattern
from rocmonitor.sources.protocol import Cursor, SilentSourceError, each_in_time, in_time
from rocmonitor.sources.sql import LabelTable, ScoreTable
from rocmonitor.store import source_files

T = TypeVar("T")
WRITING_SECONDS = 60  # a file that changed so lately may be unfinished
QUIET_SECONDS = 2
TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".jsonl", ".ndjson")


@dataclass(frozen=True)
class Folder:
    """The `source.files` or `labels.files` of a monitor."""

    key: str
    feed: Feed
    start: Path  # of a relative pattern

    def pull(self, destination: Destination, cursor: Cursor) -> Iterator[str | InputError]:
        """Follow the table that `files` names, or else ingest each matching file that is new or has changed."""
        pattern = self.feed.files or ""
        location = canonical_name(pattern if pattern.startswith(S3) else self.start / local_path(pattern))
        # A table stays one while its log is gone, as when it is being made again, or its files would be taken.
        if cursor.get("table") == location or in_time(partial(is_table, location), self.feed.timeout, pattern):
            table = ScoreTable if self.key == "source" else LabelTable
            try:
                yield from table(self.feed, _LakeReader(location)).pull(destination, cursor)
            finally:
                cursor["table"] = location
            return
        listing = partial(list_files, pattern, self.start, was_there=cursor.get("listed") == location)
        files = in_time(listing, self.feed.timeout, pattern)
        if location.startswith(S3):
            cursor["listed"] = location
        with destination.database.read() as connection:
            taken = source_files.signatures(connection, destination.monitor)
        visit = _Visit(self, destination, files, failing_before=cursor.pop("failing", {}))
        for file in files:
            if taken.get(visit.digest(file)) != _signature(file):
                yield from visit.take(file)
        yield from visit.take_rewrites()
        if visit.failing:
            cursor["failing"] = visit.failing


class _LakeReader:
    """A Delta or Iceberg table, as a `TableReader`."""

    def __init__(self, location: str) -> None:
        self.origin = self.identity = location
        self.folder: str | None = location

    def open(self, wanted: Wanted, since: datetime | None) -> AbstractContextManager[Any]:
        return nullcontext(LakeTable(self.identity, since))


class _Visit:
    """One pull of a folder."""

    def __init__(
        self, folder: Folder, destination: Destination, files: list[ListedFile], failing_before: dict[str, float]
    ) -> None:
        self._folder, self._destination, self._spool = folder, destination, Spool()
        self._failing_before = failing_before
        self.failing: dict[str, float] = {}  # since when each file that is being written could not be read
        self._files = {canonical_name(file.path): file for file in files}
        self._is_read_whole: dict[str, bool] = {}
        home = canonical_name(split_pattern(folder.feed.files or "", folder.start)[0])
        self._rewrites = Rewrites(destination, lambda name: name.startswith(home), lambda name: name not in self._files)

    def digest(self, file: ListedFile) -> str:
        return xxhash.xxh3_128_hexdigest(f"{self._folder.key}:{canonical_name(file.path)}".encode())

    def take(self, file: ListedFile) -> Iterator[str | InputError]:
        take = self._take_scores if self._folder.key == "source" else self._take_labels
        return self._attempt([file], partial(take, file))

    def take_rewrites(self) -> Iterator[str | InputError]:
        for overlap in self._rewrites.held:
            files = [self._files[batch.name.text or ""] for batch in overlap.files]
            yield from self._attempt(files, partial(self._rewrites.resolve, overlap))
            if overlap.are_further_rows:
                # The first half of a rewrite looks like further rows too, so see whether its writer has finished.
                time.sleep(max(0.0, QUIET_SECONDS - min(map(_age, files))))
                for file, batch in zip(files, overlap.files, strict=True):
                    if not (_has_changed(file) and self._may_be_unfinished(file)):
                        yield from self._attempt([file], partial(_commit_alone, batch))

    def _attempt(self, files: list[ListedFile], commit: Callable[[], list[Receipt]]) -> Iterator[str | InputError]:
        try:
            receipts = commit()
        except SilentSourceError:
            raise
        except InputError as error:
            if not self._may_be_unfinished(files[-1], was_overwritten=isinstance(error, ChangedError)):
                yield error
            return
        for file, receipt in zip(files, receipts, strict=False):
            if receipt.outcome != "unchanged" or self._is_read_whole[file.path]:
                yield " ".join([str(receipt), *receipt.notes])
            if self._is_read_whole[file.path]:
                with self._destination.database.write() as connection:
                    source_files.remember(connection, self._destination.monitor, self.digest(file), _signature(file))

    def _take_scores(self, file: ListedFile) -> list[Receipt]:
        on_change = self._destination.config.source.on_change
        options = Options(replace=on_change == "replace", append=on_change == "append")
        batch = ScoreBatch(self._destination, BatchName.of(file.path, None), options)
        batch.read(self._chunks(read_scores, file), is_file=True, spool=self._spool)
        return self._rewrites.offer(batch)

    def _take_labels(self, file: ListedFile) -> list[Receipt]:
        batch = LabelBatch(self._destination, BatchName.of(file.path, None))
        batch.read(self._chunks(read_labels, file))
        return [batch.commit()]

    def _chunks(self, read: Callable[..., Iterator[T]], file: ListedFile) -> "_Chunks[T]":
        """A text file that was written lately may still grow, so its last line is left until it is whole."""
        is_growing = _is_recent(file) and file.path.lower().endswith(TEXT_SUFFIXES) and not file.path.startswith(S3)
        data: Any = WholeLines(file.path, file.size) if is_growing else file
        # S3 gives times in whole seconds, so an object that is overwritten at once may keep its signature.
        may_change_unseen = file.path.startswith(S3) and _age(file) < QUIET_SECONDS
        self._is_read_whole[file.path] = _ends_its_last_line(file) if is_growing else not may_change_unseen
        config, now = self._destination.config, self._destination.now
        return _Chunks(lambda: each_in_time(read(data, config, now), self._folder.feed.timeout, file.path))

    def _may_be_unfinished(self, file: ListedFile, was_overwritten: bool = False) -> bool:
        """Only a text file shows whether it is whole. One that keeps changing is not excused for ever."""
        is_whole_text = file.path.lower().endswith(TEXT_SUFFIXES) and _ends_its_last_line(file)
        if not was_overwritten and (not _is_recent(file) or (is_whole_text and not _has_changed(file))):
            return False
        since = self.failing[self.digest(file)] = self._failing_before.get(self.digest(file), time.time())
        return time.time() - since < WRITING_SECONDS


class _Chunks(Iterable[T]):
    """A file's chunks, which can be read again."""

    def __init__(self, read: Callable[[], Iterator[T]]) -> None:
        self._read = read

    def __iter__(self) -> Iterator[T]:
        return self._read()


def _commit_alone(batch: ScoreBatch) -> list[Receipt]:
    return [batch.commit()]


def _signature(file: ListedFile) -> str:
    return f"{file.size}:{file.modified}"


def _age(file: ListedFile) -> float:
    return abs(time.time() - file.modified)  # a file server's clock may be ahead of ours


def _is_recent(file: ListedFile) -> bool:
    return _age(file) < WRITING_SECONDS


def _has_changed(file: ListedFile) -> bool:
    try:
        return not file.path.startswith(S3) and Path(file.path).stat().st_size != file.size
    except OSError:
        return True


def _ends_its_last_line(file: ListedFile) -> bool:
    try:
        with Path(file.path).open("rb") as opened:
            opened.seek(max(0, file.size - 2))
            return opened.read(min(2, file.size)).rstrip(b"\0").endswith((b"\n", b"\r"))
    except OSError:
        return True  # reading it names the cause
