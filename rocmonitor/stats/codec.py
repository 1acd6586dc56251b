"""Histograms as bytes. Little-endian: a header, each histogram, then a CRC-32 of all before it."""

import struct
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rocmonitor.errors import InputError
from rocmonitor.stats.bins import Bins
from rocmonitor.stats.histogram import EMPTY, Histogram

VERSION = 1
_HEADER = struct.Struct("<4sBQ")  # kind, version, one number that belongs to the kind
_LAYOUT = struct.Struct("<HBB??")  # bins, pinned scores, bytes a count, has wide bins, weighted
_CHECKSUM = struct.Struct("<I")
_FLOAT = np.dtype("<f8")
_COUNTS = {size: np.dtype(f"<u{size}") for size in (1, 2, 4, 8)}


def encode(kind: bytes, number: int, histograms: Sequence[Histogram]) -> bytes:
    body = _HEADER.pack(kind, VERSION, number) + b"".join(map(_encode_histogram, histograms))
    return body + _CHECKSUM.pack(zlib.crc32(body))


def decode(kind: bytes, blob: bytes, histograms: int) -> tuple[int, list[Histogram]]:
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
    low, high, counts, weights, norms = histogram.bins
    if not histogram.count:
        return _LAYOUT.pack(0, 0, 1, False, False)
    low_bytes, high_bytes = low.astype(_FLOAT, copy=False).tobytes(), high.astype(_FLOAT, copy=False).tobytes()
    wide = low_bytes != high_bytes
    size = np.min_scalar_type(histogram.count if histogram.count < 256 else counts.max()).itemsize
    return b"".join(
        [
            _LAYOUT.pack(len(low), len(histogram.pinned), size, wide, histogram.weighted),
            struct.pack(f"<{len(histogram.pinned)}d", *histogram.pinned),
            low_bytes,
            high_bytes if wide else b"",
            counts.astype(_COUNTS[size]).tobytes(),
            *(column.astype(_FLOAT, copy=False).tobytes() for column in (weights, norms) if column is not None),
        ]
    )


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
        length, pins, size, wide, weighted = self.fields(_LAYOUT)
        if not length:
            return EMPTY
        pinned = tuple(self.array(_FLOAT, pins).tolist()) if pins else ()
        low = self.array(_FLOAT, length)
        high = self.array(_FLOAT, length) if wide else low
        counts = self.array(_COUNTS[size], length).astype(np.int64)
        weights = (self.array(_FLOAT, length), self.array(_FLOAT, length)) if weighted else ()
        return Histogram(Bins(low, high, counts, *weights), int(counts.sum()), pinned)

    def fields(self, layout: struct.Struct) -> tuple[Any, ...]:
        self.offset += layout.size
        return layout.unpack_from(self.body, self.offset - layout.size)

    def array(self, dtype: np.dtype[Any], length: int) -> NDArray[Any]:
        start, self.offset = self.offset, self.offset + length * dtype.itemsize
        return np.frombuffer(self.body, dtype, length, start).copy()
