"""Feature columns. A value is a number, a time, a text or missing, and none is ever refused."""

import re
from contextlib import suppress
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh32_intdigest

from rocmonitor.config import MAX_SCORE, TRUTH_WORDS, MonitorConfig
from rocmonitor.errors import escaped
from rocmonitor.inputs import arrays
from rocmonitor.inputs.chunks import CellError
from rocmonitor.inputs.numbers import NumberColumn, may_be_numbers
from rocmonitor.inputs.times import TimeColumn
from rocmonitor.inputs.values import BOOLEAN_KEYS, SEGMENT_BOOLEANS
from rocmonitor.stats.arrays import Flags, Floats, Integers
from rocmonitor.stats.features import FIRST_TEXT, HASH_BITS, MAX_CELLS, FeatureColumn, number_keys

MAX_NAME = 60
MANY_ROWS = 100
NUMBER = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf(inity)?)$"
DIGITS_AND_SIGNS = r"(?i)^[^a-z]*\d[^a-df-z]*$|^[+-]?inf(inity)?$"
NEVER_A_VALUE = r"(?i)^(|nan|null|<na>|\\n)$"
# A time column also takes 2026, 2026-01 or 1.2.10 for a date. Among features, those are more often codes.
WHOLE_DATE = (
    r"^([A-Za-z]{3,9},? )?(\d{4}[-/.年년] ?\d\d?[-/.月월] ?\d|\d\d?[-. ]\d\d?[-. ]\d{4}|\d\d?/\d\d?/\d\d"
    r"|\d\d?[- ]?[A-Za-z]{3,9}[-, ]*\d\d|[A-Za-z]{3,9} \d\d?,? \d{4})"
)
TRUTHS = {word: int(key) for word, key in (TRUTH_WORDS | BOOLEAN_KEYS).items()}

EMAIL = re.compile(r"[\w.%+'!#$&*/?^`{|}~-]+(@|%40)[\w-]+(\.[\w-]+)*")
PHONE = r"\+\d([ ()./-]{0,2}\d){6,}"
ONLY_A_PHONE = r"^\+\d([ ()-]{0,2}\d){7,}$"
DIGIT_GROUPS = re.compile(r"\d+([ .-]\d+)*")
CARD_LENGTHS = range(13, 20)


