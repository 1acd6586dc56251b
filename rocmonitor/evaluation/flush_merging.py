"""Merging the recorder's flushes of a period into one batch, which can be retracted as a whole."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

import numpy as np
import sqlalchemy as sa

from rocmonitor.evaluation.job import Job
from rocmonitor.ingest.batch_names import period_batch_name
from rocmonitor.ingest.hashes import fingerprint
from rocmonitor.ingest.packed_rows import CHUNK_ROWS, pack_rows, unpack_rows
from rocmonitor.ingest.row_sets import KeptRows, concatenate
from rocmonitor.stats import Counters
from rocmonitor.store import batches, features, flushes, id_index, kept
from rocmonitor.store.schema import Record

ENOUGH_FLUSHES = 60  # flushes with ids slow each pass, so that many are merged before their period has ended
COUNTS = ("row_count", "positives", "negatives", "unlabelled", "unscored")


def merge_flushes(job: Job, changed: Collection[int]) -> None:
    """Merge the flushes that are due. A flush that spans two periods is left alone.

    Every period that has ended is looked at, so that what one pass leaves undone falls to the next. The open period
    is looked at if it is among the `changed` ones.
    """
    calendar = job.config.calendar
    present = calendar.period_of(job.now)
    end = calendar.start(present)
    with job.read() as connection:
        if present in changed:
            newest = flushes.between(connection, job.name, end, calendar.end(present), last=1)
            if newest and kept.small_chunks(connection, newest[0].id, CHUNK_ROWS):  # else they have no ids, and wait
                end = calendar.end(present)
        found = flushes.between(connection, job.name, None, end)
    spans = Counter((calendar.period_of(batch.first_time), calendar.period_of(batch.last_time)) for batch in found)
    for (period, last), count in sorted(spans.items()):
        is_due = calendar.end(period) <= job.now or count >= ENOUGH_FLUSHES
        if period != last or not is_due:
            continue
        with job.write() as connection:
            start, name = calendar.start(period), period_batch_name("recorded", period, calendar)
            inside = flushes.between(connection, job.name, start, calendar.end(period))
            if inside := [batch for batch in inside if batch.first_time >= start]:
                _merge(connection, inside, name, period)


def _merge(connection: sa.Connection, new: Sequence[Record], name: str, period: int) -> None:
    earlier = batches.latest(connection, new[0].monitor, name, reference=False)
    every = [earlier, *new] if earlier else list(new)
    ids = [batch.id for batch in every]
    by_kind = defaultdict(list)
    for part in flushes.take_parts(connection, ids):
        by_kind[part.segment, part.had_ids].append(part)
    owner = {"monitor": new[0].monitor, "batch_id": ids[0], "period": period, "is_reference": False, "folded": True}
    merged = [
        {
            **owner,
            "segment": segment,
            "had_ids": had_ids,
            "counters": Counters.merge(Counters.from_bytes(part.counters) for part in parts).to_bytes(),
        }
        for (segment, had_ids), parts in by_kind.items()
    ]
    batches.add_parts(connection, merged)
    features.move(connection, ids[1:], to=ids[0])
    values = {
        "name": name,
        **{count: sum(getattr(batch, count) for batch in every) for count in COUNTS},
        "fingerprint": fingerprint(sum(batch.fingerprint for batch in every)),
        "scores_fingerprint": None,
        "first_time": min(batch.first_time for batch in every),
        "last_time": max(batch.last_time for batch in every),
        "flush_names": (every[0].flush_names or b"") + b"".join(flushes.name_hash(batch.name) for batch in new),
    }
    flushes.merge(connection, ids, ids[0], values)
    _fuse_chunks(connection, new[0].monitor, ids[0])


def _fuse_chunks(connection: sa.Connection, monitor: str, batch: int) -> None:
    """Counting a period again costs more for each chunk of kept rows than for a hundred of its rows."""
    small = kept.small_chunks(connection, batch, CHUNK_ROWS // 2)
    groups: list[dict[int, KeptRows]] = []
    room, columns = 0, None
    for chunk in small:
        rows = unpack_rows(chunk.packed)
        if len(rows) > room or rows.coded_columns != columns:
            groups.append({})
            room, columns = CHUNK_ROWS, rows.coded_columns
        groups[-1][chunk.id] = rows
        room -= len(rows)
    for group in groups:
        chunks, pieces = list(group), list(group.values())
        if len(chunks) > 1:
            rows = concatenate(pieces)
            kept.fuse(connection, chunks, len(rows), pack_rows(rows))
            moved = rows.ids[len(pieces[0]) :, 0]
            id_index.add(connection, monitor, moved, np.full(len(moved), chunks[0]))
