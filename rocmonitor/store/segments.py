"""Every segment side by side, in a few queries however many there are."""

from datetime import datetime
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa

from rocmonitor.alerts.rules.base import auc_means
from rocmonitor.alerts.summaries import has_auc
from rocmonitor.config import MonitorConfig
from rocmonitor.store import baselines, summaries
from rocmonitor.store.schema import segments


class MeanAuc(NamedTuple):
    """A segment's AUC over some periods, beside that of its reference."""

    segment: str
    auc: float
    reference_auc: float | None
    positives: int
    negatives: int


def mean_aucs(
    connection: sa.Connection, monitor: str, since: datetime, until: datetime, era: int, config: MonitorConfig
) -> list[MeanAuc]:
    """For each segment, the mean that `auc_drop` takes of the periods that start in this range and have an AUC."""
    names = set(connection.scalars(sa.select(segments.c.segment).where(segments.c.monitor == monitor)))
    if not names:
        return []
    periods = range(config.calendar.first_from(since), config.calendar.first_from(until))
    labels = {name: each.labels for name, each in baselines.of_era(connection, monitor, era, config).items()}
    found = []
    for name, series in summaries.series(connection, monitor, periods, config, only_ended=False).items():
        ranked, baseline = series[has_auc(series.summaries)], labels.get(name)
        if name in names and len(ranked.periods):
            auc = auc_means(ranked, baseline, config).of_one(0, len(ranked.periods))
            positives, negatives = (int(np.sum(ranked.summaries[label])) for label in ("positives", "negatives"))
            found.append(MeanAuc(name, auc, baseline.auc.mean if baseline else None, positives, negatives))
    return found
