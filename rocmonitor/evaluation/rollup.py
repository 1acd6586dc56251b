"""Folding what is new into the roll-ups of the periods that it touches."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import sqlalchemy as sa

from rocmonitor.config import ALL
from rocmonitor.evaluation.job import Job
from rocmonitor.evaluation.label_routes import route_labels
from rocmonitor.ingest.label_join import join, latest
from rocmonitor.ingest.packed_rows import unpack_labels, unpack_rows
from rocmonitor.ingest.tally import Cell, Tally, count_cells
from rocmonitor.stats import Counters
from rocmonitor.store import kept, labels, pending, rollups

CELLS_AT_A_TIME = 1000
MISFITS = ("repeated_rows", "unmatched_labels", "ambiguous_labels")


def roll_up(job: Job) -> None:
    with job.read() as connection:
        if not pending.anything(connection, job.name):
            return
    route_labels(job)
    with job.read() as connection:
        stale = pending.periods(connection, job.name)
    for reference, periods in stale.items():
        step = 1 if job.config.segments else 100
        while periods:
            cells = _Portion(job, reference, periods[:step]).roll_up()
            periods, step = periods[step:], int(np.clip(step * CELLS_AT_A_TIME // max(cells, 1), 1, 100))


@dataclass
class _Portion:
    """Some periods, read from one snapshot and written in one transaction."""

    job: Job
    reference: bool
    periods: Sequence[int]
    folded_parts: list[int] = field(default_factory=list)
    misfits: dict[int, dict[str, int]] = field(default_factory=lambda: defaultdict(dict))

    def roll_up(self) -> int:
        """How many roll-ups were written."""
        job, tally = self.job, Tally(self.job.config)
        with job.read() as connection:
            marks = pending.marks(connection, job.name, self.reference, self.periods)
            for cell, counters in self._pieces(connection, {mark.period for mark in marks}):
                tally.add_counters(cell, counters)
        rows = list(self._rows(dict(tally.drain())))
        with job.write() as connection:
            rollups.replace(connection, job.name, self.reference, self.periods, rows)
            # Ids that were lost since this pass routed its labels are left for the next.
            pending.tick_off(connection, self.folded_parts, [mark.id for mark in marks if not mark.lost_ids])
        return len(rows)

    def _pieces(self, connection: sa.Connection, rebuilt: set[int]) -> Iterator[tuple[Cell, Counters]]:
        """New parts add to a stored roll-up. A histogram cannot subtract, so any other change rebuilds the period."""
        name, nothing = self.job.name, Counters.merge([])
        for stored in rollups.of_periods(connection, name, self.reference, self.periods):
            is_kept = stored.period not in rebuilt
            yield Cell(stored.period, stored.segment), Counters.from_bytes(stored.counters) if is_kept else nothing
            if is_kept and stored.segment == ALL:
                self.misfits[stored.period] = {misfit: getattr(stored, misfit) for misfit in MISFITS}
        for periods, only_new in ((sorted(rebuilt), False), (sorted(set(self.periods) - rebuilt), True)):
            for part in pending.parts_of(connection, name, self.reference, periods, only_new=only_new):
                yield Cell(part.period, part.segment), Counters.from_bytes(part.counters)
                if not part.folded:
                    self.folded_parts.append(part.id)
        for period in () if self.reference else sorted(rebuilt):
            yield Cell(period, ALL), nothing
            yield from self._kept_pieces(connection, period)

    def _kept_pieces(self, connection: sa.Connection, period: int) -> Iterator[tuple[Cell, Counters]]:
        late = unpack_labels([chunk.packed for chunk in labels.of_period(connection, self.job.name, period)])
        chunks = unpack_rows(chunk.packed for chunk in kept.of_period(connection, self.job.name, period))
        if not chunks:
            self.misfits[period] = {"unmatched_labels": len(latest(late))}
            return
        joined = join(chunks, late)
        self.misfits[period] = {misfit: getattr(joined, misfit) for misfit in MISFITS}
        yield from count_cells(joined.rows, np.full(len(joined.rows), period), self.job.config)

    def _rows(self, cells: dict[Cell, Counters]) -> Iterator[dict[str, Any]]:
        for (period, segment), counters in cells.items():
            yield {
                "period": period,
                "segment": segment,
                "row_count": counters.row_count,
                "positives": counters.positives.count,
                "negatives": counters.negatives.count,
                "unlabelled": counters.unlabelled.count,
                "awaits_labels": Cell(period, ALL) in cells and cells[Cell(period, ALL)].unlabelled.count > 0,
                "counters": counters.to_bytes(),
                **dict.fromkeys(MISFITS, 0),
                **(self.misfits[period] if segment == ALL else {}),
            }
