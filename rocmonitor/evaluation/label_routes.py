"""Bringing each late label to the period of its scoring, where the roll-up joins it.

A label with a time names its period. One without belongs to the only period in which its id was scored, so it is
routed again whenever that id gains or loses a scoring. That is why the order of arrival changes no count.
"""

from collections.abc import Callable, Sequence

import numpy as np
import sqlalchemy as sa

from rocmonitor.evaluation.job import Job
from rocmonitor.ingest.label_join import latest
from rocmonitor.ingest.packed_rows import LateLabels, pack_labels, unpack_labels, unpack_rows
from rocmonitor.ingest.tally import split_by
from rocmonitor.inputs.arrays import Mask
from rocmonitor.inputs.rows import NO_TIME
from rocmonitor.store import batches, id_index, kept, labels, pending
from rocmonitor.store.id_index import Keys
from rocmonitor.store.schema import Record

PORTION = 500_000  # rows or labels in one transaction


def route_labels(job: Job) -> None:
    with job.write() as connection:
        job.reload_state(connection)
        lost_ids = pending.take_periods_that_lost_ids(connection, job.name)
        if lost_ids and job.state.has_untimed_labels:
            labels.return_to_inbox(connection, job.name, lost_ids)
        more = _index_new_rows(connection, job)
        inbox = labels.portions(connection, job.name, labels.INBOX, PORTION)
    while more:
        with job.write() as connection:
            more = _index_new_rows(connection, job)
            inbox = labels.portions(connection, job.name, labels.INBOX, PORTION)
    for chunks in inbox:
        with job.write() as connection:
            _route(connection, job, unpack_labels([row.packed for row in labels.read(connection, chunks)]))
            labels.remove(connection, chunks)


def _index_new_rows(connection: sa.Connection, job: Job) -> bool:
    """Whether a backlog remains."""
    chunks = kept.take_unindexed(connection, job.name, PORTION)
    if not chunks:
        return False
    ids = [rows.ids[:, 0] for rows in unpack_rows(chunk.packed for chunk in chunks) if rows.ids is not None]
    keys = np.concatenate(ids)
    if job.state.has_untimed_labels:
        _recall_labels_of(connection, job, keys)
    id_index.add(connection, job.name, keys, np.repeat([chunk.id for chunk in chunks], list(map(len, ids))))
    return len(keys) >= PORTION or len(chunks) >= kept.CHUNKS_AT_A_TIME


def _recall_labels_of(connection: sa.Connection, job: Job, keys: Keys) -> None:
    """These ids have a new scoring. Their labels without a time may now match, or may have become ambiguous."""
    for chunks in labels.portions(connection, job.name, labels.UNMATCHED, PORTION):
        _recall(connection, job, keys, labels.read(connection, chunks), labels.UNMATCHED)
    if not labels.any_in(connection, job.name, labels.IN_PERIOD):
        return
    scored_before, periods = id_index.find(connection, job.name, keys)
    for period, positions in split_by(periods):
        chunks_there = labels.of_period(connection, job.name, period)
        if _recall(connection, job, scored_before[positions], chunks_there, labels.IN_PERIOD, period):
            batches.mark_stale(connection, job.name, [period])


def _recall(
    connection: sa.Connection, job: Job, keys: Keys, chunks: Sequence[Record], place: str, period: int | None = None
) -> bool:
    def is_recalled(found: LateLabels) -> Mask:
        return np.asarray((found["time"] == NO_TIME) & np.isin(found["id"][:, 0], keys))

    recalled = take_labels(connection, job, chunks, is_recalled, place, period)
    labels.add(connection, job.name, labels.INBOX, pack_labels(recalled))
    return len(recalled) > 0


def take_labels(
    connection: sa.Connection,
    job: Job,
    chunks: Sequence[Record],
    which: Callable[[LateLabels], Mask],
    place: str,
    period: int | None = None,
) -> LateLabels:
    """Take some labels out of these chunks, and leave the others in their place."""
    found = unpack_labels([chunk.packed for chunk in chunks])
    if (taken := which(found)).any():
        labels.remove(connection, [chunk.id for chunk in chunks])
        labels.add(connection, job.name, place, pack_labels(found[~taken]), period)
    return found[taken]


def _route(connection: sa.Connection, job: Job, arrived: LateLabels) -> None:
    arrived = latest(arrived)
    timed = arrived["time"] != NO_TIME
    periods, choices = np.zeros(len(arrived), np.int64), np.ones(len(arrived), np.int64)
    if timed.any():
        periods[timed] = job.config.calendar.periods_of(arrived["time"][timed])
    if not timed.all():
        periods[~timed], choices[~timed] = _periods_scored_in(connection, job, arrived["id"][~timed, 0])
    labels.add(connection, job.name, labels.UNMATCHED, pack_labels(arrived[choices == 0]))
    labels.add(connection, job.name, labels.AMBIGUOUS, pack_labels(arrived[choices > 1]))
    arrived, periods = arrived.compress(choices == 1), periods[choices == 1]
    by_period = dict(split_by(periods))
    for period, positions in by_period.items():
        labels.add(connection, job.name, labels.IN_PERIOD, pack_labels(arrived.take(positions)), period)
    batches.mark_stale(connection, job.name, by_period)


def _periods_scored_in(connection: sa.Connection, job: Job, keys: Keys) -> tuple[np.ndarray, np.ndarray]:
    """For each id, a period in which it was scored, and whether there are 0, 1 or (as 2) more such periods."""
    distinct, slots = np.unique(keys, return_inverse=True)
    scored, periods = id_index.find(connection, job.name, distinct)
    first, last = np.full(len(distinct), np.iinfo(np.int64).max), np.full(len(distinct), np.iinfo(np.int64).min)
    places = distinct.searchsorted(scored)
    np.minimum.at(first, places, periods)
    np.maximum.at(last, places, periods)
    choices = (first <= last).astype(np.int64) + (first < last)
    return first[slots], choices[slots]
