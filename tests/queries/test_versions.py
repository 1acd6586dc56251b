"""Scores of two versions are never ranked against each other. scikit-learn and pandas are the oracles."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from support.sources import Warehouse
from support.versions import DAY, KEYS, START, known_by, monthly, versioned_rows, with_delays
from typer.testing import CliRunner

from rocmonitor import Monitor, Recorder, RocMonitorError
from rocmonitor.cli import app
from rocmonitor.config import MonitorConfig
from rocmonitor.stats import Counters, Roc

LATE = {"missing": "negative", "known_at": "known", "wait": "40d"}


def two_live(day):
    return {1: 0.65, 2: 0.35}


def mean_auc(rows, weight=None):
    rows = rows.assign(weight=rows[weight] if weight else 1.0)
    groups = [own for _, own in rows.groupby("model")]
    aucs = [roc_auc_score(own["label"], own["score"], sample_weight=own["weight"]) for own in groups]
    return np.average(aucs, weights=[own["label"] @ own["weight"] for own in groups])


def monitor_of(rows, now=None, **keys):
    monitor = Monitor("m", database="sqlite://", **KEYS | keys)
    monitor.ingest(rows)
    monitor.evaluate(now)
    return monitor


@pytest.mark.parametrize("weight", [None, "amount"])
@pytest.mark.parametrize("has_ids", [False, True])
def test_an_auc_is_the_mean_of_its_versions_and_counts_add(has_ids, weight):
    rows = versioned_rows(7, two_live, lambda number, day: 0.9 if number == 1 else 0.7, rows=300)
    rows["amount"] = np.random.default_rng().uniform(1, 3, len(rows)) if weight else 1.0
    rows.loc[rows.index % 2 == 0, "used"] += 0.25  # the threshold may differ within a version and a period
    monitor = monitor_of(rows.assign(id=rows.index) if has_ids else rows, segments=["channel"], weight=weight)
    last_day = rows[rows["time"] >= START + 6 * DAY]
    for window, segment, own in [
        (1, "all", last_day),
        (7, "all", rows),
        (7, "channel=app", rows[rows["channel"] == "app"]),
        (7, "model=v2", rows[rows["model"] == "v2"]),
    ]:
        stated, flagged = monitor.history(window, segment).iloc[-1], own["amount"] * (own["score"] >= own["used"])
        assert stated["auc"] == pytest.approx(mean_auc(own, weight))
        assert stated["auc_ci_low"] < stated["auc"] < stated["auc_ci_high"]
        assert (stated["row_count"], stated["positives"]) == (len(own), own["label"].sum())
        assert stated["tp"] == pytest.approx(flagged @ own["label"])
        assert stated["flag_rate"] == pytest.approx(flagged.sum() / own["amount"].sum())
    whole, main = monitor.history(7).iloc[-1], monitor.history(7, "model=v1").iloc[-1]
    assert "scores are those of version v1" in whole["note"]
    for column in ("best_threshold", "threshold", "mean_score", "threshold_regret"):
        assert whole[column] == pytest.approx(main[column])


def test_the_interval_of_a_mean_is_as_wide_as_its_versions_make_it():
    rows = versioned_rows(1, two_live, rows=3000)
    stated = monitor_of(rows).history().iloc[-1]
    rocs = [Roc.from_scores(own["label"], own["score"]) for _, own in rows.groupby("model")]
    error = np.hypot(*(roc.auc_se * roc.positives for roc in rocs)) / rows["label"].sum()
    assert stated["auc_ci_high"] - stated["auc_ci_low"] == pytest.approx(2 * 1.96 * error, rel=0.1)


def test_a_curve_is_of_one_version_and_says_which():
    rows = versioned_rows(3, two_live)
    monitor = monitor_of(rows, segments=["channel"])
    app_rows = rows[(rows["model"] == "v2") & (rows["channel"] == "app")]
    assert monitor.roc().version == "v1"
    assert monitor.roc().auc == pytest.approx(mean_auc(rows[rows["model"] == "v1"]))
    assert monitor.roc(segment="channel=app", version="v2").auc == pytest.approx(mean_auc(app_rows))
    assert monitor.roc(segment="model=v2") == monitor.roc(version="v2")
    assert "version v1 alone" in monitor.pooled().notes(monitor.config)[0]
    with pytest.raises(RocMonitorError, match="no segment"):
        monitor.roc(version="v3")
    with pytest.raises(RocMonitorError, match="different versions"):
        monitor.roc() + monitor.roc(version="v2")


@pytest.mark.parametrize("late", [30, 3000])  # as a difference, and by counting the period again
def test_late_labels_reach_their_version(late):
    rows = versioned_rows(1, two_live, rows=6000).assign(id=range(6000), score=lambda rows: rows["score"].round(1))
    monitor = monitor_of(rows.assign(label=rows["label"].where(rows.index >= late)), now=START + DAY)
    monitor.add_labels(rows.loc[: late - 1, ["id", "label"]])
    monitor.evaluate(START + 2 * DAY)
    assert monitor.history()["auc"].item() == pytest.approx(mean_auc(rows))
    assert monitor.history(segment="model=v2")["positives"].item() == rows.query("model == 'v2'")["label"].sum()


def test_labels_that_change_in_a_replaced_batch_are_dated_in_their_version():
    rows = versioned_rows(1, two_live)
    monitor = Monitor("m", database="sqlite://", **KEYS)
    monitor.ingest(rows.assign(label=rows["label"] * (rows.index % 2)), "day")
    monitor.evaluate(START + DAY)
    monitor.ingest(rows, "day", replace=True)
    monitor.evaluate(START + 3 * DAY)
    for version, own in rows[rows.index % 2 == 0].groupby("model"):
        assert monitor.counters(version=version).late_positives["count"].sum() == pytest.approx(own["label"].sum())


def test_a_cut_off_belongs_to_its_version():
    rows = versioned_rows(12, two_live, rows=1000)
    is_blocked = rows["score"] >= rows["used"]
    reported = rows["label"].where((rows["label"] == 1) & ~is_blocked)
    monitor = monitor_of(rows.assign(label=reported), labels={"missing": "negative"})
    stated = monitor.history(30).iloc[-1]
    assert stated["unlabelled"] == is_blocked.sum()
    assert stated["auc"] == pytest.approx(mean_auc(rows[~is_blocked]), abs=1e-3)


def test_the_keys_apply_to_later_batches_and_replace_restates(database):
    rows = versioned_rows(1, two_live)
    Monitor("m", database=database).ingest(rows, "first")
    monitor = Monitor("m", database=database, **KEYS)
    assert monitor.ingest(rows, "first").outcome == "unchanged"
    monitor.evaluate()
    assert monitor.status().applies_from.keys() == {"version", "threshold"}
    monitor.ingest(rows, "first", replace=True)
    monitor.evaluate()
    assert monitor.history()["auc"].item() == pytest.approx(mean_auc(rows))
    assert monitor.versions()["version"].tolist() == ["v1", "v2"]
    assert not monitor.status().applies_from


def test_stored_counters_keep_their_parts():
    counters = monitor_of(versioned_rows(2, two_live)).counters()
    assert Counters.from_bytes(counters.to_bytes()) == counters
    assert (counters.version, counters.threshold) == ("v1", 10.0)


@pytest.mark.parametrize("has_ids", [False, True])
def test_too_many_versions_in_a_period_are_refused_but_not_over_the_years(has_ids):
    count = 1100
    rows = pd.DataFrame({"score": 0.5, "label": 0, "model": range(count), "time": START})
    rows = rows.assign(id=rows.index) if has_ids else rows
    monitor = Monitor("m", database="sqlite://", version="model", period="hour")
    with pytest.raises(RocMonitorError, match=r'"model" has over 50 versions in 2025-01-06.*Nothing was stored'):
        monitor.ingest(rows)
    monitor.ingest(rows[:40])
    with pytest.raises(RocMonitorError, match="over 50 versions"):
        monitor.ingest(rows[40:60])
    monitor.ingest(rows[40:].assign(time=pd.date_range(START + DAY, periods=count - 40, freq="h")))
    assert len(monitor.segments()) == 1 + count


def test_a_threshold_is_a_number_or_a_column():
    assert MonitorConfig(threshold="0.5").threshold == 0.5
    config = MonitorConfig(threshold="used")
    assert MonitorConfig(**config.model_dump(exclude_unset=True)).threshold_column == "used"
    rows, monitor = versioned_rows(1, two_live), Monitor("m", database="sqlite://", **KEYS)
    for wrong, cause in [
        (rows.drop(columns="used"), 'no column "used".*setting threshold'),
        (rows.drop(columns="model"), 'no column "model".*setting version'),
        (rows.assign(used=None), "threshold is empty"),
        (rows.assign(used=rows["score"]), "over 32 thresholds"),
    ]:
        with pytest.raises(RocMonitorError, match=cause):
            monitor.ingest(wrong)


def test_the_recorder_takes_both_columns():
    rows, monitor = versioned_rows(1, two_live), Monitor("m", database="sqlite://", **KEYS)
    with Recorder(monitor) as recorder:
        for row in rows.itertuples():
            recorder.record(row.score, label=row.label, time=row.time, model=row.model, used=row.used)
    monitor.evaluate()
    assert monitor.history()["auc"].item() == pytest.approx(mean_auc(rows))


def test_a_sql_source_and_pruning_keep_the_versions(tmp_path):
    rows, url = versioned_rows(2, two_live), f"sqlite:///{tmp_path / 'warehouse.db'}"
    Warehouse(url).put(rows.assign(id=rows.index), "scores")
    monitor = Monitor("m", database="sqlite://", source={"url": url, "table": "scores"}, **KEYS)
    monitor.evaluate()
    assert monitor.prune().rows == len(rows)
    monitor.ingest(rows[:1].assign(score=np.nan))  # so that its period is restated
    monitor.evaluate()
    assert monitor.history(7)["auc"].iloc[-1] == pytest.approx(mean_auc(rows))


def test_a_replay_names_a_bad_release():
    rows = versioned_rows(5, two_live, lambda number, day: 0.9 if number == 1 else 0.55, rows=1000)
    sent = Monitor("m", database="sqlite://", **KEYS).replay(rows)
    assert sent["segment"].tolist() == ["model=v2"]


def test_versions_are_listed_against_their_predecessors():
    rows = versioned_rows(75, monthly, lambda number, day: 0.7 if number == 3 else 0.9, rows=600)
    listed = monitor_of(known_by(with_delays(rows, 10), 75), START + 75 * DAY, labels=LATE | {"wait": "10d"}).versions()
    assert listed["predecessor"].tolist() == [None, "v1", "v2"]
    assert listed["start"].tolist() == [START, START + 30 * DAY, START + 60 * DAY]
    assert listed["is_projected"].tolist() == [False, True, True]
    own, first, last = rows[rows["model"] == "v1"], listed.iloc[0], listed.iloc[-1]
    assert first["auc"] == pytest.approx(mean_auc(own), abs=1e-3)
    assert first["share"] == len(own) / (37 * 600)
    assert (first["threshold"], first["flag_rate"]) == (10, (own["score"] >= 10).mean())
    assert [last["auc"], last["same_days_auc"]] == pytest.approx([0.7, 0.7], abs=0.1)
    assert [last["predecessor_auc"], last["predecessor_same_days_auc"]] == pytest.approx([0.9, 0.9], abs=0.06)


def test_commands_pages_and_packs_say_which_version_they_show(tmp_path, monkeypatch):
    def run(*words):
        result = CliRunner().invoke(app, words, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.output

    monkeypatch.chdir(tmp_path)
    rows = versioned_rows(70, monthly)
    rows.to_csv("rows.csv", index=False)
    options = "--version", "model", "--threshold", "used"
    assert f"Mean AUC {mean_auc(rows):.3f}"[:-1] in run("check", "rows.csv", *options)
    run("init", "m", *options)
    run("ingest", "m", "rows.csv")
    run("evaluate")
    assert "v3" in run("versions", "m")
    assert "alone" in run("gains", "m")
    (best,) = json.loads(run("threshold", "m", "--version", "v3", "--format", "json"))
    assert best["threshold"] > 21  # which few scores of the other versions reach
    assert "version v2" in run("compare", "m", "--version", "v3", "--other-version", "v2")
    run("report", "m", "--out", "page.html")
    assert "A release" in (tmp_path / "page.html").read_text()
    run("report", "m", "--out", "pack.html", "--since", "2025-02-10")
    pack = (tmp_path / "pack.html").read_text()
    assert "are of version v2" in pack
    assert "The reference is of another version" in pack
