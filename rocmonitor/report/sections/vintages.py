"""How recent periods' labels have come in, beside the reference's at the same ages."""

from rocmonitor.queries.vintages import read_vintages
from rocmonitor.report.charts.vintages import vintage_charts
from rocmonitor.report.sections.subject import Figure, Subject, Values

RECENT_VINTAGES = 24
NOTES = (
    "The share of rows known to be positive by each age. Usual is the reference by age.",
    "Those positives against all other rows.",
)


def read(subject: Subject) -> Values | None:
    snapshot, history = subject.snapshot, subject.review.history
    if not history or not snapshot.habits.has_ages:
        return None
    calendar = snapshot.calendar
    first, last = (calendar.period_of(row["period_start"]) for row in (history[0], history[-1]))
    if subject.review.selection.since is None:
        first = last - max(snapshot.config.labels.wait // calendar.length, RECENT_VINTAGES) + 1
    vintages = read_vintages(snapshot, subject.review.selection.segment, range(first, last + 1))
    if not vintages.has_late_positives:
        return None
    charts = zip(("vintage-rate", "vintage-auc"), vintage_charts(vintages, calendar).items(), NOTES, strict=True)
    return {"heading": subject.rows_name, "figures": [Figure(key, *chart, note) for key, chart, note in charts]}
