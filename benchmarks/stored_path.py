"""What users run each day, beside starting again from the raw rows in DuckDB."""

import itertools
import logging
import tempfile
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from data import between, chargebacks, day, rows
from measure import cost_of, print_header, print_row

from rocmonitor import Monitor

CHARGEBACK_DAYS, LABELS_A_DAY, TRIES = 90, 500, 3
OLD_ROWS_A_DAY = 20_000


def aucs_in_duckdb(source, segments):
    """The counts and rank sums that give each day's AUC, for all rows and for each value of each segment column.

    One query reads the rows once and ranks them once for each column, which is right where scores do not tie.
    """
    cells = ["day", *(f"day, {column}" for column in segments)]
    places = [f"rank() OVER (PARTITION BY {cell} ORDER BY score) AS place{at}" for at, cell in enumerate(cells)]
    sums = [f"sum(label * place{at})" for at in range(len(cells))]
    columns = ", ".join(["day", *segments])
    duckdb.execute(f"""
        WITH dated AS (SELECT time::DATE AS day, * FROM {source}),
             ranked AS (SELECT {columns}, label, {", ".join(places)} FROM dated)
        SELECT {columns}, sum(label), count(*), {", ".join(sums)} FROM ranked GROUP BY {columns}
    """).fetchnumpy()


