"""How a monitor is doing, and why."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from rocmonitor.config import ALL
from rocmonitor.queries.headline import read_headline
from rocmonitor.queries.snapshot import Snapshot
from rocmonitor.queries.verdict import verdict
from rocmonitor.store import incidents, kept, labels, outbox, pending, rollups, silences

MISSED_PASSES = 3
SHORTEST_STOP = timedelta(hours=1)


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


def read_status(snapshot: Snapshot) -> Status:
    """Read the monitor's status at the snapshot's `now`."""
    connection, name, zone = snapshot.connection, snapshot.name, snapshot.calendar.zone
    judged = verdict(connection, name, snapshot.config, snapshot.state, snapshot.now)
    state, reason = judged.state, judged.reason
    evaluated_at = snapshot.local(snapshot.state.evaluated_at) if snapshot.state else None
    has_stopped = evaluated_at is not None and snapshot.now - evaluated_at > _longest_pause(snapshot)
    if has_stopped:
        stopped = f"Evaluation has stopped: the last pass was at {evaluated_at:%Y-%m-%d %H:%M %Z}."
        if state == "firing":
            reason = f"{reason} {stopped}"
        else:
            # Rows that seem overdue may only be waiting for a pass, so the stop is named first.
            symptom = f" {reason}" if state == "no_data" else ""
            state, reason = "no_data", f"{stopped} Start `rocmonitor run`, or check the job that evaluates.{symptom}"

    totals = rollups.totals(connection, name, ALL)
    totals["unmatched_labels"] += labels.count(connection, name, labels.UNMATCHED)
    totals["ambiguous_labels"] += labels.count(connection, name, labels.AMBIGUOUS)
    firing = incidents.firing(connection, name)
    headline = read_headline(snapshot)
    undelivered = outbox.waiting(connection, name)
    silenced = silences.active(connection, name, snapshot.now)
    return Status(
        monitor=name,
        state=state,
        reason=reason,
        firing=len(firing),
        firing_since=snapshot.local(min((incident.started_at for incident in firing), default=None)),
        latest_period=snapshot.local(headline.start) if headline else None,
        latest_period_end=snapshot.local(headline.end) if headline else None,
        latest_auc=headline.auc if headline else None,
        latest_auc_ci_low=headline.low if headline else None,
        latest_auc_ci_high=headline.high if headline else None,
        latest_settled=headline.settled if headline else None,
        reference=judged.reference,
        reference_auc=judged.reference_auc,
        detectable=judged.detectable,
        kept_rows=kept.row_count(connection, name),
        undelivered=len(undelivered),
        delivery_errors=tuple(dict.fromkeys(entry.last_error for entry in undelivered if entry.last_error)),
        silenced={rule or "all": until.astimezone(zone) for rule, until in silenced.items()},
        rules_off=snapshot.config.alerts.off,
        evaluated_at=evaluated_at,
        evaluation_stopped=has_stopped,
        is_behind=pending.anything(connection, name) or bool(rollups.stale(connection, name)),
        **totals,
    )


def _longest_pause(snapshot: Snapshot) -> timedelta:
    """Passes may come from cron, whose schedule we do not know, so a whole period must go by without one."""
    return max(snapshot.calendar.length, MISSED_PASSES * snapshot.pass_interval, SHORTEST_STOP)
