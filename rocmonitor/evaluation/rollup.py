"""The step of a pass that folds what is new into the roll-ups of the periods that it touches."""

import numpy as np
import sqlalchemy as sa

from rocmonitor.evaluation.job import Job
from rocmonitor.evaluation.label_routing import route_labels
from rocmonitor.ingest.label_routes import MOST_ROUNDS
from rocmonitor.ingest.packed_rows import pack_labels
from rocmonitor.ingest.recount import Recount
from rocmonitor.store import batches, labels, pending, rollups

CELLS_AT_A_TIME = 1000
LABELS_AT_A_TIME = 250_000


def roll_up(job: Job) -> None:
    """Route the labels and count the changed periods, until no label is left looking for its period."""
    with job.read() as connection:
        has_work = pending.anything(connection, job.name)
    for _ in range(MOST_ROUNDS):
        if has_work:
            route_labels(job)
            has_work = _roll_up_stale_periods(job)


def _roll_up_stale_periods(job: Job) -> bool:
    """Return whether some labels went back to the inbox."""
    with job.read() as connection:
        stale = pending.periods(connection, job.name)
    has_seekers = False
    for is_reference, periods in stale.items():
        step = 4
        while periods:
            with job.read() as connection:
                recount = Recount(connection, job.name, job.config, is_reference, periods[:step])
            with job.write() as connection:
                _store(connection, job.name, recount)
            has_seekers |= any(len(moves.seeking) for moves in recount.label_moves.values())
            load = max(len(recount.cells) / CELLS_AT_A_TIME, recount.label_count / LABELS_AT_A_TIME, 0.01)
            periods, step = periods[step:], int(np.clip(step / load, 1, 100))
    return has_seekers


def _store(connection: sa.Connection, monitor: str, recount: Recount) -> None:
    rollups.replace(connection, monitor, recount.is_reference, list(recount.rollup_rows()))
    chunks = [chunk for moves in recount.label_moves.values() for chunk in moves.chunks]
    if labels.all_exist(connection, chunks):
        labels.remove(connection, chunks)
        for period, moves in recount.label_moves.items():
            labels.add(connection, monitor, labels.IN_PERIOD, pack_labels(moves.staying), period)
            labels.add(connection, monitor, labels.INBOX, pack_labels(moves.seeking))
            labels.add(connection, monitor, labels.UNMATCHED, pack_labels(moves.unmatched))
            labels.add(connection, monitor, labels.AMBIGUOUS, pack_labels(moves.ambiguous))
    else:  # some were retracted meanwhile, so all stay where they are and their periods are counted again
        batches.mark_stale(connection, monitor, recount.label_moves)
    # Ids that were lost since this pass routed its labels are left for the next.
    pending.tick_off(connection, recount.folded_parts, [mark.id for mark in recount.marks if not mark.lost_ids])
