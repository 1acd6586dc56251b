"""Column types that behave alike on SQLite, PostgreSQL and MariaDB."""

import re
from datetime import UTC, datetime

import sqlalchemy as sa
from sqlalchemy.dialects import mysql
from sqlalchemy.types import TypeEngine

from rocmonitor.errors import InputError, escaped_lines

MYSQL = ("mysql", "mariadb")
UNSTORABLE = re.compile("[\0\ud800-\udfff]")  # NUL, and what Python makes of bytes that are not UTF-8

# MariaDB's plain BLOB ends at 64 KB. SQLite only counts up an INTEGER key.
Blob = sa.LargeBinary().with_variant(mysql.MEDIUMBLOB(), *MYSQL)
Serial = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


class LongText(sa.TypeDecorator[str]):
    """Sentences, which may quote anything. PostgreSQL refuses a NUL, and MariaDB's plain TEXT ends at 64 KB."""

    impl = sa.Text
    cache_ok = True

    @property
    def python_type(self) -> type:
        return str

    def load_dialect_impl(self, dialect: sa.Dialect) -> TypeEngine[str]:
        return mysql.MEDIUMTEXT(charset="utf8mb4") if dialect.name in MYSQL else sa.Text()

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return value and escaped_lines(value)


class Name(sa.TypeDecorator[str]):
    """Text that compares exactly. By default MariaDB takes `EU`, `eu` and `eu ` for one value."""

    impl = sa.String
    cache_ok = True

    def __init__(self, length: int) -> None:
        super().__init__(length)
        self.length = length

    @property
    def python_type(self) -> type:
        return str

    def load_dialect_impl(self, dialect: sa.Dialect) -> TypeEngine[str]:
        if dialect.name not in MYSQL:
            return sa.String(self.length)
        collation = "utf8mb4_nopad_bin" if getattr(dialect, "is_mariadb", False) else "utf8mb4_0900_bin"
        return mysql.VARCHAR(self.length, charset="utf8mb4", collation=collation)

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        if value and not value.isprintable() and UNSTORABLE.search(value):
            raise InputError(f"The name {value!a} holds a NUL or a byte that is not UTF-8. Write it without.")
        return value


class Time(sa.TypeDecorator[datetime]):
    """An instant, in UTC and to the microsecond. Only PostgreSQL stores the zone."""

    impl = sa.DateTime
    cache_ok = True

    @property
    def python_type(self) -> type:
        return datetime

    def load_dialect_impl(self, dialect: sa.Dialect) -> TypeEngine[datetime]:
        return mysql.DATETIME(fsp=6) if dialect.name in MYSQL else sa.DateTime(timezone=True)

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        if value is None or dialect.name == "postgresql":
            return value
        return value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        if value is None:
            return None
        return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)
