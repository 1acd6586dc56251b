"""A deployment to read from, and fixtures that read it as a browser and as the command line would."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from typer.testing import CliRunner

from rocmonitor import Monitor
from rocmonitor.cli import app
from rocmonitor.deployment import Deployment, config_file
from rocmonitor.queries.review import Selection
from rocmonitor.queries.snapshot import read_monitor
from rocmonitor.report.monitor_page import read_page
from rocmonitor.web.access import Access
from rocmonitor.web.app import create_app

DAYS, BAD_DAYS, ROWS_A_DAY = 45, 8, 600


def charts_of(monitor, **choice):
    """The charts of a monitor's page, by their ids."""
    with read_monitor(monitor.deployment, monitor.name) as snapshot:
        sections = read_page(snapshot, Selection(**choice)).sections
    pooled = sections["pooled"]
    figures = [sections["auc"]["figure"], pooled["curve"], *pooled["figures"], *sections["periods"]["figures"]]
    return {figure.key: figure.chart for figure in figures if figure.chart}


@pytest.fixture(scope="session")
def rows():
    """The last 45 days in Tokyo. In the last 8, the segment with the awkward name has lost its signal."""
    random, count = np.random.default_rng(3), DAYS * ROWS_A_DAY
    today = (datetime.now(UTC) + timedelta(hours=9)).date()
    days_ago = np.arange(DAYS, 0, -1).repeat(ROWS_A_DAY)
    channel = random.choice(["web", "中国", "<script>alert(1)</script>"], count)
    label = random.random(count) < 0.2
    signal = np.where((days_ago <= BAD_DAYS) & (channel == "<script>alert(1)</script>"), 0, 1.8)
    score = (1 / (1 + np.exp(1 - random.normal(size=count) - signal * label))).round(3)
    time = [(today - timedelta(days=int(days))).isoformat() for days in days_ago]
    return pd.DataFrame({"time": time, "score": score, "label": label, "channel": channel})


@pytest.fixture(scope="session")
def odd_name():
    return 'a/b "中国" \\ <i>?#%'


@pytest.fixture(scope="session")
def site(tmp_path_factory, rows, odd_name):
    """A config file, for reading only: `fraud` is firing, `empty` has no rows, and the odd name is learning."""
    config = tmp_path_factory.mktemp("site") / "rocmonitor.toml"
    fraud = {"segments": ["channel"], "windows": [1, 7], "timezone": "Asia/Tokyo", "threshold": 0.5}
    for name, keys, data in [(odd_name, {"windows": [1]}, rows[-1800:]), ("empty", {}, None), ("fraud", fraud, rows)]:
        config_file.add_monitor(config, name, keys)
        if data is not None:
            monitor = Monitor.open(name, config)
            monitor.ingest(data, batch="<b>first</b>")
            monitor.evaluate()
    return config


@pytest.fixture(scope="session")
def client_for():
    def make(config, **access):
        deployment = config if isinstance(config, Deployment) else Deployment.load(config)
        return TestClient(create_app(lambda: deployment, Access(**access)), base_url="http://localhost")

    return make


@pytest.fixture(scope="session")
def reader(client_for, site):
    return client_for(site)


@pytest.fixture(scope="session")
def cli(site):
    def run(*words, config=site, status=0, **options):
        result = CliRunner().invoke(app, ["--config", *map(str, (config, *words))], catch_exceptions=False, **options)
        assert result.exit_code == status, result.output
        return result

    return run
