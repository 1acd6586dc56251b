"""Whether the database can be read."""

import sqlalchemy as sa

from rocmonitor.store.schema import metadata


def touch_tables(connection: sa.Connection) -> None:
    """Read a little of each table, as a connection alone can succeed where a file is damaged or a table is gone."""
    for table in metadata.tables.values():
        small_columns = [column for column in table.c if column.type.python_type is not bytes]
        connection.execute(sa.select(*small_columns).limit(1)).all()
