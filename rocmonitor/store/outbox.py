"""Messages that are not yet delivered: one row for each channel, deleted only after it was sent."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any, Protocol

import sqlalchemy as sa

from rocmonitor.store.schema import Record, outbox

_WAITING = sa.select(outbox).where(outbox.c.monitor == sa.bindparam("monitor")).order_by(outbox.c.id)


class Sendable(Protocol):
    def to_json(self) -> dict[str, Any]: ...


def enqueue(connection: sa.Connection, monitor: str, channels: Iterable[str], message: Sendable, now: datetime) -> None:
    row = {"monitor": monitor, "body": message.to_json(), "attempts": 0, "created_at": now}
    for channel in channels:
        connection.execute(sa.insert(outbox), {**row, "channel": channel})


def waiting(connection: sa.Connection, monitor: str) -> Sequence[Record]:
    """Oldest first."""
    return connection.execute(_WAITING, {"monitor": monitor}).all()


def remove(connection: sa.Connection, entry: int) -> None:
    connection.execute(sa.delete(outbox).where(outbox.c.id == entry))


def record_failure(connection: sa.Connection, entry: int, error: str, now: datetime) -> None:
    values = {"attempts": outbox.c.attempts + 1, "attempted_at": now, "last_error": error}
    connection.execute(sa.update(outbox).where(outbox.c.id == entry).values(values))
