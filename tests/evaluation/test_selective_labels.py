"""Rows past a cut-off get no label: like is compared with like, and no failure is hidden."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from support.alert_streams import day, draw, frame

from rocmonitor import Monitor

BLOCKED = 2.2
PAYMENTS = {"auc": 0.94, "positives": 60, "negatives": 1500}
CHARGEBACKS = {"wait": "5d", "missing": "negative"}


def charged_back(rows, blocked_from=0, cutoff=BLOCKED):
    """Only the frauds that were let through get a label."""
    is_blocked = (rows["score"] >= cutoff) & (rows["time"] >= day(blocked_from))
    return rows.assign(label=rows["label"].where((rows["label"] == 1) & ~is_blocked))


@pytest.mark.parametrize("threshold", [560, None])
def test_a_scorecard_is_judged_on_the_accepted_range(rng, sqlite, threshold):
    def applicants(count):
        labels, risks = draw(rng, auc=0.8, positives=count // 10, negatives=count)
        return pd.DataFrame({"score": np.round(600 - 40 * risks), "label": labels})

    monitor = Monitor("m", database=sqlite, period="month", higher_is="negative", threshold=threshold)
    development = applicants(20_000)
    monitor.ingest(development, reference=True, at="2024-01-01")
    rows = pd.concat([applicants(5000).assign(time=f"2025-{month:02}-15") for month in range(1, 13)])
    monitor.ingest(rows.assign(label=rows["label"].where(rows["score"] > 560)))
    assert not monitor.evaluate("2026-01-02").events

    status, history = monitor.status("2026-01-02"), monitor.history()
    accepted = development[development["score"] > 560]
    assert status.state == "healthy"
    assert "Scores at or under 56" in status.reason
    assert status.reference_auc == pytest.approx(roc_auc_score(accepted["label"], -accepted["score"]), abs=1e-3)
    assert history["note"].str.contains("get no label").all()
    assert history["estimated_auc"].mean() == pytest.approx(history["auc"].mean(), abs=0.015)
    assert history["psi"].max() < 0.02
    if threshold:
        assert history[["tp", "tpr", "fpr", "ppv"]].isna().all(axis=None)
        assert history["flag_rate"].mean() == pytest.approx((rows["score"] <= 560).mean())


def test_blocked_payments_stay_unlabelled_and_a_blocked_attack_is_no_drop(rng, sqlite):
    attack = frame(rng, range(50, 60), positives=60, negatives=0).assign(
        score=lambda rows: rows["score"].abs() + BLOCKED
    )
    rows = pd.concat([frame(rng, range(60), **PAYMENTS), attack])
    monitor = Monitor("m", database=sqlite, threshold=BLOCKED, labels=CHARGEBACKS)
    monitor.ingest(charged_back(rows))
    monitor.evaluate(day(65))
    assert set(monitor.alerts()["rule"]) <= {"flag_rate"}
    assert monitor.history()["unlabelled"].sum() == (rows["score"] >= BLOCKED).sum()
    passed = rows[rows["score"] < BLOCKED]
    assert monitor.roc().auc == pytest.approx(roc_auc_score(passed["label"], passed["score"]), abs=1e-3)


def test_a_fall_inside_the_labelled_range_is_told(rng, sqlite):
    rows = pd.concat([frame(rng, range(40), **PAYMENTS), frame(rng, range(40, 45), **PAYMENTS | {"auc": 0.8})])
    monitor = Monitor("m", database=sqlite, labels=CHARGEBACKS)
    monitor.ingest(charged_back(rows))
    assert "auc_drop" in [event.rule for event in monitor.evaluate(day(50)).events]


@pytest.mark.parametrize("way_out", ["accept", "dated threshold"])
def test_labels_that_stop_are_an_incident_until_someone_says_why(rng, sqlite, way_out):
    monitor = Monitor("m", database=sqlite, labels=CHARGEBACKS)
    monitor.ingest(charged_back(frame(rng, range(80), **PAYMENTS), blocked_from=40))
    events = monitor.evaluate(day(85)).events
    assert events[0].rule == "labels_stopped"
    assert "blocked" in events[0].text
    assert "model has broken" in events[0].text
    assert monitor.history()["unlabelled"].sum() == 0
    if way_out == "accept":
        monitor.accept(day(40))
    else:
        monitor = Monitor("m", database=sqlite, threshold={day(0).date(): 9.0, day(40).date(): BLOCKED})
    monitor.evaluate(day(85))
    assert "firing" not in monitor.alerts().query("rule != 'worse_reference'")["state"].tolist()
    assert "get no label" in monitor.history()["note"].iloc[-1]


def test_a_weighted_holdout_restores_the_whole_curve(rng, sqlite):
    rows = frame(rng, range(40), **PAYMENTS)
    is_blocked, is_held_out = rows["score"] >= BLOCKED, rng.random(len(rows)) < 0.1
    weights = np.where(is_blocked, np.where(is_held_out, 10, 0), 1)
    monitor = Monitor("m", database=sqlite, weight="weight", labels=CHARGEBACKS)
    monitor.ingest(rows.assign(weight=weights, label=rows["label"].where((rows["label"] == 1) & (weights > 0))))
    monitor.evaluate(day(45))
    assert monitor.history()["note"].isna().all()
    assert monitor.roc().auc == pytest.approx(0.94, abs=0.01)


@pytest.mark.parametrize("auc", [0.3, 0.5, 0.94])
def test_rare_positives_at_the_top_are_no_cutoff(rng, sqlite, auc):
    monitor = Monitor("m", database=sqlite, labels=CHARGEBACKS)
    monitor.ingest(charged_back(frame(rng, range(30), **PAYMENTS | {"auc": auc}), cutoff=np.inf))
    monitor.evaluate(day(40))
    assert monitor.history()["unlabelled"].sum() == 0


def after_a_change_of_auc(rng, database, auc):
    """The events of a monitor whose threshold is the cut-off, once its model's AUC has gone from 0.8 to `auc`."""
    sizes = {"positives": 300, "negatives": 2000}
    rows = pd.concat([frame(rng, range(40), auc=0.8, **sizes), frame(rng, range(40, 70), auc=auc, **sizes)])
    monitor = Monitor("m", database=database, threshold=BLOCKED, labels={"wait": "1d"})
    monitor.ingest(rows.assign(label=rows["label"].where(rows["score"] < BLOCKED)))
    return {event.rule: event for event in monitor.evaluate(day(71)).events}, set(monitor.alerts()["rule"])


def test_a_message_gives_no_rates_for_a_threshold_whose_rows_get_no_label(rng, sqlite):
    events, _ = after_a_change_of_auc(rng, sqlite, 0.65)
    assert "catches" not in events["auc_drop"].text
    assert not {"tpr", "fpr", "reference_tpr", "reference_fpr"} & events["auc_drop"].figures.keys()


def test_a_better_model_is_no_drift_of_a_threshold_whose_rows_get_no_label(rng, sqlite):
    _, rules = after_a_change_of_auc(rng, sqlite, 0.88)
    assert "threshold_drift" not in rules
