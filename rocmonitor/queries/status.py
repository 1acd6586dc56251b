"""How each monitor stands, and why. It is "healthy" only where the rules had what they need to look."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any, TypeVar

import sqlalchemy as sa

from rocmonitor.alerts.outlook import Outlook
from rocmonitor.alerts.rules import OF_RANKING
from rocmonitor.config import ALL
from rocmonitor.deployment import Deployment
from rocmonitor.errors import RocMonitorError, StoreError
from rocmonitor.periods import Calendar, Moment
from rocmonitor.queries.current_auc import DatedAuc, read_latest
from rocmonitor.queries.snapshot import Snapshot
from rocmonitor.queries.state import read_baseline, read_state
from rocmonitor.store import batches, incidents, monitors, newest, open_items, outbox, pending, rollups, source_files
from rocmonitor.store.open_items import OpenItems
from rocmonitor.store.schema import Record

WORST_FIRST = ("firing", "unreadable", "no_data", "learning", "healthy")
BLIND_STATES = ("unreadable", "no_data")
MISSED_PASSES = 3
SHORTEST_STOP = timedelta(hours=1)

Details = TypeVar("Details")
log = logging.getLogger("rocmonitor")


@dataclass(frozen=True)
class Status:
    """How a monitor stands, as `Monitor.status` gives it. Times are in the monitor's time zone.

    Attributes:
        monitor: The monitor's name.
        state: "learning", "healthy", "firing" or "no_data". In a list of monitors it may be "unreadable".
        reason: Why it is in that state, in a sentence or two.
        firing: The number of alerts that are firing, in any segment.
        notices: The number of notices that are open. They call for no action, and leave the state as it is.
        firing_rules: The rule of each alert that is firing.
        latest_period: The start of the periods of `latest_auc`.
        latest_auc: The newest AUC that could be judged: that of the newest settled period. One with under 10 of
            either label is pooled with those before it. While no period has settled, it is a young one.
        reference: Which rows the reference is, in words. None while it has no labels.
        reference_auc: The AUC of the reference.
        detectable: The fall in AUC that a "day", a "week" and a "month" of labels would show.
        row_count: The rows that have been counted, apart from reference batches.
        kept_rows: The rows that are kept by id, so that labels can join them.
        repeated_rows: The rows that were left out because they repeat others.
        awaiting_labels: The unlabelled rows of young periods.
        unmatched_labels: The labels whose id matches no scored row.
        ambiguous_labels: The labels that fit several scorings of their id.
        undelivered: The messages that wait, counted once for each channel.
        delivery_errors: Why they could not be delivered.
        silenced: When each silence ends, by its rule or "all".
        evaluated_at: The time of the last pass.
        is_behind: Whether batches or labels have come since that pass.
        firing_since: When the oldest firing alert started.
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
        projected_start: The start of the periods of `projected_auc`.
        projected_end: Their end, exclusive.
        current_auc: The figure that every list and page leads with: `projected_auc`, or else `latest_auc`. None
            while a fall is firing that began after the periods of `latest_auc`, and has no projection yet.
        barred_labels: The labels that came for rows which `labels.never` names. They are in no rate.
        applies_from: For each key that applies only to later batches, the time of the last row counted without it.
        period: The monitor's period, such as "day".
        timezone: Its time zone.
    """

    monitor: str
    state: str
    reason: str
    firing: int = 0
    latest_period: datetime | None = None
    latest_auc: float | None = None
    reference: str | None = None
    reference_auc: float | None = None
    detectable: dict[str, float | None] = field(default_factory=dict)
    row_count: int = 0
    kept_rows: int = 0
    repeated_rows: int = 0
    deleted_rows: int = 0
    awaiting_labels: int = 0
    unmatched_labels: int = 0
    ambiguous_labels: int = 0
    undelivered: int = 0
    delivery_errors: tuple[str, ...] = ()
    silenced: dict[str, datetime] = field(default_factory=dict)
    evaluated_at: datetime | None = None
    is_behind: bool = False
    firing_since: datetime | None = None
    evaluation_stopped: bool = False
    latest_period_end: datetime | None = None
    latest_auc_ci_low: float | None = None
    latest_auc_ci_high: float | None = None
    latest_settled: bool | None = None
    rules_off: tuple[str, ...] = ()
    projected_auc: float | None = None
    projected_auc_low: float | None = None
    projected_auc_high: float | None = None
    projected_start: datetime | None = None
    projected_end: datetime | None = None
    current_auc: float | None = None
    notices: int = 0
    firing_rules: tuple[str, ...] = ()
    barred_labels: int = 0
    applies_from: dict[str, datetime] = field(default_factory=dict)
    period: str = "day"
    timezone: str = "UTC"

    @property
    def calendar(self) -> Calendar:
        """The monitor's periods, in its time zone."""
        return Calendar(self.period, self.timezone)

    @property
    def latest(self) -> DatedAuc | None:
        """`latest_auc` with its interval and dates."""
        figures = self.latest_auc, self.latest_auc_ci_low, self.latest_auc_ci_high
        return _dated(*figures, self.latest_period, self.latest_period_end, self.latest_settled)

    @property
    def projected(self) -> DatedAuc | None:
        """`projected_auc` with its interval and dates."""
        figures = self.projected_auc, self.projected_auc_low, self.projected_auc_high
        return _dated(*figures, self.projected_start, self.projected_end, False)

    @property
    def current(self) -> DatedAuc | None:
        """`current_auc` with its interval and dates."""
        return None if self.current_auc is None else self.projected or self.latest


