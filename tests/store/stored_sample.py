"""A monitor that uses every stored format. Run this once for each new revision, and never again for an old one."""

import json
import sqlite3
import tempfile
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path

import pandas as pd

from rocmonitor import Monitor
from rocmonitor.queries.snapshot import read_monitor
from rocmonitor.queries.tables import read_alerts, read_batches, read_history
from rocmonitor.report.json_text import to_json
from rocmonitor.store.schema import REVISION

HERE = Path(__file__).parent
NOW = "2025-03-05T12:00Z"
KEYS = {"segments": ["channel"], "weight": "amount", "timezone": "Europe/Berlin", "windows": [2], "threshold": 0.6}


def rows(day, count, signal):
    """Plain arithmetic, as a random generator may change from one NumPy to the next."""
    return pd.DataFrame(
        {
            "id": f"{day}-{row}",
            "time": datetime(2025, 3, day) + timedelta(seconds=row),
            "score": (row * 7919 % 10_007 + signal * (row % 5 == 0)) / 20_000,
            "label": int(row % 5 == 0),
            "amount": 1 + row % 3,
            "channel": "中国" if row % 2 else "web",
        }
        for row in range(count)
    )


VALIDATION, PLAIN = rows(1, 150, 9000), rows(2, 150, 1000).drop(columns="id")
AWAITING = rows(3, 60, 2000)
# Too many scores for a bin each. Nearly all the weight is in ten rows, so the bins are few and the dump is small.
BINNED = rows(4, 2100, 0).drop(columns=["id", "label"]).assign(channel="web", amount=[1e9] * 10 + [1] * 2090)


def build(database):
    monitor = Monitor("fraud", database=database, notify="http://", **KEYS)  # no host, so the message waits
    monitor.ingest(VALIDATION, "validation", reference=True)
    monitor.ingest(PLAIN, "plain")
    monitor.ingest(AWAITING.drop(columns="label"), "awaiting")
    monitor.ingest(BINNED, "binned")
    monitor.add_labels(AWAITING[:30][["id", "label"]], "first half")
    monitor.add_labels({"id": ["never scored"], "label": [1]}, "stray")
    monitor.silence("2099-01-01", "no_data")
    monitor.evaluate(NOW)
    return monitor


def stated(monitor):
    with read_monitor(monitor.deployment, monitor.name) as snapshot:
        choices = [(window, segment) for segment in snapshot.segments() for window in (1, 2)]
        history = [row for window, segment in choices for row in read_history(snapshot, window, segment)]
        tables = {"history": history, "alerts": read_alerts(snapshot), "batches": read_batches(snapshot)}
    return json.loads(to_json(tables))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        expected = stated(build(f"sqlite:///{folder}/sample.db"))
        with closing(sqlite3.connect(f"{folder}/sample.db")) as written:
            dump = "\n".join(written.iterdump())
    for suffix, text in ((".sql", dump), (".json", to_json(expected, indent=1))):
        with (HERE / f"{REVISION}{suffix}").open("x", encoding="utf-8") as file:
            file.write(text + "\n")
