"""How a share usually varies with the weekday and the hour, as one factor for each."""

from functools import lru_cache

import numpy as np

from rocmonitor.alerts.means import DAY
from rocmonitor.periods import Calendar
from rocmonitor.stats.arrays import Floats, Integers

CYCLES = (7, 24)  # the weekdays and the hours


def learn_seasons(periods: Integers, shares: Floats, rows: Floats, calendar: Calendar) -> list[list[float]]:
    """The factors of the weekdays and of the hours. Each is drawn towards 1 as far as chance may have made it."""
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
    weekdays, hours = _slots(periods, calendar)
    return np.asarray(np.take(seasons[0], weekdays) * np.take(seasons[1], hours))


def _slots(periods: Integers, calendar: Calendar) -> Integers:
    return np.array([_weekday_and_hour(period, calendar) for period in periods.tolist()], np.int64).reshape(-1, 2).T


@lru_cache(maxsize=4096)
def _weekday_and_hour(period: int, calendar: Calendar) -> tuple[int, int]:
    start = calendar.start(period).astimezone(calendar.zone)
    return start.weekday(), start.hour if calendar.within_day else 0
