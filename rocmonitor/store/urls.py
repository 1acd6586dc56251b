"""Database URLs, ours and those of sources: opening them, and speaking of them without their secrets."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from rocmonitor.errors import ConfigError, needs_extra

DRIVERS = {
    "postgres": "postgresql+psycopg",
    "postgresql": "postgresql+psycopg",
    "mysql": "mysql+pymysql",
    "mariadb": "mariadb+pymysql",
}
EXTRAS = {"psycopg": "postgresql", "pymysql": "mysql"}
# Left to themselves, the drivers wait for hours on a host that has vanished. A URL may set its own values.
TIME_OUTS = {
    "psycopg": {"connect_timeout": 10, "keepalives_idle": 30, "keepalives_interval": 10, "tcp_user_timeout": 60_000},
    "pymysql": {"connect_timeout": 10, "read_timeout": 900, "write_timeout": 900},
}
IN_MEMORY = (None, "", ":memory:")


def parse_url(text: str, key: str, folder: Path) -> sa.URL:
    """The path of a SQLite file is taken from `folder`."""
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        raise ConfigError(
            f"{key} is not a database URL. Write it like sqlite:///rocmonitor.db or postgresql://user:password@host/name."
        ) from None
    if url.password and "@" in f"{url.host}{url.database}{url.query}":  # else part of the password shows as the host
        raise ConfigError(f"{key} has a second @. In a password, write @ as %40.")
    if url.get_backend_name() == "sqlite" and url.database not in IN_MEMORY:
        return url.set(database=str(folder / Path(url.database or "").expanduser()))
    return url.set(drivername=DRIVERS.get(url.drivername, url.drivername))


def open_engine(url: sa.URL, key: str, **options: Any) -> sa.Engine:
    driver = url.drivername.partition("+")[2]
    unset = {name: str(value) for name, value in TIME_OUTS.get(driver, {}).items() if name not in url.query}
    try:
        with needs_extra(EXTRAS[driver], shown(url)) if driver in EXTRAS else nullcontext():
            return sa.create_engine(url.update_query_dict(unset), hide_parameters=True, **options)
    except (sa.exc.ArgumentError, ImportError, ValueError) as error:
        raise ConfigError(
            f"{key} cannot be opened: {cause(error, url)}. Check the URL and install its driver."
        ) from None


def shown(url: sa.URL) -> str:
    return url.set(query={}).render_as_string(hide_password=True)


def cause(error: BaseException, url: sa.URL) -> str:
    """The first line of what the driver said, less any secret that it repeated."""
    text = str(getattr(error, "orig", None) or error).strip().partition("\n")[0]
    options = [value for values in url.normalized_query.values() for value in values if len(value) > 5]
    for secret in filter(None, [url.password, *options]):
        text = text.replace(str(secret), "***")
    return text.rstrip(".")
