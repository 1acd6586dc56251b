"""What the rules and the habits read of the roll-ups: summaries, age tables, counts, and which periods hold what."""

from collections import defaultdict
from collections.abc import Sequence
from operator import itemgetter
from typing import Any, Literal

import numpy as np
import sqlalchemy as sa

from rocmonitor.alerts.account import Stage
from rocmonitor.alerts.ages import COLUMNS, AgeTables
from rocmonitor.alerts.clock_rules import LabelMatches
from rocmonitor.alerts.reference import PeriodCounts
from rocmonitor.alerts.summaries import SUMMARY, Series
from rocmonitor.config import ALL, MonitorConfig
from rocmonitor.periods import EVER
from rocmonitor.store import labels
from rocmonitor.store.rollups import HAS_ROWS, IN_RANGE, OF_MONITOR, OF_SEGMENT, outline, within
from rocmonitor.store.schema import Record, label_batches, rollups

Holding = Literal["rows", "labels", "ended", "complete"]

_HISTORY = OF_MONITOR & (rollups.c.is_reference == sa.false())
_HAS_ENDED, _IS_SETTLED = rollups.c.stage != int(Stage.OPEN), rollups.c.stage == int(Stage.SETTLED)
_OF_ONE = rollups.c.segment == sa.bindparam("of")
_SUMMARIES = sa.select(*rollups.c["segment", "period", "is_complete", "summary"]).where(
    _HISTORY, IN_RANGE, rollups.c.summary.is_not(None)
)
_TABLES = sa.select(*rollups.c["segment", "period", "ages"]).where(_HISTORY, IN_RANGE, rollups.c.ages.is_not(None))
_SUMMARIES_OF_ONE, _TABLES_OF_ONE = _SUMMARIES.where(_OF_ONE), _TABLES.where(_OF_ONE)
_FIRST_TABLE = _TABLES_OF_ONE.with_only_columns(rollups.c.period).order_by(rollups.c.period).limit(1)
_HOLDS = {
    "rows": HAS_ROWS,
    "labels": rollups.c.positives + rollups.c.negatives > 0,
    "ended": _HAS_ENDED & HAS_ROWS,
    "complete": rollups.c.is_complete & HAS_ROWS,
}
_PERIODS = {what: sa.select(rollups.c.period).where(OF_SEGMENT, IN_RANGE, holds) for what, holds in _HOLDS.items()}
_NEWEST = {what: query.order_by(rollups.c.period.desc()).limit(1) for what, query in _PERIODS.items()}
_OLDEST = {what: query.order_by(rollups.c.period).limit(1) for what, query in _PERIODS.items()}
_FACTS = sa.select(*rollups.c["period", "positives", "unlabelled", "stage", "is_live", "flipped"]).where(
    OF_SEGMENT, IN_RANGE
)
_OF_HABITS = sa.select(
    sa.func.max(sa.case((rollups.c.has_changes, rollups.c.period))).label("newest_changed"),
    sa.func.min(sa.case((rollups.c.is_dated, rollups.c.period))).label("dated_from"),
    sa.func.max(sa.case((rollups.c.flipped > 0, rollups.c.period))).label("newest_flipped"),
    sa.func.min(sa.case((rollups.c.is_live, rollups.c.period))).label("oldest_live"),
    sa.func.max(sa.case((HAS_ROWS, rollups.c.period))).label("newest"),
    sa.func.sum(rollups.c.row_count - rollups.c.positives - rollups.c.negatives).label("without_label"),
).where(OF_SEGMENT)
_HAS_LABEL_BATCHES = sa.select(sa.exists().where(label_batches.c.monitor == sa.bindparam("name")))
_LABEL_TOTALS = sa.select(
    sa.func.sum(rollups.c.positives + rollups.c.negatives),
    sa.func.sum(rollups.c.unmatched_labels + rollups.c.ambiguous_labels),
    sa.func.sum(sa.case((_IS_SETTLED, rollups.c.unlabelled), else_=0)),
    sa.func.min(sa.case((HAS_ROWS, rollups.c.period))),
    sa.func.max(sa.case((HAS_ROWS, rollups.c.period))),
).where(OF_SEGMENT)


