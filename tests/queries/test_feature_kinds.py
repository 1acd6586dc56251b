"""Features as people have them are read as what they are, and those that identify someone are never told."""

import json
import zlib

import numpy as np
import pandas as pd
import pytest
import sqlalchemy as sa

from rocmonitor import Monitor, Recorder
from rocmonitor.inputs.features import shown
from rocmonitor.queries.causes import read_explanation, read_feature_stability
from rocmonitor.queries.snapshot import read_monitor
from rocmonitor.store import schema

ROWS = 3000
CUSTOMER = "Customer 0"


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def frame(values, day="2026-01-05", scores=None):
    return pd.DataFrame({"x": values}).assign(
        time=day, score=np.linspace(0.01, 0.3, len(values)) if scores is None else scores, label=0
    )


def compared(before, after, **keys):
    """The feature's figures, and its cause's text if it has changed. Each side is a file, a frame or a column."""
    monitor = Monitor("m", database="sqlite://", features=["x"], **keys)
    for side, day in ((before, "2026-01-05"), (after, "2026-02-05")):
        is_column = isinstance(side, list | np.ndarray | pd.Series | pd.Index)
        monitor.ingest(frame(side, day) if is_column else side, reference=side is before)
    monitor.evaluate("2026-02-06")
    with read_monitor(monitor.deployment, "m") as snapshot:
        (figures,) = read_feature_stability(snapshot, None, None)
        return figures | {"text": " ".join(cause.text for cause in read_explanation(snapshot).causes)}


def stored_text(monitor):
    with monitor.deployment.store.read() as connection:
        return str([zlib.decompress(blob) for blob in connection.scalars(sa.select(schema.features.c.packed))])


@pytest.mark.parametrize(
    ("name", "words", "figures"),
    [
        ("codes_zip", "are new: 90213.", {"new_values": ["90213"], "new_share": 0.092}),
        ("codes_40", "are new: 5555.", {"new_values": ["5555"], "new_share": 0.085}),
        ("date_shift", "middle half of values is 2024-10", {"psi": pytest.approx(4.9, abs=0.1), "new_share": 0}),
        ("constant_ref", "100% of values are above any", {"out_of_range_share": pytest.approx(1)}),
        ("special_code", "15% of values are -999, against 1.3%.", {}),
        ("zeros", "is 0 to 0.67, against 0.", {}),
        *((name, "", {"text": ""}) for name in ("date_spelling", "bool_to_int", "thousands", "many_texts")),
    ],
)
def test_the_sample_files_are_read_as_what_they_are(shared_data, require, name, words, figures):
    folder = shared_data.parent / "inputs" / "features" / name
    require(folder.is_dir(), "the sample files of features are not in ../shared/inputs")
    found = compared(next(folder.glob("ref.*")), folder / "now.csv")
    assert words in found["text"]
    assert {key: found[key] for key in figures} == figures
    assert (found["psi"] > 0.25) if words else (found["psi"] < 0.05 and not found["new_share"])


