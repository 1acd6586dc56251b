"""What sources remember: the files that were taken, which are read again only when they change, and deleted rows."""

import sqlalchemy as sa

from rocmonitor.store.schema import Record, source_files

DELETED = "deleted"  # in a table's cursor: by the start of each period, how many counted rows it no longer holds


def deleted_rows(state: Record | None) -> int:
    """How many counted rows the source's table no longer holds. `state` is the monitor's row."""
    return sum(state.source_memory.get("source", {}).get(DELETED, {}).values()) if state else 0


def signatures(connection: sa.Connection, monitor: str) -> dict[str, str]:
    """Read the size and time that each taken file had, by the digest of its path."""
    query = sa.select(source_files).where(source_files.c.monitor == monitor)
    return {row.path_digest: row.signature for row in connection.execute(query)}


def remember(connection: sa.Connection, monitor: str, path_digest: str, signature: str) -> None:
    """Note that a file was taken with this signature."""
    key = {"monitor": monitor, "path_digest": path_digest}
    connection.execute(sa.delete(source_files).filter_by(**key))
    connection.execute(sa.insert(source_files), {**key, "signature": signature})
