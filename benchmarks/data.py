"""Seeded fraud-like rows for the benchmarks."""

import uuid

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

START = np.datetime64("2024-01-01", "s")
DAY = 86_400


def rows(count, days=1, first_day=0, *, seed=0, ids=False, segments=0, weights=False, shuffled=False):
    """An Arrow table with 2% positives and an AUC near 0.9, in time order unless `shuffled`."""
    random = np.random.default_rng([seed, first_day])
    label = random.random(count) < 0.02
    seconds = random.integers(days * DAY, size=count)
    columns = {
        "time": START + first_day * DAY + (seconds if shuffled else np.sort(seconds)),
        "score": 1 / (1 + np.exp(4 - 1.3 * (random.normal(size=count) + 1.8 * label))),
        "label": label.astype(np.int8),
    }
    if ids:
        columns["id"] = [str(uuid.UUID(bytes=random.bytes(16))) for _ in range(count)]
    if segments:
        columns["region"] = pa.array(random.integers(segments, size=count)).cast(pa.string())
    if weights:
        columns["amount"] = random.lognormal(size=count)
    return pa.table(columns)


def chargebacks(days, per_day, *, segments, longest):
    """Payments with ids, and a report of each fraud. Half come within a quarter of the `longest` delay, in days."""
    table = rows(days * per_day, days, segments=segments).append_column("id", pa.array(np.arange(days * per_day)))
    frauds = table.filter(table["label"].to_numpy() == 1)
    delays = np.minimum(np.random.default_rng(1).lognormal(np.log(longest / 4), 0.8, len(frauds)), longest - 1)
    reported = frauds["time"].to_numpy() + (delays * DAY).astype("m8[s]")
    return table.drop_columns("label"), frauds.select(["id", "label"]).append_column("reported", pa.array(reported))


def between(table, column, first_day, end_day):
    times = table[column].to_numpy()
    return table.filter((times >= START + first_day * DAY) & (times < START + end_day * DAY))


def write_with_late_labels(folder, count):
    """Scores with ids over 50 days, and a label for each, in no order."""
    table = rows(count, days=50).append_column("id", pa.array(np.arange(count)))
    pq.write_table(table.drop_columns("label"), f"{folder}/scores.parquet")
    labels = table.select(["id", "label"]).take(np.random.default_rng(0).permutation(count))
    pq.write_table(labels, f"{folder}/labels.parquet")


def write_csv(sink, count, days):
    """A day at a time, so that any size fits in memory."""
    with pyarrow.csv.CSVWriter(sink, rows(1).schema) as writer:
        for day in range(days):
            writer.write(rows(count // days, first_day=day))


def day(number):
    return str(START + number * DAY)


if __name__ == "__main__":
    import sys

    write_csv(sys.stdout.buffer, int(sys.argv[1]), int(sys.argv[2]))
