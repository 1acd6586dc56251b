"""Folding what is new into the roll-ups of the periods that it touches."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import sqlalchemy as sa

from rocmonitor.config import ALL, MonitorConfig
from rocmonitor.evaluation.job import Job
from rocmonitor.evaluation.label_routes import route_labels
from rocmonitor.ingest.label_join import Joined, join
from rocmonitor.ingest.late_labels import LateLabels, Match, together
from rocmonitor.ingest.packed_rows import pack_labels, unpack_labels, unpack_rows
from rocmonitor.ingest.tally import Cell, Tally, count_cells
from rocmonitor.stats import Counters
from rocmonitor.store import kept, labels, pending, rollups

CELLS_AT_A_TIME = 1000
LABELS_AT_A_TIME = 250_000
# A label can lose its scoring, then miss one at its own time, and then find the one before that time.
MOST_ROUNDS = 4
MISFITS = ("repeated_rows", "unmatched_labels", "ambiguous_labels")


def roll_up(job: Job) -> None:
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
        step = 1
        while periods:
            with job.read() as connection:
                portion = Portion(connection, job.name, job.config, is_reference, periods[:step])
            with job.write() as connection:
                portion.store(connection)
            has_seekers |= any(len(moves.seeking) for moves in portion.label_moves.values())
            load = max(len(portion.cells) / CELLS_AT_A_TIME, portion.label_count / LABELS_AT_A_TIME, 0.01)
            periods, step = periods[step:], int(np.clip(step / load, 1, 100))
    return has_seekers


@dataclass(frozen=True)
class LabelMoves:
    """Where the labels of one period go after a join, and the chunks that they came in."""

    chunks: list[int]
    staying: LateLabels
    seeking: LateLabels
    unmatched: LateLabels
    ambiguous: LateLabels


class Portion:
    """The roll-ups of some periods, worked out from one snapshot. Nothing is written before `store`.

    Args:
        labels_in: For a reader, who can move no label: all the late labels of some periods, in place of those stored.
    """

    def __init__(
        self,
        connection: sa.Connection,
        monitor: str,
        config: MonitorConfig,
        is_reference: bool,
        periods: Sequence[int],
        labels_in: Mapping[int, list[LateLabels]] | None = None,
    ) -> None:
        self._monitor, self._config, self._is_reference, self._periods = monitor, config, is_reference, periods
        self._labels_in = labels_in or {}
        self._marks = pending.marks(connection, monitor, is_reference, periods)
        self._folded_parts: list[int] = []
        self._misfits: dict[int, dict[str, int]] = defaultdict(dict)
        self.label_moves: dict[int, LabelMoves] = {}
        self.label_count = 0
        tally = Tally(config)
        rebuilt = {mark.period for mark in self._marks} | (self._labels_in.keys() & periods)
        for cell, counters in self._pieces(connection, rebuilt):
            tally.add_counters(cell, counters)
        self.cells = dict(tally.drain())

    def store(self, connection: sa.Connection) -> None:
        rollups.replace(connection, self._monitor, self._is_reference, self._periods, list(self._rows()))
        for period, moves in self.label_moves.items():
            if not labels.all_exist(connection, moves.chunks):
                continue  # some were retracted meanwhile, which has marked the period again
            labels.remove(connection, moves.chunks)
            labels.add(connection, self._monitor, labels.IN_PERIOD, pack_labels(moves.staying), period)
            labels.add(connection, self._monitor, labels.INBOX, pack_labels(moves.seeking))
            labels.add(connection, self._monitor, labels.UNMATCHED, pack_labels(moves.unmatched))
            labels.add(connection, self._monitor, labels.AMBIGUOUS, pack_labels(moves.ambiguous))
        # Ids that were lost since this pass routed its labels are left for the next.
        pending.tick_off(connection, self._folded_parts, [mark.id for mark in self._marks if not mark.lost_ids])

    def _pieces(self, connection: sa.Connection, rebuilt: set[int]) -> Iterator[tuple[Cell, Counters]]:
        """New parts add to a stored roll-up. Any other change rebuilds the period."""
        nothing = Counters()
        for stored in rollups.of_periods(connection, self._monitor, self._is_reference, self._periods):
            is_kept = stored.period not in rebuilt
            yield Cell(stored.period, stored.segment), Counters.from_bytes(stored.counters) if is_kept else nothing
            if is_kept and stored.segment == ALL:
                self._misfits[stored.period] = {misfit: getattr(stored, misfit) for misfit in MISFITS}
        for periods, only_new in ((sorted(rebuilt), False), (sorted(set(self._periods) - rebuilt), True)):
            for part in pending.parts_of(connection, self._monitor, self._is_reference, periods, only_new=only_new):
                yield Cell(part.period, part.segment), Counters.from_bytes(part.counters)
                if not part.folded:
                    self._folded_parts.append(part.id)
        for period in () if self._is_reference else sorted(rebuilt):
            joined = self._join(connection, period)
            self._misfits[period] = {"repeated_rows": joined.repeated_rows, "unmatched_labels": joined.overruled}
            yield Cell(period, ALL), nothing
            yield from count_cells(joined.rows, np.full(len(joined.rows), period), self._config)

    def _join(self, connection: sa.Connection, period: int) -> Joined:
        stored = () if period in self._labels_in else labels.of_period(connection, self._monitor, period)
        late = together([unpack_labels(chunk.packed for chunk in stored), *self._labels_in.get(period, [])])
        losses = [mark.last_chunk for mark in self._marks if mark.period == period and mark.last_chunk is not None]
        chunks = kept.of_period(connection, self._monitor, period)
        joined = join({chunk.id: unpack_rows([chunk.packed])[0] for chunk in chunks}, late, min(losses, default=0))
        is_as_stored = len(joined.labels) == len(late) and not losses and (late["match"] == Match.JOINED).all()
        if len(late) and not is_as_stored:
            self.label_count += len(late)
            leaving = joined.seeking, joined.unmatched, joined.ambiguous
            self.label_moves[period] = LabelMoves([chunk.id for chunk in stored], joined.labels, *leaving)
        return joined

    def _rows(self) -> Iterator[dict[str, Any]]:
        for (period, segment), counters in self.cells.items():
            whole = self.cells.get(Cell(period, ALL), Counters())
            yield {
                "period": period,
                "segment": segment,
                "row_count": counters.row_count,
                "positives": counters.positives.count,
                "negatives": counters.negatives.count,
                "unlabelled": counters.unlabelled.count,
                "awaits_labels": whole.unlabelled.count > 0,
                "counters": counters.to_bytes(),
                **dict.fromkeys(MISFITS, 0),
                **(self._misfits[period] if segment == ALL else {}),
            }