class FeatureReader:
    """Reads one column, chunk by chunk, with the code that reads scores, labels and times."""

    def __init__(self, config: MonitorConfig, now: datetime, scores: NumberColumn) -> None:
        self._numbers, self._times = NumberColumn(config.decimal), TimeColumn(config, now, may_be_empty=True)
        self._numbers.neighbour, self._zone = scores, config.calendar.zone.key

    def read(self, array: pa.Array) -> FeatureColumn:
        """Give each value its key, which is the same whether the column came typed or through a text file."""
        if not isinstance(array, pa.DictionaryArray):
            array = arrays.plain(array)
            if arrays.is_number(array):
                return FeatureColumn(number_keys(arrays.floats(array)))
            if pa.types.is_timestamp(array.type) or pa.types.is_date(array.type):
                return FeatureColumn(number_keys(self._seconds(array)), is_time=True)
            array = array.cast(pa.string()) if array.type == pa.bool_() else arrays.as_text(array)
            if (numbers := self._plain_numbers(array)) is not None:
                return FeatureColumn(number_keys(numbers))
        codes, values = arrays.distinct(array)
        column = self._read_distinct(pc.utf8_trim_whitespace(arrays.as_text(values)), np.bincount(codes))
        return column._replace(keys=column.keys[codes])

    def _plain_numbers(self, text: pa.Array) -> Floats | None:
        """Most columns of a text file are plain numbers, some of them empty."""
        with suppress(pa.ArrowInvalid):
            text.slice(0, 20).filter(pc.not_equal(text.slice(0, 20), "")).cast(pa.float64())
            has_comma = "," in (self._numbers.mark, self._numbers.neighbour.mark)
            if not (has_comma or (ord("+") in arrays.utf8(text) and arrays.matching(text, ONLY_A_PHONE).any())):
                return arrays.floats(pc.if_else(pc.equal(text, ""), None, text).cast(pa.float64()))
        return None

    def _read_distinct(self, text: pa.Array, rows: Integers) -> FeatureColumn:
        """Read distinct texts, each of which so many `rows` have."""
        is_missing = arrays.missing(text)
        numbers, is_time = self._numbers_in(text, np.where(is_missing, 0, rows))
        is_number = ~np.isnan(numbers)
        is_truth = np.asarray(pc.is_in(pc.utf8_lower(text), pa.array(list(TRUTHS))))
        # Only among numbers, or all alone in many rows, do such words mean missing. "NA" is also Namibia.
        is_typed = is_number | is_truth
        if not (is_typed | is_missing).all() or not (is_typed.any() or rows.sum() >= MANY_ROWS):
            is_missing = arrays.matching(text, NEVER_A_VALUE)
        keys, places = number_keys(numbers), np.flatnonzero(~(is_number | is_missing))
        words = [SEGMENT_BOOLEANS.get(word, word) for word in text.take(places).to_pylist()]
        keys[places] = [FIRST_TEXT + (xxh32_intdigest(word.encode()) >> (32 - HASH_BITS)) for word in words]
        commonest = rows[places].argsort()[-2 * MAX_CELLS :].tolist()
        names = {int(keys[places[at]]): shown(words[at]) for at in commonest}
        truths = {int(keys[at]): TRUTHS[pc.utf8_lower(text[at]).as_py()] for at in np.flatnonzero(is_truth).tolist()}
        return FeatureColumn(keys, names, truths, is_time)

    def _numbers_in(self, text: pa.Array, rows: Integers) -> tuple[Floats, bool]:
        """NaN for each text that is no number, and whether they are times.

        A plain number always is one. Other spellings are if most rows have them, as a code may look so by chance.
        """
        numbers = np.full(len(text), np.nan)

        def are_most(flags: Flags) -> bool:
            return bool(rows[flags].sum() > rows.sum() / 2)

        may_be = arrays.matching(text, DIGITS_AND_SIGNS) & (rows > 0)
        if may_be.any():
            may_be &= ~arrays.matching(text, ONLY_A_PHONE)
            is_plain = may_be & arrays.matching(text, NUMBER)
            numbers[is_plain] = arrays.floats(text.filter(is_plain).cast(pa.float64()))
        if are_most(is_date := arrays.matching(text, WHOLE_DATE)):
            seconds = self._seconds(text.filter(is_date))
            numbers[is_date] = seconds
            return numbers, not np.isnan(seconds).all()
        if are_most(may_be):
            may_be &= ~(np.abs(numbers) > MAX_SCORE)
            may_be[may_be] = may_be_numbers(text.filter(may_be))
            with suppress(CellError):  # they have both decimal marks
                if are_most(may_be):
                    numbers[may_be] = self._numbers.read(text.filter(may_be))
        return numbers, False

    def _seconds(self, array: pa.Array) -> Floats:
        """Whole seconds since 1970 by the monitor's clock, so that a date stays as it was written. NaN is no time."""
        try:
            times = pa.array(self._times.convert(array), from_pandas=True)
        except (CellError, pa.ArrowInvalid):  # an offset or a year that cannot be
            return np.full(len(array), np.nan)
        if self._zone != "UTC":
            times = pc.local_timestamp(times.cast(pa.timestamp("us", self._zone)))
        return np.floor(arrays.floats(times.cast(pa.int64())) / 1e6)


def shown(text: str) -> str:
    """A feature's text as it is stored and shown: short, printable, and with no address, card or phone number."""
    text = EMAIL.sub("[e-mail address]", text[: 5 * MAX_NAME])  # masked before it is cut, as a part would not be known
    text = DIGIT_GROUPS.sub(_without_card, re.sub(PHONE, "[phone number]", text))
    return escaped(text[:MAX_NAME])


def _without_card(digits: re.Match[str]) -> str:
    """A card's number may have other numbers beside it, such as its expiry."""
    groups = re.findall(r"\d+", digits[0])
    runs = ("".join(groups[start:stop]) for stop in range(len(groups) + 1) for start in range(stop))
    return "[card number]" if any(len(run) in CARD_LENGTHS and _passes_luhn(run) for run in runs) else digits[0]


def _passes_luhn(digits: str) -> bool:
    weighted = (int(digit) * (1 + place % 2) for place, digit in enumerate(reversed(digits)))
    return sum(sum(divmod(each, 10)) for each in weighted) % 10 == 0
