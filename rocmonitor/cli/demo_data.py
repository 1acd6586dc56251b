"""A made-up fraud model with three faults, sent through the real ingest and evaluation as the days pass."""

from collections.abc import Iterator
from datetime import UTC, datetime, time, timedelta
from pathlib import Path
from typing import Any

import numpy as np

from rocmonitor.alerts.messages import Event
from rocmonitor.config import ALL
from rocmonitor.deployment import config_file
from rocmonitor.monitor import Monitor

NAME = "fraud"
BROKEN_DAY, NEW_FRAUD_DAY, RELEASE_DAY, DAYS = 40, 57, 73, 89
PAYMENTS_A_DAY = 5000
FRAUD_RATE = 0.015
LONGEST_DELAY = 30  # of a chargeback, in days
SETTINGS = {
    "version": "model",
    "segments": ["channel"],
    "features": ["amount", "distance", "card_age", "country"],
    "positive": ["fraud"],
    "threshold": 0.5,
    "labels": {"missing": "negative", "known_at": "reported_at", "wait": f"{LONGEST_DELAY}d"},
}


class Demo:
    """The stream ends yesterday. Times are counted in days from its start."""

    def __init__(self, folder: Path, seed: int = 1) -> None:
        config = folder / "rocmonitor.toml"
        config_file.add_monitor(config, NAME, SETTINGS)
        self.monitor = Monitor.open(NAME, config)
        self._start = datetime.combine(datetime.now(UTC).date() - timedelta(days=DAYS), time(), UTC)
        self._payments, self._scored, self._reported = _payments(np.random.default_rng(seed))

    def moment(self, day: float) -> datetime:
        """The time so many days in."""
        return self._start + timedelta(days=day)

    def play(self) -> Iterator[tuple[float, Event]]:
        """Let the days pass, the quiet ones in long steps, and yield the first alert on each fault with its time."""
        previous, untold = 0.0, [("flag_rate", ALL), ("auc_drop", ALL), ("auc_drop", "model=v2")]
        for now in (BROKEN_DAY, BROKEN_DAY + 0.5, *range(NEW_FRAUD_DAY + 4, DAYS + 1, 4)):
            new, until = (previous <= self._scored) & (self._scored < now), f"{self.moment(now):%Y-%m-%dT%H}"
            rows = {name: column[new] for name, column in self._payments.items()}
            self.monitor.ingest(rows | {"time": self._times(self._scored[new])}, f"payments until {until}")
            new = (previous <= self._reported) & (self._reported < now)
            labels = {"id": self._payments["id"][new], "label": ["fraud"] * new.sum()}
            self.monitor.add_labels(labels | {"reported_at": self._times(self._reported[new])}, f"fraud until {until}")
            events, previous = self.monitor.evaluate(self.moment(now)).events, now
            for event in events:
                if event.state == "firing" and (event.rule, event.segment) in untold:
                    untold.remove((event.rule, event.segment))
                    yield now, event

    def reported_share(self, since: float, now: float) -> float:
        """The share of the chargebacks of the payments `since` some day that had come by `now`."""
        reported = self._reported[(self._scored >= since) & (self._scored < now)]
        return float(np.mean(reported[np.isfinite(reported)] < now))

    def _times(self, days: Any) -> Any:
        return np.datetime64(self._start.replace(tzinfo=None), "s") + (days * 86_400).astype(int)


def _payments(random: np.random.Generator) -> tuple[dict[str, Any], Any, Any]:
    """The columns, and when each payment was scored and reported as fraud, which for an honest one is never."""
    count = DAYS * PAYMENTS_A_DAY
    scored = np.sort(random.uniform(0, DAYS, count))
    channel = random.choice(["app", "web", "store"], count, p=(0.45, 0.35, 0.2))
    is_fraud = random.random(count) < FRAUD_RATE
    telltale = np.where((scored >= NEW_FRAUD_DAY) & (channel == "app"), 0.1, 1.1)
    amount, distance, newness = random.normal(size=(3, count)) + np.where(is_fraud, telltale, 0)
    in_metres = (scored.astype(int) == BROKEN_DAY) & (random.random(count) < 0.03)
    distance[in_metres] += np.log(1000)
    is_v2 = (scored >= RELEASE_DAY) & (random.random(count) < 0.5)
    risk = amount + distance + newness
    risk[is_v2] = random.permutation(risk[is_v2])  # it joins its inputs to the wrong payments
    columns = {
        "id": np.arange(count),
        "score": (1 / (1 + np.exp(5.9 - 1.1 * risk))).round(5),
        "model": np.where(is_v2, "v2", "v1"),
        "channel": channel,
        "amount": (40 * np.exp(amount)).round(2),
        "distance": (8 * np.exp(distance)).round(1),
        "card_age": (400 * np.exp(-newness / 2)).round(),
        "country": random.choice(["de", "fr", "nl"], count),
    }
    delays = np.minimum(random.lognormal(np.log(9), 0.7, count), LONGEST_DELAY - 1)
    return columns, scored, np.where(is_fraud, scored + delays, np.inf)
