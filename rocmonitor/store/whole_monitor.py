"""Renaming or deleting all that is stored of a monitor. The tables come from the schema, so none is forgotten."""

import sqlalchemy as sa

from rocmonitor.store import monitors
from rocmonitor.store.schema import id_buckets, id_runs, metadata

_TABLES = [table for table in metadata.tables.values() if "monitor" in table.c]


def rename(connection: sa.Connection, old: str, new: str) -> None:
    """Move every row to a name that has none. A pass under way finds its lease gone, and writes no more."""
    for table in _TABLES:
        connection.execute(sa.update(table).where(table.c.monitor == old).values(monitor=new))
    monitors.update(connection, new, lease_holder=None, lease_until=None)


def delete(connection: sa.Connection, monitor: str) -> None:
    """Delete every row, the id index's too."""
    runs = sa.select(id_runs.c.id).where(id_runs.c.monitor == monitor)
    connection.execute(sa.delete(id_buckets).where(id_buckets.c.run_id.in_(runs)))
    for table in _TABLES:
        connection.execute(sa.delete(table).where(table.c.monitor == monitor))
