"""What is an alert and what a notice, and what people hear as a trouble starts, changes and ends."""

import numpy as np
import pandas as pd
import pytest
from support.alert_streams import counted, day, frame, judged
from support.late_labels import payments, reported

from rocmonitor import Monitor


def monitor_with(rows, **keys):
    monitor = Monitor("m", database="sqlite://", windows=[1], **keys)
    monitor.ingest(rows)
    return monitor


def then(monitor, rows):
    """Add these days, and return the events of the pass that follows them."""
    monitor.ingest(rows)
    return monitor.evaluate(day((rows["time"].max() - day(0)).days + 1)).events


@pytest.mark.parametrize("tell", [[], ["score_shift"]])
def test_scores_that_move_while_the_ranking_holds_are_a_notice_which_is_sent_only_if_asked_for(rng, tell):
    monitor = monitor_with(frame(rng, range(35)), alerts={"tell": tell})
    events = then(monitor, frame(rng, range(35, 37), shift=1))
    assert [(event.rule, event.level) for event in events] == [(rule, "notice") for rule in tell]
    status = monitor.status(day(37))
    assert (status.state, status.firing) == ("healthy", 0)
    assert status.notices == len(monitor.alerts()) > 0


def test_the_same_move_is_an_alert_while_no_label_can_say_whether_the_ranking_holds(rng):
    monitor = monitor_with(frame(rng, range(35)))
    events = then(monitor, frame(rng, range(35, 37), shift=1).drop(columns="label"))
    assert {event.level for event in events} == {"alert"}
    assert len({event.trouble for event in events}) == 1
    assert monitor.status(day(37)).state == "firing"


def replayed_with_chargebacks(rows):
    labels = {"wait": "60d", "missing": "negative", "known_at": "reported_at"}
    monitor = Monitor("m", database="sqlite://", labels=labels)
    return monitor.replay(rows[["id", "time", "score"]], reported(rows, 999)[["id", "label", "reported_at"]])


@pytest.mark.parametrize(("delay", "is_told"), [(1, False), (55, True)])
def test_a_drift_of_the_scores_is_no_alert_if_young_labels_show_that_the_ranking_holds(rng, delay, is_told):
    rows = payments(rng, range(95), frauds=20, rows=1000).assign(delay=delay)
    drifted = rows.assign(score=rows["score"] - 0.02 * np.maximum(rows["day"] - 35, 0))
    assert replayed_with_chargebacks(drifted)["rule"].isin(["score_shift", "flag_rate"]).any() == is_told


def test_a_model_that_was_at_chance_and_falls_under_it_is_not_told_every_day(rng):
    before = payments(rng, range(40), frauds=30, rows=500, auc=0.49, median=4)
    after = payments(rng, range(40, 60), frauds=30, rows=500, auc=0.3, median=4)
    assert 1 <= (replayed_with_chargebacks(pd.concat([before, after]))["rule"] == "auc_drop").sum() <= 3


@pytest.mark.parametrize(("shift", "level"), [(0.7, "notice"), (-10, "alert")])
def test_in_a_segment_the_flag_rate_is_an_alert_only_if_its_flags_vanish(rng, shift, level):
    def days(numbers, shift=0.0):
        small = frame(rng, numbers, positives=40, negatives=360, shift=shift).assign(shop="small")
        return pd.concat([frame(rng, numbers, positives=400, negatives=3600).assign(shop="large"), small])

    monitor = monitor_with(days(range(35)), threshold=1.5, segments=["shop"])
    then(monitor, days(range(35, 38), shift))
    found = monitor.alerts().query("rule == 'flag_rate'")
    assert found[["segment", "level"]].to_numpy().tolist() == [["shop=small", level]]


def test_the_end_gives_todays_figure_and_how_long_it_lasted_and_a_relapse_is_the_same_trouble(rng):
    monitor = monitor_with(frame(rng, range(35)))
    (start,) = then(monitor, frame(rng, range(35, 38), auc=0.7))
    (end,) = then(monitor, frame(rng, range(38, 44)))
    assert end.text.startswith("back to normal after 6 days. The AUC was 0.85")
    (relapse,) = then(monitor, frame(rng, range(44, 46), auc=0.7))
    assert relapse.text.startswith("It is back. AUC fell to 0.70")
    assert start.trouble == end.trouble == relapse.trouble
    then(monitor, frame(rng, range(46, 52)))
    then(monitor, frame(rng, range(52, 80)))
    (another,) = then(monitor, frame(rng, range(80, 82), auc=0.7))
    assert another.trouble != start.trouble


def test_rows_that_stop_during_a_fall_are_told_and_are_in_the_verdict(rng):
    monitor = monitor_with(frame(rng, range(35)))
    then(monitor, frame(rng, range(35, 38), auc=0.7))
    assert "Rows are overdue" in monitor.status(day(42)).reason  # before any pass has told of it
    assert [event.rule for event in monitor.evaluate(day(42)).events] == ["no_data"]
    reason = monitor.status(day(42)).reason
    assert "AUC fell" in reason
    assert "Rows are overdue" in reason


@pytest.mark.parametrize(
    ("threshold", "words"), [(None, "The reference's best threshold, 0.7"), (0.7, "The threshold")]
)
def test_a_threshold_that_nobody_set_is_called_the_best_of_the_reference(rng, threshold, words):
    monitor = monitor_with(frame(rng, range(35)), threshold=threshold)
    then(monitor, frame(rng, range(35, 42), shift=1))
    assert monitor.alerts().query("rule == 'threshold_drift'")["message"].item().startswith(words)


def test_a_noisy_model_that_stays_broken_for_ten_months_is_not_called_normal(rng):
    def noisy(count, auc):
        aucs = np.clip(rng.normal(auc, 0.04, count), 0.5, 0.99)
        return [counted(rng, 1, auc=each, positives=15, negatives=150, independent=True)[0] for each in aucs]

    runs = [judged(noisy(90, 0.78) + noisy(300, 0.68)).get("auc_drop", []) for _ in range(8)]
    assert sum(bool(incidents) and incidents[-1].resolved is None for incidents in runs) == len(runs)
    assert sum((each.resolved or 0) > 90 for incidents in runs for each in incidents) <= 1


def test_a_change_of_scale_alone_opens_no_auc_drop(rng):
    monitor = monitor_with(frame(rng, range(35)))
    then(monitor, frame(rng, range(35, 70)).eval("score = 0.2 * score ** 3 + 5"))
    assert "auc_drop" not in set(monitor.alerts()["rule"])


def test_monthly_accepts_do_not_let_a_model_slide(rng):
    monitor, rules = monitor_with(frame(rng, range(31))), set()
    for month in range(1, 5):
        monitor.accept(day(31 * month))
        rows = frame(rng, range(31 * month, 31 * month + 31), auc=0.85 - 0.02 * month)
        rules |= {event.rule for event in then(monitor, rows)}
        if rules:
            break
    assert (rules, month) == ({"worse_reference"}, 2)
