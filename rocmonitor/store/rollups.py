"""The counters of each period and segment, with every batch and label folded in. Only the lease holder writes them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from rocmonitor.alerts.habits import LabelHabits
from rocmonitor.alerts.reference import batch_periods
from rocmonitor.alerts.settling import Settling, as_judged
from rocmonitor.config import MonitorConfig
from rocmonitor.periods import EVER as EVER
from rocmonitor.stats import Counters
from rocmonitor.store.schema import Record, monitors, rollups
from rocmonitor.store.statements import in_groups

LARGEST_VALUES = 50


class PeriodOutline(NamedTuple):
    """What a roll-up says of its period without its histograms being read."""

    period: int
    row_count: int
    positives: int
    negatives: int
    unlabelled: int
    ended: bool
    settled: bool
    is_live: bool | None  # its rows came about when it ended
    is_biased: bool | None  # its labels so far would mislead
    is_decided: bool | None  # the labels that are still missing cannot matter

    @property
    def is_mature(self) -> bool:
        """Whether the rules need not wait for more labels."""
        return self.settled or bool(self.is_decided)


_OF_MONITOR = rollups.c.monitor == sa.bindparam("name")
_OF_SEGMENT = (
    _OF_MONITOR & (rollups.c.is_reference == sa.bindparam("reference")) & (rollups.c.segment == sa.bindparam("of"))
)
_IN_PERIODS = rollups.c.period.in_(sa.bindparam("periods", expanding=True))
_IN_RANGE = rollups.c.period.between(sa.bindparam("first"), sa.bindparam("last"))
_OF_PERIODS = _OF_MONITOR & (rollups.c.is_reference == sa.bindparam("reference")) & _IN_PERIODS
_HAS_ROWS = rollups.c.row_count > 0
_SPENT = ~_HAS_ROWS & (rollups.c.unmatched_labels + rollups.c.ambiguous_labels == 0)
_WAITED = rollups.c.period < sa.bindparam("waited")
_IS_FINAL = ~rollups.c.awaits_labels & (rollups.c.period < sa.bindparam("final"))

_OUTLINE = (
    sa.select(*rollups.c[PeriodOutline._fields]).where(_OF_SEGMENT, _IN_RANGE, _HAS_ROWS).order_by(rollups.c.period)
)
_HABITS = sa.select(monitors.c.label_habits).where(monitors.c.monitor == sa.bindparam("name")).scalar_subquery()
_COUNTERS = sa.select(rollups.c.period, rollups.c.settled, rollups.c.counters, _HABITS).where(
    _OF_SEGMENT, _IN_PERIODS, _HAS_ROWS
)
_STALE = sa.select(*rollups.c["segment", "is_reference", "period"]).where(_OF_MONITOR, rollups.c.stale)
_RESTATED = sa.update(rollups).where(_OF_SEGMENT, rollups.c.period == sa.bindparam("at")).values(stale=False)
_DELETE = sa.delete(rollups).where(_OF_SEGMENT, rollups.c.period == sa.bindparam("at"))
_SETTLE = (
    sa.update(rollups)
    .where(_OF_MONITOR, ~rollups.c.settled, rollups.c.period < sa.bindparam("current"), ~rollups.c.ended | _WAITED)
    .values(ended=True, settled=_IS_FINAL | _WAITED, stale=True)
)


def of_periods(connection: sa.Connection, monitor: str, reference: bool, periods: Sequence[int]) -> Sequence[Record]:
    """Every segment of these periods."""
    values = {"name": monitor, "reference": reference, "periods": periods}
    return connection.execute(sa.select(rollups).where(_OF_PERIODS), values).all()


def replace(connection: sa.Connection, monitor: str, reference: bool, rows: Sequence[dict[str, Any]]) -> None:
    """Write the roll-ups of some cells in place of the stored ones, and leave them stale."""
    if rows:
        cells = [{"name": monitor, "reference": reference, "of": row["segment"], "at": row["period"]} for row in rows]
        connection.execute(_DELETE, cells)
        shared = {
            "monitor": monitor,
            "is_reference": reference,
            "ended": reference,
            "settled": reference,
            "stale": True,
        }
        connection.execute(sa.insert(rollups), [shared | row for row in rows])


def settle(connection: sa.Connection, monitor: str, settling: Settling) -> None:
    """Mark the periods that have ended, and those that have settled."""
    connection.execute(_SETTLE, {"name": monitor, **settling._asdict()})


def mark_all_stale(connection: sa.Connection, monitor: str) -> None:
    """Have the whole history restated, and every period settled anew."""
    values = {"stale": True, "ended": rollups.c.is_reference, "settled": rollups.c.is_reference}
    connection.execute(sa.update(rollups).where(_OF_MONITOR).values(values), {"name": monitor})


def mark_stale(connection: sa.Connection, monitor: str, segment: str, periods: range) -> None:
    """Have a segment's history restated in these periods."""
    values = {"name": monitor, "reference": False, "of": segment, "first": periods[0], "last": periods[-1]}
    connection.execute(sa.update(rollups).where(_OF_SEGMENT, _IN_RANGE).values(stale=True), values)


