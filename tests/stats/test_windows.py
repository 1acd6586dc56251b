"""Many windows at once give what scikit-learn, or a `Roc`, gives for the raw rows of each."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, roc_auc_score, roc_curve

from rocmonitor import Roc
from rocmonitor.stats import Counters
from rocmonitor.stats.uncertainty import wilson_interval
from rocmonitor.stats.windows import Windows

shapes = runpy.run_path(Path(__file__).parents[2] / "benchmarks" / "shapes.py")
ROW = st.tuples(
    st.integers(0, 1), st.sampled_from([-2.0, 0.0, 1e-9, 0.25, 0.5, 0.75, 3.0]), st.sampled_from([0.5, 1, 7])
)


def windows_of(periods, sizes, higher_is="positive"):
    """The windows, and the labels, scores and weights in each."""
    spans = [(max(0, stop - size), stop) for size in sizes for stop in range(1, len(periods) + 1)]
    counters = [Counters.from_rows(scores, labels.astype(np.int8), weights) for labels, scores, weights in periods]
    columns = [zip(*periods[start:stop], strict=True) for start, stop in spans]
    rows = [[None if column[0] is None else np.concatenate(column) for column in window] for window in columns]
    return Windows(counters, *np.array(spans).T, higher_is), rows


@settings(max_examples=150, phases=[Phase.generate])
@given(st.lists(st.lists(ROW, min_size=1, max_size=8), min_size=1, max_size=6), st.booleans(), st.booleans())
def test_exact_windows_are_the_rocs_of_their_rows(rows, is_weighted, is_reversed):
    higher_is = "negative" if is_reversed else "positive"
    columns = [np.array(period, float).T for period in rows]
    periods = [(labels, scores, weights if is_weighted else None) for labels, scores, weights in columns]
    windows, pooled = windows_of(periods, [1, 3], higher_is)
    curves, flagged = windows.curves(), windows.flagged(np.array([0.5]))
    intervals = np.array(wilson_interval(curves.auc, curves.trials, 0.95)).T
    for at, (labels, scores, weights) in enumerate(pooled):
        roc = Roc.from_scores(labels, scores, weights, higher_is=higher_is)
        assert flagged[at, :2, 0].tolist() == pytest.approx([roc.at(0.5).tp, roc.at(0.5).fp])
        assert windows.mean_scores()[at] == pytest.approx(np.average(scores, weights=weights))
        if roc.auc is None:
            assert np.isnan(curves.auc[at])
            continue
        best = roc.best()
        expected = [*[roc.auc] * 3, roc.ks, roc.average_precision, best.threshold, best.tpr, best.fpr]
        assert [column[at] for column in (*curves[:3], *curves[4:])] == pytest.approx(expected, abs=1e-12)
        assert intervals[at] == pytest.approx(roc.auc_interval())


@pytest.mark.parametrize("shape", shapes["SHAPES"])
def test_binned_windows_are_close_and_within_their_bounds(shape):
    random = np.random.default_rng(0)
    labels, scores = shapes["draw"](shape, 60_000)
    order = random.permutation(len(labels))
    periods = [(labels[part], scores[part], None) for part in np.array_split(order, [100, 20_000, 26_000, 50_000])]
    windows, pooled = windows_of(periods, [1, 3])
    curves = windows.curves()
    for at, (labels, scores, _) in enumerate(pooled):
        if 0 < labels.sum() < len(labels):
            auc, (fpr, tpr, _) = roc_auc_score(labels, scores), roc_curve(labels, scores)
            assert curves.auc_bound_low[at] - 1e-12 <= auc <= curves.auc_bound_high[at] + 1e-12
            assert curves.auc_bound_high[at] - curves.auc_bound_low[at] < 0.005
            assert curves.auc[at] == pytest.approx(auc, abs=1e-4)
            assert curves.best_tpr[at] - curves.best_fpr[at] == pytest.approx((tpr - fpr).max(), abs=2e-3)
            assert curves.average_precision[at] == pytest.approx(average_precision_score(labels, scores), abs=2e-3)
