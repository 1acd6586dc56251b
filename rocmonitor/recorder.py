"""Recording predictions and labels one at a time, from serving code."""

import atexit
import concurrent.futures.thread  # noqa: F401  (the last flush may need it, and an exiting Python cannot import it)
import functools
import logging
import multiprocessing.util
import os
import signal
import sys
import threading
import uuid
from collections import deque
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from time import time as clock
from typing import Any, Self

from rocmonitor.errors import DeadlineError, InputError, RocMonitorError, did_you_mean, escaped, within_deadline
from rocmonitor.ingest import recorder_calls
from rocmonitor.ingest.recorder_calls import Entry
from rocmonitor.monitor import Monitor
from rocmonitor.periods import Moment

LAST_FLUSH_SECONDS = 8  # Docker kills a process ten seconds after SIGTERM

log = logging.getLogger("rocmonitor")


@dataclass
class _Batch:
    """Entries under a name that stays the same in every try, so that they count once."""

    entries: list[Entry]
    is_sifted: bool = False  # whether it is known to hold no value that is bad in itself
    name: str = field(default_factory=lambda: f"recorded-{uuid.uuid4().hex}")


class Recorder:
    """Buffers calls in memory and stores them from a background thread. `record` and `label` never wait or raise.

    The buffer is also stored when the process exits or gets SIGTERM. A hard kill loses it.

    Args:
        monitor: Where the calls are stored.
        flush_every: The seconds between two batches.
        max_buffer: How many calls may wait, as while the database is away.

    Attributes:
        stored: How many calls have been stored.
        dropped: How many were not: as bad input, for lack of room, or because the database was still away at the end.
    """

    def __init__(self, monitor: Monitor, flush_every: float = 10.0, max_buffer: int = 200_000) -> None:
        self._monitor, self._flush_every, self._max_buffer = monitor, flush_every, max_buffer
        self._closed = False
        self._reset()
        _open_recorders.add(self)
        _flush_on_sigterm()
        _close_with_multiprocessing_child(self)
        multiprocessing.util.register_after_fork(self, _close_with_multiprocessing_child)

    def _reset(self) -> None:
        self.stored = 0
        self.dropped = 0
        self._scores: deque[Entry] = deque()
        self._labels: deque[Entry] = deque()
        self._batches: deque[_Batch] = deque()
        self._room = self._max_buffer
        self._logged_drops = 0
        self._logged_keywords: set[str] = set()
        self._has_thread = False
        self._counting, self._flushing, self._wake = threading.Lock(), threading.RLock(), threading.Event()
        self._process = os.getpid()

    def _leave_parent(self) -> None:
        """A forked worker has no flushing thread, and must not store its parent's buffer a second time.

        Each call looks for itself, as uWSGI forks without running Python's hooks.
        """
        if self._process != os.getpid():
            with _resetting.setdefault(os.getpid(), threading.Lock()):
                if self._process != os.getpid():
                    self._reset()

    def _start_thread(self) -> None:
        """This waits for the first call, so that a server which only loads the app and forks has no thread of ours."""
        with suppress(RuntimeError):  # Python is exiting, or has no thread to spare and the next call tries again
            threading.Thread(target=self._flush_regularly, name="rocmonitor-recorder", daemon=True).start()
            self._has_thread = True
        _flush_with_celery_child()

    def record(
        self,
        score: float | None,
        *,
        id: object = None,
        label: object = None,
        time: Moment | None = None,
        weight: float | None = None,
        **columns: object,
    ) -> None:
        """Record one prediction. A bad value is logged later, and its call is counted in `dropped`.

        Args:
            score: The model's score, or None if it gave none.
            id: What a later label will name this prediction by.
            label: The outcome, if it is known already.
            time: When it was scored. By default, now.
            weight: The row's weight, for a monitor that has `weight` set.
            **columns: The values of the monitor's segments and features. Any other keyword is logged and ignored.
        """
        self._leave_parent()
        self._buffer(self._scores, (label, id, clock() if time is None else time, score, weight, columns))

    def label(self, id: object, label: object, *, time: Moment | None = None) -> None:
        """Record one outcome, before or after its prediction.

        Args:
            id: The prediction's id.
            label: The outcome.
            time: When it was scored, if the id is scored more than once.
        """
        self._leave_parent()
        self._buffer(self._labels, (label, id, time))

    @property
    def buffered(self) -> int:
        """How many calls wait to be stored."""
        return self._max_buffer - self._room

    def flush(self) -> bool:
        """Store what is buffered, now. Return False if the database is away, in which case it stays buffered."""
        self._leave_parent()
        with self._flushing:
            self._log_drops()
            # No new batch is made while an old one is stuck, so an outage ends in a few large batches.
            if not self._store_batches():
                return False
            for buffer in (self._scores, self._labels):
                if entries := [buffer.popleft() for _ in range(len(buffer))]:
                    self._batches.append(_Batch(entries))
            return self._store_batches()

    def close(self) -> None:
        """Flush and stop. Later calls are dropped. This runs by itself when the process exits."""
        self._leave_parent()
        with self._counting:
            was_closed, self._closed = self._closed, True
        self._wake.set()
        if not was_closed and not self.flush():
            self._count(dropped=self.buffered)
        _open_recorders.discard(self)
        self._log_drops()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _buffer(self, buffer: deque[Entry], entry: Entry) -> None:
        with self._counting:
            if self._room <= 0 or self._closed:
                self.dropped += 1
                return
            self._room -= 1
            buffer.append(entry)
            if not self._has_thread:
                self._start_thread()
            if self._room == self._max_buffer // 2:
                self._wake.set()

    def _flush_regularly(self) -> None:
        while not self._closed:
            self._wake.wait(self._flush_every)
            self._wake.clear()
            if not self._closed:
                self.flush()

    def _store_batches(self) -> bool:
        while self._batches:
            try:
                self._store_first_batch()
            except RocMonitorError as error:
                log.error("%s: %s recorded rows wait in memory. %s", self._monitor.name, self.buffered, error)
                return False
        return True

    def _store_first_batch(self) -> None:
        """Store it, or put in its place what may still be stored of it. A failing database leaves it where it is."""
        batch, config = self._batches[0], self._monitor.config
        self._log_keywords(recorder_calls.unknown_keywords(batch.entries, config))
        try:
            columns = recorder_calls.to_columns(batch.entries, config)
            if recorder_calls.holds_scores(batch.entries):
                self._monitor.ingest(columns, batch.name, append=True)
            else:
                self._monitor.add_labels(columns, batch.name)
        except Exception as error:  # a value of a kind that no reader expects must not end the thread
            if isinstance(error, RocMonitorError) and not isinstance(error, InputError):
                raise
            smaller = self._salvage(batch, error)
            self._batches.popleft()
            self._batches.extendleft(reversed([part for part in smaller if part.entries]))
        else:
            self._batches.popleft()
            self._count(stored=len(batch.entries))

    def _salvage(self, batch: _Batch, error: Exception) -> list[_Batch]:
        """Smaller batches to try in place of one that was refused, so that bad entries cost no good one."""
        entries = batch.entries
        if len(entries) == 1:
            good = []
        else:
            good = entries if batch.is_sifted else recorder_calls.without_refused(entries, self._monitor.config)
        if len(good) < len(entries):
            if len(entries) > 1 or self.dropped == self._logged_drops:
                log.error("%s: a recorded row is refused. %s", self._monitor.name, error)
            self._count(dropped=len(entries) - len(good))
            return [_Batch(good)]
        latest = recorder_calls.without_corrected(entries)
        if len(latest) < len(entries):
            self._count(stored=len(entries) - len(latest))
            return [_Batch(latest, is_sifted=True)]
        half = len(entries) // 2  # only the store can tell which entries it refuses, as past a segment's limit
        return [_Batch(entries[:half], is_sifted=True), _Batch(entries[half:], is_sifted=True)]

    def _count(self, *, stored: int = 0, dropped: int = 0) -> None:
        with self._counting:
            self._room += stored + dropped
            self.stored += stored
            self.dropped += dropped

    def _log_drops(self) -> None:
        if new := self.dropped - self._logged_drops:
            self._logged_drops += new
            log.error("%s: %s recorded rows could not be stored (%s in all).", self._monitor.name, new, self.dropped)

    def _log_keywords(self, unknown: set[str]) -> None:
        for keyword in sorted(unknown - self._logged_keywords):
            hint = (
                did_you_mean(keyword, recorder_calls.keyword_columns(self._monitor.config))
                or " Add it to segments or features."
            )
            log.error('%s: record() ignores the keyword "%s".%s', self._monitor.name, escaped(keyword), hint)
        self._logged_keywords |= unknown


