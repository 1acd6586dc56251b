"""A process is held up at the worst moment, or the time is wrong."""

import os
import signal
import threading
import time
from datetime import UTC, datetime, timedelta
from functools import partial
from types import SimpleNamespace

import pytest
from support import assert_history_is, eventually, scored
from support.channels import NOW, degraded
from support.fault_children import end_idle_transactions_after, pause_at, schedule, terminate_from_a_thread
from support.fault_rig import assert_all_was_told, assert_same_history, exit_code, firing, text_of, write_config

from rocmonitor import Monitor, scheduler
from rocmonitor.deployment import Deployment, live_config
from rocmonitor.errors import StoreError
from rocmonitor.evaluation import rollup
from rocmonitor.ingest.scores import ScoreBatch
from rocmonitor.store import database as store_module
from rocmonitor.store import monitors
from rocmonitor.store.lease import LeaseLostError


def end_lease(monitor):
    with monitor.deployment.store.write() as connection:
        monitors.update(connection, monitor.name, lease_until=datetime.now(UTC))


@pytest.fixture
def paused(tmp_path, children):
    """Starts a scheduler that freezes after a statement. Gives a function that lets it go on, and returns its log."""

    def start(url, statement, *preparations, committed, notify=()):
        config = write_config(tmp_path, "[monitors.m]", database=url, every="0.1s", notify=notify)
        sign, log = tmp_path / "paused", tmp_path / "log"
        pause = partial(pause_at, statement, sign, committed=committed)
        process = children.start(schedule, config, log, pause, *preparations)
        eventually(sign.exists)

        def go_on(until):
            eventually(lambda: os.kill(process.pid, signal.SIGCONT) or until in text_of(log))
            process.terminate()
            assert exit_code(process) == 0
            assert "Traceback" not in text_of(log)
            return text_of(log)

        return go_on

    return start


def test_a_scheduler_that_is_paused_past_its_lease_writes_nothing_stale(database, paused):
    monitor, rows = Monitor("m", database=database), scored(3)
    monitor.ingest(rows[::2])
    go_on = paused(database, "rocmonitor_parts.counters", committed=True)
    monitor.ingest(rows[1::2])
    monitor.evaluate()
    assert "Another process took over" in go_on(until="working again")
    assert_history_is(monitor.history(), rows)
    assert monitor.status().row_count == len(rows)


def test_a_server_takes_the_lock_from_a_scheduler_that_is_paused_in_a_transaction(server, paused):
    monitor, rows = Monitor("m", database=server), scored(3)
    monitor.ingest(rows[::2])
    go_on = paused(server, "INSERT INTO rocmonitor_rollups", partial(end_idle_transactions_after, 2), committed=False)
    (writer := threading.Thread(target=monitor.ingest, args=[rows[1::2]], daemon=True)).start()
    writer.join(30)
    assert not writer.is_alive()
    monitor.evaluate()
    assert "safe to try again" in go_on(until="working again")
    assert_history_is(monitor.history(), rows)


def test_a_writer_gives_up_on_a_lock_that_stays_held_and_readers_go_on(database, paused, monkeypatch):
    rows = scored(3)
    Monitor("m", database=database).ingest(rows[::2])
    go_on = paused(database, "INSERT INTO rocmonitor_rollups", committed=False)
    monkeypatch.setattr(store_module, "LOCK_SECONDS", 1)
    with pytest.raises(StoreError, match="Another process"):
        Monitor("m", database=database).ingest(rows[1::2])
    assert len(Monitor("m", database=database).batches()) == 1
    go_on(until="3 periods evaluated")
    monitor = Monitor("m", database=database)
    monitor.ingest(rows[1::2])
    monitor.evaluate()
    assert_history_is(monitor.history(), rows)


def test_a_reader_may_think_for_longer_than_a_writer(server, monkeypatch):
    monitor = Monitor("m", database=server)
    monitor.ingest(scored())
    monkeypatch.setattr(store_module, "IDLE_SECONDS", 1)
    with Monitor("m", database=server).deployment.store.read() as connection:
        time.sleep(1.5)
        assert monitors.names(connection) == ["m"]


def test_a_paused_scheduler_does_not_send_firing_after_another_sent_resolved(sqlite, hook, paused):
    monitor = degraded(sqlite, [hook.url], "m")
    hook.status = 503
    monitor.evaluate(NOW)
    hook.status = 200
    go_on = paused(sqlite, "FROM rocmonitor_outbox", committed=True, notify=[hook.url])
    monitor.retract("bad")
    monitor.evaluate()
    go_on(until="working again")
    states = [event["state"] for body in hook.bodies for event in body["events"] if event["rule"] == "auc_drop"]
    assert states[-1] == "resolved"


def test_a_pass_that_lost_its_lease_does_not_store_the_old_version_of_a_file(sqlite, tmp_path, monkeypatch):
    def save(rows, age):
        rows.to_csv(tmp_path / "scores.csv")
        os.utime(tmp_path / "scores.csv", (time.time() - age,) * 2)

    def commit_late(batch):
        monkeypatch.undo()
        end_lease(monitor)
        save(corrected, age=1000)
        monitor.evaluate()
        return batch.commit()

    monitor = Monitor("m", database=sqlite, source={"files": f"{tmp_path}/*.csv", "on_change": "replace"})
    corrected = scored(seed=1)
    save(scored(), age=2000)
    monkeypatch.setattr(ScoreBatch, "commit", commit_late)
    with pytest.raises(LeaseLostError):
        monitor.evaluate()
    monitor.evaluate()
    assert_history_is(monitor.history(), corrected)


