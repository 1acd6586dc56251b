"""The split of a change in AUC over segments."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from rocmonitor.stats.auc_split import split_auc

BANDS = 6


def auc_of(positives, negatives):
    scores = np.tile(np.arange(BANDS), 2)
    return roc_auc_score(np.repeat([1, 0], BANDS), scores, sample_weight=np.concatenate([positives, negatives]))


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.integers(0, 10_000), st.integers(1, 5))
def test_the_parts_add_up_to_the_change_even_where_segments_come_and_go(seed, segments):
    rng = np.random.default_rng(seed)
    positives, negatives = weights = rng.random((2, 2, segments, BANDS)) + 0.01
    weights[:, :, 1:] *= rng.random((2, 2, segments - 1, 1)) > 0.3
    split = split_auc(positives, negatives)
    before, after = (auc_of(positives[side].sum(axis=0), negatives[side].sum(axis=0)) for side in range(2))
    assert (split.mix + split.within + split.between).sum() == pytest.approx(after - before, abs=1e-12)
    assert split.aucs[1, 0] == pytest.approx(auc_of(positives[1, 0], negatives[1, 0]))


def test_a_change_of_mix_is_told_from_a_fall_within():
    rng = np.random.default_rng(0)
    positives, negatives = np.repeat(rng.random((2, 1, 3, BANDS)), 2, axis=1)
    remixed = positives.copy()
    remixed[1, 0] *= 5
    split = split_auc(remixed, negatives)
    assert np.abs(split.mix).sum() > 0.001
    assert np.concatenate([split.within, split.between]) == pytest.approx(0, abs=1e-12)
    positives[1, 0] = np.sort(positives[1, 0])[::-1]
    split = split_auc(positives, negatives)
    assert split.within[0] < 0
    assert np.concatenate([split.mix, split.within[1:], split.between[1:]]) == pytest.approx(0, abs=1e-12)
