"""Renaming and deleting monitors. These go by the database, so they also reach one that has left the config."""

from typing import NamedTuple

import sqlalchemy as sa

from rocmonitor.config import Config
from rocmonitor.deployment import Deployment
from rocmonitor.errors import InputError, did_you_mean
from rocmonitor.store import batches, incidents, label_batches, monitors, outbox


class Holdings(NamedTuple):
    """How much is stored of a monitor."""

    rows: int
    batches: int
    label_batches: int
    incidents: int
    waiting_messages: int


def holdings(deployment: Deployment, name: str) -> Holdings:
    """Count what `delete_monitor` would take. Raises `InputError` if nothing is stored under that name."""
    with deployment.store.read() as connection:
        if monitors.find(connection, name) is None:
            raise _not_stored(connection, name)
        return _holdings(connection, name)


def delete_monitor(deployment: Deployment, name: str) -> None:
    """Delete all that is stored of a monitor, in one transaction."""
    with deployment.store.write() as connection:
        monitors.hold(connection, name)
        monitors.delete(connection, name)


def rename_monitor(deployment: Deployment, old: str, new: str) -> None:
    """Move all that is stored of a monitor to a new name, in one transaction.

    Raises:
        RocMonitorError: Nothing is stored under `old`, or `new` is no valid name or is taken.
    """
    Config.parse({"monitors": {new: {}}}, "The new name")
    if {old, new} <= deployment.config.monitors.keys():
        raise InputError(f'{deployment.path} already has a monitor "{new}". Choose another name.')
    with deployment.store.write() as connection:
        stored = {name: monitors.hold(connection, name) for name in sorted([old, new])}
        if stored[old] is None:
            raise _not_stored(connection, old)
        taken = _holdings(connection, new)
        if old == new or taken.batches or taken.label_batches:
            raise InputError(f'There is already a monitor "{new}". Choose another name, or `rocmonitor delete` it.')
        monitors.delete(connection, new)  # a scheduler leaves an empty one if the config was edited first
        monitors.rename(connection, old, new)


def _holdings(connection: sa.Connection, name: str) -> Holdings:
    scored = batches.by_name(connection, name).values()
    return Holdings(
        rows=sum(batch.row_count for batch in scored),
        batches=len(scored),
        label_batches=len(label_batches.every(connection, name)),
        incidents=len(incidents.every(connection, name)),
        waiting_messages=len(outbox.waiting(connection, name)),
    )


def _not_stored(connection: sa.Connection, name: str) -> InputError:
    hint = did_you_mean(name, monitors.names(connection))
    return InputError(f'The database holds nothing of a monitor "{name}".{hint} Nothing was changed.')
