"""Rows from several versions of a model, each with a scale and a threshold of its own."""

from statistics import NormalDist

import numpy as np
import pandas as pd

START = pd.Timestamp("2025-01-06", tz="UTC")
DAY = pd.Timedelta(days=1)
KEYS = {"version": "model", "threshold": "used"}


def on_scale(risk, number):
    """The scales of neighbouring versions lie far apart, so that ranking across them would show."""
    return risk * (1 + number % 3) + 7 * (number % 4)


def versioned_rows(days, share_on, auc_of=lambda number, day: 0.9, rows=400, rate=0.15, seed=None):
    """`share_on(day)` gives the share of the rows that each version scores, by its number."""
    random, frames = np.random.default_rng(seed), []
    for day in range(days):
        shares = share_on(day)
        numbers = random.choice(list(shares), rows, p=list(shares.values()))
        gaps = {number: 2**0.5 * NormalDist().inv_cdf(auc_of(number, day)) for number in shares}
        labels = (random.random(rows) < rate).astype(int)
        risk = random.normal(size=rows) + labels * np.vectorize(gaps.get)(numbers)
        columns = {
            "time": START + pd.to_timedelta(day * 86_400 + random.integers(0, 86_400, rows), unit="s"),
            "score": on_scale(risk, numbers),
            "label": labels,
            "model": np.char.add("v", numbers.astype(str)),
            "used": on_scale(1.5, numbers),
            "channel": random.choice(["app", "web"], rows),
        }
        frames.append(pd.DataFrame(columns))
    return pd.concat(frames, ignore_index=True)


def monthly(day):
    """A release every 30 days. It scores a fifth of the rows for 3 days, and then half for 4."""
    number, age = divmod(day, 30)
    share = 1 if number == 0 or age >= 7 else 0.2 if age < 3 else 0.5
    return {number + 1: share} | ({number: 1 - share} if share < 1 else {})


def with_delays(rows, longest=40, seed=None):
    """Only positives are reported, each after its own delay."""
    delays = pd.to_timedelta(np.random.default_rng(seed).triangular(0, 0, longest, len(rows)), unit="D").round("s")
    return rows.assign(
        label=rows["label"].where(rows["label"] == 1), known=(rows["time"] + delays).where(rows["label"] == 1)
    )


def known_by(rows, day):
    """The rows as they stood when a day began."""
    now = START + day * DAY
    rows = rows[rows["time"] < now]
    is_known = rows["known"] < now
    return rows.assign(label=rows["label"].where(is_known), known=rows["known"].where(is_known))
