"""Where a batch goes."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from rocmonitor.config import MonitorConfig
from rocmonitor.store import monitors
from rocmonitor.store.database import Transactions


@dataclass(frozen=True)
class Destination:
    """One monitor in one database, under these settings and at this time."""

    database: Transactions
    monitor: str
    config: MonitorConfig
    now: datetime

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """Open a transaction that holds the monitor's lock, so that it sees every batch before its own."""
        with self.database.write() as connection:
            monitors.lock(connection, self.monitor, self.config)
            yield connection
