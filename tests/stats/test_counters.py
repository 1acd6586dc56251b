import pickle
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rocmonitor.errors import InputError
from rocmonitor.stats import IGNORED, NEGATIVE, POSITIVE, UNLABELLED, Counters, Histogram, Roc, count_groups
from rocmonitor.stats.bins import Bins
from rocmonitor.stats.histogram import MAX_PINNED


def random_rows(rows, seed=0):
    rng = np.random.default_rng(seed)
    scores = np.where(rng.random(rows) < 0.1, np.nan, rng.normal(size=rows))
    return scores, rng.integers(0, 4, rows).astype(np.int8), rng.random(rows)


def test_each_row_lands_in_one_place():
    labels = np.array([POSITIVE, NEGATIVE, UNLABELLED, UNLABELLED, IGNORED, POSITIVE, IGNORED], dtype=np.int8)
    counters = Counters.from_rows(np.array([0.9, 0.1, 0.95, 0.99, 0.5, np.nan, np.nan]), labels)
    assert [part.count for part in counters.histograms] == [1, 1, 2]
    assert (counters.unscored, counters.row_count, counters.scores.count, counters.roc().auc) == (1, 5, 4, 1)
    settled = counters.with_missing_as_negative()
    assert (settled.row_count, settled.unlabelled.count, settled.roc().auc) == (5, 0, 1 / 3)
    assert Counters.merge([counters, counters]).row_count == 10
    assert Counters.merge([]) == Counters()


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "choices",
    [[7], [-3, 0, 4], range(0, 3000, 10), [-(2**63), 5, 2**63 - 1], np.array([-128, 127], dtype=np.int8)],
    ids=["one", "few", "many", "far-flung", "int8"],
)
def test_groups_are_counted_as_each_would_be_alone(choices, weighted):
    scores, labels, weights = random_rows(30_000)
    keys = np.random.default_rng(1).choice(np.array(choices), len(scores))
    groups = count_groups(keys, scores, labels, weights if weighted else None, [0.5])
    assert list(groups) == list(choices)
    for key, counters in groups.items():
        rows = keys == key
        assert counters == Counters.from_rows(scores[rows], labels[rows], weights[rows] if weighted else None, [0.5])


def test_more_groups_than_16_bits_can_number():
    keys = np.random.default_rng(0).permutation(20_000)
    groups = count_groups(keys, keys.astype(float), np.ones(len(keys), dtype=np.int8))
    assert [counters.positives.bins.low.item() for counters in groups.values()] == list(groups) == list(range(20_000))


def test_no_rows_make_no_groups():
    assert count_groups(np.empty(0, dtype=int), *random_rows(0)) == {}


def test_rows_without_weights_weigh_one_in_a_merge():
    plain, weighted = (
        Histogram.from_scores(np.array([1.0, 1.0])),
        Histogram.from_scores(np.array([2.0]), np.array([4.0])),
    )
    merged = Histogram.merge([plain, weighted])
    assert (merged.count, merged.weight, merged.effective_count) == (3, 6, pytest.approx(36 / 18))
    assert merged.weight_between([-np.inf, 1, 2, np.inf]).tolist() == [0, 2, 4]


def test_weight_between_edges_and_quantiles_follow_the_rows():
    scores, edges = np.random.default_rng(0).normal(size=100_000), np.linspace(-5, 5, 41)
    histogram = Histogram.merge(Histogram.from_scores(part) for part in np.split(scores, 20))
    np.testing.assert_allclose(histogram.weight_between(edges), np.histogram(scores, edges)[0], atol=20)
    np.testing.assert_allclose(histogram.quantiles([0, 0.1, 0.5]), np.quantile(scores, [0, 0.1, 0.5]), atol=0.01)


def test_too_many_pins_are_refused():
    with pytest.raises(InputError, match="Pin at most"):
        Histogram.from_scores(np.ones(1), pinned=range(MAX_PINNED + 1))


def test_bytes_are_compact():
    scores, labels = np.arange(1000.0), np.ones(1000, dtype=np.int8)
    assert len(Counters().to_bytes()) < 40
    assert len(Counters.from_rows(scores, labels).to_bytes()) < 40 + 9 * 1000
    assert len(Counters.from_rows(scores, labels, scores).to_bytes()) < 40 + 17 * 1000


def test_bins_that_refuse_to_line_up_still_fit_in_a_megabyte():
    rng = np.random.default_rng(0)
    low, high = np.sort(rng.random((2, 50_000)), axis=0)
    weights = rng.random(len(low))
    tangle = Bins(low, high, np.full(len(low), 2**40), weights, weights / 2).in_order()
    pinned = Histogram.from_scores(1 + rng.random(5000), pinned=np.linspace(1, 2, MAX_PINNED))
    pool = Histogram.merge([Histogram(tangle, len(low) * 2**40), pinned])
    assert pool.bins.counts.sum() == pool.count
    assert pool.ranks.is_exact_at(np.array(pinned.pinned)).all()
    assert len(Counters(pool, pool, pool).to_bytes()) < 1_000_000


SAMPLE = Counters.from_rows(*random_rows(30), pinned=[0.5])
BLOB = SAMPLE.to_bytes()


def test_counters_survive_bytes_and_pickle():
    assert Counters.from_bytes(BLOB) == Counters.from_bytes(memoryview(BLOB)) == SAMPLE
    assert pickle.loads(pickle.dumps(SAMPLE)) == SAMPLE


def test_bytes_of_format_1_stay_readable():
    blob = bytes.fromhex(
        "524f4343010100000000000000010001010102000000000000e03fcdccccccccccec3f020000000000001c40000000000000"
        "1440010001010101000000000000e03f9a9999999999b93f01000000000000f03f0000000000008e188544"
    )
    scores, labels = np.array([0.9, 0.9, 0.1, np.nan]), np.array([1, 1, 0, 0], dtype=np.int8)
    assert Counters.from_bytes(blob) == Counters.from_rows(scores, labels, np.array([3.0, 4, 1, 1]), [0.5])


def test_every_truncation_and_flipped_bit_is_refused():
    damaged = [BLOB[:length] for length in range(len(BLOB))]
    damaged += [(int.from_bytes(BLOB) ^ 1 << bit).to_bytes(len(BLOB)) for bit in range(8 * len(BLOB))]
    for blob in [*damaged, BLOB + b"\0", BLOB * 2, SAMPLE.roc().to_bytes(), "text", None]:
        with pytest.raises(InputError, match="damaged"):
            Counters.from_bytes(blob)


@given(st.integers(0, 400), st.integers(0, 20), st.binary(max_size=20))
def test_spliced_bytes_are_refused(start, length, patch):
    whole = SAMPLE.roc().to_bytes()
    blob = whole[:start] + patch + whole[start + length :]
    if blob != whole:
        with pytest.raises(InputError):
            Roc.from_bytes(blob)


def sealed(body):
    return body + zlib.crc32(body).to_bytes(4, "little")


def test_a_wrong_length_is_refused_even_under_a_right_checksum():
    for body in [BLOB[:length] for length in range(len(BLOB) - 4)] + [BLOB]:
        with pytest.raises(InputError, match="damaged"):
            Counters.from_bytes(sealed(body))


def test_a_newer_format_asks_for_an_upgrade():
    with pytest.raises(InputError, match=r"format 2.*Upgrade"):
        Counters.from_bytes(sealed(BLOB[:4] + b"\2" + BLOB[5:-4]))
