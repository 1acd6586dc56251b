"""The step of a pass that notices how labels come, and works out what those of each changed period are worth."""

from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import Any

import sqlalchemy as sa

from rocmonitor.alerts.ages import age_table
from rocmonitor.alerts.cutoffs import find_cutoff, rows_in_range
from rocmonitor.alerts.habits import LabelHabits
from rocmonitor.alerts.reference import LABELS_NEEDED, learning_periods
from rocmonitor.alerts.settling import Settling, is_biased, is_decided, labels_flip
from rocmonitor.alerts.young_periods import longest_learning
from rocmonitor.config import ALL
from rocmonitor.evaluation.job import Job
from rocmonitor.stats import Counters
from rocmonitor.stats.label_changes import UNKNOWN_AGE
from rocmonitor.store import baselines, label_ages, monitors, rollups
from rocmonitor.store.schema import Record
from rocmonitor.store.statements import in_groups

FLIPS_SEEN_OVER = 64  # periods
MOST_POSITIVES = 0.8
PERIODS_AT_A_TIME = 200


def study_labels(job: Job) -> None:
    """Bring the habits up to date, and then each stale period's age table. Complete labels cost one query."""
    before = job.habits
    with job.read() as connection:
        stale = label_ages.stale(connection, job.name, before.keeps_wait(job.config))
        habits = _noticed(connection, job, stale.get(ALL, []))
    if habits != before:
        job.habits = habits
        with job.write() as connection:
            monitors.update(connection, job.name, label_habits=habits._asdict())
            if habits._replace(has_ages=before.has_ages) != before:
                rollups.mark_all_stale(connection, job.name)
                rollups.settle(connection, job.name, Settling.at(job.now, job.config, habits))
                stale = label_ages.stale(connection, job.name, habits.keeps_wait(job.config))
    for segment, rows in stale.items():
        for periods in in_groups([row.period for row in rows], PERIODS_AT_A_TIME):
            with job.read() as connection:
                studied = [_studied(cell, job) for cell in label_ages.cells(connection, job.name, segment, periods)]
            with job.write() as connection:
                label_ages.store(connection, job.name, segment, studied)


def _studied(cell: Record, job: Job) -> dict[str, Any]:
    config, habits = job.config, job.habits
    counters = rows_in_range(Counters.from_bytes(cell.counters), habits.cutoff_in(cell.period), config.higher_is)
    is_dated = habits.dated_from is not None and cell.period >= habits.dated_from
    has_ages = cell.ended and (cell.is_live or is_dated) and UNKNOWN_AGE not in counters.changes["age"]
    return {
        "at": cell.period,
        "ages": age_table(counters, config.higher_is).astype("<f8").tobytes() if has_ages else None,
        "is_biased": not cell.settled and is_biased(counters, config, habits),
        "is_decided": cell.ended and not cell.settled and is_decided(counters, config, habits),
    }


def _noticed(connection: sa.Connection, job: Job, stale: list[Record]) -> LabelHabits:
    """The habits, given the whole monitor's `stale` periods with late labels."""
    habits = job.habits
    if stale or habits.cutoffs:
        habits = habits._replace(cutoffs=_cutoffs(connection, job, [row.period for row in stale]))
    if not stale:
        return habits
    changed = sorted(row.period for row in stale if row.has_changes)
    cells = label_ages.cells(connection, job.name, ALL, changed[:FLIPS_SEEN_OVER] + changed[-FLIPS_SEEN_OVER:])
    counters = {cell.period: Counters.from_bytes(cell.counters) for cell in cells}
    dated = [cell.period for cell in cells if not cell.is_live and (counters[cell.period].changes["age"] > 0).any()]
    if dated:
        habits = habits._replace(dated_from=min(dated if habits.dated_from is None else [habits.dated_from, *dated]))
    if not habits.flips and any((each.changes["count"] < 0).any() for each in counters.values()):
        recent = range(changed[-1] - FLIPS_SEEN_OVER, changed[-1] + 1)
        counters |= _counters(connection, job, list(recent))
        if labels_flip(counters, job.config):
            habits = habits._replace(flips=True)
    if habits.flips is None and habits.keeps_wait(job.config) and _labels_look_final(connection, job):
        habits = habits._replace(flips=False)
    return habits._replace(has_ages=True)


def _labels_look_final(connection: sa.Connection, job: Job) -> bool:
    """Whether a whole wait went by with no flips, or else the newest periods already have their usual positives."""
    if label_ages.has_watched_a_wait(connection, job.name):
        return True
    periods = [
        row for row in rollups.outline(connection, job.name, ALL) if row.ended and row.negatives > row.unlabelled
    ]
    usual, later = rollups.outline(connection, job.name, ALL, reference=True), periods
    if not usual:
        usual, later = periods[: learning_periods(job.config)], periods[learning_periods(job.config) :]
    rate = sum(row.positives for row in usual) / max(sum(row.positives + row.negatives for row in usual), 1)
    positives, expected = 0, 0.0
    for row in reversed(later):
        positives, expected = positives + row.positives, expected + rate * (row.positives + row.negatives)
        if expected >= LABELS_NEEDED:
            return bool(positives >= MOST_POSITIVES * expected)
    return False


def _cutoffs(connection: sa.Connection, job: Job, changed: list[int]) -> tuple[tuple[int, float | None], ...]:
    """Each era's cut-off: the strictest that has held since its start, or since a dated threshold took effect."""
    strictest = min if job.config.higher_is == "positive" else max
    stored, cutoffs = dict(job.habits.cutoffs), []
    for era in baselines.eras(job.state):
        bounds = [era.start, *sorted(start for start in job.config.threshold_changes if start in era), era.stop]
        openings = [list(_opening(connection, job, range(*stretch))) for stretch in pairwise(bounds)]
        if era.start in stored and not any(set(changed).intersection(periods) for periods in openings):
            cutoffs.append((era.start, stored[era.start]))
            continue
        found = []
        for periods in filter(None, openings):
            pooled = Counters.merge(_counters(connection, job, periods).values())
            found.append(find_cutoff(pooled, job.config.higher_is, job.config.threshold_in(periods[0])))
        cutoffs.append((era.start, strictest((cutoff for cutoff in found if cutoff is not None), default=None)))
    return tuple(cutoffs) if any(cutoff is not None for _, cutoff in cutoffs) else ()


def _opening(connection: sa.Connection, job: Job, stretch: range) -> Iterator[int]:
    """Yield the first periods of a stretch, about as many as a reference takes."""
    rows = label_ages.first_periods(connection, job.name, stretch, longest_learning(job.config))
    for taken, (row, positives) in enumerate(zip(rows, accumulate(row.positives for row in rows), strict=True), 1):
        yield row.period
        if taken >= learning_periods(job.config) and positives >= LABELS_NEEDED:
            return


def _counters(connection: sa.Connection, job: Job, periods: list[int]) -> dict[int, Counters]:
    cells = label_ages.cells(connection, job.name, ALL, periods)
    return {cell.period: Counters.from_bytes(cell.counters) for cell in cells}
