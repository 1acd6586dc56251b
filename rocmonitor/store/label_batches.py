"""The batches in which late labels came."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from rocmonitor.store.schema import Record, label_batches
from rocmonitor.store.statements import in_groups, insert_one


def add(connection: sa.Connection, values: dict[str, Any]) -> int:
    """Add a batch, and return its id."""
    return insert_one(connection, label_batches, values)


def remove(connection: sa.Connection, batch: int) -> None:
    """Delete the batch with this id. Its labels must be withdrawn first."""
    connection.execute(sa.delete(label_batches).where(label_batches.c.id == batch))


def every(connection: sa.Connection, monitor: str, **equal_to: object) -> Sequence[Record]:
    """Read the batches whose columns have these values, oldest first."""
    query = sa.select(label_batches).filter_by(monitor=monitor, **equal_to)
    return connection.execute(query.order_by(label_batches.c.id)).all()


def latest(connection: sa.Connection, monitor: str, **equal_to: object) -> Record | None:
    """Find the newest batch whose columns have these values."""
    query = sa.select(label_batches).filter_by(monitor=monitor, **equal_to).order_by(label_batches.c.id.desc())
    return connection.execute(query.limit(1)).first()


def latest_before(connection: sa.Connection, monitor: str, moment: datetime) -> int:
    """The id of the newest batch that came before this moment, or 0 if none did."""
    query = sa.select(sa.func.max(label_batches.c.id)).filter_by(monitor=monitor)
    return connection.scalar(query.where(label_batches.c.received_at < moment)) or 0


def forget_fingerprints(connection: sa.Connection, monitor: str) -> None:
    """Take any batch that is sent again for a new one, as some of its labels may be gone."""
    connection.execute(sa.update(label_batches).where(label_batches.c.monitor == monitor).values(fingerprint=0))


def note_pruned(connection: sa.Connection, batch_ids: Sequence[int], period: int) -> None:
    """Note that labels of these batches became part of a period's counters for good."""
    first, last = label_batches.c.first_pruned, label_batches.c.last_pruned
    span = {
        "first_pruned": sa.case((first < period, first), else_=period),
        "last_pruned": sa.case((last > period, last), else_=period),
    }
    for group in in_groups(batch_ids):
        connection.execute(sa.update(label_batches).where(label_batches.c.id.in_(group)).values(span))
