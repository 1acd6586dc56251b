"""The step of a pass that derives how labels come, and brings the stored account of each period up to date."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

import sqlalchemy as sa

from rocmonitor.alerts.account import Account, Clock, Cutoff, Habits, Stage
from rocmonitor.alerts.ages import age_table
from rocmonitor.alerts.habits import (
    cutoff_in,
    cutoff_of_version,
    find_cutoffs,
    labels_flip,
    labels_look_final,
    opening_periods,
    recent_periods,
)
from rocmonitor.alerts.reference import PeriodCounts
from rocmonitor.config import ALL
from rocmonitor.evaluation.job import Job
from rocmonitor.periods import EVER, to_micros
from rocmonitor.queries.arrivals import Arrivals
from rocmonitor.stats import Counters
from rocmonitor.stats.label_changes import UNKNOWN_AGE
from rocmonitor.store import baselines, history, monitors, rollups, settings, summaries
from rocmonitor.store.rollups import Stale
from rocmonitor.store.schema import Record
from rocmonitor.store.statements import in_groups

CELLS_AT_A_TIME = 500


def keep_accounts(job: Job) -> None:
    """Mark as stale what new settings, habits or the passing of time have changed, and account for what is stale."""
    with job.write() as connection:
        _adopt_settings(connection, job)
        changed = [each.period for each in rollups.stale(connection, job.name).get(ALL, {}).get(False, [])]
        before, job.habits = job.habits, _derive_habits(connection, job, changed)
        clock = Clock.at(job.present, job.config, job.habits)
        last_clock = Clock(*job.state.clock) if job.state.clock else None
        _mark_what_habits_change(connection, job, before, clock)
        if (job.habits, clock) != (before, last_clock):
            monitors.update(connection, job.name, label_habits=job.habits._asdict(), clock=clock)
        elif not changed:
            return
        _set_stages(connection, job, clock, last_clock, changed)
        stale = {segment: of[False] for segment, of in rollups.stale(connection, job.name).items() if of[False]}
    _account_for(job, stale)


def _mark_what_habits_change(connection: sa.Connection, job: Job, before: Habits, clock: Clock) -> None:
    now, moved = job.habits, set(job.habits.cutoffs) ^ set(before.cutoffs)
    if (now.has_ages, now.dated_from) != (before.has_ages, before.dated_from) or any(
        not each.version or each in (*now.cutoffs[:1], *before.cutoffs[:1])  # reference batches are cut at the first
        for each in moved
    ):
        rollups.mark_all_stale(connection, job.name)
    elif starts := [each.start for each in moved] + ([clock.awaited_from] if now.flips != before.flips else []):
        rollups.mark_all_stale(connection, job.name, since=min(starts))


def _adopt_settings(connection: sa.Connection, job: Job) -> None:
    digest = settings.digest(job.config, job.state.eras)
    if digest != job.state.settings:
        rollups.mark_all_stale(connection, job.name)
        history.keep_only(connection, job.name, job.config.window_sizes)
        baselines.keep_only(connection, job.name, baselines.eras(job.state))
        monitors.update(connection, job.name, settings=digest)
        if job.state.stored_settings is None:  # later ones are stored by whoever is given them
            monitors.update(connection, job.name, stored_settings=settings.to_store(job.config))


def _set_stages(connection: sa.Connection, job: Job, clock: Clock, last: Clock | None, changed: Sequence[int]) -> None:
    """Look at the periods that have changed, and at those that some hand of the clock has passed."""
    passed = [range(*sorted(hands)) for hands in zip(clock, last, strict=True)] if last else [EVER]
    spans = [span for span in (*passed, range(changed[0], changed[-1] + 1) if changed else range(0)) if span]
    by_stage = defaultdict(list)
    for period, row in {
        at: row for span in spans for at, row in summaries.facts(connection, job.name, span).items()
    }.items():
        stage = clock.stage_of(period, awaits_labels=row.unlabelled > 0)
        if stage != row.stage or period in changed:  # a new segment starts at no stage
            by_stage[stage].append(period)
    for stage, periods in by_stage.items():
        rollups.set_stage(connection, job.name, periods, stage)


def _account_for(job: Job, stale: Mapping[str, list[Stale]]) -> None:
    if not stale:
        return
    periods = [each.period for own in stale.values() for each in own]
    with job.read() as connection:
        facts = summaries.facts(connection, job.name, range(min(periods), max(periods) + 1))
    cells = [(segment, each) for segment, own in stale.items() for each in own]
    for group in in_groups(cells, CELLS_AT_A_TIME):
        with job.read() as connection:
            by_segment = {
                segment: dict(_cached_parts(connection, job, segment, [each for _, each in own], facts))
                for segment, own in groupby(group, itemgetter(0))
            }
        with job.write() as connection:
            for segment, rows in by_segment.items():
                rollups.update(connection, job.name, segment, rows)


def _cached_parts(
    connection: sa.Connection, job: Job, segment: str, stale: Sequence[Stale], facts: Mapping[int, Record]
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield what is stored of each account. A settled period with no late labels needs no counters for that."""
    before = {each.period: each for each in stale}
    is_plain = not job.habits.has_ages
    plain = [period for period in before if is_plain and period in facts and facts[period].stage == Stage.SETTLED]
    yield from (
        (period, {"is_fair": True, "is_complete": True, "ages": None, "has_new_rows": True}) for period in plain
    )
    others = sorted(before.keys() - set(plain))
    for account in rollups.accounts(connection, job.name, segment, others, job.config, job.habits):
        old, table = before[account.period], None
        if _has_ages(account, facts[account.period].is_live):
            table = age_table(account.awaited_rows, job.config.higher_is).astype("<f8").tobytes()
        # Labels that would mislead are in no summary, so a summary changes only with its rows or its fairness.
        is_new = old.has_new_rows or account.is_fair != old.is_fair
        values = {"is_fair": account.is_fair, "is_complete": account.is_complete, "ages": table, "has_new_rows": is_new}
        yield account.period, values


