"""Frames of any library, as chunks. Only the wanted columns are touched."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import date, datetime
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa

from rocmonitor.inputs.arrays import cell_text, in_one_piece, strings
from rocmonitor.inputs.chunks import CHUNK_ROWS, Chunk, UnreadableError, Wanted, counting_from, folded, quoted

Progress = Callable[[float], None]
LIBRARIES = ("pandas", "polars")


def frame_chunks(data: Any, wanted: Wanted, progress: Progress) -> Iterator[Chunk]:
    rows_before = 0
    for frame in _frames(data, wanted):
        columns = _columns(frame, wanted)
        length = _common_length(columns, wanted)
        for start in range(0, length, CHUNK_ROWS):
            part = columns if length <= CHUNK_ROWS else {r: c[start : start + CHUNK_ROWS] for r, c in columns.items()}
            yield Chunk({role: to_arrow(part[role]) for role in part}, counting_from(rows_before + start + 1))
            if frame is data:
                progress(min(1.0, (start + CHUNK_ROWS) / length))
        rows_before += length


def _is(data: object, library: str, kind: str) -> bool:
    """`isinstance`, without importing a library that the caller does not use."""
    return library in sys.modules and isinstance(data, getattr(sys.modules[library], kind))


def _frames(data: Any, wanted: Wanted) -> Iterator[Any]:
    if isinstance(data, Mapping | pa.Table | pa.RecordBatch) or any(_is(data, each, "DataFrame") for each in LIBRARIES):
        yield data
    elif _is(data, "polars", "LazyFrame"):
        positions = sorted(set(wanted.find_in(data.collect_schema().names()).values()))
        yield data.select(sys.modules["polars"].nth(positions)).collect()
    elif hasattr(data, "__arrow_c_stream__") and not hasattr(data, "dtype"):
        yield from data if isinstance(data, pa.RecordBatchReader) else pa.RecordBatchReader.from_stream(data)
    elif isinstance(data, np.ndarray) and data.dtype.names:
        yield {name: data[name] for name in data.dtype.names}
    elif isinstance(data, Iterator | list | tuple):
        for part in data:
            yield from _frames(None if isinstance(part, list | tuple) else part, wanted)
    else:
        raise UnreadableError(
            "it is not a table. Give a path, a pandas or Polars DataFrame, an Arrow table, "
            'or a dict of columns like {"score": [0.9, 0.2], "label": [1, 0]}.'
        )


def _columns(frame: Any, wanted: Wanted) -> dict[str, Any]:
    if isinstance(frame, pa.Table | pa.RecordBatch):
        return {role: frame.column(at) for role, at in wanted.find_in(frame.schema.names).items()}
    if _is(frame, "polars", "DataFrame"):
        frame = frame.to_dict()
    if isinstance(frame, Mapping):
        values = list(frame.values())
        return {role: _unwrapped(values[at]) for role, at in wanted.find_in(list(map(str, frame))).items()}
    keys = frame.columns.tolist()
    levels = _index_columns(frame, keys, wanted)
    names = [*map(str, keys), *levels]
    return {
        role: _unwrapped(frame.iloc[:, at] if at < len(keys) else frame.index.get_level_values(levels[names[at]]))
        for role, at in wanted.find_in(names).items()
    }


def _index_columns(frame: Any, keys: list[Any], wanted: Wanted) -> dict[str, int]:
    """The levels of a pandas index that stand in for columns. A DatetimeIndex with no name is the time."""
    names = list(frame.index.names)
    if names == [None] and _is(frame.index, "pandas", "DatetimeIndex"):
        names = [wanted.names.get("time")]
    if names == [None]:
        return {}
    taken = {folded(str(key)) for key in keys}
    return {str(name): at for at, name in enumerate(names) if name is not None and folded(str(name)) not in taken}


def _unwrapped(column: Any) -> Any:
    """Something that slices by position, and that Arrow converts with the least overhead."""
    if _is(column, "pandas", "Series") or _is(column, "pandas", "Index"):
        if isinstance(column.dtype, np.dtype):
            return column.values
        if _is(column.dtype, "pandas", "DatetimeTZDtype"):
            unit = column.dtype.unit
            return pa.array(column.to_numpy(f"M8[{unit}]"), pa.timestamp(unit, "UTC"))
        if _is(column.dtype, "pandas", "PeriodDtype"):
            return column.array.to_timestamp().to_numpy()
        return column.array
    if _is(column, "polars", "Series"):
        return column.to_arrow()
    return column


def _common_length(columns: dict[str, Any], wanted: Wanted) -> int:
    lengths = {}
    for role, column in columns.items():
        is_column = isinstance(column, list | tuple | range | pa.Array | pa.ChunkedArray) or hasattr(column, "dtype")
        if not is_column or getattr(column, "ndim", 1) != 1:
            raise UnreadableError(f"{quoted(wanted.names[role])} is not a column. Give a list, with one value a row.")
        lengths[wanted.names[role]] = len(column)
    if len(set(lengths.values())) > 1:
        sizes = ", ".join(f"{quoted(name)} has {length:,}" for name, length in lengths.items())
        raise UnreadableError(f"its columns differ in length: {sizes}. Give each one value a row.")
    return max(lengths.values())


def to_arrow(column: Any) -> pa.Array:
    if isinstance(column, pa.Array):
        return column
    if isinstance(column, pa.ChunkedArray):
        return in_one_piece(column)
    if not (isinstance(column, list | tuple | range) or column.dtype == object) or _is_safe_mix(column):
        try:
            return to_arrow(pa.array(column))
        except (pa.ArrowException, OverflowError, TypeError, ValueError):
            pass  # huge integers, mixed categories, sparse arrays: text holds them all
    return strings([cell_text(value) for value in column])


def _is_safe_mix(values: Iterable[Any]) -> bool:
    """Whether Arrow converts these Python objects faithfully. It takes a naive time among aware ones for UTC."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds == {datetime}:
        return len({value.tzinfo is None for value in values if value}) == 1
    return kinds <= {int, float} or kinds <= {int, Decimal} or kinds in ({str}, {bool}, {date})
