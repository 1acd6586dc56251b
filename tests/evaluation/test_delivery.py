import logging
import shutil
import socket
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pandas as pd
import pytest
from support import eventually, run
from support.channels import NOW, SECRET, Alertmanager, MailServer, degraded, free_port, trickling

from rocmonitor import Monitor
from rocmonitor.alerts import channels
from rocmonitor.alerts.messages import Message
from rocmonitor.evaluation import delivery
from rocmonitor.scheduler import evaluate_each
from rocmonitor.store import outbox

UTC_NOW = NOW.replace(tzinfo=UTC)


def clock_ahead_by(lead):
    class Clock(datetime):
        @classmethod
        def now(cls, zone=None):
            return datetime.now(zone) + lead

    return Clock


def test_a_webhook_that_is_down_at_first_gets_the_incident_exactly_once(database, hook):
    monitor, hook.status = degraded(database, [hook.url]), 503
    monitor.evaluate(NOW)
    monitor.evaluate(NOW)
    assert hook.calls == 1
    assert (monitor.status().undelivered, monitor.status().delivery_errors) == (
        1,
        ("notify entry 1 (http): the answer was HTTP 503",),
    )
    hook.status = 200
    for minutes in (1, 2, 90):
        monitor.evaluate(NOW + timedelta(minutes=minutes))
    (body,) = hook.bodies
    assert [body[key] for key in ("monitor", "segment", "rule", "state")] == ["fraud", "all", "auc_drop", "firing"]
    assert body["figures"]["auc"] == pytest.approx(0.7, abs=0.05)
    assert monitor.status().undelivered == 0


def test_retries_back_off_to_an_hour_and_keep_their_order(sqlite, hook):
    monitor, hook.status = degraded(sqlite, [hook.url]), 500
    for hour in range(14):
        monitor.evaluate(NOW + timedelta(hours=hour))
    monitor.evaluate(NOW + timedelta(hours=13, minutes=59))
    assert hook.calls == 14
    monitor.retract("bad")
    hook.status = 200
    monitor.evaluate(NOW + timedelta(hours=14))
    assert [body["state"] for body in hook.bodies] == ["firing", "resolved"]


@pytest.mark.parametrize("status", [400, 413, 422])
def test_a_message_that_is_refused_for_good_is_set_aside_and_shown_for_a_week(sqlite, hook, status):
    monitor = degraded(sqlite, [hook.url])
    hook.judge = lambda body: status if body["state"] == "firing" else 200
    monitor.evaluate(NOW)
    monitor.retract("bad")
    for days in (0, 7):
        monitor.evaluate(NOW + timedelta(days=days))
        (error,) = monitor.status().delivery_errors
        assert f'HTTP {status}, so the message "fraud: auc_drop firing' in error
    assert (hook.calls, [body["state"] for body in hook.bodies]) == (2, ["resolved"])
    monitor.evaluate(NOW + timedelta(days=8))
    assert monitor.status().undelivered == 0


@pytest.mark.parametrize("scheme", ["http", "json"])
def test_a_message_that_keeps_failing_for_no_stated_reason_blocks_no_later_one(sqlite, hook, scheme):
    monitor = degraded(sqlite, [f"{scheme}://127.0.0.1:{hook.server_port}"])
    hook.judge = lambda body: 500 if "firing" in body["title"] else 200
    for minutes in (0, 1):
        monitor.evaluate(NOW + timedelta(minutes=minutes))
    monitor.retract("bad")
    monitor.evaluate(NOW + timedelta(minutes=2))
    assert ["resolved" in body["title"] for body in hook.bodies] == [True]
    assert "was set aside" in monitor.status().delivery_errors[0]


@pytest.mark.parametrize("status", [401, 404, 429, 500, 503])
def test_nothing_is_set_aside_while_a_channel_takes_no_message(sqlite, hook, status):
    monitor, hook.status = degraded(sqlite, [hook.url]), status
    monitor.evaluate(NOW)
    monitor.retract("bad")
    for hours in range(1, 5):
        monitor.evaluate(NOW + timedelta(hours=hours))
    hook.status = 200
    monitor.evaluate(NOW + timedelta(hours=5))
    assert [body["state"] for body in hook.bodies] == ["firing", "resolved"]


