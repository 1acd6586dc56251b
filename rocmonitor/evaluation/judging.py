"""The step of a pass that turns evidence into incidents, and their changes into one message."""

import json
import logging
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import Any

import sqlalchemy as sa

from rocmonitor.alerts.incidents import Finding, Incident
from rocmonitor.alerts.ledger import ACCEPTED, RECOVERED, Entry, reconcile
from rocmonitor.alerts.messages import Event, Message, describe, importance
from rocmonitor.alerts.replay import LONGEST_LOOK, Key, reach, replay
from rocmonitor.config import ALL
from rocmonitor.evaluation import entries
from rocmonitor.evaluation.job import Job
from rocmonitor.evaluation.overdue import Watch
from rocmonitor.evaluation.verdict import reference_phrase
from rocmonitor.store import baselines, incidents, monitors, outbox, silences
from rocmonitor.store.rollups import EVER

log = logging.getLogger("rocmonitor")

CONDITIONS = ("no_data", "source_error")  # the rules that judge the present, not periods
MOST_ERRORS = 3

Memory = dict[str, Any]


def judge(job: Job) -> list[Event]:
    """Bring the incidents up to date, and return the changes that were announced."""
    before: Memory = job.state.alert_memory
    since = _earliest_change(job)
    with job.store.read() as connection:
        watch = Watch(connection, job.name, job.config, job.now)
        rows, labels = watch.flows(before, since)
        conditions = {"no_data": trouble[1]} if (trouble := watch.trouble(rows, labels)) and trouble[0].live else {}
        if job.source_errors:
            conditions["source_error"] = _source_trouble(job.source_errors)
        memory = before | {"rows": asdict(rows), "labels": asdict(labels), "eras": job.state.eras, "open": conditions}
        changed = [] if since is None else list(_replayed(connection, job, since))
        if conditions != before.get("open", {}):
            changed += _conditions_changed(connection, job, conditions)
        if since is not None:
            memory["judged"] = _newest_judged(connection, job)
        held = [entries.entry_of(row) for row in incidents.by_id(connection, job.name, before.get("held", []))]
        silenced = silences.active(connection, job.name, job.now) if changed or held or job.reference_changed else {}
    news = _news(changed, held, before.get("judged", {}))
    is_silenced = {entry.rule for entry in news if entry.rule in silenced or silences.EVERY_RULE in silenced}
    is_quiet = since is None and not changed and not job.reference_changed and all(e.rule in is_silenced for e in news)
    if is_quiet and json.loads(json.dumps(memory)) == before:
        return []
    with job.write() as connection:
        events, memory["held"] = _record(connection, job, changed, news, is_silenced)
        notice = _notice(connection, job) if job.reference_changed and silences.EVERY_RULE not in silenced else None
        if events or notice:
            outbox.enqueue(connection, job.name, job.channels, Message.of(job.name, events, notice, job.now), job.now)
        monitors.mark_judged(connection, job.name, memory)
    for event in events:
        log.log(logging.WARNING if event.state == "firing" else logging.INFO, "%s: %s", job.name, event.text)
    if notice:
        log.info("%s: %s", job.name, notice)
    return events


def firing_events(connection: sa.Connection, monitor: str) -> list[Event]:
    """What fires now, the most important first."""
    found = (Event.of(entries.entry_of(row), monitor) for row in incidents.firing(connection, monitor))
    return sorted(found, key=importance)


def _earliest_change(job: Job) -> int | None:
    moved_eras = set(job.state.eras) ^ set(job.state.alert_memory.get("eras", []))
    return min({job.state.judge_from, *moved_eras} - {None}, default=None)


def _replayed(connection: sa.Connection, job: Job, since: int) -> Iterator[Entry]:
    """The entries that a replay from `since` adds or changes."""
    rows = [*incidents.firing(connection, job.name), *incidents.ended_since(connection, job.name, since - LONGEST_LOOK)]
    known = sorted((entries.entry_of(row) for row in rows if row.rule not in CONDITIONS), key=lambda e: e.started_at)
    stored, replayed = defaultdict[Key, list[Entry]](list), defaultdict[Key, list[Entry]](list)
    for entry in known:
        if entry.incident.resolved is None or entry.incident.resolved >= since:
            stored[entry.segment, entry.rule].append(entry)
    for era in baselines.eras(job.state):
        if era.stop < since:
            continue
        earlier = (entry for entry in known if era.start <= entry.incident.started < min(since, era.stop))
        last = {(entry.segment, entry.rule): entry.incident.before(since) for entry in earlier}
        for key, found in _replay_era(connection, job, era, last, since).items():
            current = (incident for incident in found if incident.resolved is None or incident.resolved >= since)
            replayed[key] += [_entry(job, key, incident, era) for incident in current]
    for key in sorted(stored.keys() | replayed.keys()):
        yield from (entry for entry in reconcile(stored[key], replayed[key], job.now) if entry not in stored[key])


