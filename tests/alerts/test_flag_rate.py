"""The rule that watches the share of rows past the threshold, and needs no labels."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from support.alert_streams import counted, day, evenly, generator, judged, spread

from rocmonitor import Monitor
from rocmonitor.alerts.wording import show_share
from rocmonitor.stats import NEGATIVE, POSITIVE, UNLABELLED, Counters

THRESHOLD = round(float(norm.isf(0.004)), 2)


def scores_with(rng, share, rows=4000):
    """Normal scores, of which about this share is past the threshold."""
    scores = rng.permutation(evenly(rng, rows))
    scores[scores >= THRESHOLD] = 0
    scores[spread(rng, rows) < share] = THRESHOLD + 1
    return scores


def unlabelled(shares, rows=4000, sign=1):
    rng = generator()
    labels = np.full(rows, UNLABELLED, np.int8)
    return [
        Counters.from_rows(sign * scores_with(rng, share, rows), labels, None, [sign * THRESHOLD]) for share in shares
    ]


def rows_of(rng, days, share, rows=4000):
    times = [day(number) + timedelta(hours=1) for number in days]
    return pd.DataFrame({"time": np.repeat(times, rows), "score": scores_with(rng, share, rows * len(times))})


@pytest.mark.parametrize(("sign", "higher_is"), [(1, "positive"), (-1, "negative")])
@pytest.mark.parametrize("factor", [0, 1 / 6, 3, 20])
def test_a_break_opens_one_incident_within_three_days_and_ends_when_mended(factor, sign, higher_is):
    periods = unlabelled([0.004] * 40 + [0.004 * factor] * 15 + [0.004] * 15, sign=sign)
    (incident,) = judged(periods, threshold=sign * THRESHOLD, higher_is=higher_is)["flag_rate"]
    assert 40 <= incident.started <= 42
    assert 55 <= incident.resolved <= 69
    assert incident.findings[0].figures["reference_flag_rate"] == pytest.approx(0.004, rel=0.2)


@pytest.mark.parametrize(("sign", "higher_is"), [(1, "positive"), (-1, "negative")])
def test_with_no_threshold_the_riskiest_rows_are_watched(sign, higher_is):
    (incident,) = judged(unlabelled([0.004] * 40 + [0.03] * 3, sign=sign), higher_is=higher_is)["flag_rate"]
    assert incident.started == 40


CALM, STORM = norm.isf(0.04), np.inf  # the highest score of a day


def capped(rng, caps):
    labels = np.full(4000, UNLABELLED, np.int8)
    return [Counters.from_rows(np.minimum(evenly(rng, 4000), cap), labels) for cap in caps]


def test_a_tail_that_only_storms_fill_may_be_empty_for_a_week_and_a_steady_one_may_not(rng):
    assert "flag_rate" not in judged(capped(rng, [CALM, CALM, STORM] * 12 + [CALM] * 10))
    assert "flag_rate" in judged(capped(rng, [STORM] * 36 + [CALM] * 10))


def test_a_tail_that_stays_empty_gets_no_all_clear_though_a_few_empty_days_are_usual(rng):
    (incident,) = judged(capped(rng, ([CALM] * 3 + [STORM] * 9) * 3 + [CALM] * 25))["flag_rate"]
    assert incident.resolved is None


def test_busy_weekends_are_usual_but_a_week_like_them_is_not():
    weeks = [0.004] * 5 + [0.014] * 2
    (incident,) = judged(unlabelled(weeks * 12 + [0.014] * 7, rows=20_000), threshold=THRESHOLD)["flag_rate"]
    assert 84 <= incident.started < 91


def test_storms_that_have_come_before_are_usual_and_a_break_after_them_is_told():
    storms = [0.004] * 9 + [0.08] + [0.004] * 13 + [0.05] * 2
    (incident,) = judged(unlabelled(storms * 5 + [0.0] * 7), threshold=THRESHOLD)["flag_rate"]
    assert incident.started >= 125
    assert incident.findings[0].figures["reference_flag_rate"] == pytest.approx(np.mean(storms), rel=0.2)


def test_a_break_that_comes_again_is_told_again():
    outage = [0.0] * 7 + [0.004] * 21
    found = judged(unlabelled([0.004] * 40 + outage * 2), threshold=THRESHOLD)["flag_rate"]
    assert [incident.findings[0].since for incident in found] == [40, 68]


def test_false_positives_that_triple_are_told_though_most_flags_are_true_positives(rng):
    def days(count, false_share):
        periods = []
        for _ in range(count):
            scores = np.append(evenly(rng, 1000) + 4, scores_with(rng, false_share, 20_000))
            labels = np.repeat(np.array([POSITIVE, NEGATIVE], np.int8), [1000, 20_000])
            periods.append(Counters.from_rows(scores, labels, None, [THRESHOLD]))
        return periods

    (incident,) = judged(days(35, 0.003) + days(3, 0.009), threshold=THRESHOLD)["flag_rate"]
    assert incident.findings[0].figures["fpr"] == pytest.approx(0.009, rel=0.1)


def test_a_sure_but_small_step_and_a_slow_drift_are_let_pass_until_they_are_large():
    assert not judged(unlabelled([0.004] * 40 + [0.005] * 30, rows=50_000), threshold=THRESHOLD)
    drift = 0.004 * 2 ** (np.arange(600) / 200)
    (incident,) = judged(unlabelled(drift), threshold=THRESHOLD)["flag_rate"]
    assert 3 < drift[incident.started] / 0.004 < 7


def test_false_positives_that_triple_open_an_incident_though_the_auc_and_the_psi_hardly_move():
    rng, monitor = generator(), Monitor("m", database="sqlite://", threshold=THRESHOLD)
    rows = pd.concat([rows_of(rng, range(35), 0.003), rows_of(rng, range(35, 38), 0.009)], ignore_index=True)
    rows["label"] = (rng.random(len(rows)) < 0.005).astype(int)
    rows.loc[rows["label"] == 1, "score"] = rng.normal(2, size=rows["label"].sum())
    monitor.ingest(rows)
    (event,) = monitor.evaluate(day(38)).events
    assert event.rule == "flag_rate"
    assert monitor.history()["psi"].max() < 0.01


def test_a_sharp_break_is_told_before_its_day_ends_and_only_once():
    rng, monitor = generator(), Monitor("m", database="sqlite://", threshold=THRESHOLD)
    monitor.ingest(rows_of(rng, range(35), 0.004))
    monitor.ingest(rows_of(rng, [35], 0.02, rows=400))  # a night can be like this
    assert not monitor.evaluate(day(35) + timedelta(hours=5)).events
    broken = rows_of(rng, [35], 0.03, rows=1600)
    monitor.ingest(broken)
    (event,) = monitor.evaluate(day(35) + timedelta(hours=12)).events
    assert event.text.startswith(
        f"{show_share(event.figures['flag_rate'])} of rows scored 2.65 or more on 2026-02-09; 0."
    )
    monitor.ingest(rows_of(rng, [35], 0.03, rows=2000))
    monitor.ingest(rows_of(rng, [36], 0.0, rows=50))  # too few to show that it is mended
    assert not monitor.evaluate(day(36) + timedelta(hours=2)).events
    assert monitor.alerts()["state"].tolist() == ["firing"]


@pytest.mark.parametrize(("shift", "low", "high"), [(1, 0.7, 0.8), (-1, 0.2, 0.3)])
def test_a_shift_of_the_scores_has_a_direction(shift, low, high):
    rng = generator()
    (incident,) = judged(counted(rng, 35) + counted(rng, 3, shift=shift))["score_shift"]
    assert low < incident.findings[0].figures["mean_rank"] < high


def test_shares_keep_two_digits():
    shown = [show_share(share) for share in (0, 0.000012, 0.004, 0.0134, 0.1, 0.456, 0.9996, 1)]
    assert shown == ["0%", "0.0012%", "0.4%", "1.3%", "10%", "46%", "99.9%", "100%"]
