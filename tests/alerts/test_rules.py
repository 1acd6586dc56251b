import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import poisson
from sklearn.metrics import roc_auc_score, roc_curve
from support.alert_streams import counted, draw, generator, judged

from rocmonitor.alerts.rules import OF_SCORES, describe
from rocmonitor.config import MonitorConfig
from rocmonitor.stats import NEGATIVE, POSITIVE, UNLABELLED, Counters
from rocmonitor.stats.means import variance_between


def counters_of(labels, scores, tenfold=0):
    counters = Counters.from_rows(scores, np.where(labels, POSITIVE, NEGATIVE).astype(np.int8))
    for _ in range(tenfold):
        counters = Counters.merge([counters] * 10)
    return counters


def test_an_unchanged_model_raises_nothing(rng):
    assert judged(counted(rng, 200), alerts={"min_auc": 0.82, "max_fpr": 0.3}) == {}


@pytest.mark.parametrize("shape", [{"positives": 2, "negatives": 100}, {"positives": 30, "negatives": 300}])
def test_a_sound_model_has_under_half_a_false_alert_a_year(rng, shape):
    years = [judged(counted(rng, 415, independent=True, **shape)) for _ in range(12)]
    alerts = sum(len(found) for year in years for rule, found in year.items() if rule not in OF_SCORES)
    assert alerts <= poisson.isf(0.01, 0.5 * len(years))


def test_a_drop_is_one_incident_whose_figures_are_those_of_the_rows(rng):
    labels, scores = draw(rng, auc=0.6)
    (incident,) = judged([*counted(rng, 40), counters_of(labels, scores), *counted(rng, 60, auc=0.6)])["auc_drop"]
    assert (incident.findings[0].since, incident.started, incident.resolved) == (40, 40, None)
    figures = incident.findings[0].figures
    fpr, tpr, thresholds = roc_curve(labels, scores)
    assert figures["auc"] == pytest.approx(roc_auc_score(labels, scores), abs=1e-6)
    assert figures["best_threshold"] == pytest.approx(thresholds[np.argmax(tpr - fpr)])
    assert figures["reference_auc"] == pytest.approx(0.85, abs=0.01)
    assert (figures["positives"], figures["negatives"]) == (100, 400)


def test_a_better_model_raises_no_auc_drop(rng):
    assert "auc_drop" not in judged([*counted(rng, 30), *counted(rng, 40, auc=0.95)])


def test_a_period_with_one_label_neither_fires_nor_resolves(rng):
    negatives_only = counted(rng, 200, positives=0)
    assert judged([*counted(rng, 30), *negatives_only]).keys() == {"no_positives", "flag_rate"}
    (incident,) = judged([*counted(rng, 30), *counted(rng, 3, auc=0.6), *negatives_only])["auc_drop"]
    assert incident.resolved is None


def test_a_one_class_period_in_the_reference_changes_nothing(rng):
    reference, periods = counted(rng, 10), [*counted(rng, 5), *counted(rng, 20, auc=0.78)]
    found = judged(periods, reference)
    assert "auc_drop" in found
    assert judged(periods, [*reference, *counted(rng, 1, positives=0, shift=3)]) == found


def test_a_significant_drop_under_min_drop_is_no_alert(rng):
    normal, lower = (counters_of(*draw(generator(1), auc, 500, 500), tenfold=4) for auc in (0.9, 0.899))
    assert 0.0005 < normal.roc().auc - lower.roc().auc < 0.0015
    periods = [normal] * 30 + [lower] * 30
    assert judged(periods) == {}
    assert "auc_drop" in judged(periods, alerts={"min_drop": 0.0001})


def test_rare_positives_are_pooled_until_they_show_a_drop(rng):
    rare = {"positives": 1, "negatives": 50}
    (incident,) = judged([*counted(rng, 100, **rare), *counted(rng, 128, auc=0.65, **rare)])["auc_drop"]
    assert incident.findings[0].figures["positives"] >= 10


