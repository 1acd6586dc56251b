"""The baseline of each segment and era."""

from collections.abc import Sequence

import sqlalchemy as sa

from rocmonitor.alerts.baseline import Baseline
from rocmonitor.alerts.reference import FIRST_ERA, Reference
from rocmonitor.config import MonitorConfig
from rocmonitor.store.schema import Record, baselines
from rocmonitor.store.statements import in_groups

_OF_MONITOR = baselines.c.monitor == sa.bindparam("name")
_OF_SEGMENT = _OF_MONITOR & (baselines.c.segment == sa.bindparam("of"))
_SELECT_OF_SEGMENT = sa.select(baselines).where(_OF_SEGMENT)
_IN_ERA = baselines.c.era == sa.bindparam("start")


def eras(state: Record) -> list[range]:
    """The periods of each era, from the monitor's row. An era is known by its start."""
    starts, stops = [FIRST_ERA.start, *state.eras], [*state.eras, FIRST_ERA.stop]
    return [range(start, stop) for start, stop in zip(starts, stops, strict=True)]


def era_of(state: Record, period: int) -> range:
    """The era in which a period lies."""
    return next(era for era in eras(state) if period in era)


def of_segment(connection: sa.Connection, monitor: str, segment: str, config: MonitorConfig) -> dict[int, Baseline]:
    """One segment's baselines, by the start of their era."""
    rows = connection.execute(_SELECT_OF_SEGMENT, {"name": monitor, "of": segment})
    return {row.era: _baseline(row, config) for row in rows}


def of_era(
    connection: sa.Connection, monitor: str, era: int, config: MonitorConfig, only: Sequence[str] | None = None
) -> dict[str, Baseline]:
    """The baselines of the era with this start, by segment: of all segments, or `only` of some."""
    query = sa.select(baselines).where(_OF_MONITOR, _IN_ERA)
    queries = [query] if only is None else [query.where(baselines.c.segment.in_(group)) for group in in_groups(only)]
    rows = (row for each in queries for row in connection.execute(each, {"name": monitor, "start": era}))
    return {row.segment: _baseline(row, config) for row in rows}


def replace(connection: sa.Connection, monitor: str, segment: str, era: int, baseline: Baseline | None) -> None:
    """Store a baseline in place of the old one. With None, only remove that."""
    connection.execute(sa.delete(baselines).where(_OF_SEGMENT, _IN_ERA), {"name": monitor, "of": segment, "start": era})
    if baseline:
        key = {"monitor": monitor, "segment": segment, "era": era}
        connection.execute(sa.insert(baselines), key | baseline.reference._asdict() | {"packed": baseline.to_bytes()})


def keep_only(connection: sa.Connection, monitor: str, kept: list[range]) -> None:
    """Remove the baselines of all eras but these."""
    starts = [era.start for era in kept]
    connection.execute(sa.delete(baselines).where(baselines.c.monitor == monitor, baselines.c.era.not_in(starts)))


def _baseline(row: Record, config: MonitorConfig) -> Baseline:
    return Baseline.from_bytes(row.packed, Reference(row.origin, tuple(row.periods), row.complete), config)
