"""How large a drop of the AUC a monitor can detect."""

from datetime import timedelta

import numpy as np

from rocmonitor.alerts.means import DAY, arcsine
from rocmonitor.alerts.rules.base import FEWEST_LABELS, Context, auc_means
from rocmonitor.alerts.summaries import auc_variances, label_counts

HORIZONS = {"day": DAY, "week": 7 * DAY, "month": timedelta(days=31)}
MARGIN = 1.1  # standard errors. In theory 0.84 catches four in five, but the error is itself an estimate


def detectable_drops(recent: Context) -> dict[str, float | None]:
    """The drop that is caught within each horizon about four times in five, at the volumes of the `recent` periods.

    None where the horizon is shorter than a period, holds too few labels, or would miss even a fall to chance.
    """
    drops: dict[str, float | None] = dict.fromkeys(HORIZONS)
    series, config = recent.series.ranked, recent.config
    if not recent.has_labels or not len(series.periods):
        return drops
    labels, rows = recent.labels, len(series.periods)
    means = auc_means(series, labels, config)
    span = series.periods[-1] - series.periods[0] + 1
    rarer_label = min(counts.mean() for counts in label_counts(series.summaries))
    sampling = 1 / float((1 / auc_variances(series.summaries, labels.spreads)).mean())
    for horizon, length in HORIZONS.items():
        count = min(length // config.calendar.length, recent.lookbacks.longest) * rows / span
        if not count or rarer_label * max(count, 1) < FEWEST_LABELS:
            continue
        stops = np.arange(min(max(round(count), 1), rows), rows + 1)
        error = float(np.median(means.over(stops - stops[0], stops).error))
        # Where fewer periods are at hand than the horizon will hold, the others will average out more of the sampling.
        error = np.sqrt(max(error**2 - sampling * max(1 / rows - 1 / count, 0), 0))
        angle = arcsine(labels.auc.mean) - (series.strictness(-1, max(count, 1)) + MARGIN) * error
        if angle > arcsine(0.5):
            drops[horizon] = max(labels.auc.mean - float(np.sin(angle) ** 2), config.alerts.min_drop)
    return drops
