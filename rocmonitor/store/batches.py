"""Batches and what they bring. Callers hold the monitor's lock while they write."""

from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from rocmonitor.store.schema import Record, batches, kept_rows, parts, stale_periods
from rocmonitor.store.statements import in_groups, insert_many, insert_one

_OF_MONITOR = batches.c.monitor == sa.bindparam("monitor")
_OF_KIND = _OF_MONITOR & (batches.c.is_reference == sa.bindparam("reference"))
_NAMED = sa.select(batches).where(_OF_KIND, batches.c.name == sa.bindparam("name")).order_by(batches.c.id.desc())
_LATEST = _NAMED.limit(1)
_SAME_ROWS = sa.select(batches).where(_OF_KIND, batches.c.fingerprint == sa.bindparam("fingerprint"))
_PARTS = sa.select(*parts.c["period", "fingerprint", "scores_fingerprint"], batches.c.name).where(
    parts.c.batch_id == batches.c.id,
    parts.c.monitor == sa.bindparam("monitor"),
    parts.c.is_reference == sa.bindparam("reference"),
    parts.c.period.in_(sa.bindparam("periods", expanding=True)),
)
_REPEATED = {
    column: _PARTS.where(parts.c[column].in_(sa.bindparam("fingerprints", expanding=True)))
    for column in ("fingerprint", "scores_fingerprint")
}
_WITH_DROPPED_IDS = _PARTS.where(parts.c.had_ids).limit(1)


def latest(connection: sa.Connection, monitor: str, name: str, reference: bool) -> Record | None:
    """Find the newest batch of this name, among the reference batches or among the others."""
    return connection.execute(_LATEST, {"monitor": monitor, "reference": reference, "name": name}).first()


def with_fingerprint(connection: sa.Connection, monitor: str, fingerprint: int, reference: bool) -> Sequence[Record]:
    """Find the batches that have the same rows."""
    return connection.execute(
        _SAME_ROWS, {"monitor": monitor, "reference": reference, "fingerprint": fingerprint}
    ).all()


def by_name(connection: sa.Connection, monitor: str, name: str | None = None) -> dict[str, Record]:
    """Read the batches, or those of one `name`, oldest first and keyed as `numbered` keys them."""
    query = sa.select(batches).where(_OF_MONITOR, sa.true() if name is None else batches.c.name == name)
    rows = connection.execute(query.order_by(batches.c.id), {"monitor": monitor}).all()
    return numbered(rows)


def numbered(rows: Sequence[Record]) -> dict[str, Record]:
    """Key batches by their names. Those that share a name are told apart as `name#1`, `name#2` and so on."""
    total, seen, found = Counter(row.name for row in rows), Counter[str](), {}
    for row in rows:
        seen[row.name] += 1
        found[f"{row.name}#{seen[row.name]}" if total[row.name] > 1 else row.name] = row
    return found


def overlapping(connection: sa.Connection, monitor: str, first: datetime, last: datetime) -> Sequence[Record]:
    """The batches whose span of time meets this one."""
    query = sa.select(batches).where(_OF_KIND, batches.c.last_time >= first, batches.c.first_time <= last)
    return connection.execute(query, {"monitor": monitor, "reference": False}).all()


def periods_of(connection: sa.Connection, batch: int) -> list[int]:
    """List the periods in which a batch has rows."""
    queries = (sa.select(table.c.period).where(table.c.batch_id == batch) for table in (parts, kept_rows))
    return sorted(connection.scalars(sa.union(*queries)))


def newest_counted_without(connection: sa.Connection, monitor: str, key: str) -> datetime | None:
    """The time of the newest row that was counted before this key was set."""
    lacks_it = ~sa.func.coalesce(batches.c.counted_with, "").contains(key)
    query = sa.select(sa.func.max(batches.c.last_time)).where(_OF_KIND, lacks_it)
    newest: datetime | None = connection.scalar(query, {"monitor": monitor, "reference": False})
    return newest


