"""Labels, segments and ids: the columns whose values are names, not amounts."""

import re
import unicodedata
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from xxhash import xxh3_128_digest

from rocmonitor.config import MAX_SEGMENT_VALUES, MonitorConfig, label_key
from rocmonitor.inputs import arrays
from rocmonitor.inputs.chunks import CELL, CellError, refuse_any
from rocmonitor.inputs.rows import MISSING_SEGMENT, Segment
from rocmonitor.stats import IGNORED, NEGATIVE, POSITIVE, UNLABELLED

MAX_SEGMENT_LENGTH = 150

# How Excel writes booleans, in its most used languages.
EXCEL_BOOLEANS = {
    **dict.fromkeys(["TRUE", "WAHR", "VRAI", "VERDADERO", "VERDADEIRO", "VERO", "WAAR", "PRAWDA", "ИСТИНА"], "true"),
    **dict.fromkeys(["SANT", "SAND", "SANN", "TOSI", "PRAVDA", "IGAZ", "DOĞRU"], "true"),
    **dict.fromkeys(["FALSE", "FALSCH", "FAUX", "FALSO", "ONWAAR", "FAŁSZ", "ЛОЖЬ"], "false"),
    **dict.fromkeys(["FALSKT", "FALSK", "USANN", "EPÄTOSI", "NEPRAVDA", "HAMIS", "YANLIŞ"], "false"),
}
BOOLEAN_KEYS = {
    **{word.casefold(): label_key(meaning) for word, meaning in EXCEL_BOOLEANS.items()},
    **dict.fromkeys(["t", "y", "ja", "oui", "sí", "是", "真"], "1"),
    **dict.fromkeys(["f", "n", "nein", "non", "否", "假"], "0"),
}
SEGMENT_BOOLEANS = {**EXCEL_BOOLEANS, "True": "true", "False": "false"}

WHOLE_NUMBER = re.compile(r"(-?(?:0|[1-9]\d*))\.0+")
ROUNDED_NUMBER = re.compile(r"-?\d(?:[.,]\d+)?[eE]\+\d+")
ROUND_NUMBER = re.compile(r"\de\+(?:0\d|1[0-4])")  # R writes 100000 as 1e+05
ODD_ID = r"\.0+$|[eE]\+\d+$"
INEXACT_ID = "has lost digits as a floating-point number, so two ids may look alike. Export the column as text."


def read_label_column(array: pa.Array, config: MonitorConfig) -> NDArray[np.int8]:
    """The code of each row's label. Raises `CellError` for a label that the settings do not know."""
    return arrays.convert_distinct(array, partial(_label_code, config=config), np.int8)


def _label_code(text: str, config: MonitorConfig) -> int:
    plain_key = label_key(unicodedata.normalize("NFKC", text))
    for spelling in (label_key(text), plain_key, BOOLEAN_KEYS.get(plain_key)):
        for code, values in ((POSITIVE, config.positive), (NEGATIVE, config.negative), (IGNORED, config.ignore)):
            if spelling in values:
                return code
    if plain_key in arrays.MISSING_WORDS:
        return UNLABELLED
    spellings = {"1": "1, true, yes", "0": "0, false, no"}
    positive, negative = (", ".join(spellings.get(k, k) for k in keys) for keys in (config.positive, config.negative))
    raise ValueError(
        f"is neither positive ({positive}) nor negative ({negative}). "
        f"Set positive and negative to the labels that you use or, to leave such rows out, set ignore = [{CELL}]."
    )


def read_segment_column(array: pa.Array, seen: dict[str, int]) -> Segment:
    """The segment values of a chunk. `seen` gathers the column's values and their codes over all the chunks."""
    codes = arrays.convert_distinct(array, partial(_segment_code, seen=seen), np.int32)
    return Segment(codes, list(seen))


def read_version_column(array: pa.Array, seen: dict[str, int]) -> Segment:
    """The same for the versions of a model. Their limit is for each period, so it is not held here."""
    codes = arrays.convert_distinct(array, partial(_value_code, seen=seen, setting="version"), np.int32)
    return Segment(codes, list(seen))


def _segment_code(text: str, seen: dict[str, int]) -> int:
    code = _value_code(text, seen, "segments")
    if code >= MAX_SEGMENT_VALUES:
        raise ValueError(
            f"takes its column past {MAX_SEGMENT_VALUES:,} distinct values, as if it were an id. "
            "Group the values, or take the column out of segments."
        )
    return code


def _value_code(text: str, seen: dict[str, int], setting: str) -> int:
    value = text if text in seen else _segment_value(text)
    if len(value) > MAX_SEGMENT_LENGTH:
        advice = f"Shorten it, or take the column out of {setting}."
        raise ValueError(f"is over {MAX_SEGMENT_LENGTH} characters long. {advice}")
    if "\0" in value:
        raise ValueError("holds a NUL character, which databases cannot store. Remove it.")
    return seen.setdefault(value, len(seen))


def _segment_value(text: str) -> str:
    """One spelling for a value, whether it came typed or through a text file."""
    value = unicodedata.normalize("NFC", text.strip())
    whole = WHOLE_NUMBER.fullmatch(value)
    return whole[1] if whole else SEGMENT_BOOLEANS.get(value, value) or MISSING_SEGMENT


def read_id_column(array: pa.Array) -> NDArray[np.uint64]:
    """The 128-bit hash of each id's text, or (0, 0) for an empty id."""
    array = arrays.plain(array)
    if pa.types.is_floating(array.type):
        exact_below = 2.0 ** (np.finfo(f"float{array.type.bit_width}").nmant + 1)
        refuse_any(np.abs(arrays.floats(array)) >= exact_below, INEXACT_ID)
        array = array.cast(pa.float64())
    text = pc.utf8_trim_whitespace(arrays.as_text(array))
    ids = text.view(pa.binary()).to_pylist()
    data = arrays.utf8(text)
    if ord(".") in data or ord("+") in data:
        for position in np.flatnonzero(arrays.matching(text, ODD_ID)).tolist():
            ids[position] = _exact_id(ids[position].decode(), position).encode()
    hashes = np.frombuffer(b"".join(map(xxh3_128_digest, ids)), ">u8").astype(np.uint64).reshape(-1, 2)
    hashes[arrays.missing(text)] = 0
    return hashes


def _exact_id(text: str, position: int) -> str:
    """The id that a program wrote as a floating-point number."""
    if ROUND_NUMBER.fullmatch(text):
        return str(int(float(text)))
    whole = WHOLE_NUMBER.fullmatch(text)
    if ROUNDED_NUMBER.fullmatch(text) or (whole and abs(float(text)) >= 2**53):
        raise CellError(position, INEXACT_ID)
    return whole[1] if whole else text
