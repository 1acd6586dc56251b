"""Services that have fixed addresses, played by a server on loopback."""

import json
from datetime import timedelta
from urllib.parse import urlsplit

import pytest
from support import scored
from support.channels import NOW, PAGERDUTY, degraded

from rocmonitor import Monitor
from rocmonitor.alerts import channels
from rocmonitor.deployment import fleet
from rocmonitor.errors import ConfigError

FEISHU_REFUSAL, REFUSAL = {"code": 19002, "msg": "params error"}, {"errcode": 40008, "errmsg": "invalid message type"}
ROBOTS = [
    ("https://open.feishu.cn/open-apis/bot/v2/hook/ab12-cd34", "msg_type", FEISHU_REFUSAL),
    ("https://open.larksuite.com/open-apis/bot/v2/hook/ab12-cd34", "msg_type", FEISHU_REFUSAL),
    ("https://oapi.dingtalk.com/robot/send?access_token=ab12cd34", "msgtype", REFUSAL),
    ("https://qyapi.weixin.qq.com/cgi-bin/webhook/send?key=ab12-cd34", "msgtype", REFUSAL),
]


def message(text="Something fell."):
    body = channels.test_body(NOW.astimezone())
    firing = {"rule": "auc_drop", "state": "firing", "text": text}
    return {**body, **firing, "events": [{**body["events"][0], **firing}]}


def with_a_notice(database):
    """A monitor whose first message has a trouble and a notice that was asked for, which are two alerts of a pager."""
    monitor = Monitor("fraud", database=database, notify=[PAGERDUTY], alerts={"tell": ["score_shift"]})
    monitor.ingest(scored(10, 300, start="2025-12-01", auc=0.9), reference=True)
    monitor.ingest(scored(3, 600, auc=0.7, seed=1).eval("score = score ** 0.2"))
    return monitor


def test_one_trouble_is_one_alert_of_pagerduty_which_closes_when_it_is_over(sqlite, service):
    monitor = degraded(sqlite, [PAGERDUTY])
    monitor.evaluate(NOW)
    opened = [body["dedup_key"] for body in service.bodies if body["event_action"] == "trigger"]
    assert len(opened) == len(service.bodies) == 1 < len(monitor.alerts())
    assert service.bodies[0]["payload"]["summary"].startswith("fraud: AUC")
    service.bodies.clear()
    monitor.retract("bad")
    monitor.evaluate(NOW)
    assert sorted((body["event_action"], body["dedup_key"]) for body in service.bodies) == [
        ("resolve", key) for key in sorted(opened)
    ]


def test_under_a_rate_limit_pagerduty_gets_each_event_once(database, service):
    monitor = with_a_notice(database)
    service.judge = lambda _: 200 if service.calls % 2 else 429
    for minutes in range(6):
        again = Monitor("fraud", database=database, notify=[PAGERDUTY], alerts={"tell": ["score_shift"]})
        again.evaluate(NOW + timedelta(minutes=minutes))
    assert len({body["dedup_key"] for body in service.bodies}) == len(service.bodies) == 2
    assert monitor.status().undelivered == 0


def test_an_event_that_pagerduty_refuses_holds_up_no_other(sqlite, service):
    monitor, service.judge = with_a_notice(sqlite), lambda _: 400 if service.calls == 1 else 200
    monitor.evaluate(NOW)
    assert len(service.bodies) == 1
    assert "was set aside" in monitor.status().delivery_errors[0]


@pytest.mark.parametrize("url", [PAGERDUTY, "gchat://space/key/token"])
def test_calls_in_a_row_keep_to_the_rate_of_the_service(service, monkeypatch, url):
    pauses = []
    monkeypatch.setattr(channels, "PAGERDUTY_SECONDS_APART", 600, raising=False)
    monkeypatch.setattr("apprise.plugins.base.NotifyBase.request_rate_per_sec", 600)
    monkeypatch.setattr("time.sleep", pauses.append)
    channel = channels.open_channel(url, 1)
    for _ in range(2):
        channel.send(message())
    assert sum(pauses) == pytest.approx(600, rel=0.1)


def test_pagerduty_is_sent_what_apprise_would_send(service):
    import apprise

    url = PAGERDUTY + "/db/api?group=risk&class=model&severity=warning&click=https://example.org/x&+team=fraud&image=no"
    channels.open_channel(url, 1).send(message())
    apprise.Apprise(url, asset=apprise.AppriseAsset(app_id="rocmonitor")).notify("test: Something fell.")
    ours, theirs = service.bodies
    assert ours == theirs | {"dedup_key": ours["dedup_key"]}
    assert service.paths[0] == service.paths[1]


