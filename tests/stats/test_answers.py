"""The analyst's answers, against scikit-learn or their definition on the raw rows."""

import numpy as np
import pytest
from sklearn import metrics

from rocmonitor import Roc


class Rows:
    """`ranked` is the score turned so that higher is positive. `rates` tries each score as a threshold."""

    def __init__(self, rows, decimals, weighted, higher_is, tolerance):
        rng = np.random.default_rng(0)
        self.labels, self.tolerance = rng.random(rows) < 0.2, tolerance
        self.ranked = (rng.normal(size=rows) + 1.5 * self.labels).round(decimals)
        self.weights = rng.random(rows) + 0.1 if weighted else np.ones(rows)
        self.sign = 1 if higher_is == "positive" else -1
        self.roc = Roc.from_scores(
            self.labels, self.sign * self.ranked, self.weights if weighted else None, higher_is=higher_is
        )
        fpr, recall, self.cuts = metrics.roc_curve(
            self.labels, self.ranked, sample_weight=self.weights, drop_intermediate=False
        )
        self.tp, self.fp = recall * self.weights[self.labels].sum(), fpr * self.weights[~self.labels].sum()
        flagged = self.tp + self.fp
        precision = self.tp / np.maximum(flagged, 1e-9)
        self.rates = {"fpr": fpr, "recall": recall, "precision": precision, "flag_rate": flagged / flagged[-1]}

    def place_of(self, threshold):
        return self.cuts.tolist().index(self.sign * threshold)


CASES = {
    "exact": (1000, 9, False, "positive", 1e-12),
    "tied and weighted": (1000, 1, True, "positive", 1e-12),
    "scorecard": (1000, 2, False, "negative", 1e-12),
    "binned": (60_000, 9, False, "positive", 0.002),
    "binned and weighted scorecard": (60_000, 9, True, "negative", 0.002),
}


@pytest.fixture(scope="module", params=CASES)
def rows(request):
    return Rows(*CASES[request.param])


def test_average_precision(rows):
    expected = metrics.average_precision_score(rows.labels, rows.ranked, sample_weight=rows.weights)
    assert rows.roc.average_precision == pytest.approx(expected, abs=rows.tolerance / 10)


def test_precision_recall_curve(rows):
    precision, recall, cuts = metrics.precision_recall_curve(rows.labels, rows.ranked, sample_weight=rows.weights)
    ours = rows.roc.precision_recall()
    places = cuts.searchsorted(rows.sign * ours["threshold"])
    assert len(ours) >= min(len(cuts), 1000)
    np.testing.assert_allclose(ours["recall"], recall[places], atol=rows.tolerance)
    np.testing.assert_allclose(ours["precision"], precision[places], atol=rows.tolerance * 3)


@pytest.mark.parametrize("max_fpr", [0.01, 0.1, 0.333, 1])
def test_partial_auc(rows, max_fpr):
    expected = metrics.roc_auc_score(rows.labels, rows.ranked, sample_weight=rows.weights, max_fpr=max_fpr)
    assert rows.roc.partial_auc(max_fpr) == pytest.approx(expected, abs=rows.tolerance / 10)


def test_raw_partial_auc_is_the_plain_area():
    roc = Roc.from_scores([1, 0, 1, 0], [4, 3, 2, 1])
    assert [roc.partial_auc(limit, standardised=False) for limit in (0.25, 0.5, 0.75)] == pytest.approx(
        [1 / 8, 1 / 4, 1 / 2]
    )


@pytest.mark.parametrize(("name", "target"), [("fpr", 0.05), ("flag_rate", 0.1), ("recall", 0.8), ("precision", 0.6)])
def test_threshold_for_a_target(rows, name, target):
    place = rows.place_of(rows.roc.threshold_for(**{name: target}).threshold)
    slack = (target - rows.rates[name]) * (1 if name in ("fpr", "flag_rate") else -1)
    merit = -rows.rates["fpr"] if name == "recall" else rows.rates["recall"]
    assert slack[place] >= -rows.tolerance
    assert merit[place] == pytest.approx(merit[slack >= -1e-12].max(), abs=rows.tolerance)


def test_a_target_out_of_reach_has_no_threshold():
    roc = Roc.from_scores([0, 1, 0], [3, 2, 1])
    assert [roc.threshold_for(fpr=0.4), roc.threshold_for(precision=0.6), roc.threshold_for(flag_rate=0.3)] == [
        None
    ] * 3
    assert roc.threshold_for(fpr=1).threshold == 2


@pytest.mark.parametrize(("miss", "false_alarm"), [(1, 1), (20, 1), (1, 5), (1, 0), (0, 1)])
def test_cheapest_threshold(rows, miss, false_alarm):
    costs = miss * (rows.tp[-1] - rows.tp) + false_alarm * rows.fp
    place = rows.place_of(rows.roc.cheapest(miss, false_alarm).threshold)
    assert costs[place] == pytest.approx(costs.min(), rel=rows.tolerance)


def test_gains(rows):
    table = rows.roc.gains(5)
    band = (rows.ranked[:, None] < rows.sign * table["threshold"].to_numpy()).sum(axis=1)
    weight, bad = np.bincount(band, rows.weights), np.bincount(band, rows.weights * rows.labels)
    good, overall = weight - bad, bad.sum() / weight.sum()
    expected = {
        "band": [1, 2, 3, 4, 5],
        "bad_rate": bad / weight,
        "lift": bad / weight / overall,
        "cumulative_lift": bad.cumsum() / weight.cumsum() / overall,
        "flag_rate": weight.cumsum() / weight.sum(),
        "ks": bad.cumsum() / bad.sum() - good.cumsum() / good.sum(),
    }
    for column, values in expected.items():
        np.testing.assert_allclose(table[column], values, atol=rows.tolerance, err_msg=column)
    np.testing.assert_allclose(table["row_count"], weight, rtol=rows.tolerance)
    np.testing.assert_allclose(table["flag_rate"], [0.2, 0.4, 0.6, 0.8, 1], atol=0.04)


def test_tied_scores_share_a_band():
    table = Roc.from_scores([1] + [0] * 9, [1] + [0] * 9).gains()
    assert table[["row_count", "positives", "lift"]].to_numpy().tolist() == [[1, 1, 10], [9, 0, 0]]
