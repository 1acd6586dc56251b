"""Whether cost follows what is new: one more day, one small batch, and a pass with nothing to do."""

import itertools
import sqlite3
import tempfile
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq
import rapidstats
import sqlalchemy as sa
from data import day, rows
from measure import cost_of, print_header, print_row, stored_bytes

from rocmonitor import Monitor
from rocmonitor.deployment import Deployment
from rocmonitor.scheduler import evaluate_each

TRIES = 5


def one_more_day(folder, days, per_day):
    """The cost of a further day from Parquet, with `days` stored, and the files of the last 30 days."""
    monitor = Monitor("m", database=f"sqlite:///{folder}/{days}-{per_day}.db")
    files = [folder / f"{days}-{per_day}-{number}.parquet" for number in range(days + TRIES)]
    for number, file in enumerate(files):
        table = rows(per_day, first_day=number)
        if number >= len(files) - 30:
            pq.write_table(table, file)
        if number < days:
            monitor.ingest(table)
    monitor.evaluate(day(days))
    numbers = itertools.count(days)

    def work():
        number = next(numbers)
        monitor.ingest(files[number])
        monitor.evaluate(day(number + 1))

    return cost_of(work, TRIES), files[-30:]


def recompute(files):
    for window in (1, 7, 30):
        frame = pl.read_parquet(files[-window:], columns=["score", "label"])
        rapidstats.metrics.roc_auc(frame["label"], frame["score"])


def bare_transactions(folder):
    """One row inserted and committed, as durably as ours: through SQLAlchemy, and through the driver alone."""
    driver = sqlite3.connect(folder / "bare.db")
    driver.executescript("PRAGMA journal_mode=WAL; CREATE TABLE t (x)")
    engine, insert = sa.create_engine(f"sqlite:///{folder}/bare.db"), sa.table("t", sa.column("x")).insert()

    def through_sqlalchemy():
        with engine.begin() as connection:
            connection.execute(insert, {"x": 1})

    def through_driver():
        with driver:
            driver.execute("INSERT INTO t VALUES (1)")

    return cost_of(through_sqlalchemy, loops=300), cost_of(through_driver, loops=300)


def small_batch(folder):
    monitor = Monitor("m", database=f"sqlite:///{folder}/small.db")
    frames = iter([rows(100, seed=seed).to_pandas() for seed in range(TRIES * 100)])
    return cost_of(lambda: monitor.ingest(next(frames)), TRIES, loops=100)


def idle_pass(folder):
    """For each of 100 monitors."""
    names = [f"m{number}" for number in range(100)]
    (folder / "idle.toml").write_text("\n".join(f"[monitors.{name}]" for name in names))
    deployment = Deployment.load(folder / "idle.toml")
    for name in names:
        Monitor.open(name, deployment).ingest(rows(8000, days=32))
    list(evaluate_each(deployment, names, day(32)))
    passes = (result for _ in range(TRIES) for result in evaluate_each(deployment, names, day(32)))
    return cost_of(lambda: next(passes), TRIES, loops=100)


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        long, short = (one_more_day(folder, days, 30_000)[0] for days in (600, 60))
        print_row("One more day of 30,000 rows, after 600 days", long, "after 60 days", short, at_most=1.5)
        ours, files = one_more_day(folder, 35, 1_000_000)
        theirs = cost_of(lambda: recompute(files), 2)
        work = f"One more day of 1M rows ({stored_bytes(folder / '35-1000000.db') / (35 + TRIES) / 1000:.0f} kB a day)"
        print_row(work, ours, "rapidstats on three windows of Parquet", theirs, at_least=20)
        bare, driver = bare_transactions(folder)
        batch = small_batch(folder)
        print_row("A batch of 100 rows", batch, "a one-row SQLAlchemy transaction", bare, at_most=4)
        print_row("A batch of 100 rows", batch, "a one-row sqlite3 transaction", driver, at_most=4)
        print_row("A monitor with nothing new", idle_pass(folder), "a one-row SQLAlchemy transaction", bare, at_most=20)


if __name__ == "__main__":
    print_header()
    main()
