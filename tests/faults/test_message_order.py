"""What people hear last is what holds, and they hear it once."""

import json
import shutil
import sqlite3
import threading
from contextlib import closing, suppress
from datetime import timedelta
from pathlib import Path

from support.channels import NOW, Alertmanager, degraded

from rocmonitor import Monitor
from rocmonitor.alerts import channels
from rocmonitor.evaluation import delivery
from rocmonitor.store import monitors
from rocmonitor.store.lease import StoppedError


def test_a_mended_url_hears_firing_before_resolved(sqlite, hook, closed_port):
    degraded(sqlite, [f"http://127.0.0.1:{closed_port}"]).evaluate(NOW)
    mended = Monitor("fraud", database=sqlite, notify=[hook.url])
    mended.retract("bad")
    mended.evaluate(NOW)
    assert [body["state"] for body in hook.bodies] == ["firing", "resolved"]


def test_two_urls_that_are_mended_in_turn_hear_it_once_each(sqlite, hook, closed_port):
    wrong = [f"http://127.0.0.1:{closed_port}/{name}" for name in "ab"]
    degraded(sqlite, wrong).evaluate(NOW)
    for notify in ([hook.url, wrong[1]], [hook.url, hook.url + "/b"]):
        Monitor("fraud", database=sqlite, notify=notify).evaluate(NOW)
    assert len(hook.bodies) == 2


def test_a_stop_during_a_delivery_does_not_repeat_it(sqlite, hook, monkeypatch):
    monitor, stop = degraded(sqlite, [hook.url]), threading.Event()
    monkeypatch.setattr(delivery, "attempt", lambda *message: channels.attempt(*message) or stop.set())
    with suppress(StoppedError):
        monitor.evaluate_with(delivery.Sender(monitor.deployment), NOW, stop)
    monitor.evaluate(NOW + timedelta(minutes=1))
    assert len(hook.bodies) == 1


def test_a_pass_without_channels_does_not_use_up_an_alert(sqlite, hook):
    scheduled = degraded(sqlite, [hook.url])
    scheduled.evaluate(NOW - timedelta(days=3))
    Monitor("fraud", database=sqlite, segments=["channel"]).evaluate(NOW)  # as from a notebook
    scheduled.evaluate(NOW)
    assert [body["state"] for body in hook.bodies] == ["firing"]


def test_who_is_told_outlasts_the_upgrade_from_the_first_release(sqlite):
    with closing(sqlite3.connect(sqlite.removeprefix("sqlite:///"))) as database:
        database.executescript((Path(__file__).parents[1] / "store" / "0001.sql").read_text(encoding="utf-8"))
        (memory,) = database.execute("SELECT alert_memory FROM rocmonitor_monitors").fetchone()
    with Monitor("fraud", database=sqlite).deployment.store.read() as connection:
        assert monitors.find(connection, "fraud").channels == json.loads(memory)["channels"] != []


def test_alertmanager_keeps_an_incident_that_begins_as_the_last_one_ends(tmp_path, require):
    program = shutil.which("prometheus-alertmanager") or shutil.which("alertmanager")
    require(program, "Alertmanager is not installed")
    body, server = channels.test_body(NOW.astimezone()), Alertmanager(program, tmp_path)
    (ended,) = body["events"]
    began = {**ended, "state": "firing", "started_at": (NOW + timedelta(days=1)).astimezone().isoformat()}
    with server:
        channels.open_channel(f"alertmanager://127.0.0.1:{server.port}", 1).send({**body, "events": [began, ended]})
        assert len(server.alerts()) == 1
