"""When a monitor's next rows, or labels, are overdue, by the way that they came before."""

from collections.abc import Sequence
from datetime import datetime, timedelta

import numpy as np

from rocmonitor.periods import DAY, Calendar
from rocmonitor.stats.arrays import Integers

WEEK, YEAR = 7 * DAY, 365 * DAY
SEASON = 30 * DAY  # a break that began within this of a year ago may begin again
WEEKS_LEARNT = 8
RECEIPTS_KEPT = 30
SHORTEST_SILENCE = timedelta(minutes=90)  # more than a change of the clocks moves a night
SATURDAY = 5


def memory_span(calendar: Calendar) -> int:
    """How many periods before the newest `due` reads."""
    return max((YEAR + SEASON) // calendar.length, 32)


def due(periods: Integers, delay: timedelta, calendar: Calendar, missed_gaps: int = 2) -> datetime:
    """When data is overdue: after so many of the usual gaps between `periods`, not counting nights and weekends."""
    newest = int(periods[-1])
    recent = periods[periods > newest - max(WEEKS_LEARNT * WEEK // calendar.length, 32)]
    knows_the_week = (newest - periods[0] + 1) * calendar.length >= WEEK
    cycle = max(1, (WEEK if knows_the_week else DAY) // calendar.length)
    cycles = (newest - recent[0] + 1) / cycle
    counts = np.bincount(recent % cycle, minlength=cycle)
    busy = np.flatnonzero(counts >= min(max(cycles / 4, 1), counts.max()))

    def busy_periods_to(period: Integers) -> Integers:
        return np.asarray(period // cycle * len(busy) + busy.searchsorted(period % cycle, side="right"))

    gaps = np.diff(busy_periods_to(periods))
    a_year_ago = np.abs(newest - periods[:-1] - YEAR / calendar.length) <= SEASON / calendar.length
    usual = int(_recurring(gaps[-max(len(recent), RECEIPTS_KEPT) :].tolist() or [1], enough=15))
    missed = max(missed_gaps * max(usual, *gaps[a_year_ago], 1), SHORTEST_SILENCE // calendar.length)
    whole, part = divmod(int(busy_periods_to(periods[-1:])[0]) + missed - 1, len(busy))
    silent_from, moment = calendar.end(newest), calendar.end(int(whole * cycle + busy[part]))
    if len(periods) == 1:
        moment = max(moment, silent_from + WEEK + DAY)
    elif not knows_the_week and any(m.astimezone(calendar.zone).weekday() >= SATURDAY for m in (silent_from, moment)):
        moment += 2 * DAY
    return moment + delay


def usual_delay(delays: Sequence[float]) -> timedelta:
    """How long after a period's end its data may take, from the seconds that it took before."""
    longest = _recurring(delays, enough=8)
    return timedelta(seconds=2 * longest - min(delays))


def _recurring(values: Sequence[float], enough: int) -> float:
    """The largest value, but of `enough` values the second largest: one outage must not become the rule."""
    return sorted(values)[-2 if len(values) >= enough else -1]
