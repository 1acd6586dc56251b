"""A pass that keeps failing is trouble of its own."""

import subprocess
import sys
from contextlib import ExitStack, contextmanager
from datetime import datetime, timedelta

import pytest
import sqlalchemy as sa
from support import eventually, run, scored
from support.channels import SECRET

from rocmonitor import Monitor, RocMonitorError
from rocmonitor.deployment import Deployment, fleet
from rocmonitor.evaluation import delivery, steps
from rocmonitor.scheduler import Scheduler
from rocmonitor.store import lease

NOW = datetime(2026, 1, 4, 1)
CELL = "4111111111111111"


def healthy(database, **keys):
    monitor = Monitor("m", database=database, **keys)
    rows = scored(3, 600)
    monitor.ingest(rows, "reference", reference=True)
    monitor.ingest(rows, "rows")
    monitor.evaluate(NOW)
    assert monitor.status(NOW).state == "healthy"
    return monitor


def said(hook):
    return [(body["rule"], body["state"]) for body in hook.bodies]


def fail(monitor, times=1):
    for minute in range(times):
        with pytest.raises((ValueError, RocMonitorError)):
            monitor.evaluate(NOW + timedelta(minutes=minute))


@contextmanager
def breaking(owner, step):
    def broken(*_):
        raise ValueError(f"cannot take {CELL} from {SECRET}")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(owner, step, broken)
        yield


@contextmanager
def refusing_writes(database):
    """As a full disk or a read-only replica does: a SQLite database can be read, and no pass can take its lease."""
    with sa.create_engine(database, poolclass=sa.NullPool, isolation_level="AUTOCOMMIT").connect() as connection:
        refusal = f"SELECT RAISE(ABORT, 'no room for {CELL}')"
        connection.exec_driver_sql(f"CREATE TRIGGER refuse BEFORE UPDATE ON rocmonitor_monitors BEGIN {refusal}; END")
        yield
        connection.exec_driver_sql("DROP TRIGGER refuse")


@pytest.mark.parametrize("step", ["pull_sources", "roll_up", "restate", "judge", "deliver", "merge_flushes"])
def test_whichever_step_fails_it_is_told_once_and_so_is_its_end(sqlite, hook, step):
    monitor = healthy(sqlite, notify=hook.url)
    with breaking(delivery.Sender if step == "deliver" else steps, step):
        fail(monitor)
        assert (monitor.status(NOW).state, said(hook)) == ("no_data", [])
        fail(monitor, times=4)
        assert "The last 5 passes failed" in monitor.status(NOW).reason
    for _ in range(2):
        monitor.evaluate(NOW + timedelta(hours=1))
    assert said(hook) == [("pass_failed", "firing"), ("pass_failed", "resolved")]
    assert len({body["events"][0]["trouble"] for body in hook.bodies}) == 1  # by which a pager closes it
    assert monitor.status(NOW).state == "healthy"
    log = monitor.log()
    assert log.loc[log["kind"] == "message", "text"].tolist() == [body["text"] for body in hook.bodies]
    states = log.loc[log["kind"] == "state", "text"].str.partition(":")[0]
    assert states.tolist() == ["healthy", "no_data", "healthy"]
    assert not any(private in f"{hook.bodies}{log.to_csv()}" for private in (CELL, SECRET))


def test_hiccups_and_a_mistyped_time_page_nobody(database, hook):
    monitor = healthy(database, notify=hook.url)
    for _ in range(3):
        with breaking(steps, "judge"):
            fail(monitor)
        monitor.evaluate(NOW)
        with pytest.raises(RocMonitorError):
            monitor.evaluate("yesterdy")
        assert monitor.status(NOW).state == "healthy"
    assert said(hook) == []