def _dated(*fields: Any) -> DatedAuc | None:
    return None if fields[0] is None else DatedAuc(*fields)


def read_status(snapshot: Snapshot, items: OpenItems | None = None) -> Status:
    """Read the monitor's status at the snapshot's `now`. Pass its `items` if those of all were read at once."""
    connection, name, config, state = snapshot.connection, snapshot.name, snapshot.config, snapshot.state
    items = items or open_items.read(connection, name)[name]
    outlook = Outlook.of(state.outlook if state else None)
    baseline = read_baseline(snapshot)
    waiting = outbox.waiting(connection, name) if items.counts["undelivered"] else ()
    earlier = {key: batches.newest_counted_without(connection, name, key) for key in config.keys_for_later_batches}
    zone, counts = snapshot.calendar.zone, dict[str, Any](items.counts)
    word, reason = read_state(snapshot, baseline, may_fire=bool(items.alerts))
    status = Status(
        name,
        word,
        reason,
        firing=len(items.alerts),
        firing_rules=tuple(rule for rule, _ in items.alerts),
        firing_since=snapshot.local(min((start for _, start in items.alerts), default=None)),
        reference=baseline.describe() if baseline and baseline.labels else None,
        reference_auc=baseline.auc if baseline else None,
        detectable=dict(outlook.detectable),
        deleted_rows=source_files.deleted_rows(state),
        delivery_errors=tuple(dict.fromkeys(entry.last_error for entry in waiting if entry.last_error)),
        silenced={rule or "all": end.astimezone(zone) for rule, end in items.silences.items() if end > snapshot.now},
        rules_off=config.alerts.off,
        evaluated_at=snapshot.local(state.evaluated_at) if state else None,
        is_behind=pending.anything(connection, name) or bool(rollups.stale(connection, name)),
        applies_from={key: moment.astimezone(zone) for key, moment in earlier.items() if moment},
        period=config.period,
        timezone=config.timezone,
        **counts,
        **_aucs(snapshot, outlook, may_fire=bool(items.alerts)),
    )
    return _if_evaluation_stopped(status, snapshot)


def _aucs(snapshot: Snapshot, outlook: Outlook, *, may_fire: bool) -> dict[str, Any]:
    found: dict[str, Any] = {}
    if latest := read_latest(snapshot):
        found |= {"latest_auc": latest.auc, "latest_auc_ci_low": latest.low, "latest_auc_ci_high": latest.high}
        found |= {"latest_period": snapshot.local(latest.start), "latest_period_end": snapshot.local(latest.end)}
        found |= {"latest_settled": latest.settled}
        found |= {} if may_fire and _has_fallen_since(snapshot, latest.end) else {"current_auc": latest.auc}
    if young := outlook.projected:
        start, end = snapshot.calendar.start(young.first), snapshot.calendar.end(young.last)
        found |= {"projected_auc": young.auc, "projected_auc_low": young.low, "projected_auc_high": young.high}
        found |= {
            "projected_start": snapshot.local(start),
            "projected_end": snapshot.local(end),
            "current_auc": young.auc,
        }
    return found


