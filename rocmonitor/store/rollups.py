"""The counters of each period and segment, with every batch and label folded in. Only the lease holder writes them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple

import sqlalchemy as sa

from rocmonitor.alerts.account import Account, Habits, Stage, account_of_reference
from rocmonitor.alerts.reference import batch_periods
from rocmonitor.config import MonitorConfig
from rocmonitor.periods import EVER
from rocmonitor.stats import Counters
from rocmonitor.store.schema import Record, monitors, rollups
from rocmonitor.store.statements import in_groups

LARGEST_VALUES = 50


class PeriodOutline(NamedTuple):
    """What a roll-up says of its period without its histograms being read. `Account` explains the last three."""

    period: int
    row_count: int
    positives: int
    negatives: int
    unlabelled: int  # those that `labels.never` names are not among them
    stage: int
    is_fair: bool
    is_complete: bool

    @property
    def settled(self) -> bool:
        """Whether it has all the labels that it waits for."""
        return self.stage == Stage.SETTLED


class Stale(NamedTuple):
    """A roll-up whose history is out of date."""

    period: int
    has_new_rows: bool  # or else only its labels have changed
    is_fair: bool


OF_MONITOR = rollups.c.monitor == sa.bindparam("name")
OF_SEGMENT = (
    OF_MONITOR & (rollups.c.is_reference == sa.bindparam("reference")) & (rollups.c.segment == sa.bindparam("of"))
)
IN_RANGE = rollups.c.period.between(sa.bindparam("first"), sa.bindparam("last"))
IN_PERIODS = rollups.c.period.in_(sa.bindparam("periods", expanding=True))
HAS_ROWS = rollups.c.row_count > 0
_OF_PERIODS = OF_MONITOR & (rollups.c.is_reference == sa.bindparam("reference")) & IN_PERIODS
_SPENT = ~HAS_ROWS & (rollups.c.unmatched_labels + rollups.c.ambiguous_labels == 0)
_OUTLINE = sa.select(*rollups.c[PeriodOutline._fields]).where(OF_SEGMENT, IN_RANGE, HAS_ROWS).order_by(rollups.c.period)
_HABITS = sa.select(monitors.c.label_habits).where(monitors.c.monitor == sa.bindparam("name"))
_COUNTERS = sa.select(*rollups.c["period", "stage", "counters"]).where(OF_SEGMENT, IN_PERIODS, HAS_ROWS)
_STORED = sa.select(*(column for column in rollups.c if column.name not in ("summary", "ages"))).where(_OF_PERIODS)
# Without the order, SQLite reads the keys of every period.
_KEYS = sa.select(rollups.c.period, rollups.c.segment).where(_OF_PERIODS).order_by(rollups.c.period)
_STALE = sa.select(*rollups.c["segment", "is_reference", *Stale._fields]).where(
    OF_MONITOR, rollups.c.stale == sa.true()
)
_UPDATE = sa.update(rollups).where(OF_SEGMENT, rollups.c.period == sa.bindparam("at"))
_INSERT = sa.insert(rollups)
_MARK = sa.update(rollups).where(OF_MONITOR).values(stale=True, has_new_rows=True)
_MARK_OTHERS = _MARK.where(~rollups.c.stale | rollups.c.has_new_rows.is_not(True))  # a row is costly to write again
_REACHED = sa.bindparam("reached", type_=sa.SmallInteger)
_SET_STAGE = _MARK.where(~rollups.c.is_reference, IN_PERIODS, rollups.c.stage != _REACHED).values(stage=_REACHED)
_MARK_IN_RANGE = _MARK_OTHERS.where(OF_SEGMENT, IN_RANGE)


def within(monitor: str, segment: str | None, periods: range = EVER, *, reference: bool = False) -> dict[str, Any]:
    """The values of a statement on a segment's `periods`."""
    return {"name": monitor, "reference": reference, "of": segment, "first": periods.start, "last": periods.stop - 1}


def of_periods(connection: sa.Connection, monitor: str, reference: bool, periods: Sequence[int]) -> Sequence[Record]:
    """Every segment of these periods."""
    return connection.execute(_STORED, {"name": monitor, "reference": reference, "periods": periods}).all()


def replace(connection: sa.Connection, monitor: str, reference: bool, rows: Sequence[dict[str, Any]]) -> None:
    """Write the counters of some cells in place of the stored ones, and leave them stale."""
    if not rows:
        return
    key = {"name": monitor, "reference": reference}
    stored = set(map(tuple, connection.execute(_KEYS, key | {"periods": list({row["period"] for row in rows})})))
    new = {"monitor": monitor, "is_reference": reference, "stale": True, "is_fair": True, "is_complete": reference}
    new["stage"] = int(Stage.SETTLED if reference else Stage.OPEN)
    if added := [new | row for row in rows if (row["period"], row["segment"]) not in stored]:
        connection.execute(_INSERT, added)
    changed = (dict(row) for row in rows if (row["period"], row["segment"]) in stored)
    if values := [key | {"at": row.pop("period"), "of": row.pop("segment"), "stale": True} | row for row in changed]:
        connection.execute(_UPDATE, values)


def update(
    connection: sa.Connection, monitor: str, segment: str, rows: Mapping[int, dict[str, Any]], reference: bool = False
) -> None:
    """Set the same columns in each of some periods."""
    key = {"name": monitor, "reference": reference, "of": segment}
    if rows:
        connection.execute(_UPDATE, [{**key, "at": period, **values} for period, values in rows.items()])


def set_stage(connection: sa.Connection, monitor: str, periods: Sequence[int], stage: Stage) -> None:
    """Bring every segment of these periods to a stage. Those that were at another are left stale."""
    for group in in_groups(periods):
        connection.execute(_SET_STAGE, {"name": monitor, "periods": group, "reached": int(stage)})


