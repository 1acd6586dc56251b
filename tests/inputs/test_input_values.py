"""Scores, weights, labels, segments and ids."""

import uuid
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
import xxhash
from hypothesis import given
from hypothesis import strategies as st
from support.inputs import NOW, column, column_refusal, read, refusal

from rocmonitor.config import MonitorConfig
from rocmonitor.errors import InputError
from rocmonitor.inputs.reader import read_labels
from rocmonitor.inputs.rows import NO_TIME
from rocmonitor.stats import IGNORED, NEGATIVE, POSITIVE, UNLABELLED


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (["0.5", "+1", "-.25", "5.", "1E-3"], [0.5, 1, -0.25, 5, 0.001]),
        (["0,5", "1,234", "1.234,5", "1,5E-03"], [0.5, 1.234, 1234.5, 0.0015]),
        (["1,234", "1,234.5", "12,34,567"], [1234, 1234.5, 1234567]),
        (["1.234", "1.234.567"], [1234, 1234567]),
        (["1.234", "2.345", "3"], [1.234, 2.345, 3]),
        (["1 234 567,5", "1\u202f234", "1'234"], [1234567.5, 1234, 1234]),
        (["57%", "12.3 %", "100%"], [0.57, 0.123, 1]),
        (["−0.5", "(0.5)", "0.5-", " 0.5\u00a0", "\uff10\uff0e\uff15"], [-0.5, -0.5, -0.5, 0.5, 0.5]),
        (["$1,200.50", "-$3", "4 €", '="0.5"'], [1200.5, -3, 4, 0.5]),
        (["", " ", "NA", "NULL", "NaN", "\\N", "#N/A", "None", None, "1"], [None] * 9 + [1]),
        ([Decimal("1.234"), Decimal(250), None], [1.234, 250, None]),
        ([True, False], [1, 0]),
        ([1, "0.5", None, float("nan"), 10**30], [1, 0.5, None, None, 1e30]),
    ],
)
def test_spellings_of_numbers(written, meant):
    assert column("score", written) == meant


@given(st.lists(st.floats(-1e300, 1e300), min_size=1), st.sampled_from(".,"))
def test_text_gives_back_every_bit_of_a_float(values, mark):
    assert column("score", [repr(value).replace(".", mark) for value in values], decimal=mark) == values


@pytest.mark.parametrize("bad", ["high", "inf", "-Infinity", "1e999", "0.5.5", "1 2", "0x10", "#DIV/0!", float("inf")])
def test_what_is_no_finite_number_is_refused(bad):
    assert column_refusal("score", [None, 0.5, bad]).startswith(f'the frame, row 3: score "{bad}" is not a finite')


def test_the_largest_float_is_refused_as_no_score():
    assert "is beyond ±1e+300" in column_refusal("score", [0.5, -1.7976931348623157e308])


@pytest.mark.parametrize(("values", "row"), [(["", "5", "1,234"], 3), (["950", "1.020"], 2)])
def test_a_mark_that_may_separate_thousands_is_refused(values, row):
    message = column_refusal("score", values)
    assert f'row {row}: score "{values[-1]}"' in message
    assert 'decimal = ","' in message


def test_the_setting_or_a_later_chunk_settles_the_decimal_mark():
    assert column("score", ["1,234"], decimal=",") == [1.234]
    assert column("score", ["1,234"], decimal=".") == [1234]
    assert column("score", ["950", "1.020"], decimal=",") == [950, 1020]
    assert read(iter([{"score": ["1,234"]}, {"score": ["7"]}, {"score": ["0,5"]}]))["score"] == [1.234, 7, 0.5]
    assert read(iter([{"score": ["1,234"]}, {"score": ["0.5"]}]))["score"] == [1234, 0.5]


def test_two_decimal_marks_in_one_column_are_refused():
    assert 'row 2: score "0,5" does not fit the decimal point' in refusal(
        iter([{"score": ["1.234"]}, {"score": ["0,5"]}])
    )


def test_a_float32_means_the_same_in_any_container():
    values = np.array([0.1, 0.7], np.float32)
    for holder in (values, list(values), pa.array(values), pa.array(values).dictionary_encode()):
        assert column("score", holder) == values.astype(float).tolist()


def test_weights():
    assert read({"score": [1, None], "w": ["2,5", None]}, weight="w")["weight"] == [2.5, 0]
    assert 'row 2: weight "-1" is negative' in column_refusal("w", [1, -1], weight="w")
    assert "row 2: the weight is empty" in column_refusal("w", [1, None], weight="w")


@pytest.mark.parametrize(
    "pair",
    [
        (1, 0),
        (1.0, -0.0),
        (True, False),
        ("1.0", "0,0"),
        ("TRUE", "False"),
        ("Yes ", " no"),
        ("t", "f"),
        ("Y", "N"),
        ("WAHR", "FALSCH"),
        ("VRAI", "FAUX"),
        ("是", "否"),
        (Decimal("1.00"), Decimal(0)),
        (b"\x01", b"\x00"),
    ],
)
def test_booleans_need_no_settings(pair):
    assert column("label", [*pair, None]) == [POSITIVE, NEGATIVE, UNLABELLED]


