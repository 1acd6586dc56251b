"""Row hashes. Their sum is stored as a fingerprint, so the arithmetic here must never change."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from rocmonitor.inputs.rows import NO_TIME, Rows, Segment

Hashes = NDArray[np.uint64]

_ODD = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)


def hash_columns(columns: Iterable[NDArray[Any] | None]) -> Hashes:
    """One hash a row, from the bits of each column that is there."""
    first, *others = (column for column in columns if column is not None)
    hashes = _stirred(_bits(first) + _ODD)
    for column in others:
        hashes += _bits(column)
        _stirred(hashes)
    return _stirred(hashes)


def hash_rows(rows: Rows) -> Hashes:
    """One hash a row, from all its columns but the features and the time when its label became known."""
    segments = [_hash_values(segment) for _, segment in sorted(rows.segments.items())]
    ids = None if rows.ids is None else rows.ids[:, 0]
    return hash_columns([rows.scores, rows.times, ids, rows.weights, *segments, rows.labels])


def hash_scorings(rows: Rows) -> Hashes:
    """One hash a row, which stays the same if the row is exported again with another label or segment."""
    return hash_columns([rows.scores, rows.times, None if rows.ids is None else rows.ids[:, 0]])


def hash_details(rows: Rows, scoring_hashes: Hashes) -> Hashes:
    """Hashes of what `hash_rows` leaves out: when labels became known, which rows get none, and their scale."""
    hashes = [scoring_hashes[:0]]
    if rows.known is not None:
        hashes.append(hash_columns([scoring_hashes, rows.known])[rows.known != NO_TIME])
    if rows.barred is not None:
        hashes.append(hash_columns([scoring_hashes, rows.barred]))
    if rows.versions is not None:
        hashes.append(hash_columns([scoring_hashes, _hash_values(rows.versions)]))
    if rows.thresholds is not None:
        hashes.append(hash_columns([scoring_hashes, rows.thresholds]))
    return np.concatenate(hashes)


def total(hashes: Hashes) -> int:
    """Sum hashes. The sum is the same for any order and any split of the rows."""
    return int(hashes.sum())


def fingerprint(hash_total: int) -> int:
    """A total, or a sum of totals, as a signed 64-bit integer for SQL."""
    return (hash_total + 2**63) % 2**64 - 2**63


def _hash_values(segment: Segment) -> Hashes:
    return np.array([xxhash.xxh3_64_intdigest(value.encode()) for value in segment.values], np.uint64)[segment.codes]


def _bits(column: NDArray[Any]) -> Hashes:
    return column.view(np.uint64) if column.itemsize == 8 else column.astype(np.uint64)


def _stirred(hashes: Hashes) -> Hashes:
    hashes ^= hashes >> _HALF
    hashes *= _ODD
    return hashes
