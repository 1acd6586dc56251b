"""One read transaction, through which every query reads. It takes no lease and writes nothing."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import TYPE_CHECKING

import sqlalchemy as sa

from rocmonitor.config import ALL
from rocmonitor.deployment import Deployment
from rocmonitor.errors import InputError, did_you_mean
from rocmonitor.periods import EVER, Moment
from rocmonitor.store import monitors, segments
from rocmonitor.store.schema import Record

if TYPE_CHECKING:
    from rocmonitor.alerts.account import Clock, Habits


class Snapshot:
    """One monitor as it stood when the transaction began. It can be used until the transaction ends.

    `state` is the monitor's row, if that has been read already.

    Raises:
        ConfigError: The monitor is unknown, or its settings do not fit its stored data.
    """

    def __init__(
        self,
        deployment: Deployment,
        connection: sa.Connection,
        name: str,
        now: Moment | None = None,
        state: Record | None = None,
    ) -> None:
        self.connection = connection
        self.name = name
        self.config = deployment.settings(name, connection)
        self.calendar = self.config.calendar
        self.now = self.calendar.now(now)
        self.pass_interval = deployment.config.every
        self.state = state or monitors.find(connection, name)  # None until something is stored
        if self.state:
            monitors.check_meaning(connection, self.state, self.config)

    @property
    def habits(self) -> "Habits":
        """How the monitor's labels come, as of the last pass."""
        from rocmonitor.alerts.account import Habits  # it loads NumPy, which reading a table does not need

        return Habits.of(self.state.label_habits if self.state else None)

    @property
    def clock(self) -> "Clock":
        """Which periods are open, young and settled now."""
        from rocmonitor.alerts.account import Clock

        return Clock.at(self.now, self.config, self.habits)

    def segments(self) -> list[str]:
        """List "all", and then each `column=value` that has been ingested."""
        return [ALL, *sorted(segments.names(self.connection, self.name))]

    def check_segment(self, segment: str) -> None:
        """Raise an `InputError` with a hint if the monitor has no such segment."""
        if segment != ALL and segment not in (known := self.segments()):
            hint = did_you_mean(str(segment), known) or f" Write column=value; there is {', '.join(known[:6])}."
            raise InputError(f'Monitor "{self.name}" has no segment "{segment}".{hint}')

    def check_has_versions(self) -> None:
        """Raise an `InputError` if the monitor does not know which version of the model scored a row."""
        if self.config.version is None:
            raise InputError(f'Monitor "{self.name}" has no versions. Name their column with the setting version.')

    def periods(self, since: Moment | None, until: Moment | None) -> range:
        """Give the periods that start from `since` and before `until`.

        Raises:
            InputError: `until` does not come after `since`.
        """
        if since is not None and until is not None and self.calendar.moment(until) <= self.calendar.moment(since):
            raise InputError(f"since ({since}) must come before until ({until}), which is the first time left out.")
        start = EVER.start if since is None else self.calendar.first_from(self.calendar.moment(since))
        return range(start, EVER.stop if until is None else self.calendar.first_from(self.calendar.moment(until)))

    def local(self, moment: datetime | None) -> datetime | None:
        """Give a stored time in the monitor's time zone."""
        return moment.astimezone(self.calendar.zone) if moment else None


@contextmanager
def read_monitor(
    deployment: Deployment, name: str, now: Moment | None = None, *, must_exist: bool = False
) -> Iterator[Snapshot]:
    """Open a read transaction on one monitor. `now` stands in for the clock.

    Where the config names no monitor, any name is a new and empty one, unless `must_exist` makes it a `ConfigError`.
    """
    with deployment.store.read() as connection:
        if must_exist:
            deployment.check_known(name, connection)
        yield Snapshot(deployment, connection, name, now)
