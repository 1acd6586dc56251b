"""Where messages go. A channel's URL is a secret: it reaches no error, log or table."""

import hashlib
import logging
import re
import uuid
from abc import ABC, abstractmethod
from contextvars import ContextVar
from datetime import UTC, datetime, timedelta
from typing import Any, ClassVar
from urllib.parse import urlsplit

from rocmonitor.errors import ConfigError, RocMonitorError, needs_extra

TIMEOUT_SECONDS = 10
# Alertmanager ends an alert that is not renewed. We renew at each pass and resolve it ourselves, so a long term
# does no harm, and lets passes be as rare as weekly.
ALERTMANAGER_TERM = timedelta(days=8)
# What chat services read as a mention or a link: @here, <!channel>, <@U1>, <at …>, <https://…|x> and [x](…).
MARKUP = re.compile(r"(@(?=\w)|<(?=[!@#]|at\b|\w+:)|](?=\())")

Body = dict[str, Any]

_is_sending = ContextVar("is_sending", default=False)


class DeliveryError(RocMonitorError):
    pass


def as_plain_text(text: str) -> str:
    """Looks the same, but pings nobody."""
    return MARKUP.sub("\\1\N{ZERO WIDTH SPACE}", text)


class Channel(ABC):
    needs_renewal: ClassVar[bool] = False

    def __init__(self, url: str, position: int) -> None:
        self._url = url
        self.key = hashlib.sha256(url.encode()).hexdigest()[:32]
        scheme = re.match(r"([a-z0-9+]{2,20})://", url)
        self.name = f"notify entry {position}" + (f" ({scheme[1]})" if scheme else "")

    def check(self) -> None:
        """Refuse a URL that can never work, without sending anything."""
        try:
            parts = urlsplit(self._url)
            if not parts.hostname or parts.port == 0:
                raise ValueError
        except ValueError:
            raise ConfigError(f"{self.name} needs a host and a valid port, as in https://host:8443/path.") from None

    def send(self, body: Body) -> None:
        token = _is_sending.set(True)
        try:
            self.check()
            self._send(body)
        finally:
            _is_sending.reset(token)

    @abstractmethod
    def _send(self, body: Body) -> None: ...


class Webhook(Channel):
    def _send(self, body: Body) -> None:
        # Chat services take plain webhooks too, and show `text`.
        _post(self._url, {**body, "title": as_plain_text(body["title"]), "text": as_plain_text(body["text"])})


class Alertmanager(Channel):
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
    def check(self) -> None:
        self._service()

    def _send(self, body: Body) -> None:
        sent = self._service().notify(
            title=" ".join(as_plain_text(body["title"]).split()),
            body=as_plain_text(body["text"]),
            body_format="text",
            notify_type={"firing": "failure", "resolved": "success"}.get(body["state"], "info"),
        )
        if not sent:
            raise DeliveryError("the service could not be reached, or refused the message")

    def _service(self) -> Any:
        with needs_extra("notify", self.name):
            import apprise

        token = _is_sending.set(True)
        try:
            service = apprise.Apprise(asset=apprise.AppriseAsset(app_id="rocmonitor", async_mode=False))
            if not service.add([self._url]):
                raise ConfigError(
                    f"{self.name} is not a URL that can be used. Give an http(s):// webhook, alertmanager://host:port, "
                    "or one of those at https://github.com/caronc/apprise."
                )
        finally:
            _is_sending.reset(token)
        return service


def open_channel(url: str, position: int) -> Channel:
    kinds = {"http": Webhook, "https": Webhook, "alertmanager": Alertmanager, "alertmanagers": Alertmanager}
    kind: type[Webhook | Alertmanager | Apprise] = kinds.get(url.partition("://")[0].lower(), Apprise)  # type: ignore[assignment]
    return kind(url, position)


def attempt(channel: Channel, body: Body) -> str | None:
    """Send, and say what went wrong, if anything."""
    try:
        channel.send(body)
    except RocMonitorError as error:
        return f"{channel.name}: {str(error).removeprefix(channel.name).strip(' .')}"
    except Exception as error:  # a plug-in's own message might hold the URL
        return f"{channel.name}: {type(error).__name__}"
    return None


def test_body(now: datetime) -> Body:
    """In the shape of a real message. It is already resolved, so that it leaves no alert open."""
    text = "This is a test message from rocmonitor. Alerts will arrive here."
    about = {"id": str(uuid.uuid4()), "monitor": "test", "segment": "all", "rule": "test", "state": "resolved"}
    event = {**about, "figures": {}, "text": text, "started_at": now.isoformat(), "resolved_at": now.isoformat()}
    return {**about, "figures": {}, "title": "rocmonitor: a test", "text": text, "events": [event]}


def _post(url: str, payload: object) -> None:
    import requests

    try:
        # A followed redirect would turn the POST into a GET, and look like a success.
        with requests.post(url, json=payload, timeout=TIMEOUT_SECONDS, allow_redirects=False, stream=True) as response:
            status = response.status_code
    except requests.Timeout:
        raise DeliveryError(f"no answer in {TIMEOUT_SECONDS} seconds") from None
    except (requests.RequestException, ValueError) as error:
        raise DeliveryError(f"the host could not be reached ({type(error).__name__})") from None
    if not 200 <= status < 300:
        raise DeliveryError(f"the answer was HTTP {status}")


# These libraries log the URLs that they call. Their records are dropped while we send, and only then.
for _logger in ("apprise", "urllib3.connectionpool", "urllib3.connection"):
    logging.getLogger(_logger).addFilter(lambda _: not _is_sending.get())
