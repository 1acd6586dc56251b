from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
import sqlalchemy as sa
from sklearn.metrics import average_precision_score, roc_auc_score, roc_curve
from support import assert_history_is, scored

from rocmonitor import Monitor, RocMonitorError


def evaluated(database, rows, now=None, **keys):
    monitor = Monitor("m", database=database, **keys)
    monitor.ingest(rows)
    monitor.evaluate(now)
    return monitor


def best_threshold(rows):
    fpr, tpr, thresholds = roc_curve(rows["label"], rows["score"], drop_intermediate=False)
    best = np.argmax(np.round(tpr - fpr, 12))
    return thresholds[best], (tpr - fpr)[best]


def test_every_period_and_segment_is_scikit_learns(database):
    rows = scored(days=5)
    monitor = evaluated(database, rows.sample(frac=1, random_state=0), segments=["channel"])
    assert_history_is(monitor.history(), rows)
    assert_history_is(monitor.history(segment="channel=app"), rows[rows["channel"] == "app"])
    assert monitor.roc().auc == pytest.approx(roc_auc_score(rows["label"], rows["score"]), abs=1e-12)


def test_each_column_follows_its_definition(sqlite):
    reference, rows = scored(1, 600, seed=1), scored(1, 500, start="2026-02-01", auc=0.8)
    monitor = Monitor("m", database=sqlite)
    monitor.ingest(reference, reference=True)
    monitor.ingest(rows)
    monitor.evaluate()
    (stated,) = monitor.history().itertuples()
    (normal, _), (best, separation) = best_threshold(reference), best_threshold(rows)
    flagged, positive = rows["score"] >= normal, rows["label"] == 1
    tpr, fpr = flagged[positive].mean(), flagged[~positive].mean()
    assert (stated.best_threshold, stated.threshold) == (best, normal)
    assert (stated.tp, stated.fp) == ((flagged & positive).sum(), (flagged & ~positive).sum())
    assert stated.threshold_drift == pytest.approx(best - normal)
    assert stated.threshold_regret == pytest.approx(separation - (tpr - fpr))
    assert (stated.tpr, stated.fpr, stated.ppv) == pytest.approx((tpr, fpr, positive[flagged].mean()))
    assert stated.average_precision == pytest.approx(average_precision_score(rows["label"], rows["score"]))
    assert stated.auc_ci_low < stated.auc < stated.auc_ci_high
    assert stated.note is None


@pytest.mark.parametrize("window", [2, 7, 30])
def test_windows_pool_calendar_periods_across_gaps_and_late_rows(sqlite, window, monkeypatch):
    monkeypatch.setattr("rocmonitor.evaluation.history.PERIODS_AT_A_TIME", 9)
    rows = scored(days=50, per_day=30)
    rows = rows[~rows["time"].dt.day.isin([5, 6, 7, 20])]
    late = rows.sample(5, random_state=1)
    monitor = evaluated(sqlite, rows.drop(late.index), windows=[2, 7, 30])
    monitor.ingest(late)
    monitor.evaluate()
    history = monitor.history(window)
    assert len(history) == rows["time"].dt.date.nunique()
    for stated in history.itertuples():
        times = rows["time"].dt.tz_localize("UTC")
        inside = rows[(times >= stated.window_start) & (times < stated.period_end)]
        assert stated.period_end - stated.window_start == timedelta(days=window)
        assert stated.row_count == len(inside)
        assert stated.auc == pytest.approx(roc_auc_score(inside["label"], inside["score"]), abs=1e-12)


def test_a_window_pools_counters_and_does_not_average_aucs(sqlite):
    rows = {"time": ["2026-01-01"] * 2 + ["2026-01-02"] * 2, "label": [0, 1, 0, 1], "score": [0.1, 0.2, 0.8, 0.9]}
    monitor = evaluated(sqlite, rows, windows=[1, 2])
    assert monitor.history()["auc"].tolist() == [1, 1]
    assert monitor.history(window=2)["auc"].tolist() == [1, 0.75]


def test_batches_on_different_scales_are_not_rescaled(database):
    monitor = Monitor("m", database=database)
    monitor.ingest({"label": [0, 1], "score": [0.2, 0.8]}, at="2026-01-01")
    monitor.ingest({"label": [0, 1], "score": [-3, 5]}, at="2026-01-01")
    monitor.evaluate()
    assert monitor.history()[["auc", "best_threshold"]].to_numpy().tolist() == [[1, 0.8]]


