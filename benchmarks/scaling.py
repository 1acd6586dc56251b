"""Ten times the input should cost no more than about ten times as much, whatever its shape and wherever it goes."""

import itertools
import os
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import sqlalchemy as sa
from data import rows, write_csv
from measure import cost_of, print_header, print_row

from rocmonitor import Monitor

SERVERS = {
    "PostgreSQL": os.environ.get("ROCMONITOR_TEST_POSTGRESQL", "postgresql+psycopg://postgres@127.0.0.1:5432/test"),
    "MariaDB": os.environ.get("ROCMONITOR_TEST_MARIADB", "mysql+pymysql://root@127.0.0.1:3306/test"),
}
NAMES = map(str, itertools.count())


def through_a_monitor(database, data, labels=None, **keys):
    monitor = Monitor(next(NAMES), database=database, **keys)
    monitor.status()  # makes the tables

    def work():
        if data is not None:
            monitor.ingest(data)
        if labels is not None:
            monitor.add_labels(labels)
        assert monitor.evaluate().periods

    return cost_of(work, 1)


def saved(table, path):
    if path.suffix == ".parquet":
        pq.write_table(table, path)
    else:
        table.to_pandas().to_excel(path, index=False)
    return path


def csv(path, count):
    write_csv(str(path), count, 30)
    return path


def with_late_labels(database, count):
    table = rows(count, 30).append_column("id", pa.array(range(count)))
    return through_a_monitor(database, table.drop_columns("label"), table.select(["id", "label"]))


def from_sql(database, folder, count):
    url = f"sqlite:///{folder}/warehouse-{count}.db"
    rows(count, 30).to_pandas().to_sql("predictions", url)
    return through_a_monitor(database, None, source={"url": url, "table": "predictions"})


def report(database, folder, days):
    monitor = Monitor(next(NAMES), database=database)
    monitor.ingest(rows(days * 2000, days))
    monitor.evaluate()
    return cost_of(lambda: monitor.report(folder / "report.html"), 2)


@contextmanager
def scratch_database(url):
    server, name = sa.create_engine(url, isolation_level="AUTOCOMMIT"), f"rocmonitor_bench_{uuid.uuid4().hex[:8]}"
    with server.connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
        try:
            yield server.url.set(database=name).render_as_string(hide_password=False)
        finally:
            connection.exec_driver_sql(f"DROP DATABASE {name}" + " WITH (FORCE)" * (server.name == "postgresql"))


def compare(work, measure, size):
    small, large = measure(size // 10), measure(size)
    print_row(work.format(size), large, "a tenth of it", small, at_most=12)


def main():
    with tempfile.TemporaryDirectory() as name:
        folder, db = Path(name), f"sqlite:///{name}/scaling.db"

        def run(data, **keys):
            return through_a_monitor(db, data, **keys)

        run(rows(1000))  # imports are not what is measured here
        cases = [
            (5_000_000, "rows in 30 days", lambda n: run(rows(n, 30))),
            (5_000_000, "weighted rows", lambda n: run(rows(n, 30, weights=True), weight="amount")),
            (5_000_000, "rows out of time order, in a year", lambda n: run(rows(n, 365, shuffled=True))),
            (1000, "segment values for 7 days", lambda n: run(rows(n * 1000, 7, segments=n), segments=["region"])),
            (360, "days of 5-minute periods", lambda n: run(rows(n * 15_000, n), period="5m")),
            (5_000_000, "rows of CSV", lambda n: run(csv(folder / "a.csv", n))),
            (5_000_000, "rows of Parquet", lambda n: run(saved(rows(n, 30), folder / "a.parquet"))),
            (200_000, "rows of xlsx", lambda n: run(saved(rows(n, 30), folder / "a.xlsx"))),
            (3_000_000, "rows, all labelled late", lambda n: with_late_labels(db, n)),
            (1_000_000, "rows from a SQL source", lambda n: from_sql(db, folder, n)),
        ]
        for size, what, measure in cases:
            compare(f"Ingest and evaluate {{:,}} {what}", measure, size)
        compare("A report on {:,} days", lambda days: report(db, folder, days), 730)
    for server, url in SERVERS.items():
        with scratch_database(url) as db:
            compare(f"{server}: {{:,}} rows, all labelled late", lambda n, db=db: with_late_labels(db, n), 3_000_000)


if __name__ == "__main__":
    print_header()
    main()
