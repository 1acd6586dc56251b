"""The usual ways to watch a daily AUC. Each standardises it by the days of the reference."""

import numpy as np
from changepoint_online import Focus, Gaussian

from rocmonitor.config import ALL

USUAL_RULE, SIGMAS = "mean − 3σ", 3.0  # NannyML's default threshold, with a chunk for each day
CUSUM_SLACKS = (0.25, 0.5, 1.0)  # in standard deviations. Tables show the one that does best


def rival_statistics(monitor, history=None):
    """The judged days that have an AUC, and each rival's statistic on them."""
    series = (history or monitor.history()).series[ALL].ranked
    aucs, judged = series.summaries["auc"].astype(float), series.periods >= monitor.first_judged
    below = (aucs[~judged].mean() - aucs[judged]) / aucs[~judged].std(ddof=1)
    detector, focus = Focus(Gaussian(loc=0), side="right"), []
    for value in below.tolist():
        detector.update(value)
        focus.append(detector.statistic())
    statistics = {USUAL_RULE: below, "FOCuS": np.array(focus)}
    for slack in CUSUM_SLACKS:
        running = np.cumsum(below - slack)
        statistics[f"CUSUM {slack}"] = running - np.minimum(np.minimum.accumulate(running), 0)
    return series.periods[judged], statistics


def rival_starts(statistic, bar):
    """The days on which a rival opens an incident. It lasts until the statistic has fallen under half the bar."""
    decided = np.flatnonzero((statistic > bar) | (statistic < bar / 2))
    is_open = statistic[decided] > bar
    return decided[np.diff(is_open, prepend=False) & is_open]


def equal_bars(statistics, incidents):
    """For each rival, the one bar at which it opens so many `incidents` in all these monitors' `statistics`."""
    bars = {}
    for rival in statistics[0]:
        joined = np.concatenate([[*each[rival], -np.inf] for each in statistics])
        for bar in np.geomspace(joined.max(), 1, 400):
            if len(rival_starts(joined, bar)) > incidents:
                break
            bars[rival] = bar
    return bars
