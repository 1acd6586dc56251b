"""Versions and the log, through the library, the CLI and HTTP, small and at ten times the size."""

import logging
import os
import subprocess
import sys
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx
import numpy as np
import pyarrow as pa
from data import day, rows
from measure import cost_of, cost_of_process, print_header, print_row

from rocmonitor import Monitor
from rocmonitor.web.server import serving

ROWS_A_DAY, DAYS_A_VERSION, ENTRIES_A_DAY = 2000, 20, 3


def costs(folder, days):
    """A new version every 20 days, which shares five of them with the last, and some silences in the log."""
    (folder / "rocmonitor.toml").write_text('[monitors.m]\nversion = "model"\n')
    monitor, table = Monitor.open("m", folder / "rocmonitor.toml"), rows(days * ROWS_A_DAY, days)
    ahead = np.arange(len(table)) / ROWS_A_DAY + 5 * np.random.default_rng(0).random(len(table))
    table = table.append_column("model", pa.array((ahead // DAYS_A_VERSION).astype(int)).cast(pa.string()))
    yield (
        "A first history with versions: library",
        cost_of(lambda: (monitor.ingest(table), monitor.evaluate(day(days))), 1),
    )
    for number in range(days * ENTRIES_A_DAY):
        monitor.silence(datetime.now(UTC) + timedelta(hours=1), note=f"Maintenance {number}")
    for name, read in (("versions", monitor.versions), ("log", monitor.log)):
        yield f"`{name}`: library", cost_of(read, 3)
        command = [sys.executable, "-m", "rocmonitor", name, "m"]
        yield f"`{name}`: CLI", cost_of_process(command, 2, cwd=folder, stderr=subprocess.DEVNULL)
    headers = {"Authorization": f"Bearer {os.environ['ROCMONITOR_TOKEN']}"}
    with (
        serving(lambda: monitor.deployment, "127.0.0.1", 0) as url,
        httpx.Client(base_url=url, headers=headers, timeout=600) as client,
    ):
        client.get("/static/vega.js")  # it is put together in the background at the start
        yield "`log`: HTTP", cost_of(lambda: client.get("/api/monitors/m/log").raise_for_status(), 3)
        yield "The page with versions: HTTP", cost_of(lambda: client.get("/monitors/m").raise_for_status(), 3)


def costs_at(days):
    with tempfile.TemporaryDirectory() as name:
        return dict(costs(Path(name), days))


def main():
    logging.getLogger("rocmonitor").setLevel(logging.ERROR)
    os.environ["ROCMONITOR_TOKEN"] = os.urandom(16).hex()
    Monitor("m", database="sqlite://").replay(rows(1000, 3))  # imports are not what is measured here
    small = costs_at(100)
    for work, cost in costs_at(1000).items():
        print_row(f"{work}, 1,000 days", cost, "100 days", small[work], at_most=10)


if __name__ == "__main__":
    print_header()
    main()
