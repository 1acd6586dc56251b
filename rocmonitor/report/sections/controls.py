"""The dashboard's form, which chooses the window, segment and dates."""

from rocmonitor.report.sections.subject import Subject, Values


def read(subject: Subject) -> Values | None:
    if subject.is_report or not subject.status.row_count:
        return None
    return {"segments": subject.snapshot.segments(), "period_name": subject.period_name}
