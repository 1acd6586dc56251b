"""Where messages go. A channel's URL is a secret: it reaches no error, log or table."""

import hashlib
import logging
import re
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime, timedelta
from enum import Enum, auto
from functools import partial
from typing import Any, ClassVar, NamedTuple
from urllib.parse import urlsplit

from rocmonitor.errors import ConfigError, DeadlineError, RocMonitorError, needs_extra, within_deadline

DEADLINE_SECONDS = 20  # for a whole call, which for e-mail is a dozen exchanges
LONGEST_TEXT = 4000  # of a webhook: Google Chat takes 4,096 characters
# Alertmanager ends an alert that is not renewed. We renew at each pass and resolve it ourselves, so a long term
# does no harm, and lets passes be as rare as weekly.
ALERTMANAGER_TERM = timedelta(days=8)
# What chat services read as a mention or a link: @here, <!channel>, <@U1>, <at …>, <https://…|x> and [x](…).
MARKUP = re.compile(r"(@(?=\w)|<(?=[!@#]|at\b|\w+:)|](?=\())")
# These robots refuse a plain webhook's body with HTTP 200 and an error code, which Apprise knows how to read.
CHAT_ROBOTS = {
    "feishu": r"https?://open\.feishu\.cn/open-apis/bot/v2/hook/([\w-]+)",
    "lark": r"https?://open\.larksuite\.com/open-apis/bot/v2/hook/([\w-]+)",
    "dingtalk": r"https?://oapi\.dingtalk\.com/robot/send/?\?(?:.*&)?access_token=([\w-]+)",
    "wecombot": r"https?://qyapi\.weixin\.qq\.com/cgi-bin/webhook/send/?\?(?:.*&)?key=([\w-]+)",
}
CHAT_ROBOT_PATH = re.compile(r"/open-apis/bot/v2/hook/|/robot/send/?\?access_token=|/cgi-bin/webhook/send/?\?key=")

Body = dict[str, Any]

_is_sending = ContextVar("is_sending", default=False)


class Blame(Enum):
    """What a failure to deliver lies with."""

    CHANNEL = auto()  # it is down or its URL is wrong, so every message would fail
    MESSAGE = auto()  # this one will never be taken
    UNKNOWN = auto()


class Failure(NamedTuple):
    """Why a message was not delivered. The text names the channel by its place in `notify`."""

    text: str
    blame: Blame

    def __str__(self) -> str:
        return self.text


class DeliveryError(RocMonitorError):
    """A channel did not take a message."""

    def __init__(self, reason: str, blame: Blame) -> None:
        super().__init__(reason)
        self.blame = blame


def as_plain_text(text: str) -> str:
    """The text with its chat markup disarmed. It looks the same, but pings nobody."""
    return MARKUP.sub("\\1\N{ZERO WIDTH SPACE}", text)


@contextmanager
def _hiding_urls() -> Iterator[None]:
    """Drop what the HTTP and Apprise libraries log in this thread, as it holds the URLs that they call."""
    token = _is_sending.set(True)
    try:
        yield
    finally:
        _is_sending.reset(token)


class Channel(ABC):
    """One entry of `notify`.

    Args:
        url: The entry.
        position: Its place in the list, from 1, by which messages name it.
    """

    needs_renewal: ClassVar[bool] = False  # whether each pass must repeat what is still firing

    def __init__(self, url: str, position: int) -> None:
        self._url = url
        self.key = hashlib.sha256(url.encode()).hexdigest()[:32]
        scheme = re.match(r"([a-z0-9+]{2,20})://", url)
        self.name = f"notify entry {position}" + (f" ({scheme[1]})" if scheme else "")

    def check(self) -> None:
        """Raise `ConfigError` for a URL that can never work, without sending anything."""
        try:
            parts = urlsplit(self._url)
            if not parts.hostname or parts.port == 0:
                raise ValueError
        except ValueError:
            raise ConfigError(f"{self.name} needs a host and a valid port, as in https://host:8443/path.") from None

    def send(self, body: Body) -> None:
        """Deliver a message, given as the body of a webhook.

        Raises:
            ConfigError: The URL can never work.
            DeadlineError: A call took over `DEADLINE_SECONDS`.
            DeliveryError: The service could not be reached, or refused the message.
        """
        self.check()
        for part in self._parts(body):
            within_deadline(DEADLINE_SECONDS, partial(_hiding_urls()(self._send), part))

    def _parts(self, body: Body) -> list[Body]:
        """What to send, one call for each."""
        return [body]

    @abstractmethod
    def _send(self, body: Body) -> None: ...


