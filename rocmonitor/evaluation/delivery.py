"""Sending what waits in the outbox: channels side by side, and each channel's messages in order."""

import logging
import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import datetime, timedelta

import sqlalchemy as sa

from rocmonitor.alerts.channels import Body, Channel, attempt
from rocmonitor.alerts.messages import Message
from rocmonitor.evaluation.incidents import firing_events
from rocmonitor.evaluation.job import Job
from rocmonitor.store import outbox, silences
from rocmonitor.store.schema import Record

LONGEST_BACKOFF = timedelta(hours=1)
STALLED_SECONDS = 3

log = logging.getLogger("rocmonitor")


class Sender:
    """Lives for one pass over all monitors, so that a channel that hangs costs one time-out and not one each."""

    def __init__(self, channels: Sequence[Channel]) -> None:
        self.channels = channels
        self._stalled: dict[str, str] = {}

    def deliver(self, job: Job) -> None:
        if not self.channels:
            return
        with job.read() as connection:
            entries = outbox.waiting(connection, job.name)
            renews = any(channel.needs_renewal for channel in self.channels)
            still_firing = _still_firing(connection, job) if renews else None
        if any(entry.channel not in job.channels for entry in entries):
            with job.write() as connection:
                outbox.readdress(connection, job.name, job.channels)
                entries = outbox.waiting(connection, job.name)
        with ThreadPoolExecutor(len(self.channels), "rocmonitor-delivery") as pool:
            work: list[Future[str | None]] = []
            for channel in self.channels:
                if queue := [entry for entry in entries if entry.channel == channel.key]:
                    work.append(pool.submit(self._send_queue, job, channel, queue))
                elif still_firing and channel.needs_renewal:
                    work.append(pool.submit(self._try, job, channel, still_firing))
            for future in work:
                future.result()

    def _send_queue(self, job: Job, channel: Channel, queue: list[Record]) -> None:
        if not _is_due(queue[-1], job.now):  # a new message is always worth a try
            return
        for position, entry in enumerate(queue):
            error = self._try(job, channel, entry.body)
            with job.store.write() as connection:  # what was sent is noted even after a stop, or without the lease
                if error:
                    outbox.record_failure(connection, [held.id for held in queue[position:]], error, job.now)
                    return
                outbox.remove(connection, entry.id)

    def _try(self, job: Job, channel: Channel, body: Body) -> str | None:
        """What went wrong, if anything."""
        with job.write():  # else a pass that was held up could say "firing" after another has said "resolved"
            started = time.monotonic()
        error = self._stalled.get(channel.key) or attempt(channel, body)
        if error:
            log.error("%s: not delivered to %s. Later passes try again.", job.name, error)
            if time.monotonic() - started > STALLED_SECONDS:
                self._stalled[channel.key] = error
        return error


def _still_firing(connection: sa.Connection, job: Job) -> Body | None:
    silenced = silences.active(connection, job.name, job.now)
    events = [
        event
        for event in firing_events(connection, job.name)
        if silenced.keys().isdisjoint([event.rule, silences.EVERY_RULE])
    ]
    return Message.of(job.name, events, None, job.now).to_json() if events else None


def _is_due(entry: Record, now: datetime) -> bool:
    if entry.attempted_at is None or now < entry.attempted_at:
        return True
    return bool(now - entry.attempted_at >= min(LONGEST_BACKOFF, timedelta(seconds=2 ** min(entry.attempts, 20))))
