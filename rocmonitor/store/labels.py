"""Late labels, in chunks. Each lies in one place, and the evaluation moves it on."""

from collections.abc import Iterable, Sequence
from datetime import datetime

import sqlalchemy as sa

from rocmonitor.store.schema import Record, in_groups, label_batches, labels

INBOX = "inbox"  # not looked at yet
IN_PERIOD = "period"  # with the rows of the one period in which its scoring can lie
UNMATCHED = "unmatched"  # it has no time, and its id was never scored
AMBIGUOUS = "ambiguous"  # it has no time, and its id was scored in several periods
LAST_PULLED = "last_pulled"  # not labels: the hashes of those that a SQL source last held
PULLED_BYTES = 2**20

_IN_PLACE = (labels.c.monitor == sa.bindparam("name")) & (labels.c.place == sa.bindparam("at"))
_CHUNKS = sa.select(labels.c.id, labels.c.label_count).where(_IN_PLACE).order_by(labels.c.id)
_OF_PERIOD = sa.select(labels.c.id, labels.c.packed).where(_IN_PLACE, labels.c.period == sa.bindparam("of"))


def add(
    connection: sa.Connection, monitor: str, place: str, chunks: Iterable[tuple[int, bytes]], period: int | None = None
) -> None:
    for count, packed in chunks:
        row = {"monitor": monitor, "place": place, "period": period, "label_count": count, "packed": packed}
        connection.execute(sa.insert(labels), row)


def portions(connection: sa.Connection, monitor: str, place: str, about_labels: int) -> list[list[int]]:
    """The ids of the chunks in a place, in groups that fit in memory."""
    groups: list[list[int]] = []
    room = 0
    for chunk, count in connection.execute(_CHUNKS, {"name": monitor, "at": place}):
        if room <= 0:
            groups.append([])
            room = about_labels
        groups[-1].append(chunk)
        room -= count
    return groups


def any_in(connection: sa.Connection, monitor: str, place: str) -> bool:
    return bool(connection.scalar(sa.select(sa.exists().where(_IN_PLACE)), {"name": monitor, "at": place}))


def read(connection: sa.Connection, chunks: Sequence[int]) -> list[Record]:
    query = sa.select(labels.c.id, labels.c.packed)
    return [row for group in in_groups(chunks) for row in connection.execute(query.where(labels.c.id.in_(group)))]


def of_period(connection: sa.Connection, monitor: str, period: int) -> Sequence[Record]:
    return connection.execute(_OF_PERIOD, {"name": monitor, "at": IN_PERIOD, "of": period}).all()


def remove(connection: sa.Connection, chunks: Sequence[int]) -> None:
    for group in in_groups(chunks):
        connection.execute(sa.delete(labels).where(labels.c.id.in_(group)))


def return_to_inbox(connection: sa.Connection, monitor: str, periods: Sequence[int]) -> None:
    """The labels of these periods, and every ambiguous one."""
    move = sa.update(labels).where(_IN_PLACE).values(place=INBOX, period=None)
    connection.execute(move, {"name": monitor, "at": AMBIGUOUS})
    for group in in_groups(periods):
        connection.execute(move.where(labels.c.period.in_(group)), {"name": monitor, "at": IN_PERIOD})


def last_pulled(connection: sa.Connection, monitor: str) -> bytes:
    return b"".join(
        connection.scalars(sa.select(labels.c.packed).where(_IN_PLACE), {"name": monitor, "at": LAST_PULLED})
    )


def set_last_pulled(connection: sa.Connection, monitor: str, hashes: bytes) -> None:
    connection.execute(sa.delete(labels).where(_IN_PLACE), {"name": monitor, "at": LAST_PULLED})
    add(connection, monitor, LAST_PULLED, ((0, bytes(piece)) for piece in in_groups(hashes, PULLED_BYTES)))


def count(connection: sa.Connection, monitor: str, place: str) -> int:
    query = sa.select(sa.func.sum(labels.c.label_count)).where(_IN_PLACE)
    return int(connection.scalar(query, {"name": monitor, "at": place}) or 0)


def add_batch(connection: sa.Connection, monitor: str, name: str, fingerprint: int, now: datetime) -> int:
    row = {"monitor": monitor, "name": name, "fingerprint": fingerprint, "received_at": now}
    key = connection.execute(sa.insert(label_batches), row).inserted_primary_key
    assert key is not None
    return int(key[0])


def latest_batch(connection: sa.Connection, monitor: str, **wanted: object) -> Record | None:
    query = sa.select(label_batches).filter_by(monitor=monitor, **wanted).order_by(label_batches.c.id.desc())
    return connection.execute(query.limit(1)).first()


def latest_batch_before(connection: sa.Connection, monitor: str, moment: datetime) -> int:
    """Its id, or 0."""
    query = sa.select(sa.func.max(label_batches.c.id)).filter_by(monitor=monitor)
    return connection.scalar(query.where(label_batches.c.received_at < moment)) or 0