class Webhook(Channel):
    """An http(s) URL that takes the message as JSON. Chat services show its `text`."""

    def check(self) -> None:
        """Also refuse a chat robot on a host that Apprise cannot reach, whose refusals would pass for deliveries."""
        super().check()
        if CHAT_ROBOT_PATH.search(self._url):
            raise ConfigError(
                f"{self.name} is the URL of a chat robot, which takes no plain webhook. "
                "Write it as feishu://TOKEN, lark://TOKEN, dingtalk://TOKEN or wecombot://KEY."
            )

    def _send(self, body: Body) -> None:
        text = as_plain_text(body["text"])
        if len(text) > LONGEST_TEXT:
            text = text[: LONGEST_TEXT - 1] + "…"
        _post(self._url, {**body, "title": as_plain_text(body["title"]), "text": text})


class Alertmanager(Channel):
    """Prometheus Alertmanager, which holds an alert for each firing incident."""

    needs_renewal = True

    def _send(self, body: Body) -> None:
        parts = urlsplit(self._url)
        scheme = "https" if parts.scheme.endswith("s") else "http"
        url = parts._replace(scheme=scheme, path=parts.path.rstrip("/") + "/api/v2/alerts").geturl()
        # One incident may end as the next begins. They have the same labels, and the one that is posted last holds.
        if events := sorted(body["events"], key=lambda event: event["state"] == "firing"):
            _post(url, [self._alert(event) for event in events])

    @staticmethod
    def _alert(event: Body) -> Body:
        now = datetime.now(UTC)
        started = min(now, datetime.fromisoformat(event["started_at"]))
        ends = now + (ALERTMANAGER_TERM if event["state"] == "firing" else timedelta(0))
        # Labels are an alert's identity, so whatever changes goes in the annotations.
        labels = {key: event[key] for key in ("monitor", "segment", "rule")}
        figures = {name: str(value) for name, value in event["figures"].items() if value is not None}
        return {
            "labels": {"alertname": f"rocmonitor_{event['rule']}", **labels},
            "annotations": {**figures, "summary": as_plain_text(event["text"])},
            "startsAt": started.isoformat(),
            "endsAt": ends.isoformat(),
        }


class Apprise(Channel):
    """Any service that the Apprise library knows. A message over the service's limit is cut to fit."""

    def check(self) -> None:
        """Raise `ConfigError` for a URL that Apprise does not take."""
        self._service()

    def _send(self, body: Body) -> None:
        self._notify(self._service(), body)

    def _service(self) -> Any:
        with needs_extra("notify", self.name):
            import apprise

        with _hiding_urls():
            # With a time-out of its own, Apprise would send from a thread that keeps the process alive.
            asset = apprise.AppriseAsset(app_id="rocmonitor", async_mode=False, service_timeout=0)
            service = apprise.Apprise.instantiate(_chat_robot_url(self._url) or self._url, asset=asset)
        if service is None:
            raise ConfigError(
                f"{self.name} is not a URL that can be used. Give an http(s):// webhook, alertmanager://host:port, "
                "or one of those at https://github.com/caronc/apprise."
            )
        if service.overflow_mode == apprise.OverflowMode.UPSTREAM:  # the default, which sends it too long
            service.overflow_mode = apprise.OverflowMode.TRUNCATE
        return service

    @staticmethod
    def _notify(service: Any, body: Body) -> None:
        import apprise

        sent = apprise.Apprise(service, asset=service.asset).notify(
            title=" ".join(as_plain_text(body["title"]).split()),
            body=as_plain_text(body["text"]),
            body_format="text",
            notify_type={"firing": "failure", "resolved": "success"}.get(body["state"], "info"),
        )
        if not sent:
            raise DeliveryError("the service could not be reached, or refused the message", Blame.UNKNOWN)


