"""Young periods: the fall that their labels so far show, and the AUC to expect once all their labels are in."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rocmonitor.alerts import signals
from rocmonitor.alerts.ages import AMONG_ALL, COUNT, LEVELLED, PLAIN, ROWS, AgeTables
from rocmonitor.alerts.contrast import BURSTS, Stretches, lookbacks_in, outside
from rocmonitor.alerts.reference import FEWEST_LABELS, LABELS_NEEDED, learning_periods
from rocmonitor.alerts.summaries import Series, has_auc
from rocmonitor.config import MonitorConfig
from rocmonitor.stats.arrays import Floats, Integers
from rocmonitor.stats.means import TINY, Z_95, Sums, arcsine, rate_at, rate_per_angle

LONGEST_LEARNING = 4  # times that of a reference: how long the reference by age may grow to hold enough positives
STEADY, WIDEST = 0.03, 0.1  # half of a 95% interval: the current AUC aims at the one, and past the other is no figure
WIDEST_DOUBT = 0.1  # the ranking is said to hold only if a fall of the AUC by so much is ruled out
TILT_ERROR = 0.25  # of what is inferred from a tilt, as no real change is quite one


def reference_by_age(tables: AgeTables, config: MonitorConfig) -> AgeTables | None:
    """The first periods whose positives, as known at their end, make a reference. None until there are."""
    if not len(tables.periods):
        return None
    first, most = int(tables.periods[0]), LONGEST_LEARNING * learning_periods(config)
    opening = tables.within(first, first + most)
    for row, period in enumerate(opening.periods.tolist()):
        if period - first + 1 >= learning_periods(config):
            classes = opening.class_at(period - opening.periods[: row + 1])
            if opening.cumulative[np.arange(row + 1), classes, COUNT].sum() >= LABELS_NEEDED:
                return opening[: row + 1]
    return opening if tables.periods[-1] >= first + most else None


class Fall(NamedTuple):
    """How far the mean placement of each of some lookbacks lies under the usual one."""

    size: Floats  # NaN where too little is known
    error: Floats
    sureness: Floats  # in standard errors, with a row for each of the two comparisons
    level: Floats  # the reference's mean placement
    positives: Floats


@dataclass(frozen=True)
class YoungContrast:
    """Holds lookbacks, as they stood when they ended, against the healthy periods before them at the same label age.

    Those periods are older, so they have always reached that age, and a verdict is the same on any later day.
    """

    tables: AgeTables
    reference: AgeTables
    troubled: Stretches

    @cached_property
    def _healthy(self) -> tuple[AgeTables, AgeTables]:
        healthy = self.tables[outside(self.tables.periods, self.troubled)] if self.troubled else self.tables
        return healthy, healthy.without_stalls(self.reference)

    def fall(self, firsts: Integers, lasts: Integers, variation: Floats | float = 0.0) -> Fall:
        """Judge the lookbacks from each of `firsts` to its partner in `lasts`.

        The `variation` is what settled periods have shown of such lookbacks, on the arcsine-root scale. The size is
        that of a fall at the age which the whole reference had reached by then.
        """
        healthy, regular = self._healthy
        counts, known = healthy.periods.searchsorted(firsts), self.tables.known_by(firsts, lasts, lasts)
        usual = healthy.first(counts)._replace(arrived=regular.first(counts).arrived)
        reached = self.reference.class_at(np.maximum(lasts - self.reference.periods[-1], 0))
        positives, level, spread, between_periods = (column[reached] for column in self.reference.level)
        by_share = np.maximum(known.fall_by_share(usual, positives / self.reference.row_count, level), 0)
        same_age, same_arrival = (tilt.less(by_share) for tilt in known.tilts(usual, LEVELLED, AMONG_ALL))
        # Most of what is known comes from the older half of a lookback.
        kept = np.minimum(1, 2 * BURSTS / (lasts - firsts + 1)) + np.minimum(1, BURSTS / np.maximum(counts, 1))
        of_level = np.maximum(between_periods * kept, variation * rate_per_angle(level) ** 2)
        of_tilt = of_level / np.maximum(spread, TINY) ** 2
        is_enough = (same_arrival.positives >= FEWEST_LABELS) & (same_arrival.information > TINY)
        return Fall(
            size=np.where(is_enough, spread * same_arrival.size, np.nan),
            error=np.maximum(spread * np.sqrt(same_arrival.size_variance + of_tilt), TINY),
            sureness=np.array([same_age.sureness(of_tilt), same_arrival.sureness(of_tilt)]),
            level=level,
            positives=same_age.positives,
        )


class Auc(NamedTuple):
    """An AUC with its 95% interval, and the periods that it is of."""

    auc: float
    low: float
    high: float
    first: int
    last: int
    positives: int


@dataclass(frozen=True)
class Projector:
    """Gives the AUC that stretches of one segment's periods will have, by what was known at the end of `now`."""

    series: Series
    tables: AgeTables
    now: int
    config: MonitorConfig
    early: AgeTables | None = None  # stands in for settled periods, so that the AUC is that at its age

    @cached_property
    def model(self) -> tuple[AgeTables, float] | None:
        """The recent periods that had waited for their labels, and their AUC. None while they hold too few."""
        if self.early:
            tables = self.early.tables.copy()
            tables[:, self.early.class_at(np.array(self.now - self.early.periods[-1])) + 1 :] = 0
            early = replace(self.early, tables=tables)
            return early, float(early.level.mean[-1])
        calendar = self.config.calendar
        stop = calendar.period_of(calendar.end(self.now) - self.config.labels.wait)
        ranked = self.series.within(stop - LONGEST_LEARNING * learning_periods(self.config), stop).ranked
        ranked = ranked[np.isin(ranked.periods, self.tables.periods)]
        if ranked.summaries["positives"].sum() < LABELS_NEEDED:
            return None
        auc = float(np.average(ranked.summaries["auc"], weights=ranked.summaries["effective_positives"]))
        return self.tables[np.isin(self.tables.periods, ranked.periods)], auc

    def over(self, firsts: Integers, lasts: Integers) -> Floats:
        """For each stretch: the AUC, the ends of its interval and the positives so far. NaN where too few are known."""
        starts, stops = self.series.periods.searchsorted(firsts), self.series.periods.searchsorted(lasts, side="right")
        summaries = self.series.summaries
        is_fair = summaries["positives"] + summaries["negatives"] + summaries["unlabelled"] > 0
        misleading = Sums(~is_fair & (summaries["rows"] > 0))(starts, stops)
        has_no_table = ~np.isin(self.series.periods, self.tables.periods) & (self.series.periods <= self.now)
        projected = np.where(Sums(has_no_table)(starts, stops), np.nan, self.projected(firsts, lasts))
        auc, low, high, positives = np.where(misleading > 0, projected, self._measured(firsts, lasts))
        is_known = (positives >= 2 * FEWEST_LABELS) & ((misleading > 0) | (high - low <= 2 * WIDEST))
        return np.where(is_known, [auc, low, high, positives], np.nan)

    def current(self, earliest: int) -> Auc | None:
        """The AUC of the fewest newest periods that give a steady one, from the period `earliest` on."""
        firsts = np.unique(np.maximum(self.now - lookbacks_in(self.config.calendar) + 1, earliest))[::-1]
        figures = self.over(firsts, np.full(len(firsts), self.now))
        widths = np.nan_to_num(figures[2] - figures[1], nan=np.inf)
        if not np.isfinite(widths).any():
            return None
        chosen = int(np.maximum(widths, 2 * STEADY).argmin())
        auc, low, high, positives = figures[:, chosen].tolist()
        return Auc(auc, low, high, int(firsts[chosen]), self.now, round(positives))

    def _measured(self, firsts: Integers, lasts: Integers) -> Floats:
        """Where the labels so far are a fair sample, their own AUC is the projection."""
        series = self.series[has_auc(self.series.summaries)]
        signal = signals.auc(series)
        sums = Sums(signal.terms)(series.periods.searchsorted(firsts), series.periods.searchsorted(lasts, side="right"))
        estimate = signal.read(sums)
        positives = np.where(signals.has_enough_labels(sums), sums[:, -2], 0)
        return np.array([rate_at(estimate.value), *signals.interval(estimate), positives])

    def projected(self, firsts: Integers, lasts: Integers) -> Floats:
        """The positives so far count as they are. Those to come are like the model's, with the tilt of the former."""
        if self.model is None:
            return np.full((4, len(firsts)), np.nan)
        model, model_auc = self.model
        model_positives, _, spread, _ = (column[-1] for column in model.level)
        known, usual = self.tables.known_by(firsts, lasts, self.now), model.first(len(model.periods))
        rates = usual.so_far(COUNT) / np.maximum(usual.so_far(ROWS), TINY)
        all_rows = np.maximum(known.so_far(ROWS).sum(axis=-1), TINY)
        share = np.clip(known.so_far(ROWS) @ rates / all_rows / max(rates[-1], TINY), 0, 1)  # known by now
        by_share = known.fall_by_share(usual, rates[-1], model_auc) * (1 - share / 2)
        same_age, same_arrival = (tilt.less(by_share) for tilt in known.tilts(usual, PLAIN, PLAIN))
        count = np.maximum(same_age.positives, 1)
        to_come = np.maximum(spread - share * same_age.information / count, 0)  # of the final placements' variance
        inferred = to_come * (same_age.size + same_arrival.size) / 2
        auc = model_auc - share * same_age.shortfall / count - inferred
        widening = np.maximum(auc * (1 - auc) / max(model_auc * (1 - model_auc), TINY), 1)  # lower ones vary more
        of_tilt = np.minimum(same_age.size_variance, same_arrival.size_variance)
        variance = widening * (to_come * share / count + to_come**2 * of_tilt)
        variance += (to_come * (same_age.size - same_arrival.size) / 2) ** 2  # labels come sooner or later than usual
        variance += (TILT_ERROR * inferred) ** 2 + (TILT_ERROR * by_share) ** 2 + spread / max(model_positives, 1)
        reach = Z_95 * np.sqrt(variance)
        angles = arcsine(auc) + np.array([[0], [-1], [1]]) * reach / rate_per_angle(np.clip(auc, 0, 1), 2.5e-4)
        return np.array([*np.where(reach <= _widest(auc, model_auc), rate_at(angles), np.nan), same_age.positives])


def _widest(auc: Floats, usual: float) -> Floats:
    """A wider interval still says something where the whole of it lies far under the usual AUC."""
    return np.asarray(np.clip(usual - auc - WIDEST / 2, WIDEST, 2 * WIDEST))
