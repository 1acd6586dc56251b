"""Sending what waits in the outbox: channels side by side, and each channel's messages in order."""

import logging
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future, wait
from datetime import datetime, timedelta
from functools import partial

import sqlalchemy as sa

from rocmonitor.alerts.channels import Blame, Body, Channel, Failure, attempt
from rocmonitor.alerts.messages import Event, Message
from rocmonitor.deployment import Deployment
from rocmonitor.errors import in_background
from rocmonitor.evaluation.job import Job
from rocmonitor.store import incidents, monitors, outbox, silences
from rocmonitor.store.schema import Record

LONGEST_BACKOFF = timedelta(hours=1)
SET_ASIDE_FOR = timedelta(days=7)  # so long does `status` show a message that was refused
STALLED_SECONDS = 3  # a channel that takes longer than this to fail...
RESTING_SECONDS = 30  # ...is not called again for so long
# Where a failure does not say whether the message is to blame, later messages are tried in its place.
TRIES_BEFORE_OVERTAKING = 2
MOST_OVERTAKEN = 5

log = logging.getLogger("rocmonitor")


class Sender:
    """Delivers for all of a deployment's monitors, so that a channel that hangs costs one deadline and not one each."""

    def __init__(self, deployment: Deployment) -> None:
        self._deployment = deployment
        self._in_use = {channel.key: threading.Lock() for channel in deployment.channels}
        self._stalled: dict[str, tuple[Failure, float]] = {}

    def address(self, job: Job) -> tuple[str, ...]:
        """The keys of the channels that this pass writes its message for.

        They are stored with the monitor, so that a pass that knows no channels leaves its message for the scheduler's.
        """
        stored = tuple(job.state.channels or ())
        keys = self._deployment.channel_keys(job.config, stored)
        if keys != stored:
            with job.write() as connection:
                monitors.update(connection, job.name, channels=keys)
        return keys

    def deliver(self, job: Job, keys: Sequence[str]) -> None:
        """Send what is due, given the `keys` from `address`. A channel's failure is logged and stored, not raised."""
        channels = self._deployment.channels_of(job.config)
        if not channels:
            return
        with job.read() as connection:
            entries = outbox.waiting(connection, job.name)
            renews = any(channel.needs_renewal for channel in channels)
            still_firing = _still_firing(connection, job) if renews else None
        entries = _tidied(job, entries, keys)
        work: list[Future[object]] = []
        for channel in channels:
            if queue := [entry for entry in entries if entry.channel == channel.key and not entry.set_aside_at]:
                work.append(in_background(partial(self._send_queue, job, channel, queue)))
            elif still_firing and channel.needs_renewal:
                work.append(in_background(partial(self._try, job, channel, still_firing)))
        wait(work)
        for future in work:
            future.result()

    def _send_queue(self, job: Job, channel: Channel, queue: list[Record]) -> None:
        if not _is_due(queue[-1], job.now):  # a new message is always worth a try
            return
        failed: list[tuple[Record, Failure]] = []
        for entry in queue:
            failure = self._try(job, channel, entry.body)
            with job.store.write() as connection:  # what was sent is noted even after a stop, or without the lease
                if failure is None:
                    while failed:  # the channel works, so these were to blame
                        _set_aside(connection, job, *failed.pop())
                    outbox.record_delivery(connection, entry)
                elif failure.blame is Blame.MESSAGE and not failed:
                    _set_aside(connection, job, entry, failure)
                else:
                    failed.append((entry, failure))
                    may_overtake = failure.blame is not Blame.CHANNEL and entry.attempts >= TRIES_BEFORE_OVERTAKING
                    if not may_overtake or len(failed) > MOST_OVERTAKEN or entry is queue[-1]:
                        held = [later.id for later in queue if later.id >= failed[0][0].id]
                        outbox.record_failure(connection, held, failure.text, job.now)
                        return

    def _try(self, job: Job, channel: Channel, body: Body) -> Failure | None:
        with self._in_use[channel.key]:
            with job.write():  # else a pass that was held up could say "firing" after another has said "resolved"
                started = time.monotonic()
            failure, resting_until = self._stalled.get(channel.key, (None, started))
            if started >= resting_until:
                failure = attempt(channel, body)
            if failure and failure.blame is not Blame.MESSAGE and time.monotonic() - started > STALLED_SECONDS:
                self._stalled[channel.key] = failure._replace(blame=Blame.CHANNEL), time.monotonic() + RESTING_SECONDS
        if failure:
            log.error("%s: not delivered to %s.", job.name, failure.text)
        return failure


def _tidied(job: Job, entries: Sequence[Record], keys: Sequence[str]) -> Sequence[Record]:
    """The outbox, once it has lost what was set aside long ago, and holds nothing for a URL that is gone."""
    expired = [entry for entry in entries if entry.set_aside_at and job.now - entry.set_aside_at > SET_ASIDE_FOR]
    is_misaddressed = any(entry.channel not in (*keys, outbox.NOBODY) for entry in entries)
    if not expired and not is_misaddressed:
        return entries
    with job.write() as connection:
        for entry in expired:
            outbox.remove(connection, entry.id)
        if is_misaddressed:
            outbox.readdress(connection, job.name, keys)
        return outbox.waiting(connection, job.name)


def _set_aside(connection: sa.Connection, job: Job, entry: Record, failure: Failure) -> None:
    reason = f'{failure.text}, so the message "{entry.body["title"]}" was set aside.'
    log.error("%s: %s", job.name, reason)
    outbox.set_aside(connection, entry.id, reason, job.now)


def _still_firing(connection: sa.Connection, job: Job) -> Body | None:
    silenced = silences.active(connection, job.name, job.now)
    firing = incidents.firing(connection, job.name)
    events = [Event.of(each) for each in firing if silenced.keys().isdisjoint([each.rule, silences.EVERY_RULE])]
    return Message.of(job.name, events, None, job.now).to_json() if events else None


def _is_due(entry: Record, now: datetime) -> bool:
    if entry.attempted_at is None or now < entry.attempted_at:
        return True
    return bool(now - entry.attempted_at >= min(LONGEST_BACKOFF, timedelta(seconds=2 ** min(entry.attempts, 20))))
