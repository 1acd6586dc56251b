"""How a monitor is doing, and why."""

from dataclasses import dataclass
from datetime import datetime

from rocmonitor.config import ALL
from rocmonitor.queries.snapshot import Snapshot
from rocmonitor.queries.standing import Standing, read_standing
from rocmonitor.store import kept, labels, outbox, pending, rollups, source_files


@dataclass(frozen=True)
class Status:
    """How a monitor stands, as `Monitor.status` gives it. Times are in the monitor's time zone.

    Attributes:
        monitor: The monitor's name.
        state: "learning", "healthy", "firing" or "no_data".
        reason: Why it is in that state, in a sentence or two.
        firing: The number of incidents that are firing, in any segment.
        latest_period: The start of the periods of `latest_auc`.
        latest_auc: The newest AUC that could be judged: that of the newest settled period. One with under 10 of
            either label is pooled with those before it. While no period has settled, it is provisional.
        reference: Which rows the reference is, in words. None while it has no labels.
        reference_auc: The AUC of the reference.
        detectable: The fall in AUC that a "day", a "week" and a "month" of labels would show.
        row_count: The rows that have been counted, apart from reference batches.
        kept_rows: The rows that are kept by id, so that labels can join them.
        repeated_rows: The rows that were left out because they repeat others.
        awaiting_labels: The unlabelled rows of provisional periods.
        unmatched_labels: The labels whose id matches no scored row.
        ambiguous_labels: The labels that fit several scorings of their id.
        undelivered: The messages that wait, counted once for each channel.
        delivery_errors: Why they could not be delivered.
        silenced: When each silence ends, by its rule or "all".
        evaluated_at: The time of the last pass.
        is_behind: Whether batches or labels have come since that pass.
        firing_since: When the oldest firing incident started.
        evaluation_stopped: Whether the last pass is so long ago that the figures may be out of date.
        latest_period_end: The end of the periods of `latest_auc`, exclusive.
        latest_auc_ci_low: The low end of its 95% interval.
        latest_auc_ci_high: The high end.
        latest_settled: Whether its periods have settled.
        rules_off: The rules that `alerts.off` turns off.
        projected_auc: The AUC that the newest young periods are heading for, allowing for the age of their labels.
        projected_auc_low: The low end of its 95% interval.
        projected_auc_high: The high end.
        deleted_rows: The rows that were deleted from the source's table, and stay counted.
    """

    monitor: str
    state: str
    reason: str
    firing: int
    latest_period: datetime | None
    latest_auc: float | None
    reference: str | None
    reference_auc: float | None
    detectable: dict[str, float | None]
    row_count: int
    kept_rows: int
    repeated_rows: int
    awaiting_labels: int
    unmatched_labels: int
    ambiguous_labels: int
    undelivered: int
    delivery_errors: tuple[str, ...]
    silenced: dict[str, datetime]
    evaluated_at: datetime | None
    is_behind: bool
    firing_since: datetime | None
    evaluation_stopped: bool
    latest_period_end: datetime | None
    latest_auc_ci_low: float | None
    latest_auc_ci_high: float | None
    latest_settled: bool | None
    rules_off: tuple[str, ...]
    projected_auc: float | None
    projected_auc_low: float | None
    projected_auc_high: float | None
    deleted_rows: int


def read_status(snapshot: Snapshot, standing: Standing | None = None) -> Status:
    """Read the monitor's status at the snapshot's `now`. Pass its `standing` if that was read already."""
    connection, name = snapshot.connection, snapshot.name
    standing = standing or read_standing(snapshot)
    headline, young, judged = standing.headline, standing.projection, standing.verdict
    totals = rollups.totals(connection, name, ALL)
    totals["unmatched_labels"] += labels.count(connection, name, labels.UNMATCHED)
    totals["ambiguous_labels"] += labels.count(connection, name, labels.AMBIGUOUS)
    errors = (entry.last_error for entry in outbox.waiting(connection, name) if entry.last_error)
    return Status(
        monitor=name,
        state=standing.state,
        reason=standing.reason,
        firing=len(standing.firing_rules),
        firing_since=standing.firing_since,
        latest_period=snapshot.local(headline.start) if headline else None,
        latest_period_end=snapshot.local(headline.end) if headline else None,
        latest_auc=headline.auc if headline else None,
        latest_auc_ci_low=headline.low if headline else None,
        latest_auc_ci_high=headline.high if headline else None,
        latest_settled=headline.settled if headline else None,
        projected_auc=young.auc if young else None,
        projected_auc_low=young.low if young else None,
        projected_auc_high=young.high if young else None,
        reference=judged.reference,
        reference_auc=judged.reference_auc,
        detectable=judged.detectable,
        kept_rows=kept.row_count(connection, name),
        undelivered=standing.undelivered,
        delivery_errors=tuple(dict.fromkeys(errors)),
        silenced=standing.silenced,
        rules_off=standing.rules_off,
        evaluated_at=standing.evaluated_at,
        evaluation_stopped=standing.evaluation_stopped,
        is_behind=pending.anything(connection, name) or bool(rollups.stale(connection, name)),
        deleted_rows=source_files.deleted_rows(snapshot.state),
        **totals,
    )
