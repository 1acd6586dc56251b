"""The history table, which BI tools read too."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from rocmonitor.store.schema import Record, history
from rocmonitor.store.statements import in_groups

_PROJECTED = ("projected_auc", "projected_auc_low", "projected_auc_high")
_OF_WINDOW = (
    (history.c.monitor == sa.bindparam("monitor"))
    & (history.c.segment == sa.bindparam("segment"))
    & (history.c.window_periods == sa.bindparam("window_periods"))
)
_DELETE = sa.delete(history).where(_OF_WINDOW, history.c.period_start.in_(sa.bindparam("starts", expanding=True)))
_INSERT = sa.insert(history)
_PROJECTIONS = sa.select(*history.c[("window_periods", "period_start", *_PROJECTED)]).where(
    history.c.monitor == sa.bindparam("name"),
    history.c.segment == sa.bindparam("of"),
    history.c.window_periods.in_(sa.bindparam("sizes", expanding=True)),
    history.c.period_start >= sa.bindparam("since"),
    ~history.c.settled,
)
_PROJECT = sa.update(history).where(
    history.c.monitor == sa.bindparam("name"),
    history.c.segment == sa.bindparam("of"),
    history.c.window_periods == sa.bindparam("size"),
    history.c.period_start == sa.bindparam("start"),
)


def replace(connection: sa.Connection, rows: Sequence[dict[str, Any]], gone: Sequence[dict[str, Any]]) -> None:
    """Write `rows` over the stored ones, and delete those with the keys in `gone`."""
    starts = defaultdict(list)
    for row in (*rows, *gone):
        starts[row["monitor"], row["segment"], row["window_periods"]].append(row["period_start"])
    for (monitor, segment, window), of_window in starts.items():
        for group in in_groups(of_window):
            connection.execute(
                _DELETE, {"monitor": monitor, "segment": segment, "window_periods": window, "starts": group}
            )
    if rows:
        connection.execute(_INSERT, rows)


def projections(
    connection: sa.Connection, monitor: str, segment: str, windows: Sequence[int], since: datetime
) -> Sequence[Record]:
    """Read the window, the start and the projection of each row that is not settled."""
    return connection.execute(_PROJECTIONS, {"name": monitor, "of": segment, "sizes": windows, "since": since}).all()


def set_projections(connection: sa.Connection, monitor: str, segment: str, rows: Sequence[dict[str, Any]]) -> None:
    """Set the columns that each of the `rows` has, in the row that it names by "size" and "start"."""
    if rows:
        connection.execute(_PROJECT, [{"name": monitor, "of": segment, **row} for row in rows])


def keep_only(connection: sa.Connection, monitor: str, windows: Sequence[int]) -> None:
    """Delete the rows of every other window length."""
    connection.execute(sa.delete(history).where(history.c.monitor == monitor, history.c.window_periods.not_in(windows)))


def read(
    connection: sa.Connection,
    monitor: str,
    segment: str,
    window: int,
    since: datetime | None = None,
    until: datetime | None = None,
    last: int | None = None,
) -> list[dict[str, Any]]:
    """Read the rows whose period starts in the range, oldest first. `last` keeps only so many of the newest."""
    query = sa.select(history).where(_OF_WINDOW).order_by(history.c.period_start.desc()).limit(last)
    if since:
        query = query.where(history.c.period_start >= since)
    if until:
        query = query.where(history.c.period_start < until)
    result = connection.execute(query, {"monitor": monitor, "segment": segment, "window_periods": window})
    names = [str(name) for name in result.keys()]  # noqa: SIM118 (a result is no dict)
    return [dict(zip(names, row, strict=True)) for row in reversed(result.all())]
