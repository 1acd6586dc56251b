"""Conversions between Python values, Arrow arrays and text."""

from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import DTypeLike, NDArray

from rocmonitor.inputs.chunks import CellError
from rocmonitor.stats.arrays import Flags

# How R, pandas, Excel, SAS, databases and people write "no value", in lower case.
MISSING_WORDS = frozenset(
    {"", "na", "n/a", "n.a.", "<na>", "#n/a", "#na", "#nv", "nan", "-nan", "nat", "none", "nil", "null"}
    | {"(null)", "<null>", "[null]", "\\n", "-", "--", "–", "—", ".", "?"}
)


def to_arrow(column: Any) -> pa.Array:
    """Any column as one Arrow array. What Arrow cannot convert faithfully, such as a huge integer, becomes text."""
    if isinstance(column, pa.ChunkedArray):
        return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if isinstance(column, pa.Array):
        return column
    if not holds_objects(column) or _is_of_one_kind(column):
        with suppress(pa.ArrowException, OverflowError, TypeError, ValueError):
            return to_arrow(pa.array(column))
    return pa.array([_cell_text(value).encode(errors="replace") for value in column], pa.string())


def holds_objects(column: Any) -> bool:
    """Whether a column's values are Python objects, which may be of any type."""
    return isinstance(column, list | tuple | range) or column.dtype == object


def _is_of_one_kind(values: Any) -> bool:
    kinds = set(map(type, values)) - {type(None)}
    if kinds == {datetime}:  # Arrow would take a naive time among aware ones for UTC
        return len({value.tzinfo is None for value in values if value}) == 1
    return kinds <= {int, float} or kinds <= {int, Decimal} or kinds in ({str}, {bool}, {date})


def plain(array: pa.Array) -> pa.Array:
    """The same values with no dictionary, run-length or extension type around them, and one type for text."""
    if isinstance(array, pa.ExtensionArray):
        if array.type.extension_name == "pandas.period":
            return pa.array(array.to_pandas().dt.to_timestamp())
        if array.type.extension_name == "pandas.interval":
            return to_arrow(list(array.to_pandas()))
        return plain(array.storage)
    if isinstance(array, pa.DictionaryArray):
        return plain(array.dictionary).take(array.indices)
    if isinstance(array, pa.RunEndEncodedArray):
        return plain(pc.run_end_decode(array))
    return array.cast(pa.string()) if isinstance(array, pa.LargeStringArray | pa.StringViewArray) else array


def is_number(array: pa.Array) -> bool:
    """Whether the type is an integer or a float."""
    return bool(pa.types.is_floating(array.type) or pa.types.is_integer(array.type))


def floats(array: pa.Array) -> NDArray[np.float64]:
    """Numbers as float64, with NaN for null."""
    return np.asarray(array.cast(pa.float64(), safe=False))


def _cell_text(value: object) -> str:
    """One value of any type, as a clean CSV file would hold it."""
    if isinstance(value, str):
        return value
    if isinstance(value, bytes | bytearray | memoryview):
        raw = bytes(value)
        if (text := raw.decode(errors="surrogateescape")).isprintable():
            return text
        return str(UUID(bytes=raw)) if len(raw) == 16 else raw.hex()
    if isinstance(value, Decimal) and value.is_finite():
        text = f"{value:f}"
        return text.rstrip("0").rstrip(".") if "." in text else text
    text = str(float(value) if isinstance(value, np.floating) else value)
    return "" if text.lower() in MISSING_WORDS else text


def as_text(array: pa.Array) -> pa.Array:
    """A plain array as strings, with the empty string for null."""
    if array.type == pa.binary(16):
        array = pa.array([raw and str(UUID(bytes=raw)) for raw in array.to_pylist()], pa.string())
    elif array.type == pa.float32():  # Arrow writes 0.1 where Python would write 0.10000000149
        array = pc.replace_substring(array.cast(pa.string()), "nan", "")
    elif pa.types.is_integer(array.type) or pa.types.is_temporal(array.type):
        array = array.cast(pa.string())
    elif array.type != pa.string():
        array = pa.array(map(_cell_text, array.to_pylist()), pa.string())
    return array.fill_null("") if array.null_count else array


def utf8(text: pa.Array) -> NDArray[np.uint8]:
    """The bytes that hold all the strings, which are far quicker to search than each string."""
    return np.frombuffer(text.buffers()[2] or b"", np.uint8)


def tidy(text: pa.Array) -> pa.Array:
    """Trim the strings, and give them ordinary digits and spaces for full-width and no-break ones."""
    if utf8(text).max(initial=0) > 127 and matching(text, r"[^\P{Zs} ]|[\x{ff01}-\x{ffee}]").any():
        text = pc.utf8_normalize(text, "NFKC")
    return pc.utf8_trim_whitespace(text)


def missing(text: pa.Array) -> Flags:
    """Which of these strings say "no value"."""
    found: Flags = np.asarray(pc.binary_length(text)) <= max(map(len, MISSING_WORDS))
    found[found] = np.asarray(pc.is_in(pc.ascii_lower(text.filter(found)), pa.array(MISSING_WORDS)))
    return found


def matching(text: pa.Array, pattern: str) -> Flags:
    """Flag the strings in which a regular expression is found."""
    return np.asarray(pc.match_substring_regex(text, pattern))


def distinct(array: pa.Array) -> tuple[NDArray[np.int32], pa.Array]:
    """A code for each row, and the values that the codes stand for, in order of first use."""
    if isinstance(array, pa.DictionaryArray):
        codes, used = distinct(array.indices)
        return codes, plain(array.dictionary).take(used)
    encoded = plain(pa.nulls(len(array), pa.string()) if array.type == pa.null() else array).dictionary_encode("encode")
    return np.asarray(encoded.indices), encoded.dictionary


def convert_distinct(array: pa.Array, convert: Callable[[str], Any], dtype: DTypeLike) -> NDArray[Any]:
    """Convert each distinct value once, as text. A `ValueError` becomes the `CellError` of the value's first row."""
    codes, values = distinct(array)
    converted = np.empty(len(values), dtype)
    for code, text in enumerate(as_text(values).to_pylist()):
        try:
            converted[code] = convert(text)
        except ValueError as complaint:
            raise CellError(int((codes == code).argmax()), str(complaint)) from None
    return converted.take(codes)
