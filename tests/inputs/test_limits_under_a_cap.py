"""Small inputs that would unpack to gigabytes, given to the real command with little memory and time."""

import gzip
import io
import zipfile

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import run

resource = pytest.importorskip("resource", reason="this system cannot cap a process")
ROWS = 200_000


def one_long_text_in_every_row(path):
    ids = pa.DictionaryArray.from_arrays(np.zeros(ROWS, np.int32), ["x" * 500_000])
    table = pa.table({"score": np.zeros(ROWS), "id": ids})
    pq.write_table(table, path, store_schema=False, write_statistics=False)


def one_long_text_in_every_cell(path):
    book, plain = openpyxl.Workbook(), io.BytesIO()
    book.save(plain)
    cells = "".join(f'<row r="{row}"><c r="A{row}" t="s"><v>0</v></c></row>' for row in range(1, ROWS))
    parts = {
        "xl/worksheets/sheet1.xml": f"<worksheet><sheetData>{cells}</sheetData></worksheet>",
        "xl/sharedStrings.xml": f"<sst><si><t>{'x' * 32_000}</t></si></sst>",
    }
    with zipfile.ZipFile(plain) as empty, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as filled:
        for name, content in ({name: empty.read(name) for name in empty.namelist()} | parts).items():
            filled.writestr(name, content)


def a_cell_in_the_far_corner(path):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "score", 1
    book.save(path)


def packed(start, piece):
    return lambda path: path.write_bytes(gzip.compress(start) + gzip.compress(piece) * 5000)


def text(header, lines):
    return lambda path: path.write_text("\n".join([header, *lines]))


@pytest.mark.parametrize(
    ("write", "options", "cause"),
    [
        (one_long_text_in_every_row, [], "values of over 4,096 bytes"),
        (one_long_text_in_every_cell, [], "unpacks to over 1 GB"),
        (a_cell_in_the_far_corner, [], "spans over 30,000,000 cells"),
        (packed(b"score,padding\n", b"1," + b"0" * 2**20 + b"\n"), [], "unpacks to over 500 times its size"),
        (packed(b"score\n", b"1" * 2**20), [], "over 16 MB long"),
        (text("score" + ",x" * 100_000, ["1"]), [], "over 20,000 columns"),
        (text("score,user", [f"1,{row}" for row in range(ROWS)]), ["--segment", "user"], "1,000 distinct values"),
        (text("score,time", ["1,1900-01-02", "1,2026-01-01"]), ["--period", "1m"], "over 1,000,000 periods"),
    ],
    ids=["parquet", "shared text", "far cell", "gzip", "line", "columns", "segments", "periods"],
)
def test_input_past_a_limit_is_refused(tmp_path, write, options, cause):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
        resource.setrlimit(resource.RLIMIT_CPU, (30, 30))

    write(tmp_path / "input")
    refused = run("check", "input", *options, cwd=tmp_path, preexec_fn=cap)
    assert (refused.returncode, refused.stderr[:7]) == (1, "Error: ")
    assert cause in refused.stderr
