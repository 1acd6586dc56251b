"""The top of the page: is something wrong, since when, why, and how fresh is this?"""

from rocmonitor.alerts.reference import FEWEST_LABELS
from rocmonitor.queries.current_auc import DatedAuc
from rocmonitor.queries.review import Selection
from rocmonitor.report.formatting import counted
from rocmonitor.report.sections.incidents import link_to
from rocmonitor.report.sections.subject import Subject, Values
from rocmonitor.report.status_text import state_text, status_facts, status_notes


def read(subject: Subject) -> Values:
    status, review = subject.status, subject.review
    is_selected = review.selection._replace(window=1) != Selection()
    told = (
        row
        for row in review.incidents
        if row["state"] == "firing" and row["message"].partition(" Next: ")[0] in status.reason
    )
    now = {
        "link": None if subject.is_report or is_selected else next((link_to(subject, row) for row in told), None),
        "scope": "",
        "state": status.state,
        "label": state_text(status),
        "reason": status.reason,
        "headline": status.current,
        "settled": status.latest if status.latest != status.current and status.latest_settled else None,
        "reference_auc": status.reference_auc,
        "notes": status_notes(status),
        "is_selected": is_selected,
        "evaluated": status_facts(status)["Evaluated"],
    }
    # Whoever has the dashboard open needs the state now. A report is headed by what it was asked for.
    return {**now, **_of_selection(subject)} if subject.is_report and is_selected else now


def _of_selection(subject: Subject) -> Values:
    review = subject.review
    values: dict[str, object] = {"scope": subject.rows_name, "notes": []}
    values |= dict.fromkeys(["headline", "settled", "reference_auc"])
    if not review.pooled_periods:
        return values | {"state": "no_data", "label": "without data", "reason": "No rows fall in this selection."}
    state, label, reason = _judged(subject)
    auc, interval = review.roc.auc, review.roc.auc_interval()
    reference = review.baseline.labels if review.baseline else None  # pooled, as the headline is
    is_settled = all(period.settled for period in review.pooled_periods)
    return values | {
        "scope": f"{subject.rows_name}, {subject.snapshot.calendar.show_span(*review.span)}",
        "state": state,
        "label": label,
        "reason": reason,
        "headline": None if auc is None or interval is None else DatedAuc(auc, *interval, *review.span, is_settled),
        "reference_auc": reference.pooled_auc if reference else None,
    }


def _judged(subject: Subject) -> tuple[str, str, str]:
    """Give the selection's state, its label and the reason. It is healthy only if the rules could judge it."""
    review = subject.review
    real = [row for row in review.real_incidents if row["level"] == "alert"]
    if firing := [row for row in real if row["state"] == "firing"]:
        since = subject.snapshot.calendar.show(min(row["started_at"] for row in firing))
        return "firing", f"firing since {since}", firing[0]["message"]
    if ended := [row for row in real if row["resolved_at"] > review.span[0]]:
        return "no_data", f"had {counted(len(ended), 'incident')}", ended[0]["message"]
    if subject.status.state == "no_data":
        return "no_data", "without data", subject.status.reason
    if review.baseline is None or review.baseline.labels is None:
        return "learning", "not judged", "These rows have no reference with labels yet."
    first_judged = review.baseline.reference.first_judged
    if not any(row.settled and row.period >= first_judged for row in review.pooled_periods):
        return "learning", "not judged", "No period here has settled after those of the reference."
    if min(review.roc.positives, review.roc.negatives) < FEWEST_LABELS:
        return "no_data", "not judged", f"It takes {FEWEST_LABELS} of each label."
    return "healthy", "healthy", "No rule fired."