def test_scores_that_shift_with_their_ranking_intact_are_no_auc_drop(rng):
    found = judged([*counted(rng, 40), *counted(rng, 20, shift=1.0)])
    assert found.keys() == {"threshold_drift", "score_shift", "flag_rate", "calibration"}
    assert all(len(incidents) == 1 for incidents in found.values())
    figures = found["threshold_drift"][0].findings[-1].figures
    assert figures["best_threshold"] - figures["reference_best_threshold"] == pytest.approx(1.0, abs=0.4)


def test_scores_that_leave_the_reference_range_shift_by_a_finite_psi(rng):
    found = judged([*counted(rng, 30), *counted(rng, 2, shift=50)])
    assert list(found) == ["flag_rate", "score_shift"]
    assert 1 < found["score_shift"][0].findings[0].figures["psi"] < 20


@pytest.mark.parametrize("positives", [10, 1000])
def test_another_share_of_positives_is_neither_a_drop_nor_a_drift(rng, positives):
    found = judged([*counted(rng, 30), *counted(rng, 60, positives=positives)])
    assert {"calibration"} <= found.keys() <= {"calibration", "score_shift", "flag_rate"}


def test_a_threshold_that_was_never_the_best_is_judged_by_the_growth_of_its_regret(rng):
    calm = counted(rng, 90)
    assert judged(calm, threshold=2.0) == {}
    assert "threshold_drift" in judged([*calm, *counted(rng, 10, shift=-0.6)], threshold=2.0)


def test_scores_that_differ_each_weekend_are_normal(rng):
    def weeks(count, shift=0.0):
        return [c for _ in range(count) for c in (*counted(rng, 5, shift=shift), *counted(rng, 2, shift=shift + 1.2))]

    assert judged(weeks(20)) == {}
    assert "score_shift" in judged([*weeks(6), *weeks(2, shift=2.0)])


def test_score_shift_needs_no_labels(rng):
    unlabelled = {"unlabelled_above": -np.inf}
    found = judged([*counted(rng, 35, **unlabelled), *counted(rng, 5, shift=1, **unlabelled), *counted(rng, 9)])
    (incident,) = found["score_shift"]
    assert (incident.started, incident.recovery.since) == (35, 40)


def test_periods_whose_riskiest_rows_never_got_labels_are_told_as_that_and_not_as_a_drop(rng):
    large = {"positives": 500, "negatives": 2000}
    partial = counted(rng, 5, unlabelled_above=1.7, **large)
    assert max(counters.roc().auc for counters in partial) < 0.81
    assert judged([*counted(rng, 35, **large), *partial]).keys() == {"labels_stopped"}


def test_riskiest_rows_that_often_have_no_positives_may_go_some_days_without(rng):
    large = {"positives": 500, "negatives": 2000}
    labels, scores = draw(rng, **large)
    calm = counters_of((labels == 1) & (scores < 1.7), scores)
    bursts = [each for _ in range(12) for each in (*counted(rng, 2, **large), calm)]
    assert "labels_stopped" not in judged([*bursts, *counted(rng, 5, unlabelled_above=1.7, **large)])
    assert "labels_stopped" in judged([*bursts, *counted(rng, 25, unlabelled_above=1.7, **large)])


def test_production_may_have_fewer_labels_than_a_validation_set(rng):
    found = judged(counted(rng, 5, auc=0.6, unlabelled_above=1.0), reference=counted(rng, 1, positives=1000))
    assert "auc_drop" in found


def test_an_undated_reference_learns_the_variance_between_periods_from_production(rng):
    large = {"positives": 1000, "negatives": 1000}
    varying = [counted(rng, 1, auc=rng.normal(0.85, 0.02), **large)[0] for _ in range(200)]
    reference = counted(rng, 1, positives=5000, negatives=5000)
    assert "auc_drop" not in judged(varying, reference)
    assert judged([*varying, *counted(rng, 3, auc=0.6, **large)], reference)["auc_drop"][0].started == 200


