"""The chunks of rows with an id, kept so that labels can come later and repeats can be told."""

from collections.abc import Iterator, Sequence

import sqlalchemy as sa

from rocmonitor.store.schema import Record, kept_rows
from rocmonitor.store.statements import in_groups

CHUNKS_AT_A_TIME = 5000

_OF_MONITOR = kept_rows.c.monitor == sa.bindparam("monitor")
_OF_PERIOD = _OF_MONITOR & (kept_rows.c.period == sa.bindparam("period"))
_CHUNKS = sa.select(*kept_rows.c["id", "batch_id", "row_count", "packed"]).where(_OF_PERIOD).order_by(kept_rows.c.id)
_IN_CHUNKS = kept_rows.c.id.in_(sa.bindparam("chunks", expanding=True))
_WITH_IDS = sa.select(kept_rows).where(_IN_CHUNKS).order_by(kept_rows.c.id)
_PERIODS = sa.select(kept_rows.c.id, kept_rows.c.period).where(_IN_CHUNKS)
_UNINDEXED = sa.select(kept_rows.c.id, kept_rows.c.row_count).where(_OF_MONITOR, ~kept_rows.c.is_indexed)


def of_period(connection: sa.Connection, monitor: str, period: int) -> Sequence[Record]:
    """Read a period's chunks, in order of arrival."""
    return connection.execute(_CHUNKS, {"monitor": monitor, "period": period}).all()


def take_unindexed(connection: sa.Connection, monitor: str, about_rows: int) -> Sequence[Record]:
    """Some chunks that the id index lacks, which the caller must add to it."""
    ids: list[int] = []
    for chunk, row_count in connection.execute(_UNINDEXED.limit(CHUNKS_AT_A_TIME), {"monitor": monitor}).all():
        if about_rows > 0:
            ids.append(chunk)
        about_rows -= row_count
    if not ids:
        return ()
    connection.execute(sa.update(kept_rows).where(kept_rows.c.id.in_(ids)).values(is_indexed=True))
    return connection.execute(sa.select(kept_rows.c.id, kept_rows.c.packed).where(kept_rows.c.id.in_(ids))).all()


def periods_of(connection: sa.Connection, chunks: Sequence[int]) -> dict[int, int]:
    """The period of each of these chunks that still exists."""
    groups = (connection.execute(_PERIODS, {"chunks": group}).all() for group in in_groups(chunks))
    return {chunk: period for rows in groups for chunk, period in rows}


def periods_before(connection: sa.Connection, monitor: str, period: int) -> list[int]:
    """List the earlier periods that have kept rows, in order."""
    query = sa.select(kept_rows.c.period).where(_OF_MONITOR, kept_rows.c.period < period).distinct()
    return sorted(connection.scalars(query, {"monitor": monitor}))


def remove(connection: sa.Connection, monitor: str, period: int) -> None:
    """Delete a period's chunks."""
    connection.execute(sa.delete(kept_rows).where(_OF_PERIOD), {"monitor": monitor, "period": period})


def last_chunk(connection: sa.Connection) -> int:
    """The highest id of any chunk. Under a monitor's lock, every chunk that it gets later has a higher one."""
    return connection.scalar(sa.select(sa.func.max(kept_rows.c.id))) or 0


def read(connection: sa.Connection, **equal_to: object) -> Iterator[Record]:
    """The chunks whose columns have these values, in order of arrival, and only a few in memory at a time."""
    ids = connection.scalars(sa.select(kept_rows.c.id).filter_by(**equal_to).order_by(kept_rows.c.id)).all()
    return with_ids(connection, ids)


def with_ids(connection: sa.Connection, chunks: Sequence[int]) -> Iterator[Record]:
    """Yield the chunks that have these ids, with only a few in memory at a time."""
    for group in in_groups(chunks, 20):
        yield from connection.execute(_WITH_IDS, {"chunks": group}).all()


def small_chunks(connection: sa.Connection, batch: int, fewer_than: int) -> Sequence[Record]:
    """Read a batch's chunks that have few rows and are in the id index, in order of arrival."""
    query = (
        sa.select(kept_rows).filter_by(batch_id=batch).where(kept_rows.c.is_indexed, kept_rows.c.row_count < fewer_than)
    )
    return connection.execute(query.order_by(kept_rows.c.id)).all()


def fuse(connection: sa.Connection, chunks: Sequence[int], row_count: int, packed: bytes) -> None:
    """Put the rows of these chunks in the first, and delete the others."""
    connection.execute(
        sa.update(kept_rows).where(kept_rows.c.id == chunks[0]).values(row_count=row_count, packed=packed)
    )
    for group in in_groups(chunks[1:]):
        connection.execute(sa.delete(kept_rows).where(kept_rows.c.id.in_(group)))
