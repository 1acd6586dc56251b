"""The one path from any input to checked rows."""

import os
import re
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rocmonitor.config import MonitorConfig, label_key
from rocmonitor.errors import InputError, quoted
from rocmonitor.inputs import arrays
from rocmonitor.inputs.chunks import CELL, CellError, Chunk, Progress, UnreadableError, read_ahead, refuse_any
from rocmonitor.inputs.columns import FEATURE, NEVER, SEGMENT, Wanted
from rocmonitor.inputs.features import FeatureReader
from rocmonitor.inputs.lakehouse import LakeTable
from rocmonitor.inputs.locations import ListedFile, WholeLines
from rocmonitor.inputs.numbers import NumberColumn
from rocmonitor.inputs.rows import Labels, Rows
from rocmonitor.inputs.times import TimeColumn
from rocmonitor.inputs.values import read_id_column, read_label_column, read_segment_column, read_version_column
from rocmonitor.stats import UNLABELLED

Checked = dict[str, Any]  # the checked columns of a chunk, by role


def is_path(data: object) -> bool:
    """Whether an input is given by its path or URI."""
    return isinstance(data, str | os.PathLike)


def score_columns(config: MonitorConfig, *, with_ids: bool = True, labels_may_follow: bool = True) -> Wanted:
    """The columns that a batch of scores is read from."""
    names = {"score": config.score, "label": config.label, "time": config.time}
    names |= {"id": config.id} if with_ids else {}
    names |= {"weight": config.weight} if config.weight else {}
    names |= {SEGMENT + name: name for name in config.segments}
    features = {FEATURE + name: name for name in config.features}
    names |= {"known_at": config.labels.known_at} if config.labels.known_at else {}
    optional = {role for role in ("label", "time", "id") if not config.names(role)}
    never = {NEVER + name: name for name in config.labels.never_by_column}
    optional |= set() if with_ids else set(never)  # a validation set need not say which rows would have been blocked
    of_model = {"version": config.version, "threshold": config.threshold_column}
    names |= {role: name for role, name in of_model.items() if name}
    optional |= set() if with_ids else set(of_model)
    return Wanted(names | features | never, {*optional, *features, "known_at"}, labels_may_follow)


