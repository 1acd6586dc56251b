"""Services that have fixed addresses, played by a server on loopback."""

import json
from urllib.parse import urlsplit

import pytest
import requests
from support.channels import NOW, degraded

from rocmonitor.alerts import channels
from rocmonitor.errors import ConfigError

PAGERDUTY = "pagerduty://routingkey@apikey"
FEISHU_REFUSAL, REFUSAL = {"code": 19002, "msg": "params error"}, {"errcode": 40008, "errmsg": "invalid message type"}
ROBOTS = [
    ("https://open.feishu.cn/open-apis/bot/v2/hook/ab12-cd34", "msg_type", FEISHU_REFUSAL),
    ("https://open.larksuite.com/open-apis/bot/v2/hook/ab12-cd34", "msg_type", FEISHU_REFUSAL),
    ("https://oapi.dingtalk.com/robot/send?access_token=ab12cd34", "msgtype", REFUSAL),
    ("https://qyapi.weixin.qq.com/cgi-bin/webhook/send?key=ab12-cd34", "msgtype", REFUSAL),
]


@pytest.fixture
def service(hook, monkeypatch):
    """The hook, to which every HTTP request now goes, whatever host it names."""
    send = requests.Session.request

    def send_to_hook(session, method, url, **options):
        local = urlsplit(url)._replace(scheme="http", netloc=f"127.0.0.1:{hook.server_port}")
        return send(session, method, local.geturl(), **options)

    monkeypatch.setattr(requests.Session, "request", send_to_hook)
    return hook


def message(text="Something fell."):
    body = channels.test_body(NOW.astimezone())
    firing = {"rule": "auc_drop", "state": "firing", "text": text}
    return {**body, **firing, "events": [{**body["events"][0], **firing}]}


def test_pagerduty_closes_each_alert_that_it_opened(sqlite, service):
    monitor = degraded(sqlite, [PAGERDUTY])
    monitor.evaluate(NOW)
    opened = [body["dedup_key"] for body in service.bodies if body["event_action"] == "trigger"]
    assert len(set(opened)) == len(service.bodies) == len(monitor.alerts()) > 0
    assert service.bodies[0]["payload"]["summary"].startswith("fraud: AUC")
    service.bodies.clear()
    monitor.retract("bad")
    monitor.evaluate(NOW)
    assert sorted((body["event_action"], body["dedup_key"]) for body in service.bodies) == [
        ("resolve", key) for key in sorted(opened)
    ]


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
