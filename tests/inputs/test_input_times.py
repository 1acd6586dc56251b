import time
from collections import Counter
from datetime import UTC, date, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.inputs import chunks, column, column_refusal, read, refusal

from rocmonitor.errors import ConfigError
from rocmonitor.periods import Calendar

SPELLINGS = {
    "2026-01-13 14:05:09": [
        *("2026-01-13T14:05:09", "2026-01-13T14:05:09Z", "2026-01-13 14:05:09 UTC", " 2026/1/13 14:05:09 "),
        *("2026-01-13 15:05:09+01", "2026-01-13T08:35:09-0530", "2026-01-13 15:05:09.000 +01:00"),
        *("2026-01-13 15:05:09 +0100 CET", "2026-01-13T15:05:09+01:00[Europe/Berlin]"),
        *("13.01.2026 14:05:09", "13/01/26, 14:05:09", "1/13/2026 2:05:09 PM", "13-JAN-26 02.05.09.000000 PM"),
        *("Tue, 13 Jan 2026 14:05:09 GMT", "January 13, 2026 at 2:05:09 pm", "13JAN2026:14:05:09"),
        "Tue Jan 13 2026 15:05:09 GMT+0100 (Central European Time)",
        *("2026年1月13日 14:05:09", "20260113T140509Z", "20260113140509", 20260113140509),
        *(1768313109, "1768313109", 1768313109.0, 1768313109000, 1768313109000000, 1768313109000000000),
        *("1768313109000000000", 1.768313109e18, 46035.58690972222, "46035,58690972"),
        *(datetime(2026, 1, 13, 14, 5, 9), datetime(2026, 1, 13, 15, 5, 9, tzinfo=ZoneInfo("Europe/Berlin"))),
    ],
    "2026-01-13 14:05:09.123456": ["2026-01-13 14:05:09.123456789", "2026-01-13T14:05:09,123456", "1768313109.123456"],
    "2026-01-13 00:00:00": [
        *("2026-01-13", "2026.01.13", "2026年1月13日", "13 January 2026"),
        *("Jan 13, 2026", "20260113", 20260113, 46035, date(2026, 1, 13), "1/13/26 12:00 AM"),
    ],
    "2026-01-14 00:00:00": ["2026-01-13T24:00:00", "2026-01-13T23:59:60Z"],
    "2026-04-01 00:00:00": ["2026-04", "2026/4", "04/2026", "Apr 2026", "2026年4月", "202604", 202604, "2026Q2"],
    "2026-01-01 00:00:00": ["2026", 2026, 2026.0, "2026.0", "01/01/2026"],
}


@pytest.mark.parametrize(("written", "meant"), [(each, meant) for meant in SPELLINGS for each in SPELLINGS[meant]])
def test_spellings(written, meant):
    assert column("time", [written]) == [meant]


@given(
    st.lists(st.datetimes(datetime(1900, 1, 2), datetime(2026, 12, 31)), min_size=1, max_size=20),
    st.sampled_from(["%Y-%m-%d %H:%M:%S.%f", "%d %b %Y %I:%M:%S.%f %p", "%Y/%m/%d %H:%M:%S.%f"]),
    st.sampled_from(["UTC", "Europe/Berlin", "America/Sao_Paulo", "Australia/Lord_Howe", "Pacific/Apia"]),
)
def test_local_times_agree_with_the_standard_library(moments, spelling, zone):
    moments = [moment.replace(fold=0) for moment in moments]
    meant = [m.replace(tzinfo=ZoneInfo(zone)).astimezone(UTC).replace(tzinfo=None).isoformat(" ") for m in moments]
    assert column("time", [moment.strftime(spelling) for moment in moments], timezone=zone) == meant
    assert column("time", moments, timezone=zone) == meant


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_typed_times(unit):
    naive = pa.array([datetime(2026, 7, 1, 12)], pa.timestamp(unit))
    assert column("time", naive, timezone="Europe/Berlin") == ["2026-07-01 10:00:00"]
    assert column("time", naive.cast(pa.timestamp(unit, "Asia/Tokyo")), timezone="Europe/Berlin") == [
        "2026-07-01 12:00:00"
    ]


def test_a_typed_time_too_large_for_microseconds_is_refused():
    assert "cannot be read as time" in column_refusal("time", pa.array([2**62], pa.timestamp("s")))


def test_only_times_with_no_offset_are_in_the_monitors_zone():
    texts = ["2026-07-01 12:00", "2026-07-01 12:00Z", "2026-07-01 12:00-04:00", "1782907200", "2026-07-01"]
    hours = ["07-01 10", "07-01 12", "07-01 16", "07-01 12", "06-30 22"]
    meant = [f"2026-{hour}:00:00" for hour in hours]
    assert column("time", texts, timezone="Europe/Berlin") == meant
    noon = datetime(2026, 7, 1, 12)
    objects = [noon, noon.replace(tzinfo=UTC), noon.replace(tzinfo=timezone(timedelta(hours=-4)))]
    assert column("time", objects, timezone="Europe/Berlin") == meant[:3]
    assert column("time", objects[1::-1], timezone="Europe/Berlin") == meant[1::-1]


def test_times_that_the_clocks_skip_or_repeat():
    texts = ["2026-03-29 01:59", "2026-03-29 02:30", "2026-03-29 03:00", "2026-10-25 02:30", "2026-10-25 03:00"]
    meant = ["03-29 00:59", "03-29 01:30", "03-29 01:00", "10-25 00:30", "10-25 02:00"]
    assert column("time", texts, timezone="Europe/Berlin") == [f"2026-{each}:00" for each in meant]


