"""The step of a pass that judges: it reads what the rules need, runs them, and stores their changes and message."""

from collections.abc import Sequence
from dataclasses import replace

import sqlalchemy as sa

from rocmonitor.alerts.clock_rules import AlertMemory, NewestJudged, Present, with_label_totals
from rocmonitor.alerts.episodes import Episode
from rocmonitor.alerts.incidents import IncidentRecord
from rocmonitor.alerts.judge import History, Judge
from rocmonitor.alerts.messages import Message
from rocmonitor.alerts.outlook import Outlook, look_out
from rocmonitor.alerts.rules import RULES
from rocmonitor.config import ALL
from rocmonitor.evaluation.causes import Causes
from rocmonitor.evaluation.job import Job
from rocmonitor.periods import EVER
from rocmonitor.queries.arrivals import Arrivals
from rocmonitor.queries.rule_inputs import read_rule_history
from rocmonitor.store import baselines, incidents, monitors, outbox, silences, summaries


def judge(job: Job, source_errors: Sequence[str], channels: Sequence[str], pagers: Sequence[str]) -> Message | None:
    """Bring the incidents up to date, and put at most one message in the outbox of the `channels`. Return it.

    The `pagers` are those among them that hold an alert open until it is closed.
    """
    name, config = job.name, job.config
    with job.read() as connection:
        since, reference_changed, before = monitors.unjudged(connection, name)
        silenced = silences.active(connection, name, job.now)
        is_silent = silences.EVERY_RULE in silenced
        overdue = Arrivals(connection, name, config, job.now).overdue()
        present = Present(job.now, config, before, overdue, source_errors, summaries.label_matches(connection, name))
        present = replace(present, memory=with_label_totals(present))
        history, judged = None, before.judged
        if since is not None:
            open_from = config.calendar.period_of(job.present)
            history = read_rule_history(connection, job.state, config, job.habits, since, open_from)
            judged = _newest_judged(connection, job)
        stored = _stored_records(connection, job, before, since, history)
        is_told = reference_changed and not is_silent and not before.is_upgraded
        notice = _notice(connection, job) if is_told else None
    new_eras = [] if before.eras is None else sorted(set(job.state.eras) - set(before.eras))
    rules = Judge(name, present, since, history, list(stored.values()), new_eras, Causes(job).added_to)
    records = rules.run()
    memory = present.memory.model_copy(update={"judged": judged, "eras": tuple(job.state.eras), "is_upgraded": False})
    if (
        history is None
        and records == list(stored.values())
        and memory == before
        and not (reference_changed or before.held)
    ):
        return None
    outlook = _outlook(rules, records) if history and job.states_history else None
    with job.write() as connection:
        records = [each if each.id else replace(each, id=incidents.save(connection, each)) for each in records]
        episode = Episode(records, before, RULES if is_silent else silenced, config, job.now)
        news = episode.news()
        for record in news.records:
            if record != stored.get(record.id):
                incidents.save(connection, record)
        message = Message.of(name, news.events, notice, job.now) if news.events or notice else None
        if message:
            outbox.enqueue(connection, name, channels, message, job.now)
        if news.closings and pagers:
            outbox.enqueue(connection, name, pagers, Message.of(name, news.closings, None, job.now), job.now)
        held = tuple(sorted(record.key[-1] for record in news.records if episode.has_news(record)))
        monitors.mark_judged(connection, name, memory.model_copy(update={"held": held, "trouble": news.trouble}))
        if outlook:
            monitors.update(connection, name, outlook=outlook._asdict())
    return message


def _stored_records(
    connection: sa.Connection, job: Job, memory: AlertMemory, since: int | None, history: History | None
) -> dict[int | None, IncidentRecord]:
    records = incidents.firing(connection, job.name) + incidents.by_id(connection, job.name, memory.held)
    if history and since is not None:
        records += incidents.ended_since(connection, job.name, history.memory.start(since, of_whole=True))
        records += incidents.accepted(connection, job.name) if job.state.eras else []
    return {record.id: record for record in records}


def _outlook(rules: Judge, records: Sequence[IncidentRecord]) -> Outlook:
    assert rules.history
    history, whole = rules.history, rules.history.series[ALL]
    if not len(whole) or whole.periods[-1] < history.eras[-1].start:
        return Outlook()
    newest = int(whole.periods[-1])
    return look_out(history.context(ALL, range(newest, newest + 1), rules.guard_of(history.eras[-1])), records)


def _newest_judged(connection: sa.Connection, job: Job) -> NewestJudged:
    ended = range(EVER.start, job.config.calendar.period_of(job.present))
    return NewestJudged(
        scores=summaries.newest_with(connection, job.name, "rows", ended),
        settled=summaries.newest_with(connection, job.name, "complete", ended),
    )


def _notice(connection: sa.Connection, job: Job) -> str:
    baseline = baselines.of_segment(connection, job.name, ALL, job.config).get(baselines.eras(job.state)[-1].start)
    return f"The reference is now {baseline.describe()}." if baseline else "A new reference is being learnt."
