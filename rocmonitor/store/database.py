"""Connections and transactions, with what each database needs to make them safe."""

import os
import sqlite3
import time
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import sqlalchemy as sa

from rocmonitor.errors import ConfigError, StoreError
from rocmonitor.store.migrate import is_current, migrate
from rocmonitor.store.types import MYSQL
from rocmonitor.urls import IN_MEMORY, cause, open_engine, parse_url, shown

LOCK_SECONDS = 60


class Store:
    """A database. Nothing connects until the first transaction, which also brings the tables up to date."""

    def __init__(self, database: str, folder: Path) -> None:
        self.url = parse_url(database, "database", folder)
        self._is_sqlite = self.url.get_backend_name() == "sqlite"
        if self._is_sqlite:
            self._engine = self._open_sqlite()
        elif self.url.get_backend_name() in ("postgresql", *MYSQL):
            self._engine = open_engine(self.url, "database", isolation_level="READ COMMITTED", pool_pre_ping=True)
        else:
            raise ConfigError("database must be a sqlite, postgresql, mysql or mariadb URL.")
        self._process = os.getpid()
        self._migrated = False
        weakref.finalize(self, _close, self._engine, self._process)

    def _open_sqlite(self) -> sa.Engine:
        if self.url.database in IN_MEMORY:  # each connection would get a database of its own
            self._scratch = TemporaryDirectory(prefix="rocmonitor-", ignore_cleanup_errors=True)
            self.url = self.url.set(database=f"{self._scratch.name}/rocmonitor.db")
        # The driver's own transactions begin too late and lose concurrent updates, so we begin them ourselves.
        engine = open_engine(self.url, "database", connect_args={"isolation_level": None, "timeout": LOCK_SECONDS})
        sa.event.listen(engine, "connect", _use_write_ahead_log)
        return engine

    def read(self) -> AbstractContextManager[sa.Connection]:
        """A snapshot: every query in it sees the same batches."""
        return self._transaction("BEGIN" if self._is_sqlite else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")

    def write(self) -> AbstractContextManager[sa.Connection]:
        return self._transaction("BEGIN IMMEDIATE" if self._is_sqlite else None)

    @contextmanager
    def _transaction(self, opening: str | None) -> Iterator[sa.Connection]:
        if self._process != os.getpid():  # a forked worker must not share its parent's connections
            self._engine.dispose(close=False)
            self._process = os.getpid()
        try:
            if not self._migrated:
                self._migrate()
            with self._engine.begin() as connection:
                if opening:
                    connection.exec_driver_sql(opening)
                yield connection
        except (sa.exc.DBAPIError, sa.exc.TimeoutError) as error:
            raise StoreError(
                f"The database {shown(self.url)} failed: {cause(error, self.url)}. Check `database`, and that it "
                "can be reached, may be written and has space. It is safe to try again: a batch counts once."
            ) from None

    def _migrate(self) -> None:
        with self._engine.connect() as connection:
            if not is_current(connection):
                migrate(connection)
        self._migrated = True


def _close(engine: sa.Engine, process: int) -> None:
    engine.dispose(close=process == os.getpid())


def _use_write_ahead_log(connection: sqlite3.Connection, _: object) -> None:
    """Let readers work beside a writer. The switch ignores the busy time-out, so first users may have to retry."""
    deadline = time.monotonic() + LOCK_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode=WAL")
            return
        except sqlite3.OperationalError as error:
            if "locked" not in str(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.02)
