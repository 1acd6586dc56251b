"""The newest batches, on the dashboard only: their names may be paths, which a report should not carry away."""

from rocmonitor.queries.tables import read_batches, read_label_batches
from rocmonitor.report.sections.subject import Subject, Values

MOST_SHOWN = 10


def read(subject: Subject) -> Values | None:
    if subject.is_report:
        return None
    scores, labels = read_batches(subject.snapshot), read_label_batches(subject.snapshot)
    return {"scores": scores[::-1], "labels": labels[::-1], "most": MOST_SHOWN} if scores or labels else None
