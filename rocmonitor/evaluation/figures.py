"""One row of the history, from a window's counters."""

from typing import Any

from rocmonitor.alerts.baseline import Baseline
from rocmonitor.config import MonitorConfig
from rocmonitor.stats import Counters, Point, Roc


def history_key(monitor: str, segment: str, window: range, config: MonitorConfig) -> dict[str, Any]:
    """The columns that say which `window` of periods a history row is about."""
    return {
        "monitor": monitor,
        "segment": segment,
        "window_periods": len(window),
        "window_start": config.calendar.start(window[0]),
        "period_start": config.calendar.start(window[-1]),
        "period_end": config.calendar.end(window[-1]),
    }


def figures(counters: Counters, baseline: Baseline | None, config: MonitorConfig) -> dict[str, Any]:
    """The columns that are read from a window's `counters`. Those that need a `baseline` are None without one."""
    roc = counters.roc(config.higher_is)
    bounds, interval = roc.auc_bounds or (None, None), roc.auc_interval() or (None, None)
    best = roc.best()
    reference_best = baseline.roc.best() if baseline and baseline.roc else None
    threshold = baseline.threshold if baseline else config.threshold
    in_use = None if threshold is None else roc.at(threshold)
    labelled = counters.positives.weight + counters.negatives.weight
    return {
        "row_count": counters.row_count,
        "positives": counters.positives.count,
        "negatives": counters.negatives.count,
        "unlabelled": counters.unlabelled.count,
        "unscored": counters.unscored,
        "auc": roc.auc,
        "auc_bound_low": bounds[0],
        "auc_bound_high": bounds[1],
        "auc_ci_low": interval[0],
        "auc_ci_high": interval[1],
        "gini": roc.gini,
        "ks": roc.ks,
        "average_precision": roc.average_precision,
        "best_threshold": best and best.threshold,
        "best_tpr": best and best.tpr,
        "best_fpr": best and best.fpr,
        "threshold": threshold,
        "threshold_drift": best.threshold - reference_best.threshold if best and reference_best else None,
        "threshold_regret": max(0.0, _separation(best) - _separation(in_use)) if best and in_use else None,
        "tp": in_use and in_use.tp,
        "fp": in_use and in_use.fp,
        "tpr": in_use and in_use.tpr,
        "fpr": in_use and in_use.fpr,
        "ppv": in_use and in_use.precision,
        "psi": baseline.profile.psi(counters) if baseline else None,
        "estimated_auc": baseline.profile.estimated_auc(counters) if baseline and baseline.roc else None,
        "flag_rate": _flag_rate(counters, threshold, config),
        "positive_rate": counters.positives.weight / labelled if labelled else None,
        "mean_score": _mean_score(counters),
        "note": "; ".join(filter(None, [_why_no_auc(counters, roc), _why_no_comparison(reference_best, in_use)]))
        or None,
    }


def _separation(point: Point) -> float:
    return (point.tpr or 0.0) - (point.fpr or 0.0)


def _why_no_auc(counters: Counters, roc: Roc) -> str | None:
    if roc.auc is not None:
        return None
    if not roc.positives and not roc.negatives:
        return "no labels" if counters.unlabelled.count else "no scores"
    if roc.positives and roc.negatives:
        return "one label has no weight"
    return "no negatives" if roc.positives else "no positives"


def _why_no_comparison(reference_best: Point | None, in_use: Point | None) -> str | None:
    if reference_best is None:
        return "no reference yet"
    return "no labelled row is flagged" if in_use and in_use.precision is None else None


def _flag_rate(counters: Counters, threshold: float | None, config: MonitorConfig) -> float | None:
    if threshold is None or not counters.scores.weight:
        return None
    return Roc(counters.scores, counters.negatives, config.higher_is).at(threshold).tpr


def _mean_score(counters: Counters) -> float | None:
    bins, weight = counters.scores.bins, counters.scores.weight
    return float((bins.low / 2 + bins.high / 2) @ (bins.mass / weight)) if weight else None
