"""Times of any type or spelling, as microseconds since 1970 UTC."""

import re
from contextlib import suppress
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rocmonitor.config import MonitorConfig
from rocmonitor.inputs import arrays
from rocmonitor.inputs import time_formats as formats
from rocmonitor.inputs.chunks import CellError, refuse_any
from rocmonitor.inputs.rows import NO_TIME
from rocmonitor.inputs.time_formats import Times, parse
from rocmonitor.periods import MICROSECOND, to_micros
from rocmonitor.stats.arrays import Integers

SECOND = 1_000_000
MINUTE, DAY = 60 * SECOND, 86_400 * SECOND
EARLIEST = to_micros(datetime(1899, 12, 31, tzinfo=UTC))
LATEST = to_micros(datetime(9999, 1, 1, tzinfo=UTC))
EXCEL_1970 = 25_569
PER_SECOND = {"seconds": 1, "milliseconds": 10**3, "microseconds": 10**6, "nanoseconds": 10**9}
NUMBER = r"^(?P<whole>\d{1,18}|[1-8]\d{18})(?:[.,](?P<fraction>\d+))?$"


class TimeColumn:
    """Reads one column, chunk by chunk. The whole column shows whether 01/02/2026 starts with its day."""

    def __init__(self, config: MonitorConfig, now: datetime, *, may_be_empty: bool) -> None:
        self._zone, self._now, self._may_be_empty = config.calendar.zone, now, may_be_empty
        self._format = formats.check_format(config.time_format) if config.time_format else None
        self._day_first: bool | None = None
        self.doubt: CellError | None = None  # set while the values so far could be read in two ways
        self.note = ""  # how numbers were read, since SAS and Stata count from 1960

    def read(self, array: pa.Array) -> Integers:
        """The times of a chunk, with `NO_TIME` for an empty one. Raises `CellError`."""
        array = arrays.plain(array)
        micros, latest = self.convert(array).view(np.int64), to_micros(self._now) + DAY
        if micros.min() >= EARLIEST and micros.max() <= latest:
            return micros
        is_empty = arrays.missing(arrays.tidy(arrays.as_text(array)))
        if not self._may_be_empty:
            refuse_any(is_empty, "is empty. Give every row a time, or remove the row.")
        advice = "Write it like 2026-01-31 09:00:00, or set time_format."
        if self._format:
            advice = f'Check it against time_format = "{self._format}".'
        elif self._day_first is not None:
            advice = f"Other rows put the {'day' if self._day_first else 'month'} first. {advice}"
        refuse_any((micros == NO_TIME) & ~is_empty, f"is not a time. {advice}")
        refuse_any((micros < EARLIEST) & ~is_empty, "is before 1900. Mend it, or remove the row.")
        if self.doubt is None:
            late = f"is over a day after now ({self._now.astimezone(UTC):%Y-%m-%d %H:%M} UTC)."
            refuse_any(micros > latest, f"{late} {self.note or 'Mend it, or check time_format and the clock.'}")
        return micros

    def convert(self, array: pa.Array) -> Times:
        """Read without refusing. NaT, which is `NO_TIME` as an integer, is an empty value or one that is no time."""
        if pa.types.is_date(array.type):
            array = array.cast(pa.timestamp("ms"))
        if pa.types.is_timestamp(array.type):
            if array.type.unit != "ns":  # Arrow refuses an overflow, where NumPy would wrap around
                array = array.cast(pa.timestamp("us", array.type.tz))
            times = np.asarray(array).astype("M8[us]", copy=False)
            return times if array.type.tz else self._to_utc(times)
        if arrays.is_number(array) and self._format in (None, "%s"):
            values = arrays.floats(array)
            fraction, whole = np.modf(np.where(np.abs(values) < 9e18, values, -1))
            if pa.types.is_integer(array.type):  # nanoseconds have more digits than a float
                whole = np.asarray(array.cast(pa.int64(), safe=False).fill_null(-1))
            return self._from_numbers(whole.astype(np.int64), np.rint(fraction * SECOND).astype(np.int64))
        text = arrays.as_text(array)
        first = text[0].as_py()[:100]
        with suppress(pa.ArrowInvalid):
            if self._format is None and re.match(r"\d{4}-\d\d-", first):
                return self.convert(text.cast(pa.timestamp("us", "UTC" if re.search(":.*[Z+-]", first) else None)))
            if self._format is None and first.isdigit():
                return self.convert(text.cast(pa.int64()))
        codes, values = arrays.distinct(text)
        return self._from_text(arrays.tidy(values), codes)[codes]

    def _from_text(self, text: pa.Array, rows: NDArray[np.int32]) -> Times:
        """Read distinct texts. `rows` has, for each row of the chunk, the position of its text."""
        parts = _split(text, formats.PARTS)
        local = self._dates(parts["date"], rows) + formats.time_of_day(parts)
        offsets = arrays.convert_distinct(parts["zone"], formats.utc_offset, "m8[us]")
        times = np.where(np.isnat(offsets), self._to_utc(local), local - offsets)
        if self._format and self._format != "%s":
            parsed = parse(text.filter(unread := np.isnat(times)), [self._format])
            times[unread] = parsed if re.search("%z|UTC", self._format) else self._to_utc(parsed)
        elif (is_number := arrays.matching(text, NUMBER)).any():
            parts = _split(text.filter(is_number), NUMBER)
            whole = np.asarray(parts["whole"].cast(pa.int64()))
            times[is_number] = self._from_numbers(whole, formats.millionths(parts["fraction"]))
        return times

    def _dates(self, text: pa.Array, rows: NDArray[np.int32]) -> Times:
        codes, dates = arrays.distinct(text)
        if self._format:  # its date may come with any clock, and typed cells arrive as ISO
            without_clock = re.sub(r"[ T]*%[HI][^YymdbBj]*$", "", self._format)
            is_date = not re.search("%[HIMSzs]", without_clock)
            return parse(dates, [without_clock, "%Y-%m-%d"] if is_date else ["%Y-%m-%d"])[codes]
        spaced = formats.spaced(dates)
        day_first, month_first = parse(spaced, formats.DAY_FIRST), parse(spaced, formats.MONTH_FIRST)
        if self._day_first is None:
            if (telling := np.isnat(day_first) != np.isnat(month_first)).any():
                self._day_first, self.doubt = bool(np.isnat(month_first[telling.argmax()])), None
            elif (differing := ~np.isnat(day_first) & (day_first != month_first)).any():
                complaint = _ambiguity(dates[differing.argmax()].as_py())
                self.doubt = CellError(int(differing[codes][rows].argmax()), complaint)
        days = day_first if self._day_first else month_first
        others = np.isnat(day_first) & np.isnat(month_first)
        days[others] = parse(spaced.filter(others), formats.DATES + formats.NAMED_MONTHS)
        return days[codes]

    def _from_numbers(self, numbers: Integers, millionths: Integers) -> Times:
        """The size of a number tells what it is. The ranges do not overlap, and what lies between is refused."""
        if self._format == "%s":
            is_time = (numbers >= 0) & (numbers < LATEST // SECOND)
            return np.where(is_time, numbers * SECOND + millionths, NO_TIME).view("M8[us]")
        times = np.full(len(numbers), "NaT", "M8[us]")
        for unit, per_second in PER_SECOND.items():
            if (rows := (numbers >= 3 * 10**8 * per_second) & (numbers < 9 * 10**9 * per_second)).any():
                whole = numbers[rows] * (SECOND // per_second) if per_second <= SECOND else numbers[rows] // 1_000
                times[rows] = (whole + millionths[rows] // per_second).view("M8[us]")
                self.note = (
                    f"The times were read as {unit} since 1970. If they are not, convert them or set time_format."
                )
        if (rows := (numbers >= EXCEL_1970) & (numbers < 100_000)).any():
            seconds = np.rint(millionths[rows] * (86_400 / SECOND)).astype(np.int64)
            times[rows] = self._to_utc(((numbers[rows] - EXCEL_1970) * DAY + seconds * SECOND).view("M8[us]"))
        for length, compact in formats.COMPACT_BY_LENGTH.items():
            scale = 10 ** (length - 4)
            if (rows := (numbers >= 1900 * scale) & (numbers < 2200 * scale) & (millionths == 0)).any():
                codes, values = arrays.distinct(pa.array(numbers[rows]))
                times[rows] = self._to_utc(parse(values.cast(pa.string()), [compact]))[codes]
        return times

    def _to_utc(self, local: Times) -> Times:
        """A time that the clocks skip or repeat takes the offset from before the change."""
        if self._zone.key == "UTC":
            return local
        micros = local.view(np.int64).clip(EARLIEST - DAY, LATEST)
        midnights = micros // DAY * DAY
        offsets = self._offsets(midnights)
        changing = offsets != self._offsets(midnights + DAY)
        offsets[changing] = self._offsets(micros[changing] // MINUTE * MINUTE)
        return local - offsets

    def _offsets(self, local: Integers) -> NDArray[np.timedelta64]:
        codes, values = arrays.distinct(pa.array(local))
        origin = datetime(1970, 1, 1, tzinfo=self._zone)
        return np.array([(origin + each * MICROSECOND).utcoffset() for each in values.to_pylist()], "m8[us]")[codes]


def _split(text: pa.Array, pattern: str) -> dict[str, pa.Array]:
    """The pattern's named groups, which are empty where it does not match."""
    groups = pc.extract_regex(text, pattern)
    return {name: group.fill_null("") for name, group in zip(groups.type.names, groups.flatten(), strict=True)}


def _ambiguity(date: str) -> str:
    with_year = re.sub(r"\d\d$", "%y", re.sub(r"\d{4}", "%Y", date))
    day_first, month_first = (re.sub(r"\d+(\D+)\d+", order, with_year) for order in (r"%d\1%m", r"%m\1%d"))
    return (
        "is ambiguous: no row shows whether the day or the month comes first. "
        f'Set time_format = "{day_first}" or "{month_first}".'
    )
