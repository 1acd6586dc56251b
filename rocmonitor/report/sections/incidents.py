"""The list of incidents."""

from rocmonitor.report.sections.subject import Subject, Values

MOST_SHOWN = 50
MOST_UNFOLDED = 3  # on the dashboard, where the charts come next


def read(subject: Subject) -> Values | None:
    incidents = subject.review.incidents
    if not incidents and not (subject.is_report and subject.review.history):
        return None
    unfolded = MOST_SHOWN if subject.is_report else MOST_UNFOLDED
    return {
        "unfolded": incidents[:unfolded],
        "folded": incidents[unfolded:MOST_SHOWN],
        "more": len(incidents[MOST_SHOWN:]),
    }
