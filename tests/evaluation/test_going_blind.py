"""A monitor that cannot see tells someone, once and with the cause, through a real monitor and database."""

import pandas as pd
import pytest
from support.alert_streams import day, frame

from rocmonitor import Monitor

SMALL = {"positives": 20, "negatives": 180}


@pytest.fixture
def new_monitor(sqlite):
    return lambda name="fraud", **keys: Monitor(name, **{"database": sqlite, "windows": [1], **keys})


def told(monitor, number):
    return [(event.rule, event.state) for event in monitor.evaluate(day(number)).events]


def daily(monitor, rows):
    """Ingest and evaluate each day as it ends. Return each event with the number of its day."""
    found = []
    for time, part in rows.groupby("time"):
        number = (time - day(0)).days
        monitor.ingest(part)
        found += [(number, *event) for event in told(monitor, number + 1)]
    return found


def emptied(rng, rows, share):
    return rows.assign(score=rows.score.mask(rng.random(len(rows)) < share))


def with_ids(rng, days, **shape):
    rows = frame(rng, days, **SMALL | shape)
    return rows.assign(id=[f"{days[0]}-{row}" for row in range(len(rows))])


def chargebacks(rng, rows, lost=0.0):
    """The positives' labels, of which a share is written with another id."""
    labels = rows.loc[rows.label == 1, ["id", "label"]]
    return labels.assign(id=labels.id.mask(rng.random(len(labels)) < lost, "other " + labels.id))


@pytest.mark.parametrize("share", [0.6, 1.0])
def test_scores_that_go_missing_fire_at_once_and_resolve_when_they_are_back(new_monitor, rng, share):
    monitor = new_monitor()
    monitor.ingest(emptied(rng, frame(rng, range(35)), 0.01))
    assert told(monitor, 35) == []
    assert daily(monitor, emptied(rng, frame(rng, range(35, 42)), share)) == [(35, "missing_scores", "firing")]
    status = monitor.status(day(42))
    assert status.state == "firing"
    assert "of the rows had no score on 2026-02-09 (500 rows). The usual share is 1%." in status.reason
    assert daily(monitor, emptied(rng, frame(rng, range(42, 45)), 0.01)) == [(44, "missing_scores", "resolved")]


@pytest.mark.parametrize("share", [0.01, 0.3])
def test_a_steady_share_of_empty_scores_is_healthy(new_monitor, rng, share):
    monitor = new_monitor()
    monitor.ingest(emptied(rng, frame(rng, range(100)), share))
    assert told(monitor, 100) == []
    assert monitor.status(day(100)).state == "healthy"


@pytest.mark.parametrize("first_day", [0, 10])
def test_scores_that_go_missing_while_learning_become_usual_only_by_accept(new_monitor, rng, first_day):
    monitor, rows = new_monitor(), frame(rng, range(80))
    rows = pd.concat([rows[rows.time < day(first_day)], emptied(rng, rows[rows.time > day(first_day)], 0.7)])
    monitor.ingest(rows[rows.time < day(15)])
    assert told(monitor, 15) == [("missing_scores", "firing")]
    monitor.ingest(rows[rows.time.between(day(15), day(40))])
    assert told(monitor, 40) == []
    monitor.accept(day(40))
    monitor.ingest(rows[rows.time > day(40)])
    assert told(monitor, 80) == [("missing_scores", "resolved")]


def test_one_segment_that_loses_its_scores_is_named(new_monitor, rng):
    monitor, rows = new_monitor(segments=["channel"]), frame(rng, range(37))
    rows["channel"] = rng.choice(["app", "web"], len(rows), p=[0.04, 0.96])
    monitor.ingest(rows.assign(score=rows.score.mask((rows.channel == "app") & (rows.time > day(35)))))
    events = monitor.evaluate(day(37)).events
    assert [(event.rule, event.segment) for event in events] == [("missing_scores", "channel=app")]


@pytest.mark.parametrize("first_day", [10, 35])
def test_positives_that_stop_fire_once_and_resolve_when_they_are_back(new_monitor, rng, first_day):
    monitor, stop = new_monitor(), first_day + 40
    monitor.ingest(frame(rng, range(first_day), **SMALL))
    assert told(monitor, first_day) == []
    found = daily(monitor, frame(rng, range(first_day, stop), **SMALL).assign(label=0))
    assert [(rule, state) for _, rule, state in found] == [("no_positives", "firing")]
    assert found[0][0] < first_day + 8
    assert monitor.status(day(stop)).reason.startswith("0 of ")
    assert daily(monitor, frame(rng, [stop], **SMALL)) == [(stop, "no_positives", "resolved")]


def test_labels_that_were_always_0_fire(new_monitor, rng):
    monitor = new_monitor()
    monitor.ingest(frame(rng, range(40), **SMALL).assign(label=0))
    assert told(monitor, 40) == [("no_positives", "firing")]


