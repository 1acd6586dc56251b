from statistics import NormalDist

import numpy as np
import pytest

from rocmonitor import Roc


def sample(rng, positives, negatives, auc):
    labels = np.arange(positives + negatives) < positives
    return labels, rng.normal(size=len(labels)) + labels * NormalDist().inv_cdf(auc) * 2**0.5


@pytest.mark.parametrize(("rows", "decimals", "tolerance"), [(200, 1, 1e-12), (3000, 12, 1e-3)])
def test_placement_variances_follow_the_definition(rows, decimals, tolerance):
    labels, scores = sample(np.random.default_rng(0), rows, rows + 100, 0.8)
    scores = scores.round(decimals)
    wins = (np.sign(scores[labels, None] - scores[None, ~labels]) + 1) / 2
    expected = wins.mean(axis=1).var(ddof=1), wins.mean(axis=0).var(ddof=1)
    assert Roc.from_scores(labels, scores).placement_variances == pytest.approx(expected, rel=tolerance)


def test_error_is_true_when_weight_follows_score():
    rng, rocs = np.random.default_rng(0), []
    for _ in range(400):
        labels, scores = sample(rng, 300, 300, 0.8)
        rocs.append(Roc.from_scores(labels, scores, np.where(scores > 1.5, 10.0, 1.0)))
    assert np.mean([roc.auc_se for roc in rocs]) == pytest.approx(np.std([roc.auc for roc in rocs]), rel=0.1)


@pytest.mark.parametrize("auc", [0.5, 0.8, 0.97])
@pytest.mark.parametrize("positives", [2, 10, 100])
def test_interval_covers_the_true_auc(positives, auc):
    rng = np.random.default_rng(0)
    intervals = np.array([Roc.from_scores(*sample(rng, positives, 300, auc)).auc_interval() for _ in range(400)])
    assert ((intervals[:, 0] <= auc) & (auc <= intervals[:, 1])).mean() >= 0.92


def test_interval_is_delongs_with_many_rows():
    roc = Roc.from_scores(*sample(np.random.default_rng(0), 2000, 20_000, 0.8))
    assert roc.auc_interval(0.99) == pytest.approx(
        (roc.auc - 2.576 * roc.auc_se, roc.auc + 2.576 * roc.auc_se), abs=5e-4
    )


def test_a_perfect_auc_is_as_sure_as_its_rows_allow():
    lows = []
    for rows in (1, 5, 500):
        low, high = Roc.from_scores(np.arange(2 * rows) >= rows, np.arange(2 * rows)).auc_interval()
        assert high == 1
        lows.append(low)
    assert lows[0] < 0.5 < lows[1] < 0.8
    assert 0.99 < lows[2] < 1


def test_one_positive_has_no_variance():
    roc = Roc.from_scores([0, 0, 1], [1, 3, 2])
    assert (roc.auc, roc.auc_se, roc.placement_variances) == (0.5, None, None)


def test_comparison_is_the_unpaired_z_test_with_many_rows():
    rng = np.random.default_rng(0)
    first, second = (Roc.from_scores(*sample(rng, 2000, 5000, auc)) for auc in (0.8, 0.79))
    difference, error = first.auc - second.auc, np.hypot(first.auc_se, second.auc_se)
    result = first.compare(second, level=0.9)
    assert result.difference == difference
    assert result.interval == pytest.approx((difference - 1.645 * error, difference + 1.645 * error), abs=1e-4)
    assert result.p_value == pytest.approx(2 * NormalDist().cdf(-abs(difference) / error), abs=0.005)


@pytest.mark.parametrize("positives", [3, 100])
def test_equal_models_are_seldom_called_different(positives):
    rng = np.random.default_rng(0)
    pairs = [[Roc.from_scores(*sample(rng, positives, 200, 0.9)) for _ in range(2)] for _ in range(400)]
    assert np.mean([first.compare(second).p_value < 0.05 for first, second in pairs]) <= 0.07
