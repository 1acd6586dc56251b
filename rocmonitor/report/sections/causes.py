"""The likely causes of a change, each with its chart."""

from rocmonitor.config import ALL
from rocmonitor.queries.causes import read_explanation
from rocmonitor.report.charts.causes import cause_chart
from rocmonitor.report.sections.subject import Figure, Subject, Values

MOST_DRAWN, MOST_LISTED = 4, 10


def read(subject: Subject) -> Values | None:
    snapshot, selection = subject.snapshot, subject.review.selection
    is_firing = any(map(subject.review.fires_at_end, subject.review.incidents))
    if selection.segment != ALL or not (snapshot.config.features or (snapshot.config.segments and is_firing)):
        return None
    explanation = read_explanation(snapshot, selection.since, selection.until)
    if not explanation.periods:
        return None
    drawn, calendar = explanation.likely[:MOST_DRAWN], snapshot.calendar
    others = explanation.causes[len(drawn) :]
    return {
        "span": calendar.show_periods(explanation.periods[0], explanation.periods[-1]),
        "verdict": "" if drawn else explanation.verdict,
        "figures": [
            Figure(f"cause-{rank}", cause.text, cause_chart(cause), cause.measure, is_wide=len(drawn) == 1)
            for rank, cause in enumerate(drawn, start=1)
        ],
        "others": others[:MOST_LISTED],
        "more": len(others[MOST_LISTED:]),
    }
