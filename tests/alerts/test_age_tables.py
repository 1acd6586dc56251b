import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm
from support.alert_streams import counted, evenly, generator, judged, spread

from rocmonitor.alerts.ages import AGES, COLUMNS, ROWS, AgeTables, age_table, table_entries
from rocmonitor.alerts.young import YoungContrast, reference_by_age
from rocmonitor.config import MonitorConfig
from rocmonitor.stats import POSITIVE, UNLABELLED, Counters
from rocmonitor.stats.label_changes import changes_of

NEVER = 99
SCORED = st.lists(st.tuples(st.integers(0, 6), st.sampled_from([0, 1, 5, NEVER])), max_size=20)


@given(SCORED, st.sampled_from(["positive", "negative"]))
def test_an_age_table_holds_each_positives_placement_among_the_rows_not_yet_positive(rows, higher_is):
    scores, ages = np.array([*rows, (3, NEVER)], float).T
    labels, late = np.where(ages < NEVER, POSITIVE, UNLABELLED).astype(np.int8), (ages > 0) & (ages < NEVER)
    changes = changes_of(ages[late], np.full(late.sum(), UNLABELLED), labels[late], scores[late], None)
    counters = Counters.from_rows(scores, labels)
    table = age_table(Counters(*counters.histograms, changes=changes), higher_is)
    risks = scores if higher_is == "positive" else -scores
    for age, found in enumerate(table):
        placements = (np.sign(risks[ages == age, None] - risks[ages > age]) + 1).mean(axis=1) / 2
        assert found[:3] == pytest.approx([len(placements), placements.sum(), (placements**2).sum()], abs=1e-9)
    assert table[:, 0].sum() == pytest.approx((ages < NEVER).sum())


def surest_fall(delay):
    """The largest sureness that both comparisons reach over 200 days of an unchanged model."""
    rng = generator(1)
    days = np.repeat(np.arange(200), 200)
    placements = norm.cdf(2.2 + np.concatenate([evenly(rng, 200) for _ in range(200)]))
    ages = delay(days, placements, np.minimum(np.exp(3 + 0.7 * norm.ppf(spread(rng, len(days)))), 60).astype(int))
    tables = np.zeros((200, 40, len(COLUMNS)))
    tables[:, 0, ROWS] = 10_000
    np.add.at(tables[..., :ROWS], (days, AGES.searchsorted(ages)), table_entries(placements, placements))
    by_age = AgeTables(np.arange(200), tables)
    young = YoungContrast(by_age, reference_by_age(by_age, MonitorConfig()), ())
    lasts = np.arange(40, 200)[:, None]
    return young.fall(lasts - np.array([8, 16, 32]) + 1, lasts).sureness.max(axis=(1, 2))


def stalled(days, placements, ages):
    ages = np.where(placements > 0.98, 0, ages)
    return np.where((days + ages >= 12) & (days + ages < 26), 26 - days, ages)


def test_a_queue_that_grows_misleads_only_the_comparison_at_the_same_age():
    same_age, same_arrival = surest_fall(
        lambda days, top, ages: np.where(top > 0.98, np.maximum(days - 130, 0) // 4, ages)
    )
    assert same_arrival < 3.3 < same_age


def test_a_wider_review_misleads_only_the_comparison_by_arrival():
    same_age, same_arrival = surest_fall(
        lambda days, top, ages: np.where(top > np.where(days < 130, 0.98, 0.92), 0, ages)
    )
    assert same_age < 3.3 < same_arrival


def test_a_stall_in_the_reference_does_not_mislead_the_comparison_by_arrival():
    assert surest_fall(stalled)[1] < 3.3


def test_a_slow_decline_is_not_swallowed_by_the_growing_baseline():
    rng = generator(2)
    declining = [counted(rng, 1, auc=0.85 - 0.04 * number / 400)[0] for number in range(400)]
    assert judged([*counted(rng, 30), *declining])["auc_drop"][-1].resolved is None
