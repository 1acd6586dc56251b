"""Incidents as people know them: each keeps its identity through restatements, and remembers what they were told."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from math import inf
from typing import Any, Literal

from rocmonitor.alerts.incidents import Incident

State = Literal["firing", "resolved"]
RECOVERED, ACCEPTED, RESTATED = "recovered", "accepted", "restated"


@dataclass(frozen=True)
class Entry:
    segment: str
    rule: str
    incident: Incident
    message: str
    started_at: datetime
    detected_at: datetime
    resolved_at: datetime | None = None
    resolution: str | None = None
    announced: dict[str, Any] = field(default_factory=dict)  # the last `state` and `excess` told, and a `count`
    id: int | None = None

    @property
    def state(self) -> State:
        return "resolved" if self.resolution else "firing"

    @property
    def is_news(self) -> bool:
        """Whether what people were last told is out of date: it began, ended or doubled."""
        told_firing = self.announced.get("state") == "firing"
        if self.resolution:
            return told_firing
        return not told_firing or self.incident.findings[-1].excess > 2 * self.announced["excess"]

    def told(self) -> "Entry":
        count = self.announced.get("count", 0) + 1
        return replace(
            self, announced={"state": self.state, "excess": self.incident.findings[-1].excess, "count": count}
        )


def reconcile(stored: Sequence[Entry], replayed: Sequence[Entry], now: datetime) -> Iterator[Entry]:
    """One rule's entries after a replay. One that overlaps a stored entry is that entry; the rest were restated."""
    unmatched, starts = list(stored), {old.incident.started: old for old in stored}
    # Those that start as before are matched first. Then the newest, so that what fires now stays one incident.
    for entry in sorted(replayed, key=lambda new: (new.incident.started in starts, new.incident.started), reverse=True):
        overlapping = (old for old in reversed(unmatched) if _overlap(old.incident, entry.incident))
        if same := starts.get(entry.incident.started) or next(overlapping, None):
            unmatched.remove(same)
            entry = replace(entry, id=same.id, detected_at=same.detected_at, announced=same.announced)
        yield entry
    for old in unmatched:
        yield replace(old, resolution=RESTATED, resolved_at=old.resolved_at or now)


def _overlap(one: Incident, other: Incident) -> bool:
    ends = (inf if incident.resolved is None else incident.resolved for incident in (one, other))
    return max(one.findings[0].since, other.findings[0].since) < min(ends)
