import io
import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from support import scored

from rocmonitor import Monitor
from rocmonitor.deployment import config_file


@pytest.fixture
def both():
    rows = scored(6, 300, ids=True, start="2026-01-05")
    rows["time"], random = rows["time"].dt.tz_localize("UTC"), np.random.default_rng(1)
    challenger = rows["score"] + 0.03 * rows["label"] + random.normal(0, 0.03, len(rows))
    return rows.assign(challenger=challenger, channel=random.choice(["app", "web"], len(rows)))


@pytest.fixture
def ask(cli, tmp_path):
    """Evaluates the monitors that it is given as (keys, rows, late labels), and runs a command on them."""
    config = tmp_path / "rocmonitor.toml"

    def run(*words, **monitors):
        for name, (keys, rows, *labels) in monitors.items():
            config_file.add_monitor(config, name, keys)
            monitor = Monitor.open(name, config)
            monitor.ingest(rows)
            for late in labels:
                monitor.add_labels(late)
            monitor.evaluate()
        return pd.DataFrame(json.loads(cli(*words, "--format", "json", config=config).stdout))

    return run


def aucs(rows):
    return pytest.approx([roc_auc_score(rows["label"], rows[column]) for column in ("score", "challenger")])


@pytest.mark.parametrize("other_keys", [{}, {"period": "week"}, {"period": "hour", "timezone": "Asia/Kolkata"}])
def test_two_monitors_are_paired_on_the_rows_that_they_share(ask, both, other_keys):
    unlabelled = both.drop(columns="label")
    champion = {"threshold": 0.5, "segments": ["channel"]}, unlabelled[:1500], both[["id", "label"]][:1500]
    challenger = {"score": "challenger", "threshold": 0.6} | other_keys, unlabelled[200:].sample(frac=1, random_state=0)
    (found,) = ask("compare", "a", "b", a=champion, b=challenger).itertuples()
    shared = both[200:1500]
    assert (found.method, found.shared_rows, [found.auc, found.other_auc]) == ("paired", 1300, aucs(shared))
    assert found.p_value < 1e-9
    assert found.only_this_positives == len(shared.query("score >= 0.5 and challenger < 0.6 and label == 1")) > 0

    (part,) = ask("compare", "a", "b", "--segment", "channel=app", "--since", "2026-01-08").itertuples()
    assert [part.auc, part.other_auc] == aucs(both[900:1500].query("channel == 'app'"))


def test_an_id_that_is_scored_again_is_paired_by_its_time(ask, both):
    rows = both.assign(id=np.arange(len(both)) % 300, time=pd.date_range("2026-01-05", periods=len(both), freq="min"))
    (found,) = ask("compare", "a", "b", a=({}, rows), b=({"score": "challenger"}, rows[::-1])).itertuples()
    assert (found.shared_rows, [found.auc, found.other_auc]) == (len(rows), aucs(rows))


@pytest.mark.parametrize(
    "unlike", [lambda rows: rows.drop(columns="id"), lambda rows: scored(9, 300, ids=True, seed=7)]
)
def test_without_the_same_rows_the_test_is_unpaired(ask, both, unlike):
    rows = both.assign(id=scored(9, 300, ids=True, seed=7)["id"][-len(both) :].to_numpy())
    assert ask("compare", "a", "b", a=({}, rows), b=({}, unlike(rows)))["method"][0] == "unpaired"


def test_check_pairs_two_columns_of_a_pipe(cli, both):
    text = both.assign(challenger=-both["challenger"].mask(both.index < 10)).to_csv(index=False)
    words = "check", "-", "--other-score", "challenger", "--other-higher-is", "negative"
    (found,) = pd.read_csv(io.StringIO(cli(*words, "--format", "csv", input=text).stdout)).itertuples()
    assert (found.shared_rows, [found.auc, found.other_auc]) == (len(both) - 10, aucs(both[10:]))
    assert "only challenger" in cli(*words, input=text).stdout
    assert "--other-score" in cli("check", "-", "--other-threshold", 1, input=text, status=2).stderr


def test_calibration_of_probabilities(cli, rows, tmp_path):
    table = pd.DataFrame(json.loads(cli("calibration", "fraud", "--format", "json").stdout))
    means = [np.average(table[f"{kind}_rate"], weights=table["row_count"]) for kind in ("expected", "observed")]
    assert means == pytest.approx([rows["score"].mean(), rows["label"].mean()])
    assert "Brier" in cli("calibration", "fraud", "--plot", tmp_path / "chart.svg").stdout
    assert "Observed rate" in (tmp_path / "chart.svg").read_text()


def test_calibration_of_points_is_against_the_reference(ask):
    rows = pd.concat([scored(30, 300, rate=0.2), scored(10, 300, rate=0.4, start="2026-02-01", seed=1)])
    card = {"higher_is": "negative"}, rows.assign(score=(700 - 250 * rows["score"]).round())
    (band,) = ask("calibration", "card", "--since", "2026-02-01", "--bands", 1, card=card).itertuples()
    assert 0.2 < band.expected_rate < 0.32 < 0.37 < band.observed_rate
    assert band.p_value < 1e-9
