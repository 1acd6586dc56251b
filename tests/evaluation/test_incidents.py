"""Through a real monitor and database."""

import json
import logging
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
import sqlalchemy as sa
from support.alert_streams import day, frame

from rocmonitor import Monitor
from rocmonitor.store import outbox

SAME = ["segment", "rule", "state", "started_at", "resolved_at", "message"]


@pytest.fixture
def new_monitor(sqlite):
    return lambda name="fraud", **keys: Monitor(name, **{"database": sqlite, "windows": [1], **keys})


@pytest.fixture
def monitor(new_monitor, rng):
    """Healthy, and judged up to the end of day 34."""
    monitor = new_monitor()
    monitor.ingest(frame(rng, range(35)))
    assert monitor.evaluate(day(35)).events == ()
    return monitor


def told(monitor, now, rule=None):
    events = monitor.evaluate(now).events
    return [(event.rule, event.state) for event in events if rule in (None, event.rule)]


def feed(monitor, rng, days, rule="auc_drop", **shape):
    """Ingest and evaluate each day as it ends. Return what was announced of one rule, or with None of all."""
    found = []
    for number in days:
        monitor.ingest(frame(rng, [number], **shape), batch=f"day {number}")
        found += [state for _, state in told(monitor, day(number + 1), rule)]
    return found


def alerts(monitor, rule="auc_drop"):
    return monitor.alerts().query("rule == @rule")


def test_one_incident_is_one_message_and_one_more_when_it_ends(database, rng, caplog):
    monitor = Monitor("fraud", database=database, windows=[1])
    monitor.ingest(frame(rng, range(35)))
    with caplog.at_level(logging.INFO, "rocmonitor"):
        assert feed(monitor, rng, range(35, 40), auc=0.65) == ["firing"]
        assert monitor.status(day(40)).state == "firing"
        assert feed(monitor, rng, range(40, 45)) == ["resolved"]
    (incident,) = alerts(monitor).itertuples()
    assert (incident.started_at, incident.detected_at, incident.state) == (day(35), day(36), "resolved")
    assert [record.levelname for record in caplog.records if "AUC" in record.message] == ["WARNING", "INFO"]


def test_incidents_do_not_depend_on_when_passes_ran(new_monitor, rng):
    stretches = [(range(45), 0.85), (range(45, 60), 0.79), (range(60, 66), 0.55), (range(66, 150), 0.85)]
    rows = pd.concat([*(frame(rng, days, auc=auc) for days, auc in stretches), frame(rng, range(150, 170), shift=1)])
    rows["channel"] = rng.choice(["app", "web"], len(rows))
    keys = {"segments": ["channel"], "alerts": {"min_auc": 0.7}}
    at_once, daily, shuffled = (new_monitor(name, **keys) for name in ("at once", "daily", "shuffled"))
    at_once.ingest(rows)
    at_once.evaluate(day(170))
    days = [part for _, part in rows.groupby("time")]
    for number, part in enumerate(days):
        daily.ingest(part)
        daily.evaluate(day(number + 1))
    for numbers in np.array_split(rng.permutation(len(days)), 4):
        shuffled.ingest(pd.concat(days[number] for number in numbers))
        shuffled.evaluate(day(170))

    def incidents(monitor):
        return sorted(map(str, monitor.alerts()[SAME].itertuples(index=False)))

    assert set(at_once.alerts().rule) >= {"auc_drop", "auc_floor", "threshold_drift", "score_shift", "flag_rate"}
    assert incidents(daily) == incidents(at_once)
    assert set(incidents(shuffled)) >= set(incidents(at_once))
    assert (shuffled.alerts().state == "firing").sum() == (at_once.alerts().state == "firing").sum()


