"""A monitor's history, alerts and batches as plain rows: the same for DataFrames, the CLI and HTTP.

Nothing here needs NumPy, so the commands that only read start quickly.
"""

from contextlib import AbstractContextManager
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from rocmonitor.config import ALL
from rocmonitor.deployment import Deployment
from rocmonitor.errors import InputError, did_you_mean
from rocmonitor.periods import Moment
from rocmonitor.store import batches, history, incidents, schema

Row = dict[str, Any]


def _types(table: sa.Table, *names: str) -> dict[str, type]:
    return {str(column.name): column.type.python_type for column in (table.c[names] if names else table.c)}


HISTORY_COLUMNS = _types(schema.history)
ALERT_COLUMNS = _types(
    schema.incidents, "id", "monitor", "segment", "rule", "state", "started_at", "detected_at", "resolved_at", "message"
) | _types(schema.incidents, "resolution")
BATCH_COLUMNS = (
    {"batch": str, "reference": bool}
    | _types(schema.batches, "row_count", "positives", "negatives", "unlabelled", "unscored")
    | _types(schema.batches, "first_time", "last_time", "received_at")
)


class Records:
    def __init__(self, deployment: Deployment, name: str) -> None:
        self.deployment, self.name, self.config = deployment, name, deployment.settings(name)

    def reading(self) -> AbstractContextManager[sa.Connection]:
        return self.deployment.reading(self.name, self.config)

    def history(
        self,
        window: int = 1,
        segment: str = ALL,
        since: Moment | None = None,
        until: Moment | None = None,
        last: int | None = None,
    ) -> list[Row]:
        """The windows whose last period starts in the range, oldest first."""
        if window not in self.config.window_sizes:
            sizes = ", ".join(map(str, self.config.window_sizes))
            raise InputError(
                f"There is no window of {window!r} periods, only {sizes}. Add it to `windows` and evaluate."
            )
        start, end = (None if moment is None else self.config.calendar.moment(moment) for moment in (since, until))
        with self.reading() as connection:
            rows = history.read(connection, self.name, str(segment), window, start, end, last)
        if not rows:
            self.check_segment(segment)
        return [self.present(row) for row in rows]

    def alerts(self) -> list[Row]:
        with self.reading() as connection:
            stored = incidents.every(connection, self.name)
        return [self.present({name: getattr(row, name) for name in ALERT_COLUMNS}) for row in stored]

    def batches(self) -> list[Row]:
        with self.reading() as connection:
            stored = batches.labelled(connection, self.name)
        rows = ({**row._asdict(), "batch": label, "reference": row.is_reference} for label, row in stored.items())
        return [self.present({name: row[name] for name in BATCH_COLUMNS}) for row in rows]

    def segments(self) -> list[str]:
        with self.reading() as connection:
            return [ALL, *sorted(batches.segment_names(connection, self.name))]

    def check_segment(self, segment: str) -> None:
        if segment != ALL and segment not in (known := self.segments()):
            hint = did_you_mean(str(segment), known) or f" Write column=value; there is {', '.join(known[:6])}."
            raise InputError(f'Monitor "{self.name}" has no segment "{segment}".{hint}')

    def present(self, row: Row) -> Row:
        """With times in the monitor's zone, and whole numbers where rows have no weights."""
        zone = self.config.calendar.zone
        row = {name: value.astimezone(zone) if isinstance(value, datetime) else value for name, value in row.items()}
        if row.get("tp") is not None and not self.config.weight:
            row["tp"], row["fp"] = round(row["tp"]), round(row["fp"])
        return row