@pytest.mark.parametrize("was_overtaken", [False, True])
def test_a_mended_url_gets_what_was_set_aside_unless_that_is_out_of_date(sqlite, hook, was_overtaken):
    monitor, hook.status = degraded(sqlite, [hook.url]), 400
    monitor.evaluate(NOW)
    hook.status = 200
    if was_overtaken:
        monitor.retract("bad")
        monitor.evaluate(NOW)
    Monitor("fraud", database=sqlite, segments=["channel"], notify=[hook.url + "/mended"]).evaluate(NOW)
    assert [body["state"] for body in hook.bodies] == ["resolved" if was_overtaken else "firing"]


@pytest.mark.parametrize("scheme", ["http", "alertmanager", "json"])
def test_a_channel_that_trickles_its_answer_does_not_keep_the_process_alive(sqlite, scheme):
    degraded(sqlite, [])
    with trickling() as port:
        script = f"""
from rocmonitor import Monitor
from rocmonitor.alerts import channels
channels.DEADLINE_SECONDS = 1
Monitor("fraud", database="{sqlite}", segments=["channel"], notify=["{scheme}://127.0.0.1:{port}"]).evaluate("{NOW}")
"""
        subprocess.run([sys.executable, "-c", script], check=True, timeout=30)
    assert "no answer in 1 seconds" in Monitor("fraud", database=sqlite).status().delivery_errors[0]


def test_a_redirect_is_not_a_delivery(sqlite, hook):
    monitor, hook.status = degraded(sqlite, [hook.url]), 302
    monitor.evaluate(NOW)
    assert monitor.status().undelivered == 1


def test_a_channel_that_hangs_costs_one_time_out_and_holds_up_no_other(tmp_path, sqlite, hook, monkeypatch):
    monkeypatch.setattr(channels, "DEADLINE_SECONDS", 1)
    monkeypatch.setattr(delivery, "STALLED_SECONDS", 0.5)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        notify = [f"http://127.0.0.1:{silent.getsockname()[1]}", hook.url]
        monitors = [degraded(sqlite, notify, name) for name in ("a", "b")]
        config = tmp_path / "c.toml"
        config.write_text(f"database = '{sqlite}'\nnotify = {notify}\n[monitors.a]\n[monitors.b]")
        list(evaluate_each(Monitor.open("a", config).deployment, ["a", "b"], NOW.isoformat()))
        silent.setblocking(False)
        silent.accept()[0].close()
        with pytest.raises(BlockingIOError):
            silent.accept()
    assert sorted(body["monitor"] for body in hook.bodies) == ["a", "b"]
    assert all("no answer" in monitor.status().delivery_errors[0] for monitor in monitors)


def test_what_waited_for_a_mistyped_url_goes_to_the_mended_one(sqlite, hook):
    degraded(sqlite, [f"http://127.0.0.1:{free_port()}", hook.url]).evaluate(NOW)
    mended = Monitor("fraud", database=sqlite, notify=[hook.url + "/mended", hook.url])
    mended.evaluate(NOW)
    assert len(hook.bodies) == 2
    assert hook.bodies[0]["id"] == hook.bodies[1]["id"]
    assert mended.status().undelivered == 0


def test_a_silence_holds_the_message_until_it_ends(sqlite, hook):
    monitor = degraded(sqlite, [hook.url])
    monitor.silence(NOW + timedelta(hours=2))
    monitor.evaluate(NOW)
    assert (hook.bodies, monitor.status(NOW).state, list(monitor.status(NOW).silenced)) == ([], "firing", ["all"])
    monitor.evaluate(NOW + timedelta(hours=2))
    assert len(hook.bodies) == 1


