"""Between Arrow, NumPy and text.

This goes through buffers, because `pa.array`, `pa.scalar` and `to_numpy` import pandas,
which takes longer than reading a million rows.
"""

from collections.abc import Sequence
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Mask = NDArray[np.bool_]

# How R, pandas, Excel, SAS, databases and people write "no value", in lower case.
MISSING_WORDS = frozenset(
    {"", *[r"na", r"n/a", r"n.a.", r"<na>", r"#n/a", r"#na", r"#nv", r"nan", r"-nan", r"nat", r"none", r"nil", r"null", r"(null)", r"<null>", r"[null]", r"\n", r"-", r"--", r"–", r"—", r".", r"?"]}
)


def is_text(array: pa.Array) -> bool:
    return bool(array.type == pa.string() or array.type == pa.large_string() or array.type == pa.string_view())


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


def plain(array: pa.Array) -> pa.Array:
    """The same values with no dictionary, run-length or extension type around them."""
    if isinstance(array, pa.ExtensionArray):
        return plain(array.storage)
    if isinstance(array, pa.DictionaryArray):
        return as_compact(plain(array.dictionary)).take(array.indices)
    if isinstance(array, pa.RunEndEncodedArray):
        import pyarrow.compute as pc

        return plain(pc.run_end_decode(array))
    return array


def as_compact(array: pa.Array) -> pa.Array:
    return array.cast(pa.string()) if is_text(array) and array.type != pa.string() else array


def cell_text(value: object) -> str:
    """One value of any type, as a clean CSV file would hold it."""
    if isinstance(value, bytes | bytearray | memoryview):
        raw = bytes(value)
        text = raw.decode(errors="surrogateescape")
        if text.isprintable():
            return text
        return str(UUID(bytes=raw)) if len(raw) == 16 else raw.hex()
    if isinstance(value, np.floating):
        value = float(value)
    text = str(value)
    return "" if not isinstance(value, str) and text.lower() in MISSING_WORDS else text


def as_text(array: pa.Array) -> pa.Array:
    """Any column as strings, with the empty string for null."""
    array = plain(array)
    if pa.types.is_integer(array.type) or is_text(array):
        text = array if array.type == pa.string() else array.cast(pa.string())
        return text.fill_null(strings([""])[0]) if text.null_count else text
    if pa.types.is_temporal(array.type) or array.type == pa.float32():
        array = array.cast(pa.string())  # a float32 is then 0.1, not 0.10000000149
        return strings(["" if text in (None, "nan") else text for text in array.to_pylist()])
    return strings([cell_text(value) for value in array.to_pylist()])


def distinct(array: pa.Array) -> tuple[NDArray[np.int32], pa.Array]:
    """A code for each row, and the values that the codes stand for, in order of first use."""
    if isinstance(array, pa.DictionaryArray):
        codes, used = distinct(array.indices)
        return codes, as_compact(plain(array.dictionary)).take(used)
    if array.null_count == len(array):
        return np.zeros(len(array), np.int32), strings([""])
    encoded = as_compact(plain(array)).dictionary_encode(null_encoding="encode")
    return view(encoded.indices, np.int32), encoded.dictionary