def test_a_reversed_score_is_never_flipped_until_the_user_says_so(sqlite):
    rows = {"label": [1, 1, 0, 0], "score": [0.1, 0.2, 0.3, 0.4], "time": ["2026-01-01"] * 4}
    monitor = evaluated(sqlite, rows)
    assert monitor.history()["auc"].tolist() == [0]
    assert "higher_is" in monitor.status().reason
    flipped = Monitor("m", database=sqlite, higher_is="negative")
    flipped.evaluate()
    assert flipped.history()[["auc", "best_threshold"]].to_numpy().tolist() == [[1, 0.2]]


def test_an_undefined_auc_is_null_with_its_reason(database):
    monitor = evaluated(database, {"label": [0, 0, 0], "score": [0.1, 0.2, 0.3]})
    engine = sa.create_engine(database, poolclass=sa.NullPool)
    with engine.connect() as connection:
        stored = connection.exec_driver_sql("SELECT negatives, auc, best_threshold, note FROM rocmonitor_history").all()
    assert {tuple(row) for row in stored} == {(3, None, None, "no positives; no reference yet")}
    assert monitor.alerts().empty


def test_rows_without_a_label_or_a_score_are_counted_apart(sqlite):
    monitor = evaluated(sqlite, {"label": [1, 0, None, None, 1], "score": [0.9, 0.1, 0.95, 0.99, None]})
    assert monitor.history()[["auc", "unlabelled", "unscored", "row_count"]].to_numpy().tolist() == [[1, 2, 1, 5]]


def test_weights_survive_the_store(database):
    rows = {"label": [0, 1, 0, 1], "score": [0.1, 0.4, 0.5, 0.8], "amount": [1, 3, 1, 1], "id": [1, 2, 3, None]}
    assert evaluated(database, rows, weight="amount").history()["auc"].tolist() == [0.625]


def test_tiny_scores_keep_every_digit(database):
    scores = [1 - 4e-9, 1 - 3e-9, 1 - 2e-9, 1 - 1e-9]
    assert evaluated(database, {"label": [0, 0, 1, 1], "score": scores}).history()["best_threshold"][0] == scores[2]


def test_the_day_the_clocks_go_back_has_25_hours(database):
    times = pd.date_range("2026-10-24 22:00", periods=25, freq="h", tz="UTC")
    rows = {"time": times, "score": np.linspace(0, 1, 25), "label": np.arange(25) % 2}
    assert evaluated(database, rows, timezone="Europe/Berlin").history()["row_count"].tolist() == [25]
    hourly = Monitor("hourly", database=database, timezone="Europe/Berlin", period="hour")
    hourly.ingest(rows)
    hourly.evaluate()
    assert hourly.history()["period_start"].dt.hour.tolist() == [0, 1, 2, 2, *range(3, 24)]


def test_counts_at_the_configured_threshold_are_exact(sqlite):
    random, monitor = np.random.default_rng(0), Monitor("m", database=sqlite, threshold=0.7654321)
    for day, false_positives in (("2026-01-01", 10), ("2026-01-02", 20)):
        scores = np.r_[
            random.uniform(0, 0.7654321, 10_000 - false_positives), random.uniform(0.7654321, 1, false_positives)
        ]
        for piece in np.array_split(random.permutation(scores), 3):
            monitor.ingest({"score": piece, "label": np.zeros(len(piece))}, at=day)
            monitor.evaluate()
    assert monitor.history()[["fp", "fpr"]].to_numpy().tolist() == [[10, 0.001], [20, 0.002]]


def test_segment_values_stay_distinct_on_every_database(database):
    values = ["EU", "eu", "NA", "", "中国", "<b>x</b>", "=1+1", "😀", "é", "e"]
    rows = {"region": values * 2, "label": [0] * 10 + [1] * 10, "score": np.linspace(0, 1, 20)}
    monitor = evaluated(database, rows, segments=["region"])
    assert len(monitor.segments()) == 11
    for value in values:
        assert monitor.history(segment=f"region={value or '(missing)'}")["row_count"].tolist() == [2]


def test_one_pass_catches_up_after_downtime_and_touches_only_what_is_new(sqlite):
    monitor = evaluated(sqlite, scored(40))
    monitor.ingest(scored(10, start="2026-02-10"))
    assert monitor.evaluate().periods == 10
    assert len(monitor.history()) == 50
    assert monitor.evaluate().periods == 0


def test_a_period_is_provisional_until_it_ends(sqlite):
    monitor = evaluated(sqlite, scored(2), now="2026-01-02T23:00")
    assert monitor.history()["settled"].tolist() == [True, False]
    monitor.evaluate("2026-01-03")
    assert monitor.history(7)["settled"].tolist() == [True, True]


