"""A monitor's history, incidents, batches and log as plain rows: the same for DataFrames, the CLI and HTTP."""

from collections.abc import Collection, Sequence
from datetime import datetime

import sqlalchemy as sa

from rocmonitor.alerts.incidents import RESTATED, IncidentRecord
from rocmonitor.config import ALL
from rocmonitor.errors import InputError
from rocmonitor.periods import Calendar, Moment
from rocmonitor.queries import Row
from rocmonitor.queries.snapshot import Snapshot
from rocmonitor.store import batches, history, incidents, label_batches, logbook, schema


def _types(table: sa.Table, *names: str) -> dict[str, type]:
    return {str(column.name): column.type.python_type for column in (table.c[names] if names else table.c)}


HISTORY_COLUMNS = _types(schema.history)
ALERT_COLUMNS = _types(
    schema.incidents, "id", "monitor", "segment", "rule", "state", "started_at", "detected_at", "resolved_at", "message"
) | _types(schema.incidents, "resolution", "level")
BATCH_COLUMNS = (
    {"batch": str, "reference": bool}
    | _types(schema.batches, "row_count", "positives", "negatives", "unlabelled", "unscored")
    | _types(schema.batches, "first_time", "last_time", "received_at")
)
LABEL_BATCH_COLUMNS = ("batch", "label_count", "positives", "negatives", "received_at")
LOG_COLUMNS = {"at": datetime, "kind": str, "by": str, "note": str, "text": str}


def read_history(
    snapshot: Snapshot,
    window: int = 1,
    segment: str = ALL,
    since: Moment | None = None,
    until: Moment | None = None,
    last: int | None = None,
) -> list[Row]:
    """Read the windows whose last period starts in the range, oldest first. `last` keeps only so many of the newest.

    Raises:
        InputError: The monitor has no such window or segment, or a time cannot be read.
    """
    if window not in snapshot.config.window_sizes:
        sizes = ", ".join(map(str, snapshot.config.window_sizes))
        raise InputError(f"There is no window of {window!r} periods, only {sizes}. Add it to `windows` and evaluate.")
    snapshot.check_segment(segment)
    start, end = (None if moment is None else snapshot.calendar.moment(moment) for moment in (since, until))
    rows = history.read(snapshot.connection, snapshot.name, segment, window, start, end, last)
    for row in rows:
        if row["tp"] is not None and not snapshot.config.weight:  # stored as floats, as they may be sums of weights
            row["tp"], row["fp"] = round(row["tp"]), round(row["fp"])
    return [snapshot.calendar.in_local_time(row) for row in rows]


def read_alerts(snapshot: Snapshot, *, with_onset: bool = False) -> list[Row]:
    """Read every incident, oldest first.

    The `onset` is when the change most likely began, before the rule fired. With it come the `figures`, and the `end`
    of the periods that the change touched, which is None while it lasts.
    """
    rows = []
    for record in incidents.every(snapshot.connection, snapshot.name):
        onset = _extent(record, snapshot.calendar) if with_onset else {}
        rows.append(snapshot.calendar.in_local_time({name: getattr(record, name) for name in ALERT_COLUMNS} | onset))
    return rows


def _extent(record: IncidentRecord, calendar: Calendar) -> Row:
    end = None
    if record.resolved_at:
        stop = min(record.incident.stretch.stop, calendar.first_from(record.resolved_at) + 1)
        end = calendar.start(max(stop, record.incident.findings[-1].period + 1))
    return {"onset": calendar.start(record.since), "end": end, "figures": record.figures}


def by_fault(incidents: Sequence[Row]) -> list[list[Row]]:
    """Gather incidents that overlap in time and of which one explains the other. Each fault's chief one is first."""
    from rocmonitor.alerts.rules import RULES  # it loads NumPy, which reading a table does not need

    faults: list[list[Row]] = []

    def rank(row: Row) -> tuple[bool, bool, bool, int]:
        is_withdrawn = row["resolution"] == RESTATED
        return is_withdrawn, row["level"] != "alert", row["segment"] != ALL, list(RULES).index(row["rule"])

    for row in sorted(incidents, key=rank):
        explaining = (row["rule"], *RULES[row["rule"]].follows)
        same = (fault for fault in faults if fault[0]["rule"] in explaining and _overlap(fault[0], row))
        if fault := next(same, None):
            fault.append(row)
        else:
            faults.append([row])
    return sorted(faults, key=lambda fault: fault[0]["started_at"])


def _overlap(one: Row, other: Row) -> bool:
    start = max(one["started_at"], other["started_at"])
    return all(row["resolved_at"] is None or start <= row["resolved_at"] for row in (one, other))


def read_batches(snapshot: Snapshot) -> list[Row]:
    """Read every batch of scores, oldest first."""
    rows = []
    for shown_name, stored in batches.by_name(snapshot.connection, snapshot.name).items():
        values = stored._asdict() | {"batch": shown_name, "reference": stored.is_reference}
        rows.append(snapshot.calendar.in_local_time({name: values[name] for name in BATCH_COLUMNS}))
    return rows


def read_label_batches(snapshot: Snapshot) -> list[Row]:
    """Read every batch of late labels, oldest first. The first release stored no counts for them."""
    stored = batches.numbered(label_batches.every(snapshot.connection, snapshot.name))
    rows = (batch._asdict() | {"batch": shown_name} for shown_name, batch in stored.items())
    return [snapshot.calendar.in_local_time({name: row[name] for name in LABEL_BATCH_COLUMNS}) for row in rows]


def read_log(
    snapshot: Snapshot,
    since: Moment | None = None,
    until: Moment | None = None,
    kinds: Collection[logbook.Kind] = (),
    *,
    with_details: bool = False,
) -> list[Row]:
    """Read the log from `since` and before `until`, oldest first. Its details are the state, rule and segment."""
    start, end = (None if moment is None else snapshot.calendar.moment(moment) for moment in (since, until))
    names = [*LOG_COLUMNS, *(("state", "rule", "segment") if with_details else ())]
    entries = logbook.read(snapshot.connection, snapshot.name, start, end, kinds)
    rows = (entry._asdict() | {"at": entry.logged_at, "by": entry.done_by} for entry in entries)
    return [snapshot.calendar.in_local_time({name: row[name] for name in names}) for row in rows]
