"""How large a drop of the AUC a monitor can detect."""

from datetime import timedelta

import numpy as np

from rocmonitor.alerts.baseline import auc_variances, label_counts
from rocmonitor.alerts.levels import DAY, arcsine
from rocmonitor.alerts.replay import looks_for
from rocmonitor.alerts.rules import FEWEST_LABELS, AucDrop, Normal, Series
from rocmonitor.config import MonitorConfig

HORIZONS = {"day": DAY, "week": 7 * DAY, "month": timedelta(days=31)}
MARGIN = 1.1  # standard errors. In theory 0.84 catches four in five, but the error is itself an estimate


def detectable_drops(recent: Series, normal: Normal, config: MonitorConfig) -> dict[str, float | None]:
    """The drop that is caught within each horizon about four times in five, at the `recent` volumes.

    None where the horizon is shorter than a period, holds too few labels, or would miss even a fall to chance.
    """
    drops: dict[str, float | None] = dict.fromkeys(HORIZONS)
    norms, series = normal.baseline.labels, recent.ranked
    if norms is None or not len(series.periods):
        return drops
    rule, rows = AucDrop(series, norms, config), len(series.periods)
    span = series.periods[-1] - series.periods[0] + 1
    for horizon, length in HORIZONS.items():
        periods = min(length // config.calendar.length, looks_for(normal, config).longest)
        count = periods * rows / span
        if count and min(counts.mean() for counts in label_counts(series.evidence)) * max(count, 1) >= FEWEST_LABELS:
            stops = np.arange(min(max(round(count), 1), rows), rows + 1)
            error = float(np.median(rule.read(stops - stops[0], stops).error))
            # Fewer periods are at hand than the horizon will hold, so take off the noise that the others will.
            noise = 1 / float((1 / auc_variances(series.evidence, norms.spreads)).mean())
            error = np.sqrt(max(error**2 - noise * max(1 / rows - 1 / count, 0), 0))
            angle = arcsine(norms.auc.mean) - (series.strictness(-1, max(count, 1)) + MARGIN) * error
            if angle > np.pi / 4:
                drops[horizon] = max(norms.auc.mean - float(np.sin(angle) ** 2), config.alerts.min_drop)
    return drops
