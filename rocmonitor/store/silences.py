"""Rules that people asked not to hear from for a while."""

from datetime import datetime

import sqlalchemy as sa

from rocmonitor.store.schema import silences

EVERY_RULE = ""

_ACTIVE = sa.select(silences).where(
    silences.c.monitor == sa.bindparam("name"), silences.c.ends_at > sa.bindparam("now")
)


def active(connection: sa.Connection, monitor: str, now: datetime) -> dict[str, datetime]:
    """When each silence ends, by its rule or `EVERY_RULE`."""
    return {row.rule: row.ends_at for row in connection.execute(_ACTIVE, {"name": monitor, "now": now})}


def lift(connection: sa.Connection, monitor: str, rule: str | None) -> None:
    """End the silence of one rule, or with None all of the monitor's silences."""
    which = sa.true() if rule is None else silences.c.rule == rule
    connection.execute(sa.delete(silences).where(silences.c.monitor == monitor, which))


def put(connection: sa.Connection, monitor: str, rule: str, until: datetime) -> None:
    """Silence one rule, or `EVERY_RULE`, in place of any silence that it had."""
    lift(connection, monitor, rule)
    connection.execute(sa.insert(silences), {"monitor": monitor, "rule": rule, "ends_at": until})
