"""The AUC that young periods will have once their labels are in, from how the settled periods before them matured."""

from typing import NamedTuple

import numpy as np

from rocmonitor.alerts.ages import TINY, AgeTables
from rocmonitor.alerts.means import Z_95, arcsine, rate_per_angle, share_in_mean
from rocmonitor.stats.arrays import Floats, Integers

FEWEST_KNOWN = 20  # positives
STEADY_TILT = 150  # the tilt is read from enough periods to be worth so many settled positives
NEIGHBOURS = np.array([1, 2, 4, 6, 8, 12, 16, 24, 32, 48, 64])
TILT_ERROR = 0.15  # of its size: no real change is quite a tilt
IN_NEIGHBOURS = 0.25  # of the variance between periods is left in the tilt


class Projection(NamedTuple):
    """For each window: the final AUC and its 95% interval, which are NaN where too few positives are known."""

    auc: Floats
    low: Floats
    high: Floats


def known_share(settled: AgeTables, ages: Integers) -> Floats:
    """The share of their positives that the `settled` periods had at each of these ages."""
    counts = np.append(settled.level.positives, 0)  # the last is for a period that has not ended
    return np.asarray(np.clip(counts[settled.class_at(ages)] / counts[-2], 0, 1))


def project(
    tables: AgeTables,
    settled: AgeTables,
    settled_auc: float,
    windows: tuple[Integers, Integers],
    known: Floats,
    now: int,
) -> Projection:
    """Project windows of periods, as they stood at the end of the period `now`.

    A window's own positives count as they are. Those still to come are taken to be like the settled periods', with
    the tilt that the window and the periods just before it show.

    Args:
        tables: The age tables of the windows and the periods before them.
        settled: Those of recent settled periods.
        settled_auc: The AUC of those periods.
        windows: The first and the last period of each window.
        known: The share of its positives that each window should have by now.
        now: The last period that has ended.
    """
    firsts, lasts = windows
    positives, _, spread, between_periods = (column[-1] for column in settled.level)
    own, _ = tables.tilts(settled, firsts, lasts, now)
    count = np.maximum(own.positives, 1)
    explained = known * own.information / count  # the part of the final variance that the known positives settle
    to_come = np.maximum(spread - explained, 0)
    tilt, tilt_variance = _recent_tilt(tables, settled, windows, now)
    auc = np.clip(settled_auc - known * own.shortfall / count - tilt * to_come, 0, 1)

    unknown = to_come / max(spread, TINY)
    widening = np.maximum((1 - auc) / max(1 - settled_auc, TINY), 1)  # lower placements vary more
    variance = widening * to_come * known / count + to_come**2 * (tilt_variance + (TILT_ERROR * tilt) ** 2)
    variance += unknown * spread / positives
    variance += unknown**2 * between_periods * (share_in_mean(1 / (lasts - firsts + 1)) + IN_NEIGHBOURS)
    variance += spread / positives / 10  # a placement is not quite a share of the final negatives
    reach = Z_95 * np.sqrt(variance) / rate_per_angle(auc, nearest_end=2.5e-4)
    angles = np.clip(arcsine(auc) + np.array([[0], [-1], [1]]) * reach, 0, np.pi / 2)
    return Projection(*np.where(own.positives >= FEWEST_KNOWN, np.sin(angles) ** 2, np.nan))


def _recent_tilt(
    tables: AgeTables, settled: AgeTables, windows: tuple[Integers, Integers], now: int
) -> tuple[Floats, Floats]:
    """The tilt of each window with as few earlier periods as it takes, and its variance.

    Late labels that come sooner or later than usual move the two comparisons apart, which widens the interval.
    """
    firsts, lasts = (each[:, None] for each in windows)
    same_age, same_arrival = tables.tilts(settled, np.minimum(firsts, lasts - NEIGHBOURS + 1), lasts, now)
    is_steady = same_arrival.size_variance * settled.level.variance[-1] * STEADY_TILT <= 1
    chosen = np.arange(len(firsts)), np.where(is_steady.any(axis=1), is_steady.argmax(axis=1), -1)
    one, other = same_age.size[chosen], same_arrival.size[chosen]
    variance = np.minimum(same_age.size_variance, same_arrival.size_variance)[chosen]
    return (one + other) / 2, variance + ((one - other) / 2) ** 2
