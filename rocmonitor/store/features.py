"""The features that each batch brings to each period, and each period's total. Writers hold the monitor's lock.

A reader takes only the totals, however many batches there are. The only batch of a period serves as its total too.
"""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import sqlalchemy as sa

from rocmonitor.stats.features import FeatureCounts, Features, are_mostly_distinct
from rocmonitor.store.schema import features
from rocmonitor.store.statements import in_groups

_OF_KIND = (features.c.monitor == sa.bindparam("name")) & (features.c.is_reference == sa.bindparam("reference"))
_OF_PERIOD = _OF_KIND & (features.c.period == sa.bindparam("at"))
_TOTAL = sa.select(*features.c["id", "batch_id", "packed"]).where(_OF_PERIOD, features.c.is_total)
_PACKED = sa.select(*features.c["period", "packed"])
_UPDATE = sa.update(features).where(features.c.id == sa.bindparam("row"))
_INSERT = sa.insert(features)
_TOTALS = sa.select(features.c.packed).where(features.c.monitor == sa.bindparam("name"), features.c.is_total)
WITNESSES = 3  # periods that show what a feature's values are like


def add(
    connection: sa.Connection, monitor: str, batch: int, reference: bool, by_period: Mapping[int, Features]
) -> None:
    """Store what a `batch` brings, or what it has gained."""
    private = _mostly_distinct(connection, monitor, by_period)
    for period, counted in by_period.items():
        counted = counted.without_ids(private)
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


def with_stand_ins(
    connection: sa.Connection, monitor: str, reference: Sequence[Features], later: Features, among: range, count: int
) -> list[Features]:
    """The periods of a `reference`, completed for each feature that it lacks or has in another form than `later` rows.

    Such a feature takes its first `count` periods in the later form, from `among` some periods.
    """

    def has_usable(stored: Features, name: str) -> bool:
        return name in stored.counts and stored.counts[name].has_form_of(later.counts[name])

    @cache
    def total_of(period: int) -> Features:
        return next(totals(connection, monitor, [period]))

    pooled = Features.merge(reference)
    if not (lacking := [name for name in later.counts if not has_usable(pooled, name)]):
        return list(reference)
    stored, stand_ins = periods(connection, monitor, among), dict[int, dict[str, FeatureCounts]]()
    for name in lacking:
        first = bisect_left(stored, True, key=lambda period: has_usable(total_of(period), name))
        for period in stored[first : first + count]:
            if has_usable(total_of(period), name):
                stand_ins.setdefault(period, {})[name] = total_of(period).counts[name]
    rest = [replace(each, counts={n: of for n, of in each.counts.items() if n not in lacking}) for each in reference]
    # The scores' own mean and spread stay those of the reference.
    return rest + [replace(total_of(at), counts=stand_ins[at], moments=(0, 0, 0)) for at in sorted(stand_ins)]


def _mostly_distinct(connection: sa.Connection, monitor: str, by_period: Mapping[int, Features]) -> set[str]:
    """The features whose values may identify someone. Their past tells, even while one customer makes most rows."""
    new = [by_period[period] for period in sorted(by_period)]
    names = {name for each in new for name, counts in each.counts.items() if counts.possible_ids[1]}
    if not names:
        return set()
    witnesses = [new, new[:WITNESSES]]
    for order in (features.c.period, features.c.period.desc()):
        stored = connection.scalars(_TOTALS.order_by(order).limit(WITNESSES), {"name": monitor})
        witnesses.append(list(map(Features.from_bytes, stored)))
    return {
        name
        for name in names
        if any(are_mostly_distinct(each.counts[name] for each in group if name in each.counts) for group in witnesses)
    }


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
