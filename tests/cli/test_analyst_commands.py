import io
import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import precision_recall_curve, roc_auc_score, roc_curve

from rocmonitor import Monitor


@pytest.fixture
def ask(cli):
    return lambda *words: pd.DataFrame(json.loads(cli(*words, "--format", "json").stdout))


@pytest.fixture
def every_threshold(rows):
    fpr, recall, threshold = (column[1:] for column in roc_curve(rows["label"], rows["score"], drop_intermediate=False))
    tp, fp = recall * rows["label"].sum(), fpr * (~rows["label"]).sum()
    figures = {"threshold": threshold, "fpr": fpr, "recall": recall, "precision": tp / (tp + fp)}
    return pd.DataFrame(figures | {"flag_rate": (tp + fp) / len(rows), "cost": 7 * (tp[-1] - tp) + 2 * fp})


def auc_of(rows):
    return roc_auc_score(rows["label"], rows["score"])


def test_gains(ask, rows):
    table, ceiling = ask("gains", "fraud", "--bands", 5), np.inf
    assert table["row_count"].tolist() == pytest.approx([len(rows) / 5] * 5, rel=0.02)
    for band in table.itertuples():
        bad_rate = rows["label"][rows["score"].between(band.threshold, ceiling, "left")].mean()
        flagged = (rows["score"] >= band.threshold).groupby(rows["label"]).mean()
        assert (band.bad_rate, band.lift, band.ks) == pytest.approx(
            (bad_rate, bad_rate / rows["label"].mean(), flagged[True] - flagged[False])
        )
        ceiling = band.threshold


def test_precision_recall(ask, rows):
    precision, recall, threshold = precision_recall_curve(rows["label"], rows["score"])
    expected = np.column_stack([threshold, recall[:-1], precision[:-1]])[::-1]
    np.testing.assert_allclose(ask("precision-recall", "fraud"), expected)


def test_partial_auc(ask, rows):
    web = rows[rows["channel"] == "web"]
    found = ask("partial-auc", "fraud", "--max-fpr", 0.05, "--segment", "channel=web")
    assert found["partial_auc"][0] == pytest.approx(roc_auc_score(web["label"], web["score"], max_fpr=0.05))


@pytest.mark.parametrize(
    ("options", "choose"),
    [
        ([], lambda points: (points["recall"] - points["fpr"]).idxmax()),
        (["--fpr", 0.01], lambda points: points.query("fpr <= 0.01")["recall"].idxmax()),
        (["--recall", 0.9], lambda points: points.query("recall >= 0.9").index[0]),
        (["--precision", 0.7], lambda points: points.query("precision >= 0.7")["recall"].idxmax()),
        (["--flag-rate", 0.05], lambda points: points.query("flag_rate <= 0.05").index[-1]),
        (["--miss-cost", 7, "--false-alarm-cost", 2], lambda points: points["cost"].idxmin()),
    ],
)
def test_threshold(ask, every_threshold, options, choose):
    found, expected = ask("threshold", "fraud", *options).iloc[0], every_threshold.loc[choose(every_threshold)]
    assert (found["threshold"], found["tpr"], found["fpr"]) == pytest.approx(
        expected[["threshold", "recall", "fpr"]].tolist()
    )
    assert found["cost"] == (pytest.approx(expected["cost"]) if "--miss-cost" in options else None)


def test_compare(ask, rows, odd_name):
    day = rows["time"].iloc[-600 * 8]
    sides = {
        ("--since", day, "--other-until", day): (rows[-4800:], rows[:-4800]),
        ("--segment", "channel=web", "--other-segment", "channel=中国"): [
            rows[rows["channel"] == name] for name in ("web", "中国")
        ],
        (odd_name,): (rows, rows[-1800:]),
        ("--since", day): (rows[-4800:], rows[: 30 * 600]),  # the reference
    }
    for options, (first, second) in sides.items():
        assert ask("compare", "fraud", *options)["difference"][0] == pytest.approx(auc_of(first) - auc_of(second))


def test_the_interval_of_a_difference_is_the_bootstraps(ask, rows):
    day, random = rows["time"].iloc[600], np.random.default_rng(0)
    found = ask("compare", "fraud", "--until", day, "--other-since", rows["time"].iloc[-1]).iloc[0]
    first, second = (
        [auc_of(side.sample(600, replace=True, random_state=random)) for _ in range(200)]
        for side in (rows[:600], rows[-600:])
    )
    assert found["ci_high"] - found["ci_low"] == pytest.approx(2 * 1.96 * np.subtract(first, second).std(), rel=0.15)


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("gains", "bad rate"),
        ("precision-recall", "Average"),
        ("partial-auc", "chance"),
        ("threshold", "score ≥"),
        ("compare", "Unpaired"),
    ],
)
def test_each_has_a_table_and_a_csv_and_says_when_labels_lack(cli, ask, command, words):
    table = cli(command, "fraud", env={"COLUMNS": "200"}).stdout
    assert words in table
    assert (
        pd.read_csv(io.StringIO(cli(command, "fraud", "--format", "csv").stdout)).shape == ask(command, "fraud").shape
    )
    assert "it takes both" in cli(command, "empty", status=1).stderr


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        (["--fpr", 5], 1, "from 0 to 1"),
        (["--flag-rate", 0], 1, "No threshold"),
        (["--miss-cost", 1], 2, "both"),
        (["--fpr", 0.1, "--recall", 0.1], 2, "one target"),
    ],
)
def test_a_target_that_cannot_be_met(cli, options, status, words):
    assert words in cli("threshold", "fraud", *options, status=status).stderr


@pytest.mark.parametrize("period", ["day", "hour"])
def test_the_history_table_has_the_estimate_in_80_columns(cli, tmp_path, rows, period):
    data = rows.assign(label=rows["label"].astype(object))
    data.loc[data.index[-900:], "label"] = None
    data.to_csv(tmp_path / "rows.csv", index=False)
    command = ("check", tmp_path / "rows.csv", "--period", period)
    estimates = [row["estimated_auc"] for row in json.loads(cli(*command, "--format", "json").stdout)]
    table = cli(*command, env={"COLUMNS": "200"}).stdout
    assert [line.split("~")[1][:5] for line in table.splitlines() if "~" in line] == [
        f"{auc:.3f}" for auc in estimates[-2:]
    ]
    assert max(len(line.rstrip()) for line in table.splitlines()) <= 80
    narrow = cli(*command, env={"COLUMNS": "40"}).stdout
    assert narrow.splitlines()[:40] == table.splitlines()[:40]


@pytest.mark.parametrize(
    ("name", "keys", "mean_error"),
    [
        ("car_loan", {"score": "y_pred_proba", "label": "repaid", "time": "timestamp", "period": "month"}, 0.0047),
        ("census", {"score": "predicted_probability", "label": "employed", "time": "year", "period": "year"}, 0.0015),
    ],
)
def test_the_error_of_the_estimate_is_as_documented(shared_data, name, keys, mean_error):
    monitor = Monitor(name, database="sqlite://", windows=[1], **keys)
    monitor.ingest(shared_data / f"{name}_reference.parquet", reference=True)
    scores, labels = (pd.read_parquet(shared_data / f"{name}_{part}.parquet") for part in ("scores", "labels"))
    monitor.ingest(scores.assign(**{keys["label"]: None}))
    monitor.evaluate()
    estimated = monitor.history()["estimated_auc"]
    monitor.add_labels(labels)
    monitor.evaluate()
    assert (estimated - monitor.history()["auc"]).abs().mean() == pytest.approx(mean_error, abs=5e-5)
