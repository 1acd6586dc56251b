"""The recorder's many small batches, which are merged into one a period."""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import Any

import sqlalchemy as sa
import xxhash

from rocmonitor.store.schema import Record, batches, kept_rows, parts
from rocmonitor.store.statements import in_groups

NAME_START = "recorded-"
NAME = re.compile(NAME_START + "[0-9a-f]{32}")

_IS_FLUSH = batches.c.name.between(NAME_START + "0", NAME_START + "g")  # unlike LIKE, this can use the index
_BEFORE = (
    sa.select(batches)
    .where(batches.c.monitor == sa.bindparam("name"), _IS_FLUSH, batches.c.last_time < sa.bindparam("end"))
    .order_by(batches.c.id.desc())
)


def between(
    connection: sa.Connection, monitor: str, start: datetime | None, end: datetime, last: int | None = None
) -> list[Record]:
    """The flushes whose last row lies in this span, in order of arrival. `last` keeps only so many of the newest."""
    query = _BEFORE if start is None else _BEFORE.where(batches.c.last_time >= start)
    rows = connection.execute(query if last is None else query.limit(last), {"name": monitor, "end": end}).all()
    return [batch for batch in reversed(rows) if NAME.fullmatch(batch.name)]


def name_hash(name: str) -> bytes:
    """What a merged batch keeps of each flush, so that a late retry is known."""
    return xxhash.xxh3_64_digest(name.encode())


def is_among(name: str, merged: Record) -> bool:
    """Whether the flush of this name was merged into that batch."""
    return name_hash(name) in (merged.flush_names or b"")


def take_parts(connection: sa.Connection, batch_ids: Sequence[int]) -> list[Record]:
    """Delete and return the parts of these batches that are in the roll-ups, and that no other batch shares."""
    taken: list[Record] = []
    for group in in_groups(batch_ids):
        found = connection.execute(sa.select(parts).where(parts.c.batch_id.in_(group), parts.c.folded))
        taken += [part for part in found if not part.also_in]
    for group in in_groups([part.id for part in taken]):
        connection.execute(sa.delete(parts).where(parts.c.id.in_(group)))
    return taken


def merge(connection: sa.Connection, batch_ids: Sequence[int], into: int, values: dict[str, Any]) -> None:
    """Give one batch these `values` and all that the others hold, and delete those."""
    for group in in_groups([batch for batch in batch_ids if batch != into]):
        for table in (parts, kept_rows):
            connection.execute(sa.update(table).where(table.c.batch_id.in_(group)).values(batch_id=into))
        connection.execute(sa.delete(batches).where(batches.c.id.in_(group)))
    connection.execute(sa.update(batches).where(batches.c.id == into), values)
