"""Sending what waits in the outbox: channels side by side, and each channel's messages in order."""

import logging
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future, wait
from datetime import UTC, datetime, timedelta
from functools import partial

import sqlalchemy as sa

from rocmonitor.alerts.channels import Blame, Body, Channel, Failure, Progress, attempt
from rocmonitor.deployment import Deployment
from rocmonitor.deployment.fleet import still_firing
from rocmonitor.errors import in_background
from rocmonitor.evaluation.job import Job
from rocmonitor.store import logbook, monitors, outbox
from rocmonitor.store.schema import Record

LONGEST_BACKOFF = timedelta(hours=1)
SET_ASIDE_FOR = timedelta(days=7)  # so long does `status` show a message that was refused
STALLED_SECONDS = 3  # a channel that takes longer than this to fail...
RESTING_SECONDS = 30  # ...is not called again for so long
# Where a failure does not say whether the message is to blame, later messages are tried in its place.
TRIES_BEFORE_OVERTAKING = 2
MOST_OVERTAKEN = 5
RECIPIENT_TRIED_FOR = timedelta(days=4)  # as long as a mail server tries (RFC 5321, 4.5.4.1)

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
                if job.state.evaluated_at:
                    new, gone = len(set(keys) - set(stored)), len(set(stored) - set(keys))
                    text = f"notify has changed. Channels added: {new}, removed: {gone}, in use: {len(keys)}."
                    logbook.add(connection, job.name, "settings", text, job.now, logbook.Author.of())
        return keys

    def deliver(self, job: Job, keys: Sequence[str]) -> None:
        """Send what is due, given the `keys` from `address`. A channel's failure is logged and stored, not raised."""
        channels = self._deployment.channels_of(job.config)
        if not channels:
            return
        with job.read() as connection:
            entries = outbox.waiting(connection, job.name)
            renews = any(channel.needs_renewal for channel in channels)
            renewal = still_firing(connection, job.name, job.now) if renews else None
        entries = _tidied(job, entries, keys)
        work: list[Future[object]] = []
        for channel in channels:
            if queue := [entry for entry in entries if entry.channel == channel.key and not entry.set_aside_at]:
                work.append(in_background(partial(self._send_queue, job, channel, queue)))
            elif renewal and renewal.events and channel.needs_renewal:
                work.append(in_background(partial(self._renew, job, channel, renewal.to_json())))
        wait(work)
        for future in work:
            future.result()

    def _renew(self, job: Job, channel: Channel, body: Body) -> None:
        with self._in_use[channel.key]:
            self._try(job, channel, body, Progress())

    def _send_queue(self, job: Job, channel: Channel, queue: list[Record]) -> None:
        if not _is_due(queue[-1], job.now):  # a new message is always worth a try
            return
        if any(_is_postponed(entry.retry_at) for entry in queue):
            return
        failed: list[tuple[Record, Failure]] = []
        for entry in queue:
            failure = self._send(job, channel, entry)
            with job.store.write() as connection:  # what was sent is noted even after a stop, or without the lease
                if failure is None:
                    while failed:  # the channel works, so these were to blame
                        _set_aside(connection, job, *failed.pop())
                    outbox.record_delivery(connection, entry)
                    _log_outcome(connection, job, entry, f"was delivered to {channel.name}")
                elif _is_final(failure, entry, job.now) and not failed:
                    _set_aside(connection, job, entry, failure)
                else:
                    while failure.blame is Blame.RECIPIENT and failed and failed[-1][1].blame is not Blame.RECIPIENT:
                        _set_aside(connection, job, *failed.pop())  # some have had this later one in its place
                    failed.append((entry, failure))
                    if not entry.attempts:
                        _log_outcome(connection, job, entry, f"has not been delivered yet to {failure.text}")
                    if entry is queue[-1] or not _may_be_overtaken(failed):
                        held = [later.id for later in queue if later.id >= failed[0][0].id]
                        outbox.record_failure(connection, held, failure.text, job.now)
                        return

    def _send(self, job: Job, channel: Channel, entry: Record) -> Failure | None:
        """Send the parts of a message that have not arrived yet. One that is refused holds up no other."""

        def save(arrived: list[str]) -> None:
            with job.store.write() as connection:
                outbox.record_progress(connection, entry.id, arrived)

        progress, parts = Progress(entry.arrived or (), save), channel.parts(entry.body)
        refusal = None
        for part in parts:
            if progress.has(channel.key, part["id"]):
                continue
            with self._in_use[channel.key]:
                failure = self._try(job, channel, part, progress)
                if failure and failure.retry_after:
                    until = datetime.now(UTC) + min(failure.retry_after, LONGEST_BACKOFF)
                    with job.store.write() as connection:
                        outbox.postpone(connection, entry.id, until)
            if failure is None:
                progress.add(channel.key, part["id"])
            elif failure.blame is Blame.MESSAGE:
                refusal = failure
            else:
                return failure
        return refusal

    def _try(self, job: Job, channel: Channel, body: Body, progress: Progress) -> Failure | None:
        with job.write() as connection:  # else a pass that was held up could say "firing" after another's "resolved"
            if _is_postponed(outbox.postponed_until(connection, channel.key)):
                return Failure(f"{channel.name}: it asked us to wait", Blame.CHANNEL)
        started = time.monotonic()
        failure, resting_until = self._stalled.get(channel.key, (None, started))
        if started >= resting_until:
            failure = attempt(channel, body, progress)
        if failure is None:
            return None
        if failure.blame in (Blame.CHANNEL, Blame.UNKNOWN) and time.monotonic() - started > STALLED_SECONDS:
            self._stalled[channel.key] = failure._replace(blame=Blame.CHANNEL), time.monotonic() + RESTING_SECONDS
        log.error("%s: not delivered to %s.", job.name, failure.text)
        return failure


def _is_final(failure: Failure, entry: Record, now: datetime) -> bool:
    if failure.blame is Blame.RECIPIENT:
        return bool(now - entry.created_at > RECIPIENT_TRIED_FOR)
    return failure.blame is Blame.MESSAGE


def _may_be_overtaken(failed: Sequence[tuple[Record, Failure]]) -> bool:
    """Whether to try the next message, after these have failed."""
    entry, failure = failed[-1]
    if failure.blame is Blame.RECIPIENT:  # the other recipients must not wait for one who is gone
        return True
    unexplained = sum(earlier.blame is not Blame.RECIPIENT for _, earlier in failed)
    has_had_its_tries = entry.attempts >= TRIES_BEFORE_OVERTAKING
    return failure.blame is not Blame.CHANNEL and has_had_its_tries and unexplained <= MOST_OVERTAKEN


def _is_postponed(until: datetime | None) -> bool:
    """This goes by the real clock, as the service does. A time too far ahead was set before the clock stepped back."""
    return until is not None and timedelta(0) < until - datetime.now(UTC) <= LONGEST_BACKOFF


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
    _log_outcome(connection, job, entry, f"was not delivered, and is not tried again, to {failure.text}")


def _log_outcome(connection: sa.Connection, job: Job, entry: Record, outcome: str) -> None:
    if monitors.find(connection, job.name):  # it may have been deleted or renamed during the call
        logbook.add_delivery(connection, job.name, entry.body, outcome, job.now)


def _is_due(entry: Record, now: datetime) -> bool:
    if entry.attempted_at is None or now < entry.attempted_at:
        return True
    return bool(now - entry.attempted_at >= min(LONGEST_BACKOFF, timedelta(seconds=2 ** min(entry.attempts, 20))))
