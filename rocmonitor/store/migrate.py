"""Applying the Alembic revisions, safely even when several processes start at once."""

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
            with ALEMBIC_IN_USE:
                command.upgrade(config, REVISION)
        connection.commit()
    finally:
        connection.invalidate()  # MariaDB's lock ends only with the session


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
