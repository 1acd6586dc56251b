"""Messages that are not yet delivered: one row for each channel, deleted after it was sent.

A message that a channel refuses for good is set aside. It is not tried again, and stays only to be shown.
"""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Any, Protocol

import sqlalchemy as sa

from rocmonitor.store import logbook
from rocmonitor.store.schema import Record, outbox
from rocmonitor.store.statements import in_groups

NOBODY = ""  # the channel of a message that was set aside and then overtaken by a later one

_WAITING = sa.select(outbox).where(outbox.c.monitor == sa.bindparam("monitor")).order_by(outbox.c.id)


class Sendable(Protocol):
    """A message."""

    def to_json(self) -> dict[str, Any]:
        """The body of a webhook."""


def enqueue(connection: sa.Connection, monitor: str, channels: Sequence[str], message: Sendable, now: datetime) -> None:
    """Add the message once for each channel's key, and to the log even if there is none."""
    body = message.to_json()
    logbook.add_message(connection, monitor, body, now, has_channels=bool(channels))
    _add(connection, channels, monitor=monitor, body=body, addressed_to=channels, created_at=now)


def readdress(connection: sa.Connection, monitor: str, channels: Sequence[str]) -> None:
    """Give what is left for a URL that is no longer configured to the URLs that came since, as after a typo."""
    copies = defaultdict(list)
    for entry in waiting(connection, monitor):
        copies[entry.body["id"]].append(entry)
    # Every row is written again, as the ids give the order in which a channel gets its messages.
    for entries in copies.values():
        for entry in entries:
            remove(connection, entry.id)
        first, kept = entries[0], [entry for entry in entries if entry.channel in (*channels, NOBODY)]
        gone = [entry for entry in entries if entry.channel not in (*channels, NOBODY)]
        new = [key for key in channels if key not in first.addressed_to] if gone else []
        values = {"body": first.body, "addressed_to": [*first.addressed_to, *new], "created_at": first.created_at}
        for entry in kept:
            failure = {name: getattr(entry, name) for name in ("last_error", "set_aside_at", "retry_at", "arrived")}
            _add(connection, [entry.channel], monitor=monitor, **values, **failure)
        arrived = [digest for entry in gone for digest in entry.arrived or ()]
        _add(connection, new, monitor=monitor, **values, arrived=arrived)


def waiting(connection: sa.Connection, monitor: str) -> Sequence[Record]:
    """The monitor's undelivered messages, oldest first, with those that were set aside."""
    return connection.execute(_WAITING, {"monitor": monitor}).all()


def record_delivery(connection: sa.Connection, entry: Record) -> None:
    """Remove a message that was sent. Those set aside before it are now out of date, so no mended URL may get them."""
    remove(connection, entry.id)
    earlier = (outbox.c.monitor == entry.monitor, outbox.c.channel == entry.channel, outbox.c.id < entry.id)
    connection.execute(sa.update(outbox).where(*earlier).values(channel=NOBODY))


def record_progress(connection: sa.Connection, entry: int, arrived: list[str]) -> None:
    """Keep the digests of the parts that have arrived of the message with this id."""
    connection.execute(sa.update(outbox).where(outbox.c.id == entry).values(arrived=arrived))


def postpone(connection: sa.Connection, entry: int, until: datetime) -> None:
    """Note that the channel of the message with this id asked not to be called before a time."""
    connection.execute(sa.update(outbox).where(outbox.c.id == entry).values(retry_at=until))


def postponed_until(connection: sa.Connection, channel: str) -> datetime | None:
    """The latest such time of a channel, whichever monitor was told it."""
    query = sa.select(sa.func.max(outbox.c.retry_at)).where(outbox.c.channel == channel)
    until: datetime | None = connection.scalar(query)
    return until


def set_aside(connection: sa.Connection, entry: int, error: str, now: datetime) -> None:
    """Stop trying the message with this id, and keep the reason."""
    connection.execute(sa.update(outbox).where(outbox.c.id == entry).values(set_aside_at=now, last_error=error))


def remove(connection: sa.Connection, entry: int) -> None:
    """Delete the message with this id."""
    connection.execute(sa.delete(outbox).where(outbox.c.id == entry))


def record_failure(connection: sa.Connection, entries: Sequence[int], error: str, now: datetime) -> None:
    """Count a failed try for each of these ids, and keep the reason."""
    values = {"attempts": outbox.c.attempts + 1, "attempted_at": now, "last_error": error}
    is_waiting = outbox.c.set_aside_at.is_(None)
    for group in in_groups(entries):
        connection.execute(sa.update(outbox).where(outbox.c.id.in_(group), is_waiting).values(values))


def _add(connection: sa.Connection, channels: Sequence[str], **values: object) -> None:
    for channel in channels:
        connection.execute(sa.insert(outbox), {**values, "channel": channel, "attempts": 0})
