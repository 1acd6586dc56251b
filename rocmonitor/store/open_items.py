"""What is open for each monitor, in four queries however many monitors there are."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from rocmonitor.config import ALL
from rocmonitor.store.schema import incidents, monitors, outbox, rollups, silences


@dataclass
class OpenItems:
    """One monitor's firing incidents, silences, waiting messages and rows that await labels."""

    firing: list[tuple[str, datetime]] = field(default_factory=list)  # each incident's rule and start
    silences: dict[str, datetime] = field(default_factory=dict)  # their ends by rule, past ones included
    undelivered: int = 0
    awaiting_labels: int = 0


def read(connection: sa.Connection, monitor: str | None = None) -> defaultdict[str, OpenItems]:
    """Read them by name, for one monitor or for all."""

    def select(table: sa.Table, *columns: Any) -> Any:
        # Naming the monitors, even all of them, lets the database use the indexes that start with that column.
        names = sa.select(monitors.c.monitor) if monitor is None else [monitor]
        return sa.select(table.c.monitor, *columns).where(table.c.monitor.in_(names))

    firing = select(incidents, incidents.c.rule, incidents.c.started_at).where(incidents.c.state == "firing")
    waiting = select(outbox, sa.func.count()).group_by(outbox.c.monitor)
    unlabelled = select(rollups, sa.func.sum(sa.case((rollups.c.segment == ALL, rollups.c.unlabelled), else_=0)))
    awaiting = unlabelled.where(rollups.c.settled == sa.false()).group_by(rollups.c.monitor)

    found: defaultdict[str, OpenItems] = defaultdict(OpenItems)
    for name, rule, started_at in connection.execute(firing):
        found[name].firing.append((rule, started_at))
    for name, rule, ends_at in connection.execute(select(silences, silences.c.rule, silences.c.ends_at)):
        found[name].silences[rule] = ends_at
    for name, count in connection.execute(waiting):
        found[name].undelivered = count
    for name, count in connection.execute(awaiting):
        found[name].awaiting_labels = int(count)
    return found
