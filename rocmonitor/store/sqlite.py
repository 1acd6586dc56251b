"""What a SQLite file needs: private permissions, a write-ahead log, and no connection open across a fork."""

import os
import sqlite3
import sys
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from rocmonitor.store.urls import open_engine

FORK_WAIT_SECONDS = 180

_engines = weakref.WeakSet[sa.Engine]()
_threads_in_transactions: list[int] = []
_guard = threading.Condition()


def open_file(url: sa.URL, lock_seconds: float, *, is_temporary: bool) -> sa.Engine:
    """Make an engine whose writers wait `lock_seconds` for each other. Its first connection creates the file."""
    # The driver's own transactions begin too late and lose concurrent updates, so the store begins them itself.
    driver_options = {"isolation_level": None, "timeout": lock_seconds}
    # uWSGI forks without running `_close_before_fork`, so there no connection is kept between transactions.
    pool: dict[str, Any] = {"poolclass": sa.NullPool} if "uwsgi" in sys.modules else {"max_overflow": -1}
    engine = open_engine(url, "database", connect_args=driver_options, **pool)
    sa.event.listen(engine, "do_connect", lambda *_: _create_privately(Path(str(url.database))))
    sa.event.listen(engine, "connect", lambda connection, _: _use_write_ahead_log(connection, lock_seconds))
    if is_temporary:  # it ends with the process, so its commits need not wait for the disk
        sa.event.listen(engine, "connect", lambda connection, _: connection.execute("PRAGMA synchronous=OFF"))
    with _guard:
        _engines.add(engine)
    return engine


@contextmanager
def delaying_forks() -> Iterator[None]:
    """Mark a transaction, for whose end a fork in another thread must wait."""
    thread = threading.get_ident()
    with _guard:
        _threads_in_transactions.append(thread)
    try:
        yield
    finally:
        with _guard:
            _threads_in_transactions.remove(thread)
            _guard.notify_all()


def _create_privately(path: Path) -> None:
    """Create the file for its owner alone. SQLite gives the log the same permissions, and reports any failure."""
    with _guard, suppress(OSError):  # closing the file would drop a lock that another thread had just taken on it
        path.touch(0o600, exist_ok=False)


def _use_write_ahead_log(connection: sqlite3.Connection, lock_seconds: float) -> None:
    """Let readers work beside a writer. The switch ignores the busy time-out, so first users may have to retry."""
    deadline = time.monotonic() + lock_seconds
    while True:
        try:
            connection.execute("PRAGMA journal_mode=WAL")
            return
        except sqlite3.OperationalError as error:
            if "locked" not in str(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.02)


def _close_before_fork() -> None:
    """A child inherits SQLite's memory of its file locks but not the locks, so it would hang or lose its commits."""
    _guard.acquire()
    _guard.wait_for(lambda: set(_threads_in_transactions) <= {threading.get_ident()}, FORK_WAIT_SECONDS)
    for engine in list(_engines):
        engine.dispose()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_close_before_fork, after_in_parent=_guard.release, after_in_child=_guard.release)
