"""What the dashboard and the report show of a monitor, and the templates that show it."""

import shlex
from collections.abc import Iterator
from statistics import median
from typing import Any, NamedTuple
from urllib.parse import quote

import jinja2

from rocmonitor import __version__
from rocmonitor.alerts.reference import period_word
from rocmonitor.config import ALL
from rocmonitor.queries.review import MOST_PERIODS, Review
from rocmonitor.queries.status import read_status
from rocmonitor.queries.tables import read_batches
from rocmonitor.report import formatting
from rocmonitor.report.charts.chart import Chart
from rocmonitor.report.charts.contrasts import score_charts, segments_chart
from rocmonitor.report.charts.curves import roc_chart, visible_points
from rocmonitor.report.charts.timelines import Timeline
from rocmonitor.stats import Counters, Point
from rocmonitor.store import history

SEGMENTS_SHOWN = 10
WIDE_INTERVAL = 0.25


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("rocmonitor.report", "."),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.globals |= {
    "version": __version__,
    "formatting": formatting,
    "period_word": period_word,
    "MOST_PERIODS": MOST_PERIODS,
}
_templates.filters |= {
    "auc": lambda value: "–" if value is None else f"{value:.3f}",
    "rate": lambda value: "–" if value is None else f"{value * 100:.3g}%",
    "whole": lambda value: f"{value:,.0f}",
    "counted": _counted,
    "in_shell": shlex.quote,
    "in_path": lambda name: quote(name, safe=""),
}


class Figure(NamedTuple):
    title: str
    chart: Chart
    note: str = ""


def render(template: str, **values: Any) -> str:
    return _templates.get_template(f"templates/{template}.html").render(values)


def monitor_values(review: Review, *, log_fpr: bool = False) -> dict[str, Any]:
    config, status = review.snapshot.config, read_status(review.snapshot)
    return {
        "review": review,
        "config": config,
        "latest": history.latest_auc(review.snapshot.connection, review.snapshot.name, ALL),
        "batches": read_batches(review.snapshot),
        "status": status,
        "facts": formatting.status_facts(status, config.calendar),
        "figures": _figures(review, log_fpr) if review.pooled_periods else {},
        "cutoffs": _cutoffs(review) if review.pooled_periods else {},
    }


def slider_stops(review: Review, cutoffs: dict[str, Point]) -> list[dict[str, Any]]:
    """Rising thresholds: the named ones, and round ones whose counts hold for the number as it is shown."""
    labels = {formatting.score(threshold) for threshold in visible_points(review.roc)["threshold"][1:]}
    named = {point.threshold for point in cutoffs.values()}
    thresholds = sorted(named | set(map(float, labels - set(map(formatting.score, named)))))
    tp, fp = review.roc.counts_at(thresholds)
    return [
        {"threshold": threshold, "label": formatting.score(threshold), "tp": caught, "fp": flagged}
        for threshold, caught, flagged in zip(thresholds, tp.tolist(), fp.tolist(), strict=True)
    ]


def _cutoffs(review: Review) -> dict[str, Point]:
    best, in_use = review.roc.best(), review.threshold
    if best is None:
        return {}
    return ({} if in_use is None else {_name_in_use(review): review.roc.at(in_use)}) | {"Best": best}


def _name_in_use(review: Review) -> str:
    return "Reference’s best" if review.snapshot.config.threshold is None else "In use"


def _at_threshold(review: Review) -> str:
    config = review.snapshot.config
    if config.threshold is None:
        return "At the reference’s best threshold."
    return f"Flagged when {formatting.flagged(formatting.score(config.threshold), config.higher_is)}."


def _noise_note(review: Review) -> str:
    widths = [row["auc_ci_high"] - row["auc_ci_low"] for row in review.history if row["auc"] is not None]
    if median(widths or [0]) <= WIDE_INTERVAL:
        return ""
    return "With so few labels, each point is mostly chance. A longer window or period steadies it."


def _figures(review: Review, log_fpr: bool) -> dict[str, Figure]:
    figures = (*(_over_time(review) if review.history[1:] else ()), *_pooled(review, log_fpr), *_scores(review))
    return {key: Figure(title, chart, note) for key, title, chart, note in figures if chart}


def _over_time(review: Review) -> Iterator[tuple[str, str, Chart | None, str]]:
    incidents = [row for row in review.incidents if row["segment"] == review.selection.segment]
    timeline = Timeline(review.history, incidents, review.snapshot.config.calendar)
    baselines = (review.references.before(row["period_end"]) for row in review.history)
    normal = [baseline.labels.pooled_auc if baseline and baseline.labels else None for baseline in baselines]
    in_use = _name_in_use(review)
    yield "auc", "AUC", timeline.auc(normal), _noise_note(review)
    yield "threshold", "Best threshold", timeline.threshold(in_use), "It wanders even while the model holds."
    yield "fp", "False positives", timeline.false_positives(), _at_threshold(review)
    yield "volume", "Rows", timeline.volume(), "With or without a label."
    yield "psi", "Score shift", timeline.psi(), "PSI against the reference."


def _pooled(review: Review, log_fpr: bool) -> Iterator[tuple[str, str, Chart | None, str]]:
    if review.roc.auc is not None:
        yield (
            "roc",
            "ROC curve",
            roc_chart(review.roc, review.baseline.roc if review.baseline else None, log_fpr=log_fpr),
            "",
        )
    if segments := [each for each in review.segments if each.segment != ALL]:
        title = "Segments, the lowest AUC first" if segments[0].drop is None else "Segments, the largest drop first"
        cut = f" The first {SEGMENTS_SHOWN} of {len(segments):,}." * (len(segments) > SEGMENTS_SHOWN)
        yield "segments", title, segments_chart(segments[:SEGMENTS_SHOWN]), f"The mean of the periods’ AUCs.{cut}"


def _scores(review: Review) -> Iterator[tuple[str, str, Chart | None, str]]:
    """Each label's scores; and where most rows have no label, all scores."""
    now, normal = review.counters, review.baseline.counters if review.baseline else Counters()
    titles = {"positives": "Scores of positives", "negatives": "Scores of negatives"}
    if now.unlabelled.count > now.positives.count + now.negatives.count:
        titles["scores"] = "All scores"
    parts = [part for part in titles if getattr(now, part).weight]
    charts = score_charts([(getattr(now, part), getattr(normal, part)) for part in parts]) if parts else []
    for part, chart in zip(parts, charts, strict=True):
        yield part, titles[part], chart, f"The share in each band, of {_counted(getattr(now, part).count, 'row')}."
