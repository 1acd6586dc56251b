"""The list of incidents: the alerts, and folded away under them the notices."""

from urllib.parse import quote, urlencode

from rocmonitor.config import ALL
from rocmonitor.queries import Row
from rocmonitor.report.sections.subject import Subject, Values

MOST_SHOWN = 50
MOST_UNFOLDED = 3  # on the dashboard, where the charts come next


def read(subject: Subject) -> Values | None:
    incidents = [row | {"link": link_to(subject, row)} for row in subject.review.incidents]
    if not incidents and not (subject.is_report and subject.review.history):
        return None
    alerts, notices = ([row for row in incidents if row["level"] == level] for level in ("alert", "notice"))
    unfolded = MOST_SHOWN if subject.is_report else MOST_UNFOLDED
    return {
        "unfolded": alerts[:unfolded],
        "folded": alerts[unfolded:MOST_SHOWN],
        "notices": notices[:MOST_SHOWN],
        "more": len(alerts[MOST_SHOWN:]) + len(notices[MOST_SHOWN:]),
    }


def link_to(subject: Subject, incident: Row) -> str:
    """The address of the page of an incident's segment and dates, which opens with its causes."""
    show = subject.snapshot.calendar.show
    choice = {} if incident["segment"] == ALL else {"segment": incident["segment"]}
    choice["since"] = show(incident["onset"])
    if incident["end"]:
        choice["until"] = show(incident["end"])
    return f"?{urlencode(choice, quote_via=quote)}#controls"
