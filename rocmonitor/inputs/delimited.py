"""CSV and its relations. Arrow parses regular blocks, and the csv module those with uneven or empty rows."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from rocmonitor.inputs import arrays
from rocmonitor.inputs.chunks import MAX_COLUMNS, MAX_TITLE_ROWS, Chunk, UnreadableError, Wanted
from rocmonitor.inputs.lines import BLOCK_BYTES, Block, blocks, count_byte

SEPARATORS = ",;\t| "
# A comment, or the count that a database client prints last.
NOT_DATA = re.compile(r"\s*(?:#(?!N/?A|NV).*+|\(\d+ rows?(?: affected)?\)|\x1a)\s*", re.IGNORECASE)
RULE = re.compile(r"(?=.*---)[-+ ]+")  # which such a client draws under the header


@dataclass(frozen=True)
class Layout:
    separator: str
    names: list[str]
    header_lines: int
    """With all the lines above the header."""
    spaced_quotes: bool = False
    """Whether a space comes between a separator and a quote, which Arrow would keep as text."""


class Candidate(NamedTuple):
    """A row that may be the header, under one separator. The best one sorts last."""

    wanted_names: int
    is_not_spaced: bool
    has_cells_below: bool
    is_as_wide_as_below: bool
    height: int
    separator: str
    rows: list[tuple[int, list[str]]]
    """The row itself and those below it."""


def delimited_chunks(first: bytes, pieces: Iterator[bytes], wanted: Wanted) -> Iterator[Chunk]:
    """`pieces` starts with `first`."""
    layout = _find_layout(first, wanted)
    header = first.split(b"\n", layout.header_lines) if layout else []
    if layout is None or (len(header) <= layout.header_lines and len(first) >= BLOCK_BYTES // 4):  # it never ends
        if any(piece.strip(SEPARATORS.encode() + b'"\r\n') for piece in pieces):
            raise UnreadableError("it does not start with a header row. Check that it is a CSV file with column names.")
        return
    found = wanted.find_in(layout.names)
    next(pieces)
    without_header = b"\n" * layout.header_lines + b"".join(header[layout.header_lines :])
    for block in blocks(chain([without_header], pieces), partial(_whole_records, layout.separator)):
        columns = _read_regular(block, layout, found) or _read_irregular(block, layout, found)
        if len(next(iter(columns.values()))):
            yield Chunk(columns, partial(_line_of, block, layout))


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
    separators = declared[1] if declared and declared[1] in SEPARATORS + ":~^" else SEPARATORS
    best = max(_candidates(lines, separators, wanted), default=None)
    if best is None:
        return None
    separator, ((header_lines, names), *rows) = best.separator, best.rows
    if rows and RULE.fullmatch("".join(rows[0][1])):
        (header_lines, _), *rows = rows
    body = "".join(lines[header_lines:])
    if _has_row_names(names, [cells for _, cells in rows], body, separator):
        names = ["", *names]
    return Layout(separator, names, header_lines, spaced_quotes=f'{separator} "' in "".join(lines))


def _candidates(lines: list[str], separators: str, wanted: Wanted) -> Iterator[Candidate]:
    """They end with one that leaves no doubt."""
    for separator in separators:
        if separator not in ",;" and not any(separator in line for line in lines):  # either serves a single column
            continue
        rows = list(_sample(lines, separator))
        for at, (line, cells) in enumerate(rows[:MAX_TITLE_ROWS]):
            cells[0] = cells[0].removeprefix("# ")  # as NumPy writes a header
            width, below = len(cells), len(rows[at + 1][1] if at + 1 < len(rows) else cells)
            if separator != " " or below - width in (0, 1):  # a space is more often part of a name
                count, is_even = wanted.count_in(cells), width == below
                yield Candidate(count, separator != " ", 1 < width <= below, is_even, -line, separator, rows[at:])
                if count > 1 and is_even and wanted.fits(cells):
                    return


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
        if "".join(cells).strip(SEPARATORS):
            yield reader.line_num, cells[: MAX_COLUMNS + 1]


def _has_row_names(names: list[str], rows: list[list[str]], body: str, separator: str) -> bool:
    """R starts each row with a name that the header leaves out. A decimal comma must not pass for that."""
    firsts = [cells[0] for cells in rows]
    named = body.startswith('"') or firsts == [str(number + 1) for number in range(len(rows))]
    wider = all(len(cells) == len(names) + 1 for cells in rows[:-1] or rows)
    may_be_split = separator == "," and "." not in body
    return named and wider and not may_be_split and any(cells[-1].strip() for cells in rows)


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
            pyarrow.csv.ParseOptions(delimiter=layout.separator, newlines_in_values=not block.data.endswith(b"\n")),
            pyarrow.csv.ConvertOptions(column_types=types, include_columns=list(types), check_utf8=False),
        )
    except pa.ArrowInvalid:
        return None
    columns = {role: arrays.in_one_piece(table[str(position)]) for role, position in found.items()}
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
        is_stray_text = len(cells) == 1 < width and found.get("score") != 0
        if is_stray_text or "".join(cells[width:]).strip():
            raise UnreadableError(
                f"it has {len(cells):,} cell{'s' * (len(cells) > 1)}, and the header has {width:,}. "
                f"Put {layout.separator!r} between cells, and quotes around each value that holds it.",
                line,
            )
        for position, column in columns.items():
            column.append(cells[position] if position < len(cells) else "")
    if len(cells) < width and not block.data.endswith(b"\n"):
        raise UnreadableError("the file ends in the middle of the row. Check that it is complete.", line)
    return {role: arrays.strings(columns[position]) for role, position in found.items()}


def _line_of(block: Block, layout: Layout, position: int) -> int:
    return next(islice(_records(block, layout), position, None), (block.first_line + position, []))[0]
