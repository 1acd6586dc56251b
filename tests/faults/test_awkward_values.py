"""Values and sizes that one of the drivers or servers does not take as they are."""

import os
import time
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
import sqlalchemy as sa
from openpyxl import load_workbook
from support import assert_history_is, run, scored

from rocmonitor import Monitor, RocMonitorError
from rocmonitor.errors import InputError
from rocmonitor.store.types import LongText

UNSTORABLE = ["a\0b", "a\udcffb"]  # the second is how Python reads a name that is not UTF-8


def test_a_name_that_cannot_be_stored_is_the_users_to_mend(database):
    monitor = Monitor("m", database=database, segments=["channel"])
    monitor.ingest(scored())
    for text in UNSTORABLE:
        with pytest.raises(InputError):
            monitor.ingest(scored(seed=1), text)
        with pytest.raises(InputError):
            monitor.retract(text)
        with pytest.raises(InputError):
            monitor.history(segment=f"channel={text}")
    assert len(monitor.batches()) == 1


@pytest.mark.parametrize("value", [*UNSTORABLE, "😀" * 247, "x" * 300], ids=["nul", "surrogate", "longest", "too long"])
def test_an_odd_segment_value_is_counted_or_refused_and_stops_no_pass(database, value):
    monitor, rows = Monitor("m", database=database, segments=["channel"]), scored(1, ids=True)
    with suppress(InputError):
        monitor.ingest(rows.assign(channel=pd.Series([value] * len(rows), dtype=object)))
    monitor.evaluate()
    counted = [monitor.history(segment=segment)["row_count"].sum() for segment in monitor.segments()]
    assert counted in ([0], [100, 100])


def test_a_source_error_is_told_whatever_bytes_it_quotes(database, tmp_path, hook):
    for name, label in ((b"caf\xe9.csv", "maybe"), (b"zeros.csv", "a\0b")):
        path = tmp_path / os.fsdecode(name)
        path.write_text(f"score,label\n0.5,{label}\n")
        os.utime(path, (time.time() - 3600,) * 2)
    monitor = Monitor("m", database=database, notify=[hook.url], source={"files": f"{tmp_path}/*.csv"})
    for _ in range(2):
        monitor.evaluate()
    (body,) = hook.bodies
    assert body["rule"] == "source_error"
    assert "caf" in monitor.alerts()["message"][0]


@pytest.mark.parametrize(("score", "weight"), [(1.7e308, 1), (5e-324, 1), (1, 1e307), (1, 1e-320)])
def test_the_ends_of_the_floats_are_counted_or_refused_and_stop_no_pass(database, hook, score, weight):
    monitor = Monitor("m", database=database, weight="weight", notify=[hook.url])
    rows = pd.DataFrame({"label": [0, 1] * 200, "weight": weight, "time": pd.Timestamp("2025-01-01")})
    try:
        monitor.ingest(rows.assign(score=rows["label"] * score), reference=True)
        monitor.ingest(rows.assign(score=np.where(rows["label"], -score, -score)))
    except InputError:
        return
    monitor.evaluate()
    assert monitor.history()["auc"].tolist() == [0.5]
    assert monitor.status().undelivered == 0


def test_a_batch_far_larger_than_a_packet_or_a_parameter_list_lands(database):
    random, count = np.random.default_rng(0), 700_000
    rows = pd.DataFrame(
        {"id": np.arange(count), "score": random.random(count), "label": random.integers(2, size=count)}
    )
    rows["time"] = pd.Timestamp("2025-01-01") + pd.to_timedelta(random.integers(86_400 * 10**6, size=count), "us")
    monitor = Monitor("m", database=database, windows=[1])
    monitor.ingest(rows.drop(columns="label"))
    monitor.add_labels(rows[["id", "label"]])
    monitor.evaluate()
    assert_history_is(monitor.history(), rows)


