"""A stretch of periods taken together: its ROC curve, what a threshold does, its segments and its scores."""

from typing import Any

from rocmonitor.config import ALL
from rocmonitor.plots.roc_plot import roc_chart, visible_points
from rocmonitor.plots.score_text import show_score
from rocmonitor.queries.review import Review
from rocmonitor.report.charts.distributions import score_charts
from rocmonitor.report.charts.segments import segments_chart
from rocmonitor.report.formatting import counted
from rocmonitor.report.sections.subject import Figure, Subject, Values
from rocmonitor.stats import Counters, Point, Roc

SEGMENTS_SHOWN = 10


def read(subject: Subject) -> Values:
    review = subject.review
    if not review.pooled_periods:
        return {"roc": None}
    roc, cutoffs = review.roc, _cutoffs(subject)
    curve = None
    if roc.auc is not None:
        curve = roc_chart(roc, review.baseline.roc if review.baseline else None, log_fpr=subject.log_fpr)
    heading = f"{subject.rows_name}, {subject.snapshot.calendar.show_span(*review.span)}"
    return {
        "heading": f"{heading}, pooled" if len(review.pooled_periods) > 1 else heading,
        "roc": roc,
        "provisional": sum(not period.settled for period in review.pooled_periods),
        "curve": Figure("roc", "ROC curve", curve),
        "log_fpr": subject.log_fpr,
        "cutoffs": cutoffs,
        "stops": _slider_stops(roc, cutoffs) if cutoffs and not subject.is_report else [],
        "figures": [*_segment_figures(review), *_score_figures(review)],
    }


def _cutoffs(subject: Subject) -> dict[str, Point]:
    """The thresholds that have a name: the one in use, and the best."""
    roc, in_use = subject.review.roc, subject.review.threshold
    best = roc.best()
    if best is None:
        return {}
    return {"Best": best} if in_use is None else {subject.threshold_name: roc.at(in_use), "Best": best}


def _slider_stops(roc: Roc, cutoffs: dict[str, Point]) -> list[dict[str, Any]]:
    """List rising thresholds: the named ones, and rounded ones, whose counts hold for the number as it is shown."""
    named = {point.threshold for point in cutoffs.values()}
    rounded = {show_score(threshold) for threshold in visible_points(roc)["threshold"][1:]}
    rounded -= {show_score(threshold) for threshold in named}
    thresholds = sorted(named | {float(text) for text in rounded})
    tp, fp = roc.counts_at(thresholds)
    return [
        {"threshold": threshold, "label": show_score(threshold), "tp": caught, "fp": false_alarms}
        for threshold, caught, false_alarms in zip(thresholds, tp.tolist(), fp.tolist(), strict=True)
    ]


def _segment_figures(review: Review) -> list[Figure]:
    segments = [each for each in review.segments if each.segment != ALL]
    if not segments:
        return []
    title = "Segments, the lowest AUC first" if segments[0].drop is None else "Segments, the largest drop first"
    note = "The mean of the periods’ AUCs."
    if len(segments) > SEGMENTS_SHOWN:
        note += f" The first {SEGMENTS_SHOWN} of {len(segments):,}."
    return [Figure("segments", title, segments_chart(segments[:SEGMENTS_SHOWN]), note, is_wide=True)]


def _score_figures(review: Review) -> list[Figure]:
    """Draw each label's scores, and also all scores where most rows have no label."""
    now = review.counters
    reference = review.baseline.counters if review.baseline else Counters()
    titles = {"positives": "Scores of positives", "negatives": "Scores of negatives"}
    if now.unlabelled.count > now.positives.count + now.negatives.count:
        titles["scores"] = "All scores"
    parts = [part for part in titles if getattr(now, part).weight]
    charts = score_charts([(getattr(now, part), getattr(reference, part)) for part in parts]) if parts else []
    figures = []
    for part, chart in zip(parts, charts, strict=True):
        note = f"The share in each band, of {counted(getattr(now, part).count, 'row')}."
        figures.append(Figure(part, titles[part], chart, note, is_wide=part == "scores"))
    return figures