def test_no_url_reaches_a_log_a_table_or_the_status(sqlite, hook, caplog):
    hook.status, port = 500, hook.server_port
    notify = [hook.url, f"json://user:{SECRET}@127.0.0.1:{port}/{SECRET}", f"nonsense://{SECRET}", f"http://[{SECRET}"]
    monitor = degraded(sqlite, [*notify, SECRET, f"http://127.0.0.1:{free_port()}/{SECRET}"])
    with caplog.at_level(logging.DEBUG):
        monitor.evaluate(NOW)
    assert monitor.status().undelivered == 6
    stored = b"".join(path.read_bytes() for path in Path(sqlite.removeprefix("sqlite:///")).parent.iterdir())
    assert SECRET not in caplog.text + repr(monitor.status()) + repr(monitor.deployment)
    assert SECRET.encode() not in stored


def test_names_ping_nobody(sqlite, hook):
    hostile = "<!channel> @everyone <@U1> <at id=all> [x](http://y)"
    degraded(sqlite, [hook.url, f"json://127.0.0.1:{hook.server_port}"], "@here", hostile).evaluate(NOW)
    assert len(hook.bodies) == 2
    for body in hook.bodies:
        shown = body["title"] + body.get("text", body.get("message"))
        assert not any(ping in shown for ping in ("<!channel", "@everyone", "@here", "<@U1", "<at ", "](http"))
        assert hostile in shown.replace("\N{ZERO WIDTH SPACE}", "")


@pytest.fixture
def post_office(monkeypatch):
    monkeypatch.setattr("apprise.plugins.email.NotifyEmail.request_rate_per_sec", 0)
    with MailServer() as server:
        yield server


@pytest.mark.parametrize("recipients", ["to={0},{1}", "to={1},{0}", "to={0}&cc={1}", "to={1}&bcc={0}"])
def test_a_dead_address_brings_the_others_no_second_mail(sqlite, post_office, recipients):
    url = post_office.url + "&" + recipients.format("oncall@example.com", "gone@example.com")
    post_office.dead = {"gone@example.com"}
    degraded(sqlite, [url])
    for hours in range(3):
        monitor = Monitor("fraud", database=sqlite, notify=[url])  # anew, as from cron
        monitor.evaluate(NOW + timedelta(hours=hours))
    assert "some of its recipients" in monitor.status().delivery_errors[0]
    post_office.dead = set()
    monitor.evaluate(NOW + timedelta(hours=3))
    assert [len(mails) for mails in post_office.mails.values()] == [1, 1]
    assert monitor.status().undelivered == 0


def test_a_dead_address_holds_up_no_later_mail_and_taking_it_out_repeats_none(sqlite, post_office):
    url, post_office.dead = post_office.url + "&to=oncall@example.com", {"gone@example.com"}
    monitor = degraded(sqlite, [url + ",gone@example.com"])
    keys = [channel.key for channel in monitor.deployment.channels]
    with monitor.deployment.store.write() as connection:
        for number in range(8):
            outbox.enqueue(connection, "fraud", keys, Message(str(number), "fraud", str(number), "…", ()), UTC_NOW)
    monitor.evaluate(NOW)
    subjects = [mail["Subject"] for mail in post_office.mails["oncall@example.com"]]
    assert (subjects[:8], len(subjects)) == (list("01234567"), 9)
    mended = Monitor("fraud", database=sqlite, notify=[url])
    mended.evaluate(NOW)
    assert (len(post_office.mails["oncall@example.com"]), mended.status().undelivered) == (9, 0)


def test_a_dead_address_is_given_up_after_four_days(sqlite, post_office):
    post_office.dead = {"gone@example.com"}
    monitor = degraded(sqlite, [post_office.url + "&to=oncall@example.com,gone@example.com"])
    monitor.evaluate(NOW)
    monitor.evaluate(NOW + timedelta(days=5))
    assert "was set aside" in monitor.status().delivery_errors[0]


