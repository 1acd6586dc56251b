import re
import sqlite3
from contextlib import closing

import pytest
from support import scored
from support.fault_rig import Proxy

from rocmonitor import Monitor
from rocmonitor.deployment import config_file

AS_BROWSER = {"Accept": "text/html"}


@pytest.fixture
def config(tmp_path):
    path = tmp_path / "rocmonitor.toml"
    for name in ("first", "second"):
        config_file.add_monitor(path, name, {})
        Monitor.open(name, path).ingest(scored(1).drop(columns="time"))
        Monitor.open(name, path).evaluate()
    return path


def test_the_front_page_is_calm_only_when_it_can_see_every_monitor(client_for, config):
    assert "<h1>Nothing is firing" in client_for(config).get("/").text
    config.write_text(config.read_text().replace("[monitors.first]", '[monitors.first]\nperiod = "week"'))
    page = client_for(config).get("/")
    assert (page.status_code, "<h1>Cannot tell for 1 of 2 monitors" in page.text) == (200, True)


def test_a_database_that_breaks_under_a_running_server(client_for, config):
    client = client_for(config)
    assert client.get("/healthz").status_code == 200
    with closing(sqlite3.connect(config.with_name("rocmonitor.db"))) as connection:
        connection.execute("DROP TABLE rocmonitor_history")
    assert client.get("/healthz").status_code == 503
    for path in ("/", "/monitors/first"):
        page = client.get(path, headers=AS_BROWSER)
        assert (page.status_code, "<h1>Cannot tell" in page.text) == (503, True)
    assert 'state{monitor="second",state="unreadable"} 1' in client.get("/metrics").text


def test_a_mistyped_name_links_to_the_monitor(reader):
    assert '<a href="/monitors/fraud">' in reader.get("/monitors/frod", headers=AS_BROWSER).text


def test_a_server_that_is_away_leaves_each_monitor_unreadable(client_for, cli, tmp_path, closed_port):
    config = tmp_path / "rocmonitor.toml"
    config.write_text(f'database = "postgresql://127.0.0.1:{closed_port}/x"\n[monitors.a]\n[monitors.b]')
    page = client_for(config).get("/")
    assert (page.status_code, "<h1>Cannot tell for 2 of 2 monitors" in page.text) == (503, True)
    assert cli("status", config=config, status=4).stdout.count(" unreadable ") == 2


def test_while_postgresql_is_away_nothing_is_called_fine_and_all_returns_with_it(client_for, new_database, tmp_path):
    with Proxy(new_database("postgresql")) as proxy:
        config = tmp_path / "rocmonitor.toml"
        config.write_text(f'database = "{proxy.url}"\n[monitors.m]')
        Monitor.open("m", config).ingest(scored(1).drop(columns="time"))
        Monitor.open("m", config).evaluate()
        client = client_for(config)

        def answers():
            front = client.get("/", headers=AS_BROWSER)
            return client.get("/healthz").status_code, front.status_code, re.search("<h1>(.*)</h1>", front.text)[1]

        assert answers() == (200, 200, "Nothing is firing")
        with proxy.down():
            assert answers() == (503, 503, "Cannot tell for 1 of 1 monitor")
            assert 'state{monitor="m",state="unreadable"} 1' in client.get("/metrics").text
        assert answers() == (200, 200, "Nothing is firing")
