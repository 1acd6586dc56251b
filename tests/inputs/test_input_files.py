import gzip
import io
import json
from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest
from support import run
from support.inputs import NOW, chunks, column, read, refusal
from support.saved_files import CLEAN, FILES, FRAME, saved

from rocmonitor.config import MonitorConfig
from rocmonitor.inputs import lines
from rocmonitor.inputs.reader import read_scores


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return saved(book.save)


class Pipe:
    """Gives a few bytes at a time, and cannot go back."""

    def __init__(self, data):
        self._file = io.BytesIO(data)

    def read(self, size):
        return self._file.read(min(size, 5))


@pytest.mark.parametrize("name", FILES)
def test_every_way_to_save_gives_the_same_rows(name, tmp_path):
    content = FILES[name] if isinstance(FILES[name], bytes) else FILES[name].encode()
    (tmp_path / "scores").write_bytes(content)
    for data in (tmp_path / "scores", Pipe(content)):
        assert read(data, segments="city") == {
            "score": [0.9, 0.25, 1e-12],
            "label": [1, 0, 2],
            "time": [f"2026-01-{day} 00:00:00" for day in (13, 14, 15)],
            "id": column("id", ["007", 8, 9]),
            "city": ["Zürich", "北京", "(missing)"],
        }


@pytest.mark.parametrize("size", range(64, 90, 3))
def test_blocks_may_end_anywhere(size, monkeypatch):
    monkeypatch.setattr(lines, "BLOCK_BYTES", size)
    text = "score,note,s\r\n" + "".join(f'{n},"a\r\n""b"",\nc",中{n}\r\n\r\n' for n in range(30))
    rows = read(text.encode(), segments="s")
    assert (rows["score"], rows["s"]) == (list(range(30)), [f"中{n}" for n in range(30)])
    assert "row 122: " in refusal(text.encode() + b"x,,\r\n")
    assert "row 122: the text is not utf-8" in refusal(text.encode() + b"1,\xff,\r\n")


def test_a_line_break_in_quotes_stays_as_it_was_written():
    assert read(b'score,s\r\n1,"a\r\nb"\r\n', segments="s")["s"] == ["a\r\nb"]


def test_a_single_column_may_have_decimal_commas():
    assert read(b"score\n0,5\n0,25\n")["score"] == [0.5, 0.25]


def test_a_row_with_other_cells_is_unscored_and_not_dropped():
    assert read(b"score,label,note\n,,kept\n,,\n1,1,\n")["score"] == [None, 1]


def test_an_error_names_the_file_and_the_row_as_an_editor_counts_it(tmp_path):
    path = tmp_path / "scores.csv"
    path.write_text("Title\n\nscore,label\n" + "0.5,1\n" * 1200 + "\n0.5,0.5\n")
    assert refusal(path).startswith(f'{path}, row 1,205: label "0.5" is neither positive (1, true, yes) nor negative')
    assert refusal(b'\n{"score": 1}\n\n{"score": "x"}\n').startswith('standard input, row 4: score "x"')
    assert 'row 5: score "x"' in refusal(workbook(a=[[], ["score"], [1], [], ["x"]]))


