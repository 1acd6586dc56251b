"""The newest periods of a monitor's history, over all its rows. Lists of monitors ask this of each, so it is quick."""

import sqlalchemy as sa

from rocmonitor.config import ALL
from rocmonitor.store.schema import Record, history

TREND_PERIODS = 60

_ROW = (
    sa.select(history)
    .filter_by(monitor=sa.bindparam("name"), segment=ALL, window_periods=1)
    .order_by(history.c.period_start.desc())
    .limit(1)
)
_WITH_AUC = _ROW.where(history.c.auc.is_not(None))
_SETTLED_WITH_AUC = _WITH_AUC.where(history.c.settled)
# A young period's AUC rests on few labels at first, so its projection stands in, which needs enough of them.
_SHOWN_AUC = sa.case((history.c.settled, history.c.auc), else_=history.c.projected_auc)
_TREND = _ROW.with_only_columns(_SHOWN_AUC).where(_SHOWN_AUC.is_not(None)).limit(TREND_PERIODS)


def row(connection: sa.Connection, monitor: str) -> Record | None:
    """Find the newest period."""
    return connection.execute(_ROW, {"name": monitor}).first()


def with_auc(connection: sa.Connection, monitor: str, *, settled: bool = False) -> Record | None:
    """Find the newest period that has an AUC. With `settled`, it must also have settled."""
    return connection.execute(_SETTLED_WITH_AUC if settled else _WITH_AUC, {"name": monitor}).first()


def trend(connection: sa.Connection, monitor: str) -> list[float]:
    """Read the AUCs of the newest periods that have one, oldest first."""
    return list(reversed(connection.scalars(_TREND, {"name": monitor}).all()))
