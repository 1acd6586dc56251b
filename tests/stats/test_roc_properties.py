"""What holds for any floats and any weights, checked against a count of all pairs."""

from functools import reduce
from operator import add

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rocmonitor.stats import Counters, Roc

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

any_score = st.floats(allow_nan=False, allow_infinity=False) | st.sampled_from([0.0, -0.0, 0.5, 5e-324])
any_weight = st.floats(1e-30, 1e30) | st.sampled_from([0.0, 1.0])
rows = st.lists(st.tuples(st.booleans(), any_score, any_weight), max_size=30).map(
    lambda drawn: [np.array(column) for column in zip((True, 0.0, 1.0), (False, 0.5, 1.0), *drawn, strict=True)]
)


def auc_by_pairs(labels, scores, weights):
    positives, negatives = scores[labels, None], scores[None, ~labels]
    wins = (positives > negatives) + (positives == negatives) / 2
    return np.average(wins, weights=np.outer(weights[labels], weights[~labels]))


@given(rows)
def test_auc_is_the_share_of_pairs_won(rows):
    roc = Roc.from_scores(*rows)
    low, high = roc.auc_interval()
    assert roc.auc == pytest.approx(auc_by_pairs(*rows), abs=1e-12)
    assert 0 <= low <= roc.auc <= high <= 1
    assert Roc.from_bytes(roc.to_bytes()) == roc


@given(rows)
def test_mirrored_scores_mirror_only_the_thresholds(rows):
    labels, scores, weights = rows
    roc, mirrored = Roc.from_scores(*rows), Roc.from_scores(labels, -scores, weights, higher_is="negative")
    assert (mirrored.auc, mirrored.ks, mirrored.average_precision) == pytest.approx(
        (roc.auc, roc.ks, roc.average_precision)
    )
    assert mirrored.best().threshold == -roc.best().threshold


@given(rows, st.integers(0, 30))
def test_where_the_batches_split_changes_nothing(rows, split):
    labels, scores, _ = rows
    first, second = Roc.from_scores(labels[:split], scores[:split]), Roc.from_scores(labels[split:], scores[split:])
    assert first + second == second + first == Roc.from_scores(labels, scores)


@settings(max_examples=40)
@given(st.lists(st.tuples(any_score, any_score, st.booleans()), min_size=1, max_size=5), any_score)
def test_binned_batches_between_any_floats_keep_their_bounds_and_pins(batches, pin):
    rng, parts, columns = np.random.default_rng(0), [], []
    for start, end, weighted in batches:
        labels, mix = np.arange(2400) < 150, rng.random(2400) ** 3
        scores = np.clip(start / 2 * mix + end / 2 * (1 - mix), -8e307, 8e307) * 2
        weights = rng.lognormal(0, 3, 2400) * (rng.random(2400) < 0.9) if weighted else np.ones(2400)
        parts.append(Counters.from_rows(scores, labels.astype(np.int8), weights if weighted else None, [pin]).roc())
        columns.append((labels, scores, weights))
    labels, scores, weights = map(np.concatenate, zip(*columns, strict=True))
    expected = auc_by_pairs(labels, scores, weights)
    for roc in (Roc.merge(parts), reduce(add, parts)):
        rates = roc.curve()[["fpr", "tpr"]].to_numpy()
        assert roc.auc_bounds[0] - 1e-12 <= expected <= roc.auc_bounds[1] + 1e-12
        assert roc.at(pin).fp == pytest.approx(weights[~labels & (scores >= pin)].sum(), rel=1e-10)
        assert (rates[0].tolist(), rates[-1].tolist()) == ([0, 0], [1, 1])
        assert np.diff(rates, axis=0).min() >= -1e-12
        assert 0 <= roc.auc_interval()[0] <= roc.auc <= roc.auc_interval()[1] <= 1
