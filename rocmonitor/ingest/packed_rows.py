"""Kept rows and late labels as bytes: a version, a length, then a compressed JSON header and the columns."""

import json
import struct
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rocmonitor.inputs.rows import Rows, Segment

VERSION = 1
CHUNK_ROWS = 32_768  # a few megabytes at most, well under MariaDB's packet limit
ARRIVAL_BITS = 32  # `arrival` is a label's batch, then its row. Of the labels of one scoring the latest wins
LABEL = np.dtype([("id", "<u8", 2), ("time", "<i8"), ("label", "i1"), ("arrival", "<i8")])
LateLabels = NDArray[np.void]

_PREFIX = struct.Struct("<BI")
_ZSTD = pa.Codec("zstd", compression_level=1)
_SEGMENT = "segment:"


def pack_rows(rows: Rows) -> bytes:
    columns = {"ids": rows.ids, "times": rows.times, "scores": rows.scores, "weights": rows.weights}
    values = {}
    for name, segment in rows.segments.items():
        used = np.bincount(segment.codes) > 0
        columns[_SEGMENT + name] = (used.cumsum() - 1).astype(np.int16)[segment.codes]
        values[name] = [segment.values[code] for code in np.flatnonzero(used)]
    return _pack({**columns, "labels": rows.labels}, values)


def unpack_rows(chunks: Iterable[bytes]) -> list[Rows]:
    return [
        Rows(
            columns["scores"],
            columns["labels"],
            columns["times"],
            columns["ids"],
            columns.get("weights"),
            {name: Segment(columns[_SEGMENT + name].astype(np.int32), values) for name, values in segments.items()},
        )
        for columns, segments in map(_unpack, chunks)
    ]


def pack_labels(labels: LateLabels) -> Iterator[tuple[int, bytes]]:
    """Chunks, each with its count."""
    for start in range(0, len(labels), CHUNK_ROWS):
        chunk = labels[start : start + CHUNK_ROWS]
        yield len(chunk), _pack({name: chunk[name] for name in LABEL.names or ()}, {})


def unpack_labels(chunks: Sequence[bytes]) -> LateLabels:
    unpacked = [_unpack(chunk)[0] for chunk in chunks]
    labels = np.empty(sum(len(columns["label"]) for columns in unpacked), LABEL)
    for name in unpacked[0] if unpacked else ():
        labels[name] = np.concatenate([columns[name] for columns in unpacked])
    return labels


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
