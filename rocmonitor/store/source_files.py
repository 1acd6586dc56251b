"""The files that a folder source has taken, so that each is read again only when it changes."""

import sqlalchemy as sa

from rocmonitor.store.schema import source_files


def signatures(connection: sa.Connection, monitor: str) -> dict[str, str]:
    """Read the size and time that each taken file had, by the digest of its path."""
    query = sa.select(source_files).where(source_files.c.monitor == monitor)
    return {row.path_digest: row.signature for row in connection.execute(query)}


def remember(connection: sa.Connection, monitor: str, path_digest: str, signature: str) -> None:
    """Note that a file was taken with this signature."""
    key = {"monitor": monitor, "path_digest": path_digest}
    connection.execute(sa.delete(source_files).filter_by(**key))
    connection.execute(sa.insert(source_files), {**key, "signature": signature})