def test_the_encoding_is_set_and_never_guessed():
    chinese = "分数,标签\n0.5,是\n".encode("gbk")
    assert read(chinese, score="分数", label="标签", encoding="gbk") == {"score": [0.5], "label": [1]}
    for content in (chinese, CLEAN.encode("utf-16-le"), "score\n1\n".encode("utf-16-be")):
        assert "the text is not utf-8" in refusal(content)
    assert read("score\n1\n".encode("utf-8-sig"), encoding="gbk")["score"] == [1]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"score,label,Score \n1,1,1\n", 'named alike, "score" and "Score "'),
        (b"score,label\n0,5,1\n0,7,0\n", "row 2: it has 3 cells, and the header has 2"),
        (b'name,score,label\n"Ann",0,5,1\n"Bo",0,7,0\n', "row 2: it has 4 cells"),
        (b"id,score,label\n1,0.5,1\n2;0.7;0\n", "row 3: it has 1 cell, and the header has 3"),
        (b"score,label\n0.5,1\n0.", "row 3: the file ends in the middle"),
        (b'score,note\n1,a\n2,"b\n3,c\n', "row 3: a quote is never closed"),
        (b"name,risk score\na,1\nb,2\n", 'Did you mean "risk score"'),
        (b"0.5,1\n0.2,0\n", 'no column "score"'),
        (b'[{"score": 1}, {"sco', "not whole JSON"),
        (b"score,label,score\n0.1,1,0.2\n", 'two columns are named "score", and they differ'),
        (saved(FRAME[["score"]].to_stata), "a Stata file, which is not supported"),
        (saved(FRAME[["score"]].to_stata, version=118), "a Stata file, which is not supported"),
        (saved(FRAME.to_pickle), "a pickle, which is not supported"),
        (gzip.compress(b"RDX3\nX\n\0\0\0\3"), "an R data file, which is not supported"),
        (b'{"score": 1}\n{"score": ', "row 2: it is not one whole JSON object"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "xls workbook"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_cause(content, cause):
    assert cause in refusal(content)


def test_paths_that_are_no_files(tmp_path):
    assert "no such file" in refusal(tmp_path / "absent.csv")
    assert "is a folder with no data files" in refusal(tmp_path)
    assert 'mode "rb"' in refusal(io.StringIO(CLEAN))


@pytest.mark.parametrize(
    "content", [b"", b"\r\n,,\n", b"score,label", b"score,label\n,\n", workbook(a=[], b=[["score"]])]
)
def test_a_file_with_no_rows_gives_no_chunks(content):
    assert chunks(content) == []


def test_json_lines_may_change_keys_and_types():
    records = [{"score": 1, "time": "2026-01-01T12:00:00+02:00", "id": 2**60 + 1, "extra": 1}] * 150
    late = {"score": "0.5", "time": "2026-01-01 12:00:00", "id": "x", "Label": True, "extra": [{}]}
    for rows in (records, [*records, late], [*records, records[0] | {"Label": 1}]):
        content = "\n".join(map(json.dumps, rows)).encode()
        frame = {key: [row.get(key) for row in rows] for key in late}
        assert read(content, timezone="Asia/Tokyo") == read(frame, timezone="Asia/Tokyo")


def test_a_named_json_key_is_null_until_it_first_comes(monkeypatch):
    monkeypatch.setattr(lines, "BLOCK_BYTES", 4096)
    early = b'{"score": 1}\n' * 2000
    rows = read(early + b'{"score": 2, "fraud": 1, "city": "Bern"}', label="fraud", segments="city")
    assert (rows["label"], rows["city"]) == ([2] * 2000 + [1], ["(missing)"] * 2000 + ["Bern"])
    assert 'no column "fraud"' in refusal(early, label="fraud")


def test_one_decimal_mark_serves_the_scores_and_the_weights():
    assert read(b"score;w\n0,9;1.200\n0,8;50\n", weight="w")["weight"] == [1200, 50]
    assert read(b"score;w\n1,234;0,5\n", weight="w")["score"] == [1.234]
    assert 'Set decimal = ","' in refusal(b"score;w\n1.200;0,5\n", weight="w")


def test_int96_times_are_instants():
    content = saved(FRAME.to_parquet, use_deprecated_int96_timestamps=True, store_schema=False)
    assert read(content, timezone="Asia/Tokyo")["time"][0] == "2026-01-13 00:00:00"


def test_the_int96_time_of_a_label_is_an_instant_too():
    content = saved(FRAME.assign(seen=FRAME.time).to_parquet, use_deprecated_int96_timestamps=True, store_schema=False)
    (rows,) = chunks(content, timezone="Asia/Tokyo", labels={"known_at": "seen"})
    assert rows.known.tolist() == rows.times.tolist()


@pytest.mark.parametrize("encoding", ["utf-16", "utf-32"])
def test_an_encoding_that_needs_a_byte_order_mark_is_refused_without_one(encoding):
    assert f"the text is not {encoding}" in refusal(CLEAN.encode(f"{encoding}-le"), encoding=encoding)


def test_pandas_periods_in_parquet(tmp_path):
    FRAME.assign(time=pd.Period("2026-03")).to_parquet(tmp_path / "months.parquet")
    checked = run("check", "months.parquet", cwd=tmp_path)  # a process in which pandas has not written any
    assert "2026-03" in checked.stdout, checked.stderr


def test_xlsx_keeps_every_digit_of_a_column_with_text_in_it():
    rows = [["score", "time"], [0.123456789012345, datetime(2026, 1, 2, 3, 4, 5)], ["NA", "13/01/2026"], [1e-12, 46035]]
    found = read(workbook(a=rows))
    assert found["score"] == [0.123456789012345, None, 1e-12]
    assert found["time"] == ["2026-01-02 03:04:05", "2026-01-13 00:00:00", "2026-01-13 00:00:00"]


@pytest.mark.parametrize("other", [5, "a"])
def test_xlsx_ids_past_fifteen_digits_must_be_text(other):
    assert "row 3: " in refusal(workbook(a=[["score", "id"], [1, other], [1, 1234567890123450]]))
    ids = [other, "1234567890123456789"]
    assert read(workbook(a=[["score", "id"], *([1, each] for each in ids)]))["id"] == column("id", ids)


def test_the_sheet_is_the_one_named_or_the_one_with_the_columns():
    def sheet(score):
        return [["score", "label"], [score, 1]]

    assert read(workbook(notes=[["Score"], ["see the next sheet"]], data=sheet(1)))["score"] == [1]
    both = workbook(May=sheet(1), June=sheet(2))
    assert '"May", "June" all have the columns' in refusal(both)
    assert read(both, sheet="june")["score"] == [2]
    assert 'Did you mean "June"' in refusal(both, sheet="Juni")


def test_progress_follows_the_bytes(tmp_path):
    (tmp_path / "big.csv").write_text("score,padding\n" + f"0.5,{'x' * 100}\n" * 60_000)
    seen = []
    assert sum(map(len, read_scores(tmp_path / "big.csv", MonitorConfig(), NOW, progress=seen.append))) == 60_000
    assert seen == sorted(seen)
    assert 0 < seen[0] < seen[-1] == 1


def test_public_files_match_pandas(shared_data):
    (rows,) = chunks(shared_data / "nba.csv", score="prob1", label="prob1_outcome", time="date")
    frame = pd.read_csv(shared_data / "nba.csv", dtype={"prob1": str})
    assert np.array_equal(rows.scores, list(map(float, frame.prob1)))
    assert np.array_equal(rows.labels, frame.prob1_outcome)
    assert np.array_equal(rows.times.astype("M8[us]"), pd.to_datetime(frame.date))
    census = read(shared_data / "census_reference.parquet", score="predicted_probability", time="year")
    assert set(census["time"]) == {"2015-01-01 00:00:00"}
