"""A run of passes that failed, and the words in which people hear of it. No rule can judge this, as none has run."""

import hashlib
import uuid
from datetime import datetime
from typing import Self

from pydantic import BaseModel

from rocmonitor.alerts.messages import Event, Message
from rocmonitor.alerts.wording import show_duration
from rocmonitor.config import ALL
from rocmonitor.errors import escaped

RULE = "pass_failed"
FAILURES_TO_TELL = 2  # one may be a hiccup


class Outage(BaseModel):
    """It is stored as JSON, under the names of these fields."""

    since: datetime
    cause: str  # of the last failure, with no secret or cell in it
    failures: int = 1
    told_at: datetime | None = None
    told_cause: str = ""  # the cause at that time, so that a retry says the same
    arrived: list[str] = []  # digests of the parts and recipients that a retry leaves out
    reached: list[str] = []  # the keys of the channels that have had the message
    unlogged: list[tuple[datetime, str | None]] = []  # the message, as None, and what became of it in each channel

    def again(self, cause: str) -> Self:
        """The outage after one more failure."""
        return self.model_copy(update={"cause": cause, "failures": self.failures + 1}, deep=True)

    @property
    def reason(self) -> str:
        """Why the monitor is not healthy."""
        what = "The last pass failed" if self.failures == 1 else f"The last {self.failures:,} passes failed"
        return self._found(what, self.cause)

    def firing(self, monitor: str) -> Message:
        """The message that tells of it."""
        return self._message(monitor, self._found("Passes keep failing", self.told_cause), None)

    def resolved(self, monitor: str, now: datetime, text: str | None = None) -> Message:
        """The message that tells of its end."""
        mended = f"passes work again after {show_duration(now - self.since)}. All that is stored has been judged."
        return self._message(monitor, text or mended, now)

    def _found(self, what: str, cause: str) -> str:
        return (
            f"{what}, so nothing has been judged since {self.since:%Y-%m-%d %H:%M} {self.since.tzname()}. {cause} "
            "Next: run `rocmonitor evaluate`, which shows the error."
        )

    def _message(self, monitor: str, text: str, resolved_at: datetime | None) -> Message:
        trouble = hashlib.sha256(repr([monitor, RULE, self.since.timestamp()]).encode()).hexdigest()
        event = Event(
            id=str(uuid.uuid5(uuid.NAMESPACE_OID, f"{trouble} {bool(resolved_at)}")),
            incident=0,
            monitor=monitor,
            segment=ALL,
            rule=RULE,
            state="resolved" if resolved_at else "firing",
            started_at=self.since,
            resolved_at=resolved_at,
            text=escaped(text),
            figures={},
            level="alert",
            trouble=trouble,
        )
        return Message(event.id, monitor, f"{monitor}: {RULE} {event.state}", f"{monitor}: {event.text}", (event,))
