"""Any sequence of what users do, beside a model that keeps the raw rows and asks scikit-learn."""

import itertools
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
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
from support.sources import Warehouse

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


@dataclass(eq=False)
class Label:
    id: str
    time: datetime | None
    label: int
    scoring: tuple | None = None  # the id, time and score of the row that it stays with
    may_join: Callable = lambda batch: True  # which batches' rows it considers

    def row(self):
        return {"id": self.id, "time": self.time, "label": self.label}


# Few ids, times and scores, so that repeats, ties and ambiguous labels are common.
IDS, OUTCOMES, NAMES = st.sampled_from("abcdefgh"), st.integers(0, 1), st.sampled_from(["x", "y", "z"])
TIMES = st.sampled_from([FIRST_DAY + timedelta(hours=6 + 12 * half) for half in range(2 * DAYS)])
SCORES, CHANNELS = st.sampled_from([-1.0, 0.25, 0.5, 0.75]), st.sampled_from(["app", "web"])
ROW = st.builds(Row, IDS | st.none(), TIMES, SCORES, OUTCOMES | st.none(), CHANNELS)
ROWS = st.lists(ROW, min_size=3, max_size=14)
TABLE_ROWS = st.lists(st.tuples(SCORES, OUTCOMES, CHANNELS), min_size=1, max_size=3)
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
    pruned: list[Row] = field(default_factory=list)  # as they counted, and shared with other batches that held them


def key_of(row):
    return row.id, row.time, row.score


class Model:
    """It joins labels after each step. Which scoring a waiting label gets depends on that, so the machine does too."""

    def __init__(self):
        self.batches, self.labels = [], []  # in order of arrival
        self.table = []  # every row that the source table ever had
        self.has_labels = False

    def named(self, name):
        return [batch for batch in self.batches if batch.name == name]

    def own_rows(self):
        """Each scoring once, with the latest label that one of its copies has."""
        found = {}
        for row in (row for batch in self.batches for row in batch.rows if row.id):
            if row.label is not None or key_of(row) not in found or found[key_of(row)].label is None:
                found[key_of(row)] = row
        return found

    def keys_in(self, is_wanted):
        return {key_of(row) for batch in self.batches if is_wanted(batch) for row in batch.rows if row.id}

    def join(self):
        for late in self.labels:
            if late.scoring is None:
                fits = [key for key in self.keys_in(late.may_join) if key[0] == late.id and late.time in (None, key[1])]
                late.scoring = fits[0] if len(fits) == 1 else None

    def change(self, removed=None, added=None):
        """A label whose row is gone follows it to a later batch, and never moves to another scoring that was there."""
        self.batches = [batch for batch in self.batches if batch is not removed]
        before = list(self.batches)
        self.batches += [added] if added else []
        for late in self.labels:
            if late.scoring and late.scoring not in self.own_rows():
                corrected = [key for key in self.keys_in(lambda batch: batch is added) if key[:2] == late.scoring[:2]]
                late.scoring = corrected[0] if len(corrected) == 1 else None
                if late.scoring is None and late.time is None:
                    late.may_join = lambda batch: batch not in before
        self.join()

    def scoring_before_outcome(self, late):
        keys = [key for key in self.own_rows() if key[0] == late.id and late.time and key[1] <= late.time]
        return keys[0] if late.scoring is None and len(keys) == 1 and keys[0][1] < late.time else None

    def scorings(self):
        own = self.own_rows()
        found = dict(own)
        for late in self.labels:
            if (key := self.scoring_before_outcome(late)) and own[key].label is None:
                found[key] = own[key]._replace(label=late.label)
        for late in self.labels:
            if late.scoring:
                found[late.scoring] = own[late.scoring]._replace(label=late.label)
        return list(found.values())

    def rows(self):
        plain = [row for batch in self.batches for row in batch.rows if not row.id]
        pruned = {id(row): row for batch in self.batches for row in batch.pruned}
        return plain + self.table + list(pruned.values()) + self.scorings()

    def prune(self, before):
        """Old rows stay as they counted, without their ids. The labels that lay with them go."""
        old = {key_of(row): row for row in self.scorings() if row.day < before}

        def is_spent(late):
            fits = [key for key in self.keys_in(late.may_join) if key[0] == late.id and late.time in (None, key[1])]
            is_ambiguous = late.scoring is None and len(fits) > 1 and any(key[0] == late.id for key in old)
            return is_ambiguous or (late.scoring or self.scoring_before_outcome(late)) in old

        self.labels = [late for late in self.labels if not is_spent(late)]
        for batch in self.batches:
            batch.pruned += [old[key] for key in old.keys() & set(map(key_of, batch.rows))]
            batch.rows = [row for row in batch.rows if key_of(row) not in old]

    def settled_days(self, now, wait, all_wait):
        rows = self.rows()
        waiting = {row.day for row in rows if row.label is None or all_wait}
        return {row.day for row in rows if row.day + timedelta(1) + wait * (row.day in waiting) <= now}


