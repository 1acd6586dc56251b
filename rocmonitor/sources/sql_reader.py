"""The rows of a table or query in the user's own database, streamed."""

import math
import re
from collections.abc import Generator
from contextlib import AbstractContextManager, closing
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from rocmonitor.config import Feed
from rocmonitor.errors import InputError
from rocmonitor.inputs.chunks import UnreadableError
from rocmonitor.inputs.columns import Wanted
from rocmonitor.store.types import MYSQL
from rocmonitor.store.urls import cause, open_engine, parse_url, shown

FETCH_ROWS = 50_000
LOCK_SECONDS = 10
MYSQL_TIMESTAMP = 7  # the protocol's code of that column type
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")


class SqlReader:
    """Reads the table or query of a `feed`. Errors name it by its `key`, which is "source" or "labels"."""

    def __init__(self, feed: Feed, key: str, start: Path) -> None:
        self._feed, self._key, self._start = feed, key, start
        self.folder: str | None = None
        self.identity = f"{feed.table}\n{feed.query}"
        self.origin = f'the table "{feed.table}"' if feed.table else f"the {key} query"

    def open(self, wanted: Wanted, since: datetime | None) -> AbstractContextManager[Any]:
        """The `frames`, whose transaction ends as soon as one of their rows is refused."""
        return closing(self.frames(wanted, since))

    def frames(self, wanted: Wanted, since: datetime | None) -> Generator[dict[str, Any], None, None]:
        """Yield the wanted columns of at least the rows from `since` on. Raises `InputError` if the database fails."""
        url = parse_url(self._feed.url or "", f"{self._key}.url", self._start)
        if url.get_backend_name() == "sqlite" and not Path(url.database or "").is_file():
            raise InputError(f"There is no database at {url.database}. Mend `{self._key}.url`.")
        engine = open_engine(url, f"{self._key}.url", poolclass=sa.NullPool)
        is_reading_rows = False
        try:
            with engine.connect() as connection:
                self._limit_waiting(connection)
                everything: sa.Select[Any] = sa.select(sa.literal_column("*")).select_from(self._rows(engine.dialect))
                connection.execute(everything.limit(0)).close()
                is_reading_rows = True  # from here on, the database's own words may quote a cell
                query, instants = self._query(connection, everything, wanted, since)
                result = connection.execution_options(yield_per=FETCH_ROWS).execute(query)
                for rows in result.partitions(FETCH_ROWS):
                    frame = dict(zip(result.keys(), map(list, zip(*rows, strict=True)), strict=True))
                    yield frame | {name: list(map(_in_utc, frame[name])) for name in instants}
        except sa.exc.SQLAlchemyError as error:
            if is_reading_rows:
                kind = type(getattr(error, "orig", None) or error).__name__
                raise InputError(
                    f"Could not read the rows of {self.origin} from {shown(url)} ({kind}). "
                    "Read them yourself to see what the database says."
                ) from None
            raise InputError(
                f"Could not read {self.origin} from {shown(url)}: {cause(error, url)}. "
                f"Check `{self._key}`, and that the database is up."
            ) from None
        finally:
            engine.dispose()

    def _limit_waiting(self, connection: sa.Connection) -> None:
        """Have the server end a read that we give up on. A lock is not worth the whole timeout."""
        seconds = math.ceil(self._feed.timeout.total_seconds())
        if connection.dialect.name == "postgresql":  # LOCAL, or a pooler would hand the limits on to others
            connection.exec_driver_sql(f"SET LOCAL lock_timeout = '{LOCK_SECONDS}s'")
            connection.exec_driver_sql(f"SET LOCAL statement_timeout = '{min(seconds, 2_000_000)}s'")
        elif connection.dialect.name in MYSQL:
            connection.exec_driver_sql(f"SET lock_wait_timeout = {LOCK_SECONDS}")

    def _query(
        self, connection: sa.Connection, everything: sa.Select[Any], wanted: Wanted, since: datetime | None
    ) -> tuple[sa.Select[Any], list[str]]:
        """The query for the wanted columns, and those among them that hold instants but come without a zone."""
        probe = connection.execute(everything.limit(1))
        types = [column[1] for column in probe.cursor.description]
        names, sample = list(probe.keys()), probe.first()
        try:
            found = wanted.find_in(names)
        except UnreadableError as error:  # unlike a file's first row, these are surely names, and may be shown
            raise UnreadableError(str(error)) from None
        # SQLAlchemy quotes a name where it must. Snowflake's and Oracle's SCORE comes as `score`, and must not be.
        columns: dict[int, sa.ColumnClause[Any]] = {at: sa.column(names[at]) for at in found.values()}
        query = everything.with_only_columns(*columns.values())
        if since and sample and "time" in found and (bound := _bound_like(sample[found["time"]], since)):
            query = query.where(columns[found["time"]] >= bound)
        instants = [names[at] for at in columns if connection.dialect.name in MYSQL and types[at] == MYSQL_TIMESTAMP]
        if instants:
            connection.exec_driver_sql("SET time_zone = '+00:00'")
        return query, instants

    def _rows(self, dialect: sa.Dialect) -> sa.FromClause:
        if self._feed.table:
            *schemas, table = self._feed.table.split(".")
            schema = ".".join(map(dialect.identifier_preparer.quote, schemas))
            return sa.table(table, schema=sa.quoted_name(schema, quote=False) if schema else None)
        text = (self._feed.query or "").strip().rstrip(";").replace(":", r"\:")  # a colon here is not a parameter
        return sa.text(f"{text}\n").columns().subquery("source")


def _in_utc(value: object) -> object:
    return value.replace(tzinfo=UTC) if isinstance(value, datetime) else value


def _bound_like(sample: object, since: datetime) -> date | str | None:
    """A value that compares with the time column. It is a day early, so that no time zone matters."""
    day = (since - timedelta(days=1)).date()
    if isinstance(sample, datetime):
        return datetime.combine(day, time(), sample.tzinfo)
    if isinstance(sample, date):
        return day
    return day.isoformat() if isinstance(sample, str) and ISO_DATE.match(sample) else None
