"""Messages that are not yet delivered: one row for each channel, deleted only after it was sent."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Any, Protocol

import sqlalchemy as sa

from rocmonitor.store.schema import Record, in_groups, outbox

_WAITING = sa.select(outbox).where(outbox.c.monitor == sa.bindparam("monitor")).order_by(outbox.c.id)


class Sendable(Protocol):
    def to_json(self) -> dict[str, Any]: ...


def enqueue(connection: sa.Connection, monitor: str, channels: Sequence[str], message: Sendable, now: datetime) -> None:
    _add(connection, channels, monitor=monitor, body=message.to_json(), addressed_to=channels, created_at=now)


def readdress(connection: sa.Connection, monitor: str, channels: Sequence[str]) -> None:
    """What waits for a URL that is no longer configured goes to the URLs that came since, as when a typo is mended."""
    copies = defaultdict(list)
    for entry in waiting(connection, monitor):
        copies[entry.body["id"]].append(entry)
    # Every row is written again, as the ids give the order in which a channel gets its messages.
    for entries in copies.values():
        for entry in entries:
            remove(connection, entry.id)
        first, kept = entries[0], [entry for entry in entries if entry.channel in channels]
        new = [channel for channel in channels if channel not in first.addressed_to and len(kept) < len(entries)]
        values = {"body": first.body, "addressed_to": [*first.addressed_to, *new], "created_at": first.created_at}
        _add(connection, [*(entry.channel for entry in kept), *new], monitor=monitor, **values)


def waiting(connection: sa.Connection, monitor: str) -> Sequence[Record]:
    """Oldest first."""
    return connection.execute(_WAITING, {"monitor": monitor}).all()


def remove(connection: sa.Connection, entry: int) -> None:
    connection.execute(sa.delete(outbox).where(outbox.c.id == entry))


def record_failure(connection: sa.Connection, entries: Sequence[int], error: str, now: datetime) -> None:
    values = {"attempts": outbox.c.attempts + 1, "attempted_at": now, "last_error": error}
    for group in in_groups(entries):
        connection.execute(sa.update(outbox).where(outbox.c.id.in_(group)).values(values))


def _add(connection: sa.Connection, channels: Sequence[str], **values: object) -> None:
    for channel in channels:
        connection.execute(sa.insert(outbox), {**values, "channel": channel, "attempts": 0})