class PagerDuty(Apprise):
    """Each incident is one PagerDuty alert, which closes when the incident resolves."""

    def _parts(self, body: Body) -> list[Body]:
        events: list[Body] = body["events"]
        if body["rule"] == "test":  # PagerDuty shows nothing of an alert that was never open
            return [{**events[0], "state": "firing"}, *events]
        return events

    def _send(self, body: Body) -> None:
        identity = repr([body[key] for key in ("monitor", "segment", "rule", "incident")])
        service = self._service()
        service.action = "trigger" if body["state"] == "firing" else "resolve"
        service.dedup = hashlib.sha256(identity.encode()).hexdigest()
        self._notify(service, {**body, "title": "", "text": f"{body['monitor']}: {body['text']}"})


KINDS: dict[str, type[Channel]] = {
    "http": Webhook,
    "https": Webhook,
    "alertmanager": Alertmanager,
    "alertmanagers": Alertmanager,
    "pagerduty": PagerDuty,
}


def open_channel(url: str, position: int) -> Channel:
    """The channel for the entry of `notify` at this position, from 1. Nothing is checked or sent yet."""
    if _chat_robot_url(url):
        return Apprise(url, position)
    scheme = url.partition("://")[0].lower()
    return KINDS.get(scheme, Apprise)(url, position)


def _chat_robot_url(url: str) -> str | None:
    """Apprise's URL for a chat robot's own, or None for any other."""
    for scheme, pattern in CHAT_ROBOTS.items():
        if found := re.match(pattern, url, re.IGNORECASE):
            return f"{scheme}://{found[1]}"
    return None


def attempt(channel: Channel, body: Body) -> Failure | None:
    """Send a message, and return what went wrong, if anything."""
    try:
        channel.send(body)
    except DeliveryError as error:
        return Failure(f"{channel.name}: {error}", error.blame)
    except RocMonitorError as error:
        return Failure(f"{channel.name}: {str(error).removeprefix(channel.name).strip(' .')}", Blame.CHANNEL)
    except Exception as error:  # a plug-in's own message might hold the URL
        return Failure(f"{channel.name}: {type(error).__name__}", Blame.UNKNOWN)
    return None


def test_body(now: datetime) -> Body:
    """A test message, in the shape of a real one. It is already resolved, so that it leaves no alert open."""
    text = "This is a test message from rocmonitor. Alerts will arrive here."
    about = {"id": str(uuid.uuid4()), "monitor": "test", "segment": "all", "rule": "test", "state": "resolved"}
    times = {"started_at": now.isoformat(), "resolved_at": now.isoformat()}
    event = {**about, **times, "incident": 0, "figures": {}, "text": text}
    return {**about, "figures": {}, "title": "rocmonitor: a test", "text": text, "events": [event]}


def _post(url: str, payload: object) -> None:
    import requests

    try:
        # A followed redirect would turn the POST into a GET, and look like a success.
        with requests.post(url, json=payload, timeout=DEADLINE_SECONDS, allow_redirects=False, stream=True) as response:
            status = response.status_code
    except requests.Timeout:
        raise DeadlineError(f"no answer in {DEADLINE_SECONDS:g} seconds") from None
    except (requests.RequestException, ValueError) as error:
        raise DeliveryError(f"the host could not be reached ({type(error).__name__})", Blame.CHANNEL) from None
    if not 200 <= status < 300:
        blame = {400: Blame.MESSAGE, 413: Blame.MESSAGE, 422: Blame.MESSAGE, 500: Blame.UNKNOWN}
        raise DeliveryError(f"the answer was HTTP {status}", blame.get(status, Blame.CHANNEL))


for _logger in ("apprise", "urllib3.connectionpool", "urllib3.connection"):
    logging.getLogger(_logger).addFilter(lambda _: not _is_sending.get())
