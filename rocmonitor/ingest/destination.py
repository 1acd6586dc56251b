"""Where a batch goes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from rocmonitor.config import MonitorConfig
from rocmonitor.store import logbook, monitors
from rocmonitor.store.database import Transactions


@dataclass(frozen=True)
class Destination:
    """One monitor in one database, under these settings and at this time.

    Attributes:
        config: The settings under which rows are counted. Others may be stored while an input is being read.
        settings_to_store: Lays the keys that the writer was given over those stored by then. A pass stores none.
        author: Who asked for the write. A pass has none, as what it pulls is routine and stays out of the log.
    """

    database: Transactions
    monitor: str
    config: MonitorConfig
    now: datetime
    settings_to_store: Callable[[sa.Connection], MonitorConfig] | None = None
    author: logbook.Author | None = None

    def log(self, connection: sa.Connection, kind: logbook.Kind, text: str) -> None:
        """Add to the monitor's log what the `author` did in this transaction."""
        if self.author:
            logbook.add(connection, self.monitor, kind, text, self.now, self.author)

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """Open a transaction that holds the monitor's lock, so that it sees every batch before its own."""
        with self.database.write() as connection:
            state = monitors.hold_or_add(connection, self.monitor, self.config)
            if self.settings_to_store:
                state = monitors.adopt_settings(connection, state, self.settings_to_store(connection))
            monitors.check_still_holds(state, self.config)
            yield connection
