"""Many monitors in one transaction, for `status`, the front page and Prometheus."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

import sqlalchemy as sa

from rocmonitor.deployment import Deployment
from rocmonitor.errors import RocMonitorError, StoreError
from rocmonitor.periods import Moment
from rocmonitor.queries.snapshot import Snapshot
from rocmonitor.queries.standing import Standing, read_standing
from rocmonitor.store import monitors, newest, open_items
from rocmonitor.store.schema import Record

WORST_FIRST = ("firing", "unreadable", "no_data", "learning", "healthy")
BLIND_STATES = ("unreadable", "no_data")

Details = TypeVar("Details")

log = logging.getLogger("rocmonitor")


@dataclass(frozen=True)
class MonitorSummary(Generic[Details]):
    """One monitor at a glance. One that cannot be read has only a name, the state "unreadable" and the reason."""

    name: str
    state: str
    reason: str
    standing: Standing | None = None
    details: Details | None = None


def read_summaries(
    deployment: Deployment,
    read_details: Callable[[Snapshot], Details] | None = None,
    name: str | None = None,
    now: Moment | None = None,
) -> list[MonitorSummary[Details]]:
    """Summarise the named monitor, or else each, with what `read_details` gives. One that fails spoils no other.

    Raises:
        ConfigError: There is no monitor of that name.
        StoreError: The database failed, and only it could have said which monitors there are.
    """

    def summarise(each: str) -> MonitorSummary[Details]:
        try:
            snapshot = Snapshot(deployment, connection, each, now, states.get(each))
            standing, details = read_standing(snapshot, items[each]), read_details(snapshot) if read_details else None
        except RocMonitorError as error:
            return MonitorSummary(each, "unreadable", str(error))
        except sa.exc.DBAPIError:
            raise  # the transaction is lost, and the other monitors with it
        except Exception:
            log.exception("%s: a fault in rocmonitor itself. Please report it.", each)
            return MonitorSummary(each, "unreadable", "A fault in rocmonitor itself. The log has the details.")
        return MonitorSummary(each, standing.state, standing.reason, standing, details)

    try:
        with deployment.store.read() as connection:
            if name is not None:
                deployment.check_known(name, connection)
            states, items = monitors.by_name(connection), open_items.read(connection, name)
            return [summarise(each) for each in (deployment.names(connection) if name is None else [name])]
    except StoreError as error:
        names = [each for each in deployment.config.monitors if name in (None, each)]
        if not names:
            raise
        return [MonitorSummary(each, "unreadable", str(error)) for each in names]


def read_trend(snapshot: Snapshot) -> list[float]:
    """Read the AUCs of the newest periods that have one, oldest first."""
    return newest.trend(snapshot.connection, snapshot.name)


def read_newest_rows(snapshot: Snapshot) -> tuple[Record | None, Record | None]:
    """Read the history's newest row, and its newest with an AUC. Each is None if there is none."""
    row = ranked = newest.row(snapshot.connection, snapshot.name)
    if row and row.auc is None:
        ranked = newest.with_auc(snapshot.connection, snapshot.name)
    return row, ranked


def worst_first(summaries: Iterable[MonitorSummary[Details]]) -> list[MonitorSummary[Details]]:
    """Sort by state, and within a state by how far the AUC has fallen."""
    return sorted(summaries, key=lambda each: (WORST_FIRST.index(each.state), -_drop(each.standing), each.name))


def _drop(standing: Standing | None) -> float:
    if standing is None or standing.headline is None:
        return -1
    return (standing.verdict.reference_auc or 0) - standing.headline.auc
