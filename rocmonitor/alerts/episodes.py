"""One trouble, one conversation. People hear when it starts, when it is much worse or of a new kind, and when it ends.

This is the only place that decides what is sent.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import NamedTuple

from rocmonitor.alerts.clock_rules import AlertMemory, Trouble
from rocmonitor.alerts.incidents import MUCH_WORSE, RECOVERED, Announced, IncidentRecord, State
from rocmonitor.alerts.messages import Event, importance
from rocmonitor.alerts.rules import OF_SCORES, RULES, blames_a_version
from rocmonitor.config import ALL, MonitorConfig

RELAPSE = timedelta(days=14)  # a trouble that is back within so long is the same one
SLACK = 7  # the periods by which a smaller segment or a slower rule may misplace the start of a fault


class News(NamedTuple):
    """What one pass has to say."""

    records: list[IncidentRecord]  # all of them, each with what people now know of it
    events: list[Event]
    closings: list[Event]  # only for the channels that hold alerts open
    trouble: Trouble | None


@dataclass(frozen=True)
class Episode:
    """A monitor's incidents at one moment, each of which has an id, and what people know of them."""

    records: Sequence[IncidentRecord]
    memory: AlertMemory
    silenced: Collection[str]  # the names of rules
    config: MonitorConfig
    now: datetime

    def news(self) -> News:
        """Decide who is told what."""
        records = sorted(self.records, key=lambda each: (not self._blames_a_version(each), importance(each)))
        if self.memory.is_upgraded:
            return self._after_upgrade(records)
        trouble, events, known = self.memory.trouble, [], [each for each in records if each.is_known_to_fire]
        is_over = not any(each.state == "firing" and each.level == "alert" for each in records)
        for at, record in enumerate(records):
            if record.rule in self.silenced:
                continue
            if self._is_firing_news(record) and self._is_explained(record, known):
                records[at] = _folded(record)
            elif self._is_firing_news(record):
                is_back = record.level == "alert" and self._is_relapse(trouble, of_rule=record.rule)
                trouble = self._joining(trouble, record) if record.level == "alert" else trouble
                records[at] = _told(record, "firing", trouble if record.level == "alert" else None)
                events.append(Event.firing(records[at], is_relapse=is_back, is_restated=_is_restated(record)))
                known += [records[at]] if self._blames_a_version(record) else []
            elif (is_over and record.is_known_to_fire and not self._is_sent(record)) or self._came_and_went(record):
                records[at] = _told(record, "resolved", None)
                started_at = trouble.started_at if trouble and _is_part_of(record, trouble) else record.started_at
                events.append(Event.resolved(records[at], started_at, self.config, self.now))
        if is_over and trouble and trouble.ended_at is None and not any(each.is_known_to_fire for each in records):
            trouble = trouble.model_copy(update={"ended_at": self.now})
        return News(records, events, [], trouble)

    def has_news(self, record: IncidentRecord) -> bool:
        """Whether what people know of it is out of date, as during a silence or until the whole trouble is over."""
        return self._is_firing_news(record) or (record.is_known_to_fire and not self._is_sent(record))

    def _after_upgrade(self, records: list[IncidentRecord]) -> News:
        """What the new rules make of old periods is no news. But a pager must not hold what no longer fires."""
        closings = []
        for at, record in enumerate(records):
            if record.is_known_to_fire and not self._is_sent(record):
                records[at] = _told(record, "resolved", None)
                closings.append(Event.resolved(records[at], record.started_at, self.config, self.now))
            elif record.is_known_to_fire and record.announced:
                records[at] = replace(record, announced=record.announced._replace(excess=record.excess))
            elif self._is_sent(record) and RULES[record.rule].checks and record.id not in self.memory.held:
                records[at] = _folded(record)
        first = next((each for each in records if each.is_known_to_fire and each.level == "alert"), None)
        return News(records, [], closings, self._joining(None, first) if first else None)

    def _is_sent(self, record: IncidentRecord) -> bool:
        return record.state == "firing" and (record.level == "alert" or record.rule in self.config.alerts.tell)

    def _is_firing_news(self, record: IncidentRecord) -> bool:
        known = record.announced
        is_new = known is None or known.state != "firing"
        return self._is_sent(record) and (is_new or (known is not None and record.excess > MUCH_WORSE * known.excess))

    def _came_and_went(self, record: IncidentRecord) -> bool:
        """Whether an alert opened and ended since the last period that was judged. In a backfill that is no news."""
        if (
            record.announced
            or record.resolution != RECOVERED
            or record.detected_at != self.now
            or record.level != "alert"
        ):
            return False
        is_judged_at_once = "label_age" in record.figures or not RULES[record.rule].needs_labels
        newest = self.memory.judged.scores if is_judged_at_once else self.memory.judged.settled
        return newest is not None and record.incident.started > newest

    def _is_explained(self, record: IncidentRecord, known: Sequence[IncidentRecord]) -> bool:
        """Whether people would learn nothing from it, given the incidents that they know to fire."""
        rule = RULES[record.rule]
        for other in () if self._blames_a_version(record) else known:  # that there is one to roll back is always news
            has_ended = other.resolved_at is not None and (self.now - other.resolved_at > RELAPSE or not rule.checks)
            if other.id == record.id or has_ended or (record.is_known_to_fire and other.segment == record.segment):
                continue
            began_with_it = record.since <= other.incident.findings[-1].period + SLACK
            if other.rule == record.rule or other.rule in rule.follows:
                # A later step of the whole monitor's scores is a fault of its own, and may be the worse one.
                is_own_fault = record.rule in OF_SCORES and record.segment == ALL and other.rule != record.rule
                is_as_wide = other.segment in (ALL, record.segment) or self._blames_a_version(other)
                if is_as_wide and (began_with_it or not is_own_fault):
                    return True
                if ALL not in (other.segment, record.segment) and began_with_it:
                    return True
        return False

    def _blames_a_version(self, record: IncidentRecord) -> bool:
        return blames_a_version(record.rule, record.segment, self.config)

    def _is_relapse(self, trouble: Trouble | None, of_rule: str | None = None) -> bool:
        """Whether the trouble has only just ended, and if a rule is given, whether it began with that rule."""
        if trouble is None or trouble.ended_at is None or of_rule not in (None, trouble.key[1]):
            return False
        return self.now - trouble.ended_at <= RELAPSE

    def _joining(self, trouble: Trouble | None, record: IncidentRecord) -> Trouble:
        """The trouble that an alert is part of."""
        if trouble and (trouble.ended_at is None or self._is_relapse(trouble)):
            return trouble.model_copy(update={"ended_at": None})
        return Trouble(key=record.key, started_at=record.started_at)


def _is_part_of(record: IncidentRecord, trouble: Trouble) -> bool:
    return record.announced is not None and record.announced.trouble == trouble.key


def _is_restated(record: IncidentRecord) -> bool:
    """Whether it is told again though no later period was worse, as when labels come for its first ones."""
    return record.is_known_to_fire and bool(RULES[record.rule].checks) and len(record.incident.findings) == 1


def _told(record: IncidentRecord, state: State, trouble: Trouble | None) -> IncidentRecord:
    before = record.announced
    key = before.trouble if before and record.is_known_to_fire else trouble.key if trouble else None
    return replace(record, announced=Announced(state, record.excess, before.times + 1 if before else 1, key))


def _folded(record: IncidentRecord) -> IncidentRecord:
    """Another's message has told of it, so it is news only if it gets much worse."""
    if record.announced and record.is_known_to_fire:
        return replace(record, announced=record.announced._replace(excess=record.excess))
    return replace(record, announced=Announced("firing", record.excess, 0))