# What follows stores the buffers however the process ends, and carries recorders over a fork.
_open_recorders: set[Recorder] = set()
_forking = threading.local()
_resetting: dict[int, threading.Lock] = {}  # by process, as a lock from before a fork may be held for good


@atexit.register
def _close_all() -> None:
    for recorder in list(_open_recorders):
        recorder.close()


def _close_with_multiprocessing_child(recorder: Recorder) -> None:
    """Such a child skips `atexit`, and forgets its parent's finalizers."""
    if multiprocessing.parent_process():
        multiprocessing.util.Finalize(None, recorder.close, exitpriority=0)


def _flush_with_celery_child() -> None:
    """Celery's pool ends a child with `os._exit`, just after this signal. Connecting twice does no harm."""
    if signals := sys.modules.get("celery.signals"):
        signals.worker_process_shutdown.connect(_flush_all_in_time)


def _flush_all_in_time(**_: object) -> None:
    with suppress(DeadlineError):
        within_deadline(LAST_FLUSH_SECONDS, lambda: [recorder.flush() for recorder in list(_open_recorders)])
    if lost := sum(recorder.buffered for recorder in list(_open_recorders)):
        log.error("%s recorded rows were not stored when the process was told to stop.", lost)


def _flush_on_sigterm() -> None:
    """SIGTERM skips `atexit`, unless the program handles it. A program's own handler is left in place."""
    if "uvicorn.server" in sys.modules:
        _flush_after_uvicorn()
    if threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        signal.signal(signal.SIGTERM, _on_sigterm)


