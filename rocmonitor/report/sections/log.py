"""The newest entries of the log. A report lists only the messages, as other entries may name the paths of batches."""

from rocmonitor.queries.tables import read_log
from rocmonitor.report.sections.subject import Subject, Values

MOST_SHOWN = 200
MOST_UNFOLDED = 5  # on the dashboard


def read(subject: Subject) -> Values | None:
    selection = subject.review.selection
    if subject.is_report:
        entries = subject.review.messages
        unfolded, folded = entries[-MOST_SHOWN:], []
    else:
        entries = read_log(subject.snapshot, selection.since, selection.until, with_details=True)[::-1]
        unfolded, folded = entries[:MOST_UNFOLDED], entries[MOST_UNFOLDED:MOST_SHOWN]
    return {"unfolded": unfolded, "folded": folded, "more": len(entries[MOST_SHOWN:])} if entries else None
