"""The top of the page: is something wrong, since when, why, and how fresh is this?"""

from rocmonitor.report.sections.subject import Subject, Values
from rocmonitor.report.status_text import latest_span, state_text, status_facts


def read(subject: Subject) -> Values:
    status, calendar = subject.status, subject.snapshot.calendar
    return {
        "label": state_text(status, calendar),
        "span": latest_span(status, calendar),
        "facts": status_facts(status, calendar),
    }
