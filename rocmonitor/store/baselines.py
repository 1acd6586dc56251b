"""What normal is, for each segment and era."""

import sqlalchemy as sa

from rocmonitor.store.schema import Record, baselines

FIRST_ERA = -(2**62)

_OF_SEGMENT = (baselines.c.monitor == sa.bindparam("name")) & (baselines.c.segment == sa.bindparam("of"))
_FIND = sa.select(baselines).where(_OF_SEGMENT)


def eras(state: Record) -> list[range]:
    """The periods of each era. An era is known by its start."""
    starts = [FIRST_ERA, *state.eras]
    return [range(start, stop) for start, stop in zip(starts, [*state.eras, -FIRST_ERA], strict=True)]


def of_segment(connection: sa.Connection, monitor: str, segment: str) -> dict[int, Record]:
    return {row.era: row for row in connection.execute(_FIND, {"name": monitor, "of": segment})}


def remove(connection: sa.Connection, monitor: str, segment: str, era: int) -> None:
    connection.execute(
        sa.delete(baselines).where(_OF_SEGMENT, baselines.c.era == era), {"name": monitor, "of": segment}
    )


def add(connection: sa.Connection, monitor: str, segment: str, era: int, values: dict[str, object]) -> None:
    connection.execute(sa.insert(baselines), {"monitor": monitor, "segment": segment, "era": era, **values})


def keep_only(connection: sa.Connection, monitor: str, kept: list[range]) -> None:
    starts = [era.start for era in kept]
    connection.execute(sa.delete(baselines).where(baselines.c.monitor == monitor, baselines.c.era.not_in(starts)))