def test_since_is_inclusive_and_until_exclusive(database):
    monitor = evaluated(database, scored(5), timezone="Asia/Kolkata")
    history = monitor.history(since="2026-01-02", until="2026-01-04")
    assert history["period_start"].dt.day.tolist() == [2, 3]
    roc = monitor.roc("2026-01-02", "2026-01-04")
    assert roc.positives + roc.negatives == history["row_count"].sum()


def test_changed_settings_restate_the_history(sqlite):
    rows = scored(10)
    evaluated(sqlite, rows)
    edited = Monitor("m", database=sqlite, windows=[3], reference={"since": "2026-01-01", "until": "2026-01-04"})
    edited.evaluate()
    assert set(edited.history(3)["threshold"]) == {best_threshold(rows[rows["time"] < "2026-01-04"])[0]}
    with pytest.raises(RocMonitorError, match="no window of 7"):
        edited.history(7)


def test_the_automatic_reference_follows_late_rows_and_retractions(sqlite):
    early, late = scored(5, seed=1, start="2025-12-27", auc=0.7), scored(35)
    monitor = evaluated(sqlite, late)
    before = monitor.history()
    assert before["threshold"][0] == best_threshold(late[late["time"] < "2026-01-31"])[0]
    monitor.ingest(early, batch="early")
    monitor.evaluate()
    assert monitor.status().reference.startswith("2025-12-27 to 2026-01-25")
    monitor.retract("early")
    monitor.evaluate()
    pd.testing.assert_frame_equal(monitor.history(), before)


def test_a_new_normal_has_its_own_reference_and_keeps_the_past(sqlite):
    monitor = evaluated(sqlite, pd.concat([scored(35, auc=0.9), scored(35, start="2026-02-05", auc=0.7, seed=1)]))
    before = monitor.history()
    assert "firing" in set(monitor.alerts()["state"])
    monitor.accept("2026-02-05")
    monitor.evaluate()
    pd.testing.assert_frame_equal(monitor.history()[:35], before[:35])
    assert monitor.status().reference_auc == pytest.approx(0.7, abs=0.03)
    assert set(monitor.alerts()["state"]) == {"resolved"}
    monitor.accept("2026-02-05", undo=True)
    monitor.evaluate()
    pd.testing.assert_frame_equal(monitor.history(), before)
    assert "firing" in set(monitor.alerts()["state"])


@pytest.mark.parametrize("change", [{"period": "week"}, {"timezone": "Asia/Tokyo"}, {"positive": 0, "negative": 1}])
def test_settings_that_would_misread_the_counters_are_refused_until_they_are_gone(sqlite, change):
    evaluated(sqlite, scored())
    changed = Monitor("m", database=sqlite, **change)
    for action in (changed.evaluate, changed.history, lambda: changed.ingest(scored(seed=1))):
        with pytest.raises(RocMonitorError, match="new monitor name"):
            action()
    changed.retract(Monitor("m", database=sqlite).batches()["batch"][0])
    changed.ingest(scored(seed=1))
    changed.evaluate()
    assert changed.history()["row_count"].sum() == 300


def test_a_further_label_value_is_allowed(sqlite):
    evaluated(sqlite, scored(1))
    monitor = evaluated(sqlite, {"score": [0.1, 0.2], "label": [0.5, 1], "time": ["2026-01-01"] * 2}, ignore=[0.5])
    assert monitor.history()["row_count"].tolist() == [101]


def test_nba_by_year_and_twice(shared_data, database):
    monitor = Monitor("nba", database=database, score="prob1", label="prob1_outcome", time="date", period="year")
    games = pd.read_csv(shared_data / "nba.csv").rename(columns={"prob1": "score", "prob1_outcome": "label"})
    for outcome in ("added", "unchanged"):
        assert monitor.ingest(shared_data / "nba.csv").outcome == outcome
        monitor.evaluate()
        assert_history_is(monitor.history(), games, by=games["date"].str[:4])


@pytest.mark.parametrize("waits", [(None, "30d"), ("30d", None)])
def test_stating_the_default_wait_restates_the_history(sqlite, waits):
    rows, now = scored(), "2026-01-10"
    evaluated(sqlite, rows, now, labels={"wait": waits[0]})
    changed = evaluated(sqlite, rows, now, labels={"wait": waits[1]})
    assert changed.history()["settled"].tolist() == [waits[1] is None] * 3
