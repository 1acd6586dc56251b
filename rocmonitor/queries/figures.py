"""Rows of the history, from the counters of the periods in their windows."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rocmonitor.alerts.account import Account, Stage
from rocmonitor.alerts.baseline import Baseline
from rocmonitor.alerts.cutoffs import flags_no_labels
from rocmonitor.alerts.wording import show_labelled_range, show_version
from rocmonitor.config import MonitorConfig
from rocmonitor.queries import Row
from rocmonitor.stats.arrays import Flags, Floats, Integers, ratio
from rocmonitor.stats.uncertainty import wilson_interval
from rocmonitor.stats.versions import VersionWindows
from rocmonitor.stats.windows import NEGATIVES, POSITIVES, Curves, Windows

YOUNG = "young labels; those so far would mislead"
LONGEST_NOTE = 255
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
    numbers = sorted(counters)
    starts, stops = np.searchsorted(numbers, [(window.start, window.stop) for window in windows]).T
    pooled = VersionWindows([counters[number] for number in numbers], starts, stops, config.higher_is)
    figures = _figures(pooled, windows, np.array(is_withheld), baseline, config)
    versions = zip(pooled.main_versions, pooled.version_counts.tolist(), strict=True)
    for window, withheld, row, (version, version_count) in zip(windows, is_withheld, figures, versions, strict=True):
        is_young = withheld and row["positives"] + row["negatives"] > 0
        last = next(accounts[period] for period in reversed(window) if period in accounts)
        row["note"] = _note(row, baseline, is_young, last, config)
        if version_count > 1:
            mixed = f"{version_count} versions, and scores are those of {show_version(version)}"
            row["note"] = "; ".join(filter(None, [row["note"], mixed]))[:LONGEST_NOTE]
        row |= dict.fromkeys(PROJECTED)  # a later step of the pass fills these in
        if is_young:
            row |= dict.fromkeys(NEED_FAIR_LABELS)
        cutoff = last.habits.cutoff_in(last.period, version).score if version_count > 1 else last.cutoff
        if flags_no_labels(row["threshold"], cutoff, config.higher_is):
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
    pooled: VersionWindows,
    spans: Sequence[range],
    is_withheld: Flags,
    baseline: Baseline | None,
    config: MonitorConfig,
) -> list[Row]:
    """For each span of periods, the columns that are read from its counters. An undefined one is None."""
    curves, counts, weights = pooled.curves(~is_withheld), pooled.together.counts, pooled.together.weights
    reference_best = np.full(len(spans), np.nan)
    if baseline and baseline.labels:
        reference_best[pooled.main_versions == baseline.counters.version] = baseline.labels.best_threshold
    thresholds = np.array([config.threshold_in(span[-1]) for span in spans], float)
    if config.threshold_column:
        thresholds = pooled.main_thresholds
    is_configured = ~np.isnan(thresholds)
    thresholds = np.where(is_configured, thresholds, reference_best)
    interval = wilson_interval(curves.auc, curves.trials, 0.95)
    columns = {
        "row_count": counts.sum(axis=1),
        **dict(zip(("positives", "negatives", "unlabelled", "unscored"), counts.T, strict=True)),
        **{name: column for name, column in curves._asdict().items() if name != "trials"},
        "auc_ci_low": interval[0],
        "auc_ci_high": interval[1],
        "gini": 2 * curves.auc - 1,
        "threshold_drift": curves.best_threshold - reference_best,
        **_at_thresholds(pooled, curves, thresholds, is_configured, config),
        **_against_reference(pooled, baseline),
        "positive_rate": ratio(weights[:, POSITIVES], weights[:, POSITIVES] + weights[:, NEGATIVES]),
        "mean_score": pooled.of_main_version(lambda windows, _: windows.mean_scores()),
    }
    values = map(_with_none, columns.values())
    return [dict(zip(columns, row, strict=True)) for row in zip(*values, strict=True)]


def _with_none(column: Any) -> list[float | None]:
    values = column.astype(object)
    values[np.isnan(column)] = None
    return list(values)


def _flagged(windows: Windows, thresholds: Floats) -> Floats:
    """Each window at its own threshold, which is NaN where none is in use yet."""
    distinct, which = np.unique(np.nan_to_num(thresholds), return_inverse=True)
    flagged = windows.flagged(distinct)[np.arange(len(thresholds)), :, which]
    flagged[np.isnan(thresholds)] = np.nan
    return flagged


def _at_thresholds(
    pooled: VersionWindows, curves: Curves, thresholds: Floats, is_configured: Flags, config: MonitorConfig
) -> dict[str, Floats]:
    """The counts of versions add up. The reference's best threshold, though, is for its own version alone."""

    def separation(windows: Windows, places: Integers) -> Floats:
        if config.threshold_column:
            rates = ratio(pooled.flagged(lambda scale: scale.threshold, of_main=True)[places], windows.weights)
        else:
            rates = ratio(_flagged(windows, thresholds[places]), windows.weights)
        return rates[:, POSITIVES] - rates[:, NEGATIVES]

    flagged, weights = _flagged(pooled.together, thresholds), pooled.together.weights
    if config.threshold_column:
        flagged[is_configured] = pooled.flagged(lambda scale: scale.threshold)[is_configured]
    flagged[~is_configured & (pooled.version_counts > 1)] = np.nan
    tp, fp = flagged[:, POSITIVES], flagged[:, NEGATIVES]
    tpr, fpr = ratio(tp, weights[:, POSITIVES]), ratio(fp, weights[:, NEGATIVES])
    in_use = pooled.of_main_version(separation) if (pooled.version_counts > 1).any() else tpr - fpr
    return {
        "threshold": thresholds,
        "threshold_regret": np.maximum(0.0, (curves.best_tpr - curves.best_fpr) - in_use),
        "tp": tp,
        "fp": fp,
        "tpr": tpr,
        "fpr": fpr,
        "ppv": ratio(tp, tp + fp),
        "flag_rate": ratio(flagged.sum(axis=1), weights.sum(axis=1)),
    }


def _against_reference(pooled: VersionWindows, baseline: Baseline | None) -> dict[str, Floats]:
    """These are undefined for another version than the reference's. Its own segment has them."""
    figures = dict.fromkeys(["psi", "estimated_auc"], np.full(len(pooled.main_versions), np.nan))
    if baseline:
        profile, version = baseline.profile, baseline.counters.version
        figures["psi"] = pooled.of_main_version(lambda windows, _: profile.psi_of(windows), version)
        if baseline.labels:
            estimated = pooled.of_main_version(lambda windows, _: profile.estimated_auc_of(windows), version)
            figures["estimated_auc"] = estimated
    return figures


def _note(row: Row, baseline: Baseline | None, is_young: bool, last: Account, config: MonitorConfig) -> str | None:
    """Say why some of the row's figures are undefined, or cover only a part of its scores."""
    notes = [YOUNG if is_young else _why_no_auc(row)]
    if baseline is None or baseline.labels is None:
        notes.append("no reference yet")
    elif row["ppv"] is None and row["tp"] is not None and not is_young and last.cutoff is None:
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
