"""A monitor's own row: the lock that writers share, what its counters mean, and how far the evaluation has come."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy.dialects import mysql

from rocmonitor.config import MonitorConfig
from rocmonitor.errors import ConfigError, StoreError
from rocmonitor.store import labels, logbook, schema, settings
from rocmonitor.store.schema import Record, batches, label_batches, monitors
from rocmonitor.store.types import MYSQL

if TYPE_CHECKING:
    from rocmonitor.alerts.clock_rules import AlertMemory

_FIND = sa.select(monitors).where(monitors.c.monitor == sa.bindparam("name"))
_LOCK = _FIND.with_for_update()
_UPDATE = sa.update(monitors).where(monitors.c.monitor == sa.bindparam("name"))
_UPDATE_IF_LATER = _UPDATE.where(monitors.c.judge_from.is_(None) | (monitors.c.judge_from > sa.bindparam("since")))
_UNJUDGED = _FIND.with_only_columns(*monitors.c["judge_from", "reference_changed", "alert_memory"])
_TABLES = [table for table in schema.metadata.tables.values() if "monitor" in table.c]  # so that none is forgotten


class Unjudged(NamedTuple):
    """What has happened since the rules last ran, and what they remembered then."""

    since: int | None  # the earliest period that changed
    reference_changed: bool
    memory: "AlertMemory"


def names(connection: sa.Connection) -> list[str]:
    """List every stored monitor."""
    return sorted(connection.scalars(sa.select(monitors.c.monitor)))


def find(connection: sa.Connection, monitor: str) -> Record | None:
    """Read the monitor's row, if it has one."""
    return connection.execute(_FIND, {"name": monitor}).first()


def by_name(connection: sa.Connection) -> dict[str, Record]:
    """Read every monitor's row."""
    return {row.monitor: row for row in connection.execute(sa.select(monitors))}


def update(connection: sa.Connection, monitor: str, **values: Any) -> None:
    """Set some columns of the monitor's row."""
    connection.execute(_UPDATE, {"name": monitor, **values})


def hold(connection: sa.Connection, monitor: str) -> Record | None:
    """Lock the monitor's row, if it has one, until the transaction ends."""
    return connection.execute(_LOCK, {"name": monitor}).first()


def hold_or_add(connection: sa.Connection, monitor: str, config: MonitorConfig) -> Record:
    """Lock the monitor's row. If it is new, add it with these settings."""
    while (state := hold(connection, monitor)) is None:
        _add(connection, monitor, config)
    return state


def lock(connection: sa.Connection, monitor: str, config: MonitorConfig) -> Record:
    """Lock the monitor's row, adding it if it is new, and store `config`. Raises `ConfigError` if that does not fit."""
    return adopt_settings(connection, hold_or_add(connection, monitor, config), config)


def adopt_settings(connection: sa.Connection, state: Record, config: MonitorConfig) -> Record:
    """Store `config` in a row that is locked, and return the row. Raises `ConfigError` if it does not fit."""
    monitor = state.monitor
    if state.meaning != settings.meaning(config):
        check_meaning(connection, state, config)
        if not _has_batches(connection, monitor, batches):
            _start_again(connection, state, config)
        update(connection, monitor, meaning=settings.meaning(config))
    elif state.stored_settings != settings.to_store(config) and settings.are_known(state, config):
        update(connection, monitor, stored_settings=settings.to_store(config))
        if state.stored_settings is not None:
            text = settings.show_changes(state.stored_settings, settings.to_store(config))
            logbook.add(connection, monitor, "settings", text, config.calendar.now(), logbook.Author.of())
    else:
        return state
    return lock(connection, monitor, config)


def check_still_holds(state: Record, counted_under: MonitorConfig) -> None:
    """Refuse rows that were counted under settings whose meaning another process has since changed."""
    for key, earlier in settings.meaning(counted_under).items():
        if not settings.may_become(key, earlier, state.meaning[key]):
            raise StoreError(
                f'{key} of monitor "{state.monitor}" was changed while these rows were read. Nothing was stored. '
                "Try again."
            )


