"""A pass that keeps failing is trouble of its own. It is told without the rules and the outbox, as either may fail."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

from rocmonitor.alerts.channels import Channel, Progress, attempt
from rocmonitor.alerts.outage import FAILURES_TO_TELL, Outage
from rocmonitor.config import MonitorConfig
from rocmonitor.deployment import Deployment
from rocmonitor.errors import ConfigError, RocMonitorError, StoreError
from rocmonitor.evaluation.job import Job
from rocmonitor.periods import Moment
from rocmonitor.store import logbook, monitors, outages, outbox, silences
from rocmonitor.store.lease import BusyError, LeaseLostError, StoppedError

CUT_SHORT = "The process ended in the middle of a pass, as it does when it runs out of memory."
DATABASE_FAILED = "The database cannot be reached, or refuses what is written."

log = logging.getLogger("rocmonitor")


@contextmanager
def noting_failure(deployment: Deployment, name: str, now: Moment | None) -> Iterator[None]:
    """Count an error of the block as a failed pass, and raise it again. A mistyped `now` is none."""
    moment = _stated_settings(deployment, name).calendar.now(now).astimezone(UTC)
    try:
        yield
    except (BusyError, LeaseLostError, StoppedError):
        raise  # another pass does the work
    except Exception as error:
        note_failure(deployment, name, _cause(error), moment)
        raise


def note_failure(deployment: Deployment, name: str, cause: str, now: datetime) -> None:
    """Count a failed pass, and tell people once if it is no hiccup. This goes on where the database fails."""
    store, state, is_silent = deployment.store, None, False
    with suppress(RocMonitorError), store.read() as connection:
        state = monitors.find(connection, name)
        is_silent = silences.EVERY_RULE in silences.active(connection, name, now)
    before = outages.find(store.url, name, state)
    outage = before.again(cause) if before else Outage(since=now.astimezone(UTC), cause=cause)
    if before and (before.cause, cause) == (DATABASE_FAILED, CUT_SHORT):
        outage.failures -= 1  # that pass could not give its lease back, and was counted already
    channels = deployment.channels_of(_stated_settings(deployment, name))
    if outage.failures >= FAILURES_TO_TELL and not is_silent:
        _tell(name, outage, channels, now)
    outages.remember(store.url, name, outage)
    with suppress(RocMonitorError):
        with store.write() as connection:
            if monitors.hold(connection, name) is None:
                return
            if logbook.last_state(connection, name) not in ("firing", "no_data"):
                logbook.add_state(connection, name, "no_data", outage.reason, now)
            outages.save(connection, name, outage, has_channels=bool(channels))
        outages.forget(store.url, name)


def end_outage(job: Job, channels: tuple[str, ...]) -> bool:
    """Note that passes work again. Return whether that put a message in the outbox of the `channels`."""
    with job.read() as connection:
        outage = outages.find(job.store.url, job.name, monitors.find(connection, job.name))
    if outage is None:
        return False
    with job.write() as connection:
        outages.save(connection, job.name, outage, has_channels=bool(channels))
        monitors.update(connection, job.name, outage=None)
        if outage.told_at:
            outbox.enqueue(connection, job.name, channels, outage.resolved(job.name, job.now), job.now)
    outages.forget(job.store.url, job.name)
    return outage.told_at is not None


def _tell(name: str, outage: Outage, channels: list[Channel], now: datetime) -> None:
    """Send to each channel that has not had the message, and note in the `outage` what became of it."""
    is_first_try = outage.told_at is None
    if is_first_try:
        outage.told_at, outage.told_cause = now, outage.cause
        outage.unlogged.append((now, None))
    body = outage.firing(name).to_json()
    progress = Progress(outage.arrived, lambda digests: setattr(outage, "arrived", digests))
    for channel in channels:
        has_had_it = channel.key in outage.reached
        if has_had_it and not channel.needs_renewal:
            continue
        if failure := attempt(channel, body, progress):
            log.error("%s: not delivered to %s.", name, failure.text)
            if is_first_try:
                outage.unlogged.append((now, f"has not been delivered yet to {failure.text}"))
        elif not has_had_it:
            outage.reached.append(channel.key)
            outage.unlogged.append((now, f"was delivered to {channel.name}"))


def _cause(error: Exception) -> str:
    """An error's own text may quote a cell or a secret, unless it is about the settings."""
    if isinstance(error, ConfigError):
        return str(error)
    if isinstance(error, StoreError):
        return DATABASE_FAILED
    return f"The error is of the kind {type(error).__name__}."


def _stated_settings(deployment: Deployment, name: str) -> MonitorConfig:
    """The settings that are known without the database. They include the channels, which are never stored."""
    return deployment.config.monitors.get(name, MonitorConfig())
