"""Any sequence of what users do, beside a model that keeps the raw rows and asks scikit-learn."""

import itertools
import os
import sys
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule, run_state_machine_as_test
from sklearn.metrics import roc_auc_score

from rocmonitor import Monitor
from rocmonitor.errors import InputError
from rocmonitor.queries.snapshot import read_monitor
from rocmonitor.queries.tables import read_history

EXAMPLES = int(os.environ.get("ROCMONITOR_MODEL_EXAMPLES", "6"))
FIRST_DAY, DAYS = datetime(2025, 3, 1), 4


class Row(NamedTuple):
    id: str | None
    time: datetime
    score: float
    label: int | None
    channel: str

    @property
    def day(self):
        return self.time.replace(hour=0)


class Label(NamedTuple):
    id: str
    time: datetime | None
    label: int


# Few ids, times and scores, so that repeats, ties and ambiguous labels are common.
IDS, OUTCOMES, NAMES = st.sampled_from("abcdefgh"), st.integers(0, 1), st.sampled_from(["x", "y", "z"])
TIMES = st.sampled_from([FIRST_DAY + timedelta(hours=6 + 12 * half) for half in range(2 * DAYS)])
SCORES, CHANNELS = st.sampled_from([-1.0, 0.25, 0.5, 0.75]), st.sampled_from(["app", "web"])
ROWS = st.lists(st.builds(Row, IDS | st.none(), TIMES, SCORES, OUTCOMES | st.none(), CHANNELS), min_size=3, max_size=14)
SETTINGS = st.fixed_dictionaries(
    {
        "windows": st.sampled_from([[1], [2], [3]]),
        "threshold": st.sampled_from([None, 0.25, 0.6]),
        "higher_is": st.sampled_from(["positive", "negative"]),
        "labels": st.fixed_dictionaries(
            {"wait": st.sampled_from(["1d", "3d"]), "missing": st.sampled_from(["unlabelled", "negative"])}
        ),
    }
)


@dataclass(eq=False)
class Batch:
    name: str
    given: list[str]
    rows: list[Row]


class Model:
    def __init__(self):
        self.batches, self.labels = [], []  # in order of arrival

    def named(self, name):
        return [batch for batch in self.batches if batch.name == name]

    def scorings(self):
        """Each once, with its latest label, and the batch whose copy counts."""
        found = {}
        for batch, row in ((each, row) for each in self.batches for row in each.rows if row.id):
            key = row.id, row.time, row.score
            if row.label is not None or key not in found or found[key][0].label is None:
                found[key] = row, batch
        for late in self.labels:
            fits = [key for key in found if key[0] == late.id and late.time in (None, key[1])]
            if len(fits) == 1:
                row, batch = found[fits[0]]
                found[fits[0]] = row._replace(label=late.label), batch
        return list(found.values())

    def rows(self):
        plain = [row for batch in self.batches for row in batch.rows if not row.id]
        return plain + [row for row, _ in self.scorings()]

    def prune(self, before):
        """Old rows stay as they counted, without their ids. The labels that lay with them go."""
        scorings = self.scorings()
        days = {row.day for row, _ in scorings if row.day < before}

        def is_spent(late):
            own = {late.time.replace(hour=0)} if late.time else {row.day for row, _ in scorings if row.id == late.id}
            return bool(own & days)

        self.labels = [late for late in self.labels if not is_spent(late)]
        for batch in self.batches:
            batch.rows = [row for row in batch.rows if not row.id or row.day not in days]
            batch.rows += [row._replace(id=None) for row, of in scorings if of is batch and row.day in days]

    def settled_days(self, now, wait):
        rows = self.rows()
        waiting = {row.day for row in rows if row.label is None}
        return {row.day for row in rows if row.day + timedelta(1) + wait * (row.day in waiting) <= now}


