"""Excel workbooks, through fastexcel. A sheet is read whole, so its size is checked first."""

import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from operator import itemgetter
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rocmonitor.errors import did_you_mean, needs_extra
from rocmonitor.inputs import arrays
from rocmonitor.inputs.chunks import MAX_COLUMNS, MAX_TITLE_ROWS, Chunk, UnreadableError, Wanted, listing, quoted
from rocmonitor.inputs.values import INEXACT_ID

MAX_UNPACKED = 1 << 30
MAX_CELLS = 30_000_000
LONG_TEXT = 200
SHARED_TEXT = re.compile(rb"<(?:\w+:)?si[\s>/]")
SHARED_CELL = re.compile(rb"""t=["']s["'][^<]{0,200}<(?:\w+:)?v>(\d{1,18})""")
FILLED_CELL = re.compile(rb"""r(?<=\sr)\s*=\s*["']([A-Za-z]{1,99})(\d{1,99})["'][^>/]{0,200}>""")


class Sheet(NamedTuple):
    name: str
    cells: pa.RecordBatch
    """As text, from row 1."""
    header: int
    names: list[str]


def excel_chunks(file: IO[bytes], wanted: Wanted, sheet_name: str | None) -> Iterator[Chunk]:
    with needs_extra("excel", "Reading xlsx"):
        import fastexcel

    try:
        _check_size(file)
        file.seek(0)
        workbook = fastexcel.read_excel(file.read())
        sheet = _choose_sheet(workbook, wanted, sheet_name)
        if sheet is None:
            return
        found = wanted.find_in(sheet.names)
        body = sheet.cells.slice(sheet.header + 1)
        filled = np.flatnonzero(np.any([_filled(column) for column in body.columns], axis=0))
        if not len(filled):
            return
        columns = {role: body.column(at) for role, at in found.items()} | _with_all_digits(workbook, sheet, found)
    except UnreadableError:
        raise
    except (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OSError):
        raise UnreadableError("the xlsx file is cut short or damaged. Copy or export it again.") from None
    picked = {role: column.take(arrays.integers(filled)) for role, column in columns.items()}
    yield Chunk(picked, (filled + sheet.header + 2).item)


def _check_size(file: IO[bytes]) -> None:
    """The reader sets aside memory for every cell up to the last filled one, and cannot recover if there is none."""
    with zipfile.ZipFile(file) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            raise UnreadableError("it is a zip archive, not an xlsx workbook. Unpack it, or save it as xlsx or CSV.")
        room = MAX_UNPACKED - sum(member.file_size for member in archive.infolist())
        if room < 0 or _copied_text_bytes(archive) > room:
            raise UnreadableError(f"it unpacks to over {MAX_UNPACKED >> 30} GB. Save the sheet as CSV.")
        for member in archive.infolist():
            rows, columns = _extent(_pieces(archive, member))
            if rows * columns > MAX_CELLS or columns > MAX_COLUMNS:
                raise UnreadableError(
                    f"a sheet spans over {MAX_CELLS:,} cells or {MAX_COLUMNS:,} columns. "
                    "Clear stray cells, or save it as CSV."
                )


def _copied_text_bytes(archive: zipfile.ZipFile) -> int:
    """A shared text is stored once, and copied into every cell that shows it."""
    if not (sizes := _long_shared_texts(archive)):
        return 0
    pieces = (xml for member in archive.infolist() for xml in _pieces(archive, member))
    return sum(sizes.get(int(number), 0) for xml in pieces for number in SHARED_CELL.findall(xml))


def _long_shared_texts(archive: zipfile.ZipFile) -> dict[int, int]:
    """Their sizes by their numbers."""
    shared = b"".join(archive.read(name) for name in archive.namelist() if name.lower() == "xl/sharedstrings.xml")
    sizes = np.diff([*(match.start() for match in SHARED_TEXT.finditer(shared)), len(shared)])
    return {int(at): int(sizes[at]) for at in np.flatnonzero(sizes > LONG_TEXT)}