@pytest.fixture(params=["UTC", "Asia/Tokyo"])
def host_zone(request, monkeypatch):
    monkeypatch.setenv("TZ", request.param)
    time.tzset()
    yield
    monkeypatch.undo()
    time.tzset()


def test_the_autumn_day_has_25_hours_on_any_host(host_zone):
    start = datetime(2026, 10, 24, 22, tzinfo=UTC)
    hours = [(start + timedelta(hours=hour)).astimezone(ZoneInfo("Europe/Berlin")).isoformat() for hour in range(25)]
    (rows,) = chunks({"score": [1] * 26, "time": [*hours, "2026-10-26 00:00"]}, timezone="Europe/Berlin")
    assert list(Counter(Calendar("day", "Europe/Berlin").periods_of(rows.times).tolist()).values()) == [25, 1]
    assert np.diff(Calendar("hour", "Europe/Berlin").periods_of(rows.times)).tolist() == [1] * 25


def test_the_whole_column_decides_the_order_of_day_and_month():
    unclear = ["01/02/2026", "03/02/2026"]
    message = column_refusal("time", unclear)
    assert 'row 1: time "01/02/2026" is ambiguous' in message
    assert 'time_format = "%d/%m/%Y" or "%m/%d/%Y"' in message
    assert column("time", [*unclear, "13/02/2026"])[0] == "2026-02-01 00:00:00"
    assert column("time", [*unclear, "02/13/2026"])[0] == "2026-01-02 00:00:00"
    assert column("time", ["1/2/2026", "13/2/2026 9:00"])[0] == "2026-02-01 00:00:00"
    assert "row 2" in column_refusal("time", ["13/02/2026", "02/13/2026"])


def test_a_later_chunk_decides_it_and_the_rows_keep_their_order():
    days = ["01/01/2026", "01/02/2026", "03/02/2026", "13/02/2026", "04/03/2026"]
    frames = ({"score": [1], "time": [day]} for day in days)
    assert [each[5:10] for each in read(frames)["time"]] == ["01-01", "02-01", "02-03", "02-13", "03-04"]
    assert "row 2" in refusal({"score": [1], "time": [day]} for day in days[:3])


@pytest.mark.parametrize(
    ("time_format", "written", "meant"),
    [
        ("%d/%m/%Y", "01/02/2026", "2026-02-01 00:00:00"),
        ("%d/%m/%Y", "1/2/2026 9:30", "2026-02-01 09:30:00"),
        ("%m/%d/%Y %H:%M", "01/02/2026", "2026-01-02 00:00:00"),
        ("%d/%m/%Y", "2026-02-01", "2026-02-01 00:00:00"),
        ("%y/%m/%d", "26/02/01 10:00", "2026-02-01 10:00:00"),
        ("%Y-%d-%m", "2026-01-02", "2026-02-01 00:00:00"),
        ("%Y%m%d%H", 2026020110, "2026-02-01 10:00:00"),
        ("%H:%M %z %d.%m.%Y", "10:00 +0100 01.02.2026", "2026-02-01 09:00:00"),
        ("%Y-%j", "2026-032", "2026-02-01 00:00:00"),
        ("%s", 60.0, "1970-01-01 00:01:00"),
        ("%s", 60.5, "1970-01-01 00:01:00.500000"),
    ],
)
def test_time_format(time_format, written, meant):
    assert column("time", [written], time_format=time_format) == [meant]


@pytest.mark.parametrize("written", ["2025-400", "2025-366"])
def test_a_day_past_the_end_of_its_year_is_refused(written):
    assert "is not a time" in column_refusal("time", [written], time_format="%Y-%j")


def test_the_user_is_told_how_numbers_were_read():
    assert "read as seconds since 1970" in column_refusal("time", [2026030109])
    (rows,) = chunks({"score": [1], "label": [1], "time": [1768313109]})
    assert ["read as seconds since 1970" in note for note in rows.notes] == [True]


@pytest.mark.parametrize("time_format", ["DD/MM/YYYY", "%d/%m", "%Y %Q", "%Y %Y"])
def test_a_time_format_that_cannot_work_is_refused(time_format):
    with pytest.raises(ConfigError, match="time_format"):
        column("time", ["2026"], time_format=time_format)


@pytest.mark.parametrize(
    ("value", "complaint"),
    [
        *((bad, "is not a time") for bad in ("soon", "2026-02-30", "2026-01-01 25:00", "12:30", 7, "2026-01-05-03")),
        *((bad, "is not a time") for bad in ("2026-01-05 10:00 EST", "1.77E+12", 20261301, "5 Jui 2026")),
        (None, "is empty"),
        ("NULL", "is empty"),
        ("1899-12-30", "before 1900"),
        (date(1, 1, 1), "before 1900"),
        ("2027-01-02 00:00:01", "over a day after now"),
        (datetime(9999, 12, 31), "over a day after now"),
    ],
)
@pytest.mark.parametrize("zone", ["UTC", "Europe/London"])
def test_bad_times_are_refused(value, complaint, zone):
    assert complaint in column_refusal("time", [value], timezone=zone)
    assert "row 2: " in column_refusal("time", ["2027-01-02", value], timezone=zone)
