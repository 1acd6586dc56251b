"""The segments that a monitor has, by which each column is held to its limit of values."""

from collections.abc import Collection

import sqlalchemy as sa

from rocmonitor.store.schema import parts, segments
from rocmonitor.store.statements import in_groups, insert_many


def names(connection: sa.Connection, monitor: str) -> set[str]:
    """Read every segment that a batch has brought."""
    return set(connection.scalars(sa.select(segments.c.segment).where(segments.c.monitor == monitor)))


def add(connection: sa.Connection, monitor: str, new: Collection[str]) -> set[str]:
    """Note some segments, and return those that the monitor had before."""
    known = names(connection, monitor)
    insert_many(
        connection, segments, ({"monitor": monitor, "segment": name} for name in new if name not in known), 1000
    )
    return known


def keep_only(connection: sa.Connection, monitor: str, in_kept_rows: set[str]) -> None:
    """Forget the segments that only retracted batches had."""
    in_parts = connection.scalars(sa.select(parts.c.segment).where(parts.c.monitor == monitor).distinct())
    unused = names(connection, monitor).difference(in_parts, in_kept_rows)
    for group in in_groups(list(unused)):
        connection.execute(sa.delete(segments).where(segments.c.monitor == monitor, segments.c.segment.in_(group)))
