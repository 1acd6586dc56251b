"""Label ages, features, `explain` and the pack, through the library, the CLI and HTTP, at two sizes."""

import itertools
import logging
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import httpx
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from data import DAY, day, rows
from measure import cost_of, cost_of_process, print_header, print_row

from rocmonitor import Monitor
from rocmonitor.web.server import serving

FEATURES = [f"x{number}" for number in range(20)]
CONFIG = f"""
[monitors.m]
segments = ["region"]
features = {FEATURES}
labels = {{ wait = "45d", missing = "negative", known_at = "reported" }}
"""


def payments(days, per_day, first_day):
    """Rows with ids and features, and their chargebacks, which take 12 days in the median and at most 45."""
    table, random = rows(days * per_day, days, first_day, seed=5, segments=4), np.random.default_rng(first_day)
    ids, is_fraud = np.arange(len(table)) + first_day * per_day, table["label"].to_numpy() == 1
    delays = np.minimum(random.lognormal(np.log(12), 0.8, is_fraud.sum()), 45) * DAY
    reported = table["time"].to_numpy()[is_fraud] + delays.astype("m8[s]")
    columns = {name: random.normal(size=len(table)).astype(np.float32) for name in FEATURES}
    columns |= {"id": ids, **{name: table[name] for name in ("time", "score", "region")}}
    return pa.table(columns), pa.table({"id": ids[is_fraud], "label": [1] * len(reported), "reported": reported})


class Site:
    """A chargeback monitor with a history, and the files of further days."""

    def __init__(self, folder, days, per_day):
        (folder / "rocmonitor.toml").write_text(CONFIG)
        self.folder, self.per_day, self.end = folder, per_day, days
        self.monitor, self.next_days = Monitor.open("m", folder / "rocmonitor.toml"), itertools.count(self.end)
        table, labels = payments(days, per_day, 0)
        self.monitor.ingest(table)
        self.monitor.add_labels(labels.filter(labels["reported"].to_numpy() < np.datetime64(day(self.end))))
        self.first_pass = cost_of(lambda: self.monitor.evaluate(day(self.end)), 1)

    def next_file(self):
        number = next(self.next_days)
        pq.write_table(payments(1, self.per_day, number)[0], path := self.folder / f"{number}.parquet")
        return path

    def command(self, *words):
        program = [sys.executable, "-m", "rocmonitor", *words]
        return cost_of_process(program, 1, cwd=self.folder, stderr=subprocess.DEVNULL)

    def costs(self):
        monitor, since, pack = self.monitor, day(self.end - 90), self.folder / "pack.html"
        yield "A first pass, with label ages: library", self.first_pass
        yield "`vintages`: library", cost_of(monitor.vintages, 2)
        yield "`vintages`: CLI", self.command("vintages", "m")
        yield "`explain`: library", cost_of(monitor.explain, 2)
        yield "`explain`: CLI", self.command("explain", "m")
        yield "A quarter's pack: library", cost_of(lambda: monitor.report(pack, since=since), 2)
        yield "A quarter's pack: CLI", self.command("report", "m", "--since", since, "--out", pack)
        with (
            serving(lambda: monitor.deployment, "127.0.0.1", 0) as url,
            httpx.Client(
                base_url=url, headers={"Authorization": f"Bearer {os.environ['ROCMONITOR_TOKEN']}"}, timeout=600
            ) as client,
        ):
            client.get("/static/vega.js")  # it is put together in the background at the start
            yield "`explain`: HTTP", cost_of(lambda: client.get("/api/monitors/m/explain").raise_for_status(), 2)
            yield "The page: HTTP", cost_of(lambda: client.get("/monitors/m").raise_for_status(), 2)
            post = partial(client.post, "/api/monitors/m/scores", content=self.next_file().read_bytes())
            yield "A day with 20 features: HTTP", cost_of(lambda: post().raise_for_status(), 1)
        yield "A day with 20 features: library", cost_of(partial(monitor.ingest, self.next_file()), 1)
        yield "A day with 20 features: CLI", self.command("ingest", "m", self.next_file())


def costs_at(days, per_day):
    with tempfile.TemporaryDirectory() as name:
        return dict(Site(Path(name), days, per_day).costs())


def main():
    logging.getLogger("rocmonitor").setLevel(logging.ERROR)
    os.environ["ROCMONITOR_TOKEN"] = os.urandom(16).hex()
    small = costs_at(100, 5000)
    for size, costs in (
        ("100 days of 50,000 rows", costs_at(100, 50_000)),
        ("1,000 days of 5,000 rows", costs_at(1000, 5000)),
    ):
        for work, cost in costs.items():
            print_row(f"{work}, {size}", cost, "100 days of 5,000", small[work], at_most=10)


if __name__ == "__main__":
    print_header()
    main()