FLAGS = np.arange(ROWS) % 3 == 0
AMOUNTS = (np.arange(ROWS) - 200) * 7.25
DAYS = pd.date_range("2030-01-05", periods=15).repeat(ROWS // 15)
SPELLINGS = {
    "t and f": (FLAGS, np.where(FLAGS, "t", "f"), {}),
    "yes and no": (FLAGS.astype(int), np.where(FLAGS, "Yes", "No"), {}),
    "NA among booleans": ([True, False, None] * 1000, ["TRUE", "FALSE", "NA"] * 1000, {}),
    "currency": (AMOUNTS, [f"${amount:,.2f}" for amount in AMOUNTS], {}),
    "decimal comma": (AMOUNTS, [f"{amount:_.2f}".replace(".", ",").replace("_", ".") for amount in AMOUNTS], {}),
    "thousands by the setting": (
        np.arange(ROWS) % 5 + 1001,
        [f"1.00{n % 5 + 1}" for n in range(ROWS)],
        {"decimal": ","},
    ),
    "a word among numbers": (["?!", *AMOUNTS.astype(str)], ["?!", *(f"{amount:,}" for amount in AMOUNTS)], {}),
    "float32": (np.arange(ROWS) % 9 / 10, (np.arange(ROWS) % 9 / 10).astype(np.float32), {}),
    "day first": (DAYS, DAYS.strftime("%d/%m/%Y"), {}),
    "month names": (DAYS.date, DAYS.strftime("%b %d, %Y"), {}),
    "a zone": (DAYS.tz_localize("Asia/Tokyo").tz_convert("UTC"), DAYS.strftime("%F"), {"timezone": "Asia/Tokyo"}),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_another_spelling_is_no_change(spelling):
    one, other, keys = SPELLINGS[spelling]
    for found in (compared(one, other, **keys), compared(other, one, **keys)):
        assert (found["psi"], found["new_share"], found["text"]) == (pytest.approx(0), 0, "")


@pytest.mark.parametrize(
    ("usual", "new", "name"),
    [
        ([100_000_000_001, 100_000_000_002], 100_000_000_003, "100000000003"),
        ([-20260105, -20260106], -20260107, "-20260107"),
        (["F", "M"], "N", "N"),
        (["NO", "SE", "NA"], "DK", "DK"),
        (["1.2.10", "1.2.11"], "1.2.12", "1.2.12"),
        (["2026-01-01", "2026-01-02"], "2026-01-03", "2026-01-03"),
    ],
)
def test_a_new_code_is_named_as_it_was_written(usual, new, name):
    found = compared(usual * 200, [*usual, new] * 200, timezone="Asia/Tokyo")
    assert (found["new_values"], found["new_share"]) == ([name], pytest.approx(1 / (len(usual) + 1)))


@pytest.mark.parametrize("moved", [-1, 1])
def test_a_constant_that_starts_to_vary_has_changed_on_either_side(rng, moved):
    assert compared(np.full(ROWS, 5), 5 + moved * rng.uniform(1, 2, ROWS))["psi"] > 10


def test_a_special_code_among_many_numbers_is_named_exactly(rng):
    before, after = (np.where(np.arange(50_000) % 100 < share, -999, rng.normal(650, 50, 50_000)) for share in (1, 15))
    assert "15% of values are -999, against 1%." in compared(before, after)["text"]


@pytest.mark.parametrize(("count", "later_rows"), [(400, 300), (400, 3000), (5000, 3000), (10**9, 3000)])
def test_many_texts_change_only_when_they_do(rng, count, later_rows):
    def codes(rows, letter="Z"):
        return np.char.add(letter, rng.integers(count, size=rows).astype(str))

    before = pd.concat([frame(codes(ROWS), f"2026-01-{day:02}") for day in range(1, 11)])
    same = compared(before, codes(later_rows))
    assert same["psi"] < (0.25 if later_rows < ROWS else 0.1)
    assert same["new_share"] < 0.05
    stuck = compared(before, np.where(np.arange(later_rows) % 5, codes(later_rows), "unknown"))
    assert stuck["new_share"] == pytest.approx(0.2, abs=0.03)
    if count < later_rows:  # else a day's values are mostly distinct, and none is named
        assert stuck["new_values"] == ["unknown"]
    if count < 10**9:
        assert compared(before, codes(later_rows, "Y"))["new_share"] == pytest.approx(1)


def customers(day, rows=1000, share=0.0, form="Customer {}"):
    """One customer makes this `share` of the rows, and scores high."""
    is_one = np.arange(rows) < share * rows
    numbers = np.where(is_one, 0, day * 10_000 + np.arange(rows))
    scores = np.where(is_one, 0.9, np.linspace(0.01, 0.3, rows))
    return frame([form.format(number) for number in numbers], f"2026-01-{day:02}", scores)


@pytest.mark.parametrize("form", ["Customer {}", "customer{}@example.com"])
@pytest.mark.parametrize(("rows", "share"), [(1000, 0.16), (31, 0.16), (1000, 1.0)])
def test_a_value_of_a_mostly_distinct_feature_is_neither_stored_nor_told(sqlite, hook, tmp_path, form, rows, share):
    monitor = Monitor("m", database=sqlite, features=["x"], threshold=0.299, notify=hook.url)
    monitor.ingest(pd.concat([customers(day, form=form) for day in range(1, 6)]), reference=True)
    monitor.ingest(customers(6, rows, share, form))
    monitor.evaluate("2026-01-07")
    causes = monitor.explain()
    assert f"one value, in {share:.0%} of rows" in causes["text"][0]
    assert hook.bodies
    monitor.report(tmp_path / "report.html")
    told = [json.dumps(hook.bodies), monitor.alerts().to_csv(), causes.to_csv(), (tmp_path / "report.html").read_text()]
    assert not any(form.format(0) in text for text in [stored_text(monitor), *told])


def test_a_flush_of_one_customer_does_not_store_the_name(sqlite):
    monitor = Monitor("m", database=sqlite, features=["x"])
    with Recorder(monitor, flush_every=600) as recorder:
        for names in ([CUSTOMER] * 6, [f"Customer {number}" for number in range(1, 100)], [CUSTOMER] * 30):
            for name in names:
                recorder.record(0.5, x=name)
            recorder.flush()
    assert CUSTOMER not in stored_text(monitor)


@pytest.mark.parametrize("value", ["ada@example.com", "4111111111111111", "4111 1111 1111 1111", "+14155552671"])
@pytest.mark.parametrize("usual", ["desk", "12"])
def test_addresses_cards_and_phones_are_masked_in_other_features_but_not_in_segments(sqlite, value, usual):
    monitor = Monitor("m", database=sqlite, features=["x"], segments=["desk"])
    monitor.ingest(frame([usual] * 100).assign(desk="help@example.com"), reference=True)
    monitor.ingest(frame([usual, value] * 50, "2026-02-05").assign(desk="help@example.com"))
    monitor.evaluate("2026-02-06")
    causes = monitor.explain()
    assert causes["figures"][0]["new_share"] == 0.5
    digits = value.lstrip("+").replace(" ", "")
    assert not any(digits in text.replace(",", "").replace(" ", "") for text in (causes.to_csv(), stored_text(monitor)))
    assert "desk=help@example.com" in monitor.segments()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("to ada.l+x@mail.example.com, once", "to [e-mail address], once"),
        ("a" * 70 + "@example.com", "[e-mail address]"),
        ("visa 4111-1111-1111-1111 12/28", "visa [card number]/28"),
        ("amex378282246310005", "amex[card number]"),
        ("call +49 (30) 1234-5678", "call [phone number]"),
        *((kept, kept) for kept in ("order 4111111111111112", "A+", "+5 days", "UTC+01:00", "東京\u3000駅", "@home")),
    ],
)
def test_only_what_is_personal_is_masked(text, expected):
    assert shown(text) == expected
