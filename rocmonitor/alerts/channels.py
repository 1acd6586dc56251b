"""Where messages go. A channel's URL is a secret: it reaches no error, log or table."""

import hashlib
import logging
import re
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from enum import Enum, auto
from functools import cached_property
from typing import Any, ClassVar, NamedTuple
from urllib.parse import urlsplit

from rocmonitor.errors import ConfigError, DeadlineError, RocMonitorError, within_deadline

DEADLINE_SECONDS = 20  # for a whole call, which for e-mail is a dozen exchanges
LONGEST_TEXT = 4000  # of a webhook: Google Chat takes 4,096 characters
# Alertmanager ends an alert that is not renewed. We renew at each pass and resolve it ourselves, so a long term
# does no harm, and lets passes be as rare as weekly.
ALERTMANAGER_TERM = timedelta(days=8)
CLOCK_MARGIN = timedelta(minutes=1)  # for the members of a cluster, and a proxy before it, whose clocks differ
PAGERDUTY_SECONDS_APART = 0.5  # it takes 120 events a minute for each integration key
PAGERDUTY_HOSTS = {"us": "events.pagerduty.com", "eu": "events.eu.pagerduty.com"}
# What chat services read as a mention or a link: @here, <!channel>, <@U1>, <at …>, <https://…|x> and [x](…).
MARKUP = re.compile(r"(@(?=\w)|<(?=[!@#]|at\b|\w+:)|](?=\())")
# Apprise can send to these robots, but does not know their own URLs. They refuse a plain webhook with HTTP 200.
CHAT_ROBOTS = {
    "feishu": r"https?://open\.feishu\.cn/open-apis/bot/v2/hook/([\w-]+)",
    "dingtalk": r"https?://oapi\.dingtalk\.com/robot/send/?\?(?:.*&)?access_token=([\w-]+)",
}
CHAT_ROBOT_PATH = re.compile(r"/open-apis/bot/v2/hook/|/robot/send/?\?access_token=|/cgi-bin/webhook/send/?\?key=")

Body = dict[str, Any]

_is_sending = ContextVar("is_sending", default=False)


class Blame(Enum):
    """What a failure to deliver lies with."""

    CHANNEL = auto()  # it is down or its URL is wrong, so every message would fail
    MESSAGE = auto()  # this one will never be taken
    RECIPIENT = auto()  # it reached some of the channel's recipients, and not others
    UNKNOWN = auto()


class Failure(NamedTuple):
    """Why a message was not delivered. The text names the channel by its place in `notify`."""

    text: str
    blame: Blame
    retry_after: timedelta | None = None  # how long the service asked to be left alone

    def __str__(self) -> str:
        return self.text


class DeliveryError(RocMonitorError):
    """A channel did not take a message."""

    def __init__(self, reason: str, blame: Blame, retry_after: timedelta | None = None) -> None:
        super().__init__(reason)
        self.blame = blame
        self.retry_after = retry_after


class Progress:
    """Which parts of a message have arrived, so that a retry leaves them out.

    Args:
        digests: What earlier tries gave to `save`. A part's name may be a secret or an address, so it is not kept.
        save: Is given all the digests whenever a part arrives.
    """

    def __init__(self, digests: Iterable[str] = (), save: Callable[[list[str]], None] = lambda _: None) -> None:
        self._digests = list(digests)
        self._save = save

    def has(self, *part: object) -> bool:
        """Whether the part of this name has arrived."""
        return _digest(repr(part)) in self._digests

    def add(self, *part: object) -> None:
        """Note that the part of this name has arrived."""
        self._digests.append(_digest(repr(part)))
        self._save(self._digests)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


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

    holds_alerts: ClassVar[bool] = False  # whether it shows an incident as open until it is told otherwise
    needs_renewal: ClassVar[bool] = False  # whether each pass must repeat what is still firing

    def __init__(self, url: str, position: int) -> None:
        self._url = url
        self.key = _digest(url)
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

    def parts(self, body: Body) -> list[Body]:
        """The message as the service takes it: one body, with an `id` of its own, for each call."""
        return [body]

    def send(self, body: Body, progress: Progress | None = None) -> None:
        """Deliver one of a message's `parts` to the recipients that it has not reached yet.

        Raises:
            ConfigError: The URL can never work.
            DeadlineError: A call took over `DEADLINE_SECONDS`.
            DeliveryError: The service could not be reached, or refused the message.
        """
        self.check()
        within_deadline(DEADLINE_SECONDS, lambda: _hiding_urls()(self._send)(body, progress or Progress()))

    @abstractmethod
    def _send(self, body: Body, progress: Progress) -> None: ...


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

    def _send(self, body: Body, progress: Progress) -> None:
        url = re.sub("^webhook", "http", self._url, flags=re.IGNORECASE)
        _post(url, as_webhook_body(body))


