from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import metrics

from rocmonitor import Roc
from rocmonitor.errors import InputError
from rocmonitor.stats import Counters


def test_a_tie_counts_half_and_the_best_threshold_is_a_score():
    roc = Roc.from_scores([0, 1, 1, 1, 1], [0.4, 0.4, 0.55, 0.8, 0.7])
    best = roc.best()
    assert (roc.auc, roc.auc_bounds, roc.gini, roc.ks) == (0.875, (0.875, 0.875), 0.75, 0.75)
    assert (best.threshold, best.fpr, best.tpr, best.exact) == (0.55, 0, 0.75, True)
    assert [(type(count), count) for count in (best.tp, best.fp, best.fn, best.tn)] == [(int, n) for n in (3, 0, 1, 1)]
    assert repr(roc) == "Roc(auc=0.8750, positives=4, negatives=1)"


@pytest.mark.parametrize("scores", [[1e-9, 2e-9, 3e-9, 4e-9], [1 - 4e-9, 1 - 3e-9, 1 - 2e-9, 1 - 1e-9]])
def test_scores_that_differ_by_a_hair(scores):
    assert Roc.from_scores([0, 0, 1, 1], scores).auc == 1


def test_batches_on_different_scales_are_not_rescaled():
    roc = Roc.from_scores([0, 1], [0.2, 0.8]) + Roc.from_scores([0, 1], [-3, 5])
    assert (roc.auc, roc.best().threshold) == (1, 0.8)


def test_direction_is_stated_and_never_guessed():
    rows = [1, 1, 0, 0], [0.1, 0.2, 0.3, 0.4]
    assert (Roc.from_scores(*rows).auc, Roc.from_scores(*rows).ks) == (0, 1)
    roc = Roc.from_bytes(Roc.from_scores(*rows, higher_is="negative").to_bytes())
    assert (roc.auc, roc.best().threshold, roc.at(0.3).tp, roc.at(0.3).fp) == (1, 0.2, 2, 1)
    assert roc.curve()["threshold"].tolist() == [-np.inf, 0.1, 0.2, 0.3, 0.4]
    assert (roc + roc).higher_is == "negative"
    with pytest.raises(InputError, match="differ in higher_is"):
        roc + Roc.from_scores(*rows)


def test_constant_scores_have_a_finite_best_threshold():
    roc = Roc.from_scores([0, 1, 0, 1], [0.5] * 4)
    assert (roc.auc, roc.best().threshold) == (0.5, 0.5)


@pytest.mark.parametrize(
    "roc",
    [Roc.from_scores([0, 0], [0.1, 0.7]), Roc.from_scores([0, 0, 1], [0.1, 0.7, 0.9], [1, 1, 0])],
    ids=["no positives", "weightless positives"],
)
def test_what_needs_positives_is_none_without_them(roc):
    figures = [roc.auc, roc.auc_bounds, roc.auc_se, roc.auc_interval(), roc.gini, roc.ks, roc.average_precision]
    figures += [roc.placement_variances, roc.best(), roc.partial_auc(0.1), roc.cheapest(1, 1), roc.compare(roc)]
    assert [*figures, roc.threshold_for(recall=0.5), roc.at(0.5).tpr] == [None] * 14
    assert (roc.at(0.5).fpr, roc.at(0.5).precision, roc.at(0.8).precision) == (0.5, 0, None)


def test_no_rows_at_all():
    roc = Roc.from_scores([], [])
    assert roc == Roc.merge([]) == Roc.from_bytes(roc.to_bytes())
    assert (roc.auc, roc.at(0).fpr, len(roc.gains()), len(roc.precision_recall())) == (None, None, 0, 0)


