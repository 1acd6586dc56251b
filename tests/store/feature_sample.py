"""A monitor with features of every kind. Release 0.2.0 ran this to write `features/0002.sql`."""

import sqlite3
import sys
import tempfile
from contextlib import closing

import numpy as np
import pandas as pd

from rocmonitor import Monitor

ROW = np.arange(400)
CUSTOMER, NAME = "ada@example.com", "Person 77"
SAME_FORM = ["amount", "items", "country", "is_member"]
OTHER_FORM = ["opened", "price", "postcode", "shop"]
FEATURES = [*SAME_FORM, *OTHER_FORM, "contact", "name"]


def rows(day):
    """The same rows on any day. Plain arithmetic, as a random generator may change from one NumPy to the next."""
    return pd.DataFrame(
        {
            "time": pd.Timestamp(2025, 3, day),
            "score": (ROW * 7919 % 400 + 1) / 1000,
            "label": (ROW % 5 == 0).astype(int),
            "amount": (ROW - 100) * 1.1,
            "items": np.where(ROW % 9, ROW % 4 - 1.5, np.nan),
            "country": np.take(["de", "fr", "NO"], ROW % 3),
            "is_member": ROW % 3 == 0,
            "opened": [f"2024-01-{row % 12 + 1:02}" for row in ROW],
            "price": [f"{1000 + row % 7:,}.50" for row in ROW],
            "postcode": 90210 + ROW % 4,
            "shop": [f"shop {row % 270 if row < 300 else row % 10}" for row in ROW],
            "contact": np.take(["desk", "help@example.com"], ROW % 2),
            "name": [f"Person {row}" for row in ROW],
        }
    )


def build(database):
    """On the 2nd and the 4th, one customer makes a fifth of the rows, and scores high."""
    monitor = Monitor("m", database=database, features=FEATURES, threshold=0.39, notify="http://", windows=[1])
    monitor.ingest(rows(1), "validation", reference=True)
    for day, column, value in ((2, "name", NAME), (3, None, None), (4, "contact", CUSTOMER)):
        found = rows(day)
        if column:
            found.loc[:79, [column, "score"]] = value, 0.9
        monitor.ingest(found, str(day))
        monitor.evaluate(f"2025-03-0{day + 1}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        build(f"sqlite:///{folder}/sample.db")
        with closing(sqlite3.connect(f"{folder}/sample.db")) as written:
            sys.stdout.writelines(f"{line}\n" for line in written.iterdump())
