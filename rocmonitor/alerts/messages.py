"""What people are told."""

import uuid
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any

from rocmonitor.alerts.faults import may_follow
from rocmonitor.alerts.incidents import ACCEPTED, RECOVERED, RESTATED, RETIRED, IncidentRecord, State
from rocmonitor.alerts.rules import RULES
from rocmonitor.config import ALL

MOST_LINES = 5
MOST_SEGMENTS = 2  # that are named beside a fault
_ENDINGS = {
    RECOVERED: "back to normal",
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

    @staticmethod
    def of(record: IncidentRecord) -> "Event":
        """The event that announces the present state of a stored incident."""
        assert record.id is not None
        times_told = record.announced.times if record.announced else None
        ending = f"Resolved ({_ENDINGS[record.resolution]}): " if record.resolution else ""
        return Event(
            id=_stable_id(record.monitor, record.id, record.detected_at.timestamp(), times_told),
            incident=record.id,
            monitor=record.monitor,
            segment=record.segment,
            rule=record.rule,
            state=record.state,
            started_at=record.started_at,
            resolved_at=record.resolved_at,
            text=ending + record.message,
            figures=record.figures,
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
        title = _title([fault[0] for fault in faults])
        return Message(identity, monitor, f"{monitor}: {title}", f"{monitor}: " + "\n".join(lines), (*events,))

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


def importance(event: Event | IncidentRecord) -> tuple[bool, bool, int, float]:
    """A key that sorts firing before resolved, the whole monitor before segments, and the larger fall first."""
    fall = event.figures.get("reference_auc", 0) - event.figures.get("auc", 0)
    return event.state != "firing", event.segment != ALL, list(RULES).index(event.rule), -fall


def _by_fault(events: Sequence[Event]) -> list[list[Event]]:
    """Put each event behind the first, more important one that explains it."""
    faults: list[list[Event]] = []
    for event in events:
        for fault in faults:
            first = fault[0]
            if first.state == event.state and may_follow(event.rule, event.segment, first.rule, first.segment):
                fault.append(event)
                break
        else:
            faults.append([event])
    return faults


def _tell(first: Event, *others: Event) -> str:
    if not others:
        return first.text
    rules = [other.rule for other in others if other.segment == first.segment]
    segments = list(dict.fromkeys(other.segment for other in others if other.segment != first.segment))
    if len(segments) > MOST_SEGMENTS:
        segments = [f"{len(segments):,} segments"]
    return f"{first.text} Also {first.state}: {', '.join([*rules, *segments])}."


def _title(events: Sequence[Event]) -> str:
    if not events:
        return "the reference changed"
    first = events[0]
    where = "" if first.segment == ALL else f" in {first.segment}"
    return f"{first.rule} {first.state}{where}" + (f", and {len(events) - 1:,} more" if events[1:] else "")


def _stable_id(*parts: object) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_OID, repr(parts)))