def _has_fallen_since(snapshot: Snapshot, moment: datetime) -> bool:
    falls = (each for each in incidents.firing(snapshot.connection, snapshot.name) if each.rule in OF_RANKING)
    return any(each.segment == ALL and snapshot.calendar.start(each.since) >= moment for each in falls)


def _if_evaluation_stopped(status: Status, snapshot: Snapshot) -> Status:
    """Passes may come from cron, whose schedule we do not know, so a whole period must go by without one."""
    longest_pause = max(snapshot.calendar.length, MISSED_PASSES * snapshot.pass_interval, SHORTEST_STOP)
    if status.evaluated_at is None or snapshot.now - status.evaluated_at <= longest_pause:
        return status
    stopped = f"Evaluation has stopped: the last pass was at {status.evaluated_at:%Y-%m-%d %H:%M %Z}."
    if status.state == "firing":
        return replace(status, reason=f"{status.reason} {stopped}", evaluation_stopped=True)
    # Rows that seem overdue may only be waiting for a pass, so the stop is named first.
    symptom = f" {status.reason.partition(' Next: ')[0]}" if status.state == "no_data" else ""
    reason = f"{stopped} Start `rocmonitor run`, or check the job that evaluates.{symptom}"
    return replace(status, state="no_data", reason=reason, evaluation_stopped=True)


def read_statuses(
    deployment: Deployment,
    read_details: Callable[[Snapshot], Details] | None = None,
    name: str | None = None,
    now: Moment | None = None,
) -> list[tuple[Status, Details | None]]:
    """Read the named monitor or else each, in one transaction, with what `read_details` gives.

    One that fails spoils no other: it has only a name, the state "unreadable" and the reason.

    Raises:
        ConfigError: There is no monitor of that name.
        StoreError: The database failed, and only it could have said which monitors there are.
    """

    def read_one(each: str) -> tuple[Status, Details | None]:
        try:
            snapshot = Snapshot(deployment, connection, each, now, states.get(each))
            return read_status(snapshot, items[each]), read_details(snapshot) if read_details else None
        except RocMonitorError as error:
            return Status(each, "unreadable", str(error)), None
        except sa.exc.DBAPIError:
            raise  # the transaction is lost, and the other monitors with it
        except Exception:
            log.exception("%s: a fault in rocmonitor itself. Please report it.", each)
            return Status(each, "unreadable", "A fault in rocmonitor itself. The log has the details."), None

    try:
        with deployment.store.read() as connection:
            if name is not None:
                deployment.check_known(name, connection)
            states, items = monitors.by_name(connection), open_items.read(connection, name)
            return [read_one(each) for each in (deployment.names(connection) if name is None else [name])]
    except StoreError as error:
        names = [each for each in deployment.config.monitors if name in (None, each)]
        if not names:
            raise
        return [(Status(each, "unreadable", str(error)), None) for each in names]


def read_trend(snapshot: Snapshot) -> list[float]:
    """Read the AUCs of the newest periods that have one, oldest first."""
    return newest.trend(snapshot.connection, snapshot.name)


def read_newest_rows(snapshot: Snapshot) -> tuple[Record | None, Record | None]:
    """Read the history's newest row, and its newest with an AUC. Each is None if there is none."""
    row = ranked = newest.row(snapshot.connection, snapshot.name)
    if row and row.auc is None:
        ranked = newest.with_auc(snapshot.connection, snapshot.name)
    return row, ranked


def worst_first(monitors: Iterable[tuple[Status, Details]]) -> list[tuple[Status, Details]]:
    """Sort by state, and within a state by how far the current AUC has fallen."""

    def rank(status: Status) -> tuple[int, float, str]:
        drop = -1 if status.current_auc is None else (status.reference_auc or 0) - status.current_auc
        return WORST_FIRST.index(status.state), -drop, status.monitor

    return sorted(monitors, key=lambda each: rank(each[0]))
