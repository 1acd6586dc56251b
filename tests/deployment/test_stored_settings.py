"""A second handle on production's database sees production's settings, and keeps them."""

import pandas as pd
import pytest
import sqlalchemy as sa
from support import run, scored

from rocmonitor import Monitor, RocMonitorError
from rocmonitor.store import schema

KEYS = {"higher_is": "negative", "windows": [3], "timezone": "Asia/Tokyo", "labels": {"wait": "3650d"}}


def production(database, **keys):
    """A scorecard with an incident, and one day that awaits its labels."""
    monitor = Monitor("m", database=database, **KEYS, **keys)
    monitor.ingest(scored(10, 300, start="2025-12-01", auc=0.1), reference=True)
    monitor.ingest(scored(3, 300, auc=0.4))
    monitor.ingest(scored(1, start="2026-01-04", ids=True).drop(columns="label"))
    monitor.evaluate()
    return monitor


def contents(database):
    with sa.create_engine(database, poolclass=sa.NullPool).connect() as connection:
        return {name: connection.execute(table.select()).all() for name, table in schema.metadata.tables.items()}


def test_a_handle_with_no_keys_sees_and_keeps_them(database, tmp_path):
    monitor = production(database, source={"files": tmp_path / "absent" / "*"})
    history, alerts = monitor.history(3), monitor.alerts()
    assert {"auc_drop", "source_error"} <= set(alerts["rule"])
    notebook = Monitor("m", database=database)
    assert notebook.roc().auc == monitor.roc().auc > 0.5
    assert notebook.evaluate().events == ()
    assert notebook.prune().rows == 0
    pd.testing.assert_frame_equal(notebook.history(3), history)
    pd.testing.assert_frame_equal(notebook.alerts(), alerts)


def test_reading_writes_nothing_and_sees_what_no_pass_has(sqlite):
    monitor, rows = production(sqlite), scored(1, start="2026-01-04", ids=True)
    monitor.ingest(scored(1, start="2026-01-05", seed=3))
    monitor.add_labels(rows[["id", "label"]])
    before = contents(sqlite)
    other = Monitor("m", database=sqlite, windows=[2], higher_is="positive")
    roc = other.roc()
    other.status()
    assert contents(sqlite) == before
    assert roc.positives + roc.negatives == 1100
    monitor.evaluate()
    assert roc.auc == pytest.approx(1 - monitor.roc().auc)


def test_a_key_changes_only_itself_and_none_resets_it(sqlite):
    production(sqlite, threshold=0.3)
    Monitor("m", database=sqlite, labels={"missing": "negative"}, threshold=None).evaluate()
    config = Monitor("m", database=sqlite).config
    assert (config.labels.wait.days, config.labels.missing, config.threshold) == (3650, "negative", None)
    assert Monitor("m", database=sqlite, labels={"wait": None}).config.labels.wait.days == 30


def test_a_config_file_states_every_key_and_removing_its_monitor_resets_none(sqlite, tmp_path):
    production(sqlite)
    config = tmp_path / "rocmonitor.toml"
    config.write_text(f"database = '{sqlite}'")
    assert run("evaluate", cwd=tmp_path).returncode == 0
    assert len(Monitor("m", database=sqlite).history(3)) == 4
    config.write_text(f"database = '{sqlite}'\n[monitors.m]\ntimezone = 'Asia/Tokyo'")
    Monitor.open("m", config).evaluate()
    assert Monitor("m", database=sqlite).config.higher_is == "positive"


def interrupted(rows, meanwhile):
    yield rows[:50]
    meanwhile()
    yield rows[50:]


@pytest.mark.parametrize("is_new", [False, True])
@pytest.mark.parametrize("write", ["ingest", "add_labels"])
def test_a_writer_stores_only_the_keys_that_it_was_given(database, write, is_new):
    if not is_new:
        Monitor("m", database=database, threshold=0.1).evaluate()
    change = Monitor("m", database=database, threshold=0.7, labels={"wait": "9d"}).evaluate
    getattr(Monitor("m", database=database, windows=[2]), write)(interrupted(scored(ids=True), change))
    config = Monitor("m", database=database).config
    assert (config.threshold, config.labels.wait.days, config.windows) == (0.7, 9, (2,))


def test_rows_that_were_counted_by_day_are_refused_once_the_monitor_is_weekly(sqlite):
    writer = Monitor("m", database=sqlite)
    with pytest.raises(RocMonitorError, match=r"period .* was changed while these rows were read"):
        writer.ingest(interrupted(scored(), Monitor("m", database=sqlite, period="week").evaluate))
    assert (writer.config.period, len(writer.batches())) == ("week", 0)


def test_no_source_is_stored(sqlite):
    secret = {"url": "sqlite:///hunter2.db", "query": "SELECT 'hunter2'"}
    Monitor("m", database=sqlite, source=secret, labels=secret).ingest(scored())
    assert "hunter2" not in repr(contents(sqlite))