def test_chargebacks_that_stop_are_told_once(new_monitor, rng):
    monitor = new_monitor(labels={"missing": "negative", "wait": "3d"})
    rows = frame(rng, range(55), **SMALL)
    rows["label"] = rows.label.where((rows.label == 1) & (rows.time < day(35)))
    monitor.ingest(rows[rows.time < day(34)])
    assert told(monitor, 34) == []
    assert len(daily(monitor, rows[rows.time > day(34)])) == 1
    assert monitor.status(day(55)).state == "firing"


def test_chargebacks_that_match_no_id_fire_until_they_are_sent_with_the_right_ids(database, rng):
    monitor = Monitor("fraud", database=database, windows=[1], labels={"missing": "negative", "wait": "5d"})
    rows = with_ids(rng, range(45))
    monitor.ingest(rows.drop(columns="label"))
    labels = chargebacks(rng, rows, lost=0.5)
    monitor.add_labels(labels)
    (event,) = monitor.evaluate(day(45)).events
    assert (event.rule, event.state) == ("unmatched_labels", "firing")
    assert event.text.startswith(
        f"{labels.id.str.startswith('other').sum()} of the last 900 labels match no scored row"
    )
    assert told(monitor, 45.5) == []
    monitor.add_labels(chargebacks(rng, rows))
    assert told(monitor, 45.6) == [("unmatched_labels", "resolved")]


def test_pruning_the_unmatched_labels_is_no_recovery(new_monitor, rng):
    monitor, rows = new_monitor(labels={"missing": "negative", "wait": "5d"}), with_ids(rng, range(-400, -355))
    monitor.ingest(rows.drop(columns="label"))
    monitor.add_labels(chargebacks(rng, rows, lost=0.5))
    assert told(monitor, -355) == [("unmatched_labels", "firing")]
    assert monitor.prune().unjoined_labels > 400
    assert told(monitor, -354.9) == []


def test_ids_that_break_after_a_long_sound_history_fire_within_two_weeks(new_monitor, rng):
    monitor = new_monitor(labels={"missing": "negative", "wait": "20d"})
    rows = with_ids(rng, range(150))
    monitor.ingest(rows.drop(columns="label"))
    monitor.add_labels(chargebacks(rng, rows))
    found = told(monitor, 150)
    for number in range(150, 164):
        rows = with_ids(rng, [number])
        monitor.ingest(rows.drop(columns="label"))
        monitor.add_labels(chargebacks(rng, rows, lost=0.5))
        found += told(monitor, number + 1)
    assert found == [("unmatched_labels", "firing")]


def test_labels_that_come_before_their_scores_fire_nothing(new_monitor, rng):
    monitor, found = new_monitor(labels={"missing": "negative", "wait": "2d"}), []
    rows = with_ids(rng, range(28))
    for number in range(28):
        monitor.add_labels(chargebacks(rng, rows[rows.time.between(day(number), day(number + 1))]))
        found += told(monitor, number + 1)
        if number % 7 == 6:  # the scores come once a week
            monitor.ingest(rows[rows.time.between(day(number - 6), day(number + 1))].drop(columns="label"))
            found += told(monitor, number + 1.1)
    assert "unmatched_labels" not in dict(found)
    assert monitor.status(day(28.1)).unmatched_labels == 0


def test_a_backfill_that_loads_its_labels_first_fires_nothing(new_monitor, rng):
    monitor, rows = new_monitor(labels={"missing": "negative"}), with_ids(rng, range(90))
    monitor.add_labels(chargebacks(rng, rows))
    for first in (0, 30, 60):
        monitor.ingest(rows[rows.time.between(day(first), day(first + 30))].drop(columns="label"))
        assert "unmatched_labels" not in dict(told(monitor, 90))


def test_chargebacks_of_rows_from_before_the_monitor_began_fire_nothing(new_monitor, rng):
    monitor, found = new_monitor(labels={"missing": "negative", "wait": "10d"}), []
    rows = with_ids(rng, range(-8, 20))
    for number in range(20):
        monitor.ingest(rows[rows.time.between(day(number), day(number + 1))].drop(columns="label"))
        monitor.add_labels(chargebacks(rng, rows[rows.time.between(day(number - 8), day(number - 7))]))
        found += told(monitor, number + 1)
    assert monitor.status(day(20)).unmatched_labels == 160
    assert found == []


def test_labels_of_other_models_rows_fire_nothing_while_every_row_gets_its_own(new_monitor, rng):
    monitor, rows = new_monitor(), with_ids(rng, range(40))
    monitor.ingest(rows[::2].drop(columns="label"))
    monitor.add_labels(rows[["id", "label"]])
    assert told(monitor, 40) == []


def test_a_model_at_chance_from_the_start_fires_until_a_new_era(new_monitor, rng):
    monitor = new_monitor()
    monitor.ingest(frame(rng, range(35), auc=0.5))
    assert told(monitor, 35) == [("reference_at_chance", "firing")]
    assert daily(monitor, frame(rng, range(35, 38), auc=0.5)) == []
    assert "no better than chance" in monitor.status(day(38)).reason
    monitor.accept(day(38))
    monitor.ingest(frame(rng, range(38, 75)))
    assert told(monitor, 75) == [("reference_at_chance", "resolved")]
    assert monitor.status(day(75)).state == "healthy"


