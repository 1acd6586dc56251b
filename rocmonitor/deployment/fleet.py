"""Renaming and deleting monitors. These go by the database, so they also reach one that has left the config."""

import uuid
from dataclasses import replace
from datetime import UTC, datetime
from typing import NamedTuple

import sqlalchemy as sa

from rocmonitor.alerts.channels import Channel, Failure, attempt
from rocmonitor.alerts.messages import Event, Message
from rocmonitor.config import Config
from rocmonitor.deployment import Deployment
from rocmonitor.errors import InputError, did_you_mean
from rocmonitor.store import batches, incidents, label_batches, logbook, monitors, outages, outbox, silences
from rocmonitor.store.schema import Record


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


def delete_monitor(deployment: Deployment, name: str) -> list[Failure]:
    """Delete all that is stored of a monitor, in one transaction, and close its alerts. Return where that failed."""
    with deployment.store.write() as connection:
        channels = _holding_alerts(deployment, monitors.hold(connection, name))
        closing = _closing(connection, name, "The monitor was deleted.").to_json()
        waiting = outbox.waiting(connection, name)
        monitors.delete(connection, name)
    failures = []
    for channel in channels:
        unsent = [event for entry in waiting if entry.channel == channel.key for event in entry.body["events"]]
        ends = [event for event in unsent if event["state"] == "resolved"] + closing["events"]
        outcomes = (attempt(channel, part) for part in channel.parts({**closing, "events": ends}))
        if failure := next(filter(None, outcomes), None):
            failures.append(failure)
    return failures


def rename_monitor(deployment: Deployment, old: str, new: str, by: str | None = None, note: str | None = None) -> None:
    """Move all that is stored of a monitor to a new name, in one transaction. The next pass moves its open alerts.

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
        monitors.delete(connection, new, keep_log=True)  # a scheduler leaves one if the config was edited first
        closing = _closing(connection, old, f"The monitor is now called {new}.")
        monitors.rename(connection, old, new)
        keys = [channel.key for channel in _holding_alerts(deployment, stored[old])]
        now = datetime.now(UTC)
        author = logbook.Author.of(by, note)
        logbook.add(connection, new, "rename", f"Renamed {old} to {new}.", now, author, former_name=old)
        monitors.update(connection, new, outage=None)  # if passes go on failing, that is told under the new name
        for message in (closing, still_firing(connection, new, now)):
            if message.events and keys:
                outbox.enqueue(connection, new, keys, message, now)


def _holding_alerts(deployment: Deployment, state: Record | None) -> list[Channel]:
    """Of the channels that the monitor last used, those that know an open alert by the monitor's name."""
    used = (state and state.channels) or ()
    return [channel for channel in deployment.channels if channel.holds_alerts and channel.key in used]


def _closing(connection: sa.Connection, name: str, reason: str) -> Message:
    """The message that ends every alert of the monitor that people were last told is firing."""
    now = datetime.now(UTC)
    told = [each for each in incidents.every(connection, name) if each.is_known_to_fire]
    events = [
        replace(Event.firing(each), id=str(uuid.uuid4()), state="resolved", resolved_at=now, text=reason)
        for each in told
    ]
    message = Message.of(name, events, None, now)
    outage = outages.find(connection.engine.url, name, monitors.find(connection, name))
    if outage and outage.told_at:
        ended = outage.resolved(name, now, reason)
        return replace(message, events=(*message.events, *ended.events)) if events else ended
    return message


def still_firing(connection: sa.Connection, name: str, now: datetime) -> Message:
    """The alerts that a channel should be holding. Nothing would ever close one for an incident that was not told."""
    silenced = silences.active(connection, name, now).keys()
    told = [each for each in incidents.firing(connection, name) if each.is_known_to_fire]
    events = [Event.firing(each) for each in told if silenced.isdisjoint([each.rule, silences.EVERY_RULE])]
    return Message.of(name, events, None, now)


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
