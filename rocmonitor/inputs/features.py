"""Feature columns. A value is a number, a text or missing, and none is ever refused."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh32_intdigest

from rocmonitor.inputs import arrays
from rocmonitor.inputs.values import SEGMENT_BOOLEANS
from rocmonitor.stats.features import FIRST_TEXT, MAX_CELLS, MISSING, FeatureColumn, number_keys

MAX_NAME = 60
MANY_ROWS = 100
NUMBER = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf(inity)?)$"
NEVER_A_VALUE = r"(?i)^(|nan|null|<na>|\\n)$"


def read_feature_column(array: pa.Array, decimal: str | None) -> FeatureColumn:
    """Give each value its key, which is the same whether the column came typed or through a text file."""
    if not isinstance(array, pa.DictionaryArray):
        array = arrays.plain(array)
        if arrays.is_number(array):
            return FeatureColumn(number_keys(arrays.floats(array)), {})
        array = array.cast(pa.string()) if array.type == pa.bool_() else arrays.as_text(array)
        with suppress(pa.ArrowInvalid):  # most columns of a text file are plain numbers, some of them empty
            array.slice(0, 20).filter(pc.not_equal(array.slice(0, 20), "")).cast(pa.float64())
            numbers = pc.if_else(pc.equal(array, ""), None, array).cast(pa.float64())
            return FeatureColumn(number_keys(arrays.floats(numbers)), {})
    codes, values = arrays.distinct(array)
    text = pc.utf8_trim_whitespace(arrays.as_text(values))
    spelled = pc.replace_substring(text, ",", ".") if decimal == "," else text
    is_number, is_missing = arrays.matching(spelled, NUMBER), arrays.missing(text)
    # Only among numbers, or all alone in many rows, do such words mean missing. "NA" is also Namibia.
    if not (is_number | is_missing).all() or not (is_number.any() or len(codes) >= MANY_ROWS):
        is_missing = arrays.matching(text, NEVER_A_VALUE)
    keys = np.full(len(text), MISSING, np.int32)
    keys[is_number] = number_keys(arrays.floats(spelled.filter(is_number).cast(pa.float64())))
    places = np.flatnonzero(~(is_number | is_missing))
    words = [SEGMENT_BOOLEANS.get(word, word) for word in text.take(places).to_pylist()]
    keys[places] = [FIRST_TEXT + (xxh32_intdigest(word.encode()) >> 2) for word in words]
    commonest = np.bincount(codes)[places].argsort()[-4 * MAX_CELLS :].tolist()
    return FeatureColumn(keys[codes], {int(keys[places[at]]): words[at][:MAX_NAME] for at in commonest})
