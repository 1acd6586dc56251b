"""Rows or labels are overdue."""

from rocmonitor.alerts.memory import Flow
from rocmonitor.alerts.rules.base import Present, PresentRule
from rocmonitor.periods import from_micros

# Each of these also keeps labels from reaching the rows, and says why.
CAUSES_OF_NO_LABELS = ("missing_scores", "no_positives", "unmatched_labels")


class NoData(PresentRule):
    """Fires when data is overdue by the monitor's own rhythm. An archive, which was never on time, pages nobody."""

    name = "no_data"
    chart = "row_count"

    @classmethod
    def check(cls, present: Present) -> str | None:
        flow = overdue_flow(present)
        if flow is None or not flow.live:
            return None
        is_explained = flow is present.memory.labels and not present.firing.isdisjoint(CAUSES_OF_NO_LABELS)
        return None if is_explained and cls.name not in present.firing else describe_overdue(flow, present)


def overdue_flow(present: Present) -> Flow | None:
    """The flow of rows if they are overdue, or else that of labels if they are."""
    rows, labels = present.memory.rows, present.memory.labels
    if rows.is_overdue(present.now):
        return rows
    return labels if labels.is_overdue(present.now) and labels.newest != rows.newest else None


def describe_overdue(flow: Flow, present: Present) -> str:
    """Write the message for a `flow` that `overdue_flow` gave."""
    assert flow.newest is not None and flow.due is not None
    what, calendar = "Rows" if flow is present.memory.rows else "Labels", present.config.calendar
    due = from_micros(flow.due).astimezone(calendar.zone).strftime("%Y-%m-%d %H:%M")
    return f"{what} are overdue: the newest are of {calendar.show_period(flow.newest)}, and more were due by {due}."
