"""Rows of the history, from the counters of the periods in their windows."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rocmonitor.alerts.baseline import Baseline
from rocmonitor.config import MonitorConfig
from rocmonitor.stats import Counters
from rocmonitor.stats.arrays import Floats
from rocmonitor.stats.uncertainty import wilson_interval
from rocmonitor.stats.windows import NEGATIVES, POSITIVES, Curves, Windows, ratio

Row = dict[str, Any]


def history_key(monitor: str, segment: str, window: range, config: MonitorConfig) -> Row:
    """The columns that say which `window` of periods a history row is about."""
    return {
        "monitor": monitor,
        "segment": segment,
        "window_periods": len(window),
        "window_start": config.calendar.start(window[0]),
        "period_start": config.calendar.start(window[-1]),
        "period_end": config.calendar.end(window[-1]),
    }


def windows_over(periods: Mapping[int, Counters], spans: Sequence[range], config: MonitorConfig) -> Windows:
    """Pool the periods in each span, which must hold at least one of them."""
    numbers = sorted(periods)
    starts, stops = (
        np.array([bisect_left(numbers, getattr(span, end)) for span in spans]) for end in ("start", "stop")
    )
    return Windows([periods[number] for number in numbers], starts, stops, config.higher_is)


def figures(
    periods: Mapping[int, Counters], spans: Sequence[range], baseline: Baseline | None, config: MonitorConfig
) -> list[Row]:
    """For each span of periods, the columns that are read from its counters. An undefined one is None."""
    windows = windows_over(periods, spans, config)
    curves, counts, weights = windows.curves(), windows.counts, windows.weights
    reference_best = baseline.labels.best_threshold if baseline and baseline.labels else np.nan
    thresholds = np.array([config.threshold_in(span[-1]) for span in spans], float)
    thresholds[np.isnan(thresholds)] = reference_best
    interval = wilson_interval(curves.auc, curves.trials, 0.95)
    columns = {
        "row_count": counts.sum(axis=1),
        **dict(zip(("positives", "negatives", "unlabelled", "unscored"), counts.T, strict=True)),
        **{name: column for name, column in curves._asdict().items() if name != "trials"},
        "auc_ci_low": interval[0],
        "auc_ci_high": interval[1],
        "gini": 2 * curves.auc - 1,
        "threshold_drift": curves.best_threshold - reference_best,
        **_at_thresholds(windows, curves, thresholds),
        **_against_reference(windows, baseline),
        "positive_rate": ratio(weights[:, POSITIVES], weights[:, POSITIVES] + weights[:, NEGATIVES]),
        "mean_score": windows.mean_scores(),
    }
    values = map(_with_none, columns.values())
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*values, strict=True)]
    for row in rows:
        row["note"] = "; ".join(filter(None, [_why_no_auc(row), _why_no_comparison(row, baseline)])) or None
    return rows


def _with_none(column: Any) -> list[float | None]:
    values = column.astype(object)
    values[np.isnan(column)] = None
    return list(values)


def _at_thresholds(windows: Windows, curves: Curves, thresholds: Floats) -> dict[str, Floats]:
    """Each window at its own threshold, which is NaN where none is in use yet."""
    distinct, which = np.unique(np.nan_to_num(thresholds), return_inverse=True)
    flagged, weights = windows.flagged(distinct)[np.arange(len(thresholds)), :, which], windows.weights
    flagged[np.isnan(thresholds)] = np.nan
    tp, fp = flagged[:, POSITIVES], flagged[:, NEGATIVES]
    tpr, fpr = ratio(tp, weights[:, POSITIVES]), ratio(fp, weights[:, NEGATIVES])
    return {
        "threshold": thresholds,
        "threshold_regret": np.maximum(0.0, (curves.best_tpr - curves.best_fpr) - (tpr - fpr)),
        "tp": tp,
        "fp": fp,
        "tpr": tpr,
        "fpr": fpr,
        "ppv": ratio(tp, tp + fp),
        "flag_rate": ratio(flagged.sum(axis=1), weights.sum(axis=1)),
    }


def _against_reference(windows: Windows, baseline: Baseline | None) -> dict[str, Floats]:
    undefined = np.full(len(windows.counts), np.nan)
    return {
        "psi": baseline.profile.psi_of(windows) if baseline else undefined,
        "estimated_auc": baseline.profile.estimated_auc_of(windows) if baseline and baseline.labels else undefined,
    }


def _why_no_auc(row: Row) -> str | None:
    if row["auc"] is not None:
        return None
    if not row["positives"] and not row["negatives"]:
        return "no labels" if row["unlabelled"] else "no scores"
    if row["positives"] and row["negatives"]:
        return "one label has no weight"
    return "no negatives" if row["positives"] else "no positives"


def _why_no_comparison(row: Row, baseline: Baseline | None) -> str | None:
    if baseline is None or baseline.labels is None:
        return "no reference yet"
    return "no labelled row is flagged" if row["ppv"] is None else None
