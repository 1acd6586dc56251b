from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support.inputs import NOW, chunks, column, read, refusal

from rocmonitor import Roc
from rocmonitor.config import MonitorConfig
from rocmonitor.errors import InputError
from rocmonitor.inputs.reader import read_scores

COLUMNS = {
    "score": [0.9, None, 0.25],
    "label": [1, 0, None],
    "time": [datetime(2026, 1, day) for day in (1, 2, 3)],
    "id": ["a", "b", None],
    "region": ["EU", None, "NA"],
}
TABLE = pa.table(COLUMNS)
FRAME = pd.DataFrame(COLUMNS)
FORMS = {
    "pandas": lambda: FRAME,
    "nullable": lambda: FRAME.convert_dtypes(),
    "arrow types": lambda: FRAME.convert_dtypes(dtype_backend="pyarrow"),
    "categorical": lambda: FRAME.astype("category"),
    "objects": lambda: FRAME.astype(object),
    "sparse": lambda: FRAME.astype({"score": "Sparse[float]"}),
    "aware": lambda: FRAME.assign(time=FRAME.time.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")),
    "periods": lambda: FRAME.assign(time=FRAME.time.dt.to_period("D")),
    "named index": lambda: FRAME.set_index(["id", "time"]),
    "index and column": lambda: FRAME.set_index("id", drop=False),
    "datetime index": lambda: FRAME.set_index("time").rename_axis(None),
    "odd neighbours": lambda: pd.concat(
        [FRAME, pd.DataFrame({0: [object(), {}, 1j]}), pd.DataFrame({0: [1] * 3})], axis=1
    ),
    "strided": lambda: pd.concat([FRAME, FRAME]).sort_index().iloc[::2],
    "headers": lambda: FRAME.rename(columns=lambda name: f" {name.upper()} "),
    "series": lambda: dict(FRAME.set_axis([7, 5, 6]).items()),
    "arrays": lambda: {name: FRAME[name].to_numpy() for name in FRAME},
    "record array": lambda: FRAME.to_records(index=False),
    "polars": lambda: pl.DataFrame(COLUMNS).with_columns(pl.col("region").cast(pl.Categorical)),
    "lazy": lambda: pl.LazyFrame(COLUMNS).with_columns(other=pl.lit([1])),
    "table": lambda: TABLE,
    "sliced": lambda: pa.concat_tables([TABLE] * 4).combine_chunks().slice(9),
    "chunked": lambda: pa.concat_tables([TABLE.slice(0, 1), TABLE.slice(1)]),
    "reader": lambda: TABLE.to_reader(max_chunksize=2),
    "views": lambda: TABLE.set_column(4, "region", TABLE["region"].cast(pa.string_view())),
    "run ends": lambda: TABLE.set_column(1, "label", pa.compute.run_end_encode(TABLE["label"])),
    "c stream": lambda: type("Stream", (), {"__arrow_c_stream__": TABLE.__arrow_c_stream__})(),
    "iterator": lambda: iter([FRAME[:1], FRAME[:0], TABLE.slice(1, 1), pl.DataFrame(COLUMNS)[2:]]),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_kind_of_frame_gives_the_same_rows(form):
    rows = read(FORMS[form](), segments="region")
    assert rows.pop("id") == column("id", ["a", "b", ""])
    assert rows == {
        "score": [0.9, None, 0.25],
        "label": [1, 0, 2],
        "time": [f"2026-01-0{day} 00:00:00" for day in (1, 2, 3)],
        "region": ["EU", "(missing)", "NA"],
    }


def test_chunks_may_differ_in_type():
    parts = [
        {"score": [None], "label": [None], "time": [date(2026, 1, 1)], "s": [None]},
        {"score": [Decimal("0.1")], "label": [True], "time": ["2026-01-02 00:00:00.000000"], "s": [1]},
        {"score": [3], "label": ["0"], "time": [datetime(2026, 1, 3)], "s": [1.0]},
    ]
    rows = read(iter(parts), segments="s")
    assert (rows["score"], rows["label"], rows["s"]) == ([None, 0.1, 3], [2, 1, 0], ["(missing)", "1", "1"])
    assert [each[:10] for each in rows["time"]] == ["2026-01-01", "2026-01-02", "2026-01-03"]
    assert 'only some of its parts have the column "time"' in refusal(
        iter([parts[0], {"score": [1], "s": [1]}]), segments="s"
    )


def test_a_large_frame_comes_in_chunks_with_progress_and_true_row_numbers():
    scores, seen = np.arange(600_000.0), []
    frame = pd.DataFrame({"score": scores, "s": scores // 1000})
    parts = list(read_scores(frame, MonitorConfig(segments="s"), NOW, progress=seen.append))
    assert len(parts) > 1
    assert np.array_equal(np.concatenate([rows.scores for rows in parts]), scores)
    for rows in parts:
        codes, values = rows.segments["s"]
        assert np.array_equal(np.array(values, int)[codes], rows.scores // 1000)
    assert seen == sorted(seen)
    assert 0 < seen[0] < seen[-1] == 1
    assert "row 600,000: " in refusal({"score": np.append(scores[1:], np.inf)})


def test_unused_categories_are_no_segment_values():
    assert column("s", pd.Categorical([5], categories=range(2000)), segments="s") == ["5"]


def test_intervals_are_segment_values_as_pandas_shows_them():
    bands = pd.cut([0.2, 0.7, np.nan], [0, 0.5, 1])
    assert column("s", bands, segments="s") == ["(0.0, 0.5]", "(0.5, 1.0]", "(missing)"]


def test_an_ordered_categorical_scores_by_its_order():
    grades = pd.Categorical(["low", "mid", "high", "top", None], ["low", "mid", "high", "top"], ordered=True)
    for scores in (grades, pd.Series(grades)):
        assert Roc.from_scores([0, 1, 0, 1, 1], scores).auc == 0.75


def test_another_wanted_column_is_no_typo_of_the_label():
    assert read({"id": [1], "y_pred": [0.5]}, score="y_pred", label="y_true")["label"] == [2]


def test_take_keeps_the_columns_together():
    (rows,) = chunks(COLUMNS, segments="region")
    picked = rows.take(np.array([2, 0]))
    codes, values = picked.segments["region"]
    assert (picked.scores.tolist(), [values[code] for code in codes]) == ([0.25, 0.9], ["NA", "EU"])
    assert picked.ids[1].tolist() == rows.ids[0].tolist()
    assert len(rows.take(slice(1))) == 1


def test_no_rows_give_no_chunks():
    assert chunks(FRAME[:0]) == chunks(iter([])) == chunks({"score": []}) == []


def test_a_named_column_must_exist():
    assert refusal({"Scores": [1], "y": [1]}) == (
        'the frame: there is no column "score". Did you mean "Scores"? The columns found: "Scores", "y". '
        "Name the right one with the setting score."
    )
    assert 'no column "label"' in refusal({"score": [1]}, label="label")
    assert "setting segments" in refusal({"score": [1]}, segments="region")


@pytest.mark.parametrize(
    ("name", "role"), [("labels", "label"), ("Label_", "label"), ("scored_at", "time"), ("Date", "time")]
)
def test_a_near_miss_of_a_default_column_is_noted(name, role):
    (rows,) = chunks({"score": [1], "id": [1], name: [1]})
    assert rows.times is None
    assert [note.endswith(f'set {role} = "{name}".') for note in rows.notes] == [True]


def test_notes_are_few():
    assert chunks({"score": [1], "label": [1]})[0].notes == chunks({"score": [1], "id": [1]})[0].notes == ()
    assert "unlabelled" in chunks({"score": [1]})[0].notes[0]


def test_ids_can_be_left_unread():
    (rows,) = read_scores({"score": [1], "id": ["1.2E+15"]}, MonitorConfig(), NOW, with_ids=False)
    assert rows.ids is None


def test_a_named_label_column_is_needed_unless_labels_can_follow_by_id():
    config = MonitorConfig(label="fraud")
    (rows,) = read_scores({"id": [1], "score": [0.5]}, config, NOW)
    assert "await their labels" in rows.notes[0]
    for columns, options in (
        ({"score": [0.5]}, {}),
        ({"id": [1], "score": [0.5], "frauds": [1]}, {}),
        ({"id": [1], "score": [0.5]}, {"labels_may_follow": False}),
    ):
        with pytest.raises(InputError, match='no column "fraud"'):
            list(read_scores(columns, config, NOW, **options))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (None, "not a table"),
        ([0.1, 0.2], "not a table"),
        (pd.Series([0.1]), "not a table"),
        (np.zeros((2, 2)), "not a table"),
        ({"score": 0.5}, "not a column"),
        ({"score": "0.5"}, "not a column"),
        ({"score": np.zeros((2, 2))}, "not a column"),
        ({"score": [1, 2], "label": [1]}, "differ in length"),
        (pa.table({"score": [[0.1, 0.9]]}), "is a list"),
        ({"score": [[0.1, 0.9]]}, 'such as "score[1]"'),
        ({"score": ["\x1b[2J\ud800"]}, '"\\x1b[2J?"'),
    ],
)
def test_what_is_no_table_of_scores_is_refused(data, cause):
    assert cause in refusal(data)
