"""Simulated scores for the tests of alerts.

A sound monitor opens a false incident now and then, so a test of behaviour would fail on some seeds. Its samples are
therefore spread evenly over their distribution. Tests of rates draw `independent` rows, and count over many years.
Set ROCMONITOR_TEST_SEED to try other draws.
"""

import math
import os
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
from scipy.special import ndtri

from rocmonitor.alerts.account import Account, Habits, Stage
from rocmonitor.alerts.baseline import Baseline, summaries_of
from rocmonitor.alerts.judge import History, find_incidents
from rocmonitor.alerts.reference import AUTOMATIC, BATCHES, FIRST_ERA, PeriodCounts, choose_reference
from rocmonitor.alerts.summaries import SUMMARY, Series
from rocmonitor.config import ALL, MonitorConfig
from rocmonitor.stats import NEGATIVE, POSITIVE, UNLABELLED, Counters

START = datetime(2026, 1, 5, tzinfo=UTC)  # a Monday


def day(number):
    return START + timedelta(days=number)


def generator(number=0):
    return np.random.default_rng([int(os.environ.get("ROCMONITOR_TEST_SEED", 0)), number])


def evenly(rng, count):
    """Rising normal scores, one from each of `count` equally likely intervals."""
    return ndtri((np.arange(count) + rng.random(count)) / count)


def spread(rng, count):
    """Uniform numbers of which every run is evenly spread, so that they say nothing of the order of the rows."""
    return (rng.random() + np.arange(count) * (5**0.5 - 1) / 2) % 1


def draw(rng, auc=0.85, positives=100, negatives=400, shift=0.0, independent=False):
    labels = np.repeat([1, 0], [positives, negatives])
    noise = rng.normal(size=len(labels)) if independent else np.append(evenly(rng, positives), evenly(rng, negatives))
    return labels, noise + labels * math.sqrt(2) * ndtri(auc) + shift


def frame(rng, days, **shape):
    """Rows for each of these day numbers."""
    parts = []
    for number in days:
        labels, scores = draw(rng, **shape)
        parts.append(pd.DataFrame({"score": scores, "label": labels, "time": day(number) + timedelta(hours=12)}))
    return pd.concat(parts, ignore_index=True)


def counted(rng, count, unlabelled_above=math.inf, weight=None, pinned=(), **shape):
    """The counters of so many periods."""
    periods = []
    for _ in range(count):
        labels, scores = draw(rng, **shape)
        codes = np.where(scores > unlabelled_above, UNLABELLED, np.where(labels, POSITIVE, NEGATIVE)).astype(np.int8)
        periods.append(Counters.from_rows(scores, codes, weight and weight(len(scores)), pinned))
    return periods


def judged(periods, reference=None, **keys):
    """Each rule's incidents over these periods, numbered from 0, with no database. None is a period with no rows."""
    config = MonitorConfig(**keys)
    periods, source = (
        {at: Account(of, at, Stage.SETTLED, config, Habits()) for at, of in enumerate(each) if of}
        for each in (periods, reference or periods)
    )
    counts = [PeriodCounts.of(number, account.stored, True) for number, account in source.items()]
    baselines = {}
    if chosen := choose_reference(counts, BATCHES if reference else AUTOMATIC, config):
        learnt = Baseline.learn(chosen, [source[number] for number in chosen.periods], config)
        baselines[ALL] = Baseline.from_bytes(learnt.to_bytes(), chosen, config)
    summaries = b"".join(summaries_of(list(periods.values()), baselines.get(ALL), config).values())
    series = Series(np.array(list(periods)), np.ones(len(periods), bool), np.frombuffer(summaries, SUMMARY))
    history = History(config, [FIRST_ERA], {FIRST_ERA.start: baselines}, {ALL: series})
    return {rule: incidents for (_, rule), incidents in find_incidents(history, {}, 0, lambda era: None).items()}
