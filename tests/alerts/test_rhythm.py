from datetime import timedelta

import numpy as np
import pytest
from support.alert_streams import day

from rocmonitor.alerts.rhythm import due, memory_span, usual_delay
from rocmonitor.periods import Calendar

DAILY = Calendar("day", "UTC")


def periods_of(calendar, days, has_rows=lambda local: True):
    every = range(calendar.period_of(day(0)), calendar.period_of(day(days)))
    return np.array([period for period in every if has_rows(calendar.start(period).astimezone(calendar.zone))])


def late_periods(periods, calendar):
    """Those that ended after they were due."""
    late = []
    for count in range(1, len(periods)):
        known = periods[:count][periods[:count] >= periods[count - 1] - memory_span(calendar)]
        if calendar.end(int(periods[count])) > due(known, timedelta(0), calendar):
            late.append(calendar.show(calendar.start(int(periods[count]))))
    return late


def test_a_daily_monitor_may_miss_two_days_and_its_usual_delay():
    assert due(periods_of(DAILY, 30), timedelta(hours=3), DAILY) == day(32) + timedelta(hours=3)


def test_weekends_are_not_missed_but_weekdays_are():
    weekdays = periods_of(DAILY, 100, lambda local: local.weekday() < 5)
    assert late_periods(weekdays, DAILY) == []
    assert due(weekdays[:22], timedelta(0), DAILY) == day(32)  # Tuesday's were the last; Thursday ends
    assert due(weekdays[:25], timedelta(0), DAILY) == day(37)  # Friday's were the last; Tuesday ends


@pytest.mark.parametrize("period", ["hour", "15m"])
def test_office_hours_are_learnt_and_survive_a_change_of_the_clocks(period):
    calendar = Calendar(period, "Europe/Berlin")
    open_hours = periods_of(calendar, 100, lambda local: local.weekday() < 5 and 8 <= local.hour < 18)
    assert late_periods(open_hours, calendar) == []
    until_ten = open_hours[open_hours < calendar.period_of(day(30) + timedelta(hours=9))]
    assert due(until_ten, timedelta(0), calendar) <= day(30) + timedelta(hours=11)


def test_an_off_season_surprises_only_once():
    seasons = periods_of(DAILY, 4 * 365, lambda local: not 6 <= local.month <= 9)
    assert late_periods(seasons, DAILY) == ["2026-10-01"]


def test_one_outage_does_not_become_the_rhythm():
    periods = np.delete(periods_of(DAILY, 60), range(30, 40))
    assert due(periods, timedelta(0), DAILY) <= day(63)
    assert usual_delay([3600] * 20 + [900_000]) == timedelta(hours=1)


@pytest.mark.parametrize("share", [0.15, 0.5, 0.85])
def test_rows_on_random_days_are_seldom_overdue(share):
    rng = np.random.default_rng(3)
    assert len(late_periods(periods_of(DAILY, 10 * 365, lambda _: rng.random() < share), DAILY)) <= 5


def test_weekly_batches_on_a_daily_calendar_are_on_time_and_monthly_ones_from_the_second():
    assert late_periods(periods_of(DAILY, 400)[::7], DAILY) == []
    assert late_periods(periods_of(DAILY, 400)[::30], DAILY) == ["2026-02-04"]
