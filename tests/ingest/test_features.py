"""Features come in by every way, and follow their batch."""

import sqlite3
import zlib
from contextlib import closing

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import sqlalchemy as sa
from hypothesis import given, settings
from hypothesis import strategies as st
from support import scored
from support.features import stored_values, values_in

from rocmonitor import Monitor, Recorder, RocMonitorError
from rocmonitor.config import MonitorConfig
from rocmonitor.inputs.reader import read_scores
from rocmonitor.store import schema

NAMES = ["items", "country"]


def rows_with_features(**shape):
    rows = scored(**shape)
    rng = np.random.default_rng(shape.get("seed", 0))
    items = rng.choice([-1, 0, 2.5, 2026, np.nan], len(rows))
    return rows.assign(items=items, country=rng.choice(["NA", "中国", "de", None], len(rows)))


def assert_counts(monitor, rows):
    for name in NAMES:
        assert stored_values(monitor, name) == values_in(rows, name)


def blobs(monitor):
    with monitor.deployment.store.read() as connection:
        return connection.scalars(sa.select(schema.features.c.packed)).all()


@pytest.fixture
def watcher():
    return Monitor("m", database="sqlite://", features=NAMES)


@pytest.mark.parametrize("kind", ["frame", "categories", "csv", "parquet", "jsonl", "xlsx"])
def test_every_format_gives_the_same_counts(watcher, tmp_path, kind):
    rows, path = rows_with_features(ids=True), tmp_path / f"rows.{kind}"
    if kind == "jsonl":
        rows.to_json(path, orient="records", lines=True, date_format="iso")
    elif kind in ("csv", "parquet", "xlsx"):
        getattr(rows, f"to_{kind.replace('xlsx', 'excel')}")(path, index=False)
    frames = {"frame": rows, "categories": rows.astype(dict.fromkeys(NAMES, "category"))}
    watcher.ingest(frames.get(kind, path))
    assert_counts(watcher, rows)


def test_they_are_retried_replaced_and_retracted_with_their_batch(database):
    monitor = Monitor("m", database=database, features=NAMES)
    first, second, third = (rows_with_features(seed=seed) for seed in range(3))
    for name, rows in (("a", first), ("a", first), ("b", second), ("c", third)):
        monitor.ingest(rows, name)
    assert_counts(monitor, pd.concat([first, second, third]))
    second = second.assign(items=7.0)  # only a feature is corrected
    assert [monitor.ingest(second, "b", replace=True).outcome for _ in range(2)] == ["replaced", "unchanged"]
    monitor.retract("a")
    assert_counts(monitor, pd.concat([second, third]))
    monitor.ingest(third[:200], "c", replace=True)
    monitor.retract("b")
    assert_counts(monitor, third[:200])
    monitor.retract("c")
    assert not blobs(monitor)


def test_a_file_that_grows_counts_each_row_once(watcher, tmp_path):
    rows = rows_with_features()
    for end in (150, 150, 250, 300):
        rows[:end].to_csv(tmp_path / "log.csv", index=False)
        watcher.ingest(tmp_path / "log.csv")
    assert_counts(watcher, rows)


def test_setting_them_makes_no_stored_batch_new_and_replace_adds_them(tmp_path):
    rows, url = rows_with_features(), f"sqlite:///{tmp_path}/m.db"
    Monitor("m", database=url).ingest(rows, "a")
    monitor = Monitor("m", database=url, features=NAMES)
    assert monitor.ingest(rows, "a").outcome == "unchanged"
    monitor.ingest(rows, "a", replace=True)
    assert_counts(monitor, rows)


def test_no_value_and_no_absent_column_refuses_a_batch(watcher):
    odd = [
        [1, 2],
        {"a": 1},
        "x" * 9000,
        b"\xff",
        "\0",
        "\ud800",
        10**400,
        float("inf"),
        "1e999",
        object(),
        pd.NaT,
        True,
    ]
    receipt = watcher.ingest({"score": [0.5] * len(odd), "items": odd, "contry": odd})
    assert sum(stored_values(watcher, "items").values()) == len(odd)
    assert stored_values(watcher, "country") == {None: len(odd)}
    assert any('Did you mean "contry"' in note for note in receipt.notes)
    watcher.ingest(scored())  # rows that were logged without any features do not make them missing
    assert stored_values(watcher, "country") == {None: len(odd)}


