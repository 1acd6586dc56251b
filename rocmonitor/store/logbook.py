"""The log: what a monitor said, and what people did to it. Entries are only added, in the transaction of their deed."""

import getpass
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from typing import Any, Literal, NamedTuple

import sqlalchemy as sa

from rocmonitor.errors import escaped
from rocmonitor.store.schema import Record, log
from rocmonitor.store.statements import insert_one

Kind = Literal[
    "message", "delivery", "state", "accept", "silence", "retract", "replace", "prune", "rename", "settings", "upgrade"
]

_LAST_STATE = (
    sa.select(log.c.state).filter_by(monitor=sa.bindparam("name"), kind="state").order_by(log.c.id.desc()).limit(1)
)


class Author(NamedTuple):
    """Who did something, and why."""

    by: str
    note: str | None = None

    @staticmethod
    def of(by: str | None = None, note: str | None = None) -> "Author":
        """`by` is the system's user unless it is given."""
        return Author(escaped(str(by or _system_user())), str(note) if note else None)


MONITOR_ITSELF = Author("rocmonitor")


def _system_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container may run under a number that has no name
        return "an unnamed user"


def add(
    connection: sa.Connection,
    monitor: str,
    kind: Kind,
    text: str,
    at: datetime,
    author: Author = MONITOR_ITSELF,
    **details: str,
) -> None:
    """Add an entry. The `details` are the table's optional columns."""
    entry = {"monitor": monitor, "logged_at": at, "kind": kind, "done_by": author.by, "note": author.note, "text": text}
    insert_one(connection, log, entry | details)


def add_message(
    connection: sa.Connection, monitor: str, body: Mapping[str, Any], at: datetime, *, has_channels: bool
) -> None:
    """Add a message, given as the body of a webhook."""
    author = MONITOR_ITSELF._replace(note=None if has_channels else "Not delivered, as no channel is set.")
    details = {key: body[key] for key in ("state", "rule", "segment")}
    add(connection, monitor, "message", body["text"], at, author, message_id=body["id"], **details)


def add_delivery(connection: sa.Connection, monitor: str, body: Mapping[str, Any], outcome: str, at: datetime) -> None:
    """Add what became of a message in one channel."""
    add(connection, monitor, "delivery", f'"{body["title"]}" {outcome}.', at, message_id=body["id"])


def add_state(connection: sa.Connection, monitor: str, state: str, reason: str, at: datetime) -> None:
    """Add a change of state."""
    add(connection, monitor, "state", f"{state}: {reason}", at, state=state)


def last_state(connection: sa.Connection, monitor: str) -> str | None:
    """The state that was logged last."""
    state: str | None = connection.scalar(_LAST_STATE, {"name": monitor})
    return state


def read(
    connection: sa.Connection,
    monitor: str,
    since: datetime | None = None,
    until: datetime | None = None,
    kinds: Collection[Kind] = (),
) -> Sequence[Record]:
    """The entries from `since` and before `until`, oldest first. With `kinds`, only those."""
    query = sa.select(log).where(log.c.monitor == monitor).order_by(log.c.logged_at, log.c.id)
    if since:
        query = query.where(log.c.logged_at >= since)
    if until:
        query = query.where(log.c.logged_at < until)
    return connection.execute(query.where(log.c.kind.in_(kinds)) if kinds else query).all()


def present_name(connection: sa.Connection, former_name: str) -> str | None:
    """The name of the monitor that last gave this one up."""
    query = sa.select(log.c.monitor).where(log.c.former_name == former_name).order_by(log.c.id.desc()).limit(1)
    name: str | None = connection.scalar(query)
    return name
