"""The likely causes of a change, each with its chart, and the features over time."""

from rocmonitor.config import ALL
from rocmonitor.queries.causes import read_feature_courses, read_incident_explanation
from rocmonitor.report.charts.causes import cause_chart, courses_chart
from rocmonitor.report.sections.subject import Figure, Subject, Values

MOST_DRAWN, MOST_LISTED = 4, 10


def read(subject: Subject) -> Values | None:
    snapshot, selection = subject.snapshot, subject.review.selection
    config, calendar = snapshot.config, snapshot.calendar
    if not (config.features or (config.segments and subject.review.real_incidents)):
        return None
    explanation = read_incident_explanation(snapshot, selection.since, selection.until, selection.segment)
    if not explanation.periods or not (config.features or explanation.question.rule):
        return None
    drawn = [cause for cause in explanation.likely if cause.bars][:MOST_DRAWN]
    others = [cause for cause in explanation.causes if not cause.is_likely]
    courses = read_feature_courses(snapshot, explanation, selection.until, MOST_LISTED)
    chart = courses_chart(courses, explanation.periods, calendar)
    return {
        "span": calendar.show_periods(explanation.periods[0], explanation.periods[-1]),
        "is_of_all_rows": selection.segment not in (ALL, explanation.question.segment),
        "figures": [
            Figure(f"cause-{rank}", cause.dated(calendar), cause_chart(cause), cause.measure, is_wide=len(drawn) == 1)
            for rank, cause in enumerate(drawn, start=1)
        ],
        "sentences": [
            *(cause.dated(calendar) for cause in explanation.likely if cause not in drawn),
            *filter(None, [explanation.of_inputs if explanation.likely else explanation.verdict]),
        ],
        "others": [cause.dated(calendar) for cause in others[:MOST_LISTED]],
        "more": len(others[MOST_LISTED:]),
        "courses": Figure("features", "Features over time", chart, "Of all rows, against the reference", is_wide=True),
    }
