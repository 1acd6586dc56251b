"""How a share usually varies with the weekday and the hour, as one factor for each."""

from functools import lru_cache

import numpy as np

from rocmonitor.alerts.rhythm import SATURDAY
from rocmonitor.periods import DAY, Calendar
from rocmonitor.stats.arrays import Floats, Integers

CYCLES = (2, 7, 24)  # weekend or not, which takes few rows to learn; then the weekdays and the hours


def learn_seasons(periods: Integers, shares: Floats, rows: Floats, calendar: Calendar) -> list[list[float]]:
    """The factors of each cycle. Each is drawn towards 1 as far as chance may have made it."""
    if calendar.length > DAY or (periods[-1] - periods[0] + 1) * calendar.length < 14 * DAY or not shares.any():
        return []
    seasons, hits, expected = [], shares * rows, rows * np.average(shares, weights=rows)
    for size, slots in zip(CYCLES, _slots(periods, calendar), strict=True):
        seen, usual = np.bincount(slots, hits, size), np.bincount(slots, expected, size)
        used = usual > 0
        beyond_chance = ((seen - usual)[used] ** 2 / usual[used]).sum() - (used.sum() - 1)
        prior = usual.sum() / max(beyond_chance, 1e-9)  # the hits at which a slot's own share counts for half
        factors = (seen + prior) / (usual + prior)
        seasons.append(factors.tolist())
        expected = expected * factors[slots]
    return seasons


def seasonal_factors(seasons: list[list[float]], periods: Integers, calendar: Calendar) -> Floats:
    """How many times its mean the share usually is in each of the `periods`."""
    if not seasons:
        return np.ones(len(periods))
    return np.asarray(np.prod(list(map(np.take, seasons, _slots(periods, calendar))), axis=0))


def _slots(periods: Integers, calendar: Calendar) -> Integers:
    return np.array([_slots_of(period, calendar) for period in periods.tolist()], np.int64).reshape(-1, len(CYCLES)).T


@lru_cache(maxsize=4096)
def _slots_of(period: int, calendar: Calendar) -> tuple[int, int, int]:
    start = calendar.start(period).astimezone(calendar.zone)
    return start.weekday() >= SATURDAY, start.weekday(), start.hour if calendar.within_day else 0
