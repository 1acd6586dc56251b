"""When rows and labels were received. Writers date each delivery, so nothing depends on when a pass saw it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta

import numpy as np
import sqlalchemy as sa

from rocmonitor.config import ALL, MonitorConfig
from rocmonitor.periods import MICROSECOND
from rocmonitor.stats.label_changes import CHANGE, Changes
from rocmonitor.store.schema import Record, deliveries
from rocmonitor.store.statements import in_groups, insert_many

ROWS = "rows"  # the first of a period
LABELS, LATE_LABELS = "labels", "late_labels"  # some came in this period of `label_calendar`: with rows, or later
REVISION = "revision"  # labels of a period changed when its rows were delivered again
LIVE_WITHIN = timedelta(days=2)  # a weekend

_OF_MONITOR = deliveries.c.monitor == sa.bindparam("name")
_OF_KIND = _OF_MONITOR & (deliveries.c.kind == sa.bindparam("of"))
_IN_PERIOD = _OF_KIND & (deliveries.c.period == sa.bindparam("at"))
_RECEIPTS = sa.select(*deliveries.c["period", "received_at", "is_seen"]).where(_OF_KIND)
_AMONG = _RECEIPTS.where(deliveries.c.period.in_(sa.bindparam("periods", expanding=True)))
_NEWEST = _RECEIPTS.order_by(deliveries.c.period.desc()).limit(sa.bindparam("count"))
_NEWEST_PERIODS = _NEWEST.with_only_columns(deliveries.c.period)
_IDS = sa.select(deliveries.c.id, deliveries.c.is_seen).where(_IN_PERIOD)
_REVISIONS = sa.select(*deliveries.c["segment", "changes"]).where(_IN_PERIOD).order_by(deliveries.c.id)
_UNSEEN = _OF_MONITOR & (deliveries.c.is_seen == sa.false())
_READ_UNSEEN = sa.select(deliveries).where(_UNSEEN)
_BY_ID = deliveries.c.id == sa.bindparam("delivery")
_INSERT, _UPDATE, _DELETE = sa.insert(deliveries), sa.update(deliveries).where(_BY_ID), sa.delete(deliveries)


def note_rows(connection: sa.Connection, monitor: str, periods: Sequence[int], now: datetime) -> None:
    """Date those of the `periods` that had no rows before."""
    known = {row.period for row in _first_receipts(connection, monitor, periods)}
    new = (_row(monitor, ROWS, period, now) for period in periods if period not in known)
    insert_many(connection, deliveries, new, 1000)


def note_labels(connection: sa.Connection, monitor: str, kind: str, received: datetime, config: MonitorConfig) -> None:
    """Note that labels came, with their rows or late."""
    period = config.label_calendar.period_of(received - MICROSECOND)
    if all(row.is_seen for row in connection.execute(_IDS, {"name": monitor, "of": kind, "at": period})):
        connection.execute(_INSERT, _row(monitor, kind, period, received))


def add_revision(
    connection: sa.Connection, monitor: str, period: int, by_segment: Mapping[str, Changes], now: datetime
) -> None:
    """Store how the labels of a period's segments have changed."""
    rows = (
        _row(monitor, REVISION, period, now) | {"segment": segment, "changes": changes.tobytes()}
        for segment, changes in by_segment.items()
        if len(changes)
    )
    insert_many(connection, deliveries, rows, 100)


def revisions(connection: sa.Connection, monitor: str, period: int) -> dict[str, Changes]:
    """Read all the revisions of a period, by segment."""
    found = defaultdict(list)
    for segment, packed in connection.execute(_REVISIONS, {"name": monitor, "of": REVISION, "at": period}):
        found[segment].append(packed)
    return {segment: np.frombuffer(b"".join(pieces), CHANGE) for segment, pieces in found.items()}


def forget_revisions(connection: sa.Connection, monitor: str, period: int) -> None:
    """Delete a period's revisions."""
    connection.execute(_DELETE.where(_IN_PERIOD), {"name": monitor, "of": REVISION, "at": period})


def live_periods(connection: sa.Connection, monitor: str, periods: Sequence[int], config: MonitorConfig) -> set[int]:
    """Those of the `periods` whose first rows came about when they ended, and not as a backfill."""
    calendar = config.calendar
    slack = max(LIVE_WITHIN, calendar.length)
    receipts = _first_receipts(connection, monitor, periods)
    return {row.period for row in receipts if row.received_at <= calendar.end(row.period) + slack}


def newest(connection: sa.Connection, monitor: str, kind: str, count: int) -> list[Record]:
    """Read so many of the deliveries with the latest periods, oldest first."""
    return list(reversed(connection.execute(_NEWEST, {"name": monitor, "of": kind, "count": count}).all()))


def newest_periods(connection: sa.Connection, monitor: str, kind: str, count: int) -> list[int]:
    """List the distinct periods of those deliveries, in order."""
    return sorted(set(connection.scalars(_NEWEST_PERIODS, {"name": monitor, "of": kind, "count": count}).all()))


def see(connection: sa.Connection, monitor: str, now: datetime, config: MonitorConfig) -> None:
    """Take note of the new deliveries in a pass. In a rehearsal, the pass's `now` stands in for their time."""
    for row in connection.execute(_READ_UNSEEN, {"name": monitor}).all():
        received = min(row.received_at, now)
        values = {"delivery": row.id, "received_at": received, "is_seen": True}
        is_void = False
        if row.kind == REVISION:
            changes = np.frombuffer(row.changes, CHANGE).copy()
            changes["age"] = config.calendar.period_of(received - MICROSECOND) - row.period
            values["changes"], is_void = changes.tobytes(), changes["age"][0] <= 0
        elif row.kind != ROWS:
            period = values["period"] = config.label_calendar.period_of(received - MICROSECOND)
            same = connection.execute(_IDS, {"name": monitor, "of": row.kind, "at": period})
            is_void = any(other.is_seen for other in same.all())
        if is_void:
            connection.execute(_DELETE.where(_BY_ID), {"delivery": row.id})
        else:
            connection.execute(_UPDATE, values)


def _first_receipts(connection: sa.Connection, monitor: str, periods: Sequence[int]) -> list[Record]:
    queries = ({"name": monitor, "of": ROWS, "periods": group} for group in in_groups(periods))
    return [row for values in queries for row in connection.execute(_AMONG, values)]


def _row(monitor: str, kind: str, period: int, received: datetime) -> dict[str, object]:
    row = {"monitor": monitor, "kind": kind, "period": period, "received_at": received, "is_seen": False}
    return row | {"segment": ALL, "changes": None}
