"""CSV and its relations. Arrow parses regular blocks, and the csv module those with uneven or empty rows."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.csv

from rocmonitor.inputs import arrays
from rocmonitor.inputs.chunks import MAX_COLUMNS, MAX_TITLE_ROWS, Chunk, UnreadableError, Wanted
from rocmonitor.inputs.lines import Block, blocks, count_byte

SEPARATORS = ",;\t| "
# A comment, a rule under the header, or the count that a database client prints last.
NOT_DATA = re.compile(r"\s*(?:#(?!N/?A|NV).*|\(\d+ rows?(?: affected)?\)|\x1a)\s*", re.IGNORECASE)


@dataclass(frozen=True)
class Layout:
    separator: str
    names: list[str]
    header_lines: int
    """With all the lines above the header."""
    spaced_quotes: bool = False
    """Whether a space comes between a separator and a quote, which Arrow would keep as text."""


def delimited_chunks(first: bytes, pieces: Iterator[bytes], wanted: Wanted) -> Iterator[Chunk]:
    layout = _find_layout(first, wanted)
    if layout is None:
        return
    found = wanted.find_in(layout.names)
    for block in blocks(_below_header(pieces, layout), partial(_whole_records, layout.separator)):
        columns = _read_regular(block, layout, found) or _read_irregular(block, layout, found)
        if len(next(iter(columns.values()))):
            yield Chunk(columns, partial(_line_of, block, layout))


def _below_header(pieces: Iterator[bytes], layout: Layout) -> Iterator[bytes]:
    """The pieces, with empty lines in place of the header and what is above it."""
    lines = next(pieces).split(b"\n", layout.header_lines)
    yield b"\n" * layout.header_lines + b"".join(lines[layout.header_lines :])
    yield from pieces


def _whole_records(separator: str, lines: bytes) -> int:
    """How many of these bytes come before a record whose quotes are still open."""
    if b'"' not in lines or count_byte(lines, '"') % 2 == 0:
        return len(lines)
    inside = re.escape(separator) + r"\n"  # a quote within a cell, as in 5" disk, opens nothing
    record = rf'(?:[^"\n]++|(?<=[^{inside}])"|"(?:[^"]++|"")*+")*+\n'
    match = re.match(f"(?:{record})*+".encode(), lines)
    return match.end() if match else 0


def _find_layout(start: bytes, wanted: Wanted) -> Layout | None:
    """The separator and row that show the most wanted columns. None for a file with no text."""
    lines = [line.decode(errors="ignore") for line in islice(io.BytesIO(start), MAX_TITLE_ROWS + 20)]
    declared = re.match(r'"?sep=(.)', lines[0], re.IGNORECASE) if lines else None
    candidates: list[tuple[tuple[int, ...], str, list[tuple[int, list[str]]]]] = []
    for separator in declared[1] if declared and declared[1] in SEPARATORS + ":~^" else SEPARATORS:
        if separator == " " and any(rank[0] > 1 for rank, *_ in candidates):
            break
        rows = list(_sample(lines, separator))
        for at, (line, cells) in enumerate(rows[:MAX_TITLE_ROWS]):
            cells[0] = cells[0].removeprefix("# ")  # as NumPy writes a header
            below = rows[at + 1][1] if at + 1 < len(rows) else cells
            rank = (wanted.count_in(cells), separator != " ", len(cells) <= len(below), len(cells) == len(below))
            candidates.append(((*rank[:2], rank[2] and len(cells) > 1, rank[3], -line), separator, rows[at:]))
    if not candidates:
        return None
    _, separator, ((header_lines, names), *rows) = max(candidates, key=lambda candidate: candidate[0])
    body = "".join(lines[header_lines:])
    if _has_row_names(names, [cells for _, cells in rows], body):
        names = ["", *names]
    return Layout(separator, names, header_lines, spaced_quotes=f'{separator} "' in "".join(lines))


def _sample(lines: list[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """The rows that hold any text, each after the number of its last line."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    while True:
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error:
            continue  # the wrong separator can make one overlong cell of a row
        if "".join(cells).strip():
            yield reader.line_num, cells[: MAX_COLUMNS + 1]


def _has_row_names(names: list[str], rows: list[list[str]], body: str) -> bool:
    """R starts each row with a name that the header leaves out. A decimal comma must not pass for that."""
    firsts = [cells[0] for cells in rows]
    named = body.startswith('"') or firsts == [str(number + 1) for number in range(len(rows))]
    wider = all(len(cells) == len(names) + 1 for cells in rows[:-1] or rows)
    return named and wider and any(cells[-1].strip() for cells in rows)


def _read_regular(block: Block, layout: Layout, found: dict[str, int]) -> dict[str, pa.Array] | None:
    if layout.spaced_quotes:
        return None
    types = {str(position): pa.string() for position in found.values()}
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(block.data),
            pyarrow.csv.ReadOptions(
                column_names=list(map(str, range(len(layout.names)))), use_threads=False, block_size=len(block.data) + 1
            ),
            pyarrow.csv.ParseOptions(delimiter=layout.separator),
            pyarrow.csv.ConvertOptions(column_types=types, include_columns=list(types), check_utf8=False),
        )
    except pa.ArrowInvalid:
        return None
    columns = {role: table[str(position)].combine_chunks() for role, position in found.items()}
    return None if not len(table) or _may_have_empty_row(list(columns.values())) else columns


def _may_have_empty_row(columns: list[pa.Array]) -> bool:
    blank = np.ones(len(columns[0]), np.bool_)
    for column in columns:
        offsets, data = arrays.to_bytes(column)
        if len(data):
            ends_in_space = data.take(offsets[1:] - 1) <= ord(" ")
            blank &= ends_in_space | (offsets[1:] == offsets[:-1])
        if not blank.any():
            return False
    return True


def _records(block: Block, layout: Layout) -> Iterator[tuple[int, list[str]]]:
    """The rows that hold data, each after the number of its first line."""
    lines = io.StringIO(block.data.decode().replace("\r\r\n", "\n"), newline="")
    reader = csv.reader(lines, delimiter=layout.separator, skipinitialspace=True)
    line = block.first_line
    try:
        for cells in reader:
            is_remark = len(cells) == 1 < len(layout.names) and NOT_DATA.fullmatch(cells[0])
            if "".join(cells).strip() and not is_remark:
                yield line, cells
            line = block.first_line + reader.line_num
    except csv.Error:
        raise UnreadableError("a cell is too long. Check that every quote is closed.", line) from None


def _read_irregular(block: Block, layout: Layout, found: dict[str, int]) -> dict[str, pa.Array]:
    width = len(layout.names)
    columns: dict[int, list[str]] = {position: [] for position in found.values()}
    line, cells = 0, layout.names
    for line, cells in _records(block, layout):
        if len(cells) > width and "".join(cells[width:]).strip():
            raise UnreadableError(
                f"it has {len(cells):,} cells, and the header has {width:,}. "
                f"Put quotes around each value that holds the separator {layout.separator!r}.",
                line,
            )
        for position, column in columns.items():
            column.append(cells[position] if position < len(cells) else "")
    if len(cells) < width and not block.data.endswith(b"\n"):
        raise UnreadableError("the file ends in the middle of the row. Check that it is complete.", line)
    return {role: arrays.strings(columns[position]) for role, position in found.items()}


def _line_of(block: Block, layout: Layout, position: int) -> int:
    return next(islice(_records(block, layout), position, None), (block.first_line + position, []))[0]
