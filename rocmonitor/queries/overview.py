"""Every monitor at a glance, for the front page and for Prometheus. One that cannot be read spoils no other."""

import logging
from dataclasses import dataclass, field

from rocmonitor.config import ALL
from rocmonitor.deployment import Deployment
from rocmonitor.errors import RocMonitorError
from rocmonitor.periods import Calendar
from rocmonitor.queries.snapshot import read_monitor
from rocmonitor.queries.status import Status, read_status
from rocmonitor.queries.tables import Row
from rocmonitor.store import history, incidents

WORST_FIRST = ("firing", "unreadable", "no_data", "learning", "healthy")
TREND_PERIODS = 60
FLATTEST_TREND = 0.15  # of AUC, from the bottom to the top, so that noise looks like noise

log = logging.getLogger("rocmonitor")


@dataclass(frozen=True)
class MonitorSummary:
    name: str
    state: str
    reason: str
    status: Status | None = None
    calendar: Calendar | None = None
    latest: Row = field(default_factory=dict)  # the newest period with an AUC
    recent: list[Row] = field(default_factory=list)
    firing_rules: list[str] = field(default_factory=list)  # once for each incident

    @property
    def drop(self) -> float:
        return (self.status.reference_auc or 0) - self.latest["auc"] if self.status and self.latest else -1

    @property
    def trend(self) -> str:
        """The recent AUCs as the points of a line in a 100 by 100 box."""
        aucs = [row["auc"] for row in self.recent if row["auc"] is not None]
        if len(aucs) < 2:
            return ""
        middle, height = (max(aucs) + min(aucs)) / 2, max(max(aucs) - min(aucs), FLATTEST_TREND)
        return " ".join(
            f"{100 * at / (len(aucs) - 1):.1f},{50 - 90 * (auc - middle) / height:.1f}" for at, auc in enumerate(aucs)
        )


def monitor_summaries(deployment: Deployment) -> list[MonitorSummary]:
    found = [_summary(deployment, name) for name in deployment.names()]
    return sorted(found, key=lambda each: (WORST_FIRST.index(each.state), -each.drop, each.name))


def _summary(deployment: Deployment, name: str) -> MonitorSummary:
    try:
        with read_monitor(deployment, name) as snapshot:
            connection, calendar, status = snapshot.connection, snapshot.calendar, read_status(snapshot)
            latest = history.latest_auc(connection, name, ALL)
            recent = history.read(connection, name, ALL, 1, last=TREND_PERIODS)
            rules = [row.rule for row in incidents.firing(connection, name)]
    except RocMonitorError as error:
        return MonitorSummary(name, "unreadable", str(error))
    except Exception:
        log.exception("%s: a fault in rocmonitor itself. Please report it.", name)
        return MonitorSummary(name, "unreadable", "A fault in rocmonitor itself. The server's log has the details.")
    return MonitorSummary(
        name, status.state, status.reason, status, calendar, latest._asdict() if latest else {}, recent, rules
    )
