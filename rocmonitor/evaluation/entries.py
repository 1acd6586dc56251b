"""Between the stored rows and the values that the rules work on."""

from collections import defaultdict
from collections.abc import Iterable

import sqlalchemy as sa

from rocmonitor.alerts.baseline import Baseline
from rocmonitor.alerts.incidents import Finding, Incident
from rocmonitor.alerts.ledger import RESTATED, Entry
from rocmonitor.alerts.replay import Observed, normal_of, series_of
from rocmonitor.alerts.rules import Normal, Series
from rocmonitor.config import MonitorConfig
from rocmonitor.evaluation.references import BATCHES
from rocmonitor.store import incidents
from rocmonitor.store.schema import Record


def entry_of(row: Record) -> Entry:
    incident = Incident(tuple(Finding(**finding) for finding in row.figures), row.last_period)
    times = row.started_at, row.detected_at, row.resolved_at
    return Entry(row.segment, row.rule, incident, row.message, *times, row.resolution, row.announced, row.id)


def save(connection: sa.Connection, monitor: str, entry: Entry) -> int:
    same_name = ("segment", "rule", "state", "started_at", "detected_at", "resolved_at", "resolution", "message")
    values = {name: getattr(entry, name) for name in (*same_name, "announced")} | {
        "first_period": entry.incident.started,
        "last_period": None if entry.resolution == RESTATED else entry.incident.resolved,  # no replay meets it again
        "figures": [finding._asdict() for finding in entry.incident.findings],
    }
    return incidents.save(connection, monitor, entry.id, values)


def normal_from(row: Record, era: range, config: MonitorConfig) -> Normal:
    return normal_of(Baseline.from_bytes(row.packed, config), row.periods, era, outside=row.origin == BATCHES)


def series_from(rows: Iterable[Record], config: MonitorConfig) -> dict[str, Series]:
    by_segment = defaultdict(list)
    for row in rows:
        by_segment[row[0]].append(row[1:])
    return series_of({segment: Observed(*zip(*found, strict=True)) for segment, found in by_segment.items()}, config)