class Machine(RuleBasedStateMachine):
    def __init__(self, url, name, warehouse):
        super().__init__()
        self.url, self.name, self.model, self.now = url, name, Model(), FIRST_DAY + timedelta(days=2)
        self.has_pruned, self.warehouse, self.purged = False, warehouse, 0
        self.warehouse.put(pd.DataFrame(columns=Row._fields[1:]), name)
        self.changes = 0
        self.change_settings({})

    @rule(keys=SETTINGS)
    def change_settings(self, keys):
        self.has_set_the_wait = "labels" in keys
        source = {"url": self.warehouse.url, "table": self.name}
        keys = {"segments": ["channel"], "windows": [2], "source": source, **keys}
        self.monitor = Monitor(self.name, database=self.url, **keys)
        self.monitor.evaluate(self.now)

    def after_a_change(self):
        self.changes += 1
        if self.changes == 3 and not self.has_set_the_wait:  # from now on, labels could be seen to flip
            self.change_settings({"labels": {"wait": "3d"}})
        counters = Monitor(self.name, database=self.url).counters()
        assert counters.positives.count == sum(row.label == 1 for row in self.model.rows())
        if self.model.labels:
            self.monitor.evaluate(self.now)

    @rule(name=NAMES, rows=ROWS, replace=st.booleans(), retry=st.booleans())
    def ingest(self, name, rows, replace, retry):
        same_name, given = self.model.named(name), sorted(map(repr, rows))
        is_retry = given in [batch.given for batch in same_name[-1 if replace else 0 :]]
        replaced = same_name[-1] if replace and same_name and not is_retry else None
        labelled = {(key_of(row), row.label) for row in rows if row.id and row.label is not None}
        add = partial(self.monitor.ingest, pd.DataFrame(rows), name, replace=replace, append=not replace)
        if len(labelled) > len(dict(labelled)):
            with pytest.raises(InputError, match="different labels"):
                add()
            return
        try:
            assert (add().outcome == "unchanged") == is_retry
        except InputError as error:
            assert self.has_pruned
            assert "were dropped" in str(error) or (self.model.has_labels and "were pruned" in str(error))
            return
        if retry:
            assert add().outcome == "unchanged"
        if not is_retry:
            self.model.change(replaced, Batch(name, given, rows))
        self.after_a_change()

    @precondition(lambda self: self.model.scorings())
    @rule(data=st.data(), name=NAMES, time=TIMES, score=SCORES)
    def score_ids_again(self, data, name, time, score):
        ids = data.draw(st.sets(st.sampled_from(sorted({row.id for row in self.model.scorings()})), min_size=1))
        self.ingest(name, [Row(each, time, score, None, "app") for each in sorted(ids)], replace=False, retry=False)

    @precondition(lambda self: any(batch.pruned for batch in self.model.batches))
    @rule(rows=ROWS)
    def replace_a_pruned_batch(self, rows):
        name = next(batch.name for batch in self.model.batches if batch.pruned)
        self.ingest(name, [row._replace(id=None) for row in rows], replace=True, retry=False)

    @rule(name=NAMES)
    def retract(self, name):
        if same_name := self.model.named(name):
            self.monitor.retract(name)
            self.model.change(removed=same_name[-1])
            self.after_a_change()
        else:
            with pytest.raises(InputError):
                self.monitor.retract(name)

    @rule(new=TABLE_ROWS, purged=st.integers(0, 4))
    def add_to_the_table_and_purge_it(self, new, purged):
        table = self.model.table
        self.purged = min(self.purged + purged, len(table))
        for score, label, channel in new:
            table.append(Row(None, FIRST_DAY + timedelta(hours=len(table) * 5), score, label, channel))
        self.now = max(self.now, table[-1].time)
        self.warehouse.put(pd.DataFrame(table[self.purged :]).drop(columns="id"), self.name)
        self.evaluate(0)

    @rule(data=st.data(), timed=st.booleans())
    def add_labels(self, data, timed):
        scorings = [(row.id, row.time) for row in self.model.scorings()]
        targets = st.tuples(IDS, TIMES) | st.sampled_from(scorings) if scorings else st.tuples(IDS, TIMES)
        drawn = data.draw(st.lists(st.tuples(targets, OUTCOMES), min_size=1, max_size=6))
        labels = [Label(id, time if timed else None, label) for (id, time), label in drawn]
        self.monitor.add_labels(pd.DataFrame(map(Label.row, labels)).dropna(axis="columns"))
        self.model.labels += labels
        self.model.has_labels = True
        self.model.join()
        self.after_a_change()

    @precondition(lambda self: self.model.batches)
    @rule(days=st.integers(1, DAYS))
    def prune(self, days):
        self.now = max(self.now, FIRST_DAY + timedelta(days=60))  # by the real clock, which it uses, all is settled
        Monitor(self.name, database=self.url).prune(FIRST_DAY + timedelta(days))
        self.model.prune(FIRST_DAY + timedelta(days))
        self.has_pruned = True

    @rule(hours=st.sampled_from([0, 12, 48]), has_keys=st.booleans())
    def evaluate(self, hours, has_keys=True):
        self.now += timedelta(hours=hours)
        handle = self.monitor if has_keys else Monitor(self.name, database=self.url)
        assert handle.evaluate(self.now).source_errors == ()
        config = self.monitor.config
        settled = self.model.settled_days(self.now, config.labels.wait, self.has_set_the_wait)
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


def test_the_history_is_that_of_the_raw_rows_whatever_happened_before(database, new_database):
    warehouse = Warehouse(new_database("sqlite"))
    names = (f"m{number}" for number in itertools.count())
    without_shrinking = settings(
        max_examples=EXAMPLES, stateful_step_count=25, phases=[Phase.generate]
    )  # it takes minutes
    run_state_machine_as_test(lambda: Machine(database, next(names), warehouse), settings=without_shrinking)
