import sys

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import brier_score_loss

from rocmonitor import Roc
from rocmonitor.errors import InputError, RocMonitorError
from rocmonitor.stats.uncertainty import auc_test


def calibrated(count, seed=0, odds=1.0, centre=-2.5):
    random = np.random.default_rng(seed)
    logits = random.normal(centre, 1.2, count)
    return random.random(count) < 1 / (1 + np.exp(-logits) / odds), 1 / (1 + np.exp(-logits))


def test_the_jeffreys_test_of_the_ecb_on_three_grades():
    rows, positives, scores = [406, 480, 114], [55, 41, 10], [0.103429061, 0.099523960, 0.095719324]
    labels = np.concatenate([np.arange(count) < bad for count, bad in zip(rows, positives, strict=True)])
    table = Roc.from_scores(labels, np.repeat(scores, rows)).calibration(bands=2)
    assert (table["row_count"].tolist(), table["positives"].tolist()) == (rows, positives)
    assert table["expected_rate"].tolist() == pytest.approx(scores)
    assert table["p_value"].tolist() == pytest.approx([0.01995857, 0.84955196, 0.59864873], abs=5e-8)


def test_the_auc_test_of_the_ecb(shared_data):
    rows = pd.read_csv(shared_data / "hanley_mcneil.csv")
    roc = Roc.from_scores(rows["label"], rows["score"])
    assert (roc.auc_se, *auc_test(0.95, roc.auc, roc.auc_se)) == pytest.approx(
        (0.0307244, 1.849635, 0.032183), abs=1e-6
    )


@pytest.mark.parametrize(("count", "tolerance"), [(1500, 1e-9), (300_000, 1e-3)], ids=["exact", "binned"])
@pytest.mark.parametrize("higher_is", ["positive", "negative"])
def test_bands_and_the_brier_score_are_those_of_the_rows(count, tolerance, higher_is):
    labels, chances = calibrated(count)
    scores = chances if higher_is == "positive" else 1 - chances
    roc = Roc.merge(Roc.from_scores(labels[i::3], scores[i::3], higher_is=higher_is) for i in range(3))
    table = roc.calibration()
    riskiest_first = np.argsort(-chances)
    for band, rows in zip(table.itertuples(), np.split(riskiest_first, table["row_count"].cumsum()[:-1]), strict=True):
        bad = labels[rows].sum()
        assert band.expected_rate == pytest.approx(chances[rows].mean(), rel=tolerance)
        assert band.positives == pytest.approx(bad, abs=0 if count < 2000 else 4)
        by_scipy = stats.beta.cdf(band.expected_rate, band.positives + 0.5, len(rows) - band.positives + 0.5)
        assert band.p_value == pytest.approx(by_scipy)
    assert roc.brier == pytest.approx(brier_score_loss(labels, chances), rel=tolerance)


def test_weights_restore_a_sample_and_claim_no_more_precision_than_it_has():
    p_values = []
    for seed in range(200):
        labels, chances = calibrated(2000, seed)
        kept = labels | (np.random.default_rng(seed + 1000).random(2000) < 0.1)
        weights = np.where(labels, 1.0, 10.0)[kept]
        roc = Roc.from_scores(labels[kept], chances[kept], weights)
        p_values += roc.calibration([0.05, 0.2])["p_value"].tolist()
    assert roc.brier == pytest.approx(brier_score_loss(labels[kept], chances[kept], sample_weight=weights))
    assert 0.02 < np.mean(np.array(p_values) < 0.05) < 0.08


def points(count, seed, **truth):
    labels, chances = calibrated(count, seed, **truth)
    return Roc.from_scores(labels, np.round(500 - 29 * np.log(chances / (1 - chances))), higher_is="negative")


def test_points_expect_what_they_meant_in_the_reference_whoever_applies():
    reference = points(200_000, 1)
    riskier_applicants = points(100_000, 2, centre=-2).calibration([], reference).iloc[0]
    assert riskier_applicants.observed_rate == pytest.approx(riskier_applicants.expected_rate, rel=0.03)
    assert points(20_000, 3, odds=1.5).calibration([], reference)["p_value"][0] < 1e-9
    itself = reference.calibration([], reference).iloc[0]
    assert (itself.expected_rate, itself.p_value) == pytest.approx((itself.observed_rate, 0.5), abs=1e-3)


def test_a_small_reference_raises_no_more_alarms_than_a_large_one():
    tables = [points(6000, seed).calibration(3, points(1500, seed + 500)) for seed in range(120)]
    assert 0.02 < (pd.concat(tables)["p_value"] < 0.05).mean() < 0.08


def test_a_band_with_one_label_is_no_evidence_against_a_score_that_was_sure_of_it():
    labels, scores = np.repeat([1, 0], 500), np.repeat([1 - 1e-9, 1e-9], 500)
    roc = Roc.from_scores(labels, scores)
    assert roc.calibration()["p_value"].tolist() == [0.5, 0.5]
    large = Roc.from_scores(labels.repeat(1000), scores.repeat(1000))
    assert roc.calibration(reference=large)["p_value"].tolist() == [0.5, 0.5]
    too_fearful = Roc.from_scores(labels, np.repeat([0.9, 0.1], 500)).calibration()["p_value"]
    assert too_fearful.tolist() == pytest.approx([0, 1], abs=1e-9)


def test_given_bands_may_be_empty():
    roc = Roc.from_scores([0, 1, 1], [0.1, 0.6, 0.7])
    for table in (roc.calibration([0.3, 0.5]), roc.gains([0.3, 0.5])):
        assert table["row_count"].tolist() == [2, 0, 1]
    assert Roc.from_scores([], []).calibration().empty
    assert Roc.from_scores([0, 0], [0.2, 0.2]).calibration()["observed_rate"].tolist() == [0]


def test_what_cannot_be_calibrated_says_why():
    roc = points(500, 0)
    assert roc.brier is None
    with pytest.raises(InputError, match="Pass a reference"):
        roc.calibration()
    with pytest.raises(InputError, match="same higher_is"):
        roc.calibration(reference=Roc.from_scores([0, 1], [1, 2]))
    with pytest.raises(InputError, match="finite numbers"):
        roc.calibration(["A"], roc)


def test_without_scipy_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "scipy.special", None)
    with pytest.raises(RocMonitorError, match=r"pip install .\.\[calibration\]"):
        Roc.from_scores([0, 1], [0.2, 0.7]).calibration()
