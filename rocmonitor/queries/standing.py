"""The part of a monitor's status that heads its page and makes its line in a list. It is cheap to read for hundreds."""

from datetime import datetime, timedelta
from typing import NamedTuple

from rocmonitor.periods import Calendar
from rocmonitor.queries.headline import Headline, read_headline, read_projection
from rocmonitor.queries.snapshot import Snapshot
from rocmonitor.queries.verdict import Verdict, verdict
from rocmonitor.store import open_items
from rocmonitor.store.open_items import OpenItems

MISSED_PASSES = 3
SHORTEST_STOP = timedelta(hours=1)


class Standing(NamedTuple):
    """Is something wrong, since when, why, and how fresh is this? `Status` explains the fields that it shares."""

    state: str
    reason: str
    verdict: Verdict  # as of the last pass, so it does not know that evaluation has stopped
    headline: Headline | None
    projection: Headline | None
    firing_rules: list[str]  # once for each incident
    firing_since: datetime | None
    silenced: dict[str, datetime]
    rules_off: tuple[str, ...]
    undelivered: int
    awaiting_labels: int
    evaluated_at: datetime | None
    evaluation_stopped: bool
    calendar: Calendar


def read_standing(snapshot: Snapshot, items: OpenItems | None = None) -> Standing:
    """Read how the monitor stands at the snapshot's `now`. Pass its `items` if those of all were read at once."""
    connection, name, now, zone = snapshot.connection, snapshot.name, snapshot.now, snapshot.calendar.zone
    items = items or open_items.read(connection, name)[name]
    judged = verdict(connection, name, snapshot.config, snapshot.state, now, is_firing=bool(items.firing))
    state, reason = judged.state, judged.reason
    evaluated_at = snapshot.local(snapshot.state.evaluated_at) if snapshot.state else None
    has_stopped = evaluated_at is not None and now - evaluated_at > _longest_pause(snapshot)
    if has_stopped:
        stopped = f"Evaluation has stopped: the last pass was at {evaluated_at:%Y-%m-%d %H:%M %Z}."
        if state == "firing":
            reason = f"{reason} {stopped}"
        else:
            # Rows that seem overdue may only be waiting for a pass, so the stop is named first.
            symptom = f" {reason}" if state == "no_data" else ""
            state, reason = "no_data", f"{stopped} Start `rocmonitor run`, or check the job that evaluates.{symptom}"
    return Standing(
        state=state,
        reason=reason,
        verdict=judged,
        headline=read_headline(snapshot),
        projection=read_projection(snapshot),
        firing_rules=[rule for rule, _ in items.firing],
        firing_since=snapshot.local(min((start for _, start in items.firing), default=None)),
        silenced={rule or "all": until.astimezone(zone) for rule, until in items.silences.items() if until > now},
        rules_off=snapshot.config.alerts.off,
        undelivered=items.undelivered,
        awaiting_labels=items.awaiting_labels,
        evaluated_at=evaluated_at,
        evaluation_stopped=has_stopped,
        calendar=snapshot.calendar,
    )


def _longest_pause(snapshot: Snapshot) -> timedelta:
    """Passes may come from cron, whose schedule we do not know, so a whole period must go by without one."""
    return max(snapshot.calendar.length, MISSED_PASSES * snapshot.pass_interval, SHORTEST_STOP)
