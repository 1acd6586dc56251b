"""What the rules read of the roll-ups: period summaries, counts, and which periods hold what."""

from collections import defaultdict
from datetime import datetime
from functools import cache
from typing import Any, Literal

import numpy as np
import sqlalchemy as sa

from rocmonitor.alerts.reference import PeriodCounts
from rocmonitor.alerts.rule_statistics import unpack_summaries
from rocmonitor.alerts.rules.base import LabelMatches
from rocmonitor.alerts.series import Series
from rocmonitor.config import ALL, MonitorConfig
from rocmonitor.periods import EVER
from rocmonitor.store import labels
from rocmonitor.store.rollups import outline
from rocmonitor.store.schema import batches, label_batches, rollups

Holding = Literal["rows", "labels", "positives", "ended", "settled"]

_HISTORY = (rollups.c.monitor == sa.bindparam("name")) & (rollups.c.is_reference == sa.false())
_IN_RANGE = rollups.c.period.between(sa.bindparam("first"), sa.bindparam("last"))
_OF_SEGMENT = rollups.c.segment == sa.bindparam("of")
_IS_MATURE = rollups.c.settled | (rollups.c.ended & sa.func.coalesce(rollups.c.is_decided, sa.false()))
_SUMMARIES = (
    sa.select(*rollups.c["segment", "period"], _IS_MATURE, rollups.c.evidence)
    .where(_HISTORY, _IN_RANGE, rollups.c.evidence.is_not(None))
    .order_by(rollups.c.period)
)
_HAS_ROWS = rollups.c.row_count > 0
_HOLDS = {
    "rows": _HAS_ROWS,
    "labels": rollups.c.positives + rollups.c.negatives > 0,
    "positives": rollups.c.positives > 0,
    "ended": rollups.c.ended & _HAS_ROWS,
    "settled": _IS_MATURE,
}
_PERIODS = {
    what: sa.select(rollups.c.period).where(_HISTORY, _OF_SEGMENT, _IN_RANGE, holds) for what, holds in _HOLDS.items()
}
_NEWEST = {what: query.order_by(rollups.c.period.desc()).limit(1) for what, query in _PERIODS.items()}
_HAS_LABEL_BATCHES = sa.select(sa.exists().where(label_batches.c.monitor == sa.bindparam("name")))
_LABEL_TOTALS = sa.select(
    sa.func.sum(rollups.c.positives + rollups.c.negatives),
    sa.func.sum(rollups.c.unmatched_labels + rollups.c.ambiguous_labels),
    sa.func.sum(sa.case((rollups.c.settled, rollups.c.unlabelled), else_=0)),
    sa.func.min(sa.case((_HAS_ROWS, rollups.c.period))),
    sa.func.max(sa.case((_HAS_ROWS, rollups.c.period))),
).where(_HISTORY, _OF_SEGMENT)


@cache
def _series_query(only_ended: bool, of_one_segment: bool) -> sa.Executable:
    query = _SUMMARIES.where(rollups.c.ended) if only_ended else _SUMMARIES
    return query.where(_OF_SEGMENT) if of_one_segment else query


def series(
    connection: sa.Connection,
    monitor: str,
    periods: range,
    config: MonitorConfig,
    segment: str | None = None,
    *,
    only_ended: bool = True,
) -> dict[str, Series]:
    """The summaries of these `periods` by segment: of one `segment`, or of all."""
    query = _series_query(only_ended, segment is not None)
    by_segment = defaultdict(list)
    for row in connection.execute(query, _within(monitor, segment, periods)).all():
        by_segment[row[0]].append(row)
    found = {}
    for name, rows in by_segment.items():
        _, numbers, settled, stored = zip(*rows, strict=True)
        found[name] = Series.of(np.array(numbers, np.int64), np.array(settled, bool), unpack_summaries(stored), config)
    return found


def counts(
    connection: sa.Connection,
    monitor: str,
    segment: str,
    periods: range,
    config: MonitorConfig,
    reference: bool = False,
) -> list[PeriodCounts]:
    """The counts of those `periods` that have ended, in the history or else in the `reference` batches."""
    return [
        PeriodCounts(row.period, row.positives, row.negatives, row.unlabelled, row.is_mature).as_judged(config)
        for row in outline(connection, monitor, segment, periods, reference)
        if row.ended
    ]


def periods_with(connection: sa.Connection, monitor: str, what: Holding, periods: range) -> list[int]:
    """Those of the whole monitor's `periods` that hold rows, labels or positives, or that are settled, in order."""
    return sorted(connection.scalars(_PERIODS[what], _within(monitor, ALL, periods)))


def newest_with(connection: sa.Connection, monitor: str, what: Holding, periods: range = EVER) -> int | None:
    """The last period that `periods_with` would give."""
    newest: int | None = connection.scalar(_NEWEST[what], _within(monitor, ALL, periods))
    return newest


def first_received(connection: sa.Connection, monitor: str, rows_from: datetime) -> datetime | None:
    """When rows of this time or later first came."""
    holds = (batches.c.monitor == monitor) & ~batches.c.is_reference & (batches.c.last_time >= rows_from)
    first: datetime | None = connection.scalar(sa.select(sa.func.min(batches.c.received_at)).where(holds))
    return first


def label_matches(connection: sa.Connection, monitor: str) -> LabelMatches | None:
    """How the monitor's labels have fared. None if it has no rows, or was never given labels by id."""
    if not connection.scalar(_HAS_LABEL_BATCHES, {"name": monitor}):
        return None
    totals = connection.execute(_LABEL_TOTALS, {"name": monitor, "of": ALL}).one()
    matched, unmatched, never_labelled, oldest, newest = totals
    if oldest is None:
        return None
    unmatched += sum(labels.count(connection, monitor, place) for place in (labels.UNMATCHED, labels.AMBIGUOUS))
    return LabelMatches(int(matched), int(unmatched), int(never_labelled), range(oldest, newest + 1))


def _within(monitor: str, segment: str | None, periods: range) -> dict[str, Any]:
    return {"name": monitor, "of": segment, "first": periods.start, "last": periods.stop - 1}
