"""The newest batches, on the dashboard only: their names may be paths, which a report should not carry away."""

from rocmonitor.queries.tables import read_batches
from rocmonitor.report.sections.subject import Subject, Values

MOST_SHOWN = 10


def read(subject: Subject) -> Values | None:
    batches = [] if subject.is_report else read_batches(subject.snapshot)
    return {"batches": batches[::-1][:MOST_SHOWN], "total": len(batches)} if batches else None