def test_rows_that_land_in_mid_pass_get_their_labels_before_they_are_dropped(sqlite, monkeypatch):
    def route_and_ingest(job):
        monkeypatch.undo()
        rollup.route_labels(job)
        monitor.ingest(rows.drop(columns="label"))

    monitor, rows = Monitor("m", database=sqlite, labels={"keep": "60d"}), scored(ids=True)
    monitor.add_labels(rows[["id", "label"]])
    monkeypatch.setattr(rollup, "route_labels", route_and_ingest)
    for _ in range(2):
        monitor.evaluate("2026-06-01")
    assert_history_is(monitor.history(), rows)


def test_a_clock_that_steps_back_resolves_nothing_and_repeats_nothing(database, hook):
    monitor = degraded(database, [hook.url])
    monitor.evaluate(NOW)
    history, incidents = monitor.history(), firing(monitor)
    for step in (timedelta(hours=2), timedelta(days=400), timedelta(0)):
        monitor.evaluate(NOW - step)
        assert monitor.history().equals(history)
        assert firing(monitor) == incidents != []
    assert len(hook.bodies) == 1


def test_rows_that_come_while_the_clock_is_behind_end_as_in_a_clean_run(sqlite, new_database, hook):
    monitor, clean = degraded(sqlite, [hook.url]), degraded(new_database("sqlite"), [])
    monitor.evaluate(NOW)
    for one in (monitor, clean):
        one.ingest(scored(3, 30, auc=0.7, seed=5))
    monitor.evaluate(NOW - timedelta(days=5))
    for one in (monitor, clean):
        one.evaluate(NOW)
    assert_same_history(monitor, clean)
    assert firing(monitor) == firing(clean)
    assert_all_was_told(monitor, hook.bodies)


def test_a_pass_with_a_mistyped_year_leaves_no_trace(sqlite, new_database):
    today = datetime.now(UTC).date()
    rows = scored(3, start=str(today - timedelta(days=5)), ids=True)
    settings = {"labels": {"missing": "negative", "keep": "180d"}}
    monitor, clean = (Monitor("m", database=url, **settings) for url in (sqlite, new_database("sqlite")))
    for one in (monitor, clean):
        one.ingest(rows.drop(columns="label"))
    monitor.evaluate(f"{today.year + 36}-01-01")
    for one in (monitor, clean):
        one.evaluate()
    assert monitor.status().kept_rows == len(rows)
    assert_same_history(monitor, clean)


def test_a_lease_from_before_the_clock_stepped_back_holds_nobody_up(database):
    monitor = Monitor("m", database=database)
    monitor.ingest(scored())
    with monitor.deployment.store.write() as connection:
        monitors.update(
            connection, "m", lease_holder="elsewhere:1:x", lease_until=datetime.now(UTC) + timedelta(days=1)
        )
    assert monitor.evaluate().periods == 3


def test_the_scheduler_keeps_its_interval_when_the_clock_steps_back(sqlite, tmp_path, monkeypatch):
    class Clock(datetime):
        behind = timedelta(0)

        @classmethod
        def now(cls, tz=None):
            return datetime.now(tz) - cls.behind

    for module in ("rocmonitor.scheduler", "apscheduler.schedulers.base", "apscheduler.triggers.interval"):
        monkeypatch.setattr(f"{module}.datetime", Clock)
    config = write_config(tmp_path, "[monitors.m]", database=sqlite, every="0.1s")
    passes, running = [], scheduler.Scheduler(Deployment.load(config))
    monkeypatch.setattr(running, "_evaluate", lambda *_: passes.append(Clock.behind))
    with running.running():
        eventually(lambda: len(passes) > 1)
        Clock.behind = timedelta(hours=1)
        eventually(lambda: passes.count(Clock.behind) > 3)


def test_a_config_that_is_caught_half_saved_is_not_taken_up(sqlite, tmp_path, monkeypatch, caplog):
    config = write_config(tmp_path, "[monitors.m]\nthreshold = 0.5", database=sqlite)
    whole, running = config.read_text(), scheduler.Scheduler(Deployment.load(config))
    Monitor.open("m", config).ingest(scored())
    for half, then in ((whole.removesuffix("threshold = 0.5"), whole), ("", "")):
        config.write_text(half)
        monkeypatch.setattr(live_config, "time", SimpleNamespace(sleep=lambda _, then=then: config.write_text(then)))
        Monitor.open("m", running.config.current()).evaluate()
        assert set(Monitor("m", database=sqlite).history()["threshold"]) == {0.5}
    assert "no longer has any monitor" in caplog.text
    assert not (tmp_path / "rocmonitor.db").exists()


def test_the_scheduler_stops_whichever_thread_gets_the_signal(sqlite, tmp_path, children):
    config, log = write_config(tmp_path, "[monitors.m]", database=sqlite), tmp_path / "log"
    Monitor("m", database=sqlite).ingest(scored(2))
    assert exit_code(children.start(schedule, config, log, partial(terminate_from_a_thread, log))) == 0
