"""What every format hands to the checks: the wanted columns of some rows, as Arrow arrays."""

import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from operator import add
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rocmonitor.errors import InputError, did_you_mean, escaped

CHUNK_ROWS = 1 << 17
MAX_COLUMNS = 20_000
MAX_TITLE_ROWS = 100
SEGMENT = "segment "  # and the column's name: the role of a segment column

# What else a column is often called, when the default name finds nothing.
OTHER_NAMES = {
    "score": {"score", "scores", "prob", "proba", "probability", "prediction", "pred", "p"},
    "label": {"label", "labels", "target", "outcome", "actual", "truth", "class", "y", "标签"},
    "time": {"time", "timestamp", "datetime", "date", "day", "ts", "dt", "at", "时间", "日期"},
    "id": {"id", "ids", "uuid"},
}
WITHOUT = {
    "label": "the rows are unlabelled",
    "time": "the rows have no time of their own",
    "id": "labels cannot be added later",
}


class Chunk(NamedTuple):
    columns: dict[str, pa.Array]
    """By role: "score", "label", "time", "id", "weight" or "segment NAME"."""
    row_number: Callable[[int], int]
    """From a position in the arrays to the row as the user counts it."""


def counting_from(first_row: int) -> Callable[[int], int]:
    return partial(add, first_row)


class UnreadableError(InputError):
    """A fault in the input. The reader puts the input's name before the message."""

    def __init__(self, message: str, row: int | None = None) -> None:
        super().__init__(message)
        self.row = row


class CellError(Exception):
    """A bad value at a position in a chunk. The reader adds the row's number and quotes the value."""

    def __init__(self, position: int, complaint: str) -> None:
        super().__init__(position, complaint)
        self.position = position
        self.complaint = complaint


def refuse_any(bad: NDArray[np.bool_], complaint: str) -> None:
    if bad.any():
        raise CellError(int(bad.argmax()), complaint)


def quoted(text: str) -> str:
    """Users' text, short and with no control characters, so that it is safe on a terminal."""
    return f'"{escaped(text[:60])}{"…" if len(text) > 60 else ""}"'


def listing(names: Sequence[str]) -> str:
    more = f" and {len(names) - 20:,} more" if len(names) > 20 else ""
    return ", ".join(map(quoted, names[:20])) + more if names else "none"


@lru_cache(maxsize=1024)
def folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).replace("\ufeff", "").replace("\u200b", "").casefold().split())


@lru_cache(maxsize=16)
def _positions(names: tuple[str, ...]) -> dict[str, list[int]]:
    positions: dict[str, list[int]] = {}
    for position, name in enumerate(names):
        positions.setdefault(folded(name), []).append(position)
    return positions


def _position(names: tuple[str, ...], wanted: str) -> int | None:
    found = _positions(names).get(folded(wanted), [])
    if len(found) > 1:
        alike = " and ".join(quoted(names[position]) for position in found[:2])
        raise UnreadableError(f"two columns are named alike, {alike}. Rename or remove one of them.")
    return found[0] if found else None


@lru_cache(maxsize=64)
def _near_miss(role: str, names: tuple[str, ...]) -> str | None:
    """A column that may well hold this role. A whole name counts before a last word, as in `scored_at`."""
    words = {name: folded(name).replace("_", " ").replace("-", " ").split() for name in names}
    close = [name for name in names if words[name] and words[name][-1] in OTHER_NAMES.get(role, ())]
    close += [name for name in names if words[name] in (["y", "true"], ["is", "fraud"]) and role == "label"]
    return min(close, key=lambda name: len(words[name]), default=None)


@dataclass
class Wanted:
    """The columns that a reading needs, and how to find them among an input's."""

    names: dict[str, str]
    """From role to the column's name in the settings."""
    optional: set[str]
    labels_may_follow: bool = False
    notes: tuple[str, ...] = ()
    _found: set[str] | None = field(default=None, init=False)

    def count_in(self, names: Sequence[str]) -> int:
        return len(set(map(folded, self.names.values())).intersection(map(folded, names)))

    def absent_from(self, names: Sequence[str]) -> set[str]:
        return set(map(folded, self.names.values())).difference(map(folded, names))

    def fits(self, names: Sequence[str]) -> bool:
        absent = self.absent_from(names)
        return all(self._may_lack(role, names) for role, name in self.names.items() if folded(name) in absent)

    def find_in(self, header: Sequence[str]) -> dict[str, int]:
        """The position of each role's column."""
        names = tuple(header)
        if len(names) > MAX_COLUMNS:
            raise UnreadableError(f"it has over {MAX_COLUMNS:,} columns. Export only those that the monitor reads.")
        found = {role: at for role, name in self.names.items() if (at := _position(names, name)) is not None}
        unused = tuple(name for at, name in enumerate(names) if at not in found.values())
        for role in self.names:
            if role not in found and not self._may_lack(role, names):
                raise self._missing(role, names, unused)
        if self._found is None:
            self._found = set(found)
            self.notes = tuple(filter(None, (self._note(role, unused) for role in self.names if role not in found)))
        for role in sorted((self._found ^ set(found)) - {"label"}):
            raise UnreadableError(f"only some of its parts have the column {quoted(self.names[role])}. Add it to all.")
        return found

    def _may_lack(self, role: str, names: Sequence[str]) -> bool:
        """The label column is named for the labels that follow by id too, so the scores need not have it."""
        if role == "label" and role not in self.optional and self.labels_may_follow and "id" in self.names:
            is_mistyped = bool(did_you_mean(self.names[role], names))
            return folded(self.names["id"]) in map(folded, names) and not is_mistyped
        return role in self.optional

    def _missing(self, role: str, names: tuple[str, ...], unused: tuple[str, ...]) -> UnreadableError:
        hint = did_you_mean(self.names[role], (name for name in unused if name.isprintable()))
        if not hint and (close := _near_miss(role, unused)):
            hint = f" Did you mean {quoted(close)}?"
        setting = "segments" if role.startswith(SEGMENT) else role
        return UnreadableError(
            f"there is no column {quoted(self.names[role])}.{hint} The columns found: {listing(names)}. "
            f"Name the right one with the setting {setting}."
        )

    def _note(self, role: str, unused: tuple[str, ...]) -> str | None:
        absent = f"There is no column {quoted(self.names[role])}, so {WITHOUT[role]}."
        if role in self.optional and (close := _near_miss(role, unused)):
            return f"{absent} If it is {quoted(close)}, set {role} = {quoted(close)}."
        if role not in self.optional:
            return f"There is no column {quoted(self.names[role])}, so the rows await their labels."
        never_labelled = role == "label" and "id" in self.names and "id" not in (self._found or ())
        return f"{absent} With no id column either, they will stay so." if never_labelled else None