def test_a_long_text_in_a_parquet_file_is_counted_under_its_start(watcher, tmp_path):
    scored().assign(items=1, country="x" * 100_000).to_parquet(tmp_path / "rows.parquet")
    watcher.ingest(tmp_path / "rows.parquet")
    assert stored_values(watcher, "country") == {"x" * 60: 300}


def test_ids_by_mistake_stay_small_and_are_not_stored(watcher):
    for rows in (3, 50_000):
        frame = scored(1, rows)
        watcher.ingest(frame.assign(items=np.arange(rows), country=[f"person{row}@example.com" for row in range(rows)]))
    assert max(map(len, blobs(watcher))) < 2000
    assert not any(b"example" in zlib.decompress(blob) for blob in blobs(watcher))


def test_a_day_of_thirty_features_is_small_and_the_limit_is_stated():
    rng, names = np.random.default_rng(0), [f"x{number}" for number in range(1000)]
    monitor = Monitor("m", database="sqlite://", features=names[:30])
    monitor.ingest({"score": rng.random(100_000), **{name: rng.lognormal(size=100_000) for name in names[:30]}})
    assert sum(map(len, blobs(monitor))) < 50_000
    Monitor("m", database="sqlite://", features=names).ingest({name: [0.5] for name in ["score", *names]})
    with pytest.raises(RocMonitorError, match="at most 1000"):
        Monitor("m", features=[*names, "one more"])


def test_the_recorder_names_values_that_no_flush_has_often_and_its_flushes_are_merged(watcher):
    rows = rows_with_features(days=1, per_day=60)
    with Recorder(watcher, flush_every=600) as recorder:
        for row in rows.itertuples():
            recorder.record(row.score, time=row.time, items=row.items, country=row.country)
            recorder.flush()
    assert_counts(watcher, rows)
    watcher.retract(watcher.batches()["batch"].iloc[-1])
    assert_counts(watcher, rows[:-1])
    watcher.evaluate()
    assert len(blobs(watcher)) == 1
    assert_counts(watcher, rows[:-1])


@pytest.mark.parametrize("ids", [True, False])
def test_rows_that_a_table_purges_stay_counted(tmp_path, ids):
    rows, path = rows_with_features(days=1, per_day=400, ids=ids), tmp_path / "app.db"
    monitor = Monitor("m", database="sqlite://", features=NAMES, source={"url": f"sqlite:///{path}", "table": "scores"})
    for start, stop in ((0, 200), (0, 250), (150, 300), (150, 300), (280, 400)):
        with closing(sqlite3.connect(path)) as connection:
            rows[start:stop].to_sql("scores", connection, index=False, if_exists="replace")
        assert not monitor.evaluate("2026-01-02").source_errors
        assert_counts(monitor, rows[:stop])


NEARLY_TYPED = st.sampled_from(
    [
        *(
            "2026-01-05",
            "2026-13-45",
            "9999-12-31",
            "0001-01-01 00:00",
            "2026-01-05T10:00+19:99",
            "31/12/2026",
            "12/31/2026",
        ),
        *("5 Jan 2026", "1,5", "2.5", "1,234", "(3)", "5%", "1e5%"),
        *("1e999", "-inf", "\uff11\uff12", "٣", "+1 415 555 2671", "Y", "NA", ""),
    ]
)


@settings(max_examples=150)
@given(st.lists(NEARLY_TYPED | st.text("019+-.,/: eT$", max_size=12), min_size=1, max_size=4))
def test_no_mixture_of_spellings_is_refused(values):
    config = MonitorConfig(features=["x"], timezone="Europe/Berlin")
    (rows,) = read_scores({"score": [0.5] * len(values), "x": values}, config, config.calendar.now())
    assert len(rows.features["x"].keys) == len(values)


@pytest.mark.parametrize("values", [[None, None], [0, None], [0, 2**62], [0, -(2**40)]])
@pytest.mark.parametrize("unit", ["s", "ns"])
def test_no_typed_time_is_refused(values, unit):
    monitor = Monitor("m", database="sqlite://", features=["x"], timezone="Europe/Berlin")
    monitor.ingest(pa.table({"score": [0.5, 0.5], "x": pa.array(values, pa.timestamp(unit))}))
    assert sum(stored_values(monitor, "x").values()) == 2