@pytest.mark.parametrize("scale", [1000, 1e-200, 1e200, 2.0**-1070])
def test_scaling_the_weights_changes_nothing(scale):
    rows, weights = ([0, 1, 0, 1], [0.1, 0.4, 0.5, 0.8]), np.array([1, 3, 1, 1])
    plain, scaled = Roc.from_scores(*rows, weights), Roc.from_scores(*rows, weights * scale)
    assert (plain.auc, plain.positives, plain.effective_positives) == (0.625, 2, 1.6)
    assert (scaled.auc, scaled.auc_se) == pytest.approx((0.625, plain.auc_se))
    assert scaled.auc_interval() == pytest.approx(plain.auc_interval())
    assert scaled.best().threshold == plain.best().threshold


@pytest.mark.parametrize("rows", [10, 50_000])
def test_counts_past_32_bits(rows):
    rng = np.random.default_rng(0)
    first = roc = Roc.from_scores(np.arange(rows) % 2, rng.random(rows))
    for _ in range(33):
        roc = Roc.from_bytes((roc + roc).to_bytes())
    assert roc.positives == first.positives * 2**33 == roc.at(-1).tp
    assert roc.auc == pytest.approx(first.auc, abs=1e-12)


def test_counts_past_63_bits_are_refused():
    roc = Roc.from_scores([1], [0.5])
    for _ in range(62):
        roc += roc
    with pytest.raises(InputError, match="at most"):
        roc + roc


@pytest.mark.parametrize("false_positives", [10, 20])
def test_a_doubling_of_rare_false_positives_shows_exactly(false_positives):
    scores = np.random.default_rng(0).random(10_000) / 2
    scores[:false_positives] += 0.5
    point = Counters.from_rows(scores, np.zeros(10_000, np.int8), pinned=[0.5]).roc().at(0.5)
    assert (point.fp, point.fpr, point.exact) == (false_positives, false_positives / 10_000, True)


@pytest.mark.parametrize("seed", range(10))
def test_repeating_the_negatives_lowers_only_precision(seed):
    rng = np.random.default_rng(seed)
    labels = np.arange(60) < 30
    scores = rng.normal(size=60) + labels
    repeats = np.where(labels, 1, 100)
    before, after = Roc.from_scores(labels, scores), Roc.from_scores(labels.repeat(repeats), scores.repeat(repeats))
    assert after.auc == before.auc
    for name in ("threshold", "tpr", "fpr"):
        assert getattr(after.best(), name) == getattr(before.best(), name)
    assert after.at(0).precision < before.at(0).precision


@pytest.mark.parametrize("weight", [None, 0.1, 1 / 3])
def test_of_equally_good_thresholds_the_highest_wins(weight):
    roc = Roc.from_scores([1, 0] * 10, np.arange(20, 0, -1), weight and [weight] * 20)
    assert roc.best().threshold == 20


@pytest.mark.parametrize("weighted", [False, True])
def test_curve_and_counts_are_scikit_learns(weighted):
    rng = np.random.default_rng(0)
    labels, scores, weights = rng.random(500) < 0.3, rng.random(500).round(2), rng.random(500) if weighted else None
    roc = Roc.from_scores(labels, scores, weights)
    expected = metrics.roc_curve(labels, scores, sample_weight=weights, drop_intermediate=False)
    np.testing.assert_allclose(roc.curve()[["fpr", "tpr", "threshold"]].T, expected)
    confusion = metrics.confusion_matrix(labels, scores >= 0.333, sample_weight=weights).ravel()
    point = roc.at(0.333)
    np.testing.assert_allclose([point.tn, point.fp, point.fn, point.tp], confusion)
    np.testing.assert_allclose(roc.counts_at([0.333, np.inf]), [[point.tp, 0], [point.fp, 0]])


def test_a_threshold_inside_a_bin_is_marked_as_an_estimate():
    roc = Roc.from_scores(np.zeros(100_000), np.arange(100_000))
    assert (roc.at(50_000.5).exact, roc.at(50_000.5).fp) == (False, pytest.approx(49_999, abs=1))
    assert roc.at(0).exact