def test_weights_that_leave_few_effective_rows_raise_nothing(rng):
    assert judged(counted(rng, 200, weight=lambda rows: rng.lognormal(0, 1.5, rows))) == {}


def test_scorecard_points_are_judged_the_other_way_round(rng):
    periods = [*counted(rng, 35, auc=0.15), *counted(rng, 5, auc=0.4)]
    assert judged(periods, higher_is="negative")["auc_drop"][0].started == 35
    assert "auc_drop" not in judged(periods)


def test_the_limits_fire_while_the_monitor_is_learning(rng):
    periods = counted(rng, 3, auc=0.7, pinned=[0.0])
    found = judged(periods, threshold=0.0, alerts={"min_auc": 0.8, "max_fpr": 0.35})
    assert {rule: incidents[0].started for rule, incidents in found.items()} == {"auc_floor": 0, "fpr_ceiling": 0}
    assert found["fpr_ceiling"][0].findings[0].figures["fpr"] == pytest.approx(periods[0].roc().at(0.0).fpr)
    assert judged(periods, threshold=0.0, alerts={"min_auc": 0.65, "max_fpr": 0.55}) == {}


def test_the_ceiling_needs_no_positives_and_resolves(rng):
    periods = [*counted(rng, 35), *counted(rng, 5, positives=0, shift=0.5), *counted(rng, 10)]
    (incident,) = judged(periods, alerts={"max_fpr": 0.3})["fpr_ceiling"]
    assert incident.started == 35
    assert 40 <= incident.resolved < 44


ODD_PERIOD = st.tuples(
    st.lists(st.sampled_from([-1e300, 0.0, 1e-300, 0.5, 1 - 1e-12, 1.0, 1e300]), min_size=1, max_size=4),
    st.lists(st.sampled_from([POSITIVE, NEGATIVE, UNLABELLED]), min_size=1, max_size=4),
    st.sampled_from([None, [0.0], [0.0, 1.0], [1e-200, 1e200]]),
    st.sampled_from([1, 3, 240]),
)


@pytest.mark.filterwarnings("error")
@given(st.lists(ODD_PERIOD, min_size=1, max_size=8), st.lists(ODD_PERIOD, max_size=7))
def test_odd_periods_give_finite_figures_and_a_message(periods, reference):
    def counters(scores, labels, weights, rows):
        weights = weights and np.resize(weights, rows)
        return Counters.from_rows(np.resize(scores, rows), np.resize(labels, rows).astype(np.int8), weights)

    periods, reference = ([counters(*odd) for odd in part] for part in (periods, reference))
    for rule, incidents in judged(periods, reference, alerts={"min_auc": 1, "max_fpr": 0}).items():
        for finding in (finding for incident in incidents for finding in incident.findings):
            assert np.isfinite([finding.excess, *finding.figures.values()]).all()
            text = describe(rule, finding, MonitorConfig())
            assert "1-01-0" in text or rule == "reference_at_chance"  # period 0 is in the year 1


def test_the_variance_between_periods_is_that_of_a_published_meta_analysis():
    # The BCG trials of Colditz et al.: cases and non-cases, vaccinated and not. The known tau² of log RR is 0.3088.
    a, b, c, d = np.array(
        [
            [4, 6, 3, 62, 33, 180, 8, 505, 29, 17, 186, 5, 27],
            [119, 300, 228, 13536, 5036, 1361, 2537, 87886, 7470, 1699, 50448, 2493, 16886],
            [11, 29, 11, 248, 47, 372, 10, 499, 45, 65, 141, 3, 29],
            [128, 274, 209, 12619, 5761, 1079, 619, 87892, 7232, 1600, 27197, 2338, 17825],
        ]
    )
    ratios, variances = np.log(a / (a + b) * (c + d) / c), 1 / a - 1 / (a + b) + 1 / c - 1 / (c + d)
    assert variance_between(ratios, variances) == pytest.approx(0.3088, abs=1e-4)
