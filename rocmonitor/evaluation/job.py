"""What the steps of one pass share."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

from rocmonitor.alerts.habits import LabelHabits
from rocmonitor.config import MonitorConfig
from rocmonitor.store import monitors
from rocmonitor.store.database import Store
from rocmonitor.store.lease import Lease
from rocmonitor.store.schema import Record


def is_ahead_of_the_clock(moment: datetime) -> bool:
    """As the `now` of a rehearsal is, or a mistyped one. Such a pass must do nothing that cannot be undone."""
    return moment > datetime.now(UTC) + timedelta(days=1)


@dataclass
class Job:
    name: str
    config: MonitorConfig
    now: datetime
    store: Store
    lease: Lease
    state: Record  # the monitor's row; its `evaluated_at` is that of the pass before
    channels: tuple[str, ...] = ()  # the outbox's keys for the channels that are told
    source_errors: list[str] = field(default_factory=list)

    @property
    def reference_changed(self) -> bool:
        return bool(self.state.reference_changed)

    @property
    def habits(self) -> LabelHabits:
        return LabelHabits.of(self.state.label_habits)

    def read(self) -> AbstractContextManager[sa.Connection]:
        return self.store.read()

    def write(self) -> AbstractContextManager[sa.Connection]:
        return self.lease.write()

    def reload_state(self, connection: sa.Connection) -> None:
        self.state = monitors.find(connection, self.name) or self.state
