"""How figures and states are written for people, alike in the terminal, in charts, on pages and in files."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rocmonitor.errors import InputError

if TYPE_CHECKING:
    from rocmonitor.periods import Calendar
    from rocmonitor.queries.status import Status


def write_file(path: Path, content: bytes) -> None:
    try:
        path.expanduser().write_bytes(content)
    except OSError as error:
        raise InputError(
            f"{path} cannot be written: {error.strerror}. Name a file in a folder that you may write to."
        ) from None


def score(value: float | None) -> str:
    """Four digits, and more for a probability that would otherwise round to 1."""
    if value is None:
        return ""
    return f"{value:.10g}" if 0.9995 < value < 1 or abs(value) >= 1e4 else f"{value:.4g}"


def flagged(threshold: str, higher_is: str) -> str:
    return f"score {'≥' if higher_is == 'positive' else '≤'} {threshold}"


def awaited_estimate(row: Mapping[str, Any]) -> float | None:
    """A history row's `estimated_auc`, for as long as labels are missing that would say better."""
    return row["estimated_auc"] if row["unlabelled"] and (not row["settled"] or row["auc"] is None) else None


def state_word(state: str) -> str:
    return "without data" if state == "no_data" else state


def status_facts(status: "Status", calendar: "Calendar") -> dict[str, str | None]:
    detectable = [f"{drop:.3f} in a {span}" for span, drop in status.detectable.items() if drop is not None]
    rows = {
        "in all": status.row_count,
        "await labels": status.awaiting_labels,
        "repeats left out": status.repeated_rows,
    }
    latest = status.latest_period
    evaluated = f"{status.evaluated_at:%Y-%m-%d %H:%M %Z}" if status.evaluated_at else "never"
    return {
        "Why": status.reason,
        "Latest AUC": f"{status.latest_auc:.3f} ({calendar.show(latest)})" if latest else None,
        "Reference": status.reference,
        "Can detect": f"a drop of {', '.join(detectable)}" if detectable else None,
        "Rows": ", ".join(f"{count:,} {what}" for what, count in rows.items() if count),
        "Unmatched": _counted(
            status.unmatched_labels,
            "labels matched nothing: their id was not scored (at their time, if they have one), or its row was "
            "dropped. If their time is that of the outcome, set labels.match_time = false and add them again.",
        ),
        "Ambiguous": _counted(status.ambiguous_labels, "labels fit several scorings of their id. Give them a time."),
        "Undelivered": _counted(status.undelivered, " ".join(["waiting.", *status.delivery_errors])),
        "Silenced": ", ".join(f"{rule} until {until:%Y-%m-%d %H:%M}" for rule, until in status.silenced.items()),
        "Evaluated": evaluated + ". New data waits for `rocmonitor evaluate`." * status.is_behind,
    }


def _counted(count: int, text: str) -> str | None:
    return f"{count:,} {text}" if count else None
