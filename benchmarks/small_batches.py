"""What the recorder's many small flushes cost on disk and in a pass, beside the same rows as one batch."""

import logging
import sqlite3
import tempfile
import uuid
from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow as pa
from data import DAY, START, day, rows
from measure import cost_of, print_header, print_row, stored_bytes

from rocmonitor import Monitor

ROWS = 172_800  # two a second


def bytes_in_use(path):
    """Without the free pages, which SQLite fills again, and without the tables' own first pages."""
    with closing(sqlite3.connect(path)) as database:
        (free,) = database.execute(
            "SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size"
        ).fetchone()
    return stored_bytes(path) - free


def record_a_day(path, flushes, with_ids):
    """Return the bytes that the day adds once it is settled and pruned, and the cost of an early and a late pass."""
    monitor = Monitor("m", database=f"sqlite:///{path}", segments=["region"])
    monitor.evaluate(day(0))
    empty, table, costs = bytes_in_use(path), rows(ROWS, segments=4), []
    if with_ids:
        table = table.append_column("id", pa.array(np.arange(ROWS)))
    for number, flush in enumerate(table.to_batches(ROWS // flushes + 1), start=1):
        monitor.ingest(flush, f"recorded-{uuid.uuid4().hex}", append=True)
        if number % 100 in (0, 94):  # the second pass of each pair has six new flushes, as after a minute
            now = str(START + number * DAY // flushes - 1)
            costs.append(cost_of(lambda now=now: monitor.evaluate(now), 1))
    monitor.evaluate(day(40))
    monitor.prune()
    cheapest = [min(some, key=lambda cost: cost.cpu, default=None) for some in (costs[1:8:2], costs[-7::2])]
    return bytes_in_use(path) - empty, *cheapest


def main():
    logging.getLogger("rocmonitor").setLevel(logging.ERROR)  # the made-up feed stops, which raises an alert
    for with_ids in (False, True):
        with tempfile.TemporaryDirectory() as name:
            whole, *_ = record_a_day(Path(name) / "whole.db", 1, with_ids)
            for flushes in (2000, 8640):
                size, early, late = record_a_day(Path(name) / f"{flushes}.db", flushes, with_ids)
                work = f"A pass after {flushes:,} flushes {'with' if with_ids else 'without'} ids"
                work += f" (the day takes {size / 1000:.0f} kB, {size / whole:.2f}× one batch; target 2×)"
                print_row(work, late, "after a few hundred", early, at_most=1.5)


if __name__ == "__main__":
    print_header()
    main()
