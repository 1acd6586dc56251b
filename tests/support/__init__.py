"""Made-up rows, and the answers that scikit-learn gives for them."""

import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from sklearn.metrics import roc_auc_score

COMMAND = [sys.executable, "-m", "rocmonitor"]
COUNTS = ["period_start", "row_count", "positives", "negatives", "unlabelled", "unscored"]


def scored(days=3, per_day=100, *, start="2026-01-01", auc=0.85, rate=0.3, seed=0, ids=False):
    """Rows in time order, with a `channel` to segment by."""
    random, count = np.random.default_rng(seed), days * per_day
    labels = (random.random(count) < rate).astype(int)
    seconds = np.repeat(np.arange(days), per_day) * 86_400 + random.integers(86_400, size=count)
    frame = pd.DataFrame(
        {
            "time": pd.Timestamp(start) + pd.to_timedelta(np.sort(seconds), "s"),
            "score": norm.cdf(random.normal(size=count) + labels * 2**0.5 * norm.ppf(auc) - 1).round(6),
            "label": labels,
            "channel": random.choice(["app", "web"], count),
        }
    )
    return frame.assign(id=[f"{seed}-{start}-{row}" for row in range(count)]) if ids else frame


def assert_history_is(history, rows, by=None):
    """Every count is exact, and every AUC is scikit-learn's within its bounds. `by` defaults to each row's day."""
    groups = list(rows.groupby(rows["time"].dt.floor("D") if by is None else by))
    assert len(history) == len(groups)
    for stated, (_, group) in zip(history.itertuples(), groups, strict=True):
        known = group.dropna(subset="label")
        positives = int(known["label"].sum())
        expected = (len(group), positives, len(known) - positives, len(group) - len(known))
        assert (stated.row_count, stated.positives, stated.negatives, stated.unlabelled) == expected
        if 0 < positives < len(known):
            auc = roc_auc_score(known["label"].astype(int), known["score"])
            assert stated.auc_bound_low - 1e-12 <= auc <= stated.auc_bound_high + 1e-12
            assert stated.auc == pytest.approx(auc, abs=1e-4)
        else:
            assert np.isnan(stated.auc)


def run(*words, cwd, **options):
    """The real command, in a process of its own."""
    return subprocess.run([*COMMAND, *map(str, words)], cwd=cwd, capture_output=True, text=True, timeout=120, **options)


def eventually(check, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)
    return result
