from contextlib import contextmanager

import pytest
import sqlalchemy as sa
from support import scored

from rocmonitor import Monitor
from rocmonitor.config import Config
from rocmonitor.deployment import Deployment
from rocmonitor.queries.review import Selection
from rocmonitor.queries.snapshot import read_monitor
from rocmonitor.queries.status import read_status
from rocmonitor.report.monitor_page import read_page
from rocmonitor.store.database import Store


@contextmanager
def counting(monkeypatch):
    """Gives the list of the transactions that are opened: "read" or "write" for each."""
    opened = []
    with monkeypatch.context() as patch:
        for kind in ("read", "write"):

            def spy(store, kind=kind, real=getattr(Store, kind)):  # noqa: B008
                opened.append(kind)
                return real(store)

            patch.setattr(Store, kind, spy)
        yield opened


@pytest.fixture(params=["configured", "stored only"])
def config(request, site):
    """Where a config names no monitor, even the names must be read from the database."""
    if request.param == "configured":
        return site
    bare = site.with_name("bare.toml")
    if not bare.exists():
        bare.write_text('database = "sqlite:///bare.db"')
        for name in ("fraud", "other"):
            Monitor.open(name, bare).ingest(scored())
            Monitor.open(name, bare).evaluate()
    return bare


@pytest.mark.parametrize(
    "path",
    ["/", "/metrics", "/monitors/fraud", "/api/monitors"]
    + [f"/api/monitors/fraud/{route}" for route in ("history", "roc", "alerts", "batches", "status")],
)
def test_a_request_is_one_read(client_for, config, monkeypatch, path):
    client = client_for(config)
    with counting(monkeypatch) as opened:
        assert client.get(path).status_code == 200
    assert opened == ["read"]


@pytest.mark.parametrize("words", [["status"], ["status", "fraud"], ["history", "fraud"], ["alerts", "fraud"]])
def test_a_command_is_one_read(cli, site, config, monkeypatch, words):
    firing_or_overdue = 3 if config == site else 4
    with counting(monkeypatch) as opened:
        cli(*words, config=config, status=firing_or_overdue if words[0] == "status" else 0)
    assert opened == ["read"]


def test_a_report_is_one_read(cli, config, monkeypatch, tmp_path):
    with counting(monkeypatch) as opened:
        cli("report", "fraud", "--out", tmp_path / "report.html", config=config)
    assert opened == ["read"]


def test_templates_run_no_query(site):
    with read_monitor(Deployment.load(site), "fraud") as snapshot:
        page = read_page(snapshot, Selection())
    statements = []

    def note(connection, cursor, statement, *_):
        statements.append(statement)

    sa.event.listen(sa.Engine, "before_cursor_execute", note)
    try:
        assert "AUC fell" in page.html()
    finally:
        sa.event.remove(sa.Engine, "before_cursor_execute", note)
    assert statements == []


def test_a_pass_that_ends_meanwhile_does_not_show(database, tmp_path):
    deployment = Deployment(Config(database=database, monitors={"m": {}}), tmp_path)
    monitor = Monitor.open("m", deployment)
    monitor.ingest(scored())
    monitor.evaluate()
    with read_monitor(deployment, "m") as snapshot:
        monitor.ingest(scored(start="2026-02-01"))
        monitor.evaluate()
        assert read_status(snapshot).row_count == 300
    assert monitor.status().row_count == 600
