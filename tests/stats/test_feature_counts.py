"""The cells in which a feature is counted."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rocmonitor.stats.features import MAX_CELLS, MISSING, FeatureColumn, Features, number_keys, numbers_of

SHAPES = {
    "normal": lambda rng, rows: rng.normal(size=rows),
    "amounts": lambda rng, rows: rng.lognormal(3, 2, rows).round(2),
    "latitudes": lambda rng, rows: rng.normal(51.5, 0.2, rows),
    "few": lambda rng, rows: rng.integers(-2, 3, rows).astype(float),
    "extreme": lambda rng, rows: rng.choice([-1e308, -1e-320, 0.0, 1e308, np.inf, 1.5], rows),
}


def counted(values, scores):
    return Features.of_rows({"x": FeatureColumn(number_keys(values), {})}, scores)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.sampled_from(sorted(SHAPES)), st.integers(1, 30_000), st.integers(1, 9), st.integers(0, 99))
def test_pieces_merge_into_the_counts_of_the_whole(shape, rows, pieces, seed):
    rng = np.random.default_rng(seed)
    values, scores = SHAPES[shape](rng, rows), rng.normal(5, 1, rows)
    values[rng.random(rows) < 0.1] = np.nan
    parts = [counted(values[at], scores[at]) for at in np.array_split(rng.permutation(rows), pieces) if len(at)]
    merged, whole = Features.merge(Features.from_bytes(part.to_bytes()) for part in parts), counted(values, scores)
    assert merged.has_counts_of(whole)
    assert merged.counts["x"].score_sums == pytest.approx(whole.counts["x"].score_sums, rel=1e-5)
    assert len(whole.counts["x"].keys) <= MAX_CELLS + 1


@pytest.mark.parametrize("shape", ["normal", "amounts", "latitudes", "few"])
def test_each_cell_holds_the_rows_from_its_lowest_number_on(shape):
    rng = np.random.default_rng(0)
    values, scores = SHAPES[shape](rng, 50_000).astype(np.float32), rng.random(50_000) * 0.9 + 0.05
    values[:500] = np.nan
    cells = counted(values, scores).counts["x"]
    assert (cells.keys[-1], cells.counts[-1]) == (MISSING, 500)
    edges = [*numbers_of(cells.keys[:-1]), np.inf]
    log_odds = np.log(scores / (1 - scores))
    assert cells.counts[:-1].tolist() == np.histogram(values[500:], edges)[0].tolist()
    assert cells.score_sums[:-1] == pytest.approx(np.histogram(values[500:], edges, weights=log_odds[500:])[0])


def test_margins_that_lie_from_0_to_1_by_chance_merge_as_margins():
    merged = Features.merge([counted(np.ones(1), np.array([0.25])), counted(np.ones(2), np.array([-3.0, 7.0]))])
    assert not merged.in_log_odds
    assert merged.counts["x"].score_sums == pytest.approx([4.25])
