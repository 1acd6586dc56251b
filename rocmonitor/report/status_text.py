"""A monitor's status in words, alike in the terminal and on pages."""

from rocmonitor.queries.status import Status
from rocmonitor.report.formatting import counted, listed_counts, state_word

UNMATCHED = (
    "labels matched nothing: their id was not scored (at their time, if they have one), or its row was "
    "dropped. If their time is that of the outcome, set labels.match_time = false and add them again."
)
BARRED = "labels came for rows that labels.never names. They are kept, and are in no rate."
REPLACE = "To restate earlier batches, ingest them again with --replace."
AMBIGUOUS = "labels fit several scorings of their id. Give them a time."


def state_text(status: Status) -> str:
    """Write the state, and for a monitor that is firing since when."""
    since = f" since {status.calendar.show(status.firing_since)}" if status.firing_since else ""
    return state_word(status.state) + since


def status_notes(status: Status) -> list[str]:
    """List what someone must know beside the state: who is not being told, and what is not judged yet."""
    notes = [
        f"silenced{'' if rule == 'all' else f' for {rule}'} until {until:%Y-%m-%d %H:%M}"
        for rule, until in status.silenced.items()
    ]
    if status.notices:
        notes.append(counted(status.notices, "notice"))
    if status.rules_off:
        notes.append(f"turned off: {', '.join(status.rules_off)}")
    if status.undelivered:
        notes.append(f"{counted(status.undelivered, 'message')} undelivered")
    if status.awaiting_labels:
        notes.append(f"awaiting labels for {counted(status.awaiting_labels, 'row')}")
    return notes


def status_facts(status: Status) -> dict[str, str | None]:
    """Give the details by title. Those that do not apply are empty or None."""
    detectable = [f"{drop:.3f} in a {span}" for span, drop in status.detectable.items() if drop is not None]
    rows = {
        "in all": status.row_count,
        "await labels": status.awaiting_labels,
        "repeats left out": status.repeated_rows,
    }
    latest = projected = None
    if settled := status.latest:
        span = status.calendar.show_span(settled.start, settled.end)
        latest = f"{settled.auc:.3f} ({span}{'' if settled.settled else ', young'})"
    if young := status.projected:
        span = status.calendar.show_span(young.start, young.end)
        projected = f"{young.auc:.3f} ({young.low:.3f}–{young.high:.3f}) for {span}, once all labels are in"
    applies = (f"{key} applies to rows after {moment:%Y-%m-%d %H:%M}." for key, moment in status.applies_from.items())
    evaluated = f"{status.evaluated_at:%Y-%m-%d %H:%M %Z}" if status.evaluated_at else "never"
    if status.is_behind:
        evaluated += ". New data waits for `rocmonitor evaluate`."
    return {
        "Why": status.reason,
        "Projected AUC": projected or ("too early for a figure" if latest and status.current is None else None),
        "Latest AUC": latest,
        "Reference": status.reference,
        "Can detect": f"a drop of {', '.join(detectable)}" if detectable else None,
        "Rows": listed_counts(rows),
        "Deleted": _if_any(status.deleted_rows, "of the rows were deleted from the source, and stay counted."),
        "Unmatched": _if_any(status.unmatched_labels, UNMATCHED),
        "Ambiguous": _if_any(status.ambiguous_labels, AMBIGUOUS),
        "Never labelled": _if_any(status.barred_labels, BARRED),
        "Later batches": " ".join([*applies, REPLACE]) if status.applies_from else None,
        "Undelivered": _if_any(status.undelivered, " ".join(["waiting.", *status.delivery_errors])),
        "Silenced": ", ".join(f"{rule} until {until:%Y-%m-%d %H:%M}" for rule, until in status.silenced.items()),
        "Turned off": ", ".join(status.rules_off),
        "Evaluated": evaluated,
    }


def _if_any(count: int, text: str) -> str | None:
    return f"{count:,} {text}" if count else None
