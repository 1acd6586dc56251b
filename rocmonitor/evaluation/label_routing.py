"""The step of a pass that brings each late label to the period of its scoring, where the roll-up joins it."""

import numpy as np
import sqlalchemy as sa

from rocmonitor.evaluation.job import Job
from rocmonitor.ingest.label_routes import ids_to_look_up, routes, start_again
from rocmonitor.ingest.labels import take_labels
from rocmonitor.ingest.late_labels import LateLabels, Match, together
from rocmonitor.ingest.packed_rows import CHUNK_ROWS, pack_labels, unpack_labels, unpack_rows
from rocmonitor.periods import to_micros
from rocmonitor.stats.arrays import Flags
from rocmonitor.store import deliveries, id_index, kept, labels, pending
from rocmonitor.store.id_index import Keys
from rocmonitor.store.statements import in_groups

PORTION = 250_000  # rows or labels in one transaction
MOST_SMALL_CHUNKS = 8


def route_labels(job: Job) -> None:
    """Index the ids of new rows, and then empty the inbox of labels."""
    has_more = True
    while has_more:
        with job.write() as connection:
            _fuse_waiting_labels(connection, job.name)
            has_more = _index_new_rows(connection, job.name)
            if not has_more:
                deliveries.see(connection, job.name, job.now, job.config)
                loss = _reconsider_after_losses(connection, job.name)
                inbox = labels.portions(connection, job.name, labels.INBOX, PORTION)
    for chunks in inbox:
        with job.write() as connection:
            arrived = unpack_labels(chunk.packed for chunk in labels.read(connection, chunks))
            scorings = id_index.find(connection, job.name, ids_to_look_up(arrived))
            is_received = ~arrived["is_dated"]  # in a rehearsal on past data, the pass's time is the present
            arrived["known"][is_received] = np.minimum(arrived["known"][is_received], to_micros(job.now))
            for place, period, found in routes(arrived, scorings, job.config.calendar, loss):
                labels.add(connection, job.name, place, pack_labels(found), period)
            labels.remove(connection, chunks)


def _fuse_waiting_labels(connection: sa.Connection, monitor: str) -> None:
    """Each pass may leave a chunk of labels that found no row, and each later pass reads them all."""
    for place in (labels.UNMATCHED, labels.AMBIGUOUS):
        small = labels.small_chunks(connection, monitor, place, CHUNK_ROWS // 2)
        if len(small) > MOST_SMALL_CHUNKS:
            for group in in_groups(small):
                waiting = unpack_labels(chunk.packed for chunk in labels.read(connection, group))
                labels.add(connection, monitor, place, pack_labels(waiting))
                labels.remove(connection, group)


def _reconsider_after_losses(connection: sa.Connection, monitor: str) -> int | None:
    """With one of several scorings gone, a label may fit the other."""
    loss = pending.last_chunk_before_loss(connection, monitor)
    if loss is not None:
        pending.tick_off_losses(connection, monitor)
        labels.return_to_inbox(connection, monitor, labels.AMBIGUOUS)
        labels.return_to_inbox(connection, monitor, labels.UNMATCHED)
    return loss


def _index_new_rows(connection: sa.Connection, monitor: str) -> bool:
    """Add some new rows to the id index, and recall the labels that waited for them. Return whether more remain."""
    chunks = kept.take_unindexed(connection, monitor, PORTION)
    if not chunks:
        return False
    new_rows = [unpack_rows(chunk.packed) for chunk in chunks]
    keys = np.concatenate([rows.ids[:, 0] for rows in new_rows])
    id_index.add(connection, monitor, keys, np.repeat([chunk.id for chunk in chunks], list(map(len, new_rows))))

    def is_affected(found: LateLabels) -> Flags:
        return np.asarray((found["match"] != Match.JOINED) & _are_among(found["id"][:, 0], sorted_keys))

    earliest = min(int(rows.times.min()) for rows in new_rows)
    waiting = labels.in_place(connection, monitor, labels.UNMATCHED)
    if waiting := waiting + labels.with_outcomes_since(connection, monitor, earliest):
        sorted_keys = np.sort(keys)
        recalled = start_again(together(take_labels(connection, monitor, waiting, is_affected)))
        labels.add(connection, monitor, labels.INBOX, pack_labels(recalled))
    return len(keys) >= PORTION or len(chunks) >= kept.CHUNKS_AT_A_TIME


def _are_among(keys: Keys, sorted_keys: Keys) -> Flags:
    return np.asarray(sorted_keys[sorted_keys[:-1].searchsorted(keys)] == keys)
