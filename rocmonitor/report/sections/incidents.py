"""The list of incidents."""

from rocmonitor.report.sections.subject import Subject, Values

MOST_SHOWN = 50


def read(subject: Subject) -> Values | None:
    incidents = subject.review.incidents
    if not incidents and not subject.review.history:
        return None
    return {"incidents": incidents[:MOST_SHOWN], "more": len(incidents[MOST_SHOWN:])}
