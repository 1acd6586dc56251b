"""Rows of the history, from the counters of the periods in their windows."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rocmonitor.alerts.account import Account, Stage
from rocmonitor.alerts.baseline import Baseline
from rocmonitor.alerts.cutoffs import flags_no_labels
from rocmonitor.alerts.wording import show_labelled_range
from rocmonitor.config import MonitorConfig
from rocmonitor.queries import Row
from rocmonitor.stats import Counters
from rocmonitor.stats.arrays import Flags, Floats, ratio
from rocmonitor.stats.uncertainty import wilson_interval
from rocmonitor.stats.windows import NEGATIVES, POSITIVES, Curves, Windows

YOUNG = "young labels; those so far would mislead"
PROJECTED = ("projected_auc", "projected_auc_low", "projected_auc_high")
AT_THRESHOLD = ("tp", "fp", "tpr", "fpr", "ppv", "threshold_regret")
NEED_FAIR_LABELS = (
    *("auc", "auc_bound_low", "auc_bound_high", "auc_ci_low", "auc_ci_high", "gini", "ks", "average_precision"),
    *("best_threshold", "best_tpr", "best_fpr", "threshold_drift", "threshold_regret", "tpr", "fpr", "ppv"),
    "positive_rate",
)


def history_rows(
    monitor: str, segment: str, accounts: Mapping[int, Account], windows: Sequence[range], baseline: Baseline | None
) -> list[Row]:
    """State a row for each of the `windows`, which must hold one of the periods. A pass, charts and `check` use it."""
    config, rows = next(iter(accounts.values())).config, []
    unsettled = {period for period, each in accounts.items() if each.stage is not Stage.SETTLED}
    misleading = {period for period in unsettled if not accounts[period].is_fair}
    is_withheld = [not misleading.isdisjoint(window) for window in windows]
    counters = {period: each.shown for period, each in accounts.items()}
    figures = _figures(counters, windows, np.array(is_withheld), baseline, config)
    for window, withheld, row in zip(windows, is_withheld, figures, strict=True):
        is_young = withheld and row["positives"] + row["negatives"] > 0
        last = next(accounts[period] for period in reversed(window) if period in accounts)
        row["note"] = _note(row, baseline, is_young, last, config)
        row |= dict.fromkeys(PROJECTED)  # a later step of the pass fills these in
        if is_young:
            row |= dict.fromkeys(NEED_FAIR_LABELS)
        if flags_no_labels(row["threshold"], last.cutoff, config.higher_is):
            row |= dict.fromkeys(AT_THRESHOLD)
        rows.append(history_key(monitor, segment, window, config) | {"settled": unsettled.isdisjoint(window)} | row)
    return rows


def history_key(monitor: str, segment: str, window: range, config: MonitorConfig) -> Row:
    """Give the columns that say which `window` of periods a row is about."""
    calendar = config.calendar
    return {
        "monitor": monitor,
        "segment": segment,
        "window_periods": len(window),
        "window_start": calendar.start(window[0]),
        "period_start": calendar.start(window[-1]),
        "period_end": calendar.end(window[-1]),
    }


def _figures(
    periods: Mapping[int, Counters],
    spans: Sequence[range],
    is_withheld: Flags,
    baseline: Baseline | None,
    config: MonitorConfig,
) -> list[Row]:
    """For each span of periods, the columns that are read from its counters. An undefined one is None."""
    numbers = sorted(periods)
    starts, stops = np.searchsorted(numbers, [(span.start, span.stop) for span in spans]).T
    windows = Windows([periods[number] for number in numbers], starts, stops, config.higher_is)
    curves, counts, weights = windows.curves(~is_withheld), windows.counts, windows.weights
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
    return [dict(zip(columns, row, strict=True)) for row in zip(*values, strict=True)]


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


def _note(row: Row, baseline: Baseline | None, is_young: bool, last: Account, config: MonitorConfig) -> str | None:
    """Say why some of the row's figures are undefined, or cover only a part of its scores."""
    notes = [YOUNG if is_young else _why_no_auc(row)]
    if baseline is None or baseline.labels is None:
        notes.append("no reference yet")
    elif row["ppv"] is None and not is_young and last.cutoff is None:
        notes.append("no labelled row is flagged")
    if last.guessed_cutoff is not None:
        notes.append(show_labelled_range(last.guessed_cutoff, config))
    return "; ".join(filter(None, notes)) or None


def _why_no_auc(row: Row) -> str | None:
    if row["auc"] is not None:
        return None
    if not row["positives"] and not row["negatives"]:
        return "no labels" if row["unlabelled"] else "no scores"
    if row["positives"] and row["negatives"]:
        return "one label has no weight"
    return "no negatives" if row["positives"] else "no positives"
