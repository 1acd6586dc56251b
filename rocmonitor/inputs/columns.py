"""Finding the columns that a monitor's settings name among those of an input."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

import pyarrow as pa

from rocmonitor.errors import did_you_mean, listing, quoted
from rocmonitor.inputs import arrays, nested
from rocmonitor.inputs.chunks import Chunk, UnreadableError

MAX_COLUMNS = 20_000
MAX_TITLE_ROWS = 100
MOST_NOTES = 5
MISTYPED = 0.8  # a likeness of names that "reportd_at" has to "reported_at", and "created_at" has not
SEGMENT = "segment "  # and the column's name: the role of a segment column
FEATURE = "feature "  # the same for a feature. Such a column may be absent, or hold anything
NEVER = "labels.never "  # the same for a column that says which rows get no outcome
COPY = "\0"  # between a role and a position: the key of a further column with the same name

# How else a column's name often ends, when the default name finds nothing.
OTHER_NAMES = {
    "score": "scores?|probs?|proba|probability|prediction|pred|p",
    "label": "labels?|target|outcome|actual|truth|class|y|y.true|is.fraud|标签",
    "time": "time|timestamp|datetime|date|day|ts|dt|at|时间|日期",
    "id": "ids?|uuid",
}
WITHOUT = {
    "label": "the rows are unlabelled",
    "time": "the rows have no time of their own",
    "id": "labels cannot be added later",
}
IN_A_REFERENCE = {
    NEVER.strip(): "these rows are cut where production's labels end",
    "version": "these scores are held against no version's, and only their AUC is normal",
    "threshold": "the usual flag rate is learnt from production",
}


@lru_cache(maxsize=1024)
def folded(name: str) -> str:
    """A column's name in the form in which names are compared: without letter case or extra spaces."""
    return " ".join(unicodedata.normalize("NFKC", name).replace("\ufeff", "").replace("\u200b", "").casefold().split())


def _near_miss(role: str, names: Sequence[str]) -> str | None:
    """The shortest name of a column that may well hold this role, such as `scored_at` for the time."""
    pattern = rf"(^|[\W_])({OTHER_NAMES.get(role, role)})[\W_\d]*$"
    return min((name for name in names if re.search(pattern, folded(name))), key=len, default=None)


