"""One fault is told once, in the user's words."""

import numpy as np
import pandas as pd
from support.alert_streams import day, frame

from rocmonitor import Monitor


def in_words(rows):
    return rows.assign(label=np.where(rows["label"], "fraud", "ok"))


def test_a_fall_says_what_the_threshold_catches_and_not_where_the_best_one_lies(rng):
    monitor = Monitor("m", database="sqlite://", positive="fraud", negative="ok", threshold=1.0)
    before, after = frame(rng, range(30)), frame(rng, [30], auc=0.6, positives=200, negatives=800)
    monitor.ingest(in_words(pd.concat([before, after])))
    text = monitor.evaluate(day(31)).events[0].text
    usual, now = ((rows.query("label == 1")["score"] >= 1).mean() for rows in (before, after))
    assert "200 “fraud” rows" in text
    assert f"The threshold 1 now catches {now:.0%} of “fraud” rows ({usual:.0%} is usual) and flags" in text
    assert "best threshold" not in text


def test_rules_that_the_same_fault_sets_off_later_are_recorded_but_not_told(rng, hook):
    monitor = Monitor("m", database="sqlite://", threshold=1.0, notify=hook.url)
    monitor.ingest(frame(rng, range(30)))
    broken = frame(rng, range(30, 36), shift=1.2)
    monitor.ingest(broken.drop(columns="label"), "broken")
    monitor.evaluate(day(36))
    monitor.ingest(broken, "broken", replace=True)  # the labels come
    monitor.evaluate(day(37))
    assert {"flag_rate", "score_shift", "threshold_drift"} <= set(monitor.alerts()["rule"])
    (body,) = hook.bodies
    assert body["title"] == "m: flag_rate firing"
    assert ". Also firing: score_shift. Next: check" in body["text"]
    monitor.ingest(frame(rng, range(36, 50)))
    assert "threshold_drift" not in {event.rule for event in monitor.evaluate(day(50)).events}
    assert set(monitor.alerts()["state"]) == {"resolved"}


def test_a_later_break_is_told_though_an_older_incident_still_fires(rng):
    monitor = Monitor("m", database="sqlite://", threshold=0.0)
    monitor.ingest(pd.concat([frame(rng, range(30)), frame(rng, range(30, 40), auc=0.75)]))
    assert [event.rule for event in monitor.evaluate(day(40)).events] == ["auc_drop"]
    monitor.ingest(frame(rng, [40], auc=0.75, shift=-3))
    assert "flag_rate" in [event.rule for event in monitor.evaluate(day(41)).events]
