"""What the roll-ups keep of periods whose labels are late: their age tables, and what the labels so far are worth."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import sqlalchemy as sa

from rocmonitor.alerts.ages import COLUMNS, AgeTables
from rocmonitor.alerts.young_periods import YoungPeriods, first_period_for_ages, longest_learning
from rocmonitor.config import ALL, MonitorConfig
from rocmonitor.store.schema import Record, history, rollups
from rocmonitor.store.statements import in_groups

_HISTORY = (rollups.c.monitor == sa.bindparam("name")) & (rollups.c.is_reference == sa.false())
_OF_SEGMENT = _HISTORY & (rollups.c.segment == sa.bindparam("of"))
_IS_LATE = rollups.c.awaits_labels | rollups.c.has_changes | sa.bindparam("keeps_wait", type_=sa.Boolean)
_STALE = sa.select(*rollups.c["segment", "period", "has_changes"]).where(_HISTORY, rollups.c.stale, _IS_LATE)
_CELLS = sa.select(*rollups.c["period", "ended", "settled", "is_live", "counters"]).where(
    _OF_SEGMENT, rollups.c.period.in_(sa.bindparam("periods", expanding=True))
)
_HAS_TABLE = _HISTORY & rollups.c.ages.is_not(None)
_TABLES = sa.select(*rollups.c["segment", "period", "ages"]).where(_HAS_TABLE).order_by(rollups.c.period)
_UPDATE = sa.update(rollups).where(_OF_SEGMENT, rollups.c.period == sa.bindparam("at"))
_PROJECT = sa.update(history).where(
    history.c.monitor == sa.bindparam("name"),
    history.c.segment == sa.bindparam("of"),
    history.c.window_periods == sa.bindparam("size"),
    history.c.period_start == sa.bindparam("start"),
)


def stale(connection: sa.Connection, monitor: str, keeps_wait: bool) -> dict[str, list[Record]]:
    """By segment, the changed periods whose labels came late or may yet come."""
    found = defaultdict(list)
    for row in connection.execute(_STALE, {"name": monitor, "keeps_wait": keeps_wait}):
        found[row.segment].append(row)
    return found


def cells(connection: sa.Connection, monitor: str, segment: str, periods: Sequence[int]) -> list[Record]:
    """These periods as they are stored, with their counters."""
    queries = ({"name": monitor, "of": segment, "periods": group} for group in in_groups(periods))
    return [row for values in queries for row in connection.execute(_CELLS, values)]


def first_periods(connection: sa.Connection, monitor: str, periods: range, limit: int) -> Sequence[Record]:
    """The counts of the whole monitor's first ended periods in a range."""
    query = sa.select(*rollups.c["period", "positives", "unlabelled"]).where(
        _OF_SEGMENT, rollups.c.ended, rollups.c.row_count > 0, rollups.c.period.between(periods.start, periods.stop - 1)
    )
    return connection.execute(query.order_by(rollups.c.period).limit(limit), {"name": monitor, "of": ALL}).all()


def has_watched_a_wait(connection: sa.Connection, monitor: str) -> bool:
    """Whether a period that was no backfill has settled. The first release did not say which were."""
    watched = sa.exists().where(_OF_SEGMENT, rollups.c.settled, sa.func.coalesce(rollups.c.is_live, sa.true()))
    return bool(connection.scalar(sa.select(watched), {"name": monitor, "of": ALL}))


def store(connection: sa.Connection, monitor: str, segment: str, rows: Sequence[dict[str, Any]]) -> None:
    """Set the columns that each of the `rows` has, in the period that it names as "at"."""
    connection.execute(_UPDATE, [{"name": monitor, "of": segment, **row} for row in rows])


def tables(connection: sa.Connection, monitor: str, periods: range) -> dict[str, AgeTables]:
    """The age tables of these `periods`, by segment."""
    query = _TABLES.where(rollups.c.period.between(periods.start, periods.stop - 1))
    return _by_segment(connection.execute(query, {"name": monitor}))


def young_periods(
    connection: sa.Connection,
    monitor: str,
    era: range,
    periods: range,
    config: MonitorConfig,
    segment: str | None = None,
) -> dict[str, YoungPeriods | None]:
    """The age tables of an era's `periods` with its reference by age: of one `segment`, or of all."""
    in_era = rollups.c.period.between(first_period_for_ages(era, config), periods.stop - 1)
    firsts = sa.select(rollups.c.segment, sa.func.min(rollups.c.period).label("opens")).where(_HAS_TABLE, in_era)
    firsts = firsts if segment is None else firsts.where(rollups.c.segment == segment)
    first = firsts.group_by(rollups.c.segment).subquery()
    is_wanted = (rollups.c.period <= first.c.opens + longest_learning(config)) | (rollups.c.period >= periods.start)
    query = _TABLES.join(first, first.c.segment == rollups.c.segment).where(in_era, is_wanted)
    found = _by_segment(connection.execute(query, {"name": monitor}))
    return {name: YoungPeriods.of(of_segment, config) for name, of_segment in found.items()}


def _by_segment(rows: Iterable[Record]) -> dict[str, AgeTables]:
    found: dict[str, dict[int, Any]] = defaultdict(dict)
    for segment, period, packed in rows:
        found[segment][period] = np.frombuffer(packed, "<f8").reshape(-1, COLUMNS)
    return {segment: AgeTables.of(list(by_period), list(by_period.values())) for segment, by_period in found.items()}


def periods_with_ages(connection: sa.Connection, monitor: str, segment: str, periods: range) -> list[int]:
    """Those of a segment's `periods` that have an age table, in order."""
    query = sa.select(rollups.c.period).where(
        _HAS_TABLE, _OF_SEGMENT, rollups.c.period.between(periods.start, periods.stop - 1)
    )
    return sorted(connection.scalars(query, {"name": monitor, "of": segment}))


def oldest_provisional(connection: sa.Connection, monitor: str) -> int | None:
    """The first period that has an age table and has not settled."""
    query = sa.select(sa.func.min(rollups.c.period)).where(_HAS_TABLE, ~rollups.c.settled)
    oldest: int | None = connection.scalar(query, {"name": monitor})
    return oldest


def store_projections(connection: sa.Connection, monitor: str, segment: str, rows: Sequence[dict[str, Any]]) -> None:
    """Set the columns that each of the `rows` has, in the history row that it names by "size" and "start"."""
    if rows:
        connection.execute(_PROJECT, [{"name": monitor, "of": segment, **row} for row in rows])
