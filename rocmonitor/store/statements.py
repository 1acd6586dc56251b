"""The few ways of running a statement that several tables need."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import islice
from typing import Any, TypeVar

import sqlalchemy as sa

T = TypeVar("T")


def in_groups(values: Sequence[T], size: int = 500) -> Iterator[Sequence[T]]:
    """Slices that are short enough for one IN list."""
    return (values[start : start + size] for start in range(0, len(values), size))


def insert_one(connection: sa.Connection, table: sa.Table, values: dict[str, Any]) -> int:
    """Insert a row, and return the id that it was given."""
    key = connection.execute(_insert_into(table), values).inserted_primary_key
    assert key is not None
    return int(key[0])


def insert_many(connection: sa.Connection, table: sa.Table, rows: Iterable[dict[str, Any]], at_a_time: int) -> None:
    """Insert rows, with only so many in memory at a time."""
    rows = iter(rows)
    while group := list(islice(rows, at_a_time)):
        connection.execute(_insert_into(table), group)


@cache
def _insert_into(table: sa.Table) -> sa.Insert:
    return sa.insert(table)
