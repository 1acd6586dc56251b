"""Connections and transactions, with what each database needs to make them safe."""

import os
import re
import sqlite3
import time
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Protocol

import sqlalchemy as sa
from sqlalchemy.engine.interfaces import DBAPIConnection

from rocmonitor.errors import ConfigError, RocMonitorError, StoreError
from rocmonitor.store.migrate import is_current, migrate
from rocmonitor.store.types import MYSQL
from rocmonitor.store.urls import IN_MEMORY, cause, open_engine, parse_url, shown

IDLE_SECONDS = 120  # a server then ends the transaction of a writer that is paused or cut off, and frees its locks
LOCK_SECONDS = 180  # longer, so that those who wait for such a writer succeed
RECHECK_SECONDS = 10  # a newer version may upgrade the database while this process runs
LOCK_TIMED_OUT = re.compile("is locked|lock timeout|Lock wait timeout")

_sqlite_engines = weakref.WeakSet[sa.Engine]()


class Transactions(Protocol):
    """The store itself, or a pass, whose writes first check its lease."""

    def read(self) -> AbstractContextManager[sa.Connection]: ...

    def write(self) -> AbstractContextManager[sa.Connection]: ...


class Store:
    """A database. Nothing connects until the first transaction, which also brings the tables up to date."""

    def __init__(self, database: str, folder: Path) -> None:
        self.url = parse_url(database, "database", folder)
        self._is_sqlite = self.url.get_backend_name() == "sqlite"
        self.is_temporary = self._is_sqlite and self.url.database in IN_MEMORY
        if self._is_sqlite:
            self._reader = self._writer = self._open_sqlite()
        elif self.url.get_backend_name() in ("postgresql", *MYSQL):
            self._reader = open_engine(self.url, "database", isolation_level="REPEATABLE READ", pool_pre_ping=True)
            self._writer = open_engine(self.url, "database", isolation_level="READ COMMITTED", pool_pre_ping=True)
            sa.event.listen(
                self._writer, "connect", _limit_postgresql if self._writer.name == "postgresql" else _limit_mysql
            )
        else:
            raise ConfigError("database must be a sqlite, postgresql, mysql or mariadb URL.")
        self._process = os.getpid()
        self._check_at = 0.0
        weakref.finalize(self, _close, {self._reader, self._writer}, self._process)

    def _open_sqlite(self) -> sa.Engine:
        if self.is_temporary:  # each connection would get a database of its own
            self._scratch = TemporaryDirectory(prefix="rocmonitor-", ignore_cleanup_errors=True)
            self.url = self.url.set(database=f"{self._scratch.name}/rocmonitor.db")
        # The driver's own transactions begin too late and lose concurrent updates, so we begin them ourselves.
        engine = open_engine(self.url, "database", connect_args={"isolation_level": None, "timeout": LOCK_SECONDS})
        sa.event.listen(engine, "connect", _use_write_ahead_log)
        _sqlite_engines.add(engine)
        return engine

    def read(self) -> AbstractContextManager[sa.Connection]:
        """A snapshot: every query in it sees the same batches."""
        return self._transaction(self._reader, "BEGIN")

    def write(self) -> AbstractContextManager[sa.Connection]:
        return self._transaction(self._writer, "BEGIN IMMEDIATE")

    @contextmanager
    def _transaction(self, engine: sa.Engine, sqlite_opening: str) -> Iterator[sa.Connection]:
        if self._process != os.getpid():  # a forked worker must not share its parent's connections
            _close({self._reader, self._writer}, self._process)
            self._process = os.getpid()
        try:
            if time.monotonic() >= self._check_at:
                self._check_tables(engine)
            with engine.begin() as connection:
                if self._is_sqlite:
                    connection.exec_driver_sql(sqlite_opening)
                yield connection
        except (sa.exc.DBAPIError, sa.exc.TimeoutError) as error:
            raise self._failure(cause(error, self.url)) from None
        except sa.exc.StatementError as error:  # SQLAlchemy wraps what a column type raises
            raise (error.orig if isinstance(error.orig, RocMonitorError) else error) from None

    def _check_tables(self, engine: sa.Engine) -> None:
        with engine.connect() as connection:
            is_behind = not is_current(connection)
        if is_behind:
            with self._writer.connect() as connection:
                migrate(connection)
        self._check_at = time.monotonic() + RECHECK_SECONDS

    def _failure(self, reason: str) -> StoreError:
        advice = "Check `database`, and that it can be reached, may be written and has space."
        if LOCK_TIMED_OUT.search(reason):
            advice = "Another process has long held a lock on it. If that one is paused, let it go on or end it."
        return StoreError(
            f"The database {shown(self.url)} failed: {reason}. {advice} It is safe to try again: a batch counts once."
        )


def _close(engines: set[sa.Engine], owner: int) -> None:
    for engine in engines:
        engine.dispose(close=owner == os.getpid())


# A child inherits SQLite's memory of its file locks but not the locks, and its commits could be deleted with the log.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=lambda: _close(set(_sqlite_engines), os.getpid()))


def _limit_postgresql(connection: DBAPIConnection, _: object) -> None:
    with closing(connection.cursor()) as cursor:
        cursor.execute(
            f"SET lock_timeout = '{LOCK_SECONDS}s'; SET idle_in_transaction_session_timeout = '{IDLE_SECONDS}s'"
        )
    connection.commit()


def _limit_mysql(connection: DBAPIConnection, _: object) -> None:
    """MySQL cannot tell idle transactions from idle connections. Engines other than InnoDB have no transactions."""
    idle = "idle_transaction_timeout" if "MariaDB" in connection.get_server_info() else "wait_timeout"
    with closing(connection.cursor()) as cursor:
        cursor.execute(
            f"SET innodb_lock_wait_timeout = {LOCK_SECONDS}, {idle} = {IDLE_SECONDS}, default_storage_engine = InnoDB"
        )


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
