"""Recording predictions and labels one at a time, from serving code."""

import atexit
import logging
import os
import threading
import uuid
import weakref
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from time import time as clock
from typing import Any, Self

from rocmonitor.errors import InputError, RocMonitorError
from rocmonitor.monitor import Monitor
from rocmonitor.periods import Moment

Entry = tuple[Any, ...]

log = logging.getLogger("rocmonitor")


@dataclass
class _Parcel:
    """Entries under a batch name that stays the same in every try, so that they count once."""

    store: Callable[[list[Entry], str], None]
    entries: list[Entry]
    name: str = field(default_factory=lambda: f"recorded-{uuid.uuid4().hex}")


class Recorder:
    """Buffers in memory and stores from a background thread. `record` and `label` never wait and never raise.

    A hard kill loses what was not yet stored: `flush_every` seconds of calls, or more while the database is away.
    """

    def __init__(self, monitor: Monitor, flush_every: float = 10.0, max_buffer: int = 200_000) -> None:
        self._monitor, self._flush_every, self._max_buffer = monitor, flush_every, max_buffer
        self._start()
        _OPEN.add(self)

    def _start(self) -> None:
        self.stored = 0
        self.dropped = 0  # for lack of room, as bad input, or because the database was still away at the end
        self._scores: deque[Entry] = deque()
        self._labels: deque[Entry] = deque()
        self._parcels: deque[_Parcel] = deque()
        self._room = self._max_buffer
        self._logged_drops = 0
        self._closed = False
        self._counting, self._flushing, self._wake = threading.Lock(), threading.Lock(), threading.Event()
        threading.Thread(target=self._flush_regularly, name="rocmonitor-recorder", daemon=True).start()

    def record(
        self,
        score: float | None,
        *,
        id: object = None,
        label: object = None,
        time: Moment | None = None,
        weight: float | None = None,
        **segments: object,
    ) -> None:
        """One prediction. Further keywords are the values of the monitor's segment columns."""
        self._buffer(self._scores, (score, id, label, clock() if time is None else time, weight, segments))

    def label(self, id: object, label: object, *, time: Moment | None = None) -> None:
        """One outcome. `time` names the scoring, where an id is scored more than once."""
        self._buffer(self._labels, (id, label, time))

    @property
    def buffered(self) -> int:
        return self._max_buffer - self._room

    def flush(self) -> bool:
        """Store what is buffered, now. False if the database is away, in which case it stays buffered."""
        with self._flushing:
            self._log_drops()
            # Nothing new is parcelled while an old parcel is stuck, so an outage ends in a few large batches.
            return self._send_parcels() and self._parcel_buffers() and self._send_parcels()

    def close(self) -> None:
        """Flush and stop. It is called when the interpreter exits."""
        with self._counting:
            was_closed, self._closed = self._closed, True
        self._wake.set()
        _OPEN.discard(self)
        if not was_closed and not self.flush():
            self._done(self.buffered, stored=False)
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
            if self._room == self._max_buffer // 2:
                self._wake.set()

    def _flush_regularly(self) -> None:
        while not self._closed:
            self._wake.wait(self._flush_every)
            self._wake.clear()
            if not self._closed:
                self.flush()

    def _parcel_buffers(self) -> bool:
        for buffer, store in ((self._scores, self._store_scores), (self._labels, self._store_labels)):
            if entries := [buffer.popleft() for _ in range(len(buffer))]:
                self._parcels.append(_Parcel(store, entries))
        return True

    def _send_parcels(self) -> bool:
        while self._parcels:
            parcel = self._parcels.popleft()
            try:
                parcel.store(parcel.entries, parcel.name)
            except InputError as error:
                self._set_apart(parcel, error)
            except RocMonitorError as error:
                log.error("%s: %s recorded rows wait in memory. %s", self._monitor.name, self.buffered, error)
                self._parcels.appendleft(parcel)
                return False
            except Exception as error:  # a value of a kind that no reader expects must not end the thread
                self._set_apart(parcel, error)
            else:
                self._done(len(parcel.entries), stored=True)
        return True

    def _set_apart(self, parcel: _Parcel, error: Exception) -> None:
        """Halve the parcel until the bad entries stand alone, so that they cost no good one."""
        half = len(parcel.entries) // 2
        if half:
            self._parcels.extendleft(
                _Parcel(parcel.store, part) for part in (parcel.entries[half:], parcel.entries[:half])
            )
            return
        if self.dropped == self._logged_drops:
            log.error("%s: a recorded row is refused. %s", self._monitor.name, error)
        self._done(1, stored=False)

    def _done(self, count: int, *, stored: bool) -> None:
        with self._counting:
            self._room += count
            self.stored += count * stored
            self.dropped += count * (not stored)

    def _log_drops(self) -> None:
        if new := self.dropped - self._logged_drops:
            self._logged_drops += new
            log.error("%s: %s recorded rows could not be stored (%s in all).", self._monitor.name, new, self.dropped)

    def _store_scores(self, entries: list[Entry], batch: str) -> None:
        config = self._monitor.config
        scores, ids, labels, times, weights, segments = map(list, zip(*entries, strict=True))
        columns = {name: [values.get(name) for values in segments] for name in config.segments}
        columns |= {config.score: scores, config.id: ids, config.label: labels, config.time: self._times(times)}
        if config.weight:
            columns[config.weight] = weights
        self._monitor.ingest(columns, batch, append=True)

    def _store_labels(self, entries: list[Entry], batch: str) -> None:
        config = self._monitor.config
        ids, labels, times = map(list, zip(*entries, strict=True))
        self._monitor.add_labels({config.id: ids, config.label: labels, config.time: self._times(times)}, batch)

    def _times(self, times: list[Any]) -> list[datetime | None]:
        moment = self._monitor.config.calendar.moment
        return [
            None
            if time is None
            else datetime.fromtimestamp(time, UTC)
            if isinstance(time, float | int)
            else moment(time)
            for time in times
        ]


_OPEN: weakref.WeakSet[Recorder] = weakref.WeakSet()


@atexit.register
def _close_all() -> None:
    for recorder in list(_OPEN):
        recorder.close()


def _restart_all() -> None:
    """A forked worker has no flushing thread, and must not store its parent's buffer a second time."""
    for recorder in _OPEN:
        recorder._start()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_restart_all)
