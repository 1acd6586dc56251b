"""What a monitor shows follows from its deliveries, their times and its settings, and not from when passes ran."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score
from support.alert_streams import day, evenly, frame, generator, spread
from support.late_labels import backfill, live, payments, reported
from support.sources import Warehouse

from rocmonitor import Monitor
from rocmonitor.config import MonitorConfig
from rocmonitor.evaluation.file_check import check
from rocmonitor.periods import DAY

CHARGEBACKS = {"wait": "30d", "missing": "negative", "known_at": "reported_at"}
FIGURES = ["row_count", "positives", "negatives", "unlabelled", "settled", "auc"]
WAYS = ("with their rows", "every label late", "only positives, late", "0 until a replacement")
DAYS, WAIT, LONGEST_DELAY = 12, 4, 3


def new_monitor(**keys):
    return Monitor("m", database="sqlite://", **{"windows": [1], **keys})


def as_known(rows, way, today):
    """The rows, with the labels that they have by the end of `today`."""
    rows = rows[rows["day"] <= today]
    has_come = rows["day"] + rows["delay"] <= today
    labels = {
        WAYS[0]: rows["label"],
        WAYS[1]: rows["label"].where(has_come),
        WAYS[2]: rows["label"].where(has_come & (rows["label"] == 1)),
        WAYS[3]: rows["label"] * has_come,
    }
    return rows.assign(label=labels[way])


def deliver(monitor, rows, way, today):
    known = as_known(rows, way, today)
    if way in (WAYS[0], WAYS[3]):
        for number in range(max(today - LONGEST_DELAY, 0), today + 1):
            monitor.ingest(known.loc[known["day"] == number, ["time", "score", "label"]], str(number), replace=True)
        return
    monitor.ingest(known.loc[known["day"] == today, ["id", "time", "score"]])
    if len(labels := known[known["day"] + known["delay"] == today].dropna()):
        monitor.add_labels(labels[["id", "label"]])


def settled_figures(rows, way):
    """By the documented meaning of the settings, and scikit-learn."""
    for number, own in as_known(rows, way, DAYS - 1).groupby("day"):
        if number + 1 + WAIT <= DAYS:
            labels = own["label"].fillna(0)
            yield [len(own), labels.sum(), len(own) - labels.sum(), 0, True, roc_auc_score(labels, own["score"])]


@pytest.mark.parametrize("way", WAYS)
@settings(max_examples=3, phases=[Phase.generate])
@given(st.integers(0, 10**6), st.sets(st.integers(0, 2 * DAYS - 1), min_size=1, max_size=6))
def test_the_same_deliveries_give_the_same_figures_under_any_cadence(clock, way, draw, passes):
    rows = payments(generator(draw), range(DAYS), frauds=30, rows=150, auc=0.85, median=1.5, longest=LONGEST_DELAY)
    keys = {"labels": {"wait": f"{WAIT}d", "missing": "negative" if way == WAYS[2] else "unlabelled"}}
    cadences = {new_monitor(**keys): each for each in ((), range(1, 2 * DAYS, 2), passes)}
    for today in range(DAYS):
        for monitor, cadence in cadences.items():
            clock.now = day(today + 0.9)
            deliver(monitor, rows, way, today)
            for step, clock.now in enumerate((day(today + 0.95), day(today + 1)), start=2 * today):
                if step in cadence:
                    monitor.evaluate()
    clock.now = day(DAYS)
    for monitor in cadences:
        monitor.evaluate()
    once, *others = cadences
    history, expected = once.history(), list(settled_figures(rows, way))
    assert history.loc[history["settled"], FIGURES].to_numpy(float) == pytest.approx(np.array(expected), abs=1e-6)
    for other in others:
        pd.testing.assert_frame_equal(other.history(), history)
        pd.testing.assert_frame_equal(other.vintages(), once.vintages())
        status = other.status()
        for name, value in vars(once.status()).items():  # sums in another order may differ in their last bit
            assert getattr(status, name) == (pytest.approx(value, rel=1e-12) if type(value) is float else value)
    file = as_known(rows, way, DAYS - 1)[["time", "score", "label"]]
    checked = pd.DataFrame(check(file, MonitorConfig(**keys), clock.now).history("m"))[FIGURES].astype(float)
    pd.testing.assert_frame_equal(checked[history["settled"]], history.loc[history["settled"], FIGURES].astype(float))
    assert checked["settled"].tolist() == history["settled"].tolist()


def test_labels_that_are_0_until_a_replacement_never_give_a_young_auc_even_under_one_pass(clock, rng):
    rows, monitor = payments(rng, range(45), rows=300, median=2, longest=LONGEST_DELAY), new_monitor()
    for today in range(45):
        clock.now = day(today + 0.9)
        deliver(monitor, rows, WAYS[3], today)
    clock.now = day(45)
    assert not monitor.evaluate().events
    stated = monitor.history()["auc"].dropna()
    assert 0 < len(stated) < 45
    assert stated.to_numpy() == pytest.approx(0.94, abs=0.01)


def test_labels_that_come_after_a_cut_off_is_lifted_are_used(rng):
    rows = frame(rng, range(80))
    rows["label"] = rows["label"].where((rows["score"] < 1.5) | (rows["time"] > day(40)))
    monitor, last = new_monitor(), rows[rows["time"] > day(79)]
    monitor.ingest(rows)
    monitor.evaluate(day(120))
    checked = check(rows, MonitorConfig(), day(120)).history("m")
    expected = pytest.approx(roc_auc_score(last["label"], last["score"]), abs=1e-4)
    assert (monitor.history()["auc"].iloc[-1], checked[-1]["auc"]) == (expected, expected)


def test_a_fallback_score_at_the_top_costs_no_positive(rng):
    rows = payments(rng, range(40), frauds=30, rows=1500)
    rows["score"] = np.where(spread(rng, len(rows)) < 0.03, 10.0, rows["score"])
    monitor = new_monitor(labels={"wait": "1d", "missing": "negative"})
    monitor.ingest(rows[["time", "score"]].assign(label=rows["label"].where(rows["label"] == 1)))
    monitor.evaluate(day(41))
    assert monitor.history()["positives"].sum() == rows["label"].sum()
    assert monitor.roc().auc == pytest.approx(roc_auc_score(rows["label"], rows["score"]), abs=1e-4)


def test_labels_that_are_retracted_and_sent_again_leave_no_trace(rng):
    rows, monitor = frame(rng, range(35)).rename_axis("id").reset_index(), new_monitor(labels={"wait": "10d"})
    monitor.ingest(rows.drop(columns="label"))
    histories = []
    for _ in range(2):
        monitor.add_labels(rows[["id", "label"]], batch="outcomes")
        monitor.evaluate(day(35))
        histories.append(monitor.history())
        monitor.retract("outcomes")
        monitor.evaluate(day(35))
    assert histories[0]["auc"].notna().all()
    pd.testing.assert_frame_equal(*histories)


def test_a_row_that_is_deleted_from_a_source_leaves_the_other_labels_their_ages(clock, rng, new_database):
    rows, warehouse = payments(rng, [0], rows=300, median=3, longest=5), Warehouse(new_database("sqlite"))
    monitor = new_monitor(source={"url": warehouse.url, "table": "scores"}, labels={"wait": "20d"})
    for today in range(8):
        known = as_known(rows, WAYS[1], today)[["time", "score", "label"]]
        warehouse.put(known.assign(time=day(0.5).replace(tzinfo=None))[: -1 if today == 7 else None], "scores")
        clock.now = day(today + 1)
        monitor.evaluate()
    by_age = rows[rows["label"] == 1].groupby("delay").size().cumsum()
    assert monitor.vintages().set_index("age")["positives"][by_age.index].tolist() == by_age.tolist()


def test_a_dead_feed_of_chargebacks_is_told_within_a_week_and_never_blamed_on_the_model(rng):
    rows, monitor = payments(rng, range(105), rows=600), new_monitor(labels=CHARGEBACKS)
    backfill(monitor, rows, 54)
    assert not live(monitor, rows, range(55, 62))
    told = {}
    for today in [*range(62, 70), *range(70, 105, 5)]:
        monitor.ingest(rows.loc[rows["day"].between(today, today + 4 * (today >= 70)), ["id", "time", "score"]])
        told |= {event.text: today for event in monitor.evaluate(day(today + 1 + 4 * (today >= 70))).events}
    ((text, today),) = told.items()
    assert text.startswith("Labels have stopped: the last came on 2026-03-07")
    assert today < 62 + 7
    assert monitor.alerts()["rule"].tolist() == ["no_data"]
    monitor.add_labels(reported(rows, 104)[["id", "label", "reported_at"]])
    assert [event.state for event in monitor.evaluate(day(105)).events] == ["resolved"]


def test_five_days_of_empty_scores_alert_a_weekly_monitor(rng):
    monitor, rows = new_monitor(period="week"), frame(rng, range(103), positives=20, negatives=80)
    monitor.ingest(rows.assign(score=rows["score"].where(rows["time"] < day(98))))
    assert [event.rule for event in monitor.evaluate(day(103)).events] == ["missing_scores"]


def test_a_monitor_that_has_had_no_label_in_100_days_says_that_it_cannot_tell(rng):
    monitor = new_monitor()
    monitor.ingest(frame(rng, range(100)).drop(columns="label"))
    monitor.evaluate(day(100))
    status = monitor.status(day(100))
    assert status.state == "no_data"
    assert "no telling how well the model ranks" in status.reason


@pytest.mark.parametrize("days", [4, 10, 20])
def test_after_a_feature_sticks_the_current_auc_holds_the_truth_or_is_not_given(rng, days):
    rows = payments(rng, range(80 + days))
    is_broken = rows["day"] >= 80
    rows.loc[is_broken, "score"] = 1.5 + 0.5 * rng.normal(1.1 * rows.loc[is_broken, "label"])
    rows["delay"] = np.where(rows["score"] > 2, 0, 5 + 20 * spread(rng, len(rows))).astype(int)
    monitor = new_monitor(labels=CHARGEBACKS)
    events = backfill(monitor, rows, 79 + days).events
    status = monitor.status(day(80 + days))
    assert all(event.figures.get("auc", 0.78) > 0.6 for event in events)
    if status.projected_auc is not None:
        own = rows[rows["time"].between(status.projected_start, status.projected_end)]
        slack = 0.02  # an interval may miss now and then, but never by much
        truth = roc_auc_score(own["label"], own["score"])
        assert status.projected_auc_low - slack < truth < status.projected_auc_high + slack


def test_where_every_label_is_late_the_current_auc_is_that_of_the_fall(rng):
    rows = pd.concat([payments(rng, range(70), auc=0.93, rows=500), payments(rng, range(70, 100), auc=0.78, rows=500)])
    rows["delay"] = (7 + 22 * spread(rng, len(rows))).astype(int)
    known, monitor = rows[rows["day"] + rows["delay"] <= 99], new_monitor(labels={"known_at": "at", "wait": "30d"})
    monitor.ingest(rows[["id", "time", "score"]])
    monitor.add_labels(known[["id", "label"]].assign(at=known["time"] + known["delay"] * DAY))
    monitor.evaluate(day(100))
    status = monitor.status(day(100))
    assert (status.state, status.current_auc) == ("firing", pytest.approx(0.78, abs=0.03))


def test_a_young_fall_that_is_larger_than_min_drop_is_told(rng):
    rows = pd.concat([payments(rng, range(70), rows=600), payments(rng, range(70, 90), rows=600, auc=0.85)])
    for min_drop, is_told in ((0.05, True), (0.15, False)):
        monitor = new_monitor(labels=CHARGEBACKS, alerts={"min_drop": min_drop})
        assert ("auc_drop" in {event.rule for event in backfill(monitor, rows, 89).events}) == is_told


def test_more_positives_at_the_same_auc_are_no_fall(rng):
    shapes = [(range(70), 300), (range(70, 100), 510)]
    rows = pd.concat([payments(rng, days, frauds=frauds, rows=2700, auc=0.72) for days, frauds in shapes])
    monitor = new_monitor(labels=CHARGEBACKS)
    backfill(monitor, rows, 99)
    assert "auc_drop" not in set(monitor.alerts()["rule"])


def test_while_labels_are_young_status_says_what_is_known_and_when_there_will_be_an_answer(rng):
    rows, monitor = payments(rng, range(28), rows=500), new_monitor(labels=CHARGEBACKS)
    backfill(monitor, rows, 27)
    reason = monitor.status(day(28)).reason
    assert f"{(reported(rows, 27)['label'] == 1).sum():,} positives" in reason
    assert "2026-0" in reason


def with_decisions(rng, days):
    """Rows of which some are blocked, whatever their score. Only frauds that were let through get a label."""
    rows = frame(rng, days).rename_axis("id").reset_index()
    is_blocked = spread(rng, len(rows)) < np.where(rows["score"] > 2, 0.8, 0.1)
    return rows.assign(decision=np.where(is_blocked, "Block", "allow"))


def test_rows_that_never_get_an_outcome_are_flagged_but_are_no_negatives(database, rng):
    rows, labels = with_decisions(rng, range(3)), {"never": ["decision=block"], "missing": "negative", "wait": "1d"}
    monitor = Monitor("m", database=database, windows=[1], threshold=2.0, labels=labels)
    allowed = rows[rows["decision"] == "allow"]
    monitor.ingest(rows.drop(columns="label"))
    monitor.add_labels(allowed.loc[allowed["label"] == 1, ["id", "label"]])
    monitor.add_labels(rows.loc[rows["decision"] == "Block", ["id", "label"]][:7])  # reviewed after all
    monitor.evaluate(day(4))
    history = monitor.history()
    assert history["negatives"].sum() == (allowed["label"] == 0).sum()
    assert history["flag_rate"].mean() == pytest.approx((rows["score"] >= 2).mean())
    assert monitor.roc().auc == pytest.approx(roc_auc_score(allowed["label"], allowed["score"]), abs=1e-4)
    assert monitor.status(day(4)).barred_labels == 7


def test_rows_that_never_get_an_outcome_are_not_awaited(rng):
    rows, monitor = with_decisions(rng, range(3)), new_monitor(labels={"never": ["decision=block"]})
    monitor.ingest(rows.assign(label=rows["label"].where(rows["decision"] == "allow")))
    monitor.evaluate(day(3))
    assert monitor.history()["settled"].all()
    assert monitor.status(day(3)).awaiting_labels == 0


@pytest.mark.parametrize(("labels", "is_guessed"), [({}, True), ({"never": []}, False)])
def test_no_cut_off_is_guessed_where_never_is_given(rng, labels, is_guessed):
    scores = np.concatenate([np.append(evenly(rng, 100) + 1.5, evenly(rng, 900)) for _ in range(40)])
    is_fraud = (np.arange(40_000) % 1000 < 100) & (scores < 2)
    monitor = new_monitor(labels={"missing": "negative", "wait": "1d", **labels})
    times = pd.Timestamp(day(0.5)) + pd.to_timedelta(np.arange(40).repeat(1000), "D")
    monitor.ingest({"time": times, "score": scores, "label": np.where(is_fraud, 1, np.nan)})
    monitor.evaluate(day(41))
    assert ("get no label" in monitor.status(day(41)).reason) == is_guessed