def stale(connection: sa.Connection, monitor: str) -> Mapping[str, Mapping[bool, list[int]]]:
    """The periods whose history is out of date, by segment and by whether they belong to reference batches."""
    found: dict[str, dict[bool, list[int]]] = defaultdict(lambda: {False: [], True: []})
    for segment, reference, period in connection.execute(_STALE, {"name": monitor}):
        found[segment][reference].append(period)
    return found


def mark_restated(
    connection: sa.Connection,
    monitor: str,
    segment: str,
    summaries: Mapping[int, bytes | None],
    reference: bool = False,
) -> None:
    """Keep the summaries of these periods. One that has none, and nothing else to tell, is deleted."""
    key = {"name": monitor, "reference": reference, "of": segment}
    if summaries:
        connection.execute(_RESTATED, [{**key, "at": period, "evidence": data} for period, data in summaries.items()])
    for periods in in_groups([period for period, data in summaries.items() if data is None]):
        connection.execute(sa.delete(rollups).where(_OF_SEGMENT, _IN_PERIODS, _SPENT), {**key, "periods": periods})


def outline(
    connection: sa.Connection, monitor: str, segment: str, periods: range = EVER, reference: bool = False
) -> list[PeriodOutline]:
    """Read the outlines of the periods that have rows, in order."""
    values = {"name": monitor, "reference": reference, "of": segment, "first": periods.start, "last": periods.stop - 1}
    return list(map(PeriodOutline._make, connection.execute(_OUTLINE, values).all()))


def counters(
    connection: sa.Connection,
    monitor: str,
    segment: str,
    periods: Sequence[int],
    config: MonitorConfig,
    reference: bool = False,
) -> Iterator[tuple[int, Counters]]:
    """Yield each of the `periods` that has rows, with its counters as the history and the rules see them."""
    for group in in_groups(periods, 100):
        values = {"name": monitor, "reference": reference, "of": segment, "periods": group}
        for period, settled, packed, habits in sorted(connection.execute(_COUNTERS, values)):
            cutoff = _cutoff(LabelHabits.of(habits), period, reference, config) if habits else None
            yield period, as_judged(Counters.from_bytes(packed), settled, config, cutoff)


def _cutoff(habits: LabelHabits, period: int, reference: bool, config: MonitorConfig) -> float | None:
    """Reference batches are cut to the range that has labels in their era."""
    if not reference:
        return habits.cutoff_in(period)
    return next((cutoff for start, cutoff in habits.cutoffs if period in batch_periods(start, config)), None)


def pooled(
    connection: sa.Connection, monitor: str, segment: str, periods: Sequence[int], config: MonitorConfig
) -> Counters:
    """Merge what `counters` yields."""
    return Counters.merge(
        Counters.merge(found for _, found in counters(connection, monitor, segment, group, config))
        for group in in_groups(periods, 100)
    )


def totals(connection: sa.Connection, monitor: str, segment: str) -> dict[str, int]:
    """Sum a segment's counts of rows, of repeats, and of labels that found no row."""
    sums = {name: rollups.c[name] for name in ("row_count", "repeated_rows", "unmatched_labels", "ambiguous_labels")}
    awaiting = sa.case((rollups.c.settled, 0), else_=rollups.c.unlabelled)
    query = sa.select(
        *(sa.func.sum(value).label(name) for name, value in {**sums, "awaiting_labels": awaiting}.items())
    )
    row = connection.execute(query.where(_OF_SEGMENT), {"name": monitor, "reference": False, "of": segment}).one()
    return {name: int(value or 0) for name, value in row._asdict().items()}


def largest_segments(
    connection: sa.Connection, monitor: str, periods: Sequence[int], reference: bool = False
) -> list[str]:
    """Of each column, the segments with the most rows in these `periods`, and also "all"."""
    query = sa.select(rollups.c.segment).filter_by(monitor=monitor, is_reference=reference)
    query = query.where(rollups.c.period.between(periods[0], periods[-1])).group_by(rollups.c.segment)
    by_column = defaultdict(list)
    for segment in connection.scalars(query.order_by(sa.func.sum(rollups.c.row_count).desc(), rollups.c.segment)):
        by_column[segment.partition("=")[0]].append(segment)
    return [segment for own in by_column.values() for segment in own[:LARGEST_VALUES]]


def pooled_by_segment(
    connection: sa.Connection, monitor: str, wanted: Sequence[str], periods: Sequence[int], reference: bool = False
) -> dict[str, Counters]:
    """Pool the stored counters of each `wanted` segment that has rows in these `periods`."""
    query = sa.select(*rollups.c["segment", "counters"]).filter_by(monitor=monitor, is_reference=reference)
    query = query.where(rollups.c.segment.in_(wanted), rollups.c.row_count > 0)
    found: dict[str, list[Counters]] = defaultdict(list)
    for group in in_groups(periods, 50):
        found = defaultdict(list, {segment: [Counters.merge(parts)] for segment, parts in found.items()})
        for segment, packed in connection.execute(query.where(rollups.c.period.in_(group))):
            found[segment].append(Counters.from_bytes(packed))
    return {segment: Counters.merge(parts) for segment, parts in found.items()}
