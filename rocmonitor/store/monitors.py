"""A monitor's own row: the lock that writers share, what its counters mean, and how far the evaluation has come."""

from contextlib import suppress
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import mysql

from rocmonitor.config import MonitorConfig
from rocmonitor.errors import ConfigError
from rocmonitor.store import schema
from rocmonitor.store.schema import Record, batches, label_batches, monitors
from rocmonitor.store.types import MYSQL

_FIND = sa.select(monitors).where(monitors.c.monitor == sa.bindparam("name"))
_LOCK = _FIND.with_for_update()
_UPDATE = sa.update(monitors).where(monitors.c.monitor == sa.bindparam("name"))
LABEL_LISTS = ("positive", "negative", "ignore")


def names(connection: sa.Connection) -> list[str]:
    return sorted(connection.scalars(sa.select(monitors.c.monitor)))


def find(connection: sa.Connection, monitor: str) -> Record | None:
    return connection.execute(_FIND, {"name": monitor}).first()


def update(connection: sa.Connection, monitor: str, **values: Any) -> None:
    connection.execute(_UPDATE, {"name": monitor, **values})


def hold(connection: sa.Connection, monitor: str) -> Record | None:
    """Lock the monitor's row, if it has one, until the transaction ends."""
    return connection.execute(_LOCK, {"name": monitor}).first()


def lock(connection: sa.Connection, monitor: str, config: MonitorConfig) -> Record:
    """`hold` it, adding it if it is new, and make sure that `config` fits what is stored."""
    state = hold(connection, monitor)
    if state is None:
        _add(connection, monitor, config)
    elif state.meaning != _meaning(config):
        check_meaning(connection, state, config)
        if (state.meaning["period"], state.meaning["timezone"]) != (config.period, config.timezone):
            _forget_periods(connection, monitor)
        update(connection, monitor, meaning=_meaning(config))
    else:
        return state
    return lock(connection, monitor, config)


def check_meaning(connection: sa.Connection, state: Record, config: MonitorConfig) -> None:
    """Refuse settings under which stored counters would be misread. A further label value changes none of them."""
    for key, wanted in _meaning(config).items():
        stored = state.meaning[key]
        agrees = set(stored) <= set(wanted) if key in LABEL_LISTS else stored == wanted
        if not agrees and _has_data(connection, state.monitor):
            raise ConfigError(
                f'Monitor "{state.monitor}" holds data that was counted with {key} = {stored!r}, so {key} cannot '
                f"become {wanted!r}. Set it back, or ingest the data again under a new monitor name."
            )


def mark_unjudged(connection: sa.Connection, monitor: str, period: int) -> None:
    later = sa.or_(monitors.c.judge_from.is_(None), monitors.c.judge_from > period)
    connection.execute(_UPDATE.where(later), {"name": monitor, "judge_from": period})


def mark_judged(connection: sa.Connection, monitor: str, alert_memory: dict[str, Any]) -> None:
    update(connection, monitor, judge_from=None, reference_changed=False, alert_memory=alert_memory)


def _meaning(config: MonitorConfig) -> dict[str, Any]:
    return {
        "period": config.period,
        "timezone": config.timezone,
        "weight": config.weight and config.weight.casefold(),
        **{key: sorted(getattr(config, key)) for key in LABEL_LISTS},
    }


def _add(connection: sa.Connection, monitor: str, config: MonitorConfig) -> None:
    """Unless another process adds it first."""
    row: dict[str, Any] = {"monitor": monitor, "meaning": _meaning(config), "eras": []}
    row |= {"alert_memory": {}, "source_memory": {}, "has_untimed_labels": False, "reference_changed": False}
    if connection.dialect.name in MYSQL:  # there a failed insert keeps a shared lock, and two of those deadlock
        connection.execute(mysql.insert(monitors).on_duplicate_key_update(monitor=monitor), row)
        return
    with suppress(sa.exc.IntegrityError), connection.begin_nested():
        connection.execute(sa.insert(monitors), row)


def _forget_periods(connection: sa.Connection, monitor: str) -> None:
    """Every batch was retracted and the calendar is now another, so what remains of the old periods means nothing."""
    for table in (schema.stale_periods, schema.rollups, schema.baselines, schema.history, schema.incidents):
        connection.execute(sa.delete(table).where(table.c.monitor == monitor))
    update(connection, monitor, eras=[], alert_memory={}, source_memory={}, judge_from=None)


def _has_data(connection: sa.Connection, monitor: str) -> bool:
    return any(
        connection.scalar(sa.select(table.c.id).where(table.c.monitor == monitor).limit(1))
        for table in (batches, label_batches)
    )
