"""Every segment side by side, in a few queries however many there are."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa

from rocmonitor.alerts.rules.base import auc_means
from rocmonitor.alerts.summaries import has_auc
from rocmonitor.config import MonitorConfig
from rocmonitor.stats import Counters
from rocmonitor.store import baselines, summaries
from rocmonitor.store.schema import in_groups, rollups, segments

LARGEST_VALUES = 50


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


def largest(connection: sa.Connection, monitor: str, periods: Sequence[int], reference: bool = False) -> list[str]:
    """Of each column, the segments with the most rows in these `periods`, and also "all"."""
    query = sa.select(rollups.c.segment).filter_by(monitor=monitor, is_reference=reference)
    query = query.where(rollups.c.period.between(periods[0], periods[-1])).group_by(rollups.c.segment)
    by_column = defaultdict(list)
    for segment in connection.scalars(query.order_by(sa.func.sum(rollups.c.row_count).desc(), rollups.c.segment)):
        by_column[segment.partition("=")[0]].append(segment)
    return [segment for own in by_column.values() for segment in own[:LARGEST_VALUES]]


def pooled(
    connection: sa.Connection, monitor: str, names: Sequence[str], periods: Sequence[int], reference: bool = False
) -> dict[str, Counters]:
    """The stored counters of those of the named segments that have rows in these `periods`."""
    query = sa.select(*rollups.c["segment", "counters"]).filter_by(monitor=monitor, is_reference=reference)
    query = query.where(rollups.c.segment.in_(names), rollups.c.row_count > 0)
    found: dict[str, list[Counters]] = defaultdict(list)
    for group in in_groups(periods, 50):
        found = defaultdict(list, {segment: [Counters.merge(parts)] for segment, parts in found.items()})
        for segment, packed in connection.execute(query.where(rollups.c.period.in_(group))):
            found[segment].append(Counters.from_bytes(packed))
    return {segment: Counters.merge(parts) for segment, parts in found.items()}
