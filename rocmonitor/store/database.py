"""Connections and transactions, with what each database needs to make them safe."""

import os
import time
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Protocol

import sqlalchemy as sa
from sqlalchemy.engine.interfaces import DBAPIConnection

from rocmonitor.errors import ConfigError, RocMonitorError, StoreError
from rocmonitor.store import sqlite
from rocmonitor.store.migrate import LOCK_TIMED_OUT, is_current, migrate
from rocmonitor.store.schema import metadata
from rocmonitor.store.types import MYSQL
from rocmonitor.store.urls import IN_MEMORY, cause, open_engine, parse_url, shown

IDLE_SECONDS = 120  # a server then ends the transaction of a writer that is paused or cut off, and frees its locks
LOCK_SECONDS = 180  # longer, so that those who wait for such a writer succeed
RECHECK_SECONDS = 10  # a newer version may upgrade the database while this process runs


class Transactions(Protocol):
    """The store itself, or a pass, whose writes first check its lease."""

    def read(self) -> AbstractContextManager[sa.Connection]:
        """Open a transaction that only reads."""

    def write(self) -> AbstractContextManager[sa.Connection]:
        """Open a transaction that commits at the end of the block."""


class Store:
    """A database. Nothing connects until the first transaction, which also brings the tables up to date.

    Args:
        database: A sqlite, postgresql, mysql or mariadb URL.
        folder: Where the relative path of a SQLite file starts.

    Raises:
        ConfigError: The URL is wrong, or its driver is not installed.
    """

    def __init__(self, database: str, folder: Path) -> None:
        self.url = parse_url(database, "database", folder)
        self._is_sqlite = self.url.get_backend_name() == "sqlite"
        self.is_temporary = self._is_sqlite and self.url.database in IN_MEMORY
        if self._is_sqlite:
            self._reader = self._writer = self._open_sqlite()
        elif self.url.get_backend_name() in ("postgresql", *MYSQL):
            # Every transaction is ended already. The pool's own rollback would log a traceback if the server went away.
            pool = {"pool_pre_ping": True, "pool_timeout": LOCK_SECONDS, "pool_reset_on_return": None}
            self._reader = open_engine(self.url, "database", isolation_level="REPEATABLE READ", **pool)
            self._writer = open_engine(self.url, "database", isolation_level="READ COMMITTED", **pool)
            if self._writer.name == "postgresql":
                sa.event.listen(self._writer, "begin", _limit_postgresql)
            else:
                sa.event.listen(self._writer, "connect", _limit_mysql)
        else:
            raise ConfigError("database must be a sqlite, postgresql, mysql or mariadb URL.")
        self._process = os.getpid()
        self._check_at = 0.0
        weakref.finalize(self, _close, {self._reader, self._writer}, self._process)

    @property
    def exists(self) -> bool:
        """Whether there is something to connect to. A SQLite file is made by its first transaction."""
        return not self._is_sqlite or Path(self.url.database or "").exists()

    def _open_sqlite(self) -> sa.Engine:
        if self.is_temporary:  # each connection would get a database of its own
            self._scratch = TemporaryDirectory(prefix="rocmonitor-", ignore_cleanup_errors=True)
            self.url = self.url.set(database=f"{self._scratch.name}/rocmonitor.db")
        return sqlite.open_file(self.url, LOCK_SECONDS, is_temporary=self.is_temporary)

    def read(self) -> AbstractContextManager[sa.Connection]:
        """Open a snapshot, in which every query sees the same batches. A failing database raises `StoreError`."""
        return self._transaction(self._reader, "BEGIN")

    def write(self) -> AbstractContextManager[sa.Connection]:
        """Open a transaction that commits at the end of the block. A failing database raises `StoreError`."""
        return self._transaction(self._writer, "BEGIN IMMEDIATE")

    def probe(self) -> None:
        """Read a little of each table, as connecting can succeed with a damaged file. Raises `StoreError`."""
        with self.read() as connection:
            for table in metadata.tables.values():
                small_columns = [column for column in table.c if column.type.python_type is not bytes]
                connection.execute(sa.select(*small_columns).limit(1)).all()

    @contextmanager
    def _transaction(self, engine: sa.Engine, sqlite_opening: str) -> Iterator[sa.Connection]:
        if self._process != os.getpid():  # a forked worker must not share its parent's connections
            _close({self._reader, self._writer}, self._process)
            self._process = os.getpid()
        try:
            with sqlite.delaying_forks() if self._is_sqlite else nullcontext():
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


def _limit_postgresql(connection: sa.Connection) -> None:
    """The limits hold for one transaction, as behind PgBouncer the connection goes to another application next."""
    connection.exec_driver_sql(
        f"SET LOCAL lock_timeout = '{LOCK_SECONDS}s'; SET LOCAL idle_in_transaction_session_timeout = '{IDLE_SECONDS}s'"
    )


def _limit_mysql(connection: DBAPIConnection, _: object) -> None:
    """MySQL cannot tell idle transactions from idle connections. Engines other than InnoDB have no transactions."""
    idle = "idle_transaction_timeout" if "MariaDB" in connection.get_server_info() else "wait_timeout"
    with closing(connection.cursor()) as cursor:
        cursor.execute(
            f"SET innodb_lock_wait_timeout = {LOCK_SECONDS}, lock_wait_timeout = {LOCK_SECONDS}, "
            f"{idle} = {IDLE_SECONDS}, default_storage_engine = InnoDB"
        )