def test_a_backfill_announces_only_what_fires_now(new_monitor, rng):
    monitor = new_monitor()
    for days, auc in [(range(35), 0.85), (range(35, 38), 0.6), (range(38, 50), 0.85), (range(50, 53), 0.6)]:
        monitor.ingest(frame(rng, days, auc=auc))
    assert told(monitor, day(53), "auc_drop") == [("auc_drop", "firing")]
    assert list(alerts(monitor).state) == ["resolved", "firing"]
    assert told(monitor, day(53)) == []


def test_an_incident_that_came_and_went_is_told_only_if_its_periods_are_new(monitor, rng):
    monitor.ingest(pd.concat([frame(rng, [35], auc=0.55), frame(rng, [*range(36, 45), *range(46, 55)])]))
    assert told(monitor, day(55), "auc_drop") == [("auc_drop", "resolved")]
    monitor.ingest(frame(rng, [45], auc=0.55))
    assert told(monitor, day(55)) == []
    assert list(alerts(monitor).started_at) == [day(35), day(45)]


def test_a_replaced_batch_restates_its_incident(monitor, rng):
    assert feed(monitor, rng, [35], auc=0.55) == ["firing"]
    monitor.ingest(frame(rng, [35]), batch="day 35", replace=True)
    (event,) = (event for event in monitor.evaluate(day(36)).events if event.rule == "auc_drop")
    assert event.state == "resolved"
    assert "no longer holds" in event.text
    assert monitor.status(day(36)).state == "healthy"


def test_a_drop_that_doubles_is_told_again_as_the_same_incident(monitor, rng):
    large = {"positives": 1000, "negatives": 1000}
    assert feed(monitor, rng, range(35, 38), auc=0.77, **large) == ["firing"]
    assert feed(monitor, rng, range(38, 41), auc=0.55, **large) == ["firing"]
    [message] = alerts(monitor).message
    assert message.startswith("This started on 2026-02-09 and got worse. AUC fell to 0.5")


def test_a_period_is_not_judged_before_it_ends(monitor, rng):
    monitor.ingest(frame(rng, [35], auc=0.55))
    assert told(monitor, day(35.9)) == []
    assert ("auc_drop", "firing") in told(monitor, day(36))


def test_a_silence_holds_back_what_still_matters_when_it_ends(monitor, rng):
    monitor.silence(day(38), "auc_drop")
    assert feed(monitor, rng, range(35, 37), auc=0.55) == []
    assert list(alerts(monitor).state) == ["firing"]
    assert told(monitor, day(37.5)) == []
    assert told(monitor, day(38)) == [("auc_drop", "firing")]
    monitor.silence(day(60))
    assert feed(monitor, rng, range(37, 42), None) + feed(monitor, rng, [42], None, auc=0.55) == []
    assert feed(monitor, rng, range(43, 48), None) == []
    monitor.silence(None)
    assert told(monitor, day(48), "auc_drop") == [("auc_drop", "resolved")]
    assert list(alerts(monitor).state) == ["resolved", "resolved"]


def test_accepting_resolves_at_once_and_learns_a_new_normal(monitor, rng):
    feed(monitor, rng, range(35, 37), auc=0.7)
    monitor.accept(day(37))
    assert "accepted" in next(e.text for e in monitor.evaluate(day(37)).events if e.rule == "auc_drop")
    assert monitor.status(day(37)).state == "learning"
    monitor.ingest(frame(rng, range(37, 80), auc=0.7))
    assert told(monitor, day(80)) == []
    assert monitor.status(day(80)).reference_auc == pytest.approx(0.7, abs=0.02)
    assert list(alerts(monitor).resolved_at) == [day(37)]
    monitor.accept(day(37), undo=True)
    assert ("auc_drop", "firing") in told(monitor, day(80))
    assert list(alerts(monitor).state) == ["firing"]


