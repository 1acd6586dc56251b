"""Every promise of accuracy, over every shape of scores and every way to build a histogram."""

import operator
import runpy
from functools import cached_property, reduce
from pathlib import Path

import numpy as np
import pytest
from sklearn import metrics

from rocmonitor.stats import Counters, Histogram, Roc
from rocmonitor.stats.histogram import EXACT_BINS, MANY_ROWS

shapes = runpy.run_path(Path(__file__).parents[2] / "benchmarks" / "shapes.py")
SHAPES, draw = shapes["SHAPES"], shapes["draw"]
ROUNDING = 1e-12
WAYS = ["at_once", "merged_at_once", "merged_in_turn"]


def ranks_of(scores):
    """scikit-learn subtracts scores, which overflows on the largest floats. Their ranks give the same figures."""
    return np.unique(scores, return_inverse=True)[1]


class Stream:
    def __init__(self, shape, rows, batches, weighted=False):
        self.labels, self.scores = draw(shape, rows)
        self.weights = np.random.default_rng(0).lognormal(size=rows) if weighted else None
        self.batches = np.array_split(np.arange(rows), batches)
        self.pin = float(self.scores[rows // 3])
        distinct, self.ranks = np.unique(self.scores, return_inverse=True)
        self.fpr, self.tpr, _ = metrics.roc_curve(
            self.labels, self.ranks, sample_weight=self.weights, drop_intermediate=False
        )
        self.auc, self.thresholds = metrics.auc(self.fpr, self.tpr), distinct

    def count(self, rows):
        weights = None if self.weights is None else self.weights[rows]
        return Counters.from_rows(self.scores[rows], self.labels[rows].astype(np.int8), weights, [self.pin]).roc()

    def rates_at(self, threshold):
        place = len(self.thresholds) - self.thresholds.searchsorted(threshold)
        return self.tpr[place], self.fpr[place]

    @cached_property
    def rocs(self):
        parts = [self.count(rows) for rows in self.batches]
        return dict(zip(WAYS, [self.count(slice(None)), Roc.merge(parts), reduce(operator.add, parts)], strict=True))


STREAMS = [(shape, False) for shape in SHAPES] + [(shape, True) for shape in ("fraud", "half zeros", "drifting mean")]


@pytest.fixture(scope="module", params=STREAMS, ids=lambda case: case[0] + ", weighted" * case[1])
def stream(request):
    shape, weighted = request.param
    return Stream(shape, rows=200_000, batches=200, weighted=weighted)


@pytest.fixture(params=WAYS)
def roc(request, stream):
    return stream.rocs[request.param]


def test_auc_is_close_and_inside_narrow_bounds(stream, roc):
    low, high = roc.auc_bounds
    assert roc.auc == pytest.approx(stream.auc, abs=1e-4)
    assert low - ROUNDING <= stream.auc <= high + ROUNDING
    assert high - low < 0.01


def test_best_threshold_does_on_raw_rows_what_it_reports(stream, roc):
    best = roc.best()
    tpr, fpr = stream.rates_at(best.threshold)
    assert (best.tpr, best.fpr) == pytest.approx((tpr, fpr), abs=0.002)
    assert tpr - fpr == pytest.approx((stream.tpr - stream.fpr).max(), abs=0.001)
    assert best.threshold in stream.thresholds


def test_ks_and_average_precision(stream, roc):
    tp, fp = stream.tpr * roc.positive_scores.weight, stream.fpr * roc.negative_scores.weight
    assert roc.ks == pytest.approx(np.abs(stream.tpr - stream.fpr).max(), abs=0.001)
    assert roc.average_precision == pytest.approx((np.diff(stream.tpr) * tp[1:] / (tp + fp)[1:]).sum(), abs=5e-4)


def test_pinned_score_is_exact_from_both_sides(stream, roc):
    weights = np.ones(len(stream.scores)) if stream.weights is None else stream.weights
    mirrored = Roc(roc.positive_scores, roc.negative_scores, "negative")
    for point, flagged in [
        (roc.at(stream.pin), stream.scores >= stream.pin),
        (mirrored.at(stream.pin), stream.scores <= stream.pin),
    ]:
        expected = weights[flagged & stream.labels].sum(), weights[flagged & ~stream.labels].sum()
        assert point.exact
        assert (point.tp, point.fp) == pytest.approx(expected, rel=1e-10)


def test_every_row_counts_in_few_bins_that_survive_as_bytes(stream, roc):
    assert (roc.positives, roc.negatives) == (stream.labels.sum(), (~stream.labels).sum())
    assert roc.negative_scores.bins.counts.sum() == roc.negatives
    assert len(roc.negative_scores.bins.low) < 6000
    assert Roc.from_bytes(roc.to_bytes()) == roc


@pytest.mark.parametrize("shape", SHAPES)
def test_exact_up_to_2048_distinct_scores(shape):
    labels, scores = draw(shape, 6000)
    kept = np.unique(scores[:EXACT_BINS])
    scores = kept[np.minimum(kept.searchsorted(scores), len(kept) - 1)]
    expected = metrics.roc_auc_score(labels, ranks_of(scores))
    parts = [Roc.from_scores(labels[start::20], scores[start::20]) for start in range(20)]
    whole = Roc.from_scores(labels, scores)
    assert whole == Roc.merge(parts) == reduce(operator.add, parts)
    assert whole.auc_bounds == (whole.auc, whole.auc)
    assert whole.auc == pytest.approx(expected, abs=ROUNDING)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
def test_many_rows_get_true_and_fine_bins_without_a_sort(shape, weighted):
    _, scores = draw(shape, MANY_ROWS)
    weights = np.random.default_rng(0).random(len(scores)) if weighted else np.ones(len(scores))
    histogram = Histogram.from_scores(scores, weights if weighted else None, [scores[7]])
    bins, order = histogram.bins, scores.argsort()
    starts = bins.counts.cumsum() - bins.counts
    assert bins.counts.sum() == len(scores)
    assert (bins.low == scores[order][starts]).all()
    assert (bins.high == scores[order][starts + bins.counts - 1]).all()
    assert (bins.high[:-1] < bins.low[1:]).all()
    np.testing.assert_allclose(bins.mass, np.add.reduceat(weights[order], starts))
    np.testing.assert_allclose(bins.norm**2, np.add.reduceat(weights[order] ** 2, starts))
    assert (bins.mass[bins.low < bins.high] < 0.0025 * histogram.weight).all()
    assert scores[7] in bins.low[bins.low == bins.high]


@pytest.mark.parametrize("distinct", [EXACT_BINS, EXACT_BINS + 1])
def test_many_rows_are_exact_even_in_scores_too_rare_for_the_sample(distinct):
    rng = np.random.default_rng(0)
    scores = rng.choice(rng.random(48), MANY_ROWS)
    scores[: distinct - 48] = scores[-1] + 1e-12 * np.arange(1, distinct - 47)
    bins = Histogram.from_scores(scores).bins
    assert (bins.low == bins.high).all() == (distinct == EXACT_BINS)


@pytest.mark.parametrize("shape", ["fraud", "overconfident", "spikes in noise"])
def test_auc_of_many_rows(shape):
    labels, scores = draw(shape, 2 * MANY_ROWS)
    assert Roc.from_scores(labels, scores).auc == pytest.approx(metrics.roc_auc_score(labels, scores), abs=1e-4)


def test_order_of_rows_changes_nothing():
    _, scores = draw("logits", 20_000)
    rising = np.sort(scores)
    assert Histogram.from_scores(scores) == Histogram.from_scores(rising) == Histogram.from_scores(rising[::-1])


@pytest.mark.parametrize("rare", [True, False])
def test_a_few_rows_of_one_label_among_many_of_the_other(rare):
    rng = np.random.default_rng(0)
    labels = (np.arange(200_000) < 5) == rare
    scores = rng.normal(size=len(labels)) + labels
    assert Roc.from_scores(labels, scores).auc == pytest.approx(metrics.roc_auc_score(labels, scores), abs=5e-5)


@pytest.mark.parametrize(("positives", "negatives"), [(2100, 50_000), (40_000, 3000), (3000, 6000)])
def test_bins_of_two_or_three_rows_add_no_bias(positives, negatives):
    labels = np.arange(positives + negatives) < positives
    scores = np.random.default_rng(0).normal(size=len(labels)) + 0.7 * labels
    assert Roc.from_scores(labels, scores).auc == pytest.approx(metrics.roc_auc_score(labels, scores), abs=2e-5)


def test_a_spike_of_one_label_inside_a_bin_of_the_other():
    rng = np.random.default_rng(0)
    labels = rng.random(100_000) < 0.5
    for spike in rng.random(10):
        scores = np.where(labels, rng.random(len(labels)), spike)
        expected = (scores[labels] > spike).mean()
        assert Roc.from_scores(labels, scores).auc == pytest.approx(expected, abs=1.5e-4)


def test_small_false_positive_rates_stay_apart():
    labels, scores = draw("fraud", 400_000)
    roc, negatives = Roc.from_scores(labels, scores), np.sort(scores[~labels])
    for false_positives in (4, 40, 400, 800):
        assert roc.at(negatives[-false_positives]).fp == pytest.approx(false_positives, rel=0.03)
