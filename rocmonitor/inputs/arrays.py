"""Between Arrow, NumPy and text.

This goes through buffers, because `pa.array`, `pa.scalar` and `to_numpy` import pandas,
which takes longer than reading a million rows.
"""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Mask = NDArray[np.bool_]

# How R, pandas, Excel, SAS, databases and people write "no value", in lower case.
MISSING_WORDS = frozenset(
    {"", "na", "n/a", "n.a.", "<na>", "#n/a", "#na", "#nv", "nan", "-nan", "nat", "none", "nil", "null"}
    | {"(null)", "<null>", "[null]", "\\n", "-", "--", "–", "—", ".", "?"}
)


def is_number(array: pa.Array) -> bool:
    return bool(pa.types.is_floating(array.type) or pa.types.is_integer(array.type))


def view(array: pa.Array, dtype: Any) -> NDArray[Any]:
    """The values of a fixed-width array, with no copy. A null holds anything."""
    return np.frombuffer(array.buffers()[1] or b"", dtype, array.offset + len(array))[array.offset :]


def _bits(buffer: pa.Buffer, array: pa.Array) -> Mask:
    skipped, start = divmod(array.offset, 8)
    bits = np.unpackbits(np.frombuffer(buffer, np.uint8)[skipped:], count=start + len(array), bitorder="little")
    return bits[start:].view(np.bool_)


def nulls(array: pa.Array) -> Mask:
    if array.null_count in (0, len(array)):
        return np.full(len(array), array.null_count > 0)
    return ~_bits(array.buffers()[0], array)


def trues(array: pa.Array) -> Mask:
    return _bits(array.buffers()[1] or b"", array) & ~nulls(array)


def floats(array: pa.Array) -> NDArray[np.float64]:
    """Numbers as float64, with NaN for null."""
    values = view(array if array.type == pa.float64() else array.cast(pa.float64(), safe=False), np.float64)
    return np.where(nulls(array), np.nan, values) if array.null_count else values


def integers(values: NDArray[np.integer]) -> pa.Array:
    return pa.Array.from_buffers(pa.int64(), len(values), [None, pa.py_buffer(np.ascontiguousarray(values, np.int64))])


def strings(values: Sequence[str]) -> pa.Array:
    encoded = [value.encode(errors="replace") for value in values]
    return from_bytes(np.cumsum([0, *map(len, encoded)], dtype=np.int32), b"".join(encoded))


def from_bytes(offsets: NDArray[np.int32], data: bytes | NDArray[np.uint8]) -> pa.Array:
    return pa.Array.from_buffers(pa.string(), len(offsets) - 1, [None, pa.py_buffer(offsets), pa.py_buffer(data)])


def to_bytes(text: pa.Array) -> tuple[NDArray[np.int32], NDArray[np.uint8]]:
    """Where each value starts and the last one ends, and the UTF-8 of them all."""
    _, offsets, data = text.buffers()
    edges = np.frombuffer(offsets, np.int32, len(text) + 1, 4 * text.offset)
    return edges - edges[0], np.frombuffer(data or b"", np.uint8)[edges[0] : edges[-1]]


def in_one_piece(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def plain(array: pa.Array) -> pa.Array:
    """The same values with no dictionary, run-length or extension type around them, and one type for text."""
    if isinstance(array, pa.ExtensionArray):
        return plain(array.storage)
    if isinstance(array, pa.DictionaryArray):
        return plain(array.dictionary).take(array.indices)
    if isinstance(array, pa.RunEndEncodedArray):
        return plain(pc.run_end_decode(array))
    return array.cast(pa.string()) if isinstance(array, pa.LargeStringArray | pa.StringViewArray) else array


def _uuid_text(raw: bytes) -> str:
    digits = raw.hex()
    return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"


def cell_text(value: object) -> str:
    """One value of any type, as a clean CSV file would hold it."""
    if isinstance(value, str):
        return value
    if isinstance(value, bytes | bytearray | memoryview):
        raw = bytes(value)
        text = raw.decode(errors="surrogateescape")
        return text if text.isprintable() else _uuid_text(raw) if len(raw) == 16 else raw.hex()
    if isinstance(value, Decimal) and value.is_finite():
        text = f"{value:f}"
        return text.rstrip("0").rstrip(".") if "." in text else text
    text = str(float(value) if isinstance(value, np.floating) else value)
    return "" if text.lower() in MISSING_WORDS else text


def texts(array: pa.Array) -> list[str]:
    """`cell_text` of each value of a plain array."""
    if array.type == pa.binary(16):
        return [_uuid_text(raw) if raw else "" for raw in array.to_pylist()]
    if pa.types.is_temporal(array.type) or array.type == pa.float32():  # which is then 0.1, not 0.10000000149
        return ["" if text in (None, "nan") else text for text in array.cast(pa.string()).to_pylist()]
    return list(map(cell_text, array.to_pylist()))


def as_text(array: pa.Array) -> pa.Array:
    """A plain array as strings, with the empty string for null."""
    if pa.types.is_integer(array.type):
        array = array.cast(pa.string())
    if array.type == pa.string():
        return array.fill_null(strings([""])[0]) if array.null_count else array
    return strings(texts(array))


def tidy(text: pa.Array) -> pa.Array:
    """With no outer spaces, and ordinary digits and spaces for full-width and no-break ones."""
    if to_bytes(text)[1].max(initial=0) > 127 and matching(text, r"[^\P{Zs} ]|[\x{ff01}-\x{ffee}]").any():
        text = pc.utf8_normalize(text, "NFKC")
    return pc.utf8_trim_whitespace(text)


def missing(text: pa.Array) -> Mask:
    """Which of these strings say "no value"."""
    found = np.diff(to_bytes(text)[0]) <= max(map(len, MISSING_WORDS))
    if found.any():
        short = pc.ascii_lower(take(text, found))
        found[found] = trues(pc.is_in(short, strings(list(MISSING_WORDS))))
    return found


def matching(text: pa.Array, pattern: str) -> Mask:
    return trues(pc.match_substring_regex(text, pattern))


def take(array: pa.Array, wanted: Mask) -> pa.Array:
    return array if wanted.all() else array.take(integers(np.flatnonzero(wanted)))


def distinct(array: pa.Array) -> tuple[NDArray[np.int32], pa.Array]:
    """A code for each row, and the values that the codes stand for, in order of first use."""
    if isinstance(array, pa.DictionaryArray):
        codes, used = distinct(array.indices)
        return codes, plain(array.dictionary).take(used)
    if array.null_count == len(array):
        return np.zeros(len(array), np.int32), strings([""])
    if array.type == pa.string() and not array.null_count:
        offsets, data = to_bytes(array)
        if len(data) == len(array) and np.diff(offsets).all():  # one letter each, as most labels are: no hashing
            codes, letters = distinct(pa.Array.from_buffers(pa.uint8(), len(data), [None, pa.py_buffer(data)]))
            return codes, strings(list(map(chr, letters.to_pylist())))
    encoded = plain(array).dictionary_encode(null_encoding="encode")
    return view(encoded.indices, np.int32), encoded.dictionary
