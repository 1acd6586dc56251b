"""The errors with which an input is refused, and how they quote the user's text."""

from collections.abc import Sequence

from rocmonitor.errors import InputError, escaped
from rocmonitor.inputs.arrays import Mask


class UnreadableError(InputError):
    """A fault in the input. The reader puts the row, and the name of the file or input, before the message."""

    def __init__(self, message: str, row: int | None = None, file: str | None = None) -> None:
        super().__init__(message)
        self.row, self.file = row, file


class CellError(Exception):
    """A bad value at a position in a chunk. The reader adds the row's number and quotes the value."""

    def __init__(self, position: int, complaint: str) -> None:
        self.position, self.complaint = position, complaint


def refuse_any(bad: Mask, complaint: str) -> None:
    if bad.any():
        raise CellError(int(bad.argmax()), complaint)


def quoted(text: str) -> str:
    """Users' text, short and with no control characters, so that it is safe on a terminal."""
    return f'"{escaped(text[:60])}{"…" if len(text) > 60 else ""}"'


def listing(names: Sequence[str]) -> str:
    more = f" and {len(names) - 20:,} more" if len(names) > 20 else ""
    return ", ".join(map(quoted, names[:20])) + more if names else "none"
