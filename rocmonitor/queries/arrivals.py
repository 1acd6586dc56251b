"""Whether rows or labels are overdue, by the times at which they came before."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

import numpy as np
import sqlalchemy as sa

from rocmonitor.alerts import rhythm
from rocmonitor.alerts.clock_rules import Overdue
from rocmonitor.config import MonitorConfig
from rocmonitor.periods import EVER
from rocmonitor.store import deliveries, summaries

NIGHTLY = timedelta(hours=26)  # until a delivery has been seen, rows may come once a night
BACKFILL = timedelta(days=45)  # rows that come later than this say nothing of the usual delay
ROW_GAPS, LABEL_GAPS = 2, 3  # so many of the usual gaps may pass. Labels come less regularly
FEWEST_LABEL_DELIVERIES = 5  # with fewer, `labels.wait` stands in for their rhythm
MOST_DELIVERIES = 400  # that are read


@dataclass(frozen=True)
class Arrivals:
    """Reads how one monitor's rows and labels have been arriving, as of `now`."""

    connection: sa.Connection
    name: str
    config: MonitorConfig
    now: datetime

    def overdue(self) -> Overdue | None:
        """The rows if they are overdue, or else the labels if they are."""
        return self.overdue_rows() or self.overdue_labels()

    def overdue_rows(self) -> Overdue | None:
        """Rows are due after twice the usual gap between periods, and the usual delay of their delivery."""
        calendar, newest = self.config.calendar, self._newest
        if newest is None or self.now < calendar.end(newest) + min(calendar.length, NIGHTLY):
            return None
        receipts = deliveries.newest(self.connection, self.name, deliveries.ROWS, MOST_DELIVERIES)
        newest = max([newest, *(row.period for row in receipts if not row.is_seen)])
        delays: dict[datetime, timedelta] = {}  # of each delivery, from the end of the first period that it brought
        for row in receipts:
            delays.setdefault(row.received_at, max(row.received_at - calendar.end(row.period), timedelta(0)))
        usual = [delay.total_seconds() for delay in list(delays.values())[1:] if delay < BACKFILL]
        delay = rhythm.usual_delay(usual[-rhythm.RECEIPTS_KEPT :]) if usual else None
        earliest = calendar.end(newest) + (NIGHTLY if delay is None else delay)
        if self.now <= earliest:
            return None
        span = range(newest - rhythm.memory_span(calendar), newest)
        periods = np.array([*summaries.periods_with(self.connection, self.name, "rows", span), newest])
        due = max(rhythm.due(periods, delay or timedelta(0), calendar, ROW_GAPS), earliest)
        if self.now <= due:
            return None
        is_live = any(row.received_at - calendar.end(row.period) <= due - calendar.end(newest) for row in receipts)
        text = f"Rows are overdue: the newest are of {calendar.show_period(newest)}, and {self._were_due(due)}."
        return Overdue(f"{text} Next: check the job that logs or delivers the scores.", False, is_live, due)

    def overdue_labels(self) -> Overdue | None:
        """Labels are overdue when rows have gone on for three of the usual gaps between their deliveries."""
        calendar, config = self.config.label_calendar, self.config
        late, with_rows = (
            deliveries.newest_periods(self.connection, self.name, kind, MOST_DELIVERIES)
            for kind in (deliveries.LATE_LABELS, deliveries.LABELS)
        )
        periods = (
            late if len(late) >= FEWEST_LABEL_DELIVERIES and self._awaits_late_labels else sorted({*late, *with_rows})
        )
        if not periods or self._newest is None or calendar.period_of(self.now) - periods[-1] <= LABEL_GAPS:
            return None
        last = calendar.end(periods[-1])
        due = rhythm.due(np.array(periods), timedelta(0), calendar, LABEL_GAPS)
        if len(periods) < FEWEST_LABEL_DELIVERIES:
            due = max(due, last + config.labels.wait)
        if self.now <= due:
            return None
        since = range(config.calendar.period_of(last), EVER.stop)
        next_rows = summaries.oldest_with(self.connection, self.name, "rows", since)
        if next_rows is not None and config.calendar.start(next_rows) >= due:  # after a break, labels start again too
            due = config.calendar.end(next_rows) + config.labels.wait
        if self.now <= due or config.calendar.end(self._newest) < due:
            return None
        text = f"Labels have stopped: the last came on {calendar.show_period(periods[-1])}, and {self._were_due(due)}."
        step = "Next: check the feed or the job that delivers them. The model is not judged by what is missing."
        return Overdue(f"{text} {step}", True, True, due)

    @cached_property
    def _newest(self) -> int | None:
        return summaries.newest_with(self.connection, self.name, "rows")

    @property
    def _awaits_late_labels(self) -> bool:
        """Whether labels that come with the rows cannot stand in for those that used to come later."""
        ended = range(EVER.start, self.config.calendar.period_of(self.now))
        newest = (summaries.newest_with(self.connection, self.name, what, ended) for what in ("rows", "complete"))
        return len(set(newest)) > 1

    def _were_due(self, moment: datetime) -> str:
        return f"more were due by {moment.astimezone(self.config.calendar.zone):%Y-%m-%d %H:%M}"
