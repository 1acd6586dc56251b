"""Whether rows and labels keep coming. What is known of their rhythm is carried from pass to pass."""

from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa

from rocmonitor.alerts import rhythm
from rocmonitor.alerts.messages import show_period
from rocmonitor.config import ALL, MonitorConfig
from rocmonitor.periods import from_micros, to_micros
from rocmonitor.store import incidents
from rocmonitor.store.rollups import EVER

NIGHTLY = timedelta(hours=26)  # until a delivery has been seen, rows may come once a night
BACKFILL = timedelta(days=45)  # rows that come later than this say nothing of the usual delay


@dataclass(frozen=True)
class Flow:
    """Of rows, or of labels."""

    newest: int | None = None  # the period
    delays: list[float] = field(default_factory=list)  # the seconds from a period's end until its data came
    due: int | None = None  # in microseconds; worked out only once it may be near
    live: bool = False  # it was once on time, so this is no archive

    def overdue(self, now: datetime) -> bool:
        return self.due is not None and now > from_micros(self.due)


class Overdue(NamedTuple):
    text: str
    is_live: bool


@dataclass(frozen=True)
class Watch:
    connection: sa.Connection
    name: str
    config: MonitorConfig
    now: datetime

    def flows(self, memory: dict[str, Any], changed_from: int | None) -> tuple[Flow, Flow]:
        """The flows of rows and of labels, brought up to date."""
        rows, labels = (Flow(**memory.get(key, {})) for key in ("rows", "labels"))
        # Where no label means negative, only a positive shows that labels are coming.
        labelled = "positives" if self.config.labels.missing_is_negative else "labels"
        if changed_from is not None:
            rows, labels = self._moved(rows, "scores", changed_from), self._moved(labels, labelled, changed_from)
        rows = self._timed(rows, "scores", rhythm.usual_delay(rows.delays) if rows.delays else None)
        if rows.overdue(self.now):
            return rows, replace(labels, due=None, delays=[])
        delay = rhythm.usual_delay(labels.delays) if len(labels.delays) >= 3 else self.config.labels.wait
        return rows, self._timed(labels, labelled, max(delay, self.config.labels.wait * (labelled == "positives")))

    def trouble(self, rows: Flow, labels: Flow) -> Overdue | None:
        for flow, what in ((rows, "Rows"), (labels, "Labels")):
            is_awaited = flow is rows or labels.newest != rows.newest
            if is_awaited and flow.overdue(self.now) and flow.newest is not None and flow.due is not None:
                newest = show_period(flow.newest, self.config)
                due = from_micros(flow.due).astimezone(self.config.calendar.zone).strftime("%Y-%m-%d %H:%M")
                text = f"{what} are overdue: the newest are of {newest}, and more were due by {due}."
                return Overdue(text, flow.live)
        return None

    def _moved(self, flow: Flow, what: str, changed_from: int) -> Flow:
        searched = range(changed_from, EVER.stop) if flow.newest is None else EVER
        newest, delays = incidents.newest_with(self.connection, self.name, ALL, what, searched), flow.delays
        if flow.newest is not None and newest is not None and newest > flow.newest:
            first, *_ = incidents.periods_with(
                self.connection, self.name, ALL, what, range(flow.newest + 1, newest + 1)
            )
            delay = max(self.now - self.config.calendar.end(first), timedelta(0))
            if what != "scores" or delay < BACKFILL:
                delays = [*delays, delay.total_seconds()][-rhythm.DELAYS_KEPT :]
        return Flow(newest, delays, None, flow.live)

    def _timed(self, flow: Flow, what: str, delay: timedelta | None) -> Flow:
        calendar = self.config.calendar
        if flow.newest is None:
            return flow
        earliest = calendar.end(flow.newest) + (NIGHTLY if delay is None else delay)
        if flow.due is None and self.now > earliest:
            span = range(flow.newest - rhythm.memory_span(calendar), flow.newest + 1)
            periods = incidents.periods_with(self.connection, self.name, ALL, what, span) or [flow.newest]
            due = max(rhythm.due(np.array(periods), delay or timedelta(0), calendar), earliest)
            flow = replace(flow, due=to_micros(due), live=flow.live or self._came_on_time(flow.newest, what, due))
        return flow if flow.overdue(self.now) else replace(flow, live=True)

    def _came_on_time(self, period: int, what: str, due: datetime) -> bool:
        received = incidents.first_received(self.connection, self.name, self.config.calendar.start(period))
        return what == "scores" and received is not None and received <= due