def test_the_message_names_the_worst_segment_and_stays_short(new_monitor, rng, monkeypatch):
    sent = []
    monkeypatch.setattr(outbox, "enqueue", lambda *arguments: sent.append(arguments[3]))
    monitor = new_monitor(segments=["shop"])
    for shop in range(12):
        monitor.ingest(frame(rng, [0], positives=1000).assign(shop=shop), reference=True)
        monitor.ingest(frame(rng, [1], auc=0.3 if shop == 7 else 0.55).assign(shop=shop))
    monitor.evaluate(day(2))
    (message,) = sent
    assert message.text.startswith("fraud: AUC fell to 0.5")
    for part in ("on 2026-01-06", "0.850 is usual", "1,200 positives", "Worst: shop=7, 0.", "The best threshold"):
        assert part in message.text.splitlines()[0]
    assert len(message.events) >= 13
    assert len(message.text.splitlines()) == 1
    assert "Also firing: 12 segments. Next: " in message.text
    body = json.loads(json.dumps(message.to_json(), allow_nan=False))
    assert [body[key] for key in ("monitor", "segment", "rule", "state")] == ["fraud", "all", "auc_drop", "firing"]
    assert len({body["id"], *(event["id"] for event in body["events"])}) == len(message.events) + 1


def test_a_changed_reference_is_announced_but_not_the_first(monitor, rng, caplog):
    with caplog.at_level(logging.INFO, "rocmonitor"):
        assert "reference" not in caplog.text
        monitor.ingest(frame(rng, [0], positives=1000, negatives=4000), reference=True)
        monitor.evaluate(day(35))
        monitor.evaluate(day(35))
    assert caplog.text.count("The reference is now the reference batches, AUC 0.8") == 1


def test_a_retired_segment_pages_nobody(new_monitor, rng):
    monitor = new_monitor(segments=["model"])
    monitor.ingest(pd.concat([frame(rng, range(32)), frame(rng, [32], auc=0.55)]).assign(model="old"))
    monitor.ingest(frame(rng, range(33, 70)).assign(model="new"))
    assert told(monitor, day(70)) == []
    assert set(monitor.alerts().query("segment == 'model=old'").resolution) == {"retired"}
    assert monitor.status(day(70)).state == "healthy"


def test_rows_that_stop_coming_fire_until_they_come_again(monitor, rng):
    assert told(monitor, day(36.5)) == []
    assert told(monitor, day(37.5)) == [("no_data", "firing")]
    assert told(monitor, day(39)) == []
    monitor.ingest(frame(rng, range(35, 39)))
    assert told(monitor, day(39)) == [("no_data", "resolved")]


def test_an_old_file_is_without_data_but_opens_no_incident(new_monitor, rng):
    monitor = new_monitor()
    monitor.ingest(frame(rng, range(-1000, -960)))
    assert told(monitor, day(0)) == told(monitor, day(9)) == []
    assert monitor.alerts().empty
    assert monitor.status(day(9)).state == "no_data"


def test_weekly_uploads_of_daily_rows_are_on_time(monitor, rng):
    found = []
    for number in range(36, 71):
        if number % 7 == 0:
            monitor.ingest(frame(rng, range(number - 7, number)))
        found += [(number, state) for _, state in told(monitor, day(number), "no_data")]
    assert found == [(38, "firing"), (42, "resolved")]  # only the first week, before the rhythm is known


def test_late_labels_are_overdue_only_past_their_usual_delay(new_monitor, rng):
    monitor, found = new_monitor(), []
    rows = frame(rng, range(30), positives=10, negatives=20).rename_axis("id").reset_index()
    for number in range(30):
        monitor.ingest(rows[rows.time.between(day(number), day(number + 1))].drop(columns="label"))
        if 5 <= number < 20:
            monitor.add_labels(rows.loc[rows.time.between(day(number - 5), day(number - 4)), ["id", "label"]])
        found += [(number, event.text[:19]) for event in monitor.evaluate(day(number + 1)).events]
    assert found == [(23, "Labels have stopped")]