def test_tables_have_transactions_whatever_engine_the_server_prefers(new_database):
    url = sa.make_url(new_database("mariadb")).update_query_dict({"init_command": "SET default_storage_engine=MyISAM"})
    monitor = Monitor("m", database=url.render_as_string(hide_password=False))
    with monitor.deployment.store.read() as connection:
        engines = connection.exec_driver_sql(
            "SELECT engine FROM information_schema.tables WHERE table_schema=DATABASE()"
        )
        assert set(engines.scalars()) == {"InnoDB"}


def test_a_file_that_is_no_database_is_left_alone(tmp_path):
    (path := tmp_path / "notes.db").write_text("Not a database.\n" * 100)
    with pytest.raises(RocMonitorError, match="not a database"):
        Monitor("m", database=f"sqlite:///{path}").ingest(scored())
    assert path.read_text() == "Not a database.\n" * 100


@pytest.mark.parametrize(
    ("value", "printed"), [("DE\0\0", r"DE\x00\x00"), ("a\x1b[2J", r"a\x1b[2J"), ("a\nb\uffff", r"a\nb\uffff")]
)
def test_an_unprintable_feature_value_is_told_in_one_printable_line(database, hook, value, printed):
    monitor = Monitor("m", database=database, features=["country"], threshold=0.95, notify=hook.url)
    monitor.ingest(scored(1, 2000).assign(country="FR"), reference=True)
    rows = scored(1, 2000, start="2026-02-01").assign(country="FR")
    rows.loc[:299, ["country", "score"]] = value, 0.99
    monitor.ingest(rows)
    monitor.evaluate("2026-02-02")
    (body,) = hook.bodies
    assert printed in body["text"]
    assert body["text"].isprintable()
    assert monitor.alerts()["message"].str.contains(printed, regex=False).any()


def test_unprintable_values_and_names_break_no_chart_or_workbook(tmp_path):
    (tmp_path / "rocmonitor.toml").write_text('[monitors.m]\nfeatures = ["x\\u001b"]\nsegments = ["channel"]\n')
    monitor = Monitor.open("m", tmp_path / "rocmonitor.toml")
    for start, value in (("2026-01-01", "usual"), ("2026-02-01", "a\x1b\uffff")):
        rows = scored(2, 500, start=start).assign(**{"x\x1b": value}).replace({"channel": {"app": "b\x1b\uffff"}})
        monitor.ingest(rows.assign(score=rows["score"] + (value != "usual")), reference=value == "usual")
    monitor.evaluate("2026-02-03")
    for arguments in (["--out", "report.html"], ["--out", "pack.xlsx", "--since", "2026-02-01"]):
        assert run("report", "m", *arguments, cwd=tmp_path).returncode == 0
    assert r"channel=b\x1b\uffff" in (tmp_path / "report.html").read_text()
    cells = {str(cell) for sheet in load_workbook(tmp_path / "pack.xlsx") for row in sheet.values for cell in row}
    assert {r"channel=b\x1b\uffff", r"a\x1b\uffff", r"x\x1b"} <= cells


def test_a_stored_sentence_may_quote_anything(database):
    table = sa.Table("sentences", sa.MetaData(), sa.Column("text", LongText))
    with sa.create_engine(database, poolclass=sa.NullPool).begin() as connection:
        table.create(connection)
        connection.execute(table.insert().values(text="a\0\udcff\n😀"))
        assert connection.scalar(table.select()) == "a\\x00\\udcff\n😀"


def test_a_line_break_in_a_segment_adds_no_line_to_a_message(sqlite, hook):
    monitor = Monitor("m", database=sqlite, segments=["channel"], notify=hook.url)
    for start, auc in (("2026-01-01", 0.9), ("2026-02-01", 0.55)):
        small = scored(7, 300, start=start, auc=auc, seed=1).assign(channel="a\nb")
        monitor.ingest(pd.concat([scored(7, 20_000, start=start, auc=0.9), small]), reference=auc == 0.9)
    monitor.evaluate("2026-02-08")
    (body,) = hook.bodies
    assert "channel=a\\nb" in body["text"]
    assert "a\nb" not in body["title"] + body["text"]
