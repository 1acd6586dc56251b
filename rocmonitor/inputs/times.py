"""Times of any type or spelling, as microseconds since 1970 UTC."""

import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rocmonitor.config import MonitorConfig
from rocmonitor.inputs import arrays
from rocmonitor.inputs.chunks import CellError, refuse_any
from rocmonitor.inputs.rows import NO_TIME
from rocmonitor.inputs.spellings import Digits, by_shape, match_shape, month_number
from rocmonitor.periods import MICROSECOND, to_micros

Integers = NDArray[np.int64]
Field = Integers | int

SECOND = 1_000_000
MINUTE = 60 * SECOND
DAY = 86_400 * SECOND
MICROS_IN = {"s": SECOND, "ms": 1_000, "us": 1}
EARLIEST = to_micros(datetime(1900, 1, 1, tzinfo=UTC))
LATEST = to_micros(datetime(9999, 1, 1, tzinfo=UTC))
NOT_A_TIME = NO_TIME + 1
EXCEL_1970 = 25_569
AFTERNOON = ("p", "下午", "午後", "오후")


class TimeColumn:
    """Reads one column, chunk by chunk. The whole column shows whether 01/02/2026 starts with its day."""

    def __init__(self, config: MonitorConfig, now: datetime, *, may_be_empty: bool) -> None:
        self._zone = config.calendar.zone
        self._format = config.time_format or None
        self._now = now
        self._may_be_empty = may_be_empty
        self._day_first: bool | None = None
        self._all_iso = self._format is None
        self.doubt: CellError | None = None
        """Set while the values so far could be read in two ways."""

    def read(self, array: pa.Array) -> Integers:
        order_before = self._day_first
        micros = self._convert(arrays.plain(array))
        if self._day_first != order_before:  # some rows were read before the one that showed it
            micros = self._convert(arrays.plain(array))
        latest = to_micros(self._now) + DAY
        if micros.min() < EARLIEST - DAY or micros.max() > latest:
            self._refuse_outliers(micros, latest)
        return micros

    def _refuse_outliers(self, micros: Integers, latest: int) -> None:
        if not self._may_be_empty:
            refuse_any(micros == NO_TIME, "is empty. Give every row a time, or remove the row.")
        advice = "Write it like 2026-01-31 09:00:00, or set time_format."
        if self._format:
            advice = f'Check it against time_format = "{self._format}".'
        elif self._day_first is not None:
            advice = f"Other rows put the {'day' if self._day_first else 'month'} first. {advice}"
        refuse_any(micros == NOT_A_TIME, f"is not a time. {advice}")
        refuse_any((micros < EARLIEST - DAY) & (micros != NO_TIME), "is before 1900. Mend it, or remove the row.")
        if self.doubt is None:
            now = f"{self._now.astimezone(UTC):%Y-%m-%d %H:%M} UTC"
            refuse_any(
                micros > latest, f"is over a day after now ({now}). Mend it, or check time_format and the clock."
            )

    def _convert(self, array: pa.Array) -> Integers:
        if pa.types.is_date(array.type):
            array = array.cast(pa.timestamp("ms"))
        if pa.types.is_timestamp(array.type):
            micros = _in_micros(arrays.view(array, np.int64), array.type.unit)
            micros = micros if array.type.tz else self._to_utc(micros)
            return np.where(arrays.nulls(array), NO_TIME, micros) if array.null_count else micros
        if arrays.is_number(array) and not self._format:
            return self._from_numeric(array)
        text = arrays.as_text(array)
        if self._all_iso:
            has_offset = re.search(r":.*[Z+-]", text[0].as_py()[:100])
            try:
                return self._convert(text.cast(pa.timestamp("us", "UTC" if has_offset else None)))
            except pa.ArrowInvalid:
                self._all_iso = False
        micros = np.full(len(text), NOT_A_TIME)
        for shape, rows, digits in by_shape(arrays.tidy(text)):
            if shape.lower() in arrays.MISSING_WORDS:
                micros[rows] = NO_TIME
            elif match := match_shape(shape, self._format):
                micros[rows] = self._from_match(match, digits, rows)
            else:
                break  # the input is refused, at this row or an earlier one
        return micros

    def _from_match(self, match: re.Match[str], digits: Digits, rows: NDArray[np.intp]) -> Integers:
        fields, words = digits.fields(match), match.groupdict()
        if "number" in fields:
            return self._from_number(fields["number"], fields.get("fraction", 0))
        if "seconds" in fields:
            return fields["seconds"] * SECOND + fields.get("fraction", 0)
        year = fields["year"]
        if len(words["year"]) == 2:
            year = year + np.where(year < 69, 2000, 1900)  # as strptime does
        month, day = self._month_and_day(match, fields, rows)
        hour = fields.get("hour", np.zeros_like(year))
        if half := words.get("half") or words.get("half_before"):
            hour = np.where(hour > 12, hour, hour % 12 + 12 * half.lower().startswith(AFTERNOON))
        local = _from_calendar(year, month, day, hour, fields.get("minute", 0), fields.get("second", 0))
        valid = local != NOT_A_TIME
        local += fields.get("fraction", 0) + (fields.get("day_of_year", 1) - 1) * DAY
        offset = (fields.get("offset_hour", 0) * 60 + fields.get("offset_minute", 0)) * MINUTE
        if words.get("zone") or words.get("utc"):
            utc = local + offset if words.get("sign") == "-" else local - offset
        else:
            utc = self._to_utc(local)
        return np.where(valid & (offset < DAY), utc, NOT_A_TIME)

    def _month_and_day(
        self, match: re.Match[str], fields: dict[str, Integers], rows: NDArray[np.intp]
    ) -> tuple[Field, Field]:
        if "quarter" in fields:
            return fields["quarter"] * 3 - 2, 1
        if "one" not in fields:
            name = match.groupdict().get("name")
            return month_number(name) if name else fields.get("month", 1), fields.get("day", 1)
        one, other = fields["one"], fields["other"]
        if self._day_first is None:
            telling = (one > 12) != (other > 12)
            if telling.any():
                self._day_first, self.doubt = bool(one[telling.argmax()] > 12), None
            elif self.doubt is None and (one != other).any():
                self.doubt = CellError(int(rows[(one != other).argmax()]), _ambiguity(match))
        return (other, one) if self._day_first else (one, other)

    def _from_numeric(self, array: pa.Array) -> Integers:
        values = arrays.floats(array)
        usable = np.abs(values) < 9e18
        fraction, whole = np.modf(np.where(usable, values, 0))
        if pa.types.is_integer(array.type):  # nanoseconds have more digits than a float
            whole = arrays.view(array.cast(pa.int64(), safe=False), np.int64)
        micros = self._from_number(whole.astype(np.int64), np.rint(fraction * SECOND).astype(np.int64))
        return np.where(np.isnan(values), NO_TIME, micros)

    def _from_number(self, number: Integers, millionths: Field) -> Integers:
        """The size of a number tells what it is. The ranges do not overlap, and what lies between is refused."""
        micros = np.full(len(number), NOT_A_TIME)
        fraction = np.broadcast_to(millionths, len(number))
        for per_second in (1, 10**3, 10**6, 10**9):
            if (rows := (number >= 3 * 10**8 * per_second) & (number < 9 * 10**9 * per_second)).any():
                whole = number[rows] * (SECOND // per_second) if per_second <= SECOND else number[rows] // 1_000
                micros[rows] = whole + fraction[rows] // per_second
        if (rows := (number >= EXCEL_1970) & (number < 100_000)).any():
            seconds = np.rint(fraction[rows] * (86_400 / SECOND)).astype(np.int64)
            micros[rows] = self._to_utc((number[rows] - EXCEL_1970) * DAY + seconds * SECOND)
        # yyyy, yyyymm, yyyymmdd, yyyymmddhhmm and yyyymmddhhmmss
        for scale, rest in ((1, 101_000_000), (10**2, 1_000_000), (10**4, 0), (10**8, 0), (10**10, 0)):
            if (rows := (number >= 1900 * scale) & (number < 2200 * scale) & (fraction == 0)).any():
                full = number[rows] * (10**10 // scale) + rest
                parts = (full // 10**place % 100 for place in (8, 6, 4, 2, 0))
                micros[rows] = self._to_utc(_from_calendar(full // 10**10, *parts))
        return micros

    def _to_utc(self, local: Integers) -> Integers:
        """A time that the clocks skip or repeat takes the offset from before the change."""
        if self._zone.key == "UTC":
            return local
        within = local.clip(EARLIEST - DAY, LATEST)
        days = within // DAY
        offsets, at_end = _offsets(days, DAY, self._zone)
        if (changing := offsets != at_end).any():
            offsets[changing] = _offsets(within[changing] // MINUTE, MINUTE, self._zone)[0]
        return np.where(within == local, local - offsets, local)


def _offsets(steps: Integers, step: int, zone: ZoneInfo) -> tuple[Integers, Integers]:
    """The zone's offset at the start and at the end of each local day or minute."""
    codes, values = arrays.distinct(arrays.integers(steps))
    origin = datetime(1970, 1, 1, tzinfo=zone)

    def offset_at(micros: int) -> int:
        return ((origin + micros * MICROSECOND).utcoffset() or timedelta()) // MICROSECOND

    starts = (arrays.view(values, np.int64) * step).tolist()
    at_start, at_end = (np.array([offset_at(start + past) for start in starts]).take(codes) for past in (0, step))
    return at_start, at_end


def _ambiguity(match: re.Match[str]) -> str:
    between = match.string[match.end("one") : match.start("other")]
    year = "%Y" if len(match["year"]) == 4 else "%y"
    day_first, month_first = (between.join([*order, year]) for order in (("%d", "%m"), ("%m", "%d")))
    return (
        "is ambiguous: no row shows whether the day or the month comes first. "
        f'Set time_format = "{day_first}" or "{month_first}".'
    )


def _in_micros(ticks: Integers, unit: str) -> Integers:
    if unit == "ns":
        return ticks // 1_000
    limit = LATEST // MICROS_IN[unit]
    return ticks if unit == "us" else ticks.clip(-limit, limit) * MICROS_IN[unit]


def _from_calendar(year: Integers, *parts: Field) -> Integers:
    month, day, hour, minute, second = parts
    months = (year - 1970) * 12 + month - 1
    first_month = months.min()
    month_starts = np.arange(first_month, months.max() + 2).astype("M8[M]").astype("M8[D]").view(np.int64)
    days = month_starts[months - first_month] + day - 1
    seconds = (hour * 60 + minute) * 60 + second
    valid = (month >= 1) & (month <= 12) & (day >= 1) & (days < month_starts[months - first_month + 1])
    valid &= (minute < 60) & (second <= 60) & (seconds <= 86_400)
    return np.where(valid, days * DAY + seconds * SECOND, NOT_A_TIME)