def as_webhook_body(body: Body) -> Body:
    """A message as a webhook gets it: with its chat markup disarmed, and its text cut to fit."""
    text = as_plain_text(body["text"])
    if len(text) > LONGEST_TEXT:
        text = text[: LONGEST_TEXT - 1] + "…"
    return {**body, "title": as_plain_text(body["title"]), "text": text}


class Alertmanager(Channel):
    """Prometheus Alertmanager, which holds an alert for each firing incident."""

    holds_alerts = True
    needs_renewal = True

    def _send(self, body: Body, progress: Progress) -> None:
        parts = urlsplit(self._url)
        scheme = "https" if parts.scheme.endswith("s") else "http"
        url = parts._replace(scheme=scheme, path=parts.path.rstrip("/") + "/api/v2/alerts").geturl()
        # One incident may end as the next begins. They have the same labels, and the one that is posted last holds.
        if events := sorted(body["events"], key=lambda event: event["state"] == "firing"):
            now = self._present(url)
            _post(url, [self._alert(event, now) for event in events])

    @staticmethod
    def _present(url: str) -> datetime:
        """A moment that has passed by Alertmanager's clock. Of two ends that lie ahead, it would keep the later."""
        date = _post(url, []).get("Date")
        return (parsedate_to_datetime(date) if date else datetime.now(UTC)) - CLOCK_MARGIN

    @staticmethod
    def _alert(event: Body, now: datetime) -> Body:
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
        _ = self._service

    @cached_property
    def _service(self) -> Any:
        """It is made once, as it remembers its last call in order to keep to the service's rate."""
        import apprise

        with _hiding_urls():
            # With a time-out of its own, Apprise would send from a thread that keeps the process alive.
            asset = apprise.AppriseAsset(app_id="rocmonitor", async_mode=False, service_timeout=0)
            service: Any = apprise.Apprise.instantiate(_chat_robot_url(self._url) or self._url, asset=asset)
        if service is None:
            raise ConfigError(
                f"{self.name} is not a URL that can be used. Give an http(s):// webhook, alertmanager://host:port, "
                "or one of those at https://github.com/caronc/apprise."
            )
        if service.overflow_mode == apprise.OverflowMode.UPSTREAM:  # the default, which sends it too long
            service.overflow_mode = apprise.OverflowMode.TRUNCATE
        # A call that overran its deadline may still be going on, so each thread has its own recipients.
        service.is_delivered = lambda *target, **options: _recipients.get().has(*target, **options)
        service.mark_delivered = lambda *target, **options: _recipients.get().add(*target, **options)
        return service

    def _send(self, body: Body, progress: Progress) -> None:
        import apprise

        recipients = _Recipients(self._service, progress, (self._address_book, body["id"]))
        _recipients.set(recipients)
        sent = apprise.Apprise(self._service, asset=self._service.asset).notify(
            title=" ".join(as_plain_text(body["title"]).split()),
            body=as_plain_text(body["text"]),
            body_format="text",
            notify_type={"firing": "failure", "resolved": "success"}.get(body["state"], "info"),
        )
        if not sent and recipients.were_some_reached:
            raise DeliveryError("some of its recipients could not be reached", Blame.RECIPIENT)
        if not sent:
            raise DeliveryError("the service could not be reached, or refused the message", Blame.UNKNOWN)

    @property
    def _address_book(self) -> str:
        """Where a target's name holds. Under another URL, "#alerts" may be another room."""
        return self.key


class _Recipients:
    """Apprise's plug-ins ask before each target whether it has the message. This answers from a `Progress`."""

    def __init__(self, service: Any, progress: Progress, message: object) -> None:
        self._service = service
        self._progress = progress
        self._message = message
        self.were_some_reached = False

    def has(self, key: object, per_message: bool = False) -> bool:
        has_arrived = self._progress.has(*self._name(key, per_message))
        self.were_some_reached |= has_arrived
        return has_arrived

    def add(self, key: object, per_message: bool = False) -> None:
        self._progress.add(*self._name(key, per_message))
        self.were_some_reached = True

    def _name(self, key: object, per_message: bool) -> tuple[object, ...]:
        piece = self._service._slot(key, per_message)[0] if self._service.overflow_mode == "split" else 0
        # A bare object stands for every target of a piece. Its repr would differ in the next process.
        return self._message, piece, "every target" if type(key) is object else key


_recipients = ContextVar[_Recipients]("recipients")


class Mail(Apprise):
    """E-mail. Each address gets a mail of its own, as a mail with copies fails as a whole if one is refused."""

    def _send(self, body: Body, progress: Progress) -> None:
        service = self._service
        copies = (service.cc | service.bcc) - {address for _, address in service.targets}
        service.targets += [(service.names.get(address, False), address) for address in sorted(copies)]
        service.cc, service.bcc = set(), set()
        super()._send(body, progress)

    @property
    def _address_book(self) -> str:
        return "e-mail"  # so that mending one address in the URL repeats nothing to the others


