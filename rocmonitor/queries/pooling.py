"""Pooling a range of periods. What no pass has seen yet is joined and counted in memory, as a pass would do it."""

from collections.abc import Iterator

import numpy as np

from rocmonitor.evaluation.label_routes import ids_to_look_up, routes, start_again
from rocmonitor.evaluation.rollup import MOST_ROUNDS, Portion
from rocmonitor.ingest.label_join import NEVER
from rocmonitor.ingest.late_labels import LateLabels, Match, together
from rocmonitor.ingest.packed_rows import unpack_labels, unpack_rows
from rocmonitor.periods import Moment, to_micros
from rocmonitor.queries.snapshot import Snapshot
from rocmonitor.stats import Counters
from rocmonitor.store import id_index, kept, labels, pending, rollups
from rocmonitor.store.id_index import Scorings
from rocmonitor.store.schema import in_groups


def pooled_counters(snapshot: Snapshot, segment: str, since: Moment | None, until: Moment | None) -> Counters:
    """Pool the periods that start from `since` and before `until`."""
    snapshot.check_segment(segment)
    connection, name, config, calendar = snapshot.connection, snapshot.name, snapshot.config, snapshot.calendar
    start = rollups.EVER.start if since is None else calendar.first_from(calendar.moment(since))
    stop = rollups.EVER.stop if until is None else calendar.first_from(calendar.moment(until))
    stored = rollups.outline(connection, name, segment, range(start, stop))
    if not pending.anything(connection, name):
        return rollups.pooled(connection, name, segment, [row.period for row in stored], config)

    recounted = {period: counters for period, counters in _recount(snapshot, segment) if start <= period < stop}
    unchanged = [row.period for row in stored if row.period not in recounted]
    waited = calendar.period_of(snapshot.now - config.labels.wait)
    pieces = [rollups.pooled(connection, name, segment, unchanged, config)]
    for period, counters in recounted.items():
        is_negative = config.labels.missing_is_negative and period < waited
        pieces.append(counters.with_missing_as_negative() if is_negative else counters)
    return Counters.merge(pieces)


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
            portion = Portion(connection, name, snapshot.config, snapshot.now, False, group, labels_in)
            yield from ((period, of) for (period, in_segment), of in portion.cells.items() if in_segment == segment)
            for period, moves in portion.label_moves.items():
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
