"""Pulling scores and labels from a table or query."""

import logging
import time
from collections.abc import Iterable
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from rocmonitor.config import Feed
from rocmonitor.errors import InputError
from rocmonitor.evaluation.job import Job
from rocmonitor.ingest.batch_names import BatchName
from rocmonitor.ingest.draft import Draft
from rocmonitor.ingest.hashes import fingerprint, total
from rocmonitor.ingest.label_join import latest
from rocmonitor.ingest.labels import LabelBatch, gather, hash_labels
from rocmonitor.ingest.scores import ScoreBatch
from rocmonitor.ingest.tally import Spool, split_by
from rocmonitor.inputs import NO_TIME, Rows, label_columns, read_labels, read_scores, score_columns
from rocmonitor.periods import from_micros
from rocmonitor.sources.sql_reader import SqlFeed
from rocmonitor.store import labels, monitors

SLOW_SECONDS = 5
REST = 10  # after a slow look back, the user's database is spared for this many times as long

log = logging.getLogger("rocmonitor")


class _Bookmark:
    """How far a feed has been read. A feed that now names other rows is read from the start."""

    def __init__(self, job: Job, key: str, feed: Feed) -> None:
        self._job, self._key, self._started = job, key, time.time()
        self._lookback = job.config.labels.wait if feed.lookback is None else feed.lookback
        rows = xxhash.xxh3_64_hexdigest(f"{feed.table}\n{feed.query}\n{self._lookback}".encode())
        stored = job.state.source_memory.get(key, {})
        self._memory: dict[str, Any] = stored if stored.get("rows") == rows else {"rows": rows}
        self._stored = self._memory
        rest_from, rest_until = self._memory.get("rest", (0, 0))
        self.is_resting = rest_from <= self._started < rest_until

    @property
    def since(self) -> datetime | None:
        """Counted from the newest row, and not from now, so that nothing is skipped after a pause."""
        if "newest" not in self._memory:
            return None
        newest = min(self._job.now, datetime.fromisoformat(self._memory["newest"]))
        return newest - (timedelta(0) if self.is_resting else self._lookback)

    def move_to(self, newest: datetime | None) -> None:
        job, ended = self._job, time.time()
        if newest:
            self._memory = {**self._memory, "newest": newest.isoformat()}
        if not self.is_resting and ended - self._started > SLOW_SECONDS:
            self._memory = {**self._memory, "rest": (ended, ended + REST * (ended - self._started))}
        if self._memory != self._stored:
            with job.write() as connection:
                job.reload_state(connection)
                monitors.update(
                    connection, job.name, source_memory={**job.state.source_memory, self._key: self._memory}
                )


def pull_score_table(job: Job, folder: Path) -> None:
    """One batch a period, replaced when it has changed."""
    config, calendar = job.config, job.config.calendar
    feed, bookmark = SqlFeed(config.source, "source", folder), _Bookmark(job, "source", config.source)
    first = calendar.period_of(bookmark.since) if bookmark.since else None
    frames = feed.frames(score_columns(config), None if first is None else calendar.start(first))
    drafts = _draft_each_period(job, read_scores(frames, config, job.now, origin=feed.origin), first)
    for period, draft in sorted(drafts.items()):
        name = BatchName(f"source {calendar.start(period).astimezone(calendar.zone):%Y-%m-%dT%H:%M%z}", is_chosen=True)
        receipt = ScoreBatch(job, job.name, config, name, job.now, replace=True).land(draft)
        if receipt.outcome != "unchanged":
            log.info("%s: %s", job.name, " ".join([str(receipt), *receipt.notes]))
    bookmark.move_to(max((draft.outline.last_time for draft in drafts.values()), default=None))


def _draft_each_period(job: Job, chunks: Iterable[Rows], first: int | None) -> dict[int, Draft]:
    drafts: dict[int, Draft] = {}
    spool = Spool()
    for rows in chunks:
        if rows.times is None:
            raise InputError(f'A SQL source needs a time column, and has none called "{job.config.time}". Set `time`.')
        for period, positions in split_by(job.config.calendar.periods_of(rows.times)):
            if first is None or period >= first:
                drafts.setdefault(period, Draft(job.config, job.now, spool=spool)).add(rows.take(positions))
    return drafts


def pull_label_table(job: Job, folder: Path) -> None:
    """Only the labels that the read before did not have are stored, so only their periods are restated."""
    config = job.config
    feed, bookmark = SqlFeed(config.labels, "labels", folder), _Bookmark(job, "labels", config.labels)
    if bookmark.is_resting:
        return
    since = None if config.labels.lookback is None else bookmark.since
    frames = feed.frames(label_columns(config), since)
    late = latest(gather(read_labels(frames, config, job.now, origin=feed.origin)))
    hashes = hash_labels(late)
    with job.write() as connection:
        is_new = ~np.isin(hashes, np.frombuffer(labels.last_pulled(connection, job.name), "<u8"))
        if is_new.any():
            batch = LabelBatch(job, job.name, config, BatchName("labels source", is_chosen=True), job.now)
            batch.write(connection, late[is_new], fingerprint(total(hashes)))
            labels.set_last_pulled(connection, job.name, hashes.tobytes())
            log.info("%s: Added %s labels from %s.", job.name, f"{is_new.sum():,}", feed.origin)
    newest = int(late["time"].max(initial=NO_TIME))
    bookmark.move_to(None if newest == NO_TIME else from_micros(newest))
