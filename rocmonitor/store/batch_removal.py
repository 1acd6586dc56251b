"""Taking a batch out of every table that holds some of it. The caller holds the monitor's lock."""

import sqlalchemy as sa

from rocmonitor.store import features, kept
from rocmonitor.store.batches import mark_stale
from rocmonitor.store.schema import Record, batches, kept_rows, parts, segments


def remove_batch(connection: sa.Connection, batch: Record) -> None:
    """Delete a batch with all that it brought, and mark its periods stale."""
    _hand_on_shared_parts(connection, batch.id)
    features.remove(connection, batch.id)
    for table, last_chunk in ((parts, None), (kept_rows, kept.last_chunk(connection))):
        of_batch = table.c.batch_id == batch.id
        periods = connection.scalars(sa.select(table.c.period).where(of_batch).distinct()).all()
        mark_stale(connection, batch.monitor, periods, reference=batch.is_reference, last_chunk=last_chunk)
        connection.execute(sa.delete(table).where(of_batch))
    connection.execute(sa.delete(batches).where(batches.c.id == batch.id))
    if not connection.scalar(sa.select(batches.c.id).where(batches.c.monitor == batch.monitor).limit(1)):
        connection.execute(sa.delete(segments).where(segments.c.monitor == batch.monitor))


def _hand_on_shared_parts(connection: sa.Connection, batch: int) -> None:
    """Pruned rows that another batch held too stay counted, as that batch's."""
    pruned = sa.select(parts.c.id, parts.c.also_in).where(parts.c.batch_id == batch, parts.c.had_ids)
    for part, holders in connection.execute(pruned).all():
        remaining = holders and sorted(connection.scalars(sa.select(batches.c.id).where(batches.c.id.in_(holders))))
        if remaining:
            heir = remaining.pop()
            connection.execute(sa.update(parts).where(parts.c.id == part).values(batch_id=heir, also_in=remaining))
