"""When the next rows and labels are due. What is known of their rhythm is carried from pass to pass."""

from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np
import sqlalchemy as sa

from rocmonitor.alerts import rhythm
from rocmonitor.alerts.memory import AlertMemory, Flow
from rocmonitor.config import MonitorConfig
from rocmonitor.periods import EVER, to_micros
from rocmonitor.store import summaries
from rocmonitor.store.summaries import Holding

NIGHTLY = timedelta(hours=26)  # until a delivery has been seen, rows may come once a night
BACKFILL = timedelta(days=45)  # rows that come later than this say nothing of the usual delay
FEWEST_LABEL_DELAYS = 3  # with fewer, `labels.wait` stands in for the usual delay


@dataclass(frozen=True)
class Arrivals:
    """Reads how one monitor's rows and labels have been arriving, as of `now`."""

    connection: sa.Connection
    name: str
    config: MonitorConfig
    now: datetime

    def update(self, memory: AlertMemory, changed_from: int | None) -> AlertMemory:
        """Return the `memory` with its flows up to date, given the earliest period that changed since it was stored."""
        rows, labels, wait = memory.rows, memory.labels, self.config.labels.wait
        # Where no label means negative, only a positive shows that labels are coming.
        labelled: Holding = "positives" if self.config.labels.missing_is_negative else "labels"
        if changed_from is not None:
            rows = self._with_newest(rows, "rows", changed_from)
            labels = self._with_newest(labels, labelled, changed_from)
        rows = self._with_due(rows, "rows", rhythm.usual_delay(rows.delays) if rows.delays else None)
        if rows.is_overdue(self.now):
            labels = Flow(newest=labels.newest, live=labels.live)
        else:
            delay = rhythm.usual_delay(labels.delays) if len(labels.delays) >= FEWEST_LABEL_DELAYS else wait
            labels = self._with_due(labels, labelled, max(delay, wait) if labelled == "positives" else delay)
        return memory.model_copy(update={"rows": rows, "labels": labels})

    def _with_newest(self, flow: Flow, what: Holding, changed_from: int) -> Flow:
        """Note the newest period, and how long after its end the first of the new periods came."""
        searched = range(changed_from, EVER.stop) if flow.newest is None else EVER
        newest, delays = summaries.newest_with(self.connection, self.name, what, searched), flow.delays
        if flow.newest is not None and newest is not None and newest > flow.newest:
            first, *_ = summaries.periods_with(self.connection, self.name, what, range(flow.newest + 1, newest + 1))
            delay = max(self.now - self.config.calendar.end(first), timedelta(0))
            if what != "rows" or delay < BACKFILL:
                delays = (*delays, delay.total_seconds())[-rhythm.DELAYS_KEPT :]
        return Flow(newest=newest, delays=delays, live=flow.live)

    def _with_due(self, flow: Flow, what: Holding, delay: timedelta | None) -> Flow:
        """Work out when more is due, once that moment may have come."""
        calendar = self.config.calendar
        if flow.newest is None:
            return flow
        earliest = calendar.end(flow.newest) + (NIGHTLY if delay is None else delay)
        if flow.due is None and self.now > earliest:
            span = range(flow.newest - rhythm.memory_span(calendar), flow.newest + 1)
            periods = summaries.periods_with(self.connection, self.name, what, span) or [flow.newest]
            due = max(rhythm.due(np.array(periods), delay or timedelta(0), calendar), earliest)
            live = flow.live or (what == "rows" and self._came_by(flow.newest, due))
            flow = flow.model_copy(update={"due": to_micros(due), "live": live})
        return flow if flow.is_overdue(self.now) else flow.model_copy(update={"live": True})

    def _came_by(self, period: int, due: datetime) -> bool:
        received = summaries.first_received(self.connection, self.name, self.config.calendar.start(period))
        return received is not None and received <= due
