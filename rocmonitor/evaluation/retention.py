"""Dropping the kept rows of old periods. Their counters stay, as parts of the batches that brought them."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import sqlalchemy as sa

from rocmonitor.config import ALL
from rocmonitor.evaluation.job import Job
from rocmonitor.evaluation.label_routes import PORTION, take_labels
from rocmonitor.ingest.label_join import join
from rocmonitor.ingest.packed_rows import ARRIVAL_BITS, LateLabels, unpack_labels, unpack_rows
from rocmonitor.ingest.tally import count_cells, split_by
from rocmonitor.inputs.arrays import Mask
from rocmonitor.store import batches, id_index, kept, labels, pending, rollups


@dataclass(frozen=True)
class Dropped:
    periods: int
    rows: int
    unjoined_labels: int

    def __str__(self) -> str:
        labels = f", and {self.unjoined_labels:,} old labels that matched nothing" if self.unjoined_labels else ""
        return f"Dropped {self.rows:,} kept rows of {self.periods:,} settled periods{labels}. The history is unchanged."


def drop_kept_rows(job: Job, before: datetime) -> Dropped:
    """Of the settled periods that ended by `before`."""
    with job.read() as connection:
        candidates = kept.periods_before(connection, job.name, job.config.calendar.period_of(before))
        span = range(candidates[0], candidates[-1] + 1) if candidates else None
        outline = rollups.outline(connection, job.name, ALL, span) if span else ()
    provisional = {row.period for row in outline if not row.settled}
    dropped = []
    for period in (period for period in candidates if period not in provisional):
        with job.write() as connection:
            if not pending.touches(connection, job.name, period):  # else the next time, once that is joined
                dropped.append(_drop_period(connection, job, period))
    if not dropped:
        return Dropped(0, 0, 0)
    with job.write() as connection:
        id_index.forget_dropped(connection, job.name)
        return Dropped(len(dropped), sum(dropped), _drop_unjoined_labels(connection, job, before))


def _drop_period(connection: sa.Connection, job: Job, period: int) -> int:
    chunks, late = kept.of_period(connection, job.name, period), labels.of_period(connection, job.name, period)
    joined = join(unpack_rows(chunk.packed for chunk in chunks), unpack_labels([chunk.packed for chunk in late]))
    batch_of = np.repeat([chunk.batch_id for chunk in chunks], [chunk.row_count for chunk in chunks])
    shared = {"monitor": job.name, "is_reference": False, "folded": True, "had_ids": True, "fingerprint": None}
    for batch, positions in split_by(batch_of[joined.origins]):
        cells = count_cells(joined.rows.take(positions), np.full(len(positions), period), job.config)
        parts = ({**shared, **cell._asdict(), "batch_id": batch, "counters": of.to_bytes()} for cell, of in cells)
        batches.add_parts(connection, parts)
    kept.remove(connection, job.name, period)
    labels.remove(connection, [chunk.id for chunk in late])
    # With one of its scorings gone, an ambiguous label could later pass for that of another.
    ids = joined.rows.ids
    assert ids is not None
    _drop_labels(connection, job, labels.AMBIGUOUS, lambda found: np.isin(found["id"][:, 0], ids[:, 0]))
    return len(batch_of)


def _drop_unjoined_labels(connection: sa.Connection, job: Job, before: datetime) -> int:
    """They hold ids too. Each was reported by `status` for as long as rows are kept."""
    last_old_batch = labels.latest_batch_before(connection, job.name, before)
    return sum(
        _drop_labels(connection, job, place, lambda found: found["arrival"] >> ARRIVAL_BITS <= last_old_batch)
        for place in (labels.UNMATCHED, labels.AMBIGUOUS)
    )


def _drop_labels(connection: sa.Connection, job: Job, place: str, which: Callable[[LateLabels], Mask]) -> int:
    return sum(
        len(take_labels(connection, job, labels.read(connection, chunks), which, place))
        for chunks in labels.portions(connection, job.name, place, PORTION)
    )