def test_a_weak_model_is_not_one_at_chance(new_monitor, rng):
    monitor = new_monitor()
    monitor.ingest(frame(rng, range(35), auc=0.54, positives=500))
    assert told(monitor, 35) == []


def test_a_fall_inside_the_reference_fires_and_names_its_day(new_monitor, rng):
    monitor = new_monitor()
    monitor.ingest(pd.concat([frame(rng, range(10), auc=0.9), frame(rng, range(10, 40), auc=0.65)]))
    (event,) = monitor.evaluate(day(40)).events
    assert event.rule == "fall_in_reference"
    assert "around 2026-01-15" in event.text
    assert [event.figures[name] for name in ("auc_before", "auc")] == pytest.approx([0.9, 0.65], abs=0.02)
    monitor.accept(day(40))
    monitor.ingest(frame(rng, range(40, 75), auc=0.65))
    assert told(monitor, 75) == [("fall_in_reference", "resolved")]


@pytest.fixture
def retrained(new_monitor, rng):
    """A sound model up to day 34, and a new era from day 35."""
    monitor = new_monitor()
    monitor.ingest(frame(rng, range(35)))
    monitor.accept(day(35))
    assert told(monitor, 35) == []
    return monitor


def test_a_new_model_that_is_clearly_worse_fires_at_once_and_until_it_is_accepted(retrained, rng):
    assert daily(retrained, frame(rng, range(35, 37), auc=0.6)) == [(35, "worse_reference", "firing")]
    retrained.ingest(frame(rng, range(37, 80), auc=0.6))
    assert told(retrained, 80) == []
    assert retrained.status(day(80)).state == "firing"
    retrained.accept(day(80))
    retrained.ingest(frame(rng, range(80, 115), auc=0.6))
    assert told(retrained, 115) == [("worse_reference", "resolved")]
    assert retrained.status(day(115)).state == "healthy"


def test_a_new_model_that_is_rolled_back_recovers(retrained, rng):
    rows = pd.concat([frame(rng, range(35, 37), auc=0.55), frame(rng, range(37, 40))])
    assert [state for *_, state in daily(retrained, rows)] == ["firing", "resolved"]


def test_a_new_model_that_is_about_as_good_fires_nothing(retrained, rng):
    retrained.ingest(frame(rng, range(35, 80), auc=0.84))
    assert told(retrained, 80) == []


def test_an_incident_ends_when_its_segment_has_been_gone_for_a_month(new_monitor, rng):
    monitor = new_monitor(segments=["model"])
    monitor.ingest(pd.concat([frame(rng, range(32)), frame(rng, [32], auc=0.55)]).assign(model="old"))
    assert ("model=old", "auc_drop") in {(event.segment, event.rule) for event in monitor.evaluate(day(33)).events}
    monitor.ingest(frame(rng, range(33, 62)).assign(model="new"))
    assert not monitor.evaluate(day(62)).events
    monitor.ingest(frame(rng, [62]).assign(model="new"))
    events = monitor.evaluate(day(63)).events
    assert any(each.text.startswith("Resolved (the segment no longer has rows): In model=old: AUC") for each in events)
    assert monitor.status(day(63)).state == "healthy"


def test_accepting_from_before_an_incident_ends_it_as_accepted(new_monitor, rng):
    monitor = new_monitor()
    monitor.ingest(pd.concat([frame(rng, range(35)), frame(rng, range(35, 38), auc=0.7)]))
    assert ("auc_drop", "firing") in told(monitor, 38)
    monitor.accept(day(35))
    assert told(monitor, 38) == [("auc_drop", "resolved")]
    monitor.ingest(frame(rng, range(38, 75), auc=0.7))
    assert told(monitor, 75) == []
    assert set(monitor.alerts().resolution) == {"accepted"}


def test_the_incidents_do_not_depend_on_when_the_passes_ran(new_monitor, rng):
    rows = pd.concat(
        [
            frame(rng, range(35), **SMALL),
            emptied(rng, frame(rng, range(35, 38), **SMALL), 0.6),
            frame(rng, range(38, 40), **SMALL),
            frame(rng, range(40, 50), **SMALL).assign(label=0),
            frame(rng, range(50, 55), **SMALL),
        ]
    )
    at_once, by_day = new_monitor("at once"), new_monitor("by day")
    at_once.ingest(rows)
    at_once.evaluate(day(55))
    daily(by_day, rows)
    same = ["rule", "started_at", "resolved_at", "message"]
    assert list(at_once.alerts().rule) == ["missing_scores", "no_positives"]
    pd.testing.assert_frame_equal(at_once.alerts()[same], by_day.alerts()[same])
