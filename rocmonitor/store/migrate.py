"""Applying the Alembic revisions, safely even when several processes start at once."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import md5
from pathlib import Path
from threading import Lock

import sqlalchemy as sa

from rocmonitor.errors import ConfigError, StoreError
from rocmonitor.store.schema import REVISION, VERSION_TABLE
from rocmonitor.store.types import MYSQL

PACKAGE = Path(__file__).parents[1]
# A wheel carries the revisions inside the package. In a checkout they lie beside it.
MIGRATIONS = PACKAGE / "migrations" if (PACKAGE / "migrations").is_dir() else PACKAGE.parent / "migrations"
POSTGRESQL_LOCK = int.from_bytes(b"rocmon")
ALEMBIC_IN_USE = Lock()  # it keeps its context in module globals
TABLE_WAIT_SECONDS = 5  # short, as every reader of a table queues behind a change that waits for it
LOCK_TIMED_OUT = re.compile("is locked|lock timeout|Lock wait timeout")


def is_current(connection: sa.Connection) -> bool:
    """Whether the tables are up to date. This does without Alembic, which is slow to import.

    Raises:
        ConfigError: A newer version wrote the database.
    """
    if not sa.inspect(connection).has_table(VERSION_TABLE):
        return False
    stored = connection.scalar(sa.select(sa.table(VERSION_TABLE, sa.column("version_num"))))
    if stored is not None and stored > REVISION:
        raise ConfigError(
            f"The database was written by a newer rocmonitor (revision {stored}; this one knows {REVISION}). "
            "Upgrade rocmonitor. Nothing was changed."
        )
    return bool(stored == REVISION)


def migrate(connection: sa.Connection) -> None:
    """Bring the tables up to date, after waiting for any other process that is doing so. It ends the connection."""
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    try:
        _lock(connection)
        if not is_current(connection):
            with ALEMBIC_IN_USE, _giving_way(connection):
                command.upgrade(config, REVISION)
        connection.commit()
    finally:
        connection.invalidate()  # MariaDB's lock ends only with the session


@contextmanager
def _giving_way(connection: sa.Connection) -> Iterator[None]:
    """Wait only briefly for a table that another program is using."""
    if connection.dialect.name in MYSQL:
        connection.exec_driver_sql(f"SET lock_wait_timeout = {TABLE_WAIT_SECONDS}")
    elif connection.dialect.name == "postgresql":
        connection.exec_driver_sql(f"SET LOCAL lock_timeout = '{TABLE_WAIT_SECONDS}s'")
    try:
        yield
    except sa.exc.OperationalError as error:
        if not LOCK_TIMED_OUT.search(str(error.orig)):
            raise
        raise StoreError(
            "The database must be upgraded, but another program, such as a BI tool or a backup, has a transaction "
            "open on rocmonitor's tables. Let it finish or end it, then try again. Nothing is lost."
        ) from None


def _lock(connection: sa.Connection) -> None:
    if connection.dialect.name in MYSQL:
        # A lock's name holds for the whole server, and has at most 64 characters.
        digest = md5(str(connection.engine.url.database).encode(), usedforsecurity=False).hexdigest()
        if not connection.scalar(sa.select(sa.func.get_lock(f"rocmonitor{digest}", 600))):
            raise StoreError("Another process has been upgrading the database for ten minutes. Try again later.")
    elif connection.dialect.name == "postgresql":
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(POSTGRESQL_LOCK)))
    else:
        connection.exec_driver_sql("BEGIN IMMEDIATE")
