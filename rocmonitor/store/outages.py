"""Each monitor's run of failed passes. While the database cannot take it, the process keeps it in memory."""

import sqlalchemy as sa

from rocmonitor.alerts.outage import Outage
from rocmonitor.store import logbook, monitors
from rocmonitor.store.schema import Record

_unstored: dict[tuple[str, str], Outage] = {}


def find(database: sa.URL, monitor: str, state: Record | None) -> Outage | None:
    """The outage that this process knows of, or else the one in the monitor's row."""
    stored = Outage.model_validate(state.outage) if state and state.outage else None
    return _unstored.get((_place(database), monitor), stored)


def remember(database: sa.URL, monitor: str, outage: Outage) -> None:
    """Keep the outage in memory."""
    _unstored[_place(database), monitor] = outage


def forget(database: sa.URL, monitor: str) -> None:
    """Drop it from memory, once the database has it."""
    _unstored.pop((_place(database), monitor), None)


def save(connection: sa.Connection, monitor: str, outage: Outage, *, has_channels: bool) -> None:
    """Store the outage, and log what has been said of it since it was last stored."""
    body = outage.firing(monitor).to_json()
    for moment, outcome in outage.unlogged:
        if outcome is None:
            logbook.add_message(connection, monitor, body, moment, has_channels=has_channels)
        else:
            logbook.add_delivery(connection, monitor, body, outcome, moment)
    monitors.update(connection, monitor, outage=outage.model_dump(mode="json", exclude={"unlogged"}))


def _place(database: sa.URL) -> str:
    """An engine's URL has more options than the one that it was opened with."""
    return str(database.set(query={}))
