import pandas as pd
import pytest
import sqlalchemy as sa
from support import assert_history_is, scored
from support.sources import Warehouse, write

from rocmonitor import Monitor
from rocmonitor.sources import sql


def firing(monitor):
    alerts = monitor.alerts()
    return dict(alerts[alerts["state"] == "firing"][["rule", "message"]].to_numpy().tolist())


@pytest.fixture
def inbox(tmp_path):
    (tmp_path / "inbox").mkdir()
    return tmp_path / "inbox"


def test_scores_and_labels_are_pulled_from_folders_beside_the_config(tmp_path, inbox):
    (tmp_path / "c.toml").write_text('[monitors.m]\nsource.files = "inbox/s*.csv"\nlabels.files = "inbox/l*.csv"')
    rows, monitor = scored(ids=True), Monitor.open("m", tmp_path / "c.toml")
    write(inbox / "s1.csv", rows[:200].drop(columns="label").to_csv(index=False))
    write(inbox / "l2.csv", rows.assign(label=0)[["id", "label"]].to_csv(index=False), age=7200)
    write(inbox / "l1.csv", rows[["id", "label"]].to_csv(index=False))
    monitor.evaluate()
    write(inbox / "s2.csv", rows[150:].drop(columns="label").to_csv(index=False))
    monitor.evaluate()
    assert_history_is(monitor.history(), rows)
    assert (tmp_path / "rocmonitor.db").exists()


def test_a_retracted_file_is_not_pulled_again_until_it_changes(sqlite, inbox):
    monitor = Monitor("m", database=sqlite, source={"files": inbox / "*"})
    write(inbox / "a.csv", scored().to_csv(index=False))
    monitor.evaluate()
    monitor.retract(inbox / "a.csv")
    monitor.evaluate()
    assert monitor.history().empty


def test_a_bad_file_raises_source_error_and_holds_up_no_other(sqlite, inbox):
    monitor = Monitor("m", database=sqlite, source={"files": inbox / "*.csv"})
    write(inbox / "bad.csv", "score,label\nhigh,1\n", age=7200)
    write(inbox / "good.csv", scored().to_csv(index=False))
    monitor.evaluate()
    assert "bad.csv" in firing(monitor)["source_error"]
    assert len(monitor.history()) == 3
    (inbox / "bad.csv").unlink()
    monitor.evaluate()
    assert "source_error" not in firing(monitor)


def test_of_a_file_that_is_still_being_written_only_whole_lines_are_read(sqlite, inbox):
    monitor, rows = Monitor("m", database=sqlite, source={"files": inbox / "*"}), scored()
    text, parquet = rows[:100].to_csv(index=False), rows[100:].to_parquet()
    write(inbox / "cut.parquet", parquet[:-50], age=10)
    for length in (10, len(text) // 2, len(text) - 4):
        write(inbox / "cut.csv", text[:length], age=0)
        assert monitor.evaluate().source_errors == ()
        assert monitor.history()["row_count"].sum() == max(text[:length].count("\n") - 1, 0)
    write(inbox / "cut.csv", text[:-1])
    write(inbox / "cut.parquet", parquet)
    monitor.evaluate()
    assert_history_is(monitor.history(), rows)


@pytest.mark.parametrize(("on_change", "row_count"), [("refuse", 300), ("replace", 100), ("append", 400)])
def test_a_rewritten_file_is_handled_as_the_user_says(sqlite, inbox, on_change, row_count):
    monitor = Monitor("m", database=sqlite, source={"files": inbox / "*", "on_change": on_change})
    for rows in (scored(3), scored(1, seed=1)):
        write(inbox / "a.csv", rows.to_csv(index=False))
        errors = monitor.evaluate().source_errors
    assert (monitor.history()["row_count"].sum(), bool(errors)) == (row_count, on_change == "refuse")


def test_a_missing_folder_is_a_source_error(sqlite, tmp_path):
    (error,) = Monitor("m", database=sqlite, source={"files": tmp_path / "typo" / "*.csv"}).evaluate().source_errors
    assert "no folder" in error


@pytest.fixture
def warehouse(database):
    return Warehouse(database)


def test_a_table_is_restated_within_the_lookback(sqlite, warehouse):
    rows, table = scored(10, 30, ids=True), "odd; DROP TABLE x"
    source = {"url": warehouse.url, "table": table, "lookback": "3d"}
    monitor = Monitor("m", database=sqlite, time="scored at", source=source, segments=["channel"])
    warehouse.put(rows[:270].assign(label=float("nan")).rename(columns={"time": "Scored At"}), table)
    assert monitor.evaluate().source_errors == ()
    assert monitor.evaluate().periods == 0
    warehouse.put(rows.rename(columns={"time": "Scored At"}), table)
    assert monitor.evaluate().periods == 5
    assert_history_is(monitor.history(), rows.assign(label=rows["label"].where(rows["time"] >= "2026-01-06")))
    warehouse.put(rows[:0].rename(columns={"time": "Scored At"}), table)
    monitor.evaluate()
    assert monitor.history()["row_count"].sum() == 300


def test_queries_bring_scores_and_only_the_labels_that_changed(sqlite, warehouse):
    rows = scored(5, 30, ids=True)
    warehouse.put(rows.drop(columns="label"), "predictions")
    warehouse.put(rows[:120][["id", "label"]], "outcomes")
    query = "SELECT * FROM predictions WHERE channel NOT LIKE '% :x' -- every row\n;"
    source, labels = {"url": warehouse.url, "query": query}, {"url": warehouse.url, "table": "outcomes"}
    monitor = Monitor("m", database=sqlite, source=source, labels=labels)
    assert monitor.evaluate().source_errors == ()
    warehouse.put(rows[120:][["id", "label"]], "outcomes", "append")
    assert monitor.evaluate().periods == 1
    assert_history_is(monitor.history(), rows)


def test_after_a_slow_read_only_new_rows_are_asked_for(sqlite, new_database, monkeypatch):
    monkeypatch.setattr(sql, "SLOW_SECONDS", 0)
    monkeypatch.setattr(sql, "REST", 10**6)
    warehouse, rows = Warehouse(new_database("sqlite")), scored(6, 30)
    monitor = Monitor("m", database=sqlite, source={"url": warehouse.url, "table": "t"})
    warehouse.put(rows[:150].assign(label=float("nan")), "t")
    monitor.evaluate()
    warehouse.put(rows, "t")
    monitor.evaluate()
    assert monitor.history()["unlabelled"].tolist() == [30, 30, 30, 30, 0, 0]


def test_a_source_that_fails_names_the_cause_and_no_password(sqlite, new_database):
    url = sa.make_url(new_database("postgresql")).set(password="hunter2-secret")
    monitor = Monitor("m", database=sqlite, source={"url": url.render_as_string(False), "table": "absent"})
    monitor.evaluate()
    message = firing(monitor)["source_error"]
    assert "absent" in message
    assert "hunter2" not in message


def test_a_table_needs_its_columns(sqlite, new_database):
    warehouse = Warehouse(new_database("sqlite"))
    monitor = Monitor("m", database=sqlite, source={"url": warehouse.url, "table": "t"})
    for columns, message in (({"scores": [1.0]}, 'Did you mean "scores"'), ({"score": [1.0]}, "needs a time column")):
        warehouse.put(pd.DataFrame(columns), "t")
        assert message in monitor.evaluate().source_errors[0]
