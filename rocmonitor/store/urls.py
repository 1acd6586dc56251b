"""Database URLs, ours and those of sources: opening them, and speaking of them without their secrets."""

from contextlib import nullcontext
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from rocmonitor.errors import ConfigError, needs_extra

DRIVERS = {
    "postgres": "postgresql+psycopg",
    "postgresql": "postgresql+psycopg",
    "postgresql+asyncpg": "postgresql+psycopg",
    "mysql": "mysql+pymysql",
    "mariadb": "mariadb+pymysql",
}
EXTRAS = {"psycopg": "postgresql", "pymysql": "mysql"}
# Left to themselves, the drivers wait for hours on a host that has vanished. A URL may set its own values.
TIME_OUTS = {
    "psycopg": {"connect_timeout": 10, "keepalives_idle": 30, "keepalives_interval": 10, "tcp_user_timeout": 60_000},
    "pymysql": {"connect_timeout": 10, "read_timeout": 900, "write_timeout": 900},
}
# The `ssl-mode` of MySQL's own clients and of hosted servers' URLs, in PyMySQL's words.
SSL_MODES = {
    "DISABLED": {"ssl_disabled": "true"},
    "PREFERRED": {},
    "REQUIRED": {"ssl_check_hostname": "false"},
    "VERIFY_CA": {"ssl_check_hostname": "false"},
    "VERIFY_IDENTITY": {"ssl_check_hostname": "true"},
}
IN_MEMORY = (None, "", ":memory:")


def parse_url(text: str, key: str, folder: Path) -> sa.URL:
    """Read the URL of the setting `key`, and choose its driver. The path of a SQLite file starts at `folder`.

    Raises:
        ConfigError: The text is not a database URL.
    """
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
    if url.drivername == "postgresql+psycopg2" and not find_spec("psycopg2"):  # both take libpq's options
        url = url.set(drivername="postgresql")
    return url.set(drivername=DRIVERS.get(url.drivername, url.drivername))


def open_engine(url: sa.URL, key: str, **options: Any) -> sa.Engine:
    """Make an engine with time-outs, without connecting. `options` go to SQLAlchemy's `create_engine`.

    Raises:
        ConfigError: The driver is missing, or an option in the URL of the setting `key` is wrong. An option that only
            the driver can judge raises this at the first connection.
    """

    def refusal(error: Exception) -> ConfigError:
        return ConfigError(f"{key} cannot be opened: {cause(error, url)}. Check the URL and install its driver.")

    def connect(dialect: sa.Dialect, _: object, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        if driver == "psycopg":  # behind PgBouncer, a prepared statement would stay on another client's connection
            keywords["prepare_threshold"] = None
        try:
            return dialect.connect(*arguments, **keywords)
        except (TypeError, ValueError, OSError) as error:
            raise refusal(error) from None

    driver = url.drivername.partition("+")[2]
    if driver == "pymysql":
        url = _with_pymysql_options(url, key)
    unset = {name: str(value) for name, value in TIME_OUTS.get(driver, {}).items() if name not in url.query}
    try:
        with needs_extra(EXTRAS[driver], shown(url)) if driver in EXTRAS else nullcontext():
            engine = sa.create_engine(url.update_query_dict(unset), hide_parameters=True, **options)
    except (sa.exc.ArgumentError, ImportError, TypeError, ValueError) as error:
        raise refusal(error) from None
    if engine.name != "sqlite":  # which has no options to refuse, and listeners of its own
        sa.event.listen(engine, "do_connect", connect)
    return engine


def _with_pymysql_options(url: sa.URL, key: str) -> sa.URL:
    options = {name.replace("-", "_"): value for name, value in url.query.items()}
    mode = str(options.pop("ssl_mode", "PREFERRED")).upper()
    if mode not in SSL_MODES:
        raise ConfigError(f"In {key}, ssl-mode must be one of {', '.join(SSL_MODES)}.")
    if mode.startswith("VERIFY") and "ssl_ca" not in options:  # PyMySQL would verify nothing
        raise ConfigError(f"In {key}, ssl-mode={mode} needs the authority's certificate. Add &ssl-ca=/path/ca.pem.")
    return url.set(query={**options, **SSL_MODES[mode]})


def shown(url: sa.URL) -> str:
    """The URL without its password and options, for a message."""
    return url.set(query={}).render_as_string(hide_password=True)


def cause(error: BaseException, url: sa.URL) -> str:
    """The first line of what the driver said, less any secret that it repeated."""
    text = str(getattr(error, "orig", None) or error).strip().partition("\n")[0]
    options = [value for values in url.normalized_query.values() for value in values if len(value) > 5]
    for secret in filter(None, [url.password, *options]):
        text = text.replace(str(secret), "***")
    return text.rstrip(".")