def test_other_labels_need_their_settings():
    labels = ["good", "Bad ", "BAD", "tie"]
    assert column_refusal("label", labels).startswith(
        'the frame, row 1: label "good" is neither positive (1, true, yes) nor negative (0, false, no). '
        "Set positive and negative"
    )
    assert 'ignore = ["tie"]' in column_refusal("label", labels, positive="bad", negative="good")
    assert column("label", labels, positive="bad", negative="good", ignore="tie") == [
        NEGATIVE,
        POSITIVE,
        POSITIVE,
        IGNORED,
    ]


def test_an_empty_label_is_unlabelled_unless_its_word_is_configured():
    assert column("label", ["", "NA", "null", "\\N", "#N/A", float("nan")]) == [UNLABELLED] * 6
    assert column("label", ["None", "fraud", "NA"], positive="fraud", negative="none") == [
        NEGATIVE,
        POSITIVE,
        UNLABELLED,
    ]


def test_segment_values_stay_apart_and_stay_text():
    values = ["EU", "eu", "NA", "", "中国", "<b>x</b>", "=1+1"]
    assert column("s", [*values, " EU ", None], segments="s") == [
        *values[:3],
        "(missing)",
        *values[4:],
        "EU",
        "(missing)",
    ]


@pytest.mark.parametrize(
    ("meant", "forms"),
    [
        (["1", "2.5"], [[1.0, 2.5], ["1.0", "2.5"], [Decimal("1.00"), Decimal("2.50")], np.array([1, 2.5], "f4")]),
        (["true", "false"], [[True, False], ["True", "False"], ["TRUE", "FALSE"], ["WAHR", "FALSCH"]]),
        (["é", "007"], [["e\u0301", "007"], ["é".encode(), b"007"]]),
    ],
)
def test_a_segment_value_has_one_spelling(meant, forms):
    for form in forms:
        assert column("s", form, segments="s") == meant


def test_segment_limits():
    def parts(count):
        return ({"score": [1] * len(part), "s": part} for part in np.array_split(np.arange(count), 3))

    assert len(set(read(parts(1000), segments="s")["s"])) == 1000
    assert 'row 1,001: segment s "1000" takes its column past 1,000' in refusal(parts(1001), segments="s")
    assert "over 150 characters" in column_refusal("s", ["x" * 151], segments="s")
    assert '"a\\x00" holds a NUL' in column_refusal("s", ["a\0"], segments="s")


def hash_of(text):
    return divmod(xxhash.xxh3_128_intdigest(text.encode()), 2**64)


def test_an_id_is_the_hash_of_its_text():
    for seven in ([7], ["7"], [7.0], ["7.0"], [" 7 "], [Decimal("7.00")], [b"7"], np.array([7], "f4")):
        assert column("id", seven) == [hash_of("7")]
    kept = ["007", "007.0", "7.5", "12e45", str(2**70), "中国"]
    assert column("id", kept) == list(map(hash_of, kept))
    assert column("id", [2**53 + 1, None]) == [hash_of(str(2**53 + 1)), (0, 0)]
    assert column("id", ["1e+05", "", "NULL"]) == [hash_of("100000"), (0, 0), (0, 0)]


def test_a_uuid_is_the_same_in_any_form():
    one = uuid.UUID("123e4567-e89b-42d3-a456-426614174000")
    for form in ([one], [one.bytes], [memoryview(one.bytes)], pa.array([one.bytes], pa.uuid())):
        assert column("id", form) == [hash_of(str(one))]


@pytest.mark.parametrize(
    "ids", [[2.0**53], ["1.23E+15"], ["1,23E+15"], ["9007199254740992.0"], np.array([2**24], "f4")]
)
def test_an_id_that_lost_digits_is_refused(ids):
    assert "has lost digits" in column_refusal("id", ids)


def test_late_labels():
    def labels(frame, **settings):
        return list(read_labels(frame, MonitorConfig(**settings), NOW))

    frame = {"id": [1, None, 3], "label": [1, None, 0], "when": ["1970-01-02", None, None]}
    (chunk,) = labels(frame, time="when")
    assert list(map(tuple, chunk.ids.tolist())) == [hash_of("1"), hash_of("3")]
    assert chunk.labels.tolist() == [POSITIVE, NEGATIVE]
    assert chunk.times.tolist() == [86_400_000_000, NO_TIME]
    assert labels(frame, time="absent")[0].times is None
    assert labels(frame, time="when", labels={"match_time": False})[0].times is None
    assert labels({"id": [1], "label": [None]}) == []
    with pytest.raises(InputError, match="row 2: the id is empty"):
        labels({"id": [1, None], "label": [1, 0]})
    with pytest.raises(InputError, match='no column "id"'):
        labels({"label": [1]})