class PagerDuty(Apprise):
    """Each trouble is one PagerDuty alert, which closes when the trouble is over.

    Apprise only reads the URL. If it sent the events too, a rate limit would look like any other failure.
    """

    holds_alerts = True
    _next_call = 0.0

    def parts(self, body: Body) -> list[Body]:
        """One for each trouble, with its most important event."""
        firsts = {event["trouble"]: event for event in reversed(body["events"])}
        return [{**body, "id": event["id"], "events": [event]} for event in reversed(firsts.values())]

    def _send(self, body: Body, progress: Progress) -> None:
        events: list[Body] = body["events"]
        if body["rule"] == "test":  # PagerDuty shows nothing of an alert that was never open
            events = [{**events[0], "state": "firing"}, *events]
        url = f"https://{PAGERDUTY_HOSTS[self._service.region_name]}/v2/enqueue"
        for event in events:
            time.sleep(max(0, self._next_call - time.monotonic()))
            self._next_call = time.monotonic() + PAGERDUTY_SECONDS_APART
            _post(url, self._event(event), verify=self._service.verify_certificate)

    def _event(self, event: Body) -> Body:
        service = self._service
        alert = {"routing_key": service.integration_key, "dedup_key": event["trouble"]}
        if event["state"] != "firing":
            return {**alert, "event_action": "resolve"}
        payload = {
            "summary": as_plain_text(f"{event['monitor']}: {event['text']}")[: service.body_maxlen],
            "severity": service.severity or "critical",
            "source": service.source,
            "component": service.component,
            "group": service.group,
            "class": service.class_id,
            "custom_details": service.details,
        }
        return {
            **alert,
            "event_action": "trigger",
            "client": "rocmonitor",
            "payload": {key: value for key, value in payload.items() if value},
            "links": [{"href": service.click}] if service.click else [],
        }


KINDS: dict[str, type[Channel]] = {
    "webhook": Webhook,
    "webhooks": Webhook,
    "alertmanager": Alertmanager,
    "alertmanagers": Alertmanager,
    "mailto": Mail,
    "mailtos": Mail,
    "pagerduty": PagerDuty,
}


def open_channel(url: str, position: int) -> Channel:
    """The channel for the entry of `notify` at this position, from 1. Nothing is checked or sent yet."""
    scheme = url.partition("://")[0].lower()
    if scheme in ("http", "https") and not _is_of_a_known_service(url):
        return Webhook(url, position)
    return KINDS.get(scheme, Apprise)(url, position)


def _is_of_a_known_service(url: str) -> bool:
    """Such a service has a format of its own, and may take any other with no complaint and show nothing."""
    from apprise.plugins import url_to_dict

    with _hiding_urls():
        return bool(_chat_robot_url(url) or url_to_dict(url))  # type: ignore[no-untyped-call]


def _chat_robot_url(url: str) -> str | None:
    """Apprise's URL for a chat robot's own, or None for any other."""
    for scheme, pattern in CHAT_ROBOTS.items():
        if found := re.match(pattern, url, re.IGNORECASE):
            return f"{scheme}://{found[1]}"
    return None


def attempt(channel: Channel, body: Body, progress: Progress | None = None) -> Failure | None:
    """Send one of a message's parts, and return what went wrong, if anything."""
    try:
        channel.send(body, progress)
    except DeliveryError as error:
        return Failure(f"{channel.name}: {error}", error.blame, error.retry_after)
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
    event = {**about, **times, "incident": 0, "figures": {}, "text": text, "level": "alert", "trouble": "test"}
    return {**about, "figures": {}, "title": "rocmonitor: a test", "text": text, "events": [event]}


def _post(url: str, payload: object, verify: bool = True) -> Mapping[str, str]:
    """Post JSON, and return the headers of the answer."""
    import requests

    try:
        # A followed redirect would turn the POST into a GET, and look like a success.
        with requests.post(
            url, json=payload, timeout=DEADLINE_SECONDS, allow_redirects=False, stream=True, verify=verify
        ) as response:
            status, headers = response.status_code, response.headers
    except requests.Timeout:
        raise DeadlineError(f"no answer in {DEADLINE_SECONDS:g} seconds") from None
    except (requests.RequestException, ValueError) as error:
        raise DeliveryError(f"the host could not be reached ({type(error).__name__})", Blame.CHANNEL) from None
    if not 200 <= status < 300:
        blame = {400: Blame.MESSAGE, 413: Blame.MESSAGE, 422: Blame.MESSAGE, 500: Blame.UNKNOWN}
        raise DeliveryError(f"the answer was HTTP {status}", blame.get(status, Blame.CHANNEL), _retry_after(headers))
    return headers


def _retry_after(headers: Mapping[str, str]) -> timedelta | None:
    from urllib3 import Retry
    from urllib3.exceptions import InvalidHeader

    with suppress(KeyError, InvalidHeader, OverflowError):
        return timedelta(seconds=Retry().parse_retry_after(headers["Retry-After"]))
    return None


for _logger in ("apprise", "urllib3.connectionpool", "urllib3.connection"):
    logging.getLogger(_logger).addFilter(lambda _: not _is_sending.get())