def first_time(connection: sa.Connection, monitor: str) -> datetime | None:
    """The time of the monitor's earliest row, if it has any."""
    first: datetime | None = connection.scalar(sa.select(sa.func.min(batches.c.first_time)).filter_by(monitor=monitor))
    return first


def newest(connection: sa.Connection, monitor: str, count: int) -> Sequence[Record]:
    """Read so many of the batches that have the latest rows, newest first."""
    query = sa.select(batches).where(_OF_KIND).order_by(batches.c.last_time.desc(), batches.c.id.desc())
    return connection.execute(query.limit(count), {"monitor": monitor, "reference": False}).all()


def repeating(
    connection: sa.Connection, monitor: str, column: str, fingerprints: Mapping[int, int], reference: bool
) -> Record | None:
    """A stored batch's name and a period, where this column of its part has the fingerprint given for that period."""
    for periods in in_groups(list(fingerprints), 100):
        values = {"periods": periods, "fingerprints": [fingerprints[period] for period in periods]}
        for row in connection.execute(_REPEATED[column], {"monitor": monitor, "reference": reference, **values}).all():
            if fingerprints[row.period] == getattr(row, column):
                return row
    return None


def scoring_hashes(
    connection: sa.Connection, monitor: str, periods: Sequence[int], among: Container[int] | None = None
) -> Counter[int]:
    """For each period, the sum of the parts' `scores_fingerprint`, over all batches or those `among` some ids."""
    query = sa.select(*parts.c["period", "batch_id", "scores_fingerprint"]).filter_by(monitor=monitor)
    query = query.where(parts.c.scores_fingerprint.is_not(None), ~parts.c.is_reference)
    sums = Counter[int]()
    for group in in_groups(periods):
        for period, batch, fingerprint in connection.execute(query.where(parts.c.period.in_(group))):
            if among is None or batch in among:
                sums[period] += fingerprint
    return sums


def was_pruned(connection: sa.Connection, batch: Record) -> bool:
    """Whether any of the batch's kept rows have been dropped."""
    return bool(connection.scalar(sa.select(sa.exists().where(parts.c.batch_id == batch.id, parts.c.had_ids))))


def pruned_between(connection: sa.Connection, monitor: str, first: int, last: int) -> set[int]:
    """The ids of the batches that hold pruned rows of the periods from `first` to `last`."""
    query = sa.select(parts.c.batch_id).filter_by(monitor=monitor, had_ids=True).distinct()
    return set(connection.scalars(query.where(parts.c.period.between(first, last))))


def with_dropped_ids(connection: sa.Connection, monitor: str, periods: Sequence[int]) -> Record | None:
    """Find one of these periods whose kept rows were dropped, if there is one."""
    for group in in_groups(periods):
        values = {"monitor": monitor, "reference": False, "periods": group}
        if row := connection.execute(_WITH_DROPPED_IDS, values).first():
            return row
    return None


def add(connection: sa.Connection, values: dict[str, Any]) -> int:
    """Add a batch, and return its id."""
    return insert_one(connection, batches, values)


def update(connection: sa.Connection, batch: int, values: dict[str, Any]) -> None:
    """Set some columns of the batch with this id."""
    connection.execute(sa.update(batches).where(batches.c.id == batch), values)


def add_parts(connection: sa.Connection, rows: Iterable[dict[str, Any]]) -> None:
    """Store the counters that batches bring."""
    insert_many(connection, parts, rows, 200)


def add_kept_rows(connection: sa.Connection, rows: Iterable[dict[str, Any]]) -> None:
    """Store chunks of rows that have an id."""
    insert_many(connection, kept_rows, rows, 20)


def mark_stale(
    connection: sa.Connection,
    monitor: str,
    periods: Iterable[int],
    *,
    reference: bool = False,
    last_chunk: int | None = None,
) -> None:
    """Have these periods rolled up from scratch. `last_chunk` is given where they have lost kept rows."""
    mark = {"monitor": monitor, "is_reference": reference, "lost_ids": last_chunk is not None, "last_chunk": last_chunk}
    insert_many(connection, stale_periods, ({**mark, "period": period} for period in periods), 1000)
