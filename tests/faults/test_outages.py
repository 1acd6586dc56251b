"""The database breaks off, goes away or fills up."""

import os
import signal
import socket
import sqlite3
import threading
from contextlib import ExitStack, closing, suppress
from functools import partial

import pytest
import sqlalchemy as sa
from support import assert_history_is, eventually, scored
from support.fault_children import cap_files_at, ingest_with_cap, outlive_parent, schedule
from support.fault_rig import (
    PROCESSES,
    assert_all_was_told,
    assert_same_history,
    exit_code,
    firing,
    text_of,
    write_config,
)

from rocmonitor import Monitor
from rocmonitor.errors import StoreError
from rocmonitor.store import monitors, urls
from rocmonitor.store.database import Store


@pytest.mark.parametrize(("when", "retry"), [("before", "added"), ("after", "unchanged")])
def test_a_batch_whose_commit_was_cut_counts_once(proxy, tmp_path, when, retry):
    config = write_config(tmp_path, "[monitors.m]", database=proxy.url)  # so that no read of settings commits first
    monitor, rows = Monitor.open("m", config), scored(3, ids=True)
    monitor.evaluate()  # connecting commits too, and is not what is to be cut
    plain, late = rows[:150].drop(columns="id"), rows[150:]
    for add in (
        partial(monitor.ingest, plain),
        partial(monitor.ingest, late.drop(columns="label")),
        partial(monitor.add_labels, late[["id", "label"]]),
    ):
        proxy.cut_next_commit = when
        with pytest.raises(StoreError, match="safe to try again"):
            add()
        assert add().outcome == retry
    monitor.evaluate()
    assert_history_is(monitor.history(), rows)


@pytest.fixture
def cut_each_kind_of_commit(proxy):
    """Once switched on, the first transaction to write each set of tables loses its connection as it commits."""
    written, seen, plan = set(), set(), []

    def on_statement(_connection, _cursor, statement, *_):
        words = statement.split()
        if words[0] in ("INSERT", "UPDATE", "DELETE"):
            written.add(" ".join(words[:4]))

    def on_commit(_):
        if plan and written and frozenset(written) not in seen:
            seen.add(frozenset(written))
            proxy.cut_next_commit = plan[0]
        written.clear()

    listeners = {"before_cursor_execute": on_statement, "commit": on_commit}
    for event in listeners.items():
        sa.event.listen(sa.Engine, *event)
    yield plan.append
    for event in listeners.items():
        sa.event.remove(sa.Engine, *event)


@pytest.mark.parametrize("when", ["before", "after"])
def test_a_pass_that_is_cut_at_each_step_ends_as_a_clean_one(proxy, sqlite, hook, cut_each_kind_of_commit, when):
    settings = {"segments": ["channel"], "windows": [2], "labels": {"keep": "1d"}}
    monitor = Monitor("m", database=proxy.url, notify=[hook.url], **settings)
    clean, rows = Monitor("m", database=sqlite, **settings), scored(3, 300, auc=0.6, ids=True)
    for one in (monitor, clean):
        one.ingest(scored(8, start="2025-12-01", auc=0.9), reference=True)
        one.ingest(rows.drop(columns="label"))
        one.add_labels(rows[["id", "label"]])
    clean.evaluate("2026-02-01")
    cut_each_kind_of_commit(when)
    for _ in range(50):
        with suppress(StoreError):
            with monitor.deployment.store.write() as connection:  # spares the wait for a lease to run out
                monitors.update(connection, "m", lease_holder=None)
            monitor.evaluate("2026-02-01")
            break
    assert 10 <= proxy.cuts < 50
    assert_same_history(monitor, clean)
    assert firing(monitor) == firing(clean) != []
    assert_all_was_told(monitor, hook.bodies)
    assert len({body["id"] for body in hook.bodies if body["rule"] != "pass_failed"}) == 1
    of_failures = {body["id"]: body["state"] for body in hook.bodies if body["rule"] == "pass_failed"}
    assert list(of_failures.values()) == ["firing", "resolved"]
    assert (monitor.status().undelivered, monitor.status().kept_rows) == (0, 0)


