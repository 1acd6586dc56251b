"""The two sections that follow figures through time: the AUC, and the smaller charts further down."""

from statistics import median

from rocmonitor.plots.score_text import exact_score, show_score
from rocmonitor.queries.review import MOST_PERIODS
from rocmonitor.report.charts.timelines import Timeline
from rocmonitor.report.formatting import counted, flagged
from rocmonitor.report.sections.subject import Figure, Subject, Values

WIDE_INTERVAL = 0.25


def read_auc(subject: Subject) -> Values | None:
    if len(subject.review.history) < 2:
        return None
    history = subject.review.points
    widths = [row["auc_ci_high"] - row["auc_ci_low"] for row in history if row["auc"] is not None]
    note = ""
    if widths and median(widths) > WIDE_INTERVAL:
        note = "With so few labels, each point is mostly chance. A longer window or period steadies it."
    return {
        "heading": _heading(subject),
        "figure": Figure("auc", "AUC", Timeline(subject.review).auc(), note, is_wide=True),
        "cut_to": MOST_PERIODS if len(subject.review.history) == MOST_PERIODS else None,
    }


def read_others(subject: Subject) -> Values | None:
    if len(subject.review.history) < 2:
        return None
    timeline, config = Timeline(subject.review), subject.snapshot.config
    at_threshold = "at the reference’s best threshold"
    if config.threshold_column:
        at_threshold = "at the threshold of each version"
    elif config.threshold_changes:
        at_threshold = "at the threshold of each date"
    elif config.threshold is not None:
        at_threshold = f"when {flagged(exact_score(config.threshold), config.higher_is)}"
    flagging = at_threshold
    if (of_incident := subject.review.flag_threshold) is not None:
        flagging = f"when {flagged(show_score(of_incident), config.higher_is)}, as in the newest incident"
    thresholds = timeline.threshold(subject.threshold_name)
    negatives = f"{subject.words.negative}s".capitalize()
    figures = [
        Figure("flag_rate", "Flagged", timeline.flag_rate(), f"Of all scored rows, {flagging}."),
        Figure("threshold", "Best threshold", thresholds, "It wanders even while the model holds."),
        Figure("fp", "False positives", timeline.false_positives(), f"{negatives} flagged {at_threshold}."),
        Figure("volume", "Rows", timeline.volume(), "With or without a label."),
        Figure("psi", "Score shift", timeline.psi(), "PSI against the reference."),
    ]
    figures = [figure for figure in figures if figure.chart]
    if len(figures) % 2:  # they stand in two columns
        figures[0] = figures[0]._replace(is_wide=True)
    return {"heading": _heading(subject), "figures": figures}


def _heading(subject: Subject) -> str:
    window, period = subject.review.selection.window, subject.period_name
    if (size := subject.review.periods_a_point) > 1:
        return f"{subject.rows_name}, {counted(size, period)} to a point"
    step = f"{period} by {period}" if window == 1 else f"in windows of {counted(window, period)}"
    return f"{subject.rows_name}, {step}"
