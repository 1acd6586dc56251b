"""The step of a pass that gives the young rows of the history their `projected_auc`."""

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
    config, clock = job.config, Clock.at(job.now, job.config, job.habits)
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
    since = calendar.start(Clock.at(job.now, job.config, job.habits).awaited_from)
    for size in job.config.window_sizes:
        young = [row for row in history.read(connection, job.name, segment, size, since) if not row["settled"]]
        lasts = np.array([calendar.period_of(row["period_start"]) for row in young], np.int64)
        found = projector.over(lasts - size + 1, lasts)[: len(PROJECTED)].T.tolist() if young else []
        for row, figures in zip(young, found, strict=True):
            values = {name: None if np.isnan(value) else value for name, value in zip(PROJECTED, figures, strict=True)}
            if any(row[name] != value for name, value in values.items()):
                yield {"size": size, "start": row["period_start"], **values}