class Chargebacks:
    """Each day brings its payments, and 500 chargebacks that are spread over the last 90 days."""

    def __init__(self, folder, per_day):
        self.folder, self.per_day, self.days = folder, per_day, itertools.count()
        self.random, self.frauds, self.labels = np.random.default_rng(0), [], []
        labels = {"wait": f"{CHARGEBACK_DAYS}d", "missing": "negative"}
        self.monitor = Monitor("m", database=f"sqlite:///{folder}/m.db", segments=["region"], labels=labels)

    def write_day(self):
        number = next(self.days)
        table = rows(self.per_day, first_day=number, segments=4)
        ids = np.arange(self.per_day) + number * self.per_day
        pq.write_table(
            table.drop_columns("label").append_column("id", pa.array(ids)), self.folder / f"{number}.parquet"
        )
        self.frauds.append(list(self.random.permutation(ids[table["label"].to_numpy() == 1])[:1000]))
        ages = self.random.integers(CHARGEBACK_DAYS, size=LABELS_A_DAY)
        self.labels.append([self.frauds[number - age].pop() for age in ages if age <= number])
        return number

    def run_day(self, number):
        self.monitor.ingest(self.folder / f"{number}.parquet")
        self.monitor.add_labels(
            {"id": self.labels[number], "label": [1] * len(self.labels[number])}, at=day(number + 1)
        )
        self.monitor.evaluate(day(number + 1))

    def start_again(self, number):
        """Only the new day is read, and those that its labels touch."""
        touched = {number, *(int(each) // self.per_day for each in self.labels[number])}
        files = [str(self.folder / f"{each}.parquet") for each in sorted(touched)]
        duckdb.register("chargebacks", pa.table({"id": list(itertools.chain(*self.labels))}))
        joined = f"read_parquet({files}) LEFT JOIN chargebacks USING (id)"
        aucs_in_duckdb(
            f"(SELECT time, score, region, (chargebacks.id IS NOT NULL)::INT AS label FROM {joined})", ["region"]
        )

    def fill(self, days):
        """Rows and labels come day by day, and one pass takes them all in."""
        for _ in range(days):
            number = self.write_day()
            self.monitor.ingest(self.folder / f"{number}.parquet")
            self.monitor.add_labels(
                {"id": self.labels[number], "label": [1] * len(self.labels[number])}, at=day(number + 1)
            )
        self.monitor.evaluate(day(days))


def chargeback_day(folder, per_day, target):
    stream = Chargebacks(folder, per_day)
    stream.fill(CHARGEBACK_DAYS + 35)
    numbers = [stream.write_day() for _ in range(TRIES)]
    upcoming = iter(numbers)
    ours = cost_of(lambda: stream.run_day(next(upcoming)), TRIES)
    theirs = cost_of(lambda: stream.start_again(numbers[-1]), 1)
    work = f"One more day of chargebacks: {per_day:,} rows with ids, 4 segments, 500 labels over 90 days"
    print_row(work, ours, "DuckDB joining and ranking those days", theirs, at_least=target)


def write_history(path):
    table = rows(3_600_000, days=180, segments=100)
    channels = np.random.default_rng(1).integers(4, size=len(table))
    pq.write_table(table.append_column("channel", pa.array(channels).cast(pa.string())), path)


def first_history(folder):
    write_history(path := folder / "history.parquet")
    theirs = cost_of(lambda: aucs_in_duckdb(f"read_parquet('{path}')", ["region", "channel"]), 2)
    for windows, target in (([1], 2), ([1, 7, 30], 4)):
        database = f"sqlite:///{folder}/history-{len(windows)}.db"
        monitor = Monitor("m", database=database, segments=["region", "channel"], windows=windows)
        ours = cost_of(lambda monitor=monitor: (monitor.ingest(path), monitor.evaluate()), 1)
        work = f"A first history of 3.6M rows, 180 days, 105 segments, windows {windows}"
        print_row(work, ours, "DuckDB, each cell's AUC", theirs, at_most=target)


def late_row(folder):
    monitor = Monitor("m", database=f"sqlite:///{folder}/hourly.db", period="hour")
    monitor.ingest(rows(365 * 24 * 400, days=365))
    monitor.evaluate(day(365))
    seeds = itertools.count(1)

    def add(first_day):
        monitor.ingest(rows(1, first_day=first_day, seed=next(seeds)))
        monitor.evaluate(day(365))

    inside, outside = cost_of(lambda: add(3), 2), cost_of(lambda: add(180), 2)
    print_row("A late row in the reference's range, on an hourly year", inside, "one outside it", outside, at_most=20)


def one_old_label(folder, days, of_day):
    monitor = Monitor("m", database=f"sqlite:///{folder}/old-{days}-{of_day}.db", segments=["region"])
    table = rows(days * OLD_ROWS_A_DAY, days, segments=20)
    monitor.ingest(table.append_column("id", pa.array(np.arange(len(table)))))
    monitor.evaluate(day(days))
    ids = itertools.count(of_day * OLD_ROWS_A_DAY + OLD_ROWS_A_DAY // 2)

    def turn_a_label():
        at = next(ids)
        monitor.add_labels({"id": [at], "label": [1 - table["label"][at].as_py()]}, at=day(days))
        monitor.evaluate(day(days))

    turn_a_label()  # the first late label changes the monitor's habits
    return cost_of(turn_a_label, TRIES)


def old_label(folder):
    for of_day, where, target in ((60, "after", 1.2), (10, "in", 3)):
        short, long = (one_old_label(folder, days, of_day) for days in (100, 300))
        work = f"One label for an old period {where} the reference, 20 segments, 300 days"
        print_row(work, long, "100 days", short, at_most=target)


def many_segments(folder, days=60, per_day=100_000):
    """A fraud is reported within 14 days, so each day's labels touch a fortnight."""
    labels = {"wait": "14d", "missing": "negative", "known_at": "reported"}
    monitor = Monitor("m", database=f"sqlite:///{folder}/m.db", segments=["region"], labels=labels)
    scores, reports = chargebacks(days + 2, per_day, segments=1000, longest=14)

    def deliver(first, end):
        monitor.ingest(between(scores, "time", first, end))
        monitor.add_labels(between(reports, "reported", first, end))
        monitor.evaluate(day(end))

    first = cost_of(lambda: deliver(0, days), 1)
    upcoming = iter([(days, days + 1), (days + 1, days + 2)])
    one_day = cost_of(lambda: deliver(*next(upcoming)), 2)
    print_row("One more day with 1,000 segments and late labels", one_day, f"the first {days} days", first, at_most=0.2)


def main():
    logging.getLogger("rocmonitor").setLevel(logging.ERROR)  # made-up rows raise alerts
    duckdb.execute("SET enable_progress_bar = false")
    small, large = (
        partial(chargeback_day, per_day=100_000, target=5),
        partial(chargeback_day, per_day=1_000_000, target=25),
    )
    for part in (
        small,
        old_label,
        many_segments,
        first_history,
        late_row,
        large,
    ):  # the last writes 128M rows, and takes 8 GB of disk
        with tempfile.TemporaryDirectory() as name:
            part(Path(name))


if __name__ == "__main__":
    print_header()
    main()
