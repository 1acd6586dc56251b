"""A period can be seen as it stood at any age, however its labels came."""

from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from support import assert_history_is, scored

from rocmonitor import Monitor
from rocmonitor.evaluation import rollup
from rocmonitor.ingest import label_differences
from rocmonitor.stats import NEGATIVE, POSITIVE
from rocmonitor.stats.label_changes import UNKNOWN_AGE

END = datetime(2026, 1, 2)
AGES = range(6)


def day_of_rows(count=400, rate=0.3):
    rows = scored(1, count, rate=rate, ids=True)
    return rows.assign(age=np.random.default_rng(1).integers(len(AGES), size=count))


def assert_ages_are(monitor, rows, *, starts_negative=False):
    for segment, own in (("all", rows), ("channel=app", rows[rows["channel"] == "app"])):
        counters = monitor.counters(segment=segment)
        for age in AGES:
            known = own["age"] <= age
            is_positive = known & (own["label"] == 1)
            is_negative = ~is_positive if starts_negative else known & (own["label"] == 0)
            for label, histogram, expected in (
                (POSITIVE, counters.positives, is_positive),
                (NEGATIVE, counters.negatives, is_negative),
            ):
                later = counters.changes[(counters.changes["age"] > age) & (counters.changes["label"] == label)]
                assert histogram.count - later["count"].sum() == pytest.approx(expected.sum())
                high = histogram.weight_between([0.5, np.inf])[0] - later["weight"][later["score"] >= 0.5].sum()
                assert high == pytest.approx((expected & (own["score"] >= 0.5)).sum(), abs=0.002 * len(own))


@pytest.fixture
def monitor(sqlite):
    return Monitor("m", database=sqlite, segments=["channel"], windows=[1], labels={"known_at": "reported"})


@pytest.mark.parametrize("count", [400, 30_000])
@pytest.mark.parametrize("way", ["received", "at", "replaced", "exported again"])
def test_labels_that_come_day_by_day(monitor, way, count):
    rows = day_of_rows(count)
    for age in AGES:
        now, so_far = END + timedelta(age), rows.assign(label=rows["label"].where(rows["age"] <= age))
        if way == "replaced":
            monitor.ingest(so_far.drop(columns="id"), "day", replace=True)
        elif way == "exported again":
            monitor.ingest(so_far)
        else:
            monitor.ingest(rows.drop(columns="label"))
            monitor.add_labels(rows[rows["age"] == age][["id", "label"]], at=now if way == "at" else None)
        monitor.evaluate(None if way == "at" else now)
    assert_ages_are(monitor, rows)
    monitor.prune()
    monitor.ingest({"score": [None], "channel": ["app"]}, "other", at="2026-01-01")
    monitor.retract("other")
    monitor.evaluate()
    assert_ages_are(monitor, rows)


@pytest.mark.parametrize("way", ["late labels", "outcome times", "rows", "rows with ids"])
def test_a_backfill_that_says_when_its_labels_became_known(monitor, way):
    rows = day_of_rows()
    rows["reported"] = END + pd.to_timedelta(rows["age"], "D")
    if way.startswith("rows"):
        monitor.ingest(rows if way.endswith("ids") else rows.drop(columns="id"))
    else:
        monitor.ingest(rows.drop(columns=["label", "reported"]))
        labels = rows[["id", "label", "reported"]]
        monitor.add_labels(labels if way == "late labels" else labels.rename(columns={"reported": "time"}))
    monitor.evaluate()
    assert_ages_are(monitor, rows)


@pytest.mark.parametrize("way", ["late labels", "replaced"])
def test_labels_that_are_0_until_a_chargeback(monitor, way):
    rows = day_of_rows(20_000, rate=0.02)
    for age in AGES:
        if way == "replaced":
            monitor.ingest(
                rows.assign(label=rows["label"] * (rows["age"] <= age)).drop(columns="id"), "day", replace=True
            )
        else:
            monitor.ingest(rows.assign(label=0))
            monitor.add_labels(rows[(rows["age"] == age) & (rows["label"] == 1)][["id", "label"]])
        monitor.evaluate(END + timedelta(age))
    assert_ages_are(monitor, rows, starts_negative=True)


def test_a_dated_backfill_goes_on_with_the_times_of_receipt(monitor):
    rows = day_of_rows()
    monitor.ingest(rows.drop(columns="label"))
    for age in AGES:
        now, is_backfill = END + timedelta(age), age <= 3
        monitor.add_labels(rows[rows["age"] == age][["id", "label"]], at=now if is_backfill else None)
        if age >= 3:
            monitor.evaluate(now)
    assert_ages_are(monitor, rows)


def test_a_backfill_that_does_not_say_has_unknown_ages(monitor):
    rows = day_of_rows()
    monitor.ingest(rows.drop(columns="label"))
    monitor.add_labels(rows[["id", "label"]])
    monitor.evaluate()
    assert set(monitor.counters().changes["age"]) == {UNKNOWN_AGE}


def test_a_few_labels_change_a_large_period_without_counting_it_again(database, monkeypatch):
    rows = scored(2, label_differences.FEWEST_ROWS + 4000, rate=0.02, ids=True)
    monitor = Monitor("m", database=database, segments=["channel"], windows=[1], threshold=0.6)
    monitor.ingest(pd.concat([rows, rows[:50]]).drop(columns="label"))
    monitor.evaluate()
    monkeypatch.setattr(rollup.Recount, "_rebuild", lambda *_: pytest.fail("the period was counted again"))
    labelled = rows[(rows["label"] == 1) | (rows.index % 40 == 0)]
    first, second = labelled[::2], labelled[1::2]
    for labels in (first.assign(label=1 - first["label"]), second[["id", "label"]], first[["id", "label"]]):
        monitor.add_labels(labels)
        monitor.evaluate()
    expected = rows.assign(label=labelled["label"])
    assert_history_is(monitor.history(), expected)
    assert_history_is(monitor.history(segment="channel=web"), expected[expected["channel"] == "web"])
    assert monitor.history()["tp"].sum() == ((labelled["label"] == 1) & (labelled["score"] >= 0.6)).sum()
