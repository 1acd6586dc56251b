"""Excel workbooks, through fastexcel. A sheet is read whole, so its size is checked first."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from functools import partial, reduce
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa

from rocmonitor.errors import did_you_mean, listing, needs_extra, quoted
from rocmonitor.inputs import arrays
from rocmonitor.inputs.chunks import Chunk, UnreadableError, refusing_damage
from rocmonitor.inputs.columns import COPY, MAX_COLUMNS, MAX_TITLE_ROWS, Wanted, folded
from rocmonitor.inputs.values import INEXACT_ID

MAX_UNPACKED = 1 << 30
MAX_CELLS = 30_000_000
SHARED_TEXT = re.compile(rb"<(?:\w+:)?si[\s>/]")
SHARED_CELL = re.compile(rb"""t=["']s["'][^<]{0,200}<(?:\w+:)?v>(\d{1,18})""")
FILLED_CELL = re.compile(rb"""r(?<=\sr)\s*=\s*["']([A-Za-z]{1,99})(\d{1,99})["'][^>/]{0,200}>""")


class Sheet(NamedTuple):
    """A sheet's cells as text from row 1, and the position and cells of its header row."""

    name: str
    cells: pa.RecordBatch
    header: int
    names: list[str]


def excel_chunks(file: IO[bytes], wanted: Wanted, sheet_name: str | None) -> Iterator[Chunk]:
    """Yield the wanted columns of the named sheet, or of the one sheet that has them."""
    with needs_extra("excel", "Reading xlsx"):
        import fastexcel

    faults = (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OSError)
    with refusing_damage("xlsx", *faults):
        _check_size(zipfile.ZipFile(file))
        file.seek(0)
        workbook = fastexcel.read_excel(file.read())
        if sheet := _choose_sheet(workbook, wanted, sheet_name):
            found = wanted.find_in(sheet.names)
            body = sheet.cells.slice(sheet.header + 1)
            filled = np.flatnonzero(np.any([arrays.matching(arrays.as_text(each), r"\S") for each in body], axis=0))
            if len(filled):
                columns = {role: _column(workbook, sheet, role, at).take(filled) for role, at in found.items()}
                yield Chunk(columns, (filled + sheet.header + 2).item)


def _check_size(archive: zipfile.ZipFile) -> None:
    """fastexcel sets aside memory for every cell up to the last filled one, and copies a shared text into each."""
    if "xl/workbook.xml" not in archive.namelist():
        raise UnreadableError("it is a zip archive, not an xlsx workbook. Unpack it, or save it as xlsx or CSV.")
    too_large = UnreadableError(f"it unpacks to over {MAX_UNPACKED >> 30} GB. Save the sheet as CSV.")
    if (room := MAX_UNPACKED - sum(member.file_size for member in archive.infolist())) < 0:
        raise too_large
    shared = b"".join(archive.read(name) for name in archive.namelist() if name.lower() == "xl/sharedstrings.xml")
    text_sizes = dict(enumerate(map(len, SHARED_TEXT.split(shared)[1:])))
    for member in archive.infolist():
        rows, columns, xml = 0, 0, b""
        for piece in iter(partial(archive.open(member).read, 1 << 20), b""):
            xml = xml[-500:] + piece  # with an overlap, so that no cell is cut in two
            room -= sum(text_sizes.get(int(number), 0) for number in SHARED_CELL.findall(xml))
            if cells := FILLED_CELL.findall(xml):  # what a sheet says of its own size is often wrong
                letters, numbers = map(set, zip(*cells, strict=True))
                rows, columns = max(rows, *map(int, numbers)), max(columns, *map(_column_number, letters))
        if room < 0:
            raise too_large
        if rows * columns > MAX_CELLS or columns > MAX_COLUMNS:
            limits = f"{MAX_CELLS:,} cells or {MAX_COLUMNS:,} columns"
            raise UnreadableError(f"a sheet spans over {limits}. Clear stray cells, or save it as CSV.")


def _column_number(letters: Any) -> int:
    return reduce(lambda number, letter: number * 26 + letter - ord("A") + 1, letters.upper(), 0)


def _choose_sheet(workbook: Any, wanted: Wanted, name: str | None) -> Sheet | None:
    names = [each for each in workbook.sheet_names if name is None or folded(each) == folded(name)]
    if name is not None and not names:
        hint = did_you_mean(name, workbook.sheet_names)
        raise UnreadableError(f"there is no sheet {quoted(name)}.{hint} Its sheets: {listing(workbook.sheet_names)}.")
    sheets = []
    for each in names:
        cells = workbook.load_sheet(each, header_row=None, skip_rows=0, dtypes="string").to_arrow()
        if rows := [[cell or "" for cell in row.values()] for row in cells.slice(0, MAX_TITLE_ROWS).to_pylist()]:
            header = max(rows, key=lambda row: (wanted.count_in(row), sum(map(bool, row))))
            sheets.append(Sheet(each, cells, rows.index(header), header))
    fitting = [sheet for sheet in sheets if wanted.fits(sheet.names)]
    most = max((wanted.count_in(sheet.names) for sheet in fitting), default=0)
    if len(best := [sheet.name for sheet in fitting if wanted.count_in(sheet.names) == most]) > 1:
        raise UnreadableError(f"the sheets {listing(best)} all have the columns. Choose one with the setting sheet.")
    return max(fitting or sheets, key=lambda sheet: wanted.count_in(sheet.names), default=None)


def _column(workbook: Any, sheet: Sheet, key: str, position: int) -> pa.Array:
    """Scores, weights and ids are loaded again as numbers, since fastexcel's text keeps only nine decimals."""

    def load(dtypes: str | None) -> pa.Array:
        options = {"header_row": None, "skip_rows": sheet.header + 1, "schema_sample_rows": None, "dtypes": dtypes}
        return workbook.load_sheet(sheet.name, use_columns=lambda each: each.index == position, **options).to_arrow()[0]

    if (role := key.partition(COPY)[0]) not in ("score", "weight", "id"):
        return sheet.cells[position].slice(sheet.header + 1)
    column = load(None)
    if role == "id":
        # Excel keeps 15 digits of a number. Only a cell that holds a number, not text, loads as a boolean.
        long = arrays.matching(arrays.as_text(column), r"^-?\d{16}")
        if long.any() and (rounded := long & np.asarray(load("boolean").is_valid())).any():
            raise UnreadableError(f"the id {INEXACT_ID}", sheet.header + 2 + int(rounded.argmax()))
    elif column.type == pa.string():
        return pa.array(map(_with_all_digits, column.to_pylist(), load("float").to_pylist()), pa.string())
    return column


def _with_all_digits(text: str | None, number: float | None) -> str | None:
    was_rounded = text and number is not None and re.fullmatch(r"-?[\d.]+", text) and float(text) != number
    return repr(number) if was_rounded else text
