"""Delta and Iceberg tables, small and at ten times the size, beside their own libraries with scikit-learn."""

import runpy
import subprocess
import sys
import tempfile
from itertools import count
from pathlib import Path

import pyarrow as pa
from commands import HERE, ROCMONITOR
from data import day, rows
from deltalake import write_deltalake
from measure import cost_of, cost_of_process, print_header, print_row
from pyiceberg.catalog.sql import SqlCatalog

from rocmonitor import Monitor

DAYS, DAYS_A_COMMIT = 100, 5
PEER = HERE / "peers" / "with_lakehouse.py"


def commits(row_count):
    for first_day in range(0, DAYS, DAYS_A_COMMIT):
        table = rows(row_count * DAYS_A_COMMIT // DAYS, DAYS_A_COMMIT, first_day)
        yield table.cast(pa.schema({"time": pa.timestamp("us"), "score": pa.float64(), "label": pa.int32()}))


def write_delta(folder, row_count):
    for commit in commits(row_count):
        write_deltalake(folder / "t", commit, mode="append")


def write_iceberg(folder, row_count):
    catalog = SqlCatalog("c", uri=f"sqlite:///{folder}/catalog.db")
    catalog.create_namespace("n")
    for commit in commits(row_count):
        catalog.create_table_if_not_exists("n.t", commit.schema, location=str(folder / "t")).append(commit)


def race(kind, folder, row_count):
    table, names, database = str(folder / "t"), count(), f"sqlite:///{folder}/monitors.db"
    work, beside = f"{kind}, {row_count:,} rows", "its library with scikit-learn"
    ours = cost_of_process([*ROCMONITOR, "check", table], stderr=subprocess.DEVNULL)
    print_row(f"`check`, {work}", ours, beside, cost_of_process([sys.executable, PEER, table]))

    daily_aucs = runpy.run_path(str(PEER))["daily_aucs"]
    theirs = cost_of(lambda: daily_aucs(table), 3)

    def ingest():
        monitor = Monitor(f"m{next(names)}", database=database, windows=[1])
        monitor.ingest(table)
        monitor.evaluate(day(DAYS))

    def follow(name):
        assert (
            not Monitor(name, database=database, windows=[1], source={"files": table}).evaluate(day(DAYS)).source_errors
        )

    print_row(f"`ingest` and `evaluate` in Python, {work}", cost_of(ingest, 3), beside, theirs)
    print_row(f"A source's first pass, {work}", cost_of(lambda: follow(f"m{next(names)}"), 3), beside, theirs)
    follow("followed")
    print_row(f"A later pass, with nothing new, {work}", cost_of(lambda: follow("followed"), 3), beside, theirs)


def main():
    for kind, write in (("Delta", write_delta), ("Iceberg", write_iceberg)):
        for row_count in (500_000, 5_000_000):
            with tempfile.TemporaryDirectory() as name:
                write(Path(name), row_count)
                race(kind, Path(name), row_count)


if __name__ == "__main__":
    print_header()
    main()
