"""The one path from any input to checked rows."""

import os
import pickle
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import partial
from tempfile import TemporaryFile
from typing import IO, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rocmonitor.config import MonitorConfig
from rocmonitor.errors import InputError
from rocmonitor.inputs import arrays
from rocmonitor.inputs.chunks import SEGMENT, CellError, Chunk, UnreadableError, Wanted, quoted, refuse_any
from rocmonitor.inputs.files import file_chunks
from rocmonitor.inputs.frames import Progress, frame_chunks
from rocmonitor.inputs.locations import WholeLines
from rocmonitor.inputs.numbers import NumberColumn
from rocmonitor.inputs.rows import Labels, Rows, Segment
from rocmonitor.inputs.times import TimeColumn
from rocmonitor.inputs.values import SegmentColumn, read_id_column, read_label_column
from rocmonitor.stats import UNLABELLED

JOINED_ROWS = 250_000
Checked = dict[str, Any]
"""The checked columns of a chunk, by role."""


def is_path(data: object) -> bool:
    return isinstance(data, str | os.PathLike)


def _is_stream(data: object) -> bool:
    """A frame is ruled out first, as pandas is slow to find that it has no column called `read`."""
    return not hasattr(type(data), "columns") and callable(getattr(data, "read", None))


def score_columns(config: MonitorConfig, *, with_ids: bool = True, labels_may_follow: bool = True) -> Wanted:
    names = {"score": config.score, "label": config.label, "time": config.time}
    names |= {"id": config.id} if with_ids else {}
    names |= {"weight": config.weight} if config.weight else {}
    names |= {SEGMENT + name: name for name in config.segments}
    return Wanted(names, {role for role in ("label", "time", "id") if not config.names(role)}, labels_may_follow)


def label_columns(config: MonitorConfig) -> Wanted:
    names = {"id": config.id, "label": config.label} | ({"time": config.time} if config.labels.match_time else {})
    return Wanted(names, optional={"time"})


def read_scores(
    data: Any,
    config: MonitorConfig,
    now: datetime,
    *,
    origin: str | None = None,
    progress: Progress | None = None,
    with_ids: bool = True,
    labels_may_follow: bool = True,
) -> Iterator[Rows]:
    """The rows of a path, a binary stream, a frame or an iterator of frames, in order, in chunks that are never empty.

    A bad row raises `InputError`, maybe after some chunks have come, so store nothing before the last.
    """
    wanted = score_columns(config, with_ids=with_ids, labels_may_follow=labels_may_follow)
    checks = _Checks(wanted, config, now, late_labels=False)
    for columns in _read(data, checks, config, origin, progress):
        yield Rows(
            scores=columns["score"],
            labels=columns["label"],
            times=columns.get("time"),
            ids=columns.get("id"),
            weights=columns.get("weight"),
            segments={name: columns[SEGMENT + name] for name in config.segments},
            notes=wanted.notes,
        )


def read_labels(
    data: Any, config: MonitorConfig, now: datetime, *, origin: str | None = None, progress: Progress | None = None
) -> Iterator[Labels]:
    """As `read_scores`, for late labels. Rows with an empty label are left out."""
    checks = _Checks(label_columns(config), config, now, late_labels=True)
    for columns in _read(data, checks, config, origin, progress):
        labelled = columns["label"] != UNLABELLED
        if labelled.any():
            times = columns["time"][labelled] if "time" in columns else None
            yield Labels(columns["id"][labelled], columns["label"][labelled], times)


