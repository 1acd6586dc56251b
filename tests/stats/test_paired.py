import numpy as np
import pytest
from scipy.stats import rankdata
from sklearn.metrics import roc_auc_score

from rocmonitor.stats.paired import Pairs, compare_paired, signs_of

SIGNS = signs_of("positive", "positive")


def two_models(count, seed=0, digits=12):
    random = np.random.default_rng(seed)
    labels = random.random(count) < 0.1
    shared = random.normal(size=count) + 1.5 * labels
    return labels, (shared + random.normal(0, 0.5, (2, count))).round(digits)


def compare(labels, scores, weights=None, thresholds=(None, None), signs=SIGNS):
    pieces = [
        Pairs.of(scores[:, rows], signs, labels[rows].astype(np.int8), None if weights is None else weights[rows])
        for rows in np.array_split(np.arange(len(labels)), 3)
    ]
    return compare_paired(lambda: pieces, signs, thresholds)


def delong_error(labels, scores):
    """By midranks, as Sun and Xu (2014) compute it."""
    variance = 0
    for own in (labels, ~labels):
        placements = (rankdata(scores, axis=1)[:, own] - rankdata(scores[:, own], axis=1)) / (~own).sum()
        variance += np.var(placements[0] - placements[1], ddof=1) / own.sum()
    return np.sqrt(variance)


@pytest.mark.parametrize(("count", "digits"), [(300, 0), (2000, 2), (100_000, 12)])
def test_the_aucs_and_the_error_are_those_of_the_raw_rows(count, digits):
    labels, scores = two_models(count, digits=digits)
    found = compare(labels, scores)
    assert found.aucs == pytest.approx([roc_auc_score(labels, each) for each in scores], abs=1e-12)
    assert found.error == pytest.approx(delong_error(labels, scores), rel=1e-9)


@pytest.mark.parametrize("weighted", [False, True])
def test_equally_good_models_differ_one_time_in_twenty(weighted):
    weights = np.random.default_rng(0).choice([1.0, 5.0], 1000) if weighted else None
    p_values = np.array([compare(*two_models(1000, seed), weights).comparison.p_value for seed in range(600)])
    assert 0.03 < (p_values < 0.05).mean() < 0.07


def test_a_model_in_points_is_no_different_from_itself():
    labels, (scores, _) = two_models(20_000)
    found = compare(labels, np.stack([scores, 600 - 20 * scores]), signs=signs_of("positive", "negative"))
    assert (found.comparison.difference, found.comparison.p_value) == pytest.approx((0, 1), abs=1e-3)
    assert found.thresholds[1] == pytest.approx(600 - 20 * found.thresholds[0], abs=0.2)


def test_the_swap_set_counts_each_row_once():
    labels, scores = two_models(3000)
    weights = np.arange(3000) % 3.0
    found = compare(labels, scores, weights, thresholds=(1.0, 1.2))
    this, other = scores[0] >= 1, scores[1] >= 1.2
    groups = {"both": this & other, "only_this": this & ~other, "only_other": other & ~this, "neither": ~this & ~other}
    for group, rows in groups.items():
        expected = {"positives": weights[rows & labels].sum(), "negatives": weights[rows & ~labels].sum()}
        assert found.swaps[group] == expected | {"unlabelled": 0}
    assert found.aucs[0] == pytest.approx(roc_auc_score(labels, scores[0], sample_weight=weights))


def test_without_a_cut_off_the_other_flags_as_many():
    swaps = compare(*two_models(1500), thresholds=(1.0, None)).swaps
    assert sum(swaps["only_this"].values()) == sum(swaps["only_other"].values()) > 0


def test_it_takes_two_rows_of_each_label():
    assert compare(np.array([1, 0, 0]), np.ones((2, 3))) is None