@pytest.mark.parametrize(
    ("labels", "scores"),
    [
        ([1, 0, None, np.nan, 1], [0.9, 0.1, 0.95, 0.99, None]),
        (["Yes", " false", "", None, "1.0"], [Decimal("0.9"), 0, 1, 1, np.nan]),
        (pd.Series([1, 0, None, None, 1], dtype="Int64"), pd.Series([0.9, 0.1, 1, 1, None], dtype="Float32")),
        (pd.Series([True, False, None, None, True], dtype="boolean"), pd.Series([9, 1, 10, 10, pd.NA])),
        (pd.Series([1, 0, None], dtype="category"), pd.DataFrame({"score": [0.9, 0.1, 1]})),
        (pd.Series([True, False, None], dtype="bool[pyarrow]"), pd.Series([0.9, 0.1, 1], dtype="double[pyarrow]")),
        (pl.Series([True, False, None, None, True]), pl.Series([9, 1, 10, 10, None])),
        (np.ma.array([1, 0, 0], mask=[0, 0, 1]), np.array([0.9, 0.1, 1], dtype=">f8")),
    ],
)
def test_a_row_without_label_or_score_is_left_out(labels, scores):
    roc = Roc.from_scores(labels, scores)
    assert (roc.auc, roc.positives, roc.negatives) == (1, 1, 1)


def test_the_callers_arrays_are_neither_changed_nor_kept():
    labels, scores = np.array([1, 0, 1], dtype=np.int8), np.array([0.9, 0.5, 0.1])
    roc = Roc.from_scores(labels, scores)
    assert (labels.tolist(), scores.tolist()) == ([1, 0, 1], [0.9, 0.5, 0.1])
    scores[:] = 0.9, 0.1, 0.8
    assert roc.auc == 0.5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0, 1], [0.5]), "2 labels but 1 scores"),
        (([0, 1], [1, 2], [1]), "2 labels but 1 weights"),
        (([0, 2], [1, 2]), "label 2 at position 1 is neither"),
        (([-1, 1], [1, 2]), "label -1 at position 0"),
        (([0, 0.5], [1, 2]), "label 0.5 at position 1"),
        ((["1", "bad"], [1, 2]), "label 'bad' at position 1"),
        (([0, 1], [0.5, "high"]), "score 'high' at position 1 is not a number"),
        (([0, 1], [0.5, -np.inf]), "score -inf at position 1 is infinite"),
        (([0, 1], [0.5, 10**400]), "position 1 is not a number"),
        (([0, 1], [[0.2, 0.8], [0.6, 0.4]]), r"predict_proba\(X\)\[:, 1\]"),
        (([0, 1], [[0.2], [0.6, 0.4]]), "unequal length"),
        (([0, 1], pd.to_datetime(["2026-01-01", "2026-01-02"])), "scores are times"),
        ((None, [1, 2]), "labels have the shape"),
        (([0, 1], [1, 2], [1, -1]), "weight -1.0 at position 1"),
        (([0, 1], [1, 2], [None, 1]), "weight nan at position 0"),
        (([0, 1], [1, 2], [1, 1e300]), "Divide all weights"),
    ],
)
def test_bad_rows_are_refused_by_name(arguments, message):
    with pytest.raises(InputError, match=message):
        Roc.from_scores(*arguments)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda roc: Roc.from_scores([], [], higher_is="bad"), "higher_is"),
        (lambda roc: roc.at(None), "threshold"),
        (lambda roc: roc.at("high"), "threshold"),
        (lambda roc: roc.auc_interval(95), "pass 0.95"),
        (lambda roc: roc.gains(0), "bands"),
        (lambda roc: roc.partial_auc(0), "max_fpr"),
        (lambda roc: roc.threshold_for(), "exactly one"),
        (lambda roc: roc.threshold_for(fpr=0.1, recall=0.5), "exactly one"),
        (lambda roc: roc.threshold_for(recall=80), "from 0 to 1"),
        (lambda roc: roc.cheapest(0, 0), "costs"),
        (lambda roc: roc.cheapest(-1, 1), "costs"),
    ],
)
def test_bad_arguments_are_refused(call, message):
    with pytest.raises(InputError, match=message):
        call(Roc.from_scores([0, 1], [0.1, 0.9]))
