"""The top of the page: is something wrong, since when, why, and how fresh is this?"""

from rocmonitor.queries.headline import Headline
from rocmonitor.report.sections.subject import Subject, Values
from rocmonitor.report.status_text import headline_of, state_text, status_facts


def read(subject: Subject) -> Values:
    status, calendar, review = subject.status, subject.snapshot.calendar, subject.review
    headline, reference_auc = headline_of(status), status.reference_auc
    # A report on given dates is headed by their AUC, however long ago they were.
    if subject.is_report and review.selection.since is not None and review.pooled_periods:
        auc, interval = review.roc.auc, review.roc.auc_interval()
        if auc is not None and interval is not None:
            headline = Headline(auc, *interval, *review.span, all(each.settled for each in review.pooled_periods))
            reference_auc = review.baseline.auc if review.baseline else None
    return {
        "label": state_text(status, calendar),
        "headline": headline,
        "reference_auc": reference_auc,
        "facts": status_facts(status, calendar),
    }
