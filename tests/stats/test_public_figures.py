"""Published and scikit-learn's figures for the public data sets."""

import pandas as pd
import pytest

from rocmonitor.stats import UNLABELLED, Counters, Roc, ScoreProfile
from rocmonitor.stats.windows import Windows

COLUMNS = {
    "fawcett": ("score", "label"),
    "hanley_mcneil": ("score", "label"),
    "two_class_example": ("Class1", "truth"),
    "nba": ("prob1", "prob1_outcome"),
    "nfl": ("elo_prob1", "result1"),
    "car_loan": ("y_pred_proba", "repaid"),
    "census": ("predicted_probability", "employed"),
}


def load(folder, name):
    family, _, part = name.partition(":")
    if part == "scores":
        labels = pd.read_parquet(folder / f"{family}_labels.parquet")
        frame = pd.read_parquet(folder / f"{family}_scores.parquet").merge(labels, on="id")
    else:
        frame = pd.read_parquet(folder / f"{family}_{part}.parquet") if part else pd.read_csv(folder / f"{name}.csv")
    score, label = COLUMNS[family]
    frame = frame[frame[label] != 0.5]
    return frame[label].isin([1, "Class1"]).to_numpy(), frame[score].to_numpy(float)


@pytest.mark.parametrize(
    ("name", "auc", "threshold"),
    [
        ("fawcett", 0.68, 0.54),
        ("hanley_mcneil", 0.893171062, 4),
        ("two_class_example", 0.939313857, 0.762704564),
        ("car_loan:reference", 0.970982158, 0.48),
        ("car_loan:scores", 0.966429833, 0.58),
    ],
)
def test_files_with_few_distinct_scores_are_exact(shared_data, name, auc, threshold):
    roc = Roc.from_scores(*load(shared_data, name))
    assert (roc.auc, roc.best().threshold) == pytest.approx((auc, threshold), abs=1e-9)


@pytest.mark.parametrize(
    ("name", "auc", "threshold"),
    [
        ("nba", 0.711302709, 0.650355917),
        ("nfl", 0.709285804, 0.569056470),
        ("census:reference", 0.903360969, 0.518511683),
        ("census:scores", 0.904281597, 0.476313619),
    ],
)
def test_files_with_many_distinct_scores_are_close(shared_data, name, auc, threshold):
    labels, scores = load(shared_data, name)
    roc = Roc.from_scores(labels, scores)

    def separation(cut):
        return (scores[labels] >= cut).mean() - (scores[~labels] >= cut).mean()

    assert roc.auc == pytest.approx(auc, abs=2e-5)
    assert roc.auc_bounds[0] < auc < roc.auc_bounds[1]
    assert separation(roc.best().threshold) == pytest.approx(separation(threshold - 1e-9), abs=5e-4)


def test_fawcetts_points(shared_data):
    roc = Roc.from_scores(*load(shared_data, "fawcett"))
    assert [(point.fpr, point.tpr) for point in (roc.best(), roc.at(0.6))] == [(0.1, 0.5), (0.1, 0.3)]


def test_delongs_error_on_hanley_and_mcneils_table(shared_data):
    roc = Roc.from_scores(*load(shared_data, "hanley_mcneil"))
    assert (roc.auc_se, roc.best().fpr, roc.best().tpr) == pytest.approx((0.030724408, 0.224137931, 0.862745098))


@pytest.mark.parametrize("family", ["car_loan", "census"])
def test_estimated_auc_without_the_labels(shared_data, family):
    labels, scores = load(shared_data, f"{family}:reference")
    profile = ScoreProfile(Counters.from_rows(scores, labels.astype("int8")))
    labels, scores = load(shared_data, f"{family}:scores")
    unlabelled = Counters.from_rows(scores, labels.astype("int8") * 0 + UNLABELLED)
    (estimate,) = profile.estimated_auc_of(Windows.of_each([unlabelled], "positive"))
    assert estimate == pytest.approx(Roc.from_scores(labels, scores).auc, abs=0.005)
