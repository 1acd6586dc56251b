"""Batches and what they bring. Callers hold the monitor's lock while they write."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

import sqlalchemy as sa

from rocmonitor.store.schema import Record, batches, in_groups, kept_rows, parts, segments, stale_periods

_OF_MONITOR = batches.c.monitor == sa.bindparam("monitor")
_OF_KIND = _OF_MONITOR & (batches.c.is_reference == sa.bindparam("reference"))
_NAMED = sa.select(batches).where(_OF_KIND, batches.c.name == sa.bindparam("name")).order_by(batches.c.id.desc())
_LATEST = _NAMED.limit(1)
_TWINS = sa.select(batches).where(_OF_KIND, batches.c.fingerprint == sa.bindparam("fingerprint"))
_PARTS = sa.select(parts.c.period, parts.c.fingerprint, batches.c.name).where(
    parts.c.batch_id == batches.c.id,
    parts.c.monitor == sa.bindparam("monitor"),
    parts.c.is_reference == sa.bindparam("reference"),
    parts.c.period.in_(sa.bindparam("periods", expanding=True)),
)
_REPEATED = _PARTS.where(parts.c.fingerprint.in_(sa.bindparam("fingerprints", expanding=True)))
_WITH_DROPPED_IDS = _PARTS.where(parts.c.had_ids).limit(1)
_INSERT = {table: sa.insert(table) for table in (batches, parts, kept_rows, stale_periods, segments)}


def latest(connection: sa.Connection, monitor: str, name: str, reference: bool) -> Record | None:
    return connection.execute(_LATEST, {"monitor": monitor, "reference": reference, "name": name}).first()


def with_fingerprint(connection: sa.Connection, monitor: str, fingerprint: int, reference: bool) -> Sequence[Record]:
    return connection.execute(_TWINS, {"monitor": monitor, "reference": reference, "fingerprint": fingerprint}).all()


def labelled(connection: sa.Connection, monitor: str, name: str | None = None) -> dict[str, Record]:
    """Oldest first. Batches that share a name are told apart as `name#1`, `name#2`…"""
    query = sa.select(batches).where(_OF_MONITOR, sa.true() if name is None else batches.c.name == name)
    rows = connection.execute(query.order_by(batches.c.id), {"monitor": monitor}).all()
    total, seen, found = Counter(row.name for row in rows), Counter[str](), {}
    for row in rows:
        seen[row.name] += 1
        found[f"{row.name}#{seen[row.name]}" if total[row.name] > 1 else row.name] = row
    return found


def repeating(
    connection: sa.Connection, monitor: str, fingerprints: Mapping[int, int], reference: bool
) -> Record | None:
    """A stored batch's name and a period, where its rows have the fingerprint given for that period."""
    for periods in in_groups(list(fingerprints), 100):
        values = {"periods": periods, "fingerprints": [fingerprints[period] for period in periods]}
        for row in connection.execute(_REPEATED, {"monitor": monitor, "reference": reference, **values}).all():
            if fingerprints[row.period] == row.fingerprint:
                return row
    return None


def with_dropped_ids(connection: sa.Connection, monitor: str, periods: Sequence[int]) -> Record | None:
    for group in in_groups(periods):
        values = {"monitor": monitor, "reference": False, "periods": group}
        if row := connection.execute(_WITH_DROPPED_IDS, values).first():
            return row
    return None


def add(connection: sa.Connection, values: dict[str, Any]) -> int:
    key = connection.execute(_INSERT[batches], values).inserted_primary_key
    assert key is not None
    return int(key[0])


def update(connection: sa.Connection, batch: int, values: dict[str, Any]) -> None:
    connection.execute(sa.update(batches).where(batches.c.id == batch), values)


def add_parts(connection: sa.Connection, rows: Iterable[dict[str, Any]]) -> None:
    _insert(connection, parts, rows, 200)


def add_kept_rows(connection: sa.Connection, rows: Iterable[dict[str, Any]]) -> None:
    _insert(connection, kept_rows, rows, 20)


def mark_stale(
    connection: sa.Connection, monitor: str, periods: Iterable[int], *, reference: bool = False, lost_ids: bool = False
) -> None:
    mark = {"monitor": monitor, "is_reference": reference, "lost_ids": lost_ids}
    _insert(connection, stale_periods, ({**mark, "period": period} for period in periods), 1000)


def remove(connection: sa.Connection, batch: Record) -> None:
    for table in (parts, kept_rows):
        of_batch = table.c.batch_id == batch.id
        periods = connection.scalars(sa.select(table.c.period).where(of_batch).distinct()).all()
        mark_stale(connection, batch.monitor, periods, reference=batch.is_reference, lost_ids=table is kept_rows)
        connection.execute(sa.delete(table).where(of_batch))
    connection.execute(sa.delete(batches).where(batches.c.id == batch.id))
    if not connection.scalar(sa.select(batches.c.id).where(_OF_MONITOR).limit(1), {"monitor": batch.monitor}):
        connection.execute(sa.delete(segments).where(segments.c.monitor == batch.monitor))


def segment_names(connection: sa.Connection, monitor: str) -> set[str]:
    return set(connection.scalars(sa.select(segments.c.segment).where(segments.c.monitor == monitor)))


def add_segments(connection: sa.Connection, monitor: str, names: Collection[str]) -> set[str]:
    """Every segment that the monitor has now."""
    known = segment_names(connection, monitor)
    _insert(connection, segments, ({"monitor": monitor, "segment": name} for name in names if name not in known), 1000)
    return known.union(names)


def _insert(connection: sa.Connection, table: sa.Table, rows: Iterable[dict[str, Any]], at_a_time: int) -> None:
    rows = iter(rows)
    while group := list(islice(rows, at_a_time)):
        connection.execute(_INSERT[table], group)
