"""JSON Lines. Arrow parses blocks whose keys and types are regular, and the json module the others."""

import io
import json
import re
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.json

from rocmonitor.inputs.arrays import in_one_piece
from rocmonitor.inputs.chunks import Chunk, UnreadableError, Wanted
from rocmonitor.inputs.frames import to_arrow
from rocmonitor.inputs.lines import Block, blocks

SAMPLE_ROWS = 100
# Given outright, since Arrow would make times of strings and drop their offsets.
ARROW_TYPES = {str: pa.string(), bool: pa.bool_(), int: pa.int64(), float: pa.float64()}


def json_chunks(pieces: Iterator[bytes], wanted: Wanted) -> Iterator[Chunk]:
    keys: dict[str, None] = {}  # of all blocks so far, as a row may leave out a key whose value is null
    for block in blocks(pieces):
        records = [record for _, record in islice(_records(block), SAMPLE_ROWS)]
        if not records:
            continue
        keys |= {key: None for record in records for key in record}
        columns = None if _has_unseen_key(block, list(keys), wanted) else _read_regular(block, records, keys, wanted)
        if columns is None:
            records = [record for _, record in _records(block)]
            keys |= {key: None for record in records for key in record}
            columns = {role: to_arrow([row.get(key) for row in records]) for role, key in _keys(keys, wanted).items()}
        yield Chunk(columns, partial(_line_of, block))


def _keys(keys: dict[str, None], wanted: Wanted) -> dict[str, str]:
    names = list(keys)
    return {role: names[at] for role, at in wanted.find_in(names).items()}


def _has_unseen_key(block: Block, keys: list[str], wanted: Wanted) -> bool:
    unseen = wanted.absent_from(keys)
    if not all(name.isascii() for name in unseen):
        return True
    pattern = "|".join(map(re.escape, unseen)).encode()
    return bool(unseen and re.search(rb'" *(?:%b) *"\s*:' % pattern, block.data.lower()))


def _read_regular(
    block: Block, sample: list[dict[str, Any]], keys: dict[str, None], wanted: Wanted
) -> dict[str, pa.Array] | None:
    found = _keys(keys, wanted)
    types = {}
    for role, key in found.items():
        kinds = {type(record.get(key)) for record in sample}
        if role in ("score", "weight") and int in kinds:
            kinds.add(float)
        types[key] = next((ARROW_TYPES[kind] for kind in (str, bool, float, int) if kind in kinds), pa.string())
    try:
        table = pyarrow.json.read_json(
            pa.BufferReader(block.data),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(block.data) + 1),
            pyarrow.json.ParseOptions(pa.schema(types.items()), unexpected_field_behavior="ignore"),
        )
        table.validate(full=True)
    except pa.ArrowInvalid:
        return None
    return {role: in_one_piece(table[key]) for role, key in found.items()}


def _records(block: Block) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in enumerate(io.BytesIO(block.data), block.first_line):
        if line.strip():
            try:
                record = json.loads(line)
            except (ValueError, RecursionError):
                record = None
            if not isinstance(record, dict):
                raise UnreadableError(
                    'it is not one whole JSON object. Write JSON Lines: one object a line, like {"score": 0.9}, '
                    "with no brackets around them.",
                    number,
                )
            yield number, record


def _line_of(block: Block, position: int) -> int:
    return next(islice(_records(block), position, None))[0]