def series(connection: sa.Connection, monitor: str, periods: range, segment: str | None = None) -> dict[str, Series]:
    """The summaries of these `periods` by segment: of one `segment`, or of all."""
    query = _SUMMARIES if segment is None else _SUMMARIES_OF_ONE
    found = {}
    for name, rows in _by_segment(connection.execute(query, within(monitor, segment, periods)).all()).items():
        _, numbers, is_complete, stored = zip(*rows, strict=True)
        summaries = np.frombuffer(b"".join(stored), SUMMARY)
        found[name] = Series(np.array(numbers, np.int64), np.array(is_complete, bool), summaries)
    return found


def age_tables(
    connection: sa.Connection,
    monitor: str,
    periods: range,
    segment: str | None = None,
    openings: Sequence[tuple[range, int]] = (),
) -> dict[str, AgeTables]:
    """The age tables of these `periods`, by segment. Each of the `openings` adds so many of a range's first ones."""
    query = _TABLES if segment is None else _TABLES_OF_ONE
    rows = list(connection.execute(query, within(monitor, segment, periods)).all())
    present = {row[0] for row in rows} | {ALL}  # segments that have gone, as old versions have, cost nothing
    for span, length in openings:
        if before := range(span.start, min(span.stop, periods.start)):
            for name in sorted(present) if segment is None else [segment]:
                if (first := connection.scalar(_FIRST_TABLE, within(monitor, name, before))) is not None:
                    opening = range(first, min(first + length + 1, before.stop))
                    rows += connection.execute(_TABLES_OF_ONE, within(monitor, name, opening)).all()
    by_segment = _by_segment(rows)
    classes = max((len(row[2]) for row in rows), default=0) // (8 * len(COLUMNS))
    return {
        name: AgeTables.from_bytes([row[1] for row in own], [row[2] for row in own], classes)
        for name, own in by_segment.items()
    }


def _by_segment(rows: Sequence[Record]) -> dict[str, list[Record]]:
    found = defaultdict(list)
    for row in sorted(rows, key=itemgetter(1)):
        found[row[0]].append(row)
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
        PeriodCounts(row.period, row.positives, row.negatives, row.unlabelled, row.is_complete).as_judged(config)
        for row in outline(connection, monitor, segment, periods, reference)
        if row.stage != Stage.OPEN
    ]


def facts(connection: sa.Connection, monitor: str, periods: range) -> dict[int, Record]:
    """What the roll-up of all rows says of each of these periods."""
    return {row.period: row for row in connection.execute(_FACTS, within(monitor, ALL, periods))}


def of_habits(connection: sa.Connection, monitor: str) -> Any:
    """The periods and the sum from which it is derived how a monitor's labels come."""
    return connection.execute(_OF_HABITS, within(monitor, ALL)).one()


def periods_with(connection: sa.Connection, monitor: str, what: Holding, periods: range) -> list[int]:
    """Those of the whole monitor's `periods` that hold rows or labels, have ended or are complete, in order."""
    return sorted(connection.scalars(_PERIODS[what], within(monitor, ALL, periods)))


def newest_with(connection: sa.Connection, monitor: str, what: Holding, periods: range = EVER) -> int | None:
    """The last period that `periods_with` would give."""
    newest: int | None = connection.scalar(_NEWEST[what], within(monitor, ALL, periods))
    return newest


def oldest_with(connection: sa.Connection, monitor: str, what: Holding, periods: range = EVER) -> int | None:
    """The first period that `periods_with` would give."""
    oldest: int | None = connection.scalar(_OLDEST[what], within(monitor, ALL, periods))
    return oldest


def label_matches(connection: sa.Connection, monitor: str) -> LabelMatches | None:
    """How the monitor's labels have fared. None if it has no rows, or was never given labels by id."""
    if not connection.scalar(_HAS_LABEL_BATCHES, {"name": monitor}):
        return None
    matched, unmatched, never_labelled, oldest, newest = connection.execute(_LABEL_TOTALS, within(monitor, ALL)).one()
    if oldest is None:
        return None
    unmatched += sum(labels.count(connection, monitor, place) for place in (labels.UNMATCHED, labels.AMBIGUOUS))
    return LabelMatches(int(matched), int(unmatched), int(never_labelled), range(oldest, newest + 1))
