"""How large a drop of the AUC a monitor can detect."""

from datetime import timedelta

import numpy as np

from rocmonitor.alerts.means import arcsine, rate_per_angle
from rocmonitor.alerts.rules.base import FEWEST_LABELS, Context, auc_means
from rocmonitor.alerts.summaries import auc_variances, label_counts
from rocmonitor.periods import DAY

HORIZONS = {"day": DAY, "week": 7 * DAY, "month": timedelta(days=31)}
MARGIN = 0.84  # standard errors, which catch four in five
YOUNG_MARGIN = 4.0  # two comparisons must agree, and early labels show only a part of a fall


def detectable_drops(recent: Context | None, young: Context | None = None) -> dict[str, float | None]:
    """The drop that is caught within each horizon about four times in five, allowing for the delay of the labels.

    It goes by the volumes of the `recent` settled periods and, where labels are late, of the newest, `young` ones.
    None where the horizon is shorter than a period, holds too few labels, or would miss even a fall to chance.
    """
    by_test = [_by_age(young)] if young else []
    if recent:
        by_test.append(_once_settled(recent, int(young.series.periods[-1] - recent.series.periods[-1]) if young else 0))
    return {name: min((drops[name] for drops in by_test if name in drops), default=None) for name in HORIZONS}


def _by_age(context: Context) -> dict[str, float]:
    drops: dict[str, float] = {}
    series, young, config = context.series, context.young, context.config
    if young is None:
        return drops
    for horizon, length in HORIZONS.items():
        count = min(length // config.calendar.length, context.lookbacks.reach)
        if not count or not len(lasts := series.since(young.first_judged + count - 1).periods[-16:]):
            continue
        fall = young.fall(lasts - count + 1, lasts)
        level, error = fall.level[-1], np.median(np.where(np.isnan(fall.size), np.inf, fall.error))
        errors = series.strictness(-1, young.pace(np.array(count), config)) + YOUNG_MARGIN
        angle = arcsine(level) - errors * error / rate_per_angle(level)
        if angle > arcsine(0.5):
            drops[horizon] = max(float(level - np.sin(angle) ** 2), config.alerts.min_drop)
    return drops


def _once_settled(recent: Context, delay: int) -> dict[str, float]:
    drops: dict[str, float] = {}
    series, config = recent.series.ranked, recent.config
    if not recent.has_labels or not len(series.periods):
        return drops
    labels, rows = recent.labels, len(series.periods)
    means = auc_means(series, labels, config)
    span = series.periods[-1] - series.periods[0] + 1
    rarer_label = min(counts.mean() for counts in label_counts(series.summaries))
    sampling = 1 / float((1 / auc_variances(series.summaries, labels.spreads)).mean())
    for horizon, length in HORIZONS.items():
        count = min(length // config.calendar.length - delay, recent.lookbacks.longest) * rows / span
        if count <= 0 or rarer_label * max(count, 1) < FEWEST_LABELS:
            continue
        stops = np.arange(min(max(round(count), 1), rows), rows + 1)
        error = float(np.median(means.over(stops - stops[0], stops).error))
        # Where fewer periods are at hand than the horizon will hold, the others will average out more of the sampling.
        error = np.sqrt(max(error**2 - sampling * max(1 / rows - 1 / count, 0), 0))
        angle = arcsine(labels.auc.mean) - (series.strictness(-1, max(count, 1)) + MARGIN) * error
        if angle > arcsine(0.5):
            drops[horizon] = max(labels.auc.mean - float(np.sin(angle) ** 2), config.alerts.min_drop)
    return drops
