"""JSON Lines and JSON arrays. Arrow parses blocks of lines with regular, flat values, and the json module the rest."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from io import BytesIO
from itertools import chain, islice
from typing import Any

import pyarrow as pa
import pyarrow.json

from rocmonitor.inputs.chunks import Chunk, UnreadableError, counting_from, read_ahead
from rocmonitor.inputs.columns import Wanted, folded
from rocmonitor.inputs.frames import frame_chunks
from rocmonitor.inputs.lines import Block

SAMPLE_ROWS = 100
MAX_DOCUMENT_BYTES = 100 << 20  # one JSON value is parsed whole, which takes many times its size in memory
# Given outright, since Arrow would make times of strings and drop their offsets.
ARROW_TYPES = {str: pa.string(), bool: pa.bool_(), float: pa.float64(), int: pa.int64()}


def json_document_chunks(blocks: Iterator[Block], wanted: Wanted) -> Iterator[Chunk]:
    """Read one JSON value: an array of rows, or an object of columns."""
    text, value = bytearray(), None
    for block in blocks:
        text += block.data
        if len(text) > MAX_DOCUMENT_BYTES:
            raise UnreadableError(f"the JSON is over {MAX_DOCUMENT_BYTES >> 20} MB. Write it as JSON Lines.")
    with suppress(ValueError, RecursionError):
        value = json.loads(text)
    if isinstance(value, dict):
        yield from frame_chunks(value, wanted, lambda fraction: None)
    elif not isinstance(value, list) or not all(isinstance(row, dict) for row in value):
        raise UnreadableError('it is not whole JSON like [{"score": 0.9, "label": 1}]. Check that it is complete.')
    elif value:
        keys = list(dict.fromkeys(chain.from_iterable(value)))
        found = wanted.find_in(keys, value[0].copy)
        yield Chunk({role: [row.get(keys[at]) for row in value] for role, at in found.items()}, counting_from(1))


def json_lines_chunks(blocks: Iterator[Block], wanted: Wanted) -> Iterator[Chunk]:
    """A row may leave out a key whose value is null, so blocks wait until every needed key has been seen."""
    keys: dict[str, None] = {}

    def learn_keys(block: Block) -> bool:
        unseen = wanted.spellings.difference(map(folded, keys))
        pattern = rb'" *(?:%b) *"\s*:' % "|".join(map(re.escape, unseen)).encode()
        may_be_here = unseen and (not "".join(unseen).isascii() or re.search(pattern, block.data.lower()))
        for _, record in islice(_records(block), None if may_be_here and keys else SAMPLE_ROWS):
            keys.update(dict.fromkeys(record))
        return wanted.fits(list(keys))

    for first in blocks:
        if not keys:
            learn_keys(first)  # from a sample, which mostly spares the next call from parsing every row
        for block in [first] if learn_keys(first) else read_ahead(first, blocks, learn_keys):
            if sample := [record for _, record in islice(_records(block), SAMPLE_ROWS)]:
                found = {role: list(keys)[at] for role, at in wanted.find_in(list(keys), sample[0].copy).items()}
                yield Chunk(_columns(block, sample, found), partial(_line_of, block))


def _columns(block: Block, sample: list[dict[str, Any]], found: dict[str, str]) -> dict[str, Any]:
    types = {}
    for role, key in found.items():
        kinds = {type(record.get(key)) for record in sample}
        if role in ("score", "weight") and int in kinds:
            kinds.add(float)
        types[key] = next((ARROW_TYPES[kind] for kind in ARROW_TYPES if kind in kinds), pa.string())
    with suppress(pa.ArrowInvalid):
        table = pyarrow.json.read_json(
            pa.BufferReader(block.data),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(block.data) + 1),
            pyarrow.json.ParseOptions(pa.schema(types.items()), unexpected_field_behavior="ignore"),
        )
        table.validate(full=True)
        return {role: table[key] for role, key in found.items()}
    records = [record for _, record in _records(block)]
    return {role: [record.get(key) for record in records] for role, key in found.items()}


def _records(block: Block) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in enumerate(BytesIO(block.data), block.first_line):
        try:
            record = json.loads(line.decode())
        except (ValueError, RecursionError):
            record = None
        if isinstance(record, dict):
            yield number, record
        elif line.strip():
            raise UnreadableError('it is not one whole JSON object. Write one a line, like {"score": 0.9}.', number)


def _line_of(block: Block, position: int) -> int:
    return next(islice(_records(block), position, None))[0]
