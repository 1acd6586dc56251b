"""A made-up fraud model that degrades, sent through the real ingest and evaluation."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np

from rocmonitor.deployment import config_file
from rocmonitor.monitor import Monitor

NAME = "fraud"
DAYS = 70
BAD_DAYS = 9
PAYMENTS_A_DAY = 8000
FRAUD_RATE = 0.015
CHANNELS = ("app", "web", "store")


def build(folder: Path) -> Monitor:
    """The stream ends yesterday. In its last days, fraud in the app has learnt to look like honest traffic."""
    config = folder / "rocmonitor.toml"
    config_file.add_monitor(config, NAME, {"segments": ["channel"]})
    monitor, random = Monitor.open(NAME, config), np.random.default_rng(7)
    today = datetime.now(UTC).date()
    for days_ago in range(DAYS, 0, -1):
        day = (today - timedelta(days=days_ago)).isoformat()
        monitor.ingest(_payments(random, day, is_degraded=days_ago <= BAD_DAYS), batch=f"payments-{day}")
    monitor.evaluate()
    return monitor


def _payments(random: np.random.Generator, day: str, *, is_degraded: bool) -> dict[str, Any]:
    channel = random.choice(CHANNELS, PAYMENTS_A_DAY, p=(0.45, 0.35, 0.2))
    is_fraud = random.random(PAYMENTS_A_DAY) < FRAUD_RATE
    signal = np.where(is_degraded & (channel == "app"), 1.05, 1.85)
    logit = 1.3 * (random.normal(size=PAYMENTS_A_DAY) + is_fraud * signal) - 2.2
    return {
        "time": np.datetime64(day, "s") + random.integers(86_400, size=PAYMENTS_A_DAY),
        "score": (1 / (1 + np.exp(-logit))).round(4),
        "label": is_fraud,
        "channel": channel,
    }
