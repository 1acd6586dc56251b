"""The ways in which times are written.

A column of a million times has only a few *shapes*: its texts with every digit made a zero, like `00/00/0000 0:00 PM`.
One match on a shape tells where the fields of all its rows lie, and NumPy then reads the digits there.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rocmonitor.errors import ConfigError
from rocmonitor.inputs import arrays

# In English, German, French, Spanish, Italian, Portuguese and Dutch. Three letters or more of a name are enough.
MONTH_NAMES = (
    "january januar janvier enero gennaio janeiro januari jänner",
    "february februar février febrero febbraio fevereiro februari",
    "march märz mrz mars marzo março maart mrt",
    "april avril abril aprile",
    "may mai mayo maggio maio mei",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august août agosto augustus",
    "september septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember décembre diciembre dicembre dezembro",
)
NAME = r"(?P<name>[^\W\d_]{3,10})\.?"
YEAR = r"(?P<year>0000|00)"
WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6}\.?,? )?"
HALF = r"[ap]\.? ?m\.?|上午|下午|午前|午後|오전|오후"
OFFSET = r"(?:z|utc|gmt)?(?: ?(?P<sign>[+-])(?P<offset_hour>00?)(?::?(?P<offset_minute>00))?)?"
ZONE = rf"(?P<zone>(?=[zug+-]){OFFSET})(?:(?<=0) [a-z]{{3,5}}| ?\[[\w/+-]+\]| \([\w ]+\))?"
CLOCK = (
    rf"(?:(?:[t_:]|,? +| at | - |(?<=日))(?P<half_before>{HALF})? ?(?P<hour>00?)"
    r"(?:[:.h时時点]?(?P<minute>00|(?<=[:时時点])0)分?(?:[:.]?(?P<second>00|(?<=[:分])0)秒?(?:[.,](?P<fraction>0+))?)?"
    rf"|[时時点])?(?: ?(?P<half>{HALF}))?(?: ?{ZONE})?| ?(?P<utc>z|utc))?"
)
DATES = (
    r"(?P<year>0000)(?:[-/]|\. ?| ?[年년] ?)(?P<month>00?)(?:[-/]|\. ?| ?[月월] ?)(?P<day>00?)[日号일.]?",
    rf"(?P<one>00?)(?:[-/]|\. ?)(?P<other>00?)(?:[-/]|\. ?){YEAR}",
    rf"{WEEKDAY}(?P<day>00?)(?:st|nd|rd|th|\.)?(?:[-/ ]| de )?{NAME}(?:[-/ ]|, | de )?{YEAR}",
    rf"{WEEKDAY}{NAME}[-/ ] ?(?P<day>00?)(?:st|nd|rd|th)?(?:[-/ ]|, ?){YEAR}",
    rf"(?P<year>0000)[-/ ]{NAME}[-/ ](?P<day>00?)",
    r"(?P<year>0000)(?P<month>00)(?P<day>00)(?=[t_ ])",
)
WHOLE_TEXTS = (
    r"(?P<year>0000)(?:[-/年m]|\.(?=00))(?P<month>00?)月?",
    r"(?P<month>00?)[-/.](?P<year>0000)",
    rf"{NAME}[-/ ](?P<year>0000)",
    r"(?P<year>0000)[- ]?q(?P<quarter>0)",
    r"(?P<number>0{1,19})(?:[.,](?P<fraction>0+))?",
)
DIRECTIVES = {
    **{"Y": "(?P<year>0000)", "y": "(?P<year>00)", "m": "(?P<month>00?)", "d": " ?(?P<day>00?)", "b": NAME, "B": NAME},
    **{"H": "(?P<hour>00?)", "I": "(?P<hour>00?)", "M": "(?P<minute>00?)", "S": "(?P<second>00?)"},
    **{"f": "(?P<fraction>0+)", "p": f"(?P<half>{HALF})", "z": f"(?P<zone>{OFFSET})", "Z": "(?P<zone>utc|gmt)"},
    **{"a": r"[^\W\d]+", "A": r"[^\W\d]+", "j": "(?P<day_of_year>000)", "s": "(?P<seconds>0{1,11})"},
}


@lru_cache(maxsize=16)
def _patterns(time_format: str | None) -> list[re.Pattern[str]]:
    """With a format: itself, its date with any clock, and ISO, which is how typed cells arrive."""
    if time_format is None:
        return [re.compile(pattern, re.IGNORECASE) for pattern in (*(date + CLOCK for date in DATES), *WHOLE_TEXTS)]
    whole = time_format.strip().replace("%F", "%Y-%m-%d").replace("%T", "%H:%M:%S")
    date = re.sub(r"[ T]*%-?[HIMSfpzZ]([^%]|%-?[HIMSfpzZ])*$", "", whole)
    try:
        patterns = [_translated(whole) + ("" if "%f" in whole else r"(?:\.(?P<fraction>0+))?"), DATES[0] + CLOCK]
        if date and not re.search(r"%-?[HIMSfpzZ]", date):
            patterns.insert(1, _translated(date) + CLOCK)
        if re.search("%[Yys]", whole):
            return [re.compile(pattern, re.IGNORECASE) for pattern in patterns]
    except (KeyError, re.error):
        pass
    raise ConfigError(
        'time_format: write it like "%d/%m/%Y %H:%M". It needs a year, and may use each of '
        f"{' '.join('%' + letter for letter in DIRECTIVES)} once."
    )


def _translated(time_format: str) -> str:
    def translate(part: re.Match[str]) -> str:
        return DIRECTIVES[part[1]] if part[1] else re.escape(re.sub(r"\d", "0", part[0]))

    return re.sub(r"%-?(.)|[^%]+", translate, time_format)


def match_shape(shape: str, time_format: str | None) -> re.Match[str] | None:
    if len(shape) > 100:
        return None
    return next(filter(None, (pattern.fullmatch(shape) for pattern in _patterns(time_format))), None)


def month_number(name: str) -> int:
    """From 1 to 12, or 0 for a word that names no month, or more than one."""
    start = " " + name.casefold()
    months = [month for month, names in enumerate(MONTH_NAMES, 1) if start in " " + names]
    return months[0] if len(months) == 1 else 0


def by_shape(text: pa.Array) -> Iterator[tuple[str, NDArray[np.intp], "Digits"]]:
    """Each shape in order of first use, the positions of its rows, and their digits."""
    offsets, data = arrays.to_bytes(text)
    digits = data - np.uint8(ord("0"))
    codes, shapes = arrays.distinct(arrays.from_bytes(offsets, data - digits * (digits < 10)))
    order = np.argsort(codes.astype(np.min_scalar_type(len(shapes))), kind="stable")
    start = 0
    for shape, end in zip(shapes.to_pylist(), np.bincount(codes).cumsum(), strict=True):
        rows, start = order[start:end], end
        yield shape, rows, Digits(digits, offsets[rows].astype(np.intp))


class Digits:
    """The digits of the rows that have one shape."""

    def __init__(self, digits: NDArray[np.uint8], starts: NDArray[np.intp]) -> None:
        self._digits = digits
        self._starts = starts

    def fields(self, match: re.Match[str]) -> dict[str, NDArray[np.int64]]:
        """The number in each group of digits. A fraction comes in millionths."""
        fields = {}
        for name, text in match.groupdict().items():
            if text and text.isdigit():
                first = len(match.string[: match.start(name)].encode())
                width = min(len(text), 6) if name == "fraction" else len(text)
                number = np.zeros(len(self._starts), np.int64)
                for place in range(first, first + width):
                    number *= 10
                    number += self._digits[place:].take(self._starts)
                fields[name] = number * 10 ** (6 - width) if name == "fraction" else number
        return fields
