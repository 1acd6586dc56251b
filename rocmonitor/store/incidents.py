"""Incidents, and the readings of other tables that the rules work from."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from rocmonitor.store.schema import Record, baselines, batches, in_groups, incidents, rollups

_OF_MONITOR = sa.select(incidents).where(incidents.c.monitor == sa.bindparam("name"))
_FIRING = _OF_MONITOR.where(incidents.c.state == "firing")
_ENDED_SINCE = _OF_MONITOR.where(incidents.c.last_period >= sa.bindparam("since"))
_UPDATE = sa.update(incidents).where(incidents.c.id == sa.bindparam("incident"))

_HISTORY = (rollups.c.monitor == sa.bindparam("name")) & (rollups.c.is_reference == sa.false())
_IN_RANGE = rollups.c.period.between(sa.bindparam("first"), sa.bindparam("last"))
_EVIDENCE = sa.select(*rollups.c["segment", "period", "settled", "evidence"]).where(
    _HISTORY, _IN_RANGE, rollups.c.ended, rollups.c.evidence.is_not(None)
)
_OF_SEGMENT = rollups.c.segment == sa.bindparam("of")
_HOLDS = {
    "scores": rollups.c.positives + rollups.c.negatives + rollups.c.unlabelled > 0,
    "labels": rollups.c.positives + rollups.c.negatives > 0,
    "positives": rollups.c.positives > 0,
    "settled": rollups.c.settled,
}
_PERIODS = {
    what: sa.select(rollups.c.period).where(_HISTORY, _OF_SEGMENT, _IN_RANGE, holds) for what, holds in _HOLDS.items()
}
_NEWEST = {what: query.order_by(rollups.c.period.desc()).limit(1) for what, query in _PERIODS.items()}
_BASELINES = sa.select(baselines).where(baselines.c.monitor == sa.bindparam("name"))


def every(connection: sa.Connection, monitor: str) -> Sequence[Record]:
    """Oldest first."""
    return connection.execute(_OF_MONITOR.order_by(incidents.c.started_at, incidents.c.id), {"name": monitor}).all()


def firing(connection: sa.Connection, monitor: str) -> Sequence[Record]:
    return connection.execute(_FIRING, {"name": monitor}).all()


def ended_since(connection: sa.Connection, monitor: str, period: int) -> Sequence[Record]:
    return connection.execute(_ENDED_SINCE, {"name": monitor, "since": period}).all()


def by_id(connection: sa.Connection, monitor: str, ids: Sequence[int]) -> list[Record]:
    queries = (_OF_MONITOR.where(incidents.c.id.in_(group)) for group in in_groups(ids))
    return [row for query in queries for row in connection.execute(query, {"name": monitor})]


def save(connection: sa.Connection, monitor: str, incident: int | None, values: dict[str, Any]) -> int:
    """Add an incident, or with an id change it. Return the id."""
    if incident is None:
        return int(connection.execute(sa.insert(incidents), {"monitor": monitor, **values}).inserted_primary_key[0])  # type: ignore[index]
    connection.execute(_UPDATE, {"incident": incident, **values})
    return incident


def evidence(connection: sa.Connection, monitor: str, periods: range, segment: str | None = None) -> Sequence[Record]:
    """Of the periods that have ended, in one segment or in all of them, oldest first."""
    query = _EVIDENCE if segment is None else _EVIDENCE.where(_OF_SEGMENT)
    return connection.execute(query.order_by(rollups.c.period), _within(monitor, segment, periods)).all()


def all_baselines(connection: sa.Connection, monitor: str, era: int) -> Sequence[Record]:
    return connection.execute(_BASELINES.where(baselines.c.era == era), {"name": monitor}).all()


def periods_with(connection: sa.Connection, monitor: str, segment: str, what: str, periods: range) -> list[int]:
    """Those that hold "scores", "labels" or "positives", or that are "settled", in order."""
    return sorted(connection.scalars(_PERIODS[what], _within(monitor, segment, periods)))


def newest_with(connection: sa.Connection, monitor: str, segment: str, what: str, periods: range) -> int | None:
    """The last that `periods_with` would give."""
    newest: int | None = connection.scalar(_NEWEST[what], _within(monitor, segment, periods))
    return newest


def first_received(connection: sa.Connection, monitor: str, rows_from: datetime) -> datetime | None:
    """When rows of this time or later first came."""
    holds = (batches.c.monitor == monitor) & ~batches.c.is_reference & (batches.c.last_time >= rows_from)
    first: datetime | None = connection.scalar(sa.select(sa.func.min(batches.c.received_at)).where(holds))
    return first


def _within(monitor: str, segment: str | None, periods: range) -> dict[str, Any]:
    return {"name": monitor, "of": segment, "first": periods.start, "last": periods.stop - 1}
