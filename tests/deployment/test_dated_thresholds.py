import pickle
import tomllib
from datetime import date

import pytest

from rocmonitor import Monitor
from rocmonitor.config import MonitorConfig
from rocmonitor.errors import ConfigError
from rocmonitor.store import settings

DATED = {"2026-03-01": 0.4, date(2026, 1, 1): 0.5}


def period(config, day):
    return config.calendar.period_of(config.calendar.moment(day))


def test_each_period_has_the_threshold_of_its_date():
    config = MonitorConfig.parse(tomllib.loads("threshold = { 2026-03-01 = 0.4, 2026-01-01 = 0.5 }"), "")
    days = ["2025-12-31", "2026-01-01", "2026-02-28", "2026-03-01", "2030-01-01"]
    assert [config.threshold_in(period(config, day)) for day in days] == [None, 0.5, 0.5, 0.4, 0.4]
    assert (config.threshold, config.pinned) == (0.4, (0.5, 0.4))


def test_a_plain_number_holds_always_and_is_stored_as_one():
    config = MonitorConfig.parse({"threshold": 0.4}, "")
    assert (config.threshold_in(-5), config.pinned, settings.to_store(config)) == (0.4, (0.4,), {"threshold": 0.4})


def test_the_dates_are_part_of_the_settings():
    dated, plain = (MonitorConfig.parse({"threshold": value}, "") for value in (DATED, 0.4))
    assert dated != plain
    assert settings.digest(dated, []) != settings.digest(plain, [])
    assert MonitorConfig.parse(settings.to_store(dated), "") == dated == pickle.loads(pickle.dumps(dated))


def test_the_dates_are_stored_with_the_monitor_and_a_number_replaces_them(tmp_path):
    database = f"sqlite:///{tmp_path}/m.db"
    Monitor("m", database=database, threshold=DATED).ingest({"score": [0.1, 0.9], "label": [0, 1]}, at="2026-01-05")
    assert Monitor("m", database=database).config.pinned == (0.5, 0.4)
    assert Monitor("m", database=database, threshold=0.3).config.pinned == (0.3,)


@pytest.mark.parametrize("bad", [{}, {"March": 0.4}, {"2026-03-01": "high"}, {"2026-03-01": float("nan")}])
def test_a_bad_table_is_refused(bad):
    with pytest.raises(ConfigError, match="threshold"):
        MonitorConfig.parse({"threshold": bad}, "The options")
