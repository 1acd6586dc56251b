"""Histograms as bytes. Little-endian: a header, each histogram, then a CRC-32 of all before it."""

import struct
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rocmonitor.errors import InputError
from rocmonitor.stats.arrays import Floats
from rocmonitor.stats.bins import Bins
from rocmonitor.stats.histogram import EMPTY, Histogram

VERSION = 1
_HEADER = struct.Struct("<4sBQ")  # kind, version, one number that belongs to the kind
_LAYOUT = struct.Struct("<HBBBB")  # bins, pinned scores, columns of scores, bytes a count, columns of weights
_CHECKSUM = struct.Struct("<I")
_FLOAT = np.dtype("<f8")
_COUNTS = {size: np.dtype(f"<u{size}") for size in (1, 2, 4, 8)}


def encode(kind: bytes, number: int, histograms: Sequence[Histogram]) -> bytes:
    """Write histograms under a header, which holds the four bytes of their `kind` and one `number`."""
    body = _HEADER.pack(kind, VERSION, number) + b"".join(map(_encode_histogram, histograms))
    return body + _CHECKSUM.pack(zlib.crc32(body))


def decode(kind: bytes, blob: bytes, histograms: int) -> tuple[int, list[Histogram]]:
    """Read the number and so many `histograms`. Raises `InputError` for bytes that are damaged or of another kind."""
    try:
        return _Reader(memoryview(blob)).read(kind, histograms)
    except InputError:
        raise
    except (struct.error, ValueError, KeyError, TypeError):
        raise _damaged() from None


def _damaged() -> InputError:
    return InputError(
        "These bytes are cut short, damaged or not from to_bytes(). Restore them, or count the rows again."
    )


def _encode_histogram(histogram: Histogram) -> bytes:
    if not histogram.count:
        return bytes(_LAYOUT.size)
    low, high, counts, weights, norms = histogram.bins
    score_columns, weight_columns = _distinct_columns(low, high), _distinct_columns(weights, norms)
    size = np.min_scalar_type(histogram.count if histogram.count < 256 else counts.max()).itemsize
    return b"".join(
        [
            _LAYOUT.pack(len(low), len(histogram.pinned), len(score_columns), size, len(weight_columns)),
            struct.pack(f"<{len(histogram.pinned)}d", *histogram.pinned),
            *score_columns,
            counts.astype(_COUNTS[size]).tobytes(),
            *weight_columns,
        ]
    )


def _distinct_columns(*pair: Floats | None) -> list[bytes]:
    """Write a pair of columns once if they are equal, as where each bin holds one score or one row."""
    columns = [column.astype(_FLOAT, copy=False).tobytes() for column in pair if column is not None]
    return columns[:1] if columns[:1] == columns[1:] else columns


class _Reader:
    def __init__(self, blob: memoryview) -> None:
        self.body, self.checksum = blob[: -_CHECKSUM.size], blob[-_CHECKSUM.size :]
        self.offset = 0

    def read(self, kind: bytes, histograms: int) -> tuple[int, list[Histogram]]:
        found, version, number = self.fields(_HEADER)
        if found != kind or _CHECKSUM.unpack(self.checksum) != (zlib.crc32(self.body),):
            raise _damaged()
        if version != VERSION:
            raise InputError(f"These bytes are in format {version}, and this is format {VERSION}. Upgrade rocmonitor.")
        result = [self.histogram() for _ in range(histograms)]
        if self.offset != len(self.body):
            raise _damaged()
        return number, result

    def histogram(self) -> Histogram:
        length, pins, score_columns, size, weight_columns = self.fields(_LAYOUT)
        if not length:
            return EMPTY
        pinned = self.fields(struct.Struct(f"<{pins}d"))
        low, high = self.pair(score_columns, length)
        counts = self.array(_COUNTS[size], length).astype(np.int64)
        weights = self.pair(weight_columns, length) if weight_columns else ()
        return Histogram(Bins(low, high, counts, *weights), int(counts.sum()), pinned)

    def pair(self, columns: int, length: int) -> tuple[Floats, Floats]:
        first = self.array(_FLOAT, length).copy()  # a copy is aligned, and lets go of the blob
        return first, self.array(_FLOAT, length).copy() if columns == 2 else first

    def fields(self, layout: struct.Struct) -> tuple[Any, ...]:
        self.offset += layout.size
        return layout.unpack_from(self.body, self.offset - layout.size)

    def array(self, dtype: np.dtype[Any], length: int) -> NDArray[Any]:
        start, self.offset = self.offset, self.offset + length * dtype.itemsize
        return np.frombuffer(self.body, dtype, length, start)
