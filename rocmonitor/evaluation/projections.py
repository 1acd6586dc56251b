"""The step of a pass that gives the young rows of the history their `projected_auc`."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import sqlalchemy as sa

from rocmonitor.alerts.account import Clock
from rocmonitor.alerts.reference import learning_periods
from rocmonitor.alerts.young import LONGEST_LEARNING, Projector
from rocmonitor.evaluation.job import Job
from rocmonitor.queries.figures import PROJECTED
from rocmonitor.store import history, monitors, summaries


def project_young_periods(job: Job) -> None:
    """Work the projections out again, if any period has changed."""
    if not job.habits.has_ages:
        return
    config, clock = job.config, Clock.at(job.present, job.config, job.habits)
    before = max(LONGEST_LEARNING * learning_periods(config), config.window_sizes[-1])
    periods = range(clock.awaited_from - before, clock.open_from)
    with job.read() as connection:
        if monitors.unjudged(connection, job.name).since is None:
            return
        series, tables = (
            summaries.series(connection, job.name, periods),
            summaries.age_tables(connection, job.name, periods),
        )
        by_segment = {
            segment: list(_changed_rows(connection, job, segment, Projector(of, tables[segment], periods[-1], config)))
            for segment, of in series.items()
            if segment in tables
        }
    with job.write() as connection:
        for segment, rows in by_segment.items():
            history.set_projections(connection, job.name, segment, rows)


def _changed_rows(connection: sa.Connection, job: Job, segment: str, projector: Projector) -> Iterator[dict[str, Any]]:
    calendar = job.config.calendar
    since = calendar.start(Clock.at(job.present, job.config, job.habits).awaited_from)
    young = history.projections(connection, job.name, segment, job.config.window_sizes, since)
    if not young:
        return
    sizes, lasts = np.array([(size, calendar.period_of(start)) for size, start, *_ in young], np.int64).T
    found = projector.over(lasts - sizes + 1, lasts)[: len(PROJECTED)].T.tolist()
    for (size, start, *stored), figures in zip(young, found, strict=True):
        values = [None if math.isnan(value) else value for value in figures]
        if values != stored:
            yield {"size": size, "start": start, **dict(zip(PROJECTED, values, strict=True))}
