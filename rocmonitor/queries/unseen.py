"""Joining and counting in memory what no pass has seen yet, with the code that a pass uses."""

from collections.abc import Iterator

import numpy as np

from rocmonitor.ingest.candidates import NEVER
from rocmonitor.ingest.label_routes import MOST_ROUNDS, ids_to_look_up, routes, start_again
from rocmonitor.ingest.late_labels import LateLabels, Match, together
from rocmonitor.ingest.packed_rows import unpack_labels, unpack_rows
from rocmonitor.ingest.recount import Recount
from rocmonitor.ingest.stored_rows import read_late_labels
from rocmonitor.periods import to_micros
from rocmonitor.queries.snapshot import Snapshot
from rocmonitor.stats import Counters
from rocmonitor.store import id_index, kept, labels, pending
from rocmonitor.store.id_index import Scorings
from rocmonitor.store.statements import in_groups


def recount_unseen(snapshot: Snapshot, segment: str) -> Iterator[tuple[int, Counters]]:
    """Yield the counters of each period that a pass would change. Where one comes twice, the later ones hold."""
    connection, name = snapshot.connection, snapshot.name
    loss = pending.last_chunk_before_loss(connection, name)
    places = [labels.INBOX, labels.UNMATCHED] if loss is None else [labels.INBOX, labels.UNMATCHED, labels.AMBIGUOUS]
    chunks = [chunk for place in places for chunk in labels.in_place(connection, name, place)]
    seeking = unpack_labels(chunk.packed for chunk in labels.read(connection, chunks))
    periods = set(pending.periods(connection, name)[False])
    routed = {chunk.period for chunk in labels.read(connection, labels.in_place(connection, name, labels.ROUTED))}
    labels_in = {period: [read_late_labels(connection, name, period)] for period in routed}
    earliest = to_micros(snapshot.calendar.start(min(periods))) if periods else NEVER
    with_outcomes = labels.read(connection, labels.with_outcomes_since(connection, name, earliest))
    for period in {chunk.period for chunk in with_outcomes}:
        stored = read_late_labels(connection, name, period)  # a new row may be the scoring that some of them name
        is_outcome = stored["match"] == Match.OUTCOME
        labels_in[period], seeking = [stored[~is_outcome]], together([seeking, stored[is_outcome]])
        periods.add(period)
    start_again(seeking)
    for _ in range(MOST_ROUNDS):
        for _, period, found in routes(seeking, _scorings(snapshot, seeking), snapshot.calendar, loss):
            if period is not None:
                labels_in[period] = [*(labels_in.get(period) or [read_late_labels(connection, name, period)]), found]
                periods.add(period)
        seekers = []
        for group in in_groups(sorted(periods), 20):
            recount = Recount(connection, name, snapshot.config, False, group, labels_in)
            yield from ((period, of) for (period, in_segment), of in recount.cells.items() if in_segment == segment)
            for period, moves in recount.label_moves.items():
                labels_in[period] = [moves.staying]
                seekers.append(moves.seeking)
        seeking, periods = together(seekers), set()


def _scorings(snapshot: Snapshot, seeking: LateLabels) -> Scorings:
    """The scorings of these labels' ids: in the index, and in the rows that it does not have yet."""
    keys = ids_to_look_up(seeking)
    found = [id_index.find(snapshot.connection, snapshot.name, keys)]
    for chunk in kept.read(snapshot.connection, monitor=snapshot.name, is_indexed=False) if len(keys) else ():
        rows = unpack_rows(chunk.packed)
        found.append(Scorings(rows.ids[:, 0], np.full(len(rows), chunk.id), np.full(len(rows), chunk.period)))
    return Scorings(*map(np.concatenate, zip(*found, strict=True)))