class _Checks:
    """The check of each column, with what it has learned from the chunks so far."""

    def __init__(self, wanted: Wanted, config: MonitorConfig, now: datetime, *, late_labels: bool) -> None:
        self.wanted = wanted
        self._late_labels = late_labels
        self._doubters: dict[str, NumberColumn | TimeColumn] = {
            "score": NumberColumn(config.decimal),
            "weight": NumberColumn(config.decimal),
            "time": TimeColumn(config, now, may_be_empty=late_labels),
        }
        self._readers: dict[str, Callable[[pa.Array], Any]] = {
            **{role: SegmentColumn().read for role in wanted.names if role.startswith(SEGMENT)},
            **{role: column.read for role, column in self._doubters.items()},
            "label": partial(read_label_column, config=config),
            "id": read_id_column,
        }
        self.doubts: dict[str, UnreadableError] = {}
        """What to say of each column that can still be read in two ways, should no later row settle it."""

    def run(self, chunk: Chunk) -> Checked:
        checked: Checked = {}
        try:
            for role, array in chunk.columns.items():
                if pa.types.is_nested(array.type) and not pa.types.is_run_end_encoded(array.type):
                    raise CellError(0, "is a list or a record. Give one value a row.")
                checked[role] = self._readers[role](array)
            if "label" not in checked:
                checked["label"] = np.full(len(array), UNLABELLED, np.int8)
            if (role := "weight") in checked:
                _check_weights(checked)
            if (role := "id") in checked and self._late_labels:
                no_id = ~checked["id"].any(axis=1) & (checked["label"] != UNLABELLED)
                refuse_any(no_id, "is empty, so the label belongs to no row. Give it an id, or remove the row.")
        except CellError as error:
            raise _located(error, role, chunk) from None
        except pa.ArrowException:
            name = quoted(self.wanted.names[role])
            raise UnreadableError(f"the column {name} cannot be read as {role}. Make it text or numbers.") from None
        self.doubts = {
            role: self.doubts.get(role) or _located(column.doubt, role, chunk)
            for role, column in self._doubters.items()
            if column.doubt
        }
        return checked


def _check_weights(checked: Checked) -> None:
    weights = checked["weight"]
    refuse_any(weights < 0, "is negative. A weight is zero or more.")
    if (empty := np.isnan(weights)).any():
        refuse_any(empty & ~np.isnan(checked["score"]), "is empty. Give every scored row a weight.")
        checked["weight"] = np.where(empty, 0.0, weights)


def _located(error: CellError, role: str, chunk: Chunk) -> UnreadableError:
    text = arrays.texts(arrays.plain(chunk.columns[role].slice(error.position, 1)))[0]
    subject = f"{role} {quoted(text)}" if text.strip() else f"the {role}"
    return UnreadableError(f"{subject} {error.complaint}", chunk.row_number(error.position))


def _read(
    data: Any, checks: _Checks, config: MonitorConfig, origin: str | None, progress: Progress | None
) -> Iterator[Checked]:
    report = progress or (lambda fraction: None)
    if isinstance(data, WholeLines):
        origin = origin or data.path
        chunks = file_chunks(data, checks.wanted, config, report)
    elif is_path(data) or _is_stream(data):
        origin = origin or (os.fspath(data) if is_path(data) else "standard input")
        chunks = file_chunks(data, checks.wanted, config, report)
    else:
        origin = origin or "the frame"
        chunks = frame_chunks(data, checks.wanted, report)
    try:
        yield from _joined(_beyond_doubt(chunks, checks))
    except UnreadableError as error:
        raise InputError(f"{origin}{f', row {error.row:,}' if error.row else ''}: {error}") from None
    report(1.0)


def _beyond_doubt(chunks: Iterator[Chunk], checks: _Checks) -> Iterator[Checked]:
    """Check each chunk. While a column can be read in two ways, chunks wait on disk for a row that settles it."""
    for chunk in chunks:
        checked = checks.run(chunk)
        if not checks.doubts:
            yield checked
            continue
        with TemporaryFile() as waiting:
            pickle.dump(chunk, waiting)
            while checks.doubts:
                if (later := next(chunks, None)) is None:
                    raise next(iter(checks.doubts.values()))
                checks.run(later)
                pickle.dump(later, waiting)
            yield from map(checks.run, _unpickled(waiting))


def _unpickled(file: IO[bytes]) -> Iterator[Chunk]:
    end = file.tell()
    file.seek(0)
    while file.tell() < end:
        yield pickle.load(file)


def _joined(parts: Iterator[Checked]) -> Iterator[Checked]:
    """Small chunks are quickest to parse, and large ones to count."""
    waiting: list[Checked] = []
    rows = 0
    for part in parts:
        waiting.append(part)
        rows += len(part["label"])
        if rows >= JOINED_ROWS:
            yield _join(waiting)
            waiting, rows = [], 0
    if waiting:
        yield _join(waiting)


def _join(parts: list[Checked]) -> Checked:
    return parts[0] if len(parts) == 1 else {role: _concatenate([part[role] for part in parts]) for role in parts[0]}


def _concatenate(parts: list[Any]) -> NDArray[Any] | Segment:
    if isinstance(parts[0], Segment):  # a segment's values only grow, so the last list serves all the codes
        return Segment(np.concatenate([part.codes for part in parts]), parts[-1].values)
    return np.concatenate(parts)
