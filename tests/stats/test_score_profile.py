import numpy as np
import pytest
from sklearn import metrics
from sklearn.isotonic import IsotonicRegression

from rocmonitor.stats import UNLABELLED, Counters, ScoreProfile
from rocmonitor.stats.windows import Windows


def estimated_auc(profile, counters):
    (estimate,) = profile.estimated_auc_of(Windows.of_each([counters], "positive"))
    return None if np.isnan(estimate) else estimate


def counted(scores, labels=UNLABELLED, weights=None):
    scores = np.asarray(scores, dtype=float)
    return Counters.from_rows(scores, np.broadcast_to(labels, len(scores)).astype(np.int8), weights)


@pytest.mark.parametrize(("rows", "tolerance"), [(1000, 1e-12), (100_000, 0.003)])
def test_psi_follows_the_definition_whatever_the_labels(rows, tolerance):
    rng = np.random.default_rng(0)
    reference, later = rng.normal(size=rows), rng.normal(0.4, 1.2, rows)
    deciles = np.sort(reference)[rows // 10 :: rows // 10]
    shares = np.bincount(deciles.searchsorted(later, "right")) / rows
    profile, period = ScoreProfile(counted(reference)), counted(later, rng.integers(0, 3, rows))
    np.testing.assert_allclose(profile.shares(period), shares, atol=tolerance)
    assert profile.psi(period) == pytest.approx(((shares - 0.1) * np.log(shares / 0.1)).sum(), abs=tolerance)


def test_psi_is_finite_with_an_empty_decile():
    reference = np.arange(1000)
    assert 0.25 < ScoreProfile(counted(reference)).psi(counted(reference[100:])) < 1


@pytest.mark.parametrize("scores", [[0.5] * 100, [0] * 70 + list(range(30)), [0, 1] * 50], ids=["one", "zeros", "two"])
def test_psi_with_heavy_ties_sees_a_move_either_way_and_no_other(scores):
    profile, scores = ScoreProfile(counted(scores)), np.array(scores)
    assert profile.psi(counted(scores.repeat(7))) == pytest.approx(0)
    assert profile.psi(counted(scores + 0.01)) > 1
    assert profile.psi(counted(scores - 0.01)) > 1


def test_psi_follows_weights():
    scores = np.arange(100)
    profile, repeats = ScoreProfile(counted(scores)), scores // 10 + 1
    assert profile.psi(counted(scores, weights=repeats * 1e-9)) == pytest.approx(
        profile.psi(counted(scores.repeat(repeats)))
    )


def test_nothing_is_said_without_scores_or_labels():
    scored, unscored = counted([1, 2], [0, 1]), counted([np.nan])
    assert ScoreProfile(scored).psi(unscored) is None
    assert ScoreProfile(unscored).psi(scored) is None
    assert estimated_auc(ScoreProfile(scored), unscored) is None
    assert estimated_auc(ScoreProfile(counted([1, 2])), scored) is None
    assert estimated_auc(ScoreProfile(scored), counted([5, 6])) is None


@pytest.mark.parametrize(("higher_is", "sign"), [("positive", 1), ("negative", -1)])
@pytest.mark.parametrize(("decimals", "tolerance"), [(1, 1e-12), (9, 3e-4)])
def test_estimated_auc_is_that_of_the_isotonic_chances(higher_is, sign, decimals, tolerance):
    rng = np.random.default_rng(0)
    reference = rng.normal(size=30_000).round(decimals)
    labels = rng.random(len(reference)) < 1 / (1 + np.exp(2 - 2 * sign * reference))
    later = rng.choice(reference[np.abs(reference) < 1], 5000)
    chances = IsotonicRegression(increasing=sign > 0).fit(reference, labels).predict(later)
    expected = metrics.roc_auc_score(
        np.repeat([1, 0], len(later)), np.tile(chances.round(12), 2), sample_weight=np.r_[chances, 1 - chances]
    )
    estimate = estimated_auc(ScoreProfile(counted(reference, labels), higher_is), counted(later))
    assert estimate == pytest.approx(expected, abs=tolerance)
