"""Putting chunks of rows together, and telling which rows are the same scoring."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from rocmonitor.ingest.hashes import hash_columns
from rocmonitor.inputs.chunks import MOST_VALUES
from rocmonitor.inputs.rows import NO_TIME, Rows, Segment
from rocmonitor.stats import UNLABELLED
from rocmonitor.stats.features import FeatureColumn

Positions = NDArray[np.intp]
NOT_RECORDED = -1  # the code of a row that came before its segment column was configured
LARGE_CHUNK_ROWS = 250_000
SomeRows = TypeVar("SomeRows", bound=Rows)


@dataclass(frozen=True)
class KeptRows(Rows):
    """Rows that are kept so that labels can join them. Each has an id and a time."""

    times: NDArray[np.int64]
    ids: NDArray[np.uint64]


def distinct_scorings(rows: KeptRows) -> tuple[Positions, Positions]:
    """The row that counts for each id, time and score, and for each row the number of its scoring among those.

    Of repeats, the last one that has a label counts.
    """
    return last_of_equals([*rows.ids.T, rows.times, rows.scores + 0.0], preferring=rows.labels != UNLABELLED)


def last_of_equals(columns: Sequence[Any], preferring: NDArray[np.bool_] | None = None) -> tuple[Positions, Positions]:
    """The position of the last row in each set of equal ones, and for each row the number of its set."""
    keys = hash_columns(columns)
    ordered = np.sort(keys)
    if not (ordered[1:] == ordered[:-1]).any():
        return np.arange(len(keys)), np.arange(len(keys))
    order = np.lexsort([keys] if preferring is None else [preferring, keys])
    is_last = np.zeros(len(keys), bool)
    is_last[-1] = True
    for column in columns:  # the hash only brings equals together; the values decide
        bits = column[order].view(np.uint64)
        is_last[:-1] |= bits[1:] != bits[:-1]
    set_of = np.empty(len(keys), np.intp)
    set_of[order] = is_last.cumsum() - is_last
    return order[is_last], set_of


def in_large_chunks(chunks: Iterable[Rows]) -> Iterator[Rows]:
    """Join small chunks, which are quickest to parse, into large ones, which are quickest to count."""
    for features, alike in groupby(chunks, lambda rows: set(rows.features)):  # some files of a folder may lack them
        enough = min(LARGE_CHUNK_ROWS, MOST_VALUES // (len(features) + 1))
        for first in alike:
            waiting, row_count = [first], len(first)
            while row_count < enough and (rows := next(alike, None)):
                waiting.append(rows)
                row_count += len(rows)
            yield concatenate(waiting) if len(waiting) > 1 else first


def concatenate(chunks: Sequence[SomeRows]) -> SomeRows:
    """Put chunks together. Those stored under earlier settings may lack a segment or another column."""
    first = chunks[0]
    present = [name for name in ("scores", "labels", "times", "ids", "weights") if getattr(first, name) is not None]
    columns: dict[str, Any] = {name: np.concatenate([getattr(rows, name) for rows in chunks]) for name in present}
    for name, absent in (("known", NO_TIME), ("barred", False), ("thresholds", np.nan)):
        if any(getattr(rows, name) is not None for rows in chunks):
            given = ((getattr(rows, name), len(rows)) for rows in chunks)
            columns[name] = np.concatenate([np.full(count, absent) if of is None else of for of, count in given])
    names = sorted({name for rows in chunks for name in rows.segments})
    segments = {name: _concatenate_segment(chunks, [rows.segments.get(name) for rows in chunks]) for name in names}
    if any(versions := [rows.versions for rows in chunks]):
        columns["versions"] = _concatenate_segment(chunks, versions)
    features = {name: FeatureColumn.concatenate([rows.features[name] for rows in chunks]) for name in first.features}
    return type(first)(**columns, segments=segments, features=features, notes=chunks[-1].notes)


def _concatenate_segment(chunks: Sequence[Rows], segments: Sequence[Segment | None]) -> Segment:
    code_of: dict[str, int] = {}
    codes = []
    for rows, segment in zip(chunks, segments, strict=True):
        if segment:
            recoded = [code_of.setdefault(value, len(code_of)) for value in segment.values]
            codes.append(np.array(recoded, np.int32)[segment.codes])
        else:
            codes.append(np.full(len(rows), NOT_RECORDED, np.int32))
    return Segment(np.concatenate(codes), list(code_of))