class Machine(RuleBasedStateMachine):
    def __init__(self, url, name):
        super().__init__()
        self.url, self.name, self.model, self.now = url, name, Model(), FIRST_DAY + timedelta(days=2)
        self.has_pruned = False
        self.change_settings({})

    @rule(keys=SETTINGS)
    def change_settings(self, keys):
        self.monitor = Monitor(self.name, database=self.url, **{"segments": ["channel"], "windows": [2], **keys})

    @rule(name=NAMES, rows=ROWS, replace=st.booleans(), retry=st.booleans())
    def ingest(self, name, rows, replace, retry):
        same_name, given = self.model.named(name), sorted(map(repr, rows))
        is_retry = given in [batch.given for batch in same_name[-1 if replace else 0 :]]
        add = partial(self.monitor.ingest, pd.DataFrame(rows), name, replace=replace, append=not replace)
        try:
            assert (add().outcome == "unchanged") == is_retry
        except InputError as error:
            assert self.has_pruned
            assert "were dropped" in str(error)
            return
        if retry:
            assert add().outcome == "unchanged"
        if not is_retry:
            if replace and same_name:
                self.model.batches.remove(same_name[-1])
            self.model.batches.append(Batch(name, given, rows))

    @rule(name=NAMES)
    def retract(self, name):
        if same_name := self.model.named(name):
            self.monitor.retract(name)
            self.model.batches.remove(same_name[-1])
        else:
            with pytest.raises(InputError):
                self.monitor.retract(name)

    @rule(data=st.data(), timed=st.booleans())
    def add_labels(self, data, timed):
        scorings = [(row.id, row.time) for row, _ in self.model.scorings()]
        targets = st.tuples(IDS, TIMES) | st.sampled_from(scorings) if scorings else st.tuples(IDS, TIMES)
        drawn = data.draw(st.lists(st.tuples(targets, OUTCOMES), min_size=1, max_size=6))
        labels = [Label(id, time if timed else None, label) for (id, time), label in drawn]
        self.monitor.add_labels(pd.DataFrame(labels).dropna(axis="columns"))
        self.model.labels += labels

    @precondition(lambda self: self.model.batches)
    @rule(days=st.integers(1, DAYS))
    def prune(self, days):
        self.now = max(self.now, FIRST_DAY + timedelta(days=60))  # by the real clock, which it uses, all is settled
        self.monitor.prune(FIRST_DAY + timedelta(days))
        self.model.prune(FIRST_DAY + timedelta(days))
        self.has_pruned = True

    @rule(hours=st.sampled_from([0, 12, 48]))
    def evaluate(self, hours):
        self.now += timedelta(hours=hours)
        self.monitor.evaluate(self.now)
        config = self.monitor.config
        settled = self.model.settled_days(self.now, config.labels.wait)
        rows = [
            row._replace(label=0)
            if row.label is None and row.day in settled and config.labels.missing_is_negative
            else row
            for row in self.model.rows()
        ]
        for segment in self.monitor.segments():
            own = [row for row in rows if segment in ("all", f"channel={row.channel}")]
            for window in config.window_sizes:
                with read_monitor(self.monitor.deployment, self.monitor.name) as snapshot:
                    stated = read_history(snapshot, window, segment)
                days = [line["period_start"].replace(tzinfo=None) for line in stated]
                assert days == sorted({row.day for row in own})
                for day, line in zip(days, stated, strict=True):
                    pooled = [row for row in own if day - timedelta(window) < row.day <= day]
                    expected = _figures(pooled, config) | {"settled": {row.day for row in pooled} <= settled}
                    assert {name: line[name] for name in expected} == pytest.approx(expected, abs=1e-12)
        assert {"all", *(f"channel={row.channel}" for row in rows)} <= set(self.monitor.segments())

    def teardown(self):
        if sys.exception() is None:
            self.evaluate(0)


def _figures(rows, config):
    sign = 1 if config.higher_is == "positive" else -1
    labels, scores = np.array([(row.label, sign * row.score) for row in rows if row.label is not None]).reshape(-1, 2).T
    positives, negatives = int(labels.sum()), int((1 - labels).sum())
    figures = {
        "row_count": len(rows),
        "positives": positives,
        "negatives": negatives,
        "unlabelled": len(rows) - len(labels),
        "auc": roc_auc_score(labels, scores) if positives and negatives else None,
    }
    if config.threshold is not None:
        flagged = labels[scores >= sign * config.threshold]
        figures |= {"tp": flagged.sum(), "fp": (1 - flagged).sum()}
    return figures


def test_the_history_is_that_of_the_raw_rows_whatever_happened_before(database):
    names = (f"m{number}" for number in itertools.count())
    without_shrinking = settings(
        max_examples=EXAMPLES, stateful_step_count=25, phases=[Phase.generate]
    )  # it takes minutes
    run_state_machine_as_test(lambda: Machine(database, next(names)), settings=without_shrinking)
