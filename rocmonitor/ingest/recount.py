"""Working out the roll-ups of some periods from what is new in them. It writes nothing, so readers use it too."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import sqlalchemy as sa

from rocmonitor.config import ALL, MonitorConfig
from rocmonitor.ingest.label_differences import is_worth_it, join_before_and_after, with_difference
from rocmonitor.ingest.label_join import Joined, Receipts, join
from rocmonitor.ingest.label_revisions import with_revisions
from rocmonitor.ingest.late_labels import LateLabels, Match, together
from rocmonitor.ingest.packed_rows import CHUNK_ROWS, unpack_labels
from rocmonitor.ingest.stored_rows import read_kept_rows
from rocmonitor.ingest.tally import Cell, Tally, count_cells
from rocmonitor.periods import to_micros
from rocmonitor.stats import Counters
from rocmonitor.stats.label_changes import flips_in
from rocmonitor.store import deliveries, id_index, labels, pending, rollups
from rocmonitor.store.schema import Record

PERIOD_FACTS = ("repeated_rows", "unmatched_labels", "ambiguous_labels")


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
        is_reference: bool,
        periods: Sequence[int],
        labels_in: Mapping[int, list[LateLabels]] | None = None,
    ) -> None:
        self._connection, self._monitor, self._config = connection, monitor, config
        self.is_reference, self._labels_in = is_reference, labels_in or {}
        self.marks = pending.marks(connection, monitor, is_reference, periods)
        self._stored: dict[int, dict[Cell, bytes]] = defaultdict(dict)
        self._live = set() if is_reference else deliveries.live_periods(connection, monitor, periods, config)
        self._with_new_rows: set[int] = set()
        self._unrestated: set[Cell] = set()  # their rows changed before, and no pass has restated them yet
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
        of_period = {period: self._of_period(period) for period in {cell.period for cell in self.cells}}
        for (period, segment), counters in self.cells.items():
            yield {
                "period": period,
                "segment": segment,
                "row_count": counters.row_count,
                "positives": counters.positives.count,
                "negatives": counters.negatives.count,
                "unlabelled": counters.unlabelled.count,
                "barred_labels": counters.barred_labels,
                "counters": counters.to_bytes(),
                "has_new_rows": period in self._with_new_rows or Cell(period, segment) in self._unrestated,
                **(of_period[period] if segment == ALL else dict.fromkeys(of_period[period], 0)),
            }

    def _of_period(self, period: int) -> dict[str, Any]:
        """What only the roll-up of all rows holds."""
        changes, is_live = self.cells[Cell(period, ALL)].changes, period in self._live
        return self._facts[period] | {
            "is_live": is_live,
            "has_changes": len(changes) > 0,
            "is_dated": not is_live and bool((changes["age"] > 0).any()),
            "flipped": round(flips_in(changes)),
        }

    def _read_stored(self, periods: Sequence[int]) -> None:
        for row in rollups.of_periods(self._connection, self._monitor, self.is_reference, periods):
            cell = Cell(row.period, row.segment)
            self._stored[row.period][cell] = row.counters
            if row.stale and row.has_new_rows:
                self._unrestated.add(cell)
            if row.segment == ALL:
                self._facts[row.period] = {name: getattr(row, name) for name in PERIOD_FACTS}

    def _counters(self, cell: Cell) -> Counters:
        packed = self._stored[cell.period].get(cell)
        return Counters.from_bytes(packed) if packed else Counters()

    def _receipts(self, period: int) -> Receipts:
        return receipts_of(period, period in self._live, self._config)

    def _fold_new_parts(self, periods: list[int]) -> None:
        tally = Tally(self._config)
        for cell, counters in self._parts(periods, only_new=True):
            tally.add_counters(cell, counters)
        for cell, counters in tally.drain():
            is_first = cell not in self._stored[cell.period]
            self.cells[cell] = counters if is_first else Counters.merge([self._counters(cell), counters])
            self._with_new_rows.add(cell.period)

    def _apply_labels(self, periods: list[int]) -> set[int]:
        """Apply the routed labels as differences. Return the periods in which that cannot be done."""
        routed = labels.of_periods(self._connection, self._monitor, periods, [labels.ROUTED])
        counts, folded = Counter[int](), {cell.period for cell in self.cells}
        for chunk in routed:
            counts[chunk.period] += chunk.label_count
        wholes = {period: self._counters(Cell(period, ALL)) for period in counts.keys() - folded}
        few = [period for period, whole in wholes.items() if is_worth_it(counts[period], whole.row_count, self._config)]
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
        receipts = self._receipts(period)
        if not receipts.is_live and (~new["is_dated"] & (new["known"] < receipts.awaited_until)).any():
            return False  # whether their ages are known depends on the period's other labels
        before, after = join_before_and_after(self._connection, row_chunks, old, new, receipts)
        cells = with_difference(self._counters, period, before.rows, after.rows, self._config)
        if cells is None or len(before.labels) < len(old):
            return False
        self.cells |= cells or {Cell(period, ALL): self._counters(Cell(period, ALL))}
        self._facts[period]["unmatched_labels"] += after.overruled - before.overruled
        staying = together([rewritten, after.labels[~np.isin(after.labels["arrival"], old["arrival"])]])
        leaving = after.seeking, after.unmatched, after.ambiguous
        self.label_moves[period] = LabelMoves([chunk.id for chunk in small], staying, *leaving)
        return True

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
        if not self.is_reference and (revisions := deliveries.revisions(self._connection, self._monitor, period)):
            cells = {cell: with_revisions(of, cell.segment, revisions, self._config) for cell, of in cells.items()}
        if any(mark.period == period for mark in self.marks) or period in self._with_new_rows:
            self._with_new_rows.add(period)
            self.cells |= cells
        else:  # a few labels leave most segments as they were
            changed = (cell for cell in cells if cell.segment == ALL or cells[cell].to_bytes() != stored.get(cell))
            self.cells |= {cell: cells[cell] for cell in changed}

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
        joined = join(rows, late, self._receipts(period), min(losses, default=0))
        were_joined = (late["match"] == Match.JOINED).all() and all(chunk.place != labels.ROUTED for chunk in stored)
        if len(late) and (losses or not were_joined or len(joined.labels) < len(late)):
            self.label_count += len(late)
            leaving = joined.seeking, joined.unmatched, joined.ambiguous
            self.label_moves[period] = LabelMoves([chunk.id for chunk in stored], joined.labels, *leaving)
        return joined


def _unpacked(chunks: Sequence[Record], place: str) -> LateLabels:
    return unpack_labels(chunk.packed for chunk in chunks if chunk.place == place)


def receipts_of(period: int, is_live: bool, config: MonitorConfig) -> Receipts:
    """Which times of receipt give the age of a period's labels."""
    return Receipts(is_live, to_micros(config.calendar.end(period) + config.labels.wait))
