"""The step of a pass that gives the provisional rows of the history their `projected_auc`."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import sqlalchemy as sa

from rocmonitor.alerts.ages import AgeTables
from rocmonitor.alerts.means import Sums
from rocmonitor.alerts.projection import NEIGHBOURS, known_share, project
from rocmonitor.alerts.reference import LABELS_NEEDED
from rocmonitor.alerts.young_periods import longest_learning
from rocmonitor.evaluation.job import Job
from rocmonitor.queries.figures import PROJECTED
from rocmonitor.store import history, label_ages, monitors


def project_young_periods(job: Job) -> None:
    """Work the projections out again, if any period has changed."""
    if not job.habits.has_ages:
        return
    with job.read() as connection:
        if monitors.unjudged(connection, job.name).since is None:
            return
        oldest = label_ages.oldest_provisional(connection, job.name)
        if oldest is None:
            return
        before = max(longest_learning(job.config), job.config.window_sizes[-1], int(NEIGHBOURS[-1]))
        periods = range(oldest - before, job.config.calendar.period_of(job.now))
        by_segment = {
            segment: list(_changed_rows(connection, job, segment, tables, periods))
            for segment, tables in label_ages.tables(connection, job.name, periods).items()
        }
    with job.write() as connection:
        for segment, rows in by_segment.items():
            label_ages.store_projections(connection, job.name, segment, rows)


def _changed_rows(
    connection: sa.Connection, job: Job, segment: str, tables: AgeTables, periods: range
) -> Iterator[dict[str, Any]]:
    calendar, now = job.config.calendar, periods[-1]
    since = calendar.start(periods.start)
    single = history.read(connection, job.name, segment, 1, since)
    numbers = np.array([calendar.period_of(row["period_start"]) for row in single], np.int64)
    rows, positives, aucs, is_settled = (
        np.array([row[name] for row in single], float) for name in ("row_count", "positives", "auc", "settled")
    )
    has_table = np.isin(numbers, tables.periods)
    is_model = (is_settled > 0) & has_table & ~np.isnan(aucs)
    if positives[is_model].sum() < LABELS_NEEDED:
        return
    chosen = np.isin(tables.periods, numbers[is_model])
    settled = AgeTables(tables.periods[chosen], tables.tables[chosen])
    settled_auc = float(np.average(aucs[is_model], weights=positives[is_model]))
    known = np.where(is_settled, 1, known_share(settled, now - numbers))
    totals = Sums(np.stack([rows, rows * known, ~has_table & (positives > 0) & (numbers <= now)], axis=-1))
    for size in job.config.window_sizes:
        stated = single if size == 1 else history.read(connection, job.name, segment, size, since)
        young = [row for row in stated if not row["settled"]]
        lasts = np.array([calendar.period_of(row["period_start"]) for row in young], np.int64)
        firsts = lasts - size + 1
        all_rows, known_rows, undated = totals(numbers.searchsorted(firsts), numbers.searchsorted(lasts, "right")).T
        found = project(tables, settled, settled_auc, (firsts, lasts), known_rows / np.maximum(all_rows, 1), now)
        for row, figures in zip(young, np.where(undated, np.nan, found).T.tolist(), strict=True):
            values = {name: None if np.isnan(value) else value for name, value in zip(PROJECTED, figures, strict=True)}
            if any(row[name] != value for name, value in values.items()):
                yield {"size": size, "start": row["period_start"], **values}
