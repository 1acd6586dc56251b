"""What the steps of one pass share, and the lease under which they run."""

import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

from rocmonitor.alerts.account import Clock, Habits
from rocmonitor.config import MonitorConfig
from rocmonitor.deployment import Deployment
from rocmonitor.periods import Moment
from rocmonitor.store import monitors
from rocmonitor.store.database import Store
from rocmonitor.store.lease import BusyError, Lease, StoppedError
from rocmonitor.store.schema import Record

PATIENCE_SECONDS = 600


def is_ahead_of_the_clock(moment: datetime) -> bool:
    """As the `now` of a rehearsal is, or a mistyped one. Such a pass must do nothing that cannot be undone."""
    return moment > datetime.now(UTC) + timedelta(days=1)


@dataclass
class Job:
    """One monitor, held under its lease.

    Attributes:
        state: The monitor's row as it was when the lease was taken.
        habits: How its labels come. The step that keeps the accounts brings this up to date.
        states_history: Whether the history's rows are written. A replay needs them only at its end.
    """

    name: str
    config: MonitorConfig
    now: datetime
    store: Store
    lease: Lease
    state: Record
    habits: Habits
    states_history: bool = True

    @property
    def present(self) -> datetime:
        """The time by which periods end and settle. A clock that steps back takes nothing back."""
        reached = [self.state.evaluated_at or self.now]
        reached += [self.config.calendar.start(Clock(*self.state.clock).open_from)] if self.state.clock else []
        return max([self.now, *(moment for moment in reached if not is_ahead_of_the_clock(moment))])

    def read(self) -> AbstractContextManager[sa.Connection]:
        """Open a transaction that only reads."""
        return self.store.read()

    def write(self) -> AbstractContextManager[sa.Connection]:
        """Open a transaction that first checks that the lease is still ours."""
        return self.lease.write()


@contextmanager
def open_job(
    deployment: Deployment,
    name: str,
    now: Moment | None = None,
    stop: threading.Event | None = None,
    *,
    may_add: bool = True,
) -> Iterator[Job]:
    """Take the monitor's lease. A scheduler, which passes `stop`, does not wait for it but tries again next time."""
    store = deployment.store
    lease, deadline = Lease(store, name, stop), time.monotonic() + (0 if stop else PATIENCE_SECONDS)
    while True:
        with store.write() as connection:  # the settings are read under the lock, so that none are put back
            if monitors.hold(connection, name) is None and not may_add:
                raise StoppedError(f'"{name}" was deleted or renamed as its pass began.')
            config = deployment.settings(name, connection)
            deployment.check_settings_are_known(connection, name, config)
            moment, state = config.calendar.now(now), monitors.lock(connection, name, config)
            if lease.acquire(connection, state):
                break
        if time.monotonic() >= deadline:
            raise BusyError(f'Another process is evaluating "{name}". Try again when it has finished.')
        time.sleep(0.05)
    with lease.held():
        yield Job(name, config, moment, store, lease, state, Habits.of(state.label_habits))
