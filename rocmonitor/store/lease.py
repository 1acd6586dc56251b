"""The right to evaluate a monitor, held by one process at a time."""

import os
import socket
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa
import xxhash

from rocmonitor.errors import RocMonitorError, StoreError
from rocmonitor.store import monitors, schema
from rocmonitor.store.database import Store

TERM = timedelta(seconds=15)
HOST = xxhash.xxh64_hexdigest(socket.gethostname().encode())

_RENEW = sa.update(schema.monitors).where(
    schema.monitors.c.monitor == sa.bindparam("name"), schema.monitors.c.lease_holder == sa.bindparam("holder")
)


class BusyError(StoreError):
    """Another process holds the lease."""


class LeaseLostError(StoreError):
    """Another process took the lease while its holder was held up."""


class StoppedError(StoreError):
    """The holder was asked to stop."""


class Lease:
    """The clock only decides when another may take over. Safety comes from `write`, which checks the holder.

    Args:
        store: The database.
        monitor: The monitor's name.
        stop: Once this is set, `write` raises `StoppedError`.
    """

    def __init__(self, store: Store, monitor: str, stop: threading.Event | None = None) -> None:
        self._released = threading.Event()
        self._stop = stop
        self._store = store
        self._monitor = monitor
        self._holder = f"{HOST}:{os.getpid()}:{uuid.uuid4().hex}"

    def acquire(self, connection: sa.Connection, state: schema.Record) -> bool:
        """Take the lease on the monitor's locked row, unless another process holds it."""
        now = datetime.now(UTC)
        # A term that ends too far ahead was set before the clock stepped back.
        if state.lease_holder and now < state.lease_until < now + 4 * TERM and not _has_died(state.lease_holder):
            return False
        monitors.update(connection, self._monitor, lease_holder=self._holder, lease_until=now + TERM)
        return True

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """Open a transaction that holds the monitor's lock. Raises `LeaseLostError` if the lease is no longer ours."""
        if self._stop and self._stop.is_set():
            raise StoppedError("Stopped. The next pass finishes the work.")
        with self._store.write() as connection:
            if not self._set(connection, lease_until=datetime.now(UTC) + TERM):
                raise LeaseLostError(
                    f'Another process took over the evaluation of "{self._monitor}" while this one was held up. '
                    "Nothing is lost: the other finishes the work."
                )
            yield connection

    @contextmanager
    def held(self) -> Iterator[None]:
        """Renew the lease in the background. At the end, give it back if the block has not."""
        threading.Thread(target=self._renew, name="rocmonitor-lease", daemon=True).start()
        try:
            yield
        finally:
            if not self._released.is_set():
                self.release()

    def release(self, **columns: object) -> None:
        """Give the lease back, and in the same statement set these `columns` of the monitor's row."""
        self._released.set()
        with suppress(RocMonitorError), self._store.write() as connection:  # else it runs out by itself
            self._set(connection, lease_holder=None, lease_until=None, **columns)

    def _renew(self) -> None:
        while not self._released.wait(TERM.total_seconds() / 3):
            with suppress(RocMonitorError), self.write():
                pass

    def _set(self, connection: sa.Connection, **values: object) -> bool:
        return connection.execute(_RENEW, {"name": self._monitor, "holder": self._holder, **values}).rowcount == 1


def _has_died(holder: str) -> bool:
    """Whether the holder was a process on this host that is gone, so that nobody need wait for its term to end."""
    host, process, _ = holder.split(":")
    if host != HOST or os.name != "posix":
        return False
    try:
        os.kill(int(process), 0)  # signal 0 only asks
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False
