"""The calendar of a monitor. A period is an integer, and the next period is that integer plus one."""

from __future__ import annotations

import re
from collections.abc import Mapping
from datetime import UTC, date, datetime, time, timedelta
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

from rocmonitor.errors import InputError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Moment = str | date | datetime

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
EVER = range(-(2**62), 2**62)  # all periods
MICROSECOND = timedelta(microseconds=1)
DAY = timedelta(days=1)
MINUTES_IN = {"hour": 60} | {f"{minutes}m": minutes for minutes in range(1, 60) if 60 % minutes == 0}
DAYS_IN = {"day": 1, "week": 7}
MONTHS_IN = {"month": 1, "quarter": 3, "year": 12}
YEAR_OR_MONTH = re.compile(r"\d{4}(-\d\d)?")
PERIODS = (*DAYS_IN, *MONTHS_IN, *MINUTES_IN)


def to_micros(moment: datetime) -> int:
    """Give a time as microseconds since 1970."""
    return (moment - EPOCH) // MICROSECOND


def from_micros(micros: int) -> datetime:
    """Give the time, in UTC, that lies so many microseconds after 1970."""
    return EPOCH + micros * MICROSECOND


class Calendar:
    """Turns times into periods and back, for one length of period in one time zone."""

    def __init__(self, period: str, timezone: str) -> None:
        self.period = period
        self.word = period if period.isalpha() else "period"  # the noun for one. "15m" has none of its own
        self.zone = ZoneInfo(timezone)
        self.within_day = period in MINUTES_IN
        # The usual length. Months differ, and so do days when the clocks change.
        self.length = timedelta(
            minutes=MINUTES_IN.get(period, 0), days=DAYS_IN.get(period, 0) + MONTHS_IN.get(period, 0) * 365.25 / 12
        )
        # Short periods tick in absolute time, which keeps both 02:00s of an autumn night.
        # They start from a local midnight, as some zones lie half an hour off UTC.
        self._first_tick = datetime(2020, 1, 1, tzinfo=self.zone).astimezone(UTC)

    def period_of(self, moment: datetime) -> int:
        """The period that holds a time."""
        if self.within_day:
            return (moment - self._first_tick) // self.length
        day = moment.astimezone(self.zone)
        if self.period in DAYS_IN:
            return (day.toordinal() - 1) // DAYS_IN[self.period]  # ordinal 1 is a Monday
        return (day.year * 12 + day.month - 1) // MONTHS_IN[self.period]

    def periods_of(self, micros: NDArray[np.int64]) -> NDArray[np.int64]:
        """`period_of` for many times, given in microseconds since 1970."""
        import numpy as np  # not at the top: commands that only read the history start faster without it

        if self.within_day:
            return (micros - to_micros(self._first_tick)) // (self.length // MICROSECOND)
        first, last = (self.period_of(from_micros(int(edge))) for edge in (micros.min(), micros.max()))
        if first == last:
            return np.full(len(micros), first)
        starts = np.array([to_micros(self.start(period)) for period in range(first, last + 2)])
        lengths = np.diff(starts)
        if (lengths == lengths[0]).all():  # dividing is quicker than searching
            return (micros - int(starts[0])) // int(lengths[0]) + first
        return starts.searchsorted(micros, side="right").astype(np.int64, copy=False) + (first - 1)

    def first_from(self, moment: datetime) -> int:
        """The first period that starts at or after `moment`."""
        period = self.period_of(moment)
        return period + 1 if self.start(period) < moment else period

    def start(self, period: int) -> datetime:
        """When a period starts. It is in UTC, where comparing and subtracting times is safe."""
        if self.within_day:
            return self._first_tick + period * self.length
        if self.period in DAYS_IN:
            day = date.fromordinal(period * DAYS_IN[self.period] + 1)
        else:
            year, month = divmod(period * MONTHS_IN[self.period], 12)
            day = date(year, month + 1, 1)
        return datetime.combine(day, time(), self.zone).astimezone(UTC)

    def end(self, period: int) -> datetime:
        """When a period ends, which is when the next starts."""
        return self.start(period + 1)

    def show(self, moment: datetime) -> str:
        """The start of a period, as people write it."""
        return moment.astimezone(self.zone).strftime("%Y-%m-%d %H:%M" if self.within_day else "%Y-%m-%d")

    def show_period(self, period: int) -> str:
        """Write the date, or the date and time, at which a period starts."""
        return self.show(self.start(period))

    def show_periods(self, first: int, last: int) -> str:
        """Name the periods from `first` to `last`, as `show_span` does."""
        return self.show_span(self.start(first), self.end(last))

    def show_span(self, start: datetime, end: datetime) -> str:
        """Name the periods from `start` up to the exclusive `end`, such as "Aug to Dec 2026"."""
        first, last = start.astimezone(self.zone), (end.astimezone(UTC) - MICROSECOND).astimezone(self.zone)
        if self.within_day:
            is_one = self.period_of(first) == self.period_of(last)
            return self.show(start) if is_one else f"{self.show(start)} to {self.show(end)}"
        opening, closing = self._name(first), self._name(last)
        if opening == closing:
            return opening
        return f"{opening.removesuffix(f' {last.year}')} to {closing}"

    def _name(self, day: datetime) -> str:
        match self.period:
            case "month":
                return f"{day:%b %Y}"
            case "quarter":
                return f"Q{(day.month + 2) // 3} {day.year}"
            case "year":
                return str(day.year)
        return self.show(day)

    def moment(self, value: Moment) -> datetime:
        """A time that a user gave, in UTC. Without an offset it is read in the monitor's time zone."""
        text = str(value).strip().replace("/", "-")
        try:
            parsed = datetime.fromisoformat(f"{text}-01-01"[:10] if YEAR_OR_MONTH.fullmatch(text) else text)
            if not 1 < parsed.year < 9999 or re.match(r"\d{9}", text):  # milliseconds since 1970 can pass for a date
                raise ValueError(parsed)
        except ValueError:
            raise InputError(f'"{value}" is not a time. Write it like 2026-01-31 or 2026-01-31T09:00+01:00.') from None
        return (parsed if parsed.tzinfo else parsed.replace(tzinfo=self.zone)).astimezone(UTC)

    def now(self, value: Moment | None = None) -> datetime:
        """The clock's time, or the time that a user gave in its place."""
        return datetime.now(UTC) if value is None else self.moment(value)

    def in_local_time(self, row: Mapping[str, Any]) -> dict[str, Any]:
        """Copy a row, with its times in the monitor's time zone."""
        return {name: cell.astimezone(self.zone) if isinstance(cell, datetime) else cell for name, cell in row.items()}
