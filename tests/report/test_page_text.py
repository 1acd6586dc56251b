import re

import pandas as pd
import pytest
from support import scored
from support.site import charts_of

from rocmonitor import Monitor
from rocmonitor.deployment import config_file

GOOD, BAD = scored(32, auc=0.9), scored(8, start="2026-02-02", auc=0.6)
NOW = "2026-02-10"


def accept(monitor):
    monitor.accept("2026-02-06")


def accept_from_the_start(monitor):
    monitor.accept("2026-02-02")


def correct(monitor):
    monitor.ingest(scored(8, start="2026-02-02", auc=0.9), "bad", replace=True)


def recover(monitor):
    monitor.ingest(scored(12, start=NOW, auc=0.9))


@pytest.mark.parametrize(
    ("mend", "now", "word"),
    [
        (accept, NOW, "accepted"),
        (accept_from_the_start, NOW, "accepted"),
        (correct, NOW, "withdrawn"),
        (recover, "2026-02-22", "recovered"),
    ],
)
def test_an_incident_says_how_it_ended(cli, client_for, tmp_path, mend, now, word):
    config = tmp_path / "rocmonitor.toml"
    config_file.add_monitor(config, "m", {"windows": [1]})
    monitor = Monitor.open("m", config)
    monitor.ingest(GOOD), monitor.ingest(BAD, "bad"), monitor.evaluate(NOW)
    mend(monitor)
    monitor.evaluate(now)
    [resolution] = monitor.alerts().query("rule == 'auc_drop'")["resolution"]
    assert f'<span class="state">{word}</span> <code>auc_drop' in client_for(config).get("/monitors/m").text
    assert re.search(f"{word} +auc_drop", cli("alerts", "m", config=config).stdout)
    assert bool(charts_of(monitor)["auc"].datasets["incidents"]) == (resolution != "restated")


def test_the_state_says_since_when_before_it_says_why(cli, reader, site):
    since = f"firing since {Monitor.open('fraud', site).alerts()['started_at'].min():%Y-%m-%d}"
    assert cli("status", "fraud", status=3).stdout.startswith(f"fraud: {since}")
    for path in ("/", "/monitors/fraud"):
        page = reader.get(path).text
        assert page.index(f'<span class="state">{since}') < page.rindex("AUC fell")


def test_months_are_named_and_backticks_become_code(tmp_path):
    monitor = Monitor(
        "m", database="sqlite://", period="month", windows=[1], reference={"since": "2025-08", "until": "2025-11"}
    )
    monitor.ingest(scored(153, 40, start="2025-08-01"))
    monitor.evaluate("2026-01-01")
    monitor.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text().partition("<main>")[2]
    assert "All rows, Aug to Dec 2025, pooled" in page
    assert "AUC, Dec 2025" in page
    assert "<dd>Aug to Oct 2025, AUC" in page
    assert "Evaluation has stopped" in page
    assert "<code>rocmonitor run</code>" in page
    assert "`" not in page


def test_a_dense_history_is_pooled_into_points_that_can_be_told_apart():
    rows = scored(900, 6, start="2022-01-01")
    monitor = Monitor("m", database="sqlite://", windows=[1])
    monitor.ingest(rows)
    monitor.evaluate()
    charts = charts_of(monitor)
    points = pd.DataFrame(charts["auc"].datasets["periods"])
    assert 50 < len(points) <= 100
    assert points["settled"].std() < monitor.history()["auc"].std() * 0.6
    last = points.iloc[-1]
    first_day, last_day = re.findall(r"\d{4}-\d\d-\d\d", last["tip"])
    assert last["settled"] == pytest.approx(monitor.roc(since=first_day).auc)
    assert last_day == f"{rows['time'].max():%Y-%m-%d}"
    assert sum(point["settled"] for point in charts["volume"].datasets["periods"]) == len(rows)
