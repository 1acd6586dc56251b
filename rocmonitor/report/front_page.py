"""The list of monitors: the dashboard's front page, and as a file the portfolio."""

from collections.abc import Sequence
from datetime import UTC, datetime

from rocmonitor.queries.status import BLIND_STATES, Status, worst_first
from rocmonitor.report.formatting import counted
from rocmonitor.report.renderer import render
from rocmonitor.report.status_text import state_text, status_notes

FLATTEST_TREND = 0.15  # of AUC, from the bottom to the top, so that noise looks like noise

WithTrend = tuple[Status, list[float] | None]


def front_page(monitors: Sequence[WithTrend], *, is_report: bool = False, is_config_broken: bool = False) -> str:
    """Render a card for each monitor that needs attention and a line for each other, the worst first."""
    cards, heading = [_card(*each) for each in worst_first(monitors)], _heading([status for status, _ in monitors])
    return render(
        "front",
        heading=heading,
        cards=cards,
        as_of=datetime.now(UTC),
        is_report=is_report,
        is_config_broken=is_config_broken,
    )


def _card(status: Status, aucs: list[float] | None) -> dict[str, object]:
    return {
        "status": status,
        "is_calm": status.state in ("healthy", "learning"),
        "label": state_text(status),
        "headline": status.current,
        "notes": status_notes(status),
        "trend": _trend(aucs or []),
        "trend_width": max(len(aucs or []) - 1, 1),
    }


def _heading(statuses: Sequence[Status]) -> str:
    """A monitor that cannot see may be hiding an incident, so it rules out "Nothing is firing"."""
    firing = sum(each.state == "firing" for each in statuses)
    blind = sum(each.state in BLIND_STATES for each in statuses)
    total = counted(len(statuses), "monitor")
    if firing:
        return f"{firing} of {total} firing" + (f"; cannot tell for {blind} more" if blind else "")
    return f"Cannot tell for {blind} of {total}" if blind else "Nothing is firing"


def _trend(aucs: list[float]) -> str:
    """Give the AUCs as the points of a line, one unit apart, in a box that is 100 high."""
    if len(aucs) < 2:
        return ""
    middle = (max(aucs) + min(aucs)) / 2
    scale = 90 / max(max(aucs) - min(aucs), FLATTEST_TREND)
    return " ".join([f"{index},{int(50 - scale * (auc - middle))}" for index, auc in enumerate(aucs)])