def mark_all_stale(connection: sa.Connection, monitor: str, since: int | None = None) -> None:
    """Have the history restated from the period `since`, or else all of it with the reference batches."""
    limits = () if since is None else (rollups.c.period >= since, ~rollups.c.is_reference)
    connection.execute(_MARK_OTHERS.where(*limits), {"name": monitor})


def mark_stale(connection: sa.Connection, monitor: str, segment: str, periods: range) -> None:
    """Have a segment's history restated in these periods."""
    connection.execute(_MARK_IN_RANGE, within(monitor, segment, periods))


def stale(connection: sa.Connection, monitor: str) -> Mapping[str, Mapping[bool, list[Stale]]]:
    """The periods whose history is out of date, in order: by segment, and by whether they are of reference batches."""
    found: dict[str, dict[bool, list[Stale]]] = defaultdict(lambda: {False: [], True: []})
    rows = connection.execute(_STALE, {"name": monitor}).all()
    for segment, reference, *row in sorted(rows, key=itemgetter(2)):
        found[segment][reference].append(Stale(*row))
    return found


def mark_restated(
    connection: sa.Connection,
    monitor: str,
    segment: str,
    summaries: Mapping[int, bytes | None],
    unchanged: Sequence[int] = (),
    reference: bool = False,
) -> None:
    """Keep the summaries of some periods. One that has none, and nothing else to tell, is deleted."""
    done = {"stale": False, "has_new_rows": False}
    update(connection, monitor, segment, {at: done | {"summary": data} for at, data in summaries.items()}, reference)
    update(connection, monitor, segment, dict.fromkeys(unchanged, done))
    for periods in in_groups([period for period, data in summaries.items() if data is None]):
        values = within(monitor, segment, reference=reference) | {"periods": periods}
        connection.execute(sa.delete(rollups).where(OF_SEGMENT, IN_PERIODS, _SPENT), values)


def outline(
    connection: sa.Connection, monitor: str, segment: str, periods: range = EVER, reference: bool = False
) -> list[PeriodOutline]:
    """Read the outlines of the periods that have rows, in order."""
    rows = connection.execute(_OUTLINE, within(monitor, segment, periods, reference=reference))
    return list(map(PeriodOutline._make, rows.all()))


def first_periods(connection: sa.Connection, monitor: str) -> dict[str, int]:
    """Read the first period in which each segment has rows."""
    query = sa.select(rollups.c.segment, sa.func.min(rollups.c.period)).group_by(rollups.c.segment)
    rows = connection.execute(query.where(OF_MONITOR, ~rollups.c.is_reference, HAS_ROWS), {"name": monitor})
    return {row[0]: row[1] for row in rows}


def accounts(
    connection: sa.Connection,
    monitor: str,
    segment: str,
    periods: Sequence[int],
    config: MonitorConfig,
    habits: Habits | None = None,
    *,
    reference: bool = False,
) -> Iterator[Account]:
    """Yield the account of each of the `periods` that has rows, as of the last pass. Give the `habits` if at hand."""
    habits = habits or Habits.of(connection.scalar(_HABITS, {"name": monitor}))
    for group in in_groups(periods, 100):
        values = {"name": monitor, "reference": reference, "of": segment, "periods": group}
        for period, stage, packed in sorted(connection.execute(_COUNTERS, values).all(), key=itemgetter(0)):
            if reference:
                cutoffs = _cutoffs_of_reference(period, habits, config)
                yield account_of_reference(Counters.from_bytes(packed), period, cutoffs, config)
            else:
                yield Account(Counters.from_bytes(packed), period, Stage(stage), config, habits)


def _cutoffs_of_reference(period: int, habits: Habits, config: MonitorConfig) -> dict[str, float | None]:
    """Where production's labels end, by version. A reference that names none is taken to be of the first."""
    named = {each.version: each.score for each in habits.cutoffs if each.version}
    of_era = (each.strictest for each in habits.cutoffs if period in batch_periods(each.start, config))
    return named | {"": next(chain(filter(lambda score: score is not None, of_era), named.values()), None)}


def pooled(
    connection: sa.Connection, monitor: str, segment: str, periods: Sequence[int], config: MonitorConfig
) -> Counters:
    """Merge some periods' rows, as every figure counts them."""
    return Counters.merge(
        Counters.merge(each.shown for each in accounts(connection, monitor, segment, group, config))
        for group in in_groups(periods, 100)
    )


def largest_segments(
    connection: sa.Connection, monitor: str, periods: Sequence[int], reference: bool = False
) -> list[str]:
    """Of each column, the segments with the most rows in these `periods`, and also "all"."""
    query = sa.select(rollups.c.segment).filter_by(monitor=monitor, is_reference=reference)
    query = query.where(rollups.c.period.between(periods[0], periods[-1])).group_by(rollups.c.segment)
    by_column = defaultdict(list)
    for segment in connection.scalars(query.order_by(sa.func.sum(rollups.c.row_count).desc(), rollups.c.segment)):
        by_column[segment.partition("=")[0]].append(segment)
    return [segment for own in by_column.values() for segment in own[:LARGEST_VALUES]]


def pooled_by_segment(
    connection: sa.Connection,
    monitor: str,
    wanted: Sequence[str],
    periods: Sequence[int],
    config: MonitorConfig,
    reference: bool = False,
) -> dict[str, Counters]:
    """Pool each `wanted` segment that has rows in these `periods`, as the rules compare them."""
    found = {}
    for segment in wanted:
        groups = (
            [each.compared for each in accounts(connection, monitor, segment, group, config, reference=reference)]
            for group in in_groups(periods, 100)
        )
        if pieces := [Counters.merge(group) for group in groups if group]:
            found[segment] = Counters.merge(pieces)
    return found
