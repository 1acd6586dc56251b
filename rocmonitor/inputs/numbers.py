"""Scores and weights, however they are spelled."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rocmonitor.config import MAX_SCORE
from rocmonitor.inputs import arrays
from rocmonitor.inputs.arrays import matching
from rocmonitor.inputs.chunks import CellError, refuse_any
from rocmonitor.stats.arrays import Flags

NOT_A_NUMBER = "is not a finite number. Mend it, or leave the cell empty."
AMBIGUOUS = 'may have a decimal mark or a thousands separator. Set decimal = "," or decimal = ".".'
GRADE = (
    "is a grade of an ordered category. Number the grades in their order, the same way in every batch: "
    "in pandas with .cat.codes.replace(-1, None), and in Polars with .to_physical()."
)
MARK_NAMES = {".": "point", ",": "comma"}
EITHER_WAY = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}(e-2)?$"
REWRITES = {
    r"^['=]|\p{Sc}|\"": "",  # a currency sign, or what keeps a spreadsheet's cell as text
    r"[−–]": "-",
    r"^\((.*)\)$|^([\d.,]+)-$": r"-\1\2",  # as accountants write a negative
    r"(\d)[ '’](\d{3})": r"\1\2",
    r"(\d)[ '’](\d{3})\b": r"\1\2",  # again, as the matches in 1 234 567 overlap
    r"^\s*([+-]?)\s*|\s+$": r"\1",
    r" ?%$": "e-2",
}


def _written_with(mark: str) -> str:
    """The pattern of a number with this decimal mark, and maybe the other between thousands (or lakhs)."""
    other = "," if mark == "." else "."
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{other}]\d{{2,3}})*[{other}]\d{{3}}"
    return rf"^[+-]?(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?$"


def _are_rising(categories: pa.Array) -> bool:
    """Whether ordered categories are numbers in that order. The ranks of others could differ from batch to batch."""
    try:
        return bool((np.diff(NumberColumn(None).read(categories)) > 0).all())
    except CellError:
        return False


def _rewritten(text: pa.Array) -> pa.Array:
    if matching(text, r"[^\d.,eE+-]|-$").any():
        for pattern, replacement in REWRITES.items():
            text = pc.replace_substring_regex(text, pattern, replacement)
    return text


def may_be_numbers(text: pa.Array) -> Flags:
    """Flag the texts that are numbers with one decimal mark or the other."""
    return matching(_rewritten(arrays.tidy(text)), "|".join(map(_written_with, MARK_NAMES)))


class NumberColumn:
    """Reads one column, chunk by chunk. The whole column shows whether 1,234 has a decimal comma."""

    def __init__(self, decimal: str | None) -> None:
        self.mark = decimal
        self._all_plain, self._is_assumed = True, False
        self.doubt: CellError | None = None  # set while the values so far could be read in two ways
        self.neighbour = self  # the input's other column of numbers, whose decimal mark settles a doubt here

    def read(self, array: pa.Array) -> NDArray[np.float64]:
        """The numbers of a chunk, with NaN for an empty one. Raises `CellError`."""
        if isinstance(array, pa.DictionaryArray) and array.type.ordered and not _are_rising(array.dictionary):
            refuse_any(np.asarray(array.is_valid()), GRADE)
        array = arrays.plain(array)
        if arrays.is_number(array) or array.type == pa.bool_():
            values = arrays.floats(array)
        elif pa.types.is_decimal(array.type):  # through text, which gives the nearest float
            values = arrays.floats(array.cast(pa.string()).cast(pa.float64()))
        else:
            values = self._from_text(arrays.as_text(array))
        if (too_large := np.abs(values) > MAX_SCORE).any():
            refuse_any(np.isinf(values), NOT_A_NUMBER)
            refuse_any(too_large, f"is beyond ±{MAX_SCORE:g}. If it stands for no value, leave the cell empty.")
        return values

    def _from_text(self, text: pa.Array) -> NDArray[np.float64]:
        if self._all_plain and self.mark != ",":
            try:
                values = arrays.floats(text.cast(pa.float64()))
            except pa.ArrowInvalid:
                self._all_plain = False
            else:
                if self.mark is None and ((np.abs(values) < 1) & (values != 0)).any():
                    self.mark, self.doubt = ".", None
                if self.mark or ord(".") not in arrays.utf8(text):
                    return values
        text = arrays.tidy(text)
        is_missing = arrays.missing(text)
        text = pc.if_else(is_missing, "0", text)  # which fits either mark
        if not (self.mark and matching(text, rf"^-?\d+[{self.mark}]?\d*(?:[eE][+-]?\d+)?$").all()):
            text = _rewritten(text)
            self._settle_mark(text)
            text = pc.replace_substring(text, "." if self.mark == "," else ",", "")
        return np.where(is_missing, np.nan, arrays.floats(pc.replace_substring(text, ",", ".").cast(pa.float64())))

    def _settle_mark(self, text: pa.Array) -> None:
        fits = {mark: matching(text, _written_with(mark)) for mark in MARK_NAMES}
        refuse_any(~(fits["."] | fits[","]), NOT_A_NUMBER)
        telling = fits["."] != fits[","]
        if self.mark is None and telling.any():
            self.mark, self.doubt = "." if fits["."][telling.argmax()] else ",", None
            if self.mark == "," and self.neighbour._is_assumed:
                refuse_any(telling, 'has a decimal comma, but other numbers look like 1.234. Set decimal = ",".')
        if self.mark is None and (either := matching(text, EITHER_WAY)).any():
            if self.neighbour.mark and not self.neighbour._is_assumed:
                self.mark, self.doubt = self.neighbour.mark, None
            elif self.doubt or matching(text, r",|^[+-]?\d{3}$").any():
                self.doubt = CellError(int(either.argmax()), AMBIGUOUS)
            else:  # 1.234 is what it seems, unless it stands among whole hundreds, as points on a scorecard do
                self.mark, self._is_assumed = ".", True
        if self.mark:
            complaint = f"does not fit the decimal {MARK_NAMES[self.mark]} of the other numbers. Write all one way."
            refuse_any(~fits[self.mark], complaint)
