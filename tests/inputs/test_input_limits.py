"""Damaged and oversized input gets our own error, and never a wrong number."""

import io
import random
import zipfile
from contextlib import suppress

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.inputs import read, refusal
from support.saved_files import CLEAN, FILES, FRAME, saved

from rocmonitor.errors import InputError
from rocmonitor.inputs import excel


def damaged(content, count):
    chance = random.Random(1)
    for _ in range(count):
        at = chance.randrange(4, len(content))
        yield content[:at]
        yield content[:at] + bytes([content[at] ^ 1 << chance.randrange(8)]) + content[at + 1 :]


@pytest.mark.parametrize("name", ["gzip", "xlsx", "packed parquet"])
def test_a_damaged_file_with_checksums_is_refused_or_read_right(name):
    right, refused = read(FILES[name], segments="city"), 0
    for content in damaged(FILES[name], 100):
        try:
            assert read(content, segments="city") == right
        except InputError:
            refused += 1
    assert refused >= 100


def test_parquet_checksums_are_checked():
    content = saved(pd.DataFrame({"score": [0.5]}).to_parquet, write_page_checksum=True, compression=None)
    assert "damaged" in refusal(content.replace(b"\xe0\x3f", b"\xd0\x3f"))
    assert "cut short" in refusal(saved(FRAME.to_parquet)[:-1])


@pytest.mark.parametrize("name", ["parquet", "json lines", "quoted newlines", "utf-16", "german excel"])
def test_other_damaged_files_raise_only_our_error(name):
    for content in damaged(FILES[name] if isinstance(FILES[name], bytes) else FILES[name].encode(), 100):
        with suppress(InputError):
            read(content, segments="city")


PIECES = [*'0123456789,,;\t\n\n\r"".:/-+e% ()', "2026", "NA", "\0", "é", "\u0663", "²", "Jan", "PM", "Z", "{", "}"]
SOUP = st.lists(st.sampled_from(PIECES), max_size=25).map("".join)


@settings(max_examples=300)
@given(SOUP)
def test_any_text_raises_only_our_error(text):
    frames = [{"score": ["1"], role: [text]} for role in ("score", "label", "time", "id")]
    for data in (*frames, text.encode(), (CLEAN + text).encode(), f"score\n{text}".encode()):
        with suppress(InputError):
            read(data)


class Endless:
    def __init__(self, start, filler):
        self._start, self._filler, self.given = start, filler, 0

    def read(self, size):
        data, self._start = self._start[:size] or self._filler * (size // len(self._filler) + 1), self._start[size:]
        self.given += size
        return data[:size]


@pytest.mark.parametrize(
    ("start", "filler", "cause"),
    [
        (b"score\n1\n", b"1", "row 3: the row is over 16 MB"),
        (b'score\n"', b"1\n", "row 2: the row is over 16 MB"),
        (b'{"score": "', b"1", "row 1: the row is over 16 MB"),
        (b"", b"x", "row 1: the row is over 16 MB"),
        (b"score", b",x", "row 1: the row is over 16 MB"),
    ],
)
def test_an_endless_line_is_refused_early(start, filler, cause):
    stream = Endless(start, filler)
    assert cause in refusal(stream)
    assert stream.given < 30 << 20


def test_the_limit_on_columns():
    def file(columns):
        return b"score" + b",x" * (columns - 1) + b"\n1" + b"," * (columns - 1) + b"\n"

    assert read(file(20_000))["score"] == [1]
    assert "over 20,000 columns" in refusal(file(20_001))


def test_the_limit_on_an_unpacked_workbook(monkeypatch):
    monkeypatch.setattr(excel, "MAX_UNPACKED", 1000)
    assert "unpacks to over" in refusal(FILES["xlsx"])


def test_a_mangled_cell_address_is_refused():
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(FILES["xlsx"])) as whole, zipfile.ZipFile(file, "w") as mangled:
        for name in whole.namelist():
            mangled.writestr(name, whole.read(name).replace(b'r="D5"', b'r="Dnull5"'))
    assert "a sheet spans over" in refusal(file.getvalue())


def test_a_zip_is_no_workbook():
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("scores.csv", CLEAN)
    assert "Unpack it" in refusal(file.getvalue())
