"""What a threshold does to the pooled periods: the named thresholds, the slider's, and one that was typed."""

import math
import shlex
from typing import Any

from rocmonitor.config import ALL
from rocmonitor.errors import InputError
from rocmonitor.plots.roc_plot import visible_points
from rocmonitor.plots.score_text import exact_score, show_score
from rocmonitor.queries.pooled_range import Pooled
from rocmonitor.report.sections.subject import Subject, Target, Values
from rocmonitor.stats import Point, Roc

# The rates are those of `rocmonitor threshold`.
TARGETS = {
    "threshold": "Threshold",
    "fpr": "FPR at most",
    "recall": "Recall at least",
    "precision": "Precision at least",
    "flag_rate": "Flag rate at most",
}


def read(subject: Subject) -> Values | None:
    roc, in_use, best = subject.review.roc, subject.review.threshold, subject.review.roc.best()
    if best is None:
        return None
    if subject.review.pooled.has_no_labels_at(in_use, roc.higher_is):
        in_use = None  # it would seem to catch nothing
    named = {"Best": best} if in_use is None else {subject.threshold_name: roc.at(in_use), "Best": best}
    labels = {point.threshold: show_score(point.threshold) for point in named.values()}
    chosen, problem = next(iter(named.values())), ""
    exact = [] if in_use is None else [subject.review.configured_threshold]
    if subject.target.value:
        try:
            chosen = _point_for(roc, subject.review.pooled, subject.target)
            exact.append(chosen.threshold)
        except InputError as error:
            problem = str(error)
    labels |= {threshold: exact_score(threshold) for threshold in exact if threshold is not None}
    return {
        "named": named,
        "labels": labels,
        "chosen": chosen.threshold,
        "stops": [] if subject.is_report else _slider_stops(roc, labels),
        "targets": TARGETS,
        "target": subject.target,
        "problem": problem,
        "command": "" if problem else _command(subject),
    }


def _point_for(roc: Roc, rows: Pooled, target: Target) -> Point:
    if target.kind not in TARGETS:
        raise InputError(f"Choose one of these targets: {', '.join(TARGETS)}.")
    if target.kind == "threshold" and "%" in target.value:
        raise InputError(f"A threshold is a score, and {target.value} is a rate. Choose which rate beside it.")
    value = _number(target.value)
    if target.kind == "threshold":
        point: Point | None = roc.at(value)
    elif target.kind == "flag_rate":
        point = rows.flagging(value, roc.higher_is)
    else:
        point = roc.threshold_for(**{target.kind: value})
    if point is None:
        raise InputError("No threshold meets that target.")
    if rows.has_no_labels_at(point.threshold, roc.higher_is):
        raise InputError(f"The rates at {exact_score(point.threshold)} are undefined, as its rows get no label.")
    return roc.at(point.threshold)


def _number(text: str) -> float:
    try:
        number = float(text.replace("%", "e-2"))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f'"{text}" is not a number. Write it like 0.01 or 1%.')
    return number


def _command(subject: Subject) -> str:
    """The command that gives the same answer. Without the dates it would pool the whole history."""
    (kind, value), segment = subject.target, subject.review.selection.segment
    if kind == "threshold" or not value:
        return ""
    since, until = map(subject.snapshot.calendar.show, subject.review.span)
    words = ["rocmonitor", "threshold", subject.snapshot.name, f"--{kind.replace('_', '-')}", repr(_number(value))]
    words += ["--version", subject.review.pooled.version] if subject.review.pooled.version else []
    return shlex.join([*words, "--since", since, "--until", until, *([] if segment == ALL else ["--segment", segment])])


def _slider_stops(roc: Roc, labels: dict[float, str]) -> list[dict[str, Any]]:
    """List rising thresholds: the labelled ones, and rounded ones, whose counts hold for the number as it is shown."""
    rounded = {show_score(threshold) for threshold in visible_points(roc)["threshold"][1:]} - set(labels.values())
    labels = {float(text): text for text in rounded} | labels
    thresholds = sorted(labels)
    tp, fp = roc.counts_at(thresholds)
    return [
        {"threshold": threshold, "label": labels[threshold], "tp": caught, "fp": false_alarms}
        for threshold, caught, false_alarms in zip(thresholds, tp.tolist(), fp.tolist(), strict=True)
    ]