def check_meaning(connection: sa.Connection, state: Record, config: MonitorConfig) -> None:
    """Refuse settings under which stored counters would be misread. A further label value changes none of them."""
    for key, wanted in settings.meaning(config).items():
        stored = state.meaning[key]
        is_label_list = key in settings.LABEL_LISTS
        agrees = settings.may_become(key, stored, wanted)
        tables = (batches, label_batches) if is_label_list else (batches,)
        if not agrees and any(_has_batches(connection, state.monitor, table) for table in tables):
            raise ConfigError(
                f'Monitor "{state.monitor}" holds data that was counted with {key} = {stored!r}, so {key} cannot '
                f"become {wanted!r}. Set it back, ingest the data again under a new monitor name, or retract every "
                f"batch{' and label batch' if is_label_list else ''} first."
            )


def mark_unjudged(connection: sa.Connection, monitor: str, period: int) -> None:
    """Have the rules go back at least to this period."""
    connection.execute(_UPDATE_IF_LATER, {"name": monitor, "since": period, "judge_from": period})


def unjudged(connection: sa.Connection, monitor: str) -> Unjudged:
    """Read where the rules must go on. A monitor that was deleted meanwhile has nothing to judge."""
    from rocmonitor.alerts.clock_rules import AlertMemory  # it loads NumPy, which reading a table does not need

    row = connection.execute(_UNJUDGED, {"name": monitor}).first()
    if row is None:
        return Unjudged(None, False, AlertMemory())
    return Unjudged(row.judge_from, row.reference_changed, AlertMemory.model_validate(row.alert_memory))


def mark_judged(connection: sa.Connection, monitor: str, memory: "AlertMemory") -> None:
    """Note that the rules have seen every period, and keep their `memory` for the next pass."""
    update(connection, monitor, judge_from=None, reference_changed=False, alert_memory=memory.model_dump(mode="json"))


def _add(connection: sa.Connection, monitor: str, config: MonitorConfig) -> None:
    """Add the monitor's row, unless another process adds it first."""
    row: dict[str, Any] = {"monitor": monitor, "meaning": settings.meaning(config), "eras": []}
    row["stored_settings"] = settings.to_store(config)
    row |= {"alert_memory": {}, "source_memory": {}, "has_untimed_labels": False, "reference_changed": False}
    if connection.dialect.name in MYSQL:  # there a failed insert keeps a shared lock, and two of those deadlock
        connection.execute(mysql.insert(monitors).on_duplicate_key_update(monitor=monitor), row)
        return
    with suppress(sa.exc.IntegrityError), connection.begin_nested():
        connection.execute(sa.insert(monitors), row)


def _start_again(connection: sa.Connection, state: Record, config: MonitorConfig) -> None:
    """Every batch was retracted so that the rows can be counted in another way. Sources bring them again."""
    monitor = state.monitor
    connection.execute(sa.delete(schema.source_files).where(schema.source_files.c.monitor == monitor))
    update(connection, monitor, source_memory={})
    if (state.meaning["period"], state.meaning["timezone"]) == (config.period, config.timezone):
        return
    by_period = schema.stale_periods, schema.deliveries, schema.rollups, schema.baselines, schema.history
    for table in (*by_period, schema.incidents):
        connection.execute(sa.delete(table).where(table.c.monitor == monitor))
    for place in (labels.IN_PERIOD, labels.ROUTED):
        labels.return_to_inbox(connection, monitor, place)
    update(connection, monitor, eras=[], alert_memory={}, judge_from=None, label_habits=None, clock=None, outlook=None)


def _has_batches(connection: sa.Connection, monitor: str, table: sa.Table) -> bool:
    return connection.scalar(sa.select(table.c.id).where(table.c.monitor == monitor).limit(1)) is not None


def rename(connection: sa.Connection, old: str, new: str) -> None:
    """Move all that is stored to a name that has nothing. A pass under way finds its lease gone, and writes no more."""
    for table in _TABLES:
        connection.execute(sa.update(table).where(table.c.monitor == old).values(monitor=new))
    update(connection, new, lease_holder=None, lease_until=None)


def delete(connection: sa.Connection, monitor: str, *, keep_log: bool = False) -> None:
    """Delete all that is stored of a monitor, in every table."""
    runs = sa.select(schema.id_runs.c.id).where(schema.id_runs.c.monitor == monitor)
    connection.execute(sa.delete(schema.id_buckets).where(schema.id_buckets.c.run_id.in_(runs)))
    for table in _TABLES:
        if not (keep_log and table is schema.log):
            connection.execute(sa.delete(table).where(table.c.monitor == monitor))
