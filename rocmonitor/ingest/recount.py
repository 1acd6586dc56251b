"""Working out the roll-ups of some periods from what is new in them. It writes nothing, so readers use it too."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import numpy as np
import sqlalchemy as sa

from rocmonitor.config import ALL, MonitorConfig
from rocmonitor.ingest.label_differences import is_worth_it, join_before_and_after, with_difference
from rocmonitor.ingest.label_join import Joined, join
from rocmonitor.ingest.label_revisions import with_revisions
from rocmonitor.ingest.late_labels import LateLabels, Match, together
from rocmonitor.ingest.packed_rows import CHUNK_ROWS, unpack_labels
from rocmonitor.ingest.stored_rows import read_kept_rows
from rocmonitor.ingest.tally import Cell, Tally, count_cells
from rocmonitor.periods import MICROSECOND, Calendar
from rocmonitor.stats import Counters
from rocmonitor.stats.label_changes import UNKNOWN_AGE
from rocmonitor.store import batches, id_index, labels, pending, rollups
from rocmonitor.store.schema import Record

PERIOD_FACTS = ("repeated_rows", "unmatched_labels", "ambiguous_labels", "is_live")
LIVE_WITHIN = timedelta(days=2)


@dataclass(frozen=True)
class LabelMoves:
    """Where the labels of one period go after a join, and the chunks that they came in."""

    chunks: list[int]
    staying: LateLabels
    seeking: LateLabels
    unmatched: LateLabels
    ambiguous: LateLabels


class Recount:
    """The roll-ups that change in some periods, worked out from one snapshot.

    Args:
        labels_in: For a reader, who can move no label: all the late labels of some periods, in place of those stored.
    """

    def __init__(
        self,
        connection: sa.Connection,
        monitor: str,
        config: MonitorConfig,
        now: datetime,
        is_reference: bool,
        periods: Sequence[int],
        labels_in: Mapping[int, list[LateLabels]] | None = None,
    ) -> None:
        self._connection, self._monitor, self._config, self._now = connection, monitor, config, now
        self.is_reference, self._labels_in = is_reference, labels_in or {}
        self.marks = pending.marks(connection, monitor, is_reference, periods)
        self._stored: dict[int, dict[Cell, Counters]] = defaultdict(dict)
        self._facts = {period: dict.fromkeys(PERIOD_FACTS, 0) for period in periods}
        self.folded_parts: list[int] = []
        self.cells: dict[Cell, Counters] = {}
        self.label_moves: dict[int, LabelMoves] = {}
        self.label_count = 0
        self._read_stored(periods)
        rebuilt = {mark.period for mark in self.marks} | (self._labels_in.keys() & periods)
        self._fold_new_parts(sorted(set(periods) - rebuilt))
        if not is_reference:
            rebuilt |= self._apply_labels(sorted(set(periods) - rebuilt))
        for period in sorted(rebuilt):
            self._rebuild(period)

    def rollup_rows(self) -> Iterator[dict[str, Any]]:
        """Yield each changed cell as the columns of its roll-up."""
        for (period, segment), counters in self.cells.items():
            facts = self._facts[period]
            yield {
                "period": period,
                "segment": segment,
                "row_count": counters.row_count,
                "positives": counters.positives.count,
                "negatives": counters.negatives.count,
                "unlabelled": counters.unlabelled.count,
                "awaits_labels": self.cells[Cell(period, ALL)].unlabelled.count > 0,
                "has_changes": len(self.cells[Cell(period, ALL)].changes) > 0,
                "counters": counters.to_bytes(),
                **(facts if segment == ALL else dict.fromkeys(PERIOD_FACTS, 0)),
                "is_live": bool(facts["is_live"]),
            }

    def _read_stored(self, periods: Sequence[int]) -> None:
        for row in rollups.of_periods(self._connection, self._monitor, self.is_reference, periods):
            self._stored[row.period][Cell(row.period, row.segment)] = Counters.from_bytes(row.counters)
            if row.segment == ALL:
                self._facts[row.period] = {name: getattr(row, name) for name in PERIOD_FACTS}
        for period in self._stored:  # a backfill that dated its labels goes on as a live period while it awaits more
            ages = self._whole(period).changes["age"]
            is_dated = len(ages) > 0 and UNKNOWN_AGE not in ages
            if is_dated and self._now < self._config.calendar.end(period) + self._config.labels.wait:
                self._facts[period]["is_live"] = True
        if new := [period for period in periods if period not in self._stored and not self.is_reference]:
            for period in _live_periods(self._connection, self._monitor, new, self._config.calendar, self._now):
                self._facts[period]["is_live"] = True

    def _fold_new_parts(self, periods: list[int]) -> None:
        tally = Tally(self._config)
        for cell, counters in self._parts(periods, only_new=True):
            tally.add_counters(cell, counters)
        for cell, counters in tally.drain():
            self.cells[cell] = Counters.merge([*filter(None, [self._stored[cell.period].get(cell)]), counters])
        for period in {cell.period for cell in self.cells}:
            self._keep_cells_in_step(period)

    def _apply_labels(self, periods: list[int]) -> set[int]:
        """Apply the routed labels as differences. Return the periods in which that cannot be done."""
        routed = labels.of_periods(self._connection, self._monitor, periods, [labels.ROUTED])
        counts, folded = Counter[int](), {cell.period for cell in self.cells}
        for chunk in routed:
            counts[chunk.period] += chunk.label_count
        few = [
            period
            for period, count in counts.items()
            if period not in folded and is_worth_it(count, self._whole(period).row_count, self._config)
        ]
        chunks = defaultdict(list)
        for chunk in labels.of_periods(self._connection, self._monitor, few):
            chunks[chunk.period].append(chunk)
        new = {period: _unpacked(chunks[period], labels.ROUTED) for period in few}
        scorings = id_index.find(self._connection, self._monitor, together(new.values())["id"][:, 0])
        applied = set()
        for period in few:
            row_chunks = np.unique(scorings.chunks[scorings.periods == period]).tolist()
            if self._apply_difference(period, row_chunks, chunks[period], new[period]):
                applied.add(period)
        return counts.keys() - applied

    def _apply_difference(self, period: int, row_chunks: list[int], chunks: list[Record], new: LateLabels) -> bool:
        small = [chunk for chunk in chunks if chunk.place == labels.ROUTED or chunk.label_count < CHUNK_ROWS // 2]
        rewritten = _unpacked(small, labels.IN_PERIOD)
        old = together([rewritten, _unpacked([chunk for chunk in chunks if chunk not in small], labels.IN_PERIOD)])
        old = old.compress(np.isin(old["id"][:, 0], new["id"][:, 0]))
        facts = self._facts[period]
        before, after = join_before_and_after(self._connection, row_chunks, old, new, is_live=bool(facts["is_live"]))
        cells = with_difference(self._stored[period], period, before.rows, after.rows, self._config)
        if cells is None or len(before.labels) < len(old):
            return False
        self.cells |= {Cell(period, ALL): self._whole(period)} | cells
        self._keep_cells_in_step(period)
        facts["unmatched_labels"] += after.overruled - before.overruled
        staying = together([rewritten, after.labels[~np.isin(after.labels["arrival"], old["arrival"])]])
        leaving = after.seeking, after.unmatched, after.ambiguous
        self.label_moves[period] = LabelMoves([chunk.id for chunk in small], staying, *leaving)
        return True

    def _keep_cells_in_step(self, period: int) -> None:
        """A segment that has not changed must be written too when its period starts or stops awaiting labels."""
        whole = self.cells.get(Cell(period, ALL), Counters())
        if bool(whole.unlabelled.count) != bool(self._whole(period).unlabelled.count):
            self.cells |= {cell: counters for cell, counters in self._stored[period].items() if cell not in self.cells}

    def _rebuild(self, period: int) -> None:
        tally, stored = Tally(self._config), self._stored[period]
        for cell, counters in self._parts([period], only_new=False):
            tally.add_counters(cell, counters)
        if not self.is_reference:
            joined = self._join(period)
            misfits = {"repeated_rows": joined.repeated_rows, "unmatched_labels": joined.overruled}
            self._facts[period] |= {**misfits, "ambiguous_labels": 0}
            for cell, counters in count_cells(joined.rows, np.full(len(joined.rows), period), self._config):
                tally.add_counters(cell, counters)
        cells = dict.fromkeys([Cell(period, ALL), *stored], Counters()) | dict(tally.drain())
        if self._facts[period]["is_live"]:
            age = self._config.calendar.period_of(self._now - MICROSECOND) - period
            cells |= {cell: with_revisions(cells[cell], old, age, self._config.pinned) for cell, old in stored.items()}
        self.cells |= cells

    def _parts(self, periods: list[int], *, only_new: bool) -> Iterator[tuple[Cell, Counters]]:
        for part in pending.parts_of(self._connection, self._monitor, self.is_reference, periods, only_new=only_new):
            yield Cell(part.period, part.segment), Counters.from_bytes(part.counters)
            if not part.folded:
                self.folded_parts.append(part.id)

    def _join(self, period: int) -> Joined:
        stored = () if period in self._labels_in else labels.of_periods(self._connection, self._monitor, [period])
        late = together([unpack_labels(chunk.packed for chunk in stored), *self._labels_in.get(period, [])])
        losses = [mark.last_chunk for mark in self.marks if mark.period == period and mark.last_chunk is not None]
        rows = read_kept_rows(self._connection, self._monitor, period)
        joined = join(rows, late, min(losses, default=0), is_live=bool(self._facts[period]["is_live"]))
        were_joined = (late["match"] == Match.JOINED).all() and all(chunk.place != labels.ROUTED for chunk in stored)
        if len(late) and (losses or not were_joined or len(joined.labels) < len(late)):
            self.label_count += len(late)
            leaving = joined.seeking, joined.unmatched, joined.ambiguous
            self.label_moves[period] = LabelMoves([chunk.id for chunk in stored], joined.labels, *leaving)
        return joined

    def _whole(self, period: int) -> Counters:
        return self._stored[period].get(Cell(period, ALL), Counters())


def _unpacked(chunks: Sequence[Record], place: str) -> LateLabels:
    return unpack_labels(chunk.packed for chunk in chunks if chunk.place == place)


def _live_periods(
    connection: sa.Connection, monitor: str, periods: Sequence[int], calendar: Calendar, now: datetime
) -> Iterator[int]:
    """Yield the periods whose first rows came about when they ended. A pass sees no row before it has come."""
    slack = max(LIVE_WITHIN, calendar.length)
    on_time = batches.received_by(connection, monitor, calendar.start(periods[0]), calendar.end(periods[-1]) + slack)
    for period in periods:
        start, end = calendar.start(period), calendar.end(period)
        holders = (batch for batch in on_time if batch.first_time < end and batch.last_time >= start)
        if start - slack <= now <= end + slack or any(batch.received_at <= end + slack for batch in holders):
            yield period
