"""Paths into nested values, such as `response.probs[1]`: records, lists and Spark's vectors."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rocmonitor.inputs.arrays import holds_objects

Steps = tuple[str | int, ...]
STEP = re.compile(r"\.([^.\[]+)|\[(\d{1,9})\]")
SPARK_VECTOR = {"type", "size", "indices", "values"}
MAX_CLASSES = 1000  # a longer sparse vector holds features, and is left as the record that it is stored as


def readings(name: str) -> Iterator[tuple[str, Steps]]:
    """Each way to read a name as a column and the steps into it, with the longest column name first."""
    yield name, ()
    for step in reversed(list(STEP.finditer(name))):
        column, rest = name[: step.start()], name[step.start() :]
        if not STEP.sub("", rest):
            yield column, tuple(key or int(index) for key, index in STEP.findall(rest))


def follow(column: Any, steps: Steps) -> Any:
    """The values at the end of a path, null in the rows that lack it. None if all the rows that have a value do."""
    for step in steps:
        if isinstance(column, pa.StructArray) and set(column.type.names) == SPARK_VECTOR:
            is_dense = pc.struct_field(column, "indices").null_count == len(column)
            column = pc.struct_field(column, "values") if is_dense and isinstance(step, int) else column
        if isinstance(column, pa.StructArray) and step in column.type.names:
            column = pc.struct_field(column, [step])
        elif isinstance(column, pa.ListArray) and isinstance(step, int) and _shortest(column) > step:
            column = pc.list_element(column, step)
        else:
            rows = column.to_pylist() if isinstance(column, pa.Array) else column
            items = [_items(dict(row or ()) if isinstance(column, pa.MapArray) else row) for row in rows]
            if any(row is not None for row in rows) and not any(step in each for each in items):
                return None
            column = [each.get(step) for each in items]
    return column


def _shortest(lists: pa.ListArray) -> int:
    return 0 if isinstance(lists, pa.MapArray) else pc.min(lists.value_lengths()).as_py() or 0


def _items(value: Any) -> dict[Any, Any]:
    """What a record holds by key, or a list or vector by position. Any other value holds nothing."""
    match value:
        case {"type": 1, "size": None, "indices": None, "values": dense}:
            return _items(dense)
        case {"type": 0, "size": int(size), "indices": [*indices], "values": [*values]} if size <= MAX_CLASSES:
            stored = {at: number for at, number in zip(indices, values, strict=False) if isinstance(at, int)}
            return dict.fromkeys(range(size), 0.0) | stored
    if isinstance(value, list | tuple | np.ndarray):
        return dict(enumerate(value))
    return value if isinstance(value, dict) else {}


def paths_in(name: str, value: Any, depth: int = 5) -> list[str]:
    """The paths to the single values within a column's value. Of a list, only the last: the positive class's."""
    items = _items(value)
    if not items or not depth:
        return [name]
    if 0 in items:
        return paths_in(f"{name}[{len(items) - 1}]", items.get(len(items) - 1), depth - 1)
    return [path for key, item in items.items() for path in paths_in(f"{name}.{key}", item, depth - 1)]


def first_value(column: Any) -> Any:
    """The first value of a column that is not null, as a Python object, if the column's type allows nested values."""
    if isinstance(column, pa.Array):
        is_nested = pa.types.is_nested(column.type) and not pa.types.is_run_end_encoded(column.type)
        column = column.drop_null()[:1].to_pylist() if is_nested else []
    return next((value for value in column if value is not None), None) if holds_objects(column) else None