def test_pagerduty_keeps_no_alert_open_after_a_rename_and_a_delete(sqlite, service):
    monitor = degraded(sqlite, [PAGERDUTY])
    monitor.evaluate(NOW)
    fleet.rename_monitor(monitor.deployment, "fraud", "cards")
    Monitor("cards", database=sqlite, notify=[PAGERDUTY]).evaluate(NOW)
    last = {body["dedup_key"]: body for body in service.bodies}.values()
    assert [body["payload"]["summary"][:6] for body in last if "payload" in body] == ["cards:"]
    fleet.delete_monitor(monitor.deployment, "cards")
    assert set({body["dedup_key"]: body["event_action"] for body in service.bodies}.values()) == {"resolve"}


@pytest.mark.parametrize(
    "url",
    [
        "https://prod-1.westus.logic.azure.com:443/workflows/ab12/triggers/manual/paths/invoke?api-version=1&sig=cd34",
        "https://x.y.environment.api.powerplatform.com/powerautomate/automations/direct/workflows/ab12/triggers/manual"
        "/paths/invoke?api-version=1&sig=cd34",
    ],
)
def test_a_teams_workflow_gets_a_card_unless_it_is_named_as_a_plain_webhook(service, url):
    channels.open_channel(url, 1).send(message())
    channels.open_channel(url.replace("https", "webhooks"), 1).send(message())
    (card,) = service.bodies[0]["attachments"]
    assert card["contentType"] == "application/vnd.microsoft.card.adaptive"
    assert "Something fell" in json.dumps(card)
    assert service.bodies[1]["rule"] == "auc_drop"
    assert urlsplit(service.paths[0]).path == urlsplit(url).path
    assert "sig=cd34" in service.paths[0]


def test_google_chat_gets_no_field_that_it_does_not_know(service):
    channels.open_channel("https://chat.googleapis.com/v1/spaces/AB12/messages?key=k&token=t", 1).send(message())
    assert list(service.bodies[0]) == ["text"]
    assert "Something fell" in service.bodies[0]["text"]


def test_a_split_message_goes_on_at_the_piece_that_failed(service, monkeypatch):
    monkeypatch.setattr("apprise.plugins.base.NotifyBase.request_rate_per_sec", 0)
    service.judge, service.answer = lambda _: 503 if service.calls == 2 else 200, {"errcode": 0}
    body, progress = message(" ".join(f"w{number}" for number in range(1000))), channels.Progress()
    outcomes = [
        channels.attempt(channels.open_channel("wecombot://ab?overflow=split", 1), body, progress) for _ in "12"
    ]
    assert [outcome is None for outcome in outcomes] == [False, True]
    words = " ".join(body["text"]["content"] for body in service.bodies).split()
    assert sorted(word for word in words if word[0] == "w") == sorted(body["text"].split())


def test_a_test_message_opens_an_alert_in_pagerduty_and_closes_it(service):
    channels.open_channel(PAGERDUTY, 1).send(channels.test_body(NOW.astimezone()))
    assert [body["event_action"] for body in service.bodies] == ["trigger", "resolve"]
    assert len({body["dedup_key"] for body in service.bodies}) == 1


@pytest.mark.parametrize(
    ("url", "size", "limit"),
    [
        (PAGERDUTY, lambda body: len(body["payload"]["summary"]), 1024),
        ("wecombot://ab12", lambda body: len(body["text"]["content"].encode()), 2048),
        ("https://chat.example/hook", lambda body: len(body["text"]), 4096),
    ],
    ids=["PagerDuty", "WeCom", "webhook"],
)
def test_a_long_message_is_cut_to_fit(service, url, size, limit):
    channels.open_channel(url, 1).send(message("下降 " * 3000))
    (body,) = service.bodies
    assert 0.9 * limit < size(body) <= limit


@pytest.mark.parametrize(("url", "required_key", "refusal"), ROBOTS)
def test_a_chat_robot_gets_its_own_format_and_its_refusal_is_no_delivery(service, url, required_key, refusal):
    channel, service.answer = channels.open_channel(url, 1), {"code": 0, "errcode": 0}
    assert channels.attempt(channel, message()) is None
    assert required_key in service.bodies[0]
    assert "Something fell." in json.dumps(service.bodies[0])
    assert url.endswith(service.paths[0].rstrip("/"))
    service.answer = refusal
    assert "refused" in channels.attempt(channel, message()).text


def test_a_chat_robot_on_another_host_is_refused_with_the_url_to_use(closed_port):
    with pytest.raises(ConfigError, match="dingtalk://TOKEN"):
        channels.open_channel(f"http://127.0.0.1:{closed_port}/robot/send?access_token=ab12", 1).check()
