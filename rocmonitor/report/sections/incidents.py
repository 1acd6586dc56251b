"""The list of incidents: the alerts, and folded away under them the notices."""

from urllib.parse import quote, urlencode

from rocmonitor.config import ALL
from rocmonitor.queries import Row
from rocmonitor.queries.tables import by_fault
from rocmonitor.report.sections.subject import Subject, Values

MOST_SHOWN = 50
MOST_UNFOLDED = 3  # on the dashboard, where the charts come next


def read(subject: Subject) -> Values | None:
    incidents = [row | {"link": link_to(subject, row), "parts": []} for row in subject.review.incidents]
    if not incidents and not (subject.is_report and subject.review.history):
        return None
    alerts, notices = ([row for row in incidents if row["level"] == level] for level in ("alert", "notice"))
    alerts = _with_segments_folded(alerts)
    unfolded = MOST_SHOWN if subject.is_report else MOST_UNFOLDED
    return {
        "unfolded": alerts[:unfolded],
        "folded": alerts[unfolded:MOST_SHOWN],
        "notices": notices[:MOST_SHOWN],
        "more": len(alerts[MOST_SHOWN:]) + len(notices[MOST_SHOWN:]),
    }


def _with_segments_folded(alerts: list[Row]) -> list[Row]:
    """Name the segments that share a fault of the whole under it. Their own figures, of other dates, would confuse."""
    folded = set()
    for chief, *others in by_fault(alerts):
        if chief["segment"] == ALL:
            chief["parts"] = [row for row in others if row["segment"] != ALL and row["state"] == chief["state"]]
            folded |= {row["id"] for row in chief["parts"]}
    return [row for row in alerts if row["id"] not in folded]


def link_to(subject: Subject, incident: Row) -> str:
    """The address of the page of an incident's segment and dates, which opens with its causes."""
    show = subject.snapshot.calendar.show
    choice = {} if incident["segment"] == ALL else {"segment": incident["segment"]}
    choice["since"] = show(incident["onset"])
    if incident["end"]:
        choice["until"] = show(incident["end"])
    return f"?{urlencode(choice, quote_via=quote)}#controls"
