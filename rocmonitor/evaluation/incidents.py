"""The step of a pass that turns evidence into incidents, and their changes into one message."""

import logging
from collections import defaultdict
from collections.abc import Container, Iterator
from dataclasses import asdict, replace
from typing import Any

import sqlalchemy as sa

from rocmonitor.alerts.incidents import Finding, Incident
from rocmonitor.alerts.ledger import ACCEPTED, RECOVERED, Entry, reconcile
from rocmonitor.alerts.levels import RECENT
from rocmonitor.alerts.messages import Event, Message, describe, describe_errors, importance
from rocmonitor.alerts.replay import LONGEST_LOOK, Key, reach, replay
from rocmonitor.alerts.rules import PRESENT_RULES
from rocmonitor.config import ALL
from rocmonitor.evaluation import entries
from rocmonitor.evaluation.job import Job
from rocmonitor.evaluation.overdue import Watch
from rocmonitor.evaluation.references import reference_phrase
from rocmonitor.store import baselines, incidents, monitors, outbox, silences
from rocmonitor.store.rollups import EVER

log = logging.getLogger("rocmonitor")


def judge(job: Job) -> list[Event]:
    """Bring the incidents up to date, and return the changes that were announced."""
    before, since = job.state.alert_memory, job.state.judge_from
    with job.read() as connection:
        memory, changed = _judge_present(connection, job)
        if since is not None:
            changed += _replayed(connection, job, since)
            memory["judged"] = _newest_judged(connection, job)
        changed_ids = {entry.id for entry in changed}
        held_ids = [incident for incident in before.get("held", []) if incident not in changed_ids]
        held = [entries.entry_of(row) for row in incidents.by_id(connection, job.name, held_ids)]
        silenced = silences.active(connection, job.name, job.now) if changed or held or job.reference_changed else {}
        to_save = [(entry, _should_tell(connection, job, entry, silenced)) for entry in changed]
        to_save += [(entry, True) for entry in held if _should_tell(connection, job, entry, silenced)]
        notice = _notice(connection, job) if job.reference_changed and silences.EVERY_RULE not in silenced else None
    if since is None and not to_save and not job.reference_changed and memory == before:
        return []
    with job.write() as connection:
        events, untold = _save(connection, job.name, to_save)
        memory["held"] = sorted({*held_ids, *untold} - {event.incident for event in events})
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


def _judge_present(connection: sa.Connection, job: Job) -> tuple[dict[str, Any], list[Entry]]:
    """The memory for the next pass, and the entries of `no_data` and `source_error` that change."""
    before, watch = job.state.alert_memory, Watch(connection, job.name, job.config, job.now)
    rows, labels = watch.flows(before, job.state.judge_from)
    troubles = {}
    if (overdue := watch.trouble(rows, labels)) and overdue.is_live:
        troubles["no_data"] = overdue.text
    if job.source_errors:
        troubles["source_error"] = describe_errors(job.source_errors)
    changed = [] if troubles == before.get("troubles", {}) else list(_with_troubles(connection, job, troubles))
    memory = {"rows": asdict(rows), "labels": asdict(labels), "troubles": troubles, "channels": list(job.channels)}
    return before | memory, changed


def _with_troubles(connection: sa.Connection, job: Job, troubles: dict[str, str]) -> Iterator[Entry]:
    rows = incidents.firing(connection, job.name)
    firing = {row.rule: entries.entry_of(row) for row in rows if row.rule in PRESENT_RULES}
    period = job.config.calendar.period_of(job.now)
    for rule, text in troubles.items():
        opened = Entry(ALL, rule, Incident((Finding(period, period, 0.0, {}),)), text, job.now, job.now)
        yield replace(firing.get(rule, opened), message=text)
    for rule in sorted(firing.keys() - troubles.keys()):
        yield replace(firing[rule], resolution=RECOVERED, resolved_at=job.now)


def _replayed(connection: sa.Connection, job: Job, since: int) -> Iterator[Entry]:
    """The entries that a replay from `since` adds or changes."""
    rows = [*incidents.firing(connection, job.name), *incidents.ended_since(connection, job.name, since - LONGEST_LOOK)]
    known = sorted((entries.entry_of(row) for row in rows if row.rule not in PRESENT_RULES), key=lambda e: e.started_at)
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


def _newest_judged(connection: sa.Connection, job: Job) -> dict[str, int | None]:
    ended = range(EVER.start, job.config.calendar.period_of(job.now))
    return {what: incidents.newest_with(connection, job.name, ALL, what, ended) for what in ("scores", "settled")}


def _should_tell(connection: sa.Connection, job: Job, entry: Entry, silenced: Container[str]) -> bool:
    if entry.rule in silenced or silences.EVERY_RULE in silenced:
        return False
    if entry.id is None and entry.resolution == RECOVERED:  # it came and went, which in a backfill is no news
        newest = job.state.alert_memory.get("judged", {}).get("scores" if entry.rule == "score_shift" else "settled")
        return newest is not None and entry.incident.started > newest
    return entry.is_news and (bool(entry.announced) or not _is_retired(connection, job.name, entry.segment))


def _is_retired(connection: sa.Connection, monitor: str, segment: str) -> bool:
    """A segment that has long had no rows cannot recover, but neither is it going wrong now."""
    own, newest = (incidents.newest_with(connection, monitor, name, "scores", EVER) for name in (segment, ALL))
    return own is not None and newest is not None and newest - own > RECENT


def _save(connection: sa.Connection, monitor: str, to_save: list[tuple[Entry, bool]]) -> tuple[list[Event], list[int]]:
    """Store entries, each with whether to tell of it. Return the events, and the incidents whose news must wait."""
    events, untold = [], []
    for entry, tell in sorted(to_save, key=lambda pair: pair[0].started_at):
        stored = entry.told() if tell else entry
        incident = entries.save(connection, monitor, stored)
        if tell:
            events.append(Event.of(replace(stored, id=incident), monitor))
        elif entry.is_news:
            untold.append(incident)
    return sorted(events, key=importance), untold


def _notice(connection: sa.Connection, job: Job) -> str:
    row = baselines.of_segment(connection, job.name, ALL).get(baselines.eras(job.state)[-1].start)
    return f"The reference is now {reference_phrase(row, job.config)}." if row else "A new reference is being learnt."
