"""The incidents of a monitor."""

from collections.abc import Sequence

import sqlalchemy as sa

from rocmonitor.alerts.incidents import ACCEPTED, Announced, Finding, Incident, IncidentRecord
from rocmonitor.store.schema import Record, incidents
from rocmonitor.store.statements import in_groups, insert_one

_OF_MONITOR = sa.select(incidents).where(incidents.c.monitor == sa.bindparam("name"))
_FIRING = _OF_MONITOR.where(incidents.c.state == "firing")
_ENDED_SINCE = _OF_MONITOR.where(incidents.c.last_period >= sa.bindparam("since"))
_UPDATE = sa.update(incidents).where(incidents.c.id == sa.bindparam("incident"))
_PLAIN_COLUMNS = ("monitor", "segment", "rule", "message", "started_at", "detected_at", "resolved_at", "level")
_ANNOUNCED_KEYS = ("state", "excess", "count", "trouble")


def every(connection: sa.Connection, monitor: str) -> list[IncidentRecord]:
    """All incidents, oldest first."""
    query = _OF_MONITOR.order_by(incidents.c.started_at, incidents.c.id)
    return [_record(row) for row in connection.execute(query, {"name": monitor})]


def firing(connection: sa.Connection, monitor: str) -> list[IncidentRecord]:
    """The incidents that are open."""
    return [_record(row) for row in connection.execute(_FIRING, {"name": monitor})]


def ended_since(connection: sa.Connection, monitor: str, period: int) -> list[IncidentRecord]:
    """The incidents that this period or a later one resolved."""
    return [_record(row) for row in connection.execute(_ENDED_SINCE, {"name": monitor, "since": period})]


def accepted(connection: sa.Connection, monitor: str) -> list[IncidentRecord]:
    """The incidents that were accepted as a new normal."""
    query = _OF_MONITOR.where(incidents.c.resolution == ACCEPTED)
    return [_record(row) for row in connection.execute(query, {"name": monitor})]


def by_id(connection: sa.Connection, monitor: str, ids: Sequence[int]) -> list[IncidentRecord]:
    """The incidents with these ids."""
    queries = (_OF_MONITOR.where(incidents.c.id.in_(group)) for group in in_groups(ids))
    return [_record(row) for query in queries for row in connection.execute(query, {"name": monitor})]


def save(connection: sa.Connection, record: IncidentRecord) -> int:
    """Add an incident, or change it if it has an id. Return the id."""
    values = {name: getattr(record, name) for name in (*_PLAIN_COLUMNS, "state", "resolution")} | {
        "first_period": record.incident.started,
        "last_period": record.incident.resolved,
        "figures": [finding._asdict() for finding in record.incident.findings],
        "recovery": record.incident.recovery._asdict() if record.incident.recovery else None,
        "announced": dict(zip(_ANNOUNCED_KEYS, record.announced, strict=True)) if record.announced else {},
    }
    if record.id is not None:
        connection.execute(_UPDATE, {"incident": record.id, **values})
        return record.id
    return insert_one(connection, incidents, values)


def _record(row: Record) -> IncidentRecord:
    findings, announced = tuple(Finding(**finding) for finding in row.figures), None
    if row.announced:
        state, excess, count, trouble = (row.announced[key] for key in _ANNOUNCED_KEYS)
        announced = Announced(state, excess, count, tuple(trouble) if trouble else None)
    return IncidentRecord(
        id=row.id,
        incident=Incident(findings, row.last_period, row.resolution, Finding(**row.recovery) if row.recovery else None),
        announced=announced,
        **{name: getattr(row, name) for name in _PLAIN_COLUMNS},
    )
