"""Simulated payments whose labels come late, and a monitor that gets them."""

import numpy as np
import pandas as pd
from scipy.stats import norm

from support.alert_streams import day, evenly, spread

REVIEWED = norm.ppf(0.98)


def payments(rng, days, *, frauds=50, rows=2000, auc=0.94, disguised=0.0, median=10, longest=25):
    """Rows of these day numbers. Frauds in the top 2% are found the same day, and the others after `delay` days.

    `disguised` adds so many more frauds, as a share, that look honest.
    """
    parts = []
    for number in days:
        counts = [frauds, round(frauds * disguised), rows]
        scores = np.concatenate([evenly(rng, count) for count in counts])
        scores[:frauds] += 2**0.5 * norm.ppf(auc)
        delays = np.minimum(median * np.exp(0.7 * norm.ppf(spread(rng, len(scores)))), longest).astype(int)
        part = pd.DataFrame({"score": scores, "label": np.repeat([1, 1, 0], counts), "day": number})
        part["id"] = number * 10**6 + np.arange(len(part))
        parts.append(part.assign(delay=np.where(scores > REVIEWED, 0, delays), time=day(number + 0.5)))
    return pd.concat(parts, ignore_index=True)


def reported(rows, today):
    """The labels that are known by the end of `today`: every fraud's, and those of the rows that analysts review."""
    known = rows[((rows["label"] == 1) | (rows["score"] > REVIEWED)) & (rows["day"] + rows["delay"] <= today)]
    return known.assign(reported_at=known["time"] + pd.to_timedelta(known["delay"], "D"))


def backfill(monitor, rows, today):
    """Give the monitor all that is known by the end of `today` at once, with the dates of the labels."""
    monitor.ingest(rows[rows["day"] <= today][["id", "time", "score"]])
    monitor.add_labels(reported(rows, today)[["id", "label", "reported_at"]])
    return monitor.evaluate(day(today + 1))


def live(monitor, rows, days):
    """Give the monitor each day's rows and undated labels that evening. Return the events of each day."""
    events = {}
    for today in days:
        monitor.ingest(rows[rows["day"] == today][["id", "time", "score"]])
        known = reported(rows, today)
        monitor.add_labels(known[known["day"] + known["delay"] == today][["id", "label"]])
        events[today] = monitor.evaluate(day(today + 1)).events
    return {today: found for today, found in events.items() if found}
