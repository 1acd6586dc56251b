"""What people are told."""

import hashlib
import uuid
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from typing import Any

from rocmonitor.alerts.incidents import ACCEPTED, RECOVERED, RESTATED, RETIRED, IncidentRecord, Level, State
from rocmonitor.alerts.rules import RULES, describe, fill, in_segment
from rocmonitor.alerts.wording import show_duration
from rocmonitor.config import ALL, MonitorConfig
from rocmonitor.errors import escaped

MOST_LINES = 5
MOST_SEGMENTS = 2  # that are named beside a fault
_ENDINGS = {
    ACCEPTED: "accepted as the new normal",
    RESTATED: "the data or the settings changed, and it no longer holds",
    RETIRED: "the segment no longer has rows",
}


@dataclass(frozen=True)
class Event:
    """One change of one incident."""

    id: str  # the same in every retry and channel
    incident: int
    monitor: str
    segment: str
    rule: str
    state: State
    started_at: datetime
    resolved_at: datetime | None
    text: str
    figures: dict[str, float]
    level: Level
    trouble: str  # the same for all the alerts of one trouble

    @staticmethod
    def firing(record: IncidentRecord, *, is_relapse: bool = False, is_restated: bool = False) -> "Event":
        """The event that tells of a stored incident which fires. One that `is_restated` has been told as slighter."""
        lead = "It is back. " if is_relapse else "It is worse than it first seemed. " if is_restated else ""
        return Event._of(record, "firing", lead + record.message, record.figures)

    @staticmethod
    def resolved(record: IncidentRecord, started_at: datetime, config: MonitorConfig, now: datetime) -> "Event":
        """The event that tells of its end, with today's figure and how long the trouble lasted."""
        recovery, figures = record.incident.recovery, record.figures
        if record.state == "firing":
            # Its cause is left out, as that was sought with fewer labels.
            found = in_segment(record.segment, describe(record.rule, record.incident.findings[-1], config))
            text = f"Resolved (it calls for no action, and is a notice from now on): {found}"
        elif record.resolution == RECOVERED:
            today, where = RULES[record.rule].today, "" if record.segment == ALL else f" in {record.segment}"
            today, figures = (fill(today, recovery, config), recovery.figures) if recovery else (today, figures)
            text = f"back to normal{where} after {show_duration((record.resolved_at or now) - started_at)}. {today}"
            if record.announced and record.announced.times == 1:  # it came and went between two passes
                text += f" Before that: {_without_step(record.message)}"
        else:
            text = f"Resolved ({_ENDINGS[record.resolution or RESTATED]}): {_without_step(record.message)}"
        return Event._of(replace(record, resolved_at=record.resolved_at or now), "resolved", text.strip(), figures)

    @staticmethod
    def _of(record: IncidentRecord, state: State, text: str, figures: dict[str, float]) -> "Event":
        told = record.announced
        trouble = told.trouble if told and told.trouble else record.key
        return Event(
            id=_stable_id(record.monitor, record.id, record.detected_at.timestamp(), told.times if told else None),
            incident=record.key[-1],
            monitor=record.monitor,
            segment=record.segment,
            rule=record.rule,
            state=state,
            started_at=record.started_at,
            resolved_at=record.resolved_at if state == "resolved" else None,
            text=escaped(text),
            figures=figures,
            level=record.level,
            trouble=hashlib.sha256(repr([record.monitor, *trouble]).encode()).hexdigest(),
        )

    def to_json(self) -> dict[str, Any]:
        """The event as a webhook's body lists it."""
        return {key: value.isoformat() if isinstance(value, datetime) else value for key, value in asdict(self).items()}


@dataclass(frozen=True)
class Message:
    """All that one pass has to say of one monitor."""

    id: str
    monitor: str
    title: str
    text: str
    events: tuple[Event, ...]  # the most important first
    notice: str | None = None  # of a changed reference

    @staticmethod
    def of(monitor: str, events: Sequence[Event], notice: str | None, now: datetime) -> "Message":
        """Gather a pass's `events` into one message. The `notice` tells of a changed reference."""
        events = sorted(events, key=importance)
        faults = _by_fault(events)
        lines = [_tell(*fault) for fault in faults[:MOST_LINES]]
        if rest := Counter(f"{event.rule} {event.state}" for fault in faults[MOST_LINES:] for event in fault):
            lines.append(
                f"And {rest.total():,} more: {', '.join(f'{count:,} {kind}' for kind, count in rest.items())}."
            )
        lines += [notice] if notice else []
        identity = _stable_id(monitor, [event.id for event in events] or now.timestamp())
        title, text = escaped(_title([fault[0] for fault in faults])), "\n".join(map(escaped, lines))
        return Message(identity, monitor, f"{monitor}: {title}", f"{monitor}: {text}", (*events,), notice)

    def to_json(self) -> dict[str, Any]:
        """The body of a webhook."""
        events = [event.to_json() for event in self.events]
        first = events[0] if events else {"segment": ALL, "rule": "reference", "state": "changed", "figures": {}}
        lead = {key: first[key] for key in ("segment", "rule", "state", "figures")}
        return {
            "id": self.id,
            "monitor": self.monitor,
            **lead,
            "title": self.title,
            "text": self.text,
            "events": events,
        }


def importance(event: Event | IncidentRecord) -> tuple[bool, bool, bool, int, float]:
    """A key that sorts firing before resolved, alerts before notices, the whole before segments, then by the fall."""
    fall = event.figures.get("reference_auc", 0) - event.figures.get("auc", 1)
    return event.state != "firing", event.level != "alert", event.segment != ALL, list(RULES).index(event.rule), -fall


def _by_fault(events: Sequence[Event]) -> list[list[Event]]:
    """Put each event behind the first, more important one that explains it."""
    faults: list[list[Event]] = []
    for event in events:
        for fault in faults:
            first = fault[0]
            may_follow = first.rule in (event.rule, *RULES[event.rule].follows)
            is_same_fault = may_follow and (first.segment in (ALL, event.segment) or first.rule == event.rule)
            if first.state == event.state and is_same_fault:
                fault.append(event)
                break
        else:
            faults.append([event])
    return faults


def _without_step(message: str) -> str:
    return message.partition(" Next: ")[0]


def _tell(first: Event, *others: Event) -> str:
    if not others:
        return first.text
    rules = dict.fromkeys(other.rule for other in others if other.segment == first.segment)
    segments = list(dict.fromkeys(other.segment for other in others if other.segment != first.segment))
    if len(segments) > MOST_SEGMENTS:
        segments = [f"{len(segments):,} segments"]
    found, separator, step = first.text.partition(" Next: ")
    return f"{found} Also {first.state}: {', '.join([*rules, *segments])}.{separator}{step}"


def _title(events: Sequence[Event]) -> str:
    if not events:
        return "the reference changed"
    first = events[0]
    where = "" if first.segment == ALL else f" in {first.segment}"
    return f"{first.rule} {first.state}{where}" + (f", and {len(events) - 1:,} more" if events[1:] else "")


def _stable_id(*parts: object) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_OID, repr(parts)))