class Wanted:
    """The columns that a reading needs. `names` maps each role, such as "score", to the name in the settings."""

    def __init__(self, names: dict[str, str], optional: set[str], labels_may_follow: bool = False) -> None:
        self.names, self._optional, self._labels_may_follow = names, optional, labels_may_follow
        self._readings = {
            role: [(folded(column), steps) for column, steps in nested.readings(name)] for role, name in names.items()
        }
        self.spellings = {column for readings in self._readings.values() for column, _ in readings}
        self.partition: dict[str, str] = {}  # the values in the path of the file that is being read
        self.has_order = True  # whether a later row was written later, which a lakehouse table does not promise
        self.steps: dict[str, nested.Steps] = {}  # into each column that was found
        self.notes: dict[str, str] = {}  # by role
        self._features = {role for role in names if role.startswith(FEATURE)}
        self._constants: dict[str, str] = {}
        self._roles: set[str] | None = None
        self._path_errors: dict[str, UnreadableError | None] = {}

    def count_in(self, header: Sequence[str]) -> int:
        """How many of the wanted columns a row of names has."""
        return len(self.spellings.intersection(map(folded, header)))

    def fits(self, header: Sequence[str]) -> bool:
        """Whether a row of names has every column that must be there."""
        matches = self._match(header)
        return all(role in matches or self._may_lack(role, header) for role in self.names)

    def find_in(self, header: Sequence[str], first_row: Callable[[], dict[str, Any]] = dict) -> dict[str, int]:
        """The position of each role's column. If one is missing, the error shows the paths in `first_row()`."""
        if len(header) > MAX_COLUMNS:
            raise UnreadableError(f"it has over {MAX_COLUMNS:,} columns. Export only those that the monitor reads.")
        names, matches = [*header, *self.partition], self._match(header)
        for role in self.names:
            if role not in matches and not self._may_lack(role, header):
                example = first_row()
                raise self._missing(role, [path for name in names for path in nested.paths_in(name, example.get(name))])
        if self._roles is None:
            self._roles = set(matches)
            self._write_notes(self._unused(names))
        if differing := (self._roles ^ set(matches)) - {"label"} - self._features:
            name = quoted(self.names[min(differing)])
            raise UnreadableError(f"only some of its parts have the column {name}. Add it to all.")
        found, self._constants = {}, {}
        for role, ((first, *others), steps) in matches.items():
            self.steps[role] = steps
            self.notes.pop(role, None)
            if first >= len(header):
                self._constants[role] = self.partition[names[first]]
                continue
            found[role] = first
            for other in (position for position in others if position < len(header)):
                if names[other] != names[first]:
                    alike = f"{quoted(names[first])} and {quoted(names[other])}"
                    raise UnreadableError(f"two columns are named alike, {alike}. Rename or remove one of them.")
                found[f"{role}{COPY}{other}"] = other
        return found

    def complete(self, chunk: Chunk) -> Chunk:
        """Follow the paths into the columns that `find_in` found, and add the partition's. All become Arrow arrays."""
        columns: dict[str, pa.Array] = {}
        for key, column in chunk.columns.items():
            role = key.partition(COPY)[0]
            values = self._follow(role, column)
            paths = nested.paths_in(self.names[role], nested.first_value(values))
            if paths != [self.names[role]] and role not in self._features:
                example = quoted(_near_miss(role, paths) or paths[0])
                message = f"{quoted(self.names[role])} is a list or a record. Name one value in it"
                raise UnreadableError(f"{message}, such as {example}.", file=chunk.file, without_cells=f"{message}.")
            array = arrays.to_arrow(values)
            if role in columns and not arrays.as_text(array).equals(arrays.as_text(columns[role])):
                message = f"two columns are named {quoted(self.names[role])}, and they differ. Rename or remove one."
                raise UnreadableError(message, file=chunk.file)
            columns[role] = array
        columns |= {role: pa.repeat(value, len(array)) for role, value in self._constants.items()}
        # Rows with none of the features were logged without them. Beside the others, an absent one has gone missing.
        if not self._features.isdisjoint(columns):
            columns |= dict.fromkeys(self._features - columns.keys(), pa.nulls(len(array), pa.float32()))
        return chunk._replace(columns=columns)

    def check_paths(self) -> None:
        """At the end of the input, refuse a path that no row had."""
        if errors := [error for error in self._path_errors.values() if error]:
            raise errors[0]

    def _follow(self, role: str, column: Any) -> Any:
        column = arrays.to_arrow(column) if isinstance(column, pa.ChunkedArray) else column
        if not self.steps[role]:
            return column
        if (values := nested.follow(column, self.steps[role])) is not None:
            self._path_errors[role] = None
            return values
        root = next(name for name, steps in nested.readings(self.names[role]) if steps == self.steps[role])
        error = self._missing(role, nested.paths_in(root, nested.first_value(column)))
        if role == "label" and self._labels_may_follow and "id" in (self._roles or ()):
            self.notes[role] = f"Some rows have no {quoted(self.names[role])}, so they await their labels."
        elif role not in self._features:
            self._path_errors.setdefault(role, error)
        return pa.nulls(len(column))

    def _match(self, header: Sequence[str]) -> dict[str, tuple[list[int], nested.Steps]]:
        """The positions of each role's columns, and the steps into them."""
        # The date in the path of a label file is more often that of the outcome than that of the scoring.
        never_from_folders = ("score", "id") if "score" in self.names else ("time", "id")
        names, matches = [folded(name) for name in (*header, *self.partition)], {}
        for role, readings in self._readings.items():
            usable = names[: len(header)] if role in never_from_folders else names
            for column, steps in reversed(readings):  # so that the longest name wins
                if column in usable:
                    matches[role] = [at for at, name in enumerate(usable) if name == column], steps
        return matches

    def _unused(self, names: Sequence[str]) -> list[str]:
        return [name for name in names if folded(name) not in self.spellings and name.isprintable()]

    def _may_lack(self, role: str, header: Sequence[str]) -> bool:
        """Rows with an id need no label column, since labels may follow, unless its name seems to be mistyped."""
        if role == "label" and role not in self._optional and self._labels_may_follow:
            return "id" in self._match(header) and not did_you_mean(self.names[role], self._unused(header))
        if role == "known_at" and "label" in self._match(header):  # it may come only with a backfill
            unused = self._unused(header)
            is_mistyped = get_close_matches(folded(self.names[role]), list(map(folded, unused)), cutoff=MISTYPED)
            return not (is_mistyped or _near_miss(role, unused))
        return role in self._optional

    def _missing(self, role: str, names: list[str]) -> UnreadableError:
        hint = did_you_mean(self.names[role], self._unused(names))
        if not hint and (close := _near_miss(role, self._unused(names))):
            hint = f" Did you mean {quoted(close)}?"
        setting = {SEGMENT.strip(): "segments", "known_at": "labels.known_at"}.get(kind := role.split()[0], kind)
        fault, fix = (
            f"there is no column {quoted(self.names[role])}.",
            f"Name the right one with the setting {setting}.",
        )
        return UnreadableError(
            f"{fault}{hint} The columns found: {listing(names)}. {fix}",
            # What was taken for the names may be a row of data.
            without_cells=f"{fault} {fix} `rocmonitor check` lists the columns.",
        )

    def _write_notes(self, unused: list[str]) -> None:
        absent = [role for role in self.names if role not in (self._roles or ())]
        for role in absent:
            start = f"There is no column {quoted(self.names[role])}, so"
            if role in self._features:
                if len(self.notes) < MOST_NOTES:
                    self.notes[role] = f"{start} that feature has no values.{did_you_mean(self.names[role], unused)}"
            elif consequence := IN_A_REFERENCE.get(role.split()[0]):
                self.notes[role] = f"{start} {consequence}."
            elif role == "known_at":
                if "label" not in absent:
                    self.notes[role] = f"{start} it does not date these labels."
            elif role not in self._optional:
                self.notes[role] = f"{start} the rows await their labels."
            elif close := _near_miss(role, unused):
                self.notes[role] = f"{start} {WITHOUT[role]}. If it is {quoted(close)}, set {role} = {quoted(close)}."
            elif role == "label" and "id" in absent:
                self.notes[role] = f"{start} {WITHOUT[role]}. With no id column either, they will stay so."
