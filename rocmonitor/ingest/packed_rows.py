"""Kept rows and late labels as bytes: a version, a length, then a compressed JSON header and the columns."""

import json
import struct
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rocmonitor.ingest.late_labels import LateLabels, Match, new_labels, together
from rocmonitor.ingest.row_sets import KeptRows
from rocmonitor.inputs.rows import Rows, Segment

VERSION = 1
CHUNK_ROWS = 8192  # a late label has its row's whole chunk unpacked

_PREFIX = struct.Struct("<BI")
_ZSTD = pa.Codec("zstd", compression_level=1)
_SEGMENT = "segment:"
_VERSIONS = ""  # they are packed as a segment, under a name that no column has


def pack_rows(rows: Rows) -> bytes:
    """Write a chunk of rows that all have an id and a time."""
    columns = {
        "ids": rows.ids,
        "times": rows.times,
        "scores": rows.scores,
        "weights": rows.weights,
        "known": rows.known,
        "barred": rows.barred,
        "thresholds": rows.thresholds,
    }
    values = {}
    for name, segment in (rows.segments | ({_VERSIONS: rows.versions} if rows.versions else {})).items():
        used = np.bincount(segment.codes) > 0
        columns[_SEGMENT + name] = (used.cumsum() - 1).astype(np.int16)[segment.codes]
        values[name] = [segment.values[code] for code in np.flatnonzero(used)]
    return _pack({**columns, "labels": rows.labels}, values)


def unpack_rows(chunk: bytes) -> KeptRows:
    """Read what `pack_rows` wrote."""
    columns, values = _unpack(chunk)
    segments = {name: Segment(columns[_SEGMENT + name].astype(np.int32), own) for name, own in values.items()}
    versions = segments.pop(_VERSIONS, None)
    return KeptRows(
        columns["scores"],
        columns["labels"],
        columns["times"],
        columns["ids"],
        columns.get("weights"),
        segments,
        known=columns.get("known"),
        barred=columns.get("barred"),
        versions=versions,
        thresholds=columns.get("thresholds"),
    )


def pack_labels(labels: LateLabels) -> Iterator[tuple[int, bytes, int | None]]:
    """Yield chunks, each with its count, and the latest time in it that was taken for an outcome's."""
    for start in range(0, len(labels), CHUNK_ROWS):
        chunk = labels[start : start + CHUNK_ROWS]
        outcome_times = chunk["time"][chunk["match"] == Match.OUTCOME]
        latest_outcome = int(outcome_times.max()) if len(outcome_times) else None
        yield len(chunk), _pack({name: chunk[name] for name in chunk.dtype.names or ()}, {}), latest_outcome


def unpack_labels(chunks: Iterable[bytes]) -> LateLabels:
    """A chunk of revision 0001 lacks some fields, which keep their defaults."""
    pieces = []
    for columns, _ in map(_unpack, chunks):
        pieces.append(new_labels(len(columns["label"])))
        for name, column in columns.items():
            pieces[-1][name] = column
    return together(pieces)


def _pack(columns: dict[str, NDArray[Any] | None], extra: dict[str, Any]) -> bytes:
    present = {name: column for name, column in columns.items() if column is not None}
    layout = [(name, column.dtype.str, column.shape) for name, column in present.items()]
    plain = b"".join([json.dumps([layout, extra]).encode(), b"\n", *(column.tobytes() for column in present.values())])
    return _PREFIX.pack(VERSION, len(plain)) + bytes(_ZSTD.compress(plain, asbytes=True))


def _unpack(chunk: bytes) -> tuple[dict[str, NDArray[Any]], dict[str, Any]]:
    _, size = _PREFIX.unpack_from(chunk)
    plain = _ZSTD.decompress(memoryview(chunk)[_PREFIX.size :], size, asbytes=True)
    offset = plain.index(b"\n") + 1
    layout, extra = json.loads(plain[:offset])
    columns = {}
    for name, dtype, shape in layout:
        columns[name] = np.ndarray(shape, dtype, plain, offset)
        offset += columns[name].nbytes
    return columns, extra
