"""Incidents: what a rule found over some periods, and the record by which people know it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from math import inf
from typing import Literal, NamedTuple

from rocmonitor.periods import EVER

State = Literal["firing", "resolved"]
Level = Literal["alert", "notice"]
Figures = dict[str, float]
MUCH_WORSE = 1.5  # times the effect that was last found, or that people last heard of
RECOVERED, ACCEPTED, RESTATED, RETIRED = "recovered", "accepted", "restated", "retired"


class Finding(NamedTuple):
    """A lookback that opened an incident, found it much worse or ended it. Its fields are stored under these names."""

    since: int
    period: int
    excess: float
    figures: Figures
    worst_segment: str | None = None
    cause: str | None = None  # a sentence or two, which may be empty. None until it has been sought
    step: str = ""  # what that cause calls for
    has_broken_feature: bool = False


@dataclass(frozen=True)
class Incident:
    """One stretch of periods over which one rule fired in one segment."""

    findings: tuple[Finding, ...]
    resolved: int | None = None  # the period that resolved it
    resolution: str | None = None
    recovery: Finding | None = None

    @property
    def stretch(self) -> range:
        """The periods from its likely onset until those that showed it to be over."""
        stop = EVER.stop if self.resolved is None else self.resolved + 1
        return range(self.findings[0].since, self.recovery.since if self.recovery else stop)

    @property
    def started(self) -> int:
        """The period in which the rule first fired."""
        return self.findings[0].period

    @property
    def changed(self) -> int:
        """The period in which it last opened, worsened or resolved."""
        return self.findings[-1].period if self.resolved is None else self.resolved

    def is_open_from(self, period: int) -> bool:
        """Whether it was still unresolved when `period` came to be judged."""
        return self.resolved is None or self.resolved >= period

    def before(self, period: int) -> "Incident":
        """The incident as it stood before `period` was judged."""
        if not self.is_open_from(period):
            return self
        return Incident(tuple(finding for finding in self.findings if finding.period < period))


class Announced(NamedTuple):
    """What people were last told of an incident, and how many times they have been told of it."""

    state: State
    excess: float
    times: int  # 0 where another's message has told of it
    trouble: tuple[str, str, int] | None = None  # the key of the trouble that it was told as part of


@dataclass(frozen=True)
class IncidentRecord:
    """An incident as it is stored and shown. It keeps its id, and what was announced, when the history is restated."""

    monitor: str
    segment: str
    rule: str
    incident: Incident
    message: str
    started_at: datetime
    detected_at: datetime
    resolved_at: datetime | None = None
    announced: Announced | None = None
    id: int | None = None
    level: Level = "alert"

    @property
    def resolution(self) -> str | None:
        """How it ended: "recovered", "accepted", "restated" or "retired"."""
        return self.incident.resolution

    @property
    def state(self) -> State:
        """Either "firing" or "resolved"."""
        return "resolved" if self.resolution else "firing"

    @property
    def since(self) -> int:
        """The period in which the change most likely began, which can be well before the rule fired."""
        return self.incident.findings[0].since

    @property
    def figures(self) -> Figures:
        """The numbers behind the message."""
        return self.incident.findings[-1].figures

    @property
    def key(self) -> tuple[str, str, int]:
        """What tells it from the monitor's other incidents, once it is stored."""
        assert self.id is not None
        return self.segment, self.rule, self.id

    @property
    def excess(self) -> float:
        """How bad it is, on its rule's own scale."""
        return self.incident.findings[-1].excess

    @property
    def is_known_to_fire(self) -> bool:
        """Whether people have been told that it fires, and not yet that it has ended."""
        return self.announced is not None and self.announced.state == "firing" and self.announced.times > 0

    def ended(self, resolution: str, moment: datetime) -> "IncidentRecord":
        """The record, resolved by something other than a period. No later replay meets it again."""
        return replace(self, incident=Incident(self.incident.findings, None, resolution), resolved_at=moment)


def reconcile(
    stored: Sequence[IncidentRecord], replayed: Sequence[IncidentRecord], now: datetime, *, accepted: bool = False
) -> Iterator[IncidentRecord]:
    """Yield one rule's records after a replay.

    A replayed incident that overlaps a stored one takes over its identity. Stored ones that are left were restated,
    unless they were still firing and a new era has just been `accepted`.
    """
    unmatched, starts = list(stored), {old.incident.started: old for old in stored}
    # Those that start as before are matched first. Then the newest, so that what fires now stays one incident.
    for new in sorted(replayed, key=lambda new: (new.incident.started in starts, new.incident.started), reverse=True):
        overlapping = (old for old in reversed(unmatched) if _overlap(old.incident, new.incident))
        if same := starts.get(new.incident.started) or next(overlapping, None):
            unmatched.remove(same)
            new = replace(new, id=same.id, detected_at=same.detected_at, announced=same.announced)
        yield new
    for old in unmatched:
        yield old.ended(ACCEPTED if accepted and old.state == "firing" else RESTATED, old.resolved_at or now)


def _overlap(one: Incident, other: Incident) -> bool:
    ends = (inf if incident.resolved is None else incident.resolved for incident in (one, other))
    return max(one.findings[0].since, other.findings[0].since) < min(ends)