def test_the_scheduler_outlasts_a_database_that_goes_away(server, proxy, tmp_path, children):
    config, log = write_config(tmp_path, "[monitors.m]", database=proxy.url, every="0.1s"), tmp_path / "log"
    monitor, rows = Monitor("m", database=server), scored(4)
    monitor.ingest(rows[:200])
    scheduler = children.start(schedule, config, log)
    eventually(lambda: "2 periods evaluated" in text_of(log))
    with proxy.down():
        eventually(lambda: "Each pass tries again" in text_of(log))
        monitor.ingest(rows[200:])
    eventually(lambda: "m is working again" in text_of(log))
    assert_history_is(monitor.history(), rows)
    scheduler.terminate()
    assert exit_code(scheduler) == 0
    assert "Traceback" not in text_of(log)


@pytest.mark.parametrize("kind", ["read", "write"])
def test_an_outage_just_after_a_commit_is_no_failure_and_logs_no_traceback(proxy, tmp_path, caplog, kind):
    with ExitStack() as outage, getattr(Store(proxy.url, tmp_path), kind)() as connection:
        connection.execute(sa.select(1))
        sa.event.listen(connection.engine, "reset", lambda *_: outage.enter_context(proxy.down()))
    assert not [record for record in caplog.records if record.exc_info]


@pytest.mark.parametrize("scheme", ["postgresql", "mariadb"])
def test_a_server_that_never_answers_is_given_up(scheme, monkeypatch):
    for time_outs in urls.TIME_OUTS.values():
        for name in time_outs:
            monkeypatch.setitem(time_outs, name, 1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url, errors = f"{scheme}://nobody@127.0.0.1:{silent.getsockname()[1]}/x", []

        def ask():
            with pytest.raises(StoreError, match=r"timed out|timeout") as error:
                Monitor("m", database=url).batches()
            errors.append(error)

        (asking := threading.Thread(target=ask, daemon=True)).start()
        asking.join(30)
        assert errors


@pytest.mark.parametrize("cap", [0, 20_000, 400_000], ids=["no room", "while making the tables", "in the batch"])
def test_a_batch_that_does_not_fit_stores_nothing_and_lands_once_there_is_room(sqlite, children, cap):
    rows, answers = scored(2, 20_000, ids=True), PROCESSES.SimpleQueue()
    assert exit_code(children.start(ingest_with_cap, sqlite, rows, cap, answers)) == 0
    assert "has space" in answers.get()
    assert answers.get() == "added"
    monitor = Monitor("m", database=sqlite)
    monitor.evaluate()
    assert_history_is(monitor.history(), rows)


def test_a_scheduler_on_full_storage_says_so_and_catches_up_when_there_is_room(sqlite, tmp_path, children):
    config, log = write_config(tmp_path, "[monitors.m]", database=sqlite, every="0.1s"), tmp_path / "log"
    monitor, rows = Monitor("m", database=sqlite), scored(20, 1000)
    monitor.ingest(rows)
    with closing(sqlite3.connect(sa.make_url(sqlite).database)) as plain:
        plain.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # the cap then leaves room for the pass to begin
        scheduler = children.start(schedule, config, log, partial(cap_files_at, 60_000))
        eventually(lambda: "has space" in text_of(log))
        assert monitor.history().empty
        os.kill(scheduler.pid, signal.SIGUSR1)
        eventually(lambda: "m is working again" in text_of(log))
        assert plain.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    assert_history_is(monitor.history(), rows)


def test_a_forked_worker_that_outlives_its_parent_loses_no_batch(sqlite, children):
    rows, (ours, theirs) = scored(3), PROCESSES.Pipe()
    assert exit_code(children.start(outlive_parent, sqlite, [rows[:100], rows[100:200], rows[200:]], theirs)) == 0
    with closing(sqlite3.connect(sa.make_url(sqlite).database)) as visitor:  # the last to leave tidies the log away
        visitor.execute("SELECT * FROM rocmonitor_batches").fetchall()
    ours.send("go on")
    assert ours.poll(60)
    monitor = Monitor("m", database=sqlite)
    monitor.evaluate()
    assert_history_is(monitor.history(), rows)