def _on_sigterm(*_: object) -> None:
    should_end = signal.getsignal(signal.SIGTERM) is _on_sigterm  # else a later handler is only passing the signal on

    def flush_and_end() -> None:
        _flush_all_in_time()
        if should_end:
            os.kill(os.getpid(), signal.SIGTERM)

    if should_end:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
    # The signal may have interrupted the holder of a lock that the flush needs, so that code must be able to go on.
    thread = threading.Thread(target=flush_and_end, name="rocmonitor-last-flush")
    thread.start()
    thread.join(1)


@functools.cache
def _flush_after_uvicorn() -> None:
    """Uvicorn finishes its requests, puts back the handler from before the app was loaded, and raises SIGTERM again.

    No handler of ours can count on seeing that, and uvicorn has no hook for a library. So we extend its last step.
    """
    server = sys.modules["uvicorn.server"].Server
    shut_down = server.shutdown

    @functools.wraps(shut_down)
    async def shut_down_and_flush(*arguments: Any, **keywords: Any) -> None:
        try:
            await shut_down(*arguments, **keywords)
        finally:
            _flush_all_in_time()

    server.shutdown = shut_down_and_flush


def _before_fork() -> None:
    """Wait for flushes under way. A child would inherit their locks, with no thread to release them."""
    _forking.locks = ExitStack()
    for recorder in list(_open_recorders):
        _forking.locks.enter_context(recorder._flushing)


def _reset_in_child() -> None:
    """The locks that `_before_fork` took are of no use here."""
    for recorder in _open_recorders:
        recorder._leave_parent()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=lambda: _forking.locks.close(), after_in_child=_reset_in_child
    )
