"""CSV and its relations. Arrow splits regular blocks, and the csv module those with uneven or empty rows."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, dropwhile, islice
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from rocmonitor.inputs.chunks import Chunk, UnreadableError
from rocmonitor.inputs.columns import MAX_COLUMNS, MAX_TITLE_ROWS, Wanted
from rocmonitor.inputs.lines import MAX_ROW_BYTES, TOO_LONG, Block, count_byte

SEPARATORS = ",;\t| "
# A comment, or the count that a database client prints last.
NOT_DATA = re.compile(r"\s*(?:#(?!N/?A|NV).*+|\(\d+ rows?(?: affected)?\)|\x1a)\s*", re.IGNORECASE)


class Layout(NamedTuple):
    """How a file is laid out. `header_lines` counts the header and the lines above it."""

    separator: str
    names: list[str]
    header_lines: int
    has_spaced_quotes: bool  # a space between a separator and a quote, which Arrow would keep as text


def delimited_chunks(blocks: Iterator[Block], wanted: Wanted, is_growing: bool) -> Iterator[Chunk]:
    """Find the header, and yield the wanted columns of each block."""
    blocks = dropwhile(lambda block: not block.data.strip(SEPARATORS.encode() + b'"\r\n'), blocks)
    if (first := next(blocks, None)) is None:
        return
    layout = _find_layout(first.data, wanted)
    found = wanted.find_in(layout.names)
    body = chain([first.after(layout.header_lines)], blocks)
    for block in _whole_rows(body, layout.separator, is_growing):
        columns = _read_regular(block, layout, found) or _read_irregular(block, layout, found)
        yield Chunk(columns, partial(_line_of, block, layout))


def _reader(data: bytes, separator: str) -> Any:
    return csv.reader(map(bytes.decode, io.BytesIO(data)), delimiter=separator, skipinitialspace=True)


def _find_layout(start: bytes, wanted: Wanted) -> Layout:
    """Take the separator and the row that show the most wanted columns."""
    top = b"".join(islice(io.BytesIO(start), MAX_TITLE_ROWS + 20)).removeprefix(b"# ")  # as NumPy starts a header
    declared = re.match(rb'(?i)"?sep=([,;\t|:~^ ])', top)
    candidates = []
    for separator in declared[1].decode() if declared else SEPARATORS:
        reader = _reader(top, separator)
        rows: list[tuple[int, list[str]]] = []
        with suppress(csv.Error):  # the wrong separator can make one overlong cell of a row
            rows += ((reader.line_num, row[: MAX_COLUMNS + 1]) for row in reader if "".join(row).strip(SEPARATORS))
        for at, (line, cells) in enumerate(rows[:MAX_TITLE_ROWS]):
            width, width_below = len(cells), len(rows[min(at + 1, len(rows) - 1)][1])
            if separator != " " or width_below - width in (0, 1):  # a space is more often part of a name
                rank = wanted.count_in(cells), separator != " ", 1 < width <= width_below, width == width_below, -line
                candidates.append((rank, separator, rows[at:]))
    if not candidates:
        raise UnreadableError("it does not start with a header row. Check that it is a CSV file with column names.")
    _, separator, ((header_lines, names), *below) = max(candidates, key=lambda candidate: candidate[0])
    body = Block(top, 1).after(header_lines).data
    if _has_row_names(names, [cells for _, cells in below], body, separator):
        names = ["", *names]
    return Layout(separator, names, header_lines, has_spaced_quotes=f'{separator} "'.encode() in top)


def _has_row_names(names: list[str], rows: list[list[str]], body: bytes, separator: str) -> bool:
    """R starts each row with a name that the header leaves out. A decimal comma must not pass for that."""
    is_named = body.startswith(b'"') or all(cells[0] == str(number) for number, cells in enumerate(rows, 1))
    is_wider = all(len(cells) == len(names) + 1 for cells in rows[:-1] or rows)
    may_be_split = separator == "," and b"." not in body
    return is_named and is_wider and not may_be_split and any(cells[-1].strip() for cells in rows)


def _whole_rows(blocks: Iterator[Block], separator: str, is_growing: bool) -> Iterator[Block]:
    """Move a row whose quotes are still open at the end of a block to the start of the next."""
    rest = Block(b"", 0)
    for block in blocks:
        data, line = (rest.data + block.data, rest.first_line) if rest.data else block
        rest = Block(b"", 0)
        if b'"' in data and count_byte(data, '"') % 2:
            # An added empty line is a row of its own, unless an open quote swallows it.
            reader, ends = _reader(data.removesuffix(b"\n") + b"\n\n", separator), [0]
            with suppress(csv.Error):
                ends += (reader.line_num for _ in reader)
                ends.pop()
            rest = Block(data, line).after(ends[-1])
        yield Block(data.removesuffix(rest.data), line)
        if len(rest.data) > MAX_ROW_BYTES:
            raise UnreadableError(TOO_LONG, rest.first_line)
    if rest.data and not is_growing:
        raise UnreadableError("a quote is never closed. Close it, or check that the file is complete.", rest.first_line)


def _read_regular(block: Block, layout: Layout, found: dict[str, int]) -> dict[str, Any] | None:
    names = list(map(str, range(len(layout.names))))
    types = {names[position]: pa.string() for position in found.values()}
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(block.data),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(block.data) + 1),
            pyarrow.csv.ParseOptions(delimiter=layout.separator, newlines_in_values=not block.data.endswith(b"\n")),
            pyarrow.csv.ConvertOptions(column_types=types, include_columns=list(types), check_utf8=False),
        )
    except pa.ArrowInvalid:
        return None
    blank_rows = table.filter(pc.less(table[0], "!"))  # a quick first sieve: the cell is empty or starts with a space
    for name in types:
        blank_rows = blank_rows.filter(pc.equal(pc.utf8_trim_whitespace(blank_rows[name]), ""))
    if len(blank_rows) or layout.has_spaced_quotes:
        return None
    return {role: table[names[position]] for role, position in found.items()}


def _rows(block: Block, layout: Layout) -> Iterator[tuple[int, list[str]]]:
    """The rows that hold data, each after the number of its first line."""
    reader, line = _reader(block.data, layout.separator), block.first_line
    try:
        for cells in reader:
            is_remark = len(cells) == 1 < len(layout.names) and NOT_DATA.fullmatch(cells[0])
            if "".join(cells).strip() and not is_remark:
                yield line, cells
            line = block.first_line + reader.line_num
    except csv.Error:
        raise UnreadableError("a cell is too long, or holds a line break. Check its quotes.", line) from None


def _read_irregular(block: Block, layout: Layout, found: dict[str, int]) -> dict[str, Any]:
    width = len(layout.names)
    columns: dict[str, list[str]] = {role: [] for role in found}
    line, cells = 0, layout.names
    for line, cells in _rows(block, layout):
        is_stray_text = len(cells) == 1 < width and found.get("score") != 0
        if is_stray_text or "".join(cells[width:]).strip():
            raise UnreadableError(
                f"it has {len(cells):,} {'cell' if is_stray_text else 'cells'}, and the header has {width:,}. "
                f"Put {layout.separator!r} between cells, and quotes around each value that holds it.",
                line,
            )
        for role, position in found.items():
            columns[role].append(cells[position] if position < len(cells) else "")
    if len(cells) < width and not block.data.endswith(b"\n"):
        raise UnreadableError("the file ends in the middle of the row. Check that it is complete.", line)
    return columns


def _line_of(block: Block, layout: Layout, position: int) -> int:
    return next(islice(_rows(block, layout), position, None), (block.first_line + position, []))[0]