def label_columns(config: MonitorConfig) -> Wanted:
    """The columns that a batch of late labels is read from."""
    names = {"id": config.id, "label": config.label} | ({"time": config.time} if config.labels.match_time else {})
    if known_at := config.labels.known_at:  # a column cannot be the time of both the scoring and the outcome
        names = {role: name for role, name in names.items() if name.casefold() != known_at.casefold()}
        names["known_at"] = known_at
    return Wanted(names, optional={"time", "known_at"})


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
    """The rows of a file, folder, URI, stream, frame or iterator of frames, in order, in chunks that are never empty.

    `origin` is what errors call the input, and `progress` is told the share read so far. Times may not lie over a day
    after `now`. A bad row raises `InputError`, maybe after some chunks have come, so store nothing before the last.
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
            features={name: columns[FEATURE + name] for name in config.features if FEATURE + name in columns},
            notes=tuple(filter(None, [*wanted.notes.values(), checks.times.note])),
            known=columns.get("known_at"),
            barred=_barred(columns, config),
            versions=columns.get("version"),
            thresholds=columns.get("threshold"),
        )


def _barred(columns: Checked, config: MonitorConfig) -> NDArray[np.bool_] | None:
    """Flag the rows that `labels.never` names. None if it names none, or if one of its columns is absent."""
    roles = {NEVER + name for name in config.labels.never_by_column}
    return np.logical_or.reduce([columns[role] for role in roles]) if roles and roles <= columns.keys() else None


def _are_among(array: pa.Array, values: set[str]) -> NDArray[np.bool_]:
    return np.asarray(arrays.convert_distinct(array, lambda text: label_key(text) in values, np.bool_))


def read_labels(
    data: Any, config: MonitorConfig, now: datetime, *, origin: str | None = None, progress: Progress | None = None
) -> Iterator[Labels]:
    """Read late labels as `read_scores` reads rows. Rows with an empty label are left out."""
    checks = _Checks(label_columns(config), config, now, late_labels=True)
    for columns in _in_order(_read(data, checks, config, origin, progress), checks.wanted):
        labelled = columns["label"] != UNLABELLED
        if labelled.any():
            times, known = (columns[role][labelled] if role in columns else None for role in ("time", "known_at"))
            undated = tuple(note for role, note in checks.wanted.notes.items() if role == "known_at")
            yield Labels(columns["id"][labelled], columns["label"][labelled], times, known, undated)


def _in_order(chunks: Iterator[Checked], wanted: Wanted) -> Iterator[Checked]:
    """A later label corrects an earlier one. Where the rows have no order, only their dates can tell which that is."""
    held = []
    for chunk in chunks:
        if wanted.has_order:
            yield chunk
        else:
            held.append(chunk)
    if not held:
        return
    columns = {role: np.concatenate([chunk[role] for chunk in held]) for role in held[0]}
    keys = [*columns["id"].T, *(columns[role] for role in ("time", "known_at") if role in columns)]
    order = np.lexsort(keys)  # by its last key first
    order = order[columns["label"][order] != UNLABELLED]
    is_repeat = np.all([key[order[1:]] == key[order[:-1]] for key in keys], axis=0)
    if differing := np.count_nonzero(is_repeat & (np.diff(columns["label"][order]) != 0)):
        raise InputError(
            f"The table has rows with the same id and different labels ({differing:,} in all), and no order that tells "
            "which is the later. Keep one row for each, or name the column that dates them with labels.known_at."
        )
    yield {role: column[order] for role, column in columns.items()}


class _Checks:
    """The check of each column, with what it has learned from the chunks so far."""

    def __init__(self, wanted: Wanted, config: MonitorConfig, now: datetime, *, late_labels: bool) -> None:
        self.wanted, self._late_labels = wanted, late_labels
        self.times = TimeColumn(config, now, may_be_empty=late_labels)
        scores, weights = NumberColumn(config.decimal), NumberColumn(config.decimal)
        scores.neighbour, weights.neighbour = weights, scores
        self._doubters: dict[str, NumberColumn | TimeColumn] = {"score": scores, "weight": weights, "time": self.times}
        self._doubters["known_at"] = TimeColumn(config, now, may_be_empty=True)
        self._doubters["threshold"] = thresholds = NumberColumn(config.decimal)
        thresholds.neighbour = scores
        self._readers: dict[str, Callable[[pa.Array], Any]] = {
            **{role: partial(read_segment_column, seen={}) for role in wanted.names if role.startswith(SEGMENT)},
            **{role: column.read for role, column in self._doubters.items()},
            "label": partial(read_label_column, config=config),
            "id": read_id_column,
            "version": partial(read_version_column, seen={}),
            **{NEVER + name: partial(_are_among, values=of) for name, of in config.labels.never_by_column.items()},
            **{FEATURE + name: FeatureReader(config, now, scores).read for name in config.features},
        }
        self._doubts: dict[str, UnreadableError] = {}  # what to say of each column if no later row settles it

    def run(self, chunks: Iterator[Chunk]) -> Iterator[Checked]:
        """Check each chunk. While a column can be read in two ways, chunks wait for a row that settles it."""
        for chunk in chunks:
            checked = self._check(chunk)
            if not self._doubts:
                yield checked
                continue
            for held in read_ahead(chunk, chunks, self._settles):
                checked = self._check(held)
                if self._doubts:
                    raise next(iter(self._doubts.values()))
                yield checked
        self.wanted.check_paths()

    def _settles(self, chunk: Chunk) -> bool:
        self._check(chunk)
        return not self._doubts

    def _check(self, chunk: Chunk) -> Checked:
        checked: Checked = {}
        try:
            for role, array in chunk.columns.items():
                if role in chunk.instants:
                    array = array.cast(pa.timestamp("us", "UTC"))
                checked[role] = self._readers[role](array)
            if "label" not in checked:
                checked["label"] = np.full(len(array), UNLABELLED, np.int8)
            if (role := "weight") in checked:
                refuse_any(checked[role] < 0, "is negative. A weight is zero or more.")
                is_empty = np.isnan(checked[role])
                refuse_any(is_empty & ~np.isnan(checked["score"]), "is empty. Give every scored row a weight.")
                checked[role] = np.where(is_empty, 0.0, checked[role])
            if (role := "threshold") in checked:
                is_lacking = np.isnan(checked[role]) & ~np.isnan(checked["score"])
                refuse_any(is_lacking, "is empty. Give every scored row the threshold of its version.")
            if (role := "id") in checked and self._late_labels:
                no_id = ~checked["id"].any(axis=1) & (checked["label"] != UNLABELLED)
                refuse_any(no_id, "is empty, so the label belongs to no row. Give it an id, or remove the row.")
        except CellError as error:
            raise _located(error, role, chunk) from None
        except pa.ArrowException:
            name = quoted(self.wanted.names[role])
            raise UnreadableError(f"the column {name} cannot be read as {role}. Make it text or numbers.") from None
        self._doubts = {
            role: self._doubts.get(role) or _located(column.doubt, role, chunk)
            for role, column in self._doubters.items()
            if column.doubt
        }
        return checked


def _located(error: CellError, role: str, chunk: Chunk) -> UnreadableError:
    text = arrays.as_text(arrays.plain(chunk.columns[role].slice(error.position, 1)))[0].as_py()
    subject = f"{role} {quoted(text)}" if text.strip() else f"the {role}"
    as_setting = text.strip() if re.fullmatch(r"-?\d{1,15}(\.\d{1,15})?", text.strip()) else quoted(text.strip())
    return UnreadableError(
        f"{subject} {error.complaint.replace(CELL, as_setting)}",
        chunk.row_number(error.position),
        chunk.file,
        without_cells=f"the {role} {error.complaint.replace(CELL, '…')}",
    )


def _read(
    data: Any, checks: _Checks, config: MonitorConfig, origin: str | None, progress: Progress | None
) -> Iterator[Checked]:
    # These load pandas, which a pass with no source does not need.
    from rocmonitor.inputs.files import NamedStream, file_chunks
    from rocmonitor.inputs.frames import frame_chunks

    report, wanted = progress or (lambda fraction: None), checks.wanted
    if not hasattr(type(data), "columns") and callable(getattr(data, "read", None)):
        data = NamedStream(data, "standard input")
    if is_path(data) or isinstance(data, NamedStream | WholeLines | ListedFile | LakeTable):
        name = data.name if isinstance(data, NamedStream) else os.fspath(getattr(data, "path", data))
        chunks = file_chunks(data, wanted, config, report)
    else:
        name, chunks = "the frame", frame_chunks(data, wanted, report)
    with_rows = (chunk for chunk in chunks if any(map(len, chunk.columns.values())))
    try:
        yield from checks.run(map(wanted.complete, with_rows))
    except UnreadableError as error:
        raise error.located(origin or name) from None
    report(1.0)
