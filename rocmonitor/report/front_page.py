"""The dashboard's list of monitors."""

from collections.abc import Sequence
from datetime import UTC, datetime

from rocmonitor.queries.overview import BLIND_STATES, MonitorSummary, worst_first
from rocmonitor.report.formatting import counted
from rocmonitor.report.status_text import headline_of, state_text, status_notes
from rocmonitor.report.templating import render

FLATTEST_TREND = 0.15  # of AUC, from the bottom to the top, so that noise looks like noise


def front_page(summaries: Sequence[MonitorSummary]) -> str:
    """Render a card for each monitor, the worst first."""
    cards = [_card(each) for each in worst_first(summaries)]
    return render("front", heading=_heading(summaries), cards=cards, as_of=datetime.now(UTC))


def _card(summary: MonitorSummary) -> dict[str, object]:
    status, calendar = summary.status, summary.calendar
    return {
        "monitor": summary,
        "label": state_text(status, calendar) if status and calendar else summary.state,
        "headline": headline_of(status) if status else None,
        "notes": status_notes(status) if status else [],
        "trend": _trend(summary),
    }


def _heading(summaries: Sequence[MonitorSummary]) -> str:
    """A monitor that cannot see may be hiding an incident, so it rules out "Nothing is firing"."""
    firing = sum(each.state == "firing" for each in summaries)
    blind = sum(each.state in BLIND_STATES for each in summaries)
    total = counted(len(summaries), "monitor")
    if firing:
        return f"{firing} of {total} firing" + (f"; cannot tell for {blind} more" if blind else "")
    return f"Cannot tell for {blind} of {total}" if blind else "Nothing is firing"


def _trend(summary: MonitorSummary) -> str:
    """Give the recent AUCs as the points of a line in a box of 100 by 100."""
    aucs = [row["auc"] for row in summary.recent if row["auc"] is not None]
    if len(aucs) < 2:
        return ""
    middle = (max(aucs) + min(aucs)) / 2
    height = max(max(aucs) - min(aucs), FLATTEST_TREND)
    step = 100 / (len(aucs) - 1)
    return " ".join(f"{index * step:.1f},{50 - 90 * (auc - middle) / height:.1f}" for index, auc in enumerate(aucs))
