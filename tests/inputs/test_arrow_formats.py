"""Arrow's other formats, and column types that only some libraries have."""

import gzip
import io

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.feather
import pyarrow.orc
import pytest
from support import scored
from support.inputs import read, refusal

from rocmonitor import Roc

ROWS = scored(2, 20, ids=True)


def write_streams(table, file):
    for half in (table[:15], table[15:]):
        with pa.ipc.new_stream(file, table.schema) as stream:
            stream.write_table(half, max_chunksize=10)


WRITERS = {
    "feather": lambda table, file: pyarrow.feather.write_feather(table, file, chunksize=7),
    "streams": write_streams,
    "orc": pyarrow.orc.write_table,
    "packed orc": lambda table, file: pyarrow.orc.write_table(table, file, compression="zstd"),
    "polars": lambda table, file: pl.from_arrow(table).write_ipc(file),
}


def written(kind, rows=ROWS):
    WRITERS[kind](pa.Table.from_pandas(rows), file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize("kind", WRITERS)
def test_each_format_gives_the_rows_of_its_frame(kind, tmp_path):
    (tmp_path / "rows").write_bytes(content := written(kind))
    for data in (tmp_path / "rows", gzip.compress(content)):
        assert read(data, segments="channel") == read(ROWS, segments="channel")
    assert "cut short or damaged" in refusal(content[:-30])
    assert "row 40: the time is empty" in refusal(written(kind, ROWS.assign(time=ROWS["time"][:39])))


def test_a_csv_may_start_as_an_orc_file_does():
    assert read(b"ORC\tscore\n1\t0.5\n")["score"] == [0.5]


def test_polars_128_bit_integers_and_objects_are_the_ids_of_their_text():
    ids = [1, 2**100]
    expected = read({"score": [0.1, 0.2], "id": list(map(str, ids))})
    for kind in (pl.Int128, pl.Object):
        assert read(pl.DataFrame({"score": [0.1, 0.2], "id": pl.Series(ids, dtype=kind)})) == expected


def test_128_bit_integers_in_parquet_are_named_if_they_are_needed():
    pl.DataFrame({"score": [0.1], "key": pl.Series([1], dtype=pl.Int128)}).write_parquet(file := io.BytesIO())
    assert read(file.getvalue())["score"] == [0.1]
    assert 'the column "key" has a type that Arrow cannot read' in refusal(file.getvalue(), id="key")


@pytest.mark.parametrize("grades", [["C", "B", "A"], [3, 2, 1]])
def test_ordered_grades_are_refused_with_a_way_that_gives_the_auc_of_roc(grades):
    scores = pd.Categorical([grades[0], grades[2], grades[1], grades[2], None], grades, ordered=True)
    rows = pd.DataFrame({"score": scores, "label": [0, 0, 1, 1, 1]})
    assert ".cat.codes.replace(-1, None)" in refusal(rows)
    numbered = read(rows.assign(score=rows["score"].cat.codes.replace(-1, None)))
    assert numbered["score"] == [0, 2, 1, 2, None]
    assert Roc.from_scores(rows["label"], rows["score"]).auc == Roc.from_scores([0, 0, 1, 1], [0, 2, 1, 2]).auc


def test_ordered_categories_that_are_rising_numbers_stand_as_they_are():
    assert read(pd.DataFrame({"score": pd.Categorical([10, 5], ordered=True)}))["score"] == [10, 5]
