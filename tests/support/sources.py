"""Files and tables for a monitor to pull."""

import os
import time

import sqlalchemy as sa


def write(path, text, age=3600):
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    os.utime(path, (time.time() - age,) * 2)


class Warehouse:
    def __init__(self, url):
        self.url, self._engine = url, sa.create_engine(url, poolclass=sa.NullPool)

    def put(self, rows, table, if_exists="replace"):
        rows.to_sql(table, self._engine, index=False, if_exists=if_exists, dtype={"score": sa.Double})
