import pytest
from hypothesis import given
from hypothesis import strategies as st

from rocmonitor.alerts.reference import AUTOMATIC, RANGE, PeriodCounts, Reference, choose_reference, learning_progress
from rocmonitor.config import MonitorConfig

DAILY = MonitorConfig()


def period_counts(count, positives=10, negatives=100, unlabelled=0, settled=True):
    return [PeriodCounts(period, positives, negatives, unlabelled, settled) for period in range(count)]


@pytest.mark.parametrize(("period", "needed"), [("5m", 4032), ("hour", 336), ("day", 30), ("week", 12), ("year", 6)])
def test_the_automatic_reference_is_the_first_periods(period, needed):
    config = MonitorConfig(period=period)
    assert choose_reference(period_counts(needed - 1, positives=20), AUTOMATIC, config) is None
    assert choose_reference(period_counts(needed + 5, positives=20), AUTOMATIC, config) == Reference(
        AUTOMATIC, (*range(needed),), True
    )


def test_rare_positives_make_it_longer_and_meanwhile_it_serves_the_scores():
    assert choose_reference(period_counts(49, positives=2), AUTOMATIC, DAILY) == Reference(
        AUTOMATIC, (*range(30),), False
    )
    assert choose_reference(period_counts(90, positives=2), AUTOMATIC, DAILY) == Reference(
        AUTOMATIC, (*range(50),), True
    )


def test_a_monitor_without_labels_gets_a_reference_for_its_scores():
    unlabelled = period_counts(40, positives=0, negatives=0, unlabelled=100, settled=False)
    assert choose_reference(unlabelled, AUTOMATIC, DAILY) == Reference(AUTOMATIC, (*range(30),), False)
    assert choose_reference(unlabelled[:3], RANGE, DAILY) == Reference(RANGE, (0, 1, 2), False)


@pytest.mark.parametrize("origin", [RANGE, AUTOMATIC])
@pytest.mark.parametrize("odd", [PeriodCounts(3, 0, 100, 0, True), PeriodCounts(3, 2, 97, 11, True)])
def test_one_class_and_partly_labelled_periods_are_left_out(odd, origin):
    found = period_counts(31)
    found[3] = odd
    assert choose_reference(found, origin, DAILY) == Reference(origin, (0, 1, 2, *range(4, 31)), True)


def test_a_low_share_of_labels_is_usable_where_it_is_usual():
    assert choose_reference(period_counts(30, unlabelled=900), AUTOMATIC, DAILY) == Reference(
        AUTOMATIC, (*range(30),), True
    )


def test_it_waits_for_a_young_period():
    found = period_counts(60)
    found[3] = found[3]._replace(is_complete=False)
    assert not choose_reference(found, AUTOMATIC, DAILY).complete


def test_each_label_may_come_in_a_reference_batch_of_its_own():
    apart = [PeriodCounts(0, 50, 0, 0, True), PeriodCounts(1, 0, 50, 0, True)]
    assert choose_reference(apart, RANGE, DAILY) == Reference(RANGE, (0, 1), True)


@given(st.lists(st.tuples(st.integers(0, 90), st.integers(0, 90), st.sampled_from([0, 0, 0, 40])), min_size=8))
def test_later_periods_never_change_a_complete_choice(counts):
    found, config = [PeriodCounts(n, *three, True) for n, three in enumerate(counts)], MonitorConfig(period="month")
    choices = [choose_reference(found[:count], AUTOMATIC, config) for count in range(len(found) + 1)]
    first = next((n for n, choice in enumerate(choices) if choice and choice.complete), len(choices))
    assert len(set(choices[first:])) <= 1


def test_progress_names_what_is_lacking():
    assert learning_progress(period_counts(12, positives=3), DAILY) == "12 of 30 days, 36 of 100 positives"
    assert learning_progress(period_counts(48), MonitorConfig(period="hour")) == "2 of 14 days"
