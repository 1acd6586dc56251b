"""What every format hands to the checks, which is some rows of the wanted columns, and how either refuses them."""

import errno
import pickle
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import partial
from operator import add
from tempfile import TemporaryFile
from typing import Any, NamedTuple, TypeVar

from rocmonitor.errors import InputError
from rocmonitor.stats.arrays import Flags

CHUNK_ROWS = 1 << 17
MOST_VALUES = 1 << 23  # in a chunk, so that one with many features has fewer rows
CELL = "\0"  # in a complaint, it stands for the value as a setting would have it
Progress = Callable[[float], None]
Item = TypeVar("Item")


class Chunk(NamedTuple):
    """Columns by their role, and a function from a position in them to the row as the user counts it."""

    columns: dict[str, Any]
    row_number: Callable[[int], int]
    file: str | None = None  # which file of a folder the rows are from
    instants: Collection[str] = ()  # the roles whose times are in UTC, even though their type has no zone


def chunk_rows(columns: int) -> int:
    """How many rows of so many `columns` to read at a time."""
    return min(CHUNK_ROWS, MOST_VALUES // columns)


def counting_from(first_row: int) -> Callable[[int], int]:
    """The `row_number` of a chunk whose rows follow each other with no gap."""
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


class UnreadableError(InputError):
    """A fault in the input. The reader puts the row, and the name of the file or input, before the message."""

    def __init__(
        self, message: str, row: int | None = None, file: str | None = None, *, without_cells: str | None = None
    ) -> None:
        super().__init__(message, without_cells=without_cells)
        self.row, self.file = row, file

    def located(self, origin: str) -> "UnreadableError":
        """The error for the user, of an input that is called `origin`."""
        place = f"{self.file or origin}{f', row {self.row:,}' if self.row else ''}"
        return type(self)(f"{place}: {self}", without_cells=f"{place}: {self.without_cells}")


class ChangedError(UnreadableError):
    """The file was overwritten while it was being read, so its rows may be of two versions."""


@contextmanager
def refusing_damage(kind: str, *errors: type[Exception]) -> Iterator[None]:
    """Take a library's `errors` for a damaged file of this `kind`, unless it was the disk or S3 that failed."""
    try:
        yield
    except errors as error:
        for cause in (error, error.__context__):  # zipfile puts an error of its own in the place of any other
            if isinstance(cause, UnreadableError | OSError) and not _is_of_bad_bytes(cause):
                raise cause from None
        raise UnreadableError(f"the {kind} file is cut short or damaged. Copy or export it again.") from None


def _is_of_bad_bytes(error: Exception) -> bool:
    """Arrow raises an `OSError` with no number for these, and a seek to where they point is an invalid argument."""
    return isinstance(error, OSError) and error.errno in (None, errno.EINVAL) and "AWS Error" not in str(error)


class CellError(Exception):
    """A bad value at a position in a chunk. The reader adds the row's number and quotes the value."""

    def __init__(self, position: int, complaint: str) -> None:
        self.position, self.complaint = position, complaint


def refuse_any(bad: Flags, complaint: str) -> None:
    """Raise a `CellError` for the first of the `bad` values, if there is one."""
    if bad.any():
        raise CellError(int(bad.argmax()), complaint)
