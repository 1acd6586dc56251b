"""The features that each batch brings to each period, and each period's total. Writers hold the monitor's lock.

A reader takes only the totals, however many batches there are. The only batch of a period serves as its total too.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from rocmonitor.stats.features import Features
from rocmonitor.store.schema import features
from rocmonitor.store.statements import in_groups

_OF_KIND = (features.c.monitor == sa.bindparam("name")) & (features.c.is_reference == sa.bindparam("reference"))
_OF_PERIOD = _OF_KIND & (features.c.period == sa.bindparam("at"))
_TOTAL = sa.select(*features.c["id", "batch_id", "packed"]).where(_OF_PERIOD, features.c.is_total)
_PACKED = sa.select(*features.c["period", "packed"])
_UPDATE = sa.update(features).where(features.c.id == sa.bindparam("row"))
_INSERT = sa.insert(features)


def add(
    connection: sa.Connection, monitor: str, batch: int, reference: bool, by_period: Mapping[int, Features]
) -> None:
    """Store what a `batch` brings, or what it has gained."""
    for period, counted in by_period.items():
        row = {"monitor": monitor, "is_reference": reference, "period": period}
        total = connection.execute(_TOTAL, {"name": monitor, "reference": reference, "at": period}).first()
        connection.execute(_INSERT, row | {"batch_id": batch, "is_total": not total, "packed": counted.to_bytes()})
        if total is None:
            continue
        packed = Features.merge([Features.from_bytes(total.packed), counted]).to_bytes()
        if total.batch_id is None:
            connection.execute(_UPDATE, {"row": total.id, "packed": packed})
        else:
            connection.execute(_UPDATE, {"row": total.id, "is_total": False})
            connection.execute(_INSERT, row | {"batch_id": None, "is_total": True, "packed": packed})


def remove(connection: sa.Connection, batch: int) -> None:
    """Take a batch's features out, and add up its periods again."""
    places = _places(connection, batch)
    if places:
        connection.execute(sa.delete(features).where(features.c.batch_id == batch))
    for place in places:
        _total_again(connection, place)


def move(connection: sa.Connection, batches: Sequence[int], to: int) -> None:
    """Give the features of some `batches` to another, merged into one row for each period."""
    for group in in_groups(batches):
        connection.execute(sa.update(features).where(features.c.batch_id.in_(group)).values(batch_id=to))
    for place in _places(connection, to):
        own = _OF_PERIOD & (features.c.batch_id == to)
        first, *others = connection.scalars(sa.select(features.c.id).where(own), place).all()
        if others:
            connection.execute(_UPDATE, {"row": first, "packed": _merged(connection, own, place).to_bytes()})
            connection.execute(sa.delete(features).where(own, features.c.id != first), place)
            _total_again(connection, place)


def of_batch(connection: sa.Connection, batch: int) -> dict[int, Features]:
    """What a batch has brought, by period."""
    found: dict[int, list[Features]] = {}
    for period, packed in connection.execute(_PACKED.where(features.c.batch_id == batch)):
        found.setdefault(period, []).append(Features.from_bytes(packed))
    return {period: Features.merge(parts) for period, parts in found.items()}


def periods(connection: sa.Connection, monitor: str, within: range) -> list[int]:
    """Those periods of the history that have features, in order."""
    query = sa.select(features.c.period).where(_OF_KIND, features.c.is_total)
    query = query.where(features.c.period.between(within.start, within.stop - 1))
    return sorted(connection.scalars(query, {"name": monitor, "reference": False}))


def totals(
    connection: sa.Connection, monitor: str, wanted: Sequence[int], reference: bool = False
) -> Iterator[Features]:
    """Yield the features of each of the `wanted` periods that has some, in order."""
    for group in in_groups(wanted, 100):
        query = _PACKED.where(_OF_KIND, features.c.is_total, features.c.period.in_(group))
        for _, packed in sorted(connection.execute(query, {"name": monitor, "reference": reference})):
            yield Features.from_bytes(packed)


def _places(connection: sa.Connection, batch: int) -> list[dict[str, Any]]:
    query = sa.select(*features.c["monitor", "is_reference", "period"]).where(features.c.batch_id == batch)
    return [{"name": name, "reference": kind, "at": at} for name, kind, at in connection.execute(query.distinct())]


def _total_again(connection: sa.Connection, place: dict[str, Any]) -> None:
    total, of_batches = connection.execute(_TOTAL, place).first(), _OF_PERIOD & ~features.c.is_total
    if total is None or total.batch_id is not None:
        return
    remaining = connection.scalars(sa.select(features.c.id).where(of_batches).limit(2), place).all()
    packed = _merged(connection, of_batches, place).to_bytes() if remaining else None
    if len(remaining) < 2:
        connection.execute(sa.delete(features).where(features.c.id == total.id))
    if remaining:
        row = total.id if len(remaining) > 1 else remaining[0]
        connection.execute(_UPDATE, {"row": row, "is_total": True, "packed": packed})


def _merged(connection: sa.Connection, which: sa.ColumnElement[bool], place: dict[str, Any]) -> Features:
    """Some rows of one period as one, with the names that the period's total knows."""
    names = Features.from_bytes(connection.execute(_TOTAL, place).one().packed).only_names()
    groups = in_groups(connection.scalars(sa.select(features.c.packed).where(which), place).all(), 200)
    return Features.merge([names, *(Features.merge(map(Features.from_bytes, group)) for group in groups)])
