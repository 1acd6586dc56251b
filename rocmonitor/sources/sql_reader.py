"""The rows of a table or query in the user's own database, streamed."""

import re
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from rocmonitor.config import Feed
from rocmonitor.errors import InputError
from rocmonitor.inputs.columns import Wanted
from rocmonitor.store.urls import cause, open_engine, parse_url, shown

FETCH_ROWS = 50_000
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")


class SqlFeed:
    def __init__(self, feed: Feed, key: str, folder: Path) -> None:
        self._feed, self._key = feed, key
        self._url = parse_url(feed.url or "", f"{key}.url", folder)
        self.origin = f'the table "{feed.table}"' if feed.table else f"the {key} query"

    def frames(self, wanted: Wanted, since: datetime | None) -> Iterator[dict[str, Any]]:
        """At least the rows from `since` on, and maybe earlier ones."""
        if self._url.get_backend_name() == "sqlite" and not Path(self._url.database or "").is_file():
            raise InputError(f"There is no database at {self._url.database}. Mend `{self._key}.url`.")
        engine = open_engine(self._url, f"{self._key}.url", poolclass=sa.NullPool)
        try:
            with engine.connect() as connection:
                query = self._query(connection, wanted, since)
                result = connection.execution_options(yield_per=FETCH_ROWS).execute(query)
                for rows in result.partitions(FETCH_ROWS):
                    yield dict(zip(result.keys(), map(list, zip(*rows, strict=True)), strict=True))
        except sa.exc.SQLAlchemyError as error:
            raise InputError(
                f"Could not read {self.origin} from {shown(self._url)}: {cause(error, self._url)}. "
                f"Check `{self._key}`, and that the database is up."
            ) from None
        finally:
            engine.dispose()

    def _query(self, connection: sa.Connection, wanted: Wanted, since: datetime | None) -> sa.Select[Any]:
        everything: sa.Select[Any] = sa.select(sa.literal_column("*")).select_from(self._rows())
        probe = connection.execute(everything.limit(1))
        names, sample = list(probe.keys()), probe.first()
        found = wanted.find_in(names)
        columns: dict[int, sa.ColumnClause[Any]] = {
            at: sa.column(sa.quoted_name(names[at], True)) for at in found.values()
        }
        query = everything.with_only_columns(*columns.values())
        if since and sample and "time" in found and (bound := _bound_like(sample[found["time"]], since)):
            query = query.where(columns[found["time"]] >= bound)
        return query

    def _rows(self) -> sa.FromClause:
        if self._feed.table:
            schema, _, table = self._feed.table.rpartition(".")
            return sa.table(table, schema=schema or None)
        text = (self._feed.query or "").strip().rstrip(";").replace(":", r"\:")  # a colon here is not a parameter
        return sa.text(f"{text}\n").columns().subquery("source")


def _bound_like(sample: object, since: datetime) -> date | str | None:
    """A value that compares with the time column. It is a day early, so that no time zone matters."""
    day = (since - timedelta(days=1)).date()
    if isinstance(sample, datetime):
        return datetime.combine(day, time(), sample.tzinfo)
    if isinstance(sample, date):
        return day
    return day.isoformat() if isinstance(sample, str) and ISO_DATE.match(sample) else None