def _pieces(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Iterator[bytes]:
    """They overlap a little, so that no cell is cut in two."""
    tail = b""
    with archive.open(member) as xml:
        for piece in iter(partial(xml.read, 1 << 20), b""):
            yield tail + piece
            tail = piece[-500:]


def _extent(pieces: Iterator[bytes]) -> tuple[int, int]:
    """The last row and column that hold a cell. What a sheet says of its own size is often wrong."""
    rows, columns = 0, 0
    for xml in pieces:
        if cells := FILLED_CELL.findall(xml):
            rows = max(rows, *map(int, set(map(itemgetter(1), cells))))
            columns = max(columns, *map(_column_number, set(map(itemgetter(0), cells))))
    return rows, columns


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters.upper())))


def _filled(column: pa.Array) -> arrays.Mask:
    return np.diff(arrays.to_bytes(pc.utf8_trim_whitespace(arrays.as_text(column)))[0]) > 0


def _choose_sheet(workbook: Any, wanted: Wanted, name: str | None) -> Sheet | None:
    names = workbook.sheet_names
    if name is not None:
        names = [each for each in names if each.strip().casefold() == name.strip().casefold()]
        if not names:
            hint = did_you_mean(name, workbook.sheet_names)
            raise UnreadableError(
                f"there is no sheet {quoted(name)}.{hint} Its sheets: {listing(workbook.sheet_names)}."
            )
    sheets = list(filter(None, (_load(workbook, each, wanted) for each in names)))
    fitting = [sheet for sheet in sheets if wanted.fits(sheet.names)]
    most = max((wanted.count_in(sheet.names) for sheet in fitting), default=0)
    if len(best := [sheet.name for sheet in fitting if wanted.count_in(sheet.names) == most]) > 1:
        raise UnreadableError(f"the sheets {listing(best)} all have the columns. Choose one with the setting sheet.")
    return max(fitting or sheets, key=lambda sheet: wanted.count_in(sheet.names), default=None)


def _load(workbook: Any, name: str, wanted: Wanted) -> Sheet | None:
    cells = workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_arrow()
    tops = (arrays.texts(column.slice(0, MAX_TITLE_ROWS)) for column in cells.columns)
    rows = list(map(list, zip(*tops, strict=True)))
    if not rows:
        return None
    header = max(range(len(rows)), key=lambda at: (wanted.count_in(rows[at]), sum(map(bool, rows[at]))))
    return Sheet(name, cells, header, rows[header])


def _with_all_digits(workbook: Any, sheet: Sheet, found: dict[str, int]) -> dict[str, pa.Array]:
    """Scores, weights and ids as numbers, since fastexcel's text keeps only nine decimals."""
    roles = {role: found[role] for role in ("score", "weight", "id") if role in found}
    positions = sorted(set(roles.values()))

    def load(dtypes: str | None) -> dict[str, pa.Array]:
        options = {"header_row": None, "skip_rows": sheet.header + 1, "schema_sample_rows": None, "dtypes": dtypes}
        cells = workbook.load_sheet(
            sheet.name, use_columns=lambda column: column.index in positions, **options
        ).to_arrow()
        return {role: cells.column(positions.index(at)) for role, at in roles.items()}

    columns = load(None)
    if "id" in columns:
        _refuse_rounded_ids(columns["id"], load, first_row=sheet.header + 2)
    if mixed := [role for role in columns if role != "id" and columns[role].type == pa.string()]:
        numbers = load("float")
        for role in mixed:
            pairs = zip(columns[role].to_pylist(), numbers[role].to_pylist(), strict=True)
            columns[role] = arrays.strings([_fuller(text or "", number) for text, number in pairs])
    return columns


def _refuse_rounded_ids(ids: pa.Array, load: Callable[[str], dict[str, pa.Array]], first_row: int) -> None:
    """Excel keeps 15 digits of a number. Only a cell that holds a number, not text, can be loaded as a boolean."""
    long = arrays.matching(arrays.as_text(ids), r"^-?\d{16}")
    if long.any() and (rounded := long & ~arrays.nulls(load("boolean")["id"])).any():
        raise UnreadableError(f"the id {INEXACT_ID}", first_row + int(rounded.argmax()))


def _fuller(text: str, number: float | None) -> str:
    was_rounded = number is not None and re.fullmatch(r"-?[\d.]+", text) and float(text) != number
    return repr(number) if was_rounded else text
