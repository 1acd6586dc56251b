"""One pass of judging: from the stored incidents and what is new, to the records that change and who is told."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from rocmonitor.alerts.incidents import ACCEPTED, RECOVERED, RESTATED, Finding, Incident, IncidentRecord, reconcile
from rocmonitor.alerts.memory import AlertMemory
from rocmonitor.alerts.replay import Era, Key, replay
from rocmonitor.alerts.rules import PERIOD_RULES, PRESENT_RULES, RULES
from rocmonitor.alerts.rules.base import Present
from rocmonitor.alerts.wording import show_span
from rocmonitor.config import ALL

_PERIOD_RULES = {rule.name: rule for rule in PERIOD_RULES}


class Change(NamedTuple):
    """A record to store, and whether people are told of it now."""

    record: IncidentRecord
    tell: bool


@dataclass(frozen=True)
class Judge:
    """All that one pass knows of a monitor."""

    monitor: str
    present: Present
    since: int | None  # the earliest period that changed, if any did
    eras: Sequence[Era]  # those that reach `since`
    records: Sequence[IncidentRecord]  # those that fire, whose news is held, or that a replay may meet
    silenced: Collection[str]  # the names of rules
    newly_accepted: bool  # an era has been added since the last pass

    def run(self) -> tuple[list[Change], AlertMemory]:
        """Return the changes to store, oldest first, and the memory as the rules have brought it up to date."""
        changed = [] if self.since is None else list(self._replayed(self.since))
        firing = {record.rule for record in self._after(changed) if record.state == "firing" and record.segment == ALL}
        present = self.present
        for rule in PRESENT_RULES:
            present = replace(present, firing=frozenset(firing), memory=rule.remember(present))
            trouble = None if rule.name in present.config.alerts.off else rule.check(present)
            changed += self._with_trouble(rule.name, trouble)
            firing = firing | {rule.name} if trouble else firing - {rule.name}
        changes = [Change(record, self._should_tell(record, firing)) for record in changed]
        changed_ids = {record.id for record in changed}
        held = (record for record in self.records if record.id in present.memory.held and record.id not in changed_ids)
        changes += [Change(record, True) for record in held if self._should_tell(record, firing)]
        return sorted(changes, key=lambda change: change.record.started_at), present.memory

    def _after(self, changed: list[IncidentRecord]) -> list[IncidentRecord]:
        changed_ids = {record.id for record in changed}
        return [*changed, *(record for record in self.records if record.id not in changed_ids)]

    def _with_trouble(self, rule: str, trouble: str | None) -> list[IncidentRecord]:
        """The record of a rule that judges the present, if the `trouble` opens, rewords or ends it."""
        now = self.present.now
        stored = next((record for record in self.records if record.rule == rule and record.state == "firing"), None)
        if trouble is None:
            resolution = RESTATED if rule in self.present.config.alerts.off else RECOVERED
            return [stored.ended(resolution, now)] if stored else []
        if stored:
            return [] if stored.message == trouble else [replace(stored, message=trouble)]
        period = self.present.config.calendar.period_of(now)
        incident = Incident((Finding(period, period, 0.0, {}),))
        return [IncidentRecord(self.monitor, ALL, rule, incident, trouble, now, now)]

    def _replayed(self, since: int) -> Iterator[IncidentRecord]:
        """Yield the records that a replay from `since` adds or changes."""
        known = [
            record
            for record in sorted(self.records, key=lambda record: record.started_at)
            if record.rule in _PERIOD_RULES and (record.state == "firing" or record.incident.resolved is not None)
        ]
        stored: dict[Key, list[IncidentRecord]] = defaultdict(list)
        replayed: dict[Key, list[IncidentRecord]] = defaultdict(list)
        for record in known:
            if record.incident.is_open_from(since):
                stored[record.segment, record.rule].append(record)
        for era in self.eras:
            before = range(era.periods.start, min(since, era.periods.stop))
            earlier = (record for record in known if record.incident.started in before)
            last = {(record.segment, record.rule): record.incident.before(since) for record in earlier}
            for key, found in replay(era, last, since, self.present.config).items():
                if key[1] in self.present.config.alerts.off:
                    continue
                replayed[key] += [self._record(*key, incident) for incident in found if incident.is_open_from(since)]
        for key in sorted(stored.keys() | replayed.keys()):
            records = reconcile(stored[key], replayed[key], self.present.now, accepted=self.newly_accepted)
            yield from (record for record in records if record not in stored[key])

    def _record(self, segment: str, rule: str, incident: Incident) -> IncidentRecord:
        config = self.present.config
        calendar = config.calendar
        message = _PERIOD_RULES[rule].describe(incident.findings[-1], config)
        if len(incident.findings) > 1:  # the message is of the newest finding, whose dates are later
            message = f"This started {show_span(incident.started, incident.started, config)} and got worse. {message}"
        if segment != ALL:
            message = f"In {segment}: {message}"
        resolved_at = None
        if (period := incident.resolved) is not None:
            resolved_at = calendar.start(period) if incident.resolution == ACCEPTED else calendar.end(period)
        started_at = calendar.start(incident.started)
        return IncidentRecord(self.monitor, segment, rule, incident, message, started_at, self.present.now, resolved_at)

    def _should_tell(self, record: IncidentRecord, firing: set[str]) -> bool:
        if record.rule in self.silenced:
            return False
        if record.announced is None and not firing.isdisjoint(RULES[record.rule].explained_by):
            return False
        if record.id is None and record.resolution == RECOVERED:  # it came and went, which in a backfill is no news
            judged = self.present.memory.judged
            newest = judged.settled if _PERIOD_RULES[record.rule].needs_labels else judged.scores
            return newest is not None and record.incident.started > newest
        return record.is_news
