import signal
import subprocess
from contextlib import contextmanager

import pytest
import sqlalchemy as sa
from support import COMMAND, assert_history_is, eventually, run, scored

from rocmonitor import Monitor
from rocmonitor.deployment import Deployment
from rocmonitor.scheduler import evaluate_each
from rocmonitor.store.lease import Lease, LeaseLostError
from rocmonitor.store.monitors import lock, update


@contextmanager
def scheduler(folder, config):
    """Yields a function that reads its log. It must stop cleanly on SIGTERM."""
    (folder / "rocmonitor.toml").write_text(config)
    with (folder / "log").open("w") as log, subprocess.Popen([*COMMAND, "run"], cwd=folder, stderr=log) as process:
        try:
            eventually(lambda: "Evaluating" in (folder / "log").read_text())
            yield (folder / "log").read_text
        finally:
            process.send_signal(signal.SIGTERM)
            try:
                assert process.wait(30) == 0
            finally:
                process.kill()
    assert "Traceback" not in (folder / "log").read_text()


def test_the_history_grows_as_another_process_ingests(tmp_path, database):
    rows = scored(4)
    with scheduler(tmp_path, f"database = '{database}'\nevery = '0.2s'\n[monitors.m]"):
        monitor = Monitor.open("m", tmp_path / "rocmonitor.toml")
        for days in (2, 4):
            assert run("ingest", "m", "-", cwd=tmp_path, input=rows[: days * 100][-200:].to_csv()).returncode == 0
            eventually(lambda days=days: len(monitor.history()) == days)
    assert_history_is(monitor.history(), rows)


def test_it_evaluates_at_once_and_goes_on_past_a_monitor_that_fails(tmp_path, sqlite):
    for name in ("broken", "good"):
        Monitor(name, database=sqlite).ingest(scored())
    config = f"database = '{sqlite}'\nevery = '1h'\n[monitors.broken]\nperiod = 'week'\n[monitors.good]"
    with scheduler(tmp_path, config) as log:
        eventually(lambda: "good: 3 periods evaluated" in log())
        assert "period cannot become 'week'" in log()


@pytest.fixture
def one_locked_source(new_database, sqlite):
    """A config whose first monitor reads a table that is locked, and a function that unlocks it."""
    url = new_database("postgresql")
    engine = sa.create_engine(url, poolclass=sa.NullPool)
    scored().to_sql("predictions", engine)
    config = f"database = '{sqlite}'\nevery = '0.2s'\n[monitors.stuck]\n"
    config += f"source = {{ url = '{url}', table = 'predictions' }}\n[monitors.good]"
    Monitor("good", database=sqlite).ingest(scored())
    with engine.connect() as holder:
        holder.exec_driver_sql("LOCK TABLE predictions")
        yield config, holder.rollback


def test_a_stuck_monitor_holds_up_neither_the_others_nor_a_stop(tmp_path, sqlite, one_locked_source):
    good = Monitor("good", database=sqlite)
    with scheduler(tmp_path, one_locked_source[0]) as log:
        eventually(lambda: len(good.history()) == 3, seconds=15)
        good.ingest(scored(1, start="2026-01-04"))
        eventually(lambda: len(good.history()) == 4, seconds=15)
        assert "stuck" not in log().partition("\n")[2]


def test_a_stuck_monitor_holds_up_no_other_in_a_single_pass(tmp_path, one_locked_source):
    config, unlock = one_locked_source
    (path := tmp_path / "rocmonitor.toml").write_text(config)
    results = evaluate_each(Deployment.load(path), ["stuck", "good"])
    assert str(next(results)[1]) == "good: 3 periods evaluated."
    unlock()
    assert [str(result) for _, result in results] == ["stuck: 3 periods evaluated."]


def test_jobs_follow_the_monitors_and_the_interval_of_the_config(tmp_path, sqlite):
    old, new = Monitor("old", database=sqlite), Monitor("new", database=sqlite)
    old.ingest(scored())
    with scheduler(tmp_path, f"database = '{sqlite}'\nevery = '1s'\n[monitors.old]"):
        eventually(lambda: len(old.history()) == 3)
        (tmp_path / "rocmonitor.toml").write_text(f"database = '{sqlite}'\nevery = '0.1s'\n[monitors.new]")
        eventually(lambda: new.status().evaluated_at)
        old.ingest(scored(1, start="2026-01-04"))
        passes = set()
        eventually(lambda: passes.add(new.status().evaluated_at) or len(passes) > 15, seconds=12)
    assert len(old.history()) == 3


def test_a_bad_edit_of_the_config_changes_nothing_and_a_good_one_takes_hold(tmp_path, sqlite):
    config = f"database = '{sqlite}'\nevery = '0.2s'\n[monitors.m]\n"
    with scheduler(tmp_path, config) as log:
        (tmp_path / "rocmonitor.toml").write_text(config + "treshold = 0.5")
        eventually(lambda: 'Did you mean "threshold"' in log())
        monitor = Monitor("m", database=sqlite)
        monitor.ingest(scored())
        eventually(lambda: len(monitor.history()) == 3)
        (tmp_path / "rocmonitor.toml").write_text(config + "threshold = 0.5")
        eventually(lambda: set(monitor.history()["threshold"]) == {0.5})
        assert log().count("Did you mean") == 1


def test_the_only_monitor_stays_deleted_while_it_is_taken_out_of_the_config(tmp_path, sqlite):
    config, monitor = f"database = '{sqlite}'\nevery = '0.1s'\n", Monitor("m", database=sqlite)
    monitor.ingest(scored())
    with scheduler(tmp_path, config + "[monitors.m]") as log:
        eventually(lambda: len(monitor.history()) == 3)
        assert run("delete", "m", "--yes", cwd=tmp_path).returncode == 0
        eventually(lambda: "no longer in the database" in log() or monitor.status().evaluated_at)
        (tmp_path / "rocmonitor.toml").write_text(config)
        eventually(lambda: "The config" in log())
    assert Deployment.load(tmp_path / "rocmonitor.toml").names() == []
    assert "The config changed, and now holds" in log()


def test_labels_filled_in_by_update_restate_the_history(tmp_path, new_database):
    url, rows = new_database("postgresql"), scored(3)
    engine = sa.create_engine(url, poolclass=sa.NullPool)
    rows.assign(truth=rows["label"], label=float("nan")).to_sql("predictions", engine)
    with scheduler(
        tmp_path, f"every = '0.2s'\n[monitors.m]\nsource = {{ url = '{url}', table = 'public.predictions' }}"
    ):
        monitor = Monitor.open("m", tmp_path / "rocmonitor.toml")
        eventually(lambda: monitor.history()["unlabelled"].sum() == 300)
        with engine.begin() as connection:
            connection.exec_driver_sql("UPDATE predictions SET label = truth")
        eventually(lambda: monitor.history()["unlabelled"].sum() == 0)
    assert_history_is(monitor.history(), rows)


def test_one_holds_the_lease_and_one_that_lost_it_cannot_write(database):
    monitor = Monitor("m", database=database)
    store = monitor.deployment.store
    first, second = Lease(store, "m"), Lease(store, "m")

    def acquire(lease):
        with store.write() as connection:
            return lease.acquire(connection, lock(connection, "m", monitor.config))

    assert acquire(first)
    assert not acquire(second)
    with store.write() as connection:
        update(connection, "m", lease_until=monitor.config.calendar.moment("2020-01-01"))
    assert acquire(second)
    with pytest.raises(LeaseLostError), first.write():
        pass
