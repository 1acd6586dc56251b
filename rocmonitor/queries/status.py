"""How a monitor is doing, and why."""

from dataclasses import dataclass
from datetime import datetime

from rocmonitor.config import ALL
from rocmonitor.queries.snapshot import Snapshot
from rocmonitor.queries.verdict import verdict
from rocmonitor.store import history, incidents, kept, labels, outbox, pending, rollups, silences


@dataclass(frozen=True)
class Status:
    monitor: str
    state: str  # "learning", "healthy", "firing" or "no_data"
    reason: str
    firing: int  # incidents
    latest_period: datetime | None  # the newest with an AUC
    latest_auc: float | None
    reference: str | None
    reference_auc: float | None
    detectable: dict[str, float | None]  # the fall in AUC that a "day", a "week" and a "month" of labels would show
    row_count: int
    kept_rows: int
    repeated_rows: int
    awaiting_labels: int
    unmatched_labels: int
    ambiguous_labels: int
    undelivered: int  # messages, counted once for each channel
    delivery_errors: tuple[str, ...]
    silenced: dict[str, datetime]  # until when, by rule or "all"
    evaluated_at: datetime | None
    is_behind: bool  # batches or labels have come since


def read_status(snapshot: Snapshot) -> Status:
    connection, name, config, state, now = (
        snapshot.connection,
        snapshot.name,
        snapshot.config,
        snapshot.state,
        snapshot.now,
    )
    zone = config.calendar.zone
    judged = verdict(connection, name, config, state, now)
    latest = history.latest_auc(connection, name, ALL)
    totals = rollups.totals(connection, name, ALL)
    totals["unmatched_labels"] += labels.count(connection, name, labels.UNMATCHED)
    totals["ambiguous_labels"] += labels.count(connection, name, labels.AMBIGUOUS)
    undelivered = outbox.waiting(connection, name)
    silenced = silences.active(connection, name, now)
    return Status(
        monitor=name,
        state=judged.state,
        reason=judged.reason,
        firing=len(incidents.firing(connection, name)),
        latest_period=latest.period_start.astimezone(zone) if latest else None,
        latest_auc=latest.auc if latest else None,
        reference=judged.reference,
        reference_auc=judged.reference_auc,
        detectable=judged.detectable,
        kept_rows=kept.row_count(connection, name),
        undelivered=len(undelivered),
        delivery_errors=tuple(dict.fromkeys(entry.last_error for entry in undelivered if entry.last_error)),
        silenced={rule or "all": until.astimezone(zone) for rule, until in silenced.items()},
        evaluated_at=state.evaluated_at.astimezone(zone) if state and state.evaluated_at else None,
        is_behind=pending.anything(connection, name) or bool(rollups.stale(connection, name)),
        **totals,
    )
