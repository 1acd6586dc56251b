"""Late labels, in chunks. Each lies in one place, and the evaluation moves it on."""

from collections.abc import Iterable, Iterator, Sequence

import sqlalchemy as sa

from rocmonitor.store.schema import Record, labels
from rocmonitor.store.statements import in_groups

INBOX = "inbox"  # not looked at yet
ROUTED = "routed"  # to the one period in which its scoring can lie, but not counted there yet
IN_PERIOD = "period"  # counted there
UNMATCHED = "unmatched"  # no scoring fits it
AMBIGUOUS = "ambiguous"  # several scorings fit it
PLACES = (INBOX, ROUTED, IN_PERIOD, UNMATCHED, AMBIGUOUS)
IN_TABLE = "in_table"  # not labels to join: a copy of those that a SQL source last held
TABLE_HASHES = "last_pulled"  # what revision 0001 kept of that: only their hashes

_IN_PLACE = (labels.c.monitor == sa.bindparam("name")) & (labels.c.place == sa.bindparam("at"))
_CHUNKS = sa.select(labels.c.id, labels.c.label_count).where(_IN_PLACE).order_by(labels.c.id)
_SMALL_CHUNKS = _CHUNKS.where(labels.c.label_count < sa.bindparam("limit"))
_COUNT = sa.select(sa.func.sum(labels.c.label_count)).where(_IN_PLACE)
_PACKED = sa.select(*labels.c["id", "place", "period", "label_count", "packed"]).order_by(labels.c.id)
_OF_PERIODS = _PACKED.where(
    labels.c.monitor == sa.bindparam("name"),
    labels.c.place.in_(sa.bindparam("places", expanding=True)),
    labels.c.period.in_(sa.bindparam("periods", expanding=True)),
)
_IN_CHUNKS = labels.c.id.in_(sa.bindparam("chunks", expanding=True))
_READ, _DELETE = _PACKED.where(_IN_CHUNKS), sa.delete(labels).where(_IN_CHUNKS)
_INSERT = sa.insert(labels)


def add(
    connection: sa.Connection,
    monitor: str,
    place: str,
    chunks: Iterable[tuple[int, bytes, int | None]],
    period: int | None = None,
) -> None:
    """Store packed chunks in a place. Those that are routed or counted also have their `period`."""
    for count, packed, latest_outcome in chunks:
        row = {"monitor": monitor, "place": place, "period": period, "label_count": count, "packed": packed}
        connection.execute(_INSERT, {**row, "latest_outcome": latest_outcome})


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


def in_place(connection: sa.Connection, monitor: str, place: str) -> list[int]:
    """List the ids of the chunks in a place."""
    return list(connection.scalars(_CHUNKS, {"name": monitor, "at": place}))


def small_chunks(connection: sa.Connection, monitor: str, place: str, fewer_than: int) -> list[int]:
    """List the ids of the chunks in a place that have few labels."""
    return list(connection.scalars(_SMALL_CHUNKS, {"name": monitor, "at": place, "limit": fewer_than}))


def with_outcomes_since(connection: sa.Connection, monitor: str, time: int) -> list[int]:
    """The chunks that hold a label whose time, this or later, was taken for that of its outcome."""
    query = _CHUNKS.where(labels.c.latest_outcome >= time)
    return list(connection.scalars(query, {"name": monitor, "at": IN_PERIOD}))


def read(connection: sa.Connection, chunks: Sequence[int]) -> Iterator[Record]:
    """Yield those of the chunks that still exist, with only a few in memory at a time."""
    for group in in_groups(chunks, 50):
        yield from connection.execute(_READ, {"chunks": group}).all()


def of_periods(
    connection: sa.Connection, monitor: str, periods: Sequence[int], places: Sequence[str] = (IN_PERIOD, ROUTED)
) -> Sequence[Record]:
    """Read the chunks of some periods."""
    return connection.execute(_OF_PERIODS, {"name": monitor, "places": places, "periods": periods}).all()


def remove(connection: sa.Connection, chunks: Sequence[int]) -> None:
    """Delete the chunks with these ids."""
    for group in in_groups(chunks):
        connection.execute(_DELETE, {"chunks": group})


def return_to_inbox(connection: sa.Connection, monitor: str, place: str) -> None:
    """Have all the labels of a place look for their scorings again."""
    connection.execute(
        sa.update(labels).where(_IN_PLACE).values(place=INBOX, period=None), {"name": monitor, "at": place}
    )


def all_exist(connection: sa.Connection, chunks: Sequence[int]) -> bool:
    """Whether none of these chunks has been deleted."""
    counts = (
        connection.scalar(sa.select(sa.func.count()).where(labels.c.id.in_(group))) for group in in_groups(chunks)
    )
    return sum(count or 0 for count in counts) == len(chunks)


def count(connection: sa.Connection, monitor: str, place: str) -> int:
    """Count the labels in a place."""
    return int(connection.scalar(_COUNT, {"name": monitor, "at": place}) or 0)
