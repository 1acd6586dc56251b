"""The step of a pass that judges: it reads what the rules need, runs them, and stores their changes and message."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import replace

import sqlalchemy as sa

from rocmonitor.alerts.baseline import LabelBaseline
from rocmonitor.alerts.faults import is_already_told
from rocmonitor.alerts.incidents import IncidentRecord
from rocmonitor.alerts.judge import Change, Judge
from rocmonitor.alerts.memory import NewestJudged
from rocmonitor.alerts.messages import Event, Message, importance
from rocmonitor.alerts.replay import Era, reach
from rocmonitor.alerts.rules import RULES
from rocmonitor.alerts.rules.base import Present
from rocmonitor.alerts.rules.worse_reference import as_accepted
from rocmonitor.alerts.series import LONGEST_LOOKBACK
from rocmonitor.config import ALL
from rocmonitor.evaluation.causes import with_causes
from rocmonitor.evaluation.job import Job
from rocmonitor.periods import EVER
from rocmonitor.queries.arrivals import Arrivals
from rocmonitor.store import baselines, incidents, label_ages, monitors, outbox, silences, summaries

log = logging.getLogger("rocmonitor")


def judge(job: Job, source_errors: Sequence[str], channels: Sequence[str]) -> list[Event]:
    """Bring the incidents up to date, put one message in the outbox of the `channels`, and return its events."""
    with job.read() as connection:
        since, reference_changed, before = monitors.unjudged(connection, job.name)
        silenced = silences.active(connection, job.name, job.now)
        is_silent = silences.EVERY_RULE in silenced
        memory = Arrivals(connection, job.name, job.config, job.now).update(before, since)
        present = Present(job.now, job.config, memory, source_errors, summaries.label_matches(connection, job.name))
        rules = _read(connection, job, present, since, RULES if is_silent else silenced)
        judged = before.judged if since is None else _newest_judged(connection, job)
        notice = _notice(connection, job) if reference_changed and not is_silent else None
    changes, memory = rules.run()
    changes = _one_for_each_fault(job, changes, rules.records)
    memory = memory.model_copy(update={"judged": judged, "eras": tuple(job.state.eras)})
    if since is None and not changes and not reference_changed and memory == before:
        return []
    with job.write() as connection:
        events, held = _save(connection, changes, before.held)
        if events or notice:
            outbox.enqueue(connection, job.name, channels, Message.of(job.name, events, notice, job.now), job.now)
        monitors.mark_judged(connection, job.name, memory.model_copy(update={"held": held}))
    for event in events:
        log.log(logging.WARNING if event.state == "firing" else logging.INFO, "%s: %s", job.name, event.text)
    if notice:
        log.info("%s: %s", job.name, notice)
    return events


def _read(connection: sa.Connection, job: Job, present: Present, since: int | None, silenced: Collection[str]) -> Judge:
    memory, firing = present.memory, incidents.firing(connection, job.name)
    records = firing + incidents.by_id(connection, job.name, memory.held)
    new_eras = set() if memory.eras is None else set(job.state.eras) - set(memory.eras)
    eras = []
    if since is not None:
        records += incidents.ended_since(connection, job.name, since - LONGEST_LOOKBACK)
        for era in baselines.eras(job.state):
            if era.stop >= since:
                previous = _before_era(connection, job, era, firing if era.start in new_eras else [])
                eras.append(_read_era(connection, job, era, previous, since))
    distinct = {record.id: record for record in records}
    return Judge(job.name, present, since, eras, list(distinct.values()), silenced, bool(new_eras))


def _read_era(connection: sa.Connection, job: Job, era: range, previous: LabelBaseline | None, since: int) -> Era:
    by_segment = baselines.of_era(connection, job.name, era.start, job.config)
    periods = range(max(since - reach(by_segment.values(), job.config), era.start), era.stop)
    current = job.config.calendar.period_of(job.now)
    present = range(max(current, era.start), min(current + 1, era.stop))
    ongoing = summaries.series(connection, job.name, present, job.config, ALL, only_ended=False)
    ended = range(periods.start, min(current, era.stop) if ongoing else era.stop)
    young = label_ages.young_periods(connection, job.name, era, ended, job.config) if job.habits.has_ages else {}
    return Era(era, by_segment, summaries.series(connection, job.name, ended, job.config), previous, ongoing, young)


def _before_era(
    connection: sa.Connection, job: Job, era: range, being_accepted: list[IncidentRecord]
) -> LabelBaseline | None:
    """The whole monitor's baseline in the era before, as people knew it when they accepted this one."""
    start = next((other.start for other in baselines.eras(job.state) if other.stop == era.start), None)
    previous = None if start is None else baselines.of_segment(connection, job.name, ALL, job.config).get(start)
    if previous is None or previous.labels is None:
        return None
    return as_accepted(previous.labels, being_accepted + incidents.accepted_by(connection, job.name, era))


def _one_for_each_fault(job: Job, changes: list[Change], stored: Sequence[IncidentRecord]) -> list[Change]:
    """Add the causes, and keep quiet about what belongs to a fault that people know of."""
    records = with_causes(job, [change.record for change in changes], stored)
    return [
        Change(record.folded(), False) if tell and is_already_told(record, stored) else Change(record, tell)
        for record, (_, tell) in zip(records, changes, strict=True)
        if tell or record not in stored
    ]


def _newest_judged(connection: sa.Connection, job: Job) -> NewestJudged:
    ended = range(EVER.start, job.config.calendar.period_of(job.now))
    return NewestJudged(
        scores=summaries.newest_with(connection, job.name, "rows", ended),
        settled=summaries.newest_with(connection, job.name, "settled", ended),
    )


def _save(
    connection: sa.Connection, changes: list[Change], held_before: Collection[int]
) -> tuple[list[Event], tuple[int, ...]]:
    """Store the changes. Return the events to announce, and the ids of the incidents whose news must wait."""
    events, held = [], set(held_before)
    for record, tell in changes:
        record = record.told() if tell else record
        incident = incidents.save(connection, record)
        if tell:
            events.append(Event.of(replace(record, id=incident)))
        if record.is_news:
            held.add(incident)
        else:
            held.discard(incident)
    return sorted(events, key=importance), tuple(sorted(held))


def _notice(connection: sa.Connection, job: Job) -> str:
    baseline = baselines.of_segment(connection, job.name, ALL, job.config).get(baselines.eras(job.state)[-1].start)
    return f"The reference is now {baseline.describe()}." if baseline else "A new reference is being learnt."
