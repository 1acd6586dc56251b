"""A stretch of periods taken together: its ROC curve, what a threshold does, its segments and its scores."""

from rocmonitor.config import ALL
from rocmonitor.plots.roc_plot import roc_chart
from rocmonitor.report.charts.distributions import score_charts
from rocmonitor.report.charts.segments import segments_chart
from rocmonitor.report.formatting import counted
from rocmonitor.report.sections import thresholds
from rocmonitor.report.sections.subject import Figure, Subject, Values
from rocmonitor.stats import Counters

SEGMENTS_SHOWN = 10


def read(subject: Subject) -> Values:
    review = subject.review
    if not review.pooled_periods:
        return {"roc": None, "last_rows": review.history[-1] if review.history else None}
    roc, baseline = review.roc, review.baseline
    curve = None
    if roc.auc is not None:
        curve = roc_chart(roc, baseline.roc if baseline else None, log_fpr=subject.log_fpr)
    heading = f"{subject.rows_name}, {subject.snapshot.calendar.show_span(*review.span)}"
    return {
        "heading": f"{heading}, pooled" if len(review.pooled_periods) > 1 else heading,
        "roc": roc,
        "is_all_young": bool(review.pooled.young_periods) and not review.pooled.fair.row_count,
        "is_before_trouble": review.is_pooled_before_trouble,
        "window": review.history[0] if len(review.history) == 1 and review.selection.window > 1 else None,
        "young": sum(not period.settled for period in review.pooled_periods) - len(review.pooled.young_periods),
        "notes": review.pooled.notes(subject.snapshot.config),
        "curve": Figure("roc", "ROC curve", curve),
        "log_fpr": subject.log_fpr,
        "reference": baseline.labels if baseline else None,
        "cutoff": thresholds.read(subject),
        "figures": [*_segment_figures(subject), *_score_figures(subject)],
    }


def _segment_figures(subject: Subject) -> list[Figure]:
    segments = subject.review.segments
    if not segments:
        return []
    title = "Segments, the lowest AUC first" if segments[0].drop is None else "Segments, the largest drop first"
    note = "The mean of the periods’ AUCs."
    if projected := subject.review.projected_segments.values():
        first, last = min(each.first for each in projected), max(each.last for each in projected)
        note = (
            f"Each one’s current AUC, from the young labels of {subject.snapshot.calendar.show_periods(first, last)}."
        )
    if unknown := sorted(subject.review.firing_segments - {ALL, *(each.segment for each in segments)}):
        note += f" Firing, with too few labels for a figure: {', '.join(unknown[:SEGMENTS_SHOWN])}."
    if len(segments) > SEGMENTS_SHOWN:
        note += f" The first {SEGMENTS_SHOWN} of {len(segments):,}."
    chart = segments_chart(segments[:SEGMENTS_SHOWN], subject.words.positive)
    return [Figure("segments", title, chart, note, is_wide=True)]


def _score_figures(subject: Subject) -> list[Figure]:
    """Draw each label's scores, and also all scores where most rows have no label."""
    review, words = subject.review, subject.words
    now = review.counters
    reference = review.baseline_of_scale.counters if review.baseline_of_scale else Counters()
    titles = {"positives": f"Scores of {words.positive}s", "negatives": f"Scores of {words.negative}s"}
    if now.unlabelled.count > now.positives.count + now.negatives.count:
        titles["scores"] = "All scores"
    parts = [part for part in titles if getattr(now, part).weight]
    charts = score_charts([(getattr(now, part), getattr(reference, part)) for part in parts]) if parts else []
    figures = []
    for part, chart in zip(parts, charts, strict=True):
        note = f"The share in each band, of {counted(getattr(now, part).count, 'row')}."
        figures.append(Figure(part, titles[part], chart, note, is_wide=part == "scores"))
    return figures
