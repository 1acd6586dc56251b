"""Frames of any library, as chunks. Only the wanted columns are touched."""

import sys
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from rocmonitor.errors import quoted
from rocmonitor.inputs.chunks import Chunk, Progress, UnreadableError, chunk_rows, counting_from
from rocmonitor.inputs.columns import Wanted, folded

Columns = list[tuple[str, Any]]


def frame_chunks(data: Any, wanted: Wanted, progress: Progress) -> Iterator[Chunk]:
    """Yield the wanted columns of a frame, or of each frame of an iterator."""
    rows_before = 0
    for frame in _frames(data, wanted):
        found = wanted.find_in([name for name, _ in frame])
        length = _common_length([frame[at] for at in found.values()])
        columns = {role: _unwrapped(frame[at][1]) for role, at in found.items()}
        step = chunk_rows(len(columns))
        for start in range(0, length, step):
            part = {role: column[start : start + step] for role, column in columns.items()}
            yield Chunk(part, counting_from(rows_before + start + 1))
            if not isinstance(data, Iterator | list | tuple | pa.RecordBatchReader):
                progress(min(1.0, (start + step) / length))
        rows_before += length


def _frames(data: Any, wanted: Wanted) -> Iterator[Columns]:
    polars = sys.modules.get("polars")
    if isinstance(data, Mapping):
        yield [(str(name), column) for name, column in data.items()]
    elif isinstance(data, pd.DataFrame):
        yield [(str(name), column) for name, column in data.items()] + _index_columns(data, wanted)
    elif isinstance(data, pa.Table | pa.RecordBatch):
        yield list(zip(data.schema.names, data.columns, strict=True))
    elif polars and isinstance(data, polars.LazyFrame):
        positions = sorted(set(wanted.find_in(data.collect_schema().names()).values()))
        yield from _frames(data.select(polars.nth(positions)).collect(), wanted)
    elif polars and isinstance(data, polars.DataFrame):
        yield list(data.to_dict().items())
    elif isinstance(data, np.ndarray) and data.dtype.names:
        yield [(name, data[name]) for name in data.dtype.names]
    elif isinstance(data, Iterator | list | tuple | pa.RecordBatchReader) and not _is_foreign_stream(data):
        for part in data:
            yield from _frames(None if isinstance(part, list | tuple) else part, wanted)
    elif _is_foreign_stream(data):
        yield from _frames(pa.RecordBatchReader.from_stream(data), wanted)
    else:
        raise UnreadableError(
            "it is not a table. Give a path, a pandas or Polars DataFrame, an Arrow table, "
            'or a dict of columns like {"score": [0.9, 0.2], "label": [1, 0]}.'
        )


def _is_foreign_stream(data: Any) -> bool:
    """Whether it is another library's table or reader, and no single column."""
    is_stream = hasattr(data, "__arrow_c_stream__") and not hasattr(data, "dtype")
    return is_stream and not isinstance(data, pa.RecordBatchReader)


def _index_columns(frame: pd.DataFrame, wanted: Wanted) -> Columns:
    """The levels of a pandas index that stand in for columns. A DatetimeIndex with no name is the time."""
    names = list(frame.index.names)
    if names == [None] and isinstance(frame.index, pd.DatetimeIndex):
        names = [wanted.names.get("time")]
    taken = {folded(str(name)) for name in frame.columns}
    levels = {at: str(name) for at, name in enumerate(names) if name is not None and folded(str(name)) not in taken}
    return [(name, frame.index.get_level_values(at)) for at, name in levels.items()]


def _unwrapped(column: Any) -> Any:
    """Something that slices by position, and that Arrow converts with the least overhead."""
    if isinstance(column, pd.Series | pd.Index):
        if isinstance(column.dtype, pd.DatetimeTZDtype):
            return pa.array(column.to_numpy(f"M8[{column.dtype.unit}]"), pa.timestamp(column.dtype.unit, "UTC"))
        return column.values if isinstance(column.dtype, np.dtype) else column.array
    polars = sys.modules.get("polars")
    if polars and isinstance(column, polars.Series):
        if column.dtype == polars.Object:  # Arrow would get the objects' addresses
            return column.to_list()
        try:
            return column.to_arrow()
        except pa.ArrowException:  # it holds 128-bit integers, which Python has and Arrow has not
            return column.to_list()
    return column.to_arrow() if hasattr(column, "to_arrow") else column


def _common_length(columns: Columns) -> int:
    for name, column in columns:
        is_column = isinstance(column, list | tuple | range | pa.Array | pa.ChunkedArray) or hasattr(column, "dtype")
        if not is_column or getattr(column, "ndim", 1) != 1:
            raise UnreadableError(f"{quoted(name)} is not a column. Give a list, with one value a row.")
    if len({len(column) for _, column in columns}) > 1:
        sizes = ", ".join(f"{quoted(name)} has {len(column):,}" for name, column in columns)
        raise UnreadableError(f"its columns differ in length: {sizes}. Give each one value a row.")
    return len(columns[0][1])
