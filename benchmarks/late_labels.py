"""Rows with ids: storing them, finding them again, and recording them one at a time."""

import itertools
import logging
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import sqlalchemy as sa
from data import day, rows
from measure import cost_of, print_header, print_row, stored_bytes

from rocmonitor import Monitor, Recorder

ROWS = 1_000_000
PER_DAY = 30_000


def store_ours(folder, table):
    monitors = [Monitor("m", database=f"sqlite:///{folder}/ours-{attempt}.db") for attempt in range(3)]
    for monitor in monitors:
        monitor.evaluate()  # makes the tables
    unused = iter(monitors)

    def store_and_index():
        monitor = next(unused)
        monitor.ingest(table)
        monitor.evaluate()  # the pass builds the index of ids

    return cost_of(store_and_index, 3), stored_bytes(folder / "ours-0.db") / len(table)


def store_a_sql_row_each(folder, table):
    engine = sa.create_engine(f"sqlite:///{folder}/plain.db")
    columns = [("time", sa.DateTime), ("score", sa.Double), ("label", sa.SmallInteger)]
    key = sa.Column("id", sa.String(36), primary_key=True)
    plain = sa.Table("t", sa.MetaData(), key, *(sa.Column(*column) for column in columns))
    plain.create(engine)

    def work():
        with engine.begin() as connection:
            for batch in table.to_batches(50_000):
                connection.execute(plain.insert(), batch.to_pylist())

    return cost_of(work, 1)


def late_labels(folder, days):
    """The cost of 1,000 labels with no time for rows of the last 30 days, of any day, and of a new day with them."""
    monitor = Monitor("m", database=f"sqlite:///{folder}/late-{days}.db")
    random, numbers = np.random.default_rng(0), itertools.count()

    def add_day():
        number = next(numbers)
        ids = pa.array(np.arange(PER_DAY) + number * PER_DAY)
        monitor.ingest(rows(PER_DAY, first_day=number).append_column("id", ids))
        return number + 1

    def label(span, until=days):
        ids = random.integers((until - span) * PER_DAY, until * PER_DAY, 1000)
        monitor.add_labels({"id": ids, "label": np.ones(1000, int)})
        monitor.evaluate(day(until))

    for _ in range(days):
        monitor.evaluate(day(add_day()))
    return [cost_of(work, 3) for work in (lambda: label(30), lambda: label(days), lambda: label(1, add_day()))]


def recorder_and_logging(folder):
    logger = logging.getLogger("benchmark")
    logger.addHandler(logging.FileHandler(folder / "log"))
    logger.setLevel(logging.INFO)
    logger.propagate = False
    ids = map(str, itertools.count())
    with Recorder(Monitor("m", database=f"sqlite:///{folder}/recorded.db", segments=["channel"]), 3600) as recorder:

        def record():
            recorder.record(0.25, id=next(ids), channel="app")

        def record_and_store():
            for _ in range(50_000):
                record()
            recorder.flush()

        call = cost_of(record, loops=10_000)
        recorder.flush()
        stored = cost_of(record_and_store, 3)
    logged = cost_of(lambda: logger.info("score=%s id=%s channel=%s", 0.25, next(ids), "app"), loops=10_000)
    return call, type(stored)(stored.cpu / 50_000, stored.wall / 50_000), logged


def main():
    logging.getLogger("rocmonitor").setLevel(logging.ERROR)  # the made-up labels raise alerts
    with tempfile.TemporaryDirectory() as name:
        folder, table = Path(name), rows(ROWS, days=30, ids=True)
        ours, size = store_ours(folder, table)
        work = f"Store, index and evaluate 1M rows with UUID ids ({size:.0f} bytes a row)"
        print_row(work, ours, "one SQL row each", store_a_sql_row_each(folder, table), at_least=12)
        (recent, spread, new_day), (short, _, early_day) = late_labels(folder, 300), late_labels(folder, 30)
        print_row("1,000 labels for the last 30 of 300 days", recent, "of 30 days", short, at_most=3)
        print_row("1,000 labels spread over all 300 days", spread, "over 30 days", short, at_most=3)
        work = "One more day with ids and late labels, after 300 days"
        print_row(work, new_day, "after 30 days", early_day, at_most=1.5)
        call, stored, logged = recorder_and_logging(folder)
        print_row("One recorder call", call, "logging.info to a file", logged, at_least=2)
        print_row("One recorder call, with its share of storing", stored, "logging.info to a file", logged)


if __name__ == "__main__":
    print_header()
    main()