def test_a_source_that_cannot_be_read_fires_until_it_can(new_monitor, rng, tmp_path):
    url = f"sqlite:///{tmp_path / 'warehouse.db'}"
    warehouse = sa.create_engine(url, poolclass=sa.NullPool)
    pd.DataFrame({"a": [1]}).to_sql("other", warehouse)
    monitor = new_monitor(source={"url": url, "table": "predictions"})
    assert told(monitor, day(1)) == [("source_error", "firing")]
    assert told(monitor, day(1) + timedelta(minutes=1)) == []
    frame(rng, [0]).to_sql("predictions", warehouse)
    assert told(monitor, day(1) + timedelta(minutes=2)) == [("source_error", "resolved")]


def test_a_crash_before_the_commit_loses_no_message(monitor, rng, monkeypatch):
    monitor.ingest(frame(rng, [35], auc=0.55))
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(outbox, "enqueue", lambda *_: 1 / 0)
        monitor.evaluate(day(36))
    assert monitor.alerts().empty
    assert ("auc_drop", "firing") in told(monitor, day(36))


def test_status_goes_from_learning_to_healthy_and_says_what_can_be_seen(new_monitor, rng):
    monitor = new_monitor()
    monitor.ingest(frame(rng, range(12), positives=4))
    monitor.evaluate(day(12))
    assert monitor.status(day(12)).reason == "Learning what is normal: 12 of 30 days, 48 of 100 positives."
    monitor.ingest(frame(rng, range(12, 70), positives=4))
    monitor.evaluate(day(70))
    status = monitor.status(day(70))
    assert (status.state, status.detectable["day"]) == ("healthy", None)
    assert status.reference.startswith("2026-01-05 to 2026-02-03, AUC 0.8")
    assert 0.05 < status.detectable["month"] < status.detectable["week"] < 0.35


def test_periods_without_positives_are_not_healthy(monitor, rng):
    assert feed(monitor, rng, range(35, 37), None, positives=0) == []
    status = monitor.status(day(37))
    assert status.state == "no_data"
    assert "over the 2 days from 2026-02-09" in status.reason


def test_status_suggests_higher_is(new_monitor):
    for name, higher_is, suggests in (("up", "positive", True), ("down", "negative", False)):
        monitor = new_monitor(name, higher_is=higher_is)
        monitor.ingest({"label": [1, 1, 0, 0], "score": [0.1, 0.2, 0.3, 0.4]}, at=day(0))
        for now in (day(0.5), day(1)):
            monitor.evaluate(now)
            assert ("higher_is" in monitor.status(now).reason) == suggests


def test_the_car_loan_model_raises_one_auc_drop_within_six_weeks(new_monitor, shared_data):
    monitor = new_monitor(score="y_pred_proba", label="repaid", time="timestamp", period="week")
    monitor.ingest(shared_data / "car_loan_reference.parquet", reference=True)
    scores, labels = (pd.read_parquet(shared_data / f"car_loan_{part}.parquet") for part in ("scores", "labels"))
    monitor.ingest(scores.merge(labels, on="id"))
    monitor.evaluate()
    (started,) = alerts(monitor).started_at
    assert timedelta(0) <= started - pd.Timestamp("2019-03-31", tz="UTC") <= timedelta(weeks=5)  # it ends a week on
    assert alerts(monitor, "no_data").empty


@pytest.mark.parametrize("period", ["day", "week", "month"])
def test_the_lasting_fall_of_sparse_forecasts_is_found_however_they_are_cut(sqlite, shared_data, period):
    """The AUC of these forecasts was about 0.76 until 1979, and about 0.68 in each of the next four decades."""
    keys = {"score": "elo_prob1", "label": "result1", "time": "date", "ignore": [0.5]}
    football = Monitor("nfl", database=sqlite, period=period, windows=[1], **keys)
    football.ingest(shared_data / "nfl.csv")
    football.evaluate()
    drops = alerts(football)
    (lasting,) = drops[~(pd.to_datetime(drops.resolved_at, utc=True).dt.year < 1990)].itertuples()
    assert 1975 <= lasting.started_at.year <= 1990
    assert lasting.state == "firing" or lasting.resolved_at.year >= 2015
