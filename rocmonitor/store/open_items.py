"""What is open for each monitor, and its totals, in a few queries however many monitors there are."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from rocmonitor.alerts.account import Stage
from rocmonitor.config import ALL
from rocmonitor.store.labels import AMBIGUOUS, UNMATCHED
from rocmonitor.store.schema import incidents, kept_rows, labels, monitors, outbox, rollups, silences

_TOTALS = {
    **{name: rollups.c[name] for name in ("row_count", "repeated_rows", "barred_labels")},
    **{name: rollups.c[name] for name in ("unmatched_labels", "ambiguous_labels")},
    "awaiting_labels": sa.case((rollups.c.stage == int(Stage.SETTLED), 0), else_=rollups.c.unlabelled),
}


@dataclass
class OpenItems:
    """One monitor's open incidents and silences, and its counts under the names that `Status` gives them."""

    alerts: list[tuple[str, datetime]] = field(default_factory=list)  # each one's rule and start
    silences: dict[str, datetime] = field(default_factory=dict)  # their ends by rule, past ones included
    counts: Counter[str] = field(default_factory=Counter)


def read(connection: sa.Connection, monitor: str | None = None) -> defaultdict[str, OpenItems]:
    """Read them by name, for one monitor or for all."""

    def select(table: sa.Table, *columns: Any) -> Any:
        # Naming the monitors, even all of them, lets the database use the indexes that start with that column.
        names = sa.select(monitors.c.monitor) if monitor is None else [monitor]
        return sa.select(table.c.monitor, *columns).where(table.c.monitor.in_(names))

    def summed(table: sa.Table, **columns: Any) -> Any:
        return select(table, *(sa.func.sum(of).label(name) for name, of in columns.items())).group_by(table.c.monitor)

    found: defaultdict[str, OpenItems] = defaultdict(OpenItems)
    firing = select(incidents, *incidents.c["rule", "started_at", "level"]).where(incidents.c.state == "firing")
    for name, rule, started_at, level in connection.execute(firing):
        found[name].alerts += [(rule, started_at)] if level == "alert" else []
        found[name].counts["notices"] += level == "notice"
    for name, rule, ends_at in connection.execute(select(silences, silences.c.rule, silences.c.ends_at)):
        found[name].silences[rule] = ends_at
    for query in (
        summed(rollups, **_TOTALS).where(rollups.c.is_reference == sa.false(), rollups.c.segment == ALL),
        summed(kept_rows, kept_rows=kept_rows.c.row_count),
        summed(outbox, undelivered=sa.literal_column("1")),
        summed(labels, unmatched_labels=labels.c.label_count).where(labels.c.place == UNMATCHED),
        summed(labels, ambiguous_labels=labels.c.label_count).where(labels.c.place == AMBIGUOUS),
    ):
        for row in map(dict, connection.execute(query).mappings()):
            found[row.pop("monitor")].counts.update({name: int(total or 0) for name, total in row.items()})
    return found