def test_a_hiccup_of_the_database_that_leaves_the_lease_behind_counts_once(sqlite, hook, monkeypatch):
    monitor = healthy(sqlite, notify=hook.url)
    monkeypatch.setattr(lease, "TERM", timedelta(seconds=0.3))
    with ExitStack() as hiccup, pytest.MonkeyPatch.context() as patch:
        patch.setattr(steps, "roll_up", lambda _: hiccup.enter_context(refusing_writes(sqlite)))
        monitor.ingest(scored(1, 600, start="2026-01-02", seed=1))
        fail(monitor)
    monitor.evaluate(NOW)
    assert (monitor.status(NOW).state, said(hook)) == ("healthy", [])


def test_a_channel_that_was_down_is_tried_again_and_a_silence_is_kept(sqlite, hook):
    monitor = healthy(sqlite, notify=hook.url)
    monitor.silence(NOW + timedelta(days=1))
    with breaking(steps, "judge"):
        fail(monitor, times=3)
        assert hook.calls == 0
        monitor.silence(None)
        hook.status = 503
        fail(monitor, times=2)
        hook.status = 200
        fail(monitor, times=2)
    assert (hook.calls, said(hook)) == (3, [("pass_failed", "firing")])


def test_separate_runs_from_cron_tell_once(tmp_path, sqlite, hook):
    healthy(sqlite)
    config = f"database = '{sqlite}'\nnotify = ['{hook.url}']\n[monitors.m]\n"
    for settings, status in [("period = 'week'", 1)] * 3 + [("", 0)]:
        (tmp_path / "rocmonitor.toml").write_text(config + settings)
        assert run("evaluate", "--now", NOW.isoformat(), cwd=tmp_path).returncode == status
    assert said(hook) == [("pass_failed", "firing"), ("pass_failed", "resolved")]
    assert "period cannot become 'week'" in hook.bodies[0]["text"]


def test_passes_whose_process_is_killed_count_as_failed(sqlite, hook):
    monitor = healthy(sqlite, notify=hook.url)
    dying = (
        "import os, sys, rocmonitor, rocmonitor.evaluation.steps as steps; steps.restate = lambda job: os._exit(9); "
        "rocmonitor.Monitor('m', database=sys.argv[1], notify=sys.argv[2]).evaluate(sys.argv[3])"
    )
    for _ in range(3):
        assert subprocess.run([sys.executable, "-c", dying, sqlite, hook.url, NOW.isoformat()]).returncode == 9
    assert (monitor.status(NOW).state, said(hook)) == ("no_data", [("pass_failed", "firing")])


def test_the_scheduler_tells_of_a_database_that_cannot_be_written(tmp_path, sqlite, hook):
    monitor = healthy(sqlite)
    path = tmp_path / "rocmonitor.toml"
    path.write_text(
        f"database = '{sqlite}'\nevery = '0.1s'\nnotify = ['{hook.url}']\n[monitors.m]\nalerts.off = ['no_data']"
    )
    with Scheduler(Deployment.load(path)).running():
        with refusing_writes(sqlite):
            eventually(lambda: any(f"last {count} passes" in monitor.status().reason for count in range(4, 100)))
            assert said(hook) == [("pass_failed", "firing")]
        eventually(lambda: len(hook.bodies) == 2)
    assert said(hook) == [("pass_failed", "firing"), ("pass_failed", "resolved")]
    log = monitor.log()
    assert log.loc[log["kind"] == "message", "text"].tolist() == [body["text"] for body in hook.bodies]
    assert CELL not in str(hook.bodies)


def test_deleting_the_monitor_closes_the_page(sqlite, hook):
    monitor = healthy(sqlite, notify=f"alertmanager://127.0.0.1:{hook.server_port}")
    with breaking(steps, "judge"):
        fail(monitor, times=2)
    fleet.delete_monitor(monitor.deployment, "m")
    opened, closed = (body[0] for body in hook.bodies if body)
    assert opened["labels"] == closed["labels"]
    assert closed["endsAt"] < opened["endsAt"]