def _has_ages(account: Account, is_live: bool) -> bool:
    """Whether it is known when each of the period's labels came."""
    habits = account.habits
    is_dated = habits.dated_from is not None and account.period >= habits.dated_from
    is_known = (is_live or is_dated) and UNKNOWN_AGE not in account.stored.changes["age"]
    return habits.has_ages and account.stage is not Stage.OPEN and is_known


def _derive_habits(connection: sa.Connection, job: Job, changed: Sequence[int]) -> Habits:
    """The habits now. What no `changed` period can have moved is taken from the last pass."""
    name, config, habits = job.name, job.config, job.habits
    overdue = Arrivals(connection, name, config, job.now).overdue_labels()
    habits = habits._replace(stalled_since=to_micros(overdue.due) if overdue else None)
    if not changed and habits.flips is not None:
        return habits
    found = summaries.of_habits(connection, name)
    habits = habits._replace(has_ages=found.newest_changed is not None, dated_from=found.dated_from)
    if changed:
        habits = habits._replace(cutoffs=_cutoffs(connection, job, changed) if found.without_label else ())
    return habits._replace(flips=_flips(connection, job, found))


def _flips(connection: sa.Connection, job: Job, found: Record) -> bool | None:
    name, config = job.name, job.config
    if found.newest_flipped is not None:
        recent = summaries.facts(connection, job.name, recent_periods(found.newest, config))
        flipped, positives = (sum(getattr(row, of) or 0 for row in recent.values()) for of in ("flipped", "positives"))
        with_flips = (
            each for period, row in recent.items() if row.flipped for each in _stored(connection, job, [period])
        )
        if labels_flip(flipped, positives, with_flips, config):
            return True
    waited = config.calendar.period_of(job.now - config.labels.wait)
    if not config.labels.has_stated_wait or (found.oldest_live is not None and found.oldest_live < waited):
        return False
    ended = range(EVER.start, config.calendar.period_of(job.now))
    periods, reference = (
        [
            PeriodCounts(row.period, row.positives, row.negatives, row.unlabelled, False)
            for row in rollups.outline(connection, name, ALL, span, is_reference)
        ]
        for span, is_reference in ((ended, False), (EVER, True))
    )
    return False if labels_look_final(periods, reference, config) else None


def _cutoffs(connection: sa.Connection, job: Job, changed: Sequence[int]) -> tuple[Cutoff, ...]:
    has_new_settings = job.state.settings != settings.digest(job.config, job.state.eras)

    def positives_in(periods: range) -> dict[int, int]:
        return {row.period: row.positives for row in rollups.outline(connection, job.name, ALL, periods)}

    def cutoff_of(start: int, opening: list[int]) -> float | None:
        if not has_new_settings and set(changed).isdisjoint(opening):
            return job.habits.cutoff_in(start).score
        counters = (each for _, each in _stored(connection, job, opening))
        return cutoff_in(counters, opening[0], job.config)

    of_eras = find_cutoffs(baselines.eras(job.state), positives_in, cutoff_of, job.config)
    return of_eras + (_cutoffs_of_versions(connection, job) if job.config.version else ())


def _cutoffs_of_versions(connection: sa.Connection, job: Job) -> tuple[Cutoff, ...]:
    """Only a version whose first periods have changed is looked at again."""
    config, found = job.config, {each.version: [each] for each in job.habits.cutoffs if each.version}
    for segment, stale in rollups.stale(connection, job.name).items():
        if (version := config.version_of(segment)) and stale[False]:
            outline = rollups.outline(connection, job.name, segment)
            opening = opening_periods({row.period: row.positives for row in outline}, config)
            if not opening or stale[False][0].period <= opening[-1]:
                accounts = rollups.accounts(connection, job.name, segment, opening, config, job.habits)
                found[version] = [*cutoff_of_version(version, {of.period: of.stored for of in accounts}, config)]
    return tuple(sorted(cutoff for own in found.values() for cutoff in own))


def _stored(connection: sa.Connection, job: Job, periods: Sequence[int]) -> Iterator[tuple[int, Counters]]:
    found = rollups.accounts(connection, job.name, ALL, periods, job.config, job.habits)
    return ((each.period, each.stored) for each in found)
