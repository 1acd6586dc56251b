"""Many monitors in one transaction, for `status`, the front page and Prometheus."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field

import sqlalchemy as sa

from rocmonitor.config import ALL
from rocmonitor.deployment import Deployment
from rocmonitor.errors import RocMonitorError, StoreError
from rocmonitor.periods import Calendar, Moment
from rocmonitor.queries.snapshot import Snapshot, monitor_names
from rocmonitor.queries.status import Status, read_status
from rocmonitor.queries.tables import Row
from rocmonitor.store import history, incidents

WORST_FIRST = ("firing", "unreadable", "no_data", "learning", "healthy")
BLIND_STATES = ("unreadable", "no_data")
RECENT_PERIODS = 60

log = logging.getLogger("rocmonitor")


@dataclass(frozen=True)
class MonitorSummary:
    """One monitor at a glance. One that cannot be read has only a name, the state "unreadable" and the reason."""

    name: str
    state: str
    reason: str
    status: Status | None = None
    calendar: Calendar | None = None
    latest: Row = field(default_factory=dict)  # the newest period with an AUC
    recent: list[Row] = field(default_factory=list)  # the newest periods, oldest first
    firing_rules: list[str] = field(default_factory=list)  # once for each incident


def read_summaries(deployment: Deployment, name: str | None = None, now: Moment | None = None) -> list[MonitorSummary]:
    """Summarise the named monitor, or else each monitor. One that cannot be read spoils no other.

    Raises:
        ConfigError: There is no monitor of that name.
        StoreError: The database failed, and only it could have said which monitors there are.
    """
    try:
        with deployment.store.read() as connection:
            names = monitor_names(deployment, connection)
            if name is not None:
                if name not in names:
                    deployment.check_known(name)
                names = [name]
            return [_summary_or_failure(deployment, connection, each, now) for each in names]
    except StoreError as error:
        names = [each for each in deployment.config.monitors if name in (None, each)]
        if not names:
            raise
        return [MonitorSummary(each, "unreadable", str(error)) for each in names]


def worst_first(summaries: Sequence[MonitorSummary]) -> list[MonitorSummary]:
    """Sort by state, and within a state by how far the AUC has fallen."""
    return sorted(summaries, key=lambda each: (WORST_FIRST.index(each.state), -_drop(each.status), each.name))


def _drop(status: Status | None) -> float:
    if status is None or status.latest_auc is None:
        return -1
    return (status.reference_auc or 0) - status.latest_auc


def _summary_or_failure(
    deployment: Deployment, connection: sa.Connection, name: str, now: Moment | None
) -> MonitorSummary:
    try:
        return _summary(Snapshot(deployment, connection, name, now))
    except RocMonitorError as error:
        return MonitorSummary(name, "unreadable", str(error))
    except sa.exc.DBAPIError:
        raise  # the transaction is lost, and the other monitors with it
    except Exception:
        log.exception("%s: a fault in rocmonitor itself. Please report it.", name)
        return MonitorSummary(name, "unreadable", "A fault in rocmonitor itself. The log has the details.")


def _summary(snapshot: Snapshot) -> MonitorSummary:
    connection, name, status = snapshot.connection, snapshot.name, read_status(snapshot)
    latest = history.latest_auc(connection, name, ALL)
    return MonitorSummary(
        name,
        status.state,
        status.reason,
        status,
        snapshot.calendar,
        latest=latest._asdict() if latest else {},
        recent=history.read(connection, name, ALL, 1, last=RECENT_PERIODS),
        firing_rules=[row.rule for row in incidents.firing(connection, name)] if status.firing else [],
    )
