from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rocmonitor import Monitor, RocMonitorError
from rocmonitor.config import Config, MonitorConfig
from rocmonitor.deployment import config_file
from rocmonitor.periods import Calendar, to_micros

EXAMPLES = sorted((Path(__file__).parents[1] / "config").glob("*.toml"))


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_the_examples_load(path, monkeypatch):
    for variable in config_file.VARIABLE.findall(path.read_text()):
        monkeypatch.setenv(variable, "postgresql://user@host/name")
    assert config_file.load(path).monitors


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[monitors.m]\nsegmnts = []", 'monitors.m: unknown key "segmnts". Did you mean "segments"'),
        ("[monitor.m]", 'Did you mean "monitors"'),
        ("[monitors.m]\nlabels.wiat = '1d'", 'Did you mean "wait"'),
        ("[monitors.m]\nperiod = 'daily'", "period: use hour, day"),
        ("[monitors.m]\nperiod = '7m'", "divide an hour"),
        ("[monitors.m]\ntimezone = 'Europe/Berln'", 'Did you mean "Europe/Berlin"'),
        ("[monitors.m]\nwindows = [400]", "windows: .*366"),
        ("[monitors.m]\npositive = 0", "in two of positive, negative and ignore"),
        ("[monitors.m]\nthreshold = inf", "threshold: .*finite"),
        ("[monitors.m]\nsource.table = 't'", "needs url"),
        ("[monitors.m]\nreference = { since = 2026-02-01, until = 2026-01-01 }", "no day starts between"),
        ("every = 60", "every: write a duration with its unit"),
        ("database = '${NOT_SET_ANYWHERE}'", "NOT_SET_ANYWHERE}, which is not set"),
        ("database = sqlite", "not valid TOML"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, message):
    (tmp_path / "c.toml").write_text(text)
    with pytest.raises(RocMonitorError, match=message):
        config_file.load(tmp_path / "c.toml")


@pytest.mark.parametrize(("key", "meant"), [("databse", "database"), ("segment", "segments"), ("wieght", "weight")])
def test_a_mistyped_keyword_is_named(key, meant):
    with pytest.raises(RocMonitorError, match=f'Did you mean "{meant}"'):
        Monitor("m", **{key: "x"})


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://user:hunter2@127.0.0.1:{port}/db",
        "mysql://user:hunter2@127.0.0.1:{port}/db",
        "postgresql://user@127.0.0.1:{port}/db?password=hunter2",
        "postgresql://user:a@hunter2@127.0.0.1:{port}/db",
        "postgresql://user:hunter2",
        "oracle://user:hunter2@127.0.0.1:{port}/db",
        "user:hunter2",
    ],
)
def test_a_database_that_cannot_be_used_shows_no_password(url, closed_port):
    with pytest.raises(RocMonitorError, match="database") as raised:
        Monitor("m", database=url.format(port=closed_port)).history()
    assert "hunter2" not in str(raised.value)


def test_variables_and_a_byte_order_mark_are_understood(tmp_path, monkeypatch):
    monkeypatch.setenv("CUT_OFF", "0.25")
    monkeypatch.setenv("ROCMONITOR_CONFIG", str(tmp_path / "c.toml"))
    (tmp_path / "c.toml").write_text("[monitors.m]\nthreshold = '${CUT_OFF}'", encoding="utf-8-sig")
    assert Monitor.open("m").config.threshold == 0.25


VALUES = st.recursive(
    st.one_of(st.text(max_size=12), st.integers(), st.floats(), st.booleans(), st.dates(), st.datetimes(), st.times())
    | st.sampled_from(["1d", "99999w", "hour", "year", "0001-01-01", "9998-12-31"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["since", "until", "wait", "keep", "url", "table", "min_auc"]), inner)
    ),
    max_leaves=4,
)


@settings(max_examples=400)
@given(st.integers(0, 3000), st.integers(0, 3000) | st.integers(0, 3), st.binary(max_size=3))
def test_a_cut_or_damaged_file_loads_or_gets_our_own_error(tmp_path, monkeypatch, start, length, patch):
    whole = (Path(__file__).parents[1] / "config" / "full.toml").read_bytes()
    for variable in config_file.VARIABLE.findall(whole.decode()):
        monkeypatch.setenv(variable, "sqlite://")
    start %= len(whole)
    (path := tmp_path / "damaged.toml").write_bytes(whole[:start] + patch + whole[start + length :])
    try:
        assert all(monitor.window_sizes[0] == 1 for monitor in config_file.load(path).monitors.values())
    except RocMonitorError as error:
        assert str(path) in str(error)


@settings(max_examples=400)
@given(st.dictionaries(st.sampled_from([*MonitorConfig.model_fields, *Config.model_fields]), VALUES, max_size=2))
def test_any_settings_work_or_get_our_own_error(keys):
    try:
        monitor = Monitor("m", **keys)
    except RocMonitorError as error:
        assert str(error).endswith((".", "?"))
    else:
        assert monitor.deployment.config.monitors["m"].window_sizes[0] == 1


@given(
    st.sampled_from(["5m", "hour", "day", "week", "month", "quarter", "year"]),
    st.sampled_from(["UTC", "Europe/Berlin", "Asia/Kathmandu", "America/Sao_Paulo", "Pacific/Apia"]),
    st.lists(st.datetimes(datetime(2005, 1, 1), datetime(2030, 1, 1), timezones=st.just(UTC)), min_size=1, max_size=4),
)
def test_a_time_lies_in_its_period(period, zone, moments):
    calendar = Calendar(period, zone)
    periods = calendar.periods_of(np.array([to_micros(moment) for moment in moments])).tolist()
    assert periods == [calendar.period_of(moment) for moment in moments]
    for moment, found in zip(moments, periods, strict=True):
        assert calendar.start(found) <= moment < calendar.end(found)
        if not calendar.within_day:
            local = pd.Timestamp(moment).tz_convert(zone).tz_localize(None)
            first_day = local.to_period(period[0].upper()).start_time.date()
            assert calendar.start(found).astimezone(calendar.zone).date() == first_day


def test_hours_follow_a_zone_that_is_off_by_half():
    calendar = Calendar("hour", "Asia/Kolkata")
    start = calendar.start(calendar.period_of(calendar.moment("2026-03-01T09:45")))
    assert start - calendar.moment(date(2026, 3, 1)) == timedelta(hours=9)


@pytest.mark.parametrize("given", ["2026", "2026-01", " 2026/01/01 ", np.datetime64("2026-01-01"), date(2026, 1, 1)])
def test_a_year_or_a_month_stands_for_its_start(given):
    assert Calendar("month", "Europe/Berlin").moment(given) == datetime(2025, 12, 31, 23, tzinfo=UTC)


def test_a_count_of_milliseconds_is_no_date():
    with pytest.raises(RocMonitorError, match="is not a time"):
        Calendar("day", "UTC").moment("1701111200000")
