"""What was said stays said."""

import getpass
from datetime import timedelta

import pytest
import sqlalchemy as sa
from support import run, scored
from support.channels import NOW, SECRET, degraded

from rocmonitor import Monitor, RocMonitorError
from rocmonitor.deployment import fleet
from rocmonitor.store import logbook


def of_kind(monitor, kind, column="text"):
    log = monitor.log()
    return log.loc[log["kind"] == kind, column].tolist()


def test_restating_the_past_changes_no_entry(database, hook):
    monitor = degraded(database, hook.url)
    monitor.evaluate(NOW)
    first_day = monitor.log()
    assert list(first_day) == ["at", "kind", "by", "note", "text"]
    assert first_day["kind"].tolist() == ["message", "delivery", "state"]
    assert first_day["text"][2] == f"firing: {monitor.status(NOW).reason}"
    deeds = [
        lambda: monitor.accept("2026-01-01", by="risk", note="retrained"),
        lambda: monitor.accept("2026-01-01", undo=True, by="audit", note="too soon"),
        lambda: monitor.retract("bad"),
    ]
    for hours, deed in enumerate(deeds, start=1):
        deed()
        monitor.evaluate(NOW + timedelta(hours=hours))
    assert monitor.log(until=NOW + timedelta(minutes=1)).equals(first_day)
    assert len(monitor.log(since=NOW + timedelta(minutes=1))) == len(monitor.log()) - 3
    assert of_kind(monitor, "message") == [body["text"] for body in hook.bodies]
    assert len(hook.bodies) > 1
    assert (of_kind(monitor, "accept", "by"), of_kind(monitor, "accept", "note")) == (
        ["risk", "audit"],
        ["retrained", "too soon"],
    )
    assert of_kind(monitor, "retract", "by") == [getpass.getuser()]
    with sa.create_engine(database, poolclass=sa.NullPool).connect() as connection:
        query = "SELECT text FROM rocmonitor_log WHERE monitor = 'fraud' ORDER BY logged_at, id"
        assert connection.exec_driver_sql(query).scalars().all() == monitor.log()["text"].tolist()


def test_a_message_is_kept_without_a_channel(sqlite):
    monitor = degraded(sqlite, [])
    event = monitor.evaluate(NOW).events[0]
    assert event.text.partition(" Next: ")[0] in of_kind(monitor, "message")[0]
    assert of_kind(monitor, "message", "note") == ["Not delivered, as no channel is set."]


@pytest.mark.parametrize(
    ("status", "outcomes"),
    [(503, ["has not been delivered yet", "was delivered"]), (400, ["was not delivered, and is not tried again"])],
)
def test_it_says_what_became_of_a_message_and_not_each_retry(sqlite, hook, status, outcomes):
    monitor = degraded(sqlite, hook.url)
    for hours, hook.status in enumerate([status, status, status, 200]):
        monitor.evaluate(NOW + timedelta(hours=hours))
    assert all(outcome in text for outcome, text in zip(outcomes, of_kind(monitor, "delivery"), strict=True))
    assert SECRET not in monitor.log().to_csv()


def test_routine_batches_and_passes_add_nothing(tmp_path, sqlite):
    source = f"sqlite:///{tmp_path}/source.db"
    pushed = Monitor("pushed", database=sqlite, labels={"keep": "1d", "wait": "1d"})
    pulled = Monitor("pulled", database=sqlite, source={"url": source, "table": "scores"})
    for day in range(1, 6):
        rows = scored(1, start=f"2026-01-0{day}", seed=day, ids=True)
        pushed.ingest(rows, f"day {day}", replace=True)
        for half in (rows[:50], rows[50:]):
            half.drop(columns="id").to_sql("scores", source, if_exists="append")
            for monitor in (pushed, pulled):
                monitor.evaluate(f"2026-01-0{day + 1}")
    assert [monitor.log()["kind"].tolist() for monitor in (pushed, pulled)] == [["state"], ["state"]]


def test_each_command_that_changes_the_record_says_who_and_why(tmp_path):
    scored(ids=True).to_csv(tmp_path / "a.csv", index=False)
    monitor = Monitor("m", database=f"sqlite:///{tmp_path}/rocmonitor.db")
    monitor.ingest(scored(seed=1, ids=True), "a")
    commands = {
        "replace": ["ingest", "m", "a.csv", "--batch", "a", "--replace"],
        "silence": ["silence", "m", "--until", "2999-01-01"],
        "accept": ["accept", "m"],
        "prune": ["prune", "m"],
        "retract": ["retract", "m", "a"],
        "rename": ["rename", "m", "n"],
    }
    for kind, words in commands.items():
        assert run(*words, "--by", "risk team", "--note", f"=why {kind}", cwd=tmp_path).returncode == 0
    lines = run("log", "n", "--format", "csv", cwd=tmp_path).stdout.splitlines()
    assert [line.split(",")[1:4] for line in lines[1:]] == [[kind, "risk team", f"'=why {kind}"] for kind in commands]
    assert "By risk team: =why prune" in run("log", "n", cwd=tmp_path).stdout


def test_a_change_of_settings_is_logged_without_its_secrets(sqlite, hook):
    monitor = Monitor("m", database=sqlite, threshold=0.5)
    monitor.ingest(scored())
    monitor.evaluate(NOW)
    secrets = {"notify": hook.url, "source": {"url": f"sqlite:///{SECRET}/none.db", "table": "scores"}}
    for _ in range(2):
        Monitor("m", database=sqlite, threshold=0.6, alerts={"min_auc": 0.6}, **secrets).evaluate(NOW)
    assert sorted(of_kind(monitor, "settings")) == [
        "alerts.min_auc changed from its default to 0.6. threshold changed from 0.5 to 0.6.",
        "notify has changed. Channels added: 1, removed: 0, in use: 1.",
    ]


def test_a_deed_and_its_entry_are_stored_together_or_not_at_all(database, monkeypatch):
    monitor = Monitor("m", database=database)
    monitor.ingest(scored(), "a")
    with pytest.raises(RocMonitorError):
        monitor.retract("b")
    assert monitor.log().empty
    monkeypatch.setattr(logbook, "add", lambda *_: 1 / 0)
    for deed in (lambda: monitor.retract("a"), lambda: monitor.silence("2999-01-01")):
        with pytest.raises(ZeroDivisionError):
            deed()
    assert (len(monitor.batches()), monitor.status().silenced) == (1, {})


def test_only_delete_removes_entries(sqlite):
    old, emptied = Monitor("old", database=sqlite), Monitor("new", database=sqlite)
    for monitor in (old, emptied):
        monitor.ingest(scored(), "a")
        monitor.retract("a", by=monitor.name)
    fleet.rename_monitor(old.deployment, "old", "new")
    assert of_kind(emptied, "retract", "by") == ["old", "new"]
    fleet.delete_monitor(old.deployment, "new")
    assert emptied.log().empty