def _replay_era(
    connection: sa.Connection, job: Job, era: range, last: dict[Key, Incident], since: int
) -> dict[Key, list[Incident]]:
    found = incidents.all_baselines(connection, job.name, era.start)
    normals = {row.segment: entries.normal_from(row, era, job.config) for row in found}
    periods = range(max(since - reach(normals.values(), job.config), era.start), era.stop)
    series = entries.series_from(incidents.evidence(connection, job.name, periods), job.config)
    return replay(series, normals, last, since, job.config)


def _entry(job: Job, key: Key, incident: Incident, era: range) -> Entry:
    calendar = job.config.calendar
    text = describe(*key, incident.findings[-1], job.config)
    entry = Entry(*key, incident, text, calendar.start(incident.started), job.now)
    if incident.resolved is not None:
        return replace(entry, resolution=RECOVERED, resolved_at=calendar.end(incident.resolved))
    if era.stop < EVER.stop:
        accepted = replace(incident, resolved=era.stop)
        return replace(entry, incident=accepted, resolution=ACCEPTED, resolved_at=calendar.start(era.stop))
    return entry


def _source_trouble(errors: list[str]) -> str:
    more = f" And {len(errors) - MOST_ERRORS:,} more." if errors[MOST_ERRORS:] else ""
    return f"A source cannot be read. {' '.join(errors[:MOST_ERRORS])}{more}"


def _conditions_changed(connection: sa.Connection, job: Job, conditions: dict[str, str]) -> Iterator[Entry]:
    firing = {
        row.rule: entries.entry_of(row) for row in incidents.firing(connection, job.name) if row.rule in CONDITIONS
    }
    period = job.config.calendar.period_of(job.now)
    for rule, text in conditions.items():
        opened = Entry(ALL, rule, Incident((Finding(period, period, 0.0, {}),)), text, job.now, job.now)
        yield replace(firing.get(rule, opened), message=text)
    for rule in sorted(firing.keys() - conditions.keys()):
        yield replace(firing[rule], resolution=RECOVERED, resolved_at=job.now)


def _newest_judged(connection: sa.Connection, job: Job) -> dict[str, int | None]:
    ended = range(EVER.start, job.config.calendar.period_of(job.now))
    return {what: incidents.newest_with(connection, job.name, ALL, what, ended) for what in ("scores", "verdicts")}


def _news(changed: list[Entry], held: list[Entry], judged: dict[str, int | None]) -> list[Entry]:
    """What changed, and what a silence held back. An incident that came and went is news only in new periods."""

    def came_and_went(entry: Entry) -> bool:
        newest = judged.get("scores" if entry.rule == "score_shift" else "verdicts")
        return (
            entry.id is None
            and entry.resolution == RECOVERED
            and newest is not None
            and entry.incident.started > newest
        )

    changed_ids = {entry.id for entry in changed}
    candidates = [*changed, *(entry for entry in held if entry.id not in changed_ids)]
    return [entry for entry in candidates if entry.is_news or came_and_went(entry)]


def _record(
    connection: sa.Connection, job: Job, changed: list[Entry], news: list[Entry], silenced: set[str]
) -> tuple[list[Event], list[int]]:
    """Store the entries. Return the events to announce, and the incidents that wait for a silence to end."""
    events, held = [], []
    is_news = set(map(id, news))
    for entry in sorted({id(entry): entry for entry in (*changed, *news)}.values(), key=lambda entry: entry.started_at):
        is_told = id(entry) in is_news and entry.rule not in silenced
        stored = entry.told() if is_told else entry
        incident = entries.save(connection, job.name, stored)
        if is_told:
            events.append(Event.of(replace(stored, id=incident), job.name))
        elif entry.is_news:
            held.append(incident)
    return sorted(events, key=importance), held


def _notice(connection: sa.Connection, job: Job) -> str:
    row = baselines.of_segment(connection, job.name, ALL).get(baselines.eras(job.state)[-1].start)
    return f"The reference is now {reference_phrase(row, job.config)}." if row else "A new reference is being learnt."