def test_no_monitor_calls_a_channel_before_the_time_that_it_asked_for(database, hook):
    first, second = (degraded(database, [hook.url], name) for name in ("a", "b"))
    hook.status, hook.headers = 429, {"Retry-After": "600"}
    first.evaluate(NOW)
    hook.status = 200
    for monitor in (first, second):
        monitor.evaluate(NOW + timedelta(minutes=1))
    assert hook.calls == 1
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delivery, "datetime", clock_ahead_by(timedelta(seconds=601)))
        for monitor in (first, second):
            monitor.evaluate(NOW + timedelta(minutes=11))
    assert [body["monitor"] for body in hook.bodies] == ["a", "b"]


def test_mail_arrives_through_apprise(sqlite, post_office):
    degraded(sqlite, [post_office.url + "&to=oncall@example.com"], channel="<b>x</b>").evaluate(NOW)
    (mail,) = post_office.mails["oncall@example.com"]
    assert mail["Subject"].startswith("fraud: auc_drop firing")
    assert "AUC fell to" in mail.get_body().get_content()
    assert mail.get_body().get_content_type() == "text/plain" or "&lt;b&gt;" in mail.get_body().get_content()


@pytest.fixture
def alertmanager(tmp_path, require):
    program = shutil.which("prometheus-alertmanager") or shutil.which("alertmanager")
    require(program, "Alertmanager is not installed")
    return Alertmanager(program, tmp_path)


@pytest.mark.parametrize("lead", [timedelta(seconds=0.5), timedelta(hours=2), timedelta(hours=-2)], ids=str)
def test_alertmanager_ends_an_alert_whatever_our_clock_says(sqlite, alertmanager, monkeypatch, lead):
    monkeypatch.setattr(channels, "datetime", clock_ahead_by(lead))
    monitor = degraded(sqlite, [f"alertmanager://127.0.0.1:{alertmanager.port}"])
    with alertmanager:
        monitor.evaluate(NOW)
        assert alertmanager.alerts()
        monitor.retract("bad")
        monitor.evaluate(NOW)
        assert alertmanager.alerts() == []


def test_alertmanager_follows_a_rename_and_a_delete(sqlite, tmp_path, alertmanager):
    notify, config = [f"alertmanager://127.0.0.1:{alertmanager.port}"], tmp_path / "rocmonitor.toml"
    config.write_text(f"database = '{sqlite}'\nnotify = {notify}\n[monitors.fraud]\nsegments = ['channel']")
    with alertmanager:
        degraded(sqlite, notify).evaluate(NOW)
        assert run("rename", "fraud", "cards", cwd=tmp_path).returncode == 0
        Monitor.open("cards", config).evaluate(NOW)
        assert {alert["labels"]["monitor"] for alert in alertmanager.alerts()} == {"cards"}
        assert run("delete", "cards", "--yes", cwd=tmp_path).returncode == 0
        assert alertmanager.alerts() == []


def test_a_real_alertmanager_holds_the_alert_through_a_restart_until_it_resolves(sqlite, alertmanager):
    server = alertmanager
    monitor = degraded(sqlite, [f"alertmanager://127.0.0.1:{server.port}"])
    wanted = {"alertname": "rocmonitor_auc_drop", "monitor": "fraud", "segment": "all", "rule": "auc_drop"}
    for _ in range(2):
        with server:
            monitor.evaluate(NOW)
            (alert,) = (alert for alert in server.alerts() if alert["labels"] == wanted)
            assert "AUC fell" in alert["annotations"]["summary"]
            assert pd.Timestamp(alert["startsAt"]) == monitor.alerts()["started_at"][0]
    with server:
        monitor.evaluate(NOW)
        monitor.retract("bad")
        monitor.evaluate(NOW)
        eventually(lambda: server.alerts() == [], seconds=10)


def test_the_test_message_says_which_channel_failed(tmp_path, hook):
    (tmp_path / "rocmonitor.toml").write_text(f"notify = ['{hook.url}', 'http://127.0.0.1:{free_port()}/{SECRET}']")
    result = run("test-message", cwd=tmp_path)
    assert (result.returncode, hook.bodies[0]["rule"]) == (1, "test")
    assert "Delivered to notify entry 1" in result.stderr
    assert "not delivered to notify entry 2" in result.stderr
    assert SECRET not in result.stderr
