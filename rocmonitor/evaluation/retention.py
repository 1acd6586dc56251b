"""Dropping the kept rows of old periods. Their counters stay, as parts of the batches that brought them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import sqlalchemy as sa

from rocmonitor.config import ALL
from rocmonitor.evaluation.job import Job
from rocmonitor.ingest.hashes import hash_columns
from rocmonitor.ingest.label_join import Joined, join
from rocmonitor.ingest.labels import take_labels
from rocmonitor.ingest.late_labels import LateLabels, batch_of
from rocmonitor.ingest.packed_rows import unpack_labels, unpack_rows
from rocmonitor.ingest.recount import receipts_of
from rocmonitor.ingest.row_sets import Positions
from rocmonitor.ingest.tally import count_cells, split_by
from rocmonitor.stats.arrays import Flags, Integers, run_bounds
from rocmonitor.store import (
    batches,
    deliveries,
    id_index,
    kept,
    label_batches,
    labels,
    logbook,
    monitors,
    pending,
    rollups,
)


@dataclass(frozen=True)
class Dropped:
    """What `Monitor.prune` dropped.

    Attributes:
        periods: How many settled periods lost their kept rows.
        rows: How many kept rows those were.
        unjoined_labels: How many old labels went too, because they had matched no row.
    """

    periods: int
    rows: int
    unjoined_labels: int

    def __str__(self) -> str:
        labels = f", and {self.unjoined_labels:,} old labels that matched nothing" if self.unjoined_labels else ""
        return f"Dropped {self.rows:,} kept rows of {self.periods:,} settled periods{labels}. The history is unchanged."


def drop_kept_rows(job: Job, before: datetime, author: logbook.Author | None = None) -> Dropped:
    """Drop the kept rows of the settled periods that ended by `before`. Without an `author` it is routine."""
    if author:  # each period has a transaction of its own, so the entry goes first
        with job.write() as connection:
            end = before.astimezone(job.config.calendar.zone)
            text = f"Pruned the kept rows of the settled periods that ended by {end:%Y-%m-%d %H:%M %Z}."
            logbook.add(connection, job.name, "prune", text, job.now, author)
    with job.read() as connection:
        candidates = kept.periods_before(connection, job.name, job.config.calendar.period_of(before))
        span = range(candidates[0], candidates[-1] + 1) if candidates else None
        outline = rollups.outline(connection, job.name, ALL, span) if span else ()
    young = {row.period for row in outline if not row.settled}
    dropped = []
    for period in (period for period in candidates if period not in young):
        with job.write() as connection:
            if not pending.touches(connection, job.name, period):  # else the next time, once that is joined
                dropped.append(_drop_period(connection, job, period))
    if not dropped:
        return Dropped(0, 0, 0)
    with job.write() as connection:
        id_index.forget_dropped(connection, job.name)
        unjoined = _drop_unjoined_labels(connection, job, before)
        _note_dropped_labels(connection, job.name, unjoined)
        return Dropped(len(dropped), sum(dropped), unjoined)


def _drop_period(connection: sa.Connection, job: Job, period: int) -> int:
    chunks, late = kept.of_period(connection, job.name, period), labels.of_periods(connection, job.name, [period])
    rows = {chunk.id: unpack_rows(chunk.packed) for chunk in chunks}
    is_live = bool(deliveries.live_periods(connection, job.name, [period], job.config))
    joined = join(rows, unpack_labels(chunk.packed for chunk in late), receipts_of(period, is_live, job.config))
    batch_ids = np.repeat([chunk.batch_id for chunk in chunks], [chunk.row_count for chunk in chunks])
    shared = {"monitor": job.name, "is_reference": False, "folded": True, "had_ids": True, "fingerprint": None}
    for (batch, *others), positions in _by_holders(joined, batch_ids):
        cells = count_cells(joined.rows.take(positions), np.full(len(positions), period), job.config)
        part = {**shared, "batch_id": batch, "also_in": others}
        batches.add_parts(connection, ({**part, **cell._asdict(), "counters": of.to_bytes()} for cell, of in cells))
    kept.remove(connection, job.name, period)
    labels.remove(connection, [chunk.id for chunk in late])
    label_batches.note_pruned(connection, np.unique(batch_of(joined.labels)).tolist(), period)
    # With one of its scorings gone, an ambiguous label could later pass for that of another.
    ids = joined.rows.ids[:, 0]
    _drop_labels(connection, job, labels.AMBIGUOUS, lambda found: np.isin(found["id"][:, 0], ids))
    return len(batch_ids)


def _by_holders(joined: Joined, batch_ids: Integers) -> Iterator[tuple[list[int], Positions]]:
    """Group the scorings by the batches that hold them. The batch whose copy counts comes first."""
    counted_in = batch_ids[joined.counted]
    groups = hash_columns([counted_in, counted_in])
    np.add.at(groups, joined.scoring_of, hash_columns([batch_ids]))
    order = joined.scoring_of.argsort(kind="stable")
    starts = run_bounds(joined.scoring_of[order])
    for _, positions in split_by(groups.view(np.int64)):
        first = positions[0]
        holders = set(batch_ids[order[starts[first] : starts[first + 1]]].tolist())
        yield [int(counted_in[first]), *sorted(holders - {counted_in[first]})], positions


def _drop_unjoined_labels(connection: sa.Connection, job: Job, before: datetime) -> int:
    """Drop the old labels that matched nothing, as they hold ids too, and return how many there were."""
    last_old_batch = label_batches.latest_before(connection, job.name, before)
    return sum(
        _drop_labels(connection, job, place, lambda found: batch_of(found) <= last_old_batch)
        for place in (labels.UNMATCHED, labels.AMBIGUOUS)
    )


def _drop_labels(connection: sa.Connection, job: Job, place: str, which: Callable[[LateLabels], Flags]) -> int:
    return sum(map(len, take_labels(connection, job.name, labels.in_place(connection, job.name, place), which)))


def _note_dropped_labels(connection: sa.Connection, monitor: str, count: int) -> None:
    """Take dropped unmatched labels off the remembered totals, or they would seem to have found their rows."""
    if count:
        memory = monitors.unjudged(connection, monitor).memory
        totals = tuple(each.model_copy(update={"unmatched": each.unmatched - count}) for each in memory.label_totals)
        memory = memory.model_copy(update={"label_totals": totals})
        monitors.update(connection, monitor, alert_memory=memory.model_dump(mode="json"))
