"""What every format hands to the checks: some rows of the wanted columns."""

import pickle
from collections.abc import Callable, Iterator
from functools import partial
from operator import add
from tempfile import TemporaryFile
from typing import Any, NamedTuple, TypeVar

CHUNK_ROWS = 1 << 17
MOST_VALUES = 1 << 23  # in a chunk, so that one with many features has fewer rows
Progress = Callable[[float], None]
Item = TypeVar("Item")


class Chunk(NamedTuple):
    """Columns by their role, and a function from a position in them to the row as the user counts it."""

    columns: dict[str, Any]
    row_number: Callable[[int], int]
    file: str | None = None  # which file of a folder the rows are from
    times_are_utc: bool = False  # even though their type has no zone


def chunk_rows(columns: int) -> int:
    """How many rows of so many `columns` to read at a time."""
    return min(CHUNK_ROWS, MOST_VALUES // columns)


def counting_from(first_row: int) -> Callable[[int], int]:
    return partial(add, first_row)


def read_ahead(first: Item, rest: Iterator[Item], settles: Callable[[Item], bool]) -> Iterator[Item]:
    """Keep items on disk until one settles a question or they end, and then yield them in order."""
    with TemporaryFile() as waiting:
        pickle.dump(first, waiting)
        for item in rest:
            pickle.dump(item, waiting)
            if settles(item):
                break
        end = waiting.tell()
        waiting.seek(0)
        while waiting.tell() < end:
            yield pickle.load(waiting)
