"""What writers have added and the evaluation has not yet folded in.

Ids commit out of order, so nothing here is a watermark: each part and each mark is ticked off by its own id.
"""

from collections.abc import Iterable, Sequence

import sqlalchemy as sa

from rocmonitor.store.labels import INBOX, ROUTED
from rocmonitor.store.schema import Record, kept_rows, labels, parts, stale_periods
from rocmonitor.store.statements import in_groups

_NAME = sa.bindparam("monitor", type_=parts.c.monitor.type)
_UNFOLDED = (parts.c.monitor == _NAME) & ~parts.c.folded
_MARKED = stale_periods.c.monitor == _NAME
_IN_INBOX = sa.exists().where(labels.c.monitor == _NAME, labels.c.place.in_([INBOX, ROUTED]))
_UNINDEXED = sa.exists().where(kept_rows.c.monitor == _NAME, ~kept_rows.c.is_indexed)
_ANY = sa.select(sa.exists().where(_UNFOLDED) | sa.exists().where(_MARKED) | _IN_INBOX | _UNINDEXED)
_PERIODS = sa.union(
    sa.select(parts.c.is_reference, parts.c.period).where(_UNFOLDED),
    sa.select(stale_periods.c.is_reference, stale_periods.c.period).where(_MARKED),
    sa.select(sa.false(), labels.c.period).where(labels.c.monitor == _NAME, labels.c.place == ROUTED),
)
_PERIODS_GIVEN = sa.bindparam("periods", expanding=True, type_=sa.BigInteger)
_KIND = sa.bindparam("reference", type_=sa.Boolean)
_MARKS = sa.select(stale_periods).where(
    _MARKED, stale_periods.c.is_reference == _KIND, stale_periods.c.period.in_(_PERIODS_GIVEN)
)
_ALL_PARTS = (
    sa.select(*parts.c["id", "period", "segment", "folded", "counters"])
    .where(parts.c.monitor == _NAME, parts.c.is_reference == _KIND, parts.c.period.in_(_PERIODS_GIVEN))
    .order_by(parts.c.id)
)
_NEW_PARTS = _ALL_PARTS.where(~parts.c.folded)
_LAST_LOSS = sa.select(sa.func.max(sa.func.coalesce(stale_periods.c.last_chunk, 0))).where(
    _MARKED, stale_periods.c.lost_ids
)
_IDS = sa.bindparam("ids", expanding=True, type_=sa.BigInteger)
_FOLD = sa.update(parts).where(parts.c.id.in_(_IDS)).values(folded=True)
_UNMARK = sa.delete(stale_periods).where(stale_periods.c.id.in_(_IDS))


def anything(connection: sa.Connection, monitor: str) -> bool:
    """Whether any batch, label or retraction waits for a pass."""
    return bool(connection.scalar(_ANY, {"monitor": monitor}))


def touches(connection: sa.Connection, monitor: str, period: int) -> bool:
    """Whether rows or labels that are not joined yet may belong to this period."""
    marked = sa.exists().where(_MARKED, stale_periods.c.period == period)
    return bool(connection.scalar(sa.select(marked | _IN_INBOX | _UNINDEXED), {"monitor": monitor}))


def periods(connection: sa.Connection, monitor: str) -> dict[bool, list[int]]:
    """List the periods that have something new, in order. Those of reference batches are under True."""
    rows = connection.execute(_PERIODS, {"monitor": monitor}).all()
    return {kind: sorted(period for reference, period in rows if reference == kind) for kind in (True, False)}


def marks(connection: sa.Connection, monitor: str, reference: bool, among: Sequence[int]) -> Sequence[Record]:
    """Read the marks of those among some periods that must be counted from scratch."""
    return connection.execute(_MARKS, {"monitor": monitor, "reference": reference, "periods": among}).all()


def parts_of(
    connection: sa.Connection, monitor: str, reference: bool, among: Sequence[int], *, only_new: bool
) -> Iterable[Record]:
    """Read the parts of some periods: all, or only those that are not folded in yet."""
    values = {"monitor": monitor, "reference": reference, "periods": among}
    return connection.execute(_NEW_PARTS if only_new else _ALL_PARTS, values) if among else ()


def tick_off(connection: sa.Connection, part_ids: Sequence[int], mark_ids: Sequence[int]) -> None:
    """Note that these parts are folded in, and delete these marks."""
    for statement, ids in ((_FOLD, part_ids), (_UNMARK, mark_ids)):
        for group in in_groups(ids):
            connection.execute(statement, {"ids": group})


def last_chunk_before_loss(connection: sa.Connection, monitor: str) -> int | None:
    """If kept rows were retracted or replaced since labels were last routed, the newest chunk at the last such time."""
    chunk: int | None = connection.scalar(_LAST_LOSS, {"monitor": monitor})
    return chunk


def tick_off_losses(connection: sa.Connection, monitor: str) -> None:
    """Note that labels have been routed since the losses of kept rows. The periods stay marked as stale."""
    lost = (stale_periods.c.monitor == monitor) & stale_periods.c.lost_ids
    connection.execute(sa.update(stale_periods).where(lost).values(lost_ids=False))
