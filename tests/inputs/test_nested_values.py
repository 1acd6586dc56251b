import io
import json

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.inputs import chunks, read, refusal

RECORDS = [
    {"response": {"probs": [0.9, 0.1], "p": 0.1, "model": "a"}, "label": 0},
    {"response": None, "label": 0},
    {"response": {"probs": [0.2, 0.8], "p": 0.8, "model": "b"}, "label": 1},
]


def parquet(table):
    file = io.BytesIO()
    pq.write_table(table, file)
    return file.getvalue()


FORMS = {
    "json lines": "\n".join(map(json.dumps, RECORDS)).encode(),
    "json array": json.dumps(RECORDS).encode(),
    "parquet": parquet(pa.Table.from_pylist(RECORDS)),
    "arrow": pa.Table.from_pylist(RECORDS),
    "pandas": pd.DataFrame(RECORDS),
    "polars": pl.DataFrame(RECORDS),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("path", ["response.p", "Response.probs[1]"])
def test_a_path_reaches_into_records_and_lists(form, path):
    rows = read(FORMS[form], score=path, segments="response.model")
    assert rows == {"score": [0.1, None, 0.8], "label": [0, 0, 1], "response.model": ["a", "(missing)", "b"]}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("wrong", ["response", "response.probs", "response.q", "response.probs[2]"])
def test_a_wrong_path_is_refused_with_a_right_one(form, wrong):
    message = refusal(FORMS[form], score=wrong)
    assert '"response.p"' in message or '"response.probs[1]"' in message


@pytest.mark.parametrize("form", ["json lines", "json array", "parquet"])
def test_a_file_with_no_score_column_shows_its_paths(form):
    assert 'Did you mean "response.p"?' in refusal(FORMS[form])


def test_a_column_of_exactly_that_name_comes_first():
    assert read({"a": [{"b": 1}], "a.b": [2]}, score="a.b")["score"] == [2]
    assert read({"a": [{"b": [1]}], "a.b": [[2]]}, score="a.b[0]")["score"] == [2]


def test_a_short_list_is_null_and_a_map_is_a_record():
    assert read(pa.table({"p": [[0.5], [0.2, 0.8]]}), score="p[1]")["score"] == [None, 0.8]
    classes = pa.array([[("fraud", 0.8)], None], pa.map_(pa.string(), pa.float64()))
    assert read(parquet(pa.table({"p": classes})), score="p.fraud")["score"] == [0.8, None]


def test_spark_vectors_may_be_dense_or_sparse():
    dense = {"type": 1, "size": None, "indices": None, "values": [0.2, 0.8]}
    sparse = [{"type": 0, "size": 2, "indices": [at], "values": [1.0]} for at in (0, 1)]
    assert read(pa.table({"p": [dense, None]}), score="p[1]")["score"] == [0.8, None]
    assert read(parquet(pa.table({"p": [dense, *sparse]})), score="p[1]")["score"] == [0.8, 0, 1]


def test_a_nested_label_may_be_absent_only_where_labels_can_follow():
    frame = {"score": [1], "case": [{"owner": "a"}]}
    assert "await their labels" in chunks(frame | {"id": [1]}, label="case.fraud")[0].notes[0]
    assert 'no column "case.fraud"' in refusal(frame, label="case.fraud")


def test_only_the_named_field_of_a_parquet_record_is_read():
    content = parquet(pa.table({"request": [{"p": 0.5, "prompt": "x" * 5000}]}))
    assert read(content, score="request.p")["score"] == [0.5]
    assert "over 4,096 bytes" in refusal(content, score="request.p", id="request.prompt")
