"""The ways in which times are written. pandas, Arrow and the standard library do the parsing."""

import re
from collections.abc import Sequence
from datetime import time, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rocmonitor.errors import ConfigError
from rocmonitor.inputs import arrays

Times = NDArray[np.datetime64]

# A space stands for any of DATE_SEPARATORS.
DATE_SEPARATORS = r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|[-/., 年月日년월일]+"
DATES = ("%Y %m %d", "%Y %m", "%m %Y", "%Y%m%d", "%Y %b %d", "%b %Y", "%B %Y", "%d%b%Y", "%d%b%y")
NAMED_MONTHS = ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y", "%d %B %y", "%b %d %y")
DAY_FIRST, MONTH_FIRST = ("%d %m %Y", "%d %m %y"), ("%m %d %Y", "%m %d %y")
COMPACT_BY_LENGTH = {4: "%Y", 6: "%Y%m", 8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
CLOCKS = ("%H:%M:%S", "%H:%M", "%I:%M:%S%p", "%I:%M%p", "%H.%M.%S", "%H.%M", "%I.%M.%S%p", "T%H%M%S", "T%H%M", "T%H")
LEAP_SECOND_OR_DAY_END = r"^23:59:60$|^24:00(:00)?$"
# A text is split into its date, clock and zone, so that each table stays short.
PARTS = (
    r"(?i)^(?P<date>.*?[\d.月日일])"
    r"(?:(?:[T_:]|,? *| at )??(?P<clock>\b\d\d?:\d\d(?::\d\d)?|T\d\d:\d\d(?::\d\d)?| \d\d?\.\d\d(?:\.\d\d)?|T\d{2,6})"
    r"(?:[.,](?P<fraction>\d+))? ?(?P<half>[AP]M)?"
    r" ?(?P<zone>Z|UTC|GMT|(?:UTC|GMT)?[+-][01]\d(?::?[0-5]\d)?(?: [A-Z]{3,5}|\[.+\]| \(.+\))?)?)?$"
)


def check_format(time_format: str) -> str:
    """The setting `time_format` in the codes that pandas knows. Raises `ConfigError` if it cannot work."""
    whole = time_format.strip().replace("%F", "%Y-%m-%d").replace("%T", "%H:%M:%S").replace("%-", "%")
    codes = re.findall("%(.?)", whole)
    is_known = set(codes) <= set("YymdbBHIMSfpzZaAj") and len(set(codes)) == len(codes)
    if whole != "%s" and not (is_known and {"Y", "y"} & set(codes)):
        raise ConfigError('time_format: write it like "%d/%m/%Y %H:%M". It needs a year, and may use each code once.')
    return whole.replace("%Z", "UTC")  # other names of zones are ambiguous


def parse(text: pa.Array, formats: Sequence[str]) -> Times:
    """Each text by the first of the formats that fits it, else NaT. An offset in the format gives UTC."""
    import pandas as pd

    texts, times = np.asarray(text), np.full(len(text), "NaT", "M8[us]")
    unread = arrays.matching(text, r"\d")  # pandas would take "now" for a time
    for each in formats:
        if unread.any():
            parsed = pd.to_datetime(texts[unread], format=each, errors="coerce", utc=True)
            times[unread] = parsed.tz_localize(None)
            if "%j" in each:  # pandas lets day 366 of a common year spill into the next
                times[(times.astype("M8[D]") == times.astype("M8[Y]")) & arrays.matching(text, "366")] = "NaT"
            unread &= np.isnat(times)
    return times


def spaced(dates: pa.Array) -> pa.Array:
    """Dates as the tables of formats have them: with spaces for separators, and a quarter as its first month."""
    for quarter in range(4):
        dates = pc.replace_substring_regex(dates, rf"(?i)^(\d{{4}})[- ]?Q{quarter + 1}$", rf"\1 {3 * quarter + 1}")
    return pc.ascii_trim_whitespace(pc.replace_substring_regex(dates, DATE_SEPARATORS, " "))


def time_of_day(parts: dict[str, pa.Array]) -> NDArray[np.timedelta64]:
    """The clocks of texts that were split by `PARTS`: zero where there is none, and NaT where it is impossible."""
    clock = pc.replace_substring_regex(parts["clock"], r"^[Tt ](\d+[:.])", r"\1")
    clock = pc.if_else(pc.equal(clock, ""), "0:00", pc.binary_join_element_wise(clock, parts["half"], ""))
    is_past_last_second = arrays.matching(clock, LEAP_SECOND_OR_DAY_END)
    clock = pc.if_else(is_past_last_second, "23:59:59", clock)
    micros = millionths(parts["fraction"]) + np.where(is_past_last_second, 1_000_000, 0)
    parsed = pa.nulls(len(clock), pa.timestamp("us"))
    for each in CLOCKS:
        if parsed.null_count:
            parsed = pc.coalesce(parsed, pc.strptime(clock, each, "us", error_is_null=True))
    return np.asarray(parsed) - np.datetime64("1900") + micros.astype("m8[us]")  # type: ignore[no-any-return]


def millionths(decimals: pa.Array) -> NDArray[np.int64]:
    """The first six of the digits after a decimal mark, as a number."""
    return np.asarray(pc.ascii_rpad(pc.utf8_slice_codeunits(decimals, 0, 6), 6, "0").cast(pa.int64()))


def utc_offset(zone: str) -> timedelta | None:
    """The offset that a zone states, if there is a zone."""
    digits = re.search(r"[+-][\d:]+", zone)
    return time.fromisoformat("00" + (digits[0] if digits else "Z")).utcoffset() if zone else None
