"""Pooling a range of periods. What no pass has seen yet is joined and counted in memory, as a pass would do it."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from rocmonitor.alerts.cutoffs import is_past, rows_in_range
from rocmonitor.alerts.settling import Settling, as_judged, is_biased
from rocmonitor.alerts.wording import show_labelled_range
from rocmonitor.config import MonitorConfig
from rocmonitor.ingest.candidates import NEVER
from rocmonitor.ingest.label_routes import MOST_ROUNDS, ids_to_look_up, routes, start_again
from rocmonitor.ingest.late_labels import LateLabels, Match, together
from rocmonitor.ingest.packed_rows import unpack_labels, unpack_rows
from rocmonitor.ingest.recount import Recount
from rocmonitor.periods import Moment, to_micros
from rocmonitor.queries.snapshot import Snapshot
from rocmonitor.stats import Counters, Point
from rocmonitor.store import id_index, kept, labels, pending, rollups
from rocmonitor.store.id_index import Scorings
from rocmonitor.store.statements import in_groups


class Pooled(NamedTuple):
    """A range of periods, in two parts."""

    fair: Counters  # the periods whose labels can be trusted
    young: Counters  # the provisional ones, where their labels so far would mislead
    young_periods: list[int]
    cutoff: float | None  # the score from which the last period's rows get no label

    @property
    def whole(self) -> Counters:
        """Both parts together."""
        return Counters.merge([self.fair, self.young]) if self.young_periods else self.fair

    def has_no_labels_at(self, threshold: float | None, higher_is: str) -> bool:
        """Whether all the rows that a threshold flags lie past the cut-off."""
        return threshold is not None and self.cutoff is not None and bool(is_past(threshold, self.cutoff, higher_is))

    def flagging(self, share: float, higher_is: str) -> Point | None:
        """Find the threshold that flags at most this share of all scored rows. Its `tpr` is the share that it flags."""
        return Counters(self.whole.scores).roc(higher_is).threshold_for(flag_rate=share)

    def notes(self, config: MonitorConfig) -> list[str]:
        """The sentences that say what figures from `fair` leave out."""
        notes = [] if self.cutoff is None else [f"{show_labelled_range(self.cutoff, config).capitalize()}."]
        if self.young_periods:
            span = config.calendar.show_periods(self.young_periods[0], self.young_periods[-1])
            notes.append(f"Young periods are left out, as their labels are still coming: {span}.")
        return notes


def pool_range(
    snapshot: Snapshot, segment: str, since: Moment | None, until: Moment | None, *, with_pending: bool = True
) -> Pooled:
    """Pool the periods that start from `since` and before `until`: `with_pending`, or as of the last pass.

    Raises:
        InputError: The monitor has no such segment, or a time cannot be read.
    """
    snapshot.check_segment(segment)
    periods = snapshot.periods(since, until)
    has_pending = with_pending and pending.anything(snapshot.connection, snapshot.name)
    changed = dict(_recount(snapshot, segment)) if has_pending else {}
    return pool(snapshot, segment, periods, {period: of for period, of in changed.items() if period in periods})


def pool(snapshot: Snapshot, segment: str, periods: range, recounted: Mapping[int, Counters]) -> Pooled:
    """Pool the stored `periods`, with the `recounted` counters in place of some."""
    connection, name, config, habits = snapshot.connection, snapshot.name, snapshot.config, snapshot.habits
    stored = [row for row in rollups.outline(connection, name, segment, periods) if row.period not in recounted]
    waiting = [row.period for row in stored if not row.is_mature]
    ready = [rollups.pooled(connection, name, segment, [row.period for row in stored if row.is_mature], config)]
    young = [rollups.pooled(connection, name, segment, waiting, config)]
    settling = Settling.at(snapshot.now, config, habits)
    for period, counters in recounted.items():
        is_settled = settling.is_settled(period, awaits_labels=counters.unlabelled.count > 0)
        (ready if is_settled else young).append(as_judged(counters, is_settled, config, habits.cutoff_in(period)))
        if counters.row_count and not is_settled:
            waiting.append(period)
    cutoff, provisional = habits.cutoff_in(periods[-1]) if periods else None, Counters.merge(young)
    is_flagged = any(row.is_biased for row in stored)
    if waiting and (is_flagged or is_biased(rows_in_range(provisional, cutoff, config.higher_is), config, habits)):
        return Pooled(Counters.merge(ready), provisional, sorted(waiting), cutoff)
    return Pooled(Counters.merge([*ready, provisional] if waiting else ready), Counters(), [], cutoff)


def _recount(snapshot: Snapshot, segment: str) -> Iterator[tuple[int, Counters]]:
    """Yield the counters of each period that a pass would change. Where one comes twice, the later ones hold."""
    connection, name = snapshot.connection, snapshot.name
    loss = pending.last_chunk_before_loss(connection, name)
    places = [labels.INBOX, labels.UNMATCHED] if loss is None else [labels.INBOX, labels.UNMATCHED, labels.AMBIGUOUS]
    chunks = [chunk for place in places for chunk in labels.in_place(connection, name, place)]
    seeking = unpack_labels(chunk.packed for chunk in labels.read(connection, chunks))
    periods = set(pending.periods(connection, name)[False])
    routed = {chunk.period for chunk in labels.read(connection, labels.in_place(connection, name, labels.ROUTED))}
    labels_in = {period: [_labels_of(snapshot, period)] for period in routed}
    earliest = to_micros(snapshot.calendar.start(min(periods))) if periods else NEVER
    for period in {
        chunk.period for chunk in labels.read(connection, labels.with_outcomes_since(connection, name, earliest))
    }:
        stored = _labels_of(snapshot, period)  # a new row may be the scoring that some of them name
        is_outcome = stored["match"] == Match.OUTCOME
        labels_in[period], seeking = [stored[~is_outcome]], together([seeking, stored[is_outcome]])
        periods.add(period)
    start_again(seeking)
    for _ in range(MOST_ROUNDS):
        for _, period, found in routes(seeking, _scorings(snapshot, seeking), snapshot.calendar, loss):
            if period is not None:
                labels_in[period] = [*(labels_in.get(period) or [_labels_of(snapshot, period)]), found]
                periods.add(period)
        seekers = []
        for group in in_groups(sorted(periods), 20):
            recount = Recount(connection, name, snapshot.config, snapshot.now, False, group, labels_in)
            yield from ((period, of) for (period, in_segment), of in recount.cells.items() if in_segment == segment)
            for period, moves in recount.label_moves.items():
                labels_in[period] = [moves.staying]
                seekers.append(moves.seeking)
        seeking, periods = together(seekers), set()


def _labels_of(snapshot: Snapshot, period: int) -> LateLabels:
    return unpack_labels(chunk.packed for chunk in labels.of_periods(snapshot.connection, snapshot.name, [period]))


def _scorings(snapshot: Snapshot, seeking: LateLabels) -> Scorings:
    """The scorings of these labels' ids: in the index, and in the rows that it does not have yet."""
    keys = ids_to_look_up(seeking)
    found = [id_index.find(snapshot.connection, snapshot.name, keys)]
    for chunk in kept.read(snapshot.connection, monitor=snapshot.name, is_indexed=False) if len(keys) else ():
        (rows,) = unpack_rows([chunk.packed])
        assert rows.ids is not None
        found.append(Scorings(rows.ids[:, 0], np.full(len(rows), chunk.id), np.full(len(rows), chunk.period)))
    return Scorings(*map(np.concatenate, zip(*found, strict=True)))
