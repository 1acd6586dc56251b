import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from rocmonitor import Monitor
from rocmonitor.queries import status
from rocmonitor.web import metrics

CONFIG = Path(__file__).parents[2] / "config"


@pytest.fixture
def promtool(require):
    require(shutil.which("promtool"), "promtool, of Prometheus, is not installed")

    def run(*words, **options):
        result = subprocess.run(["promtool", *words], capture_output=True, encoding="utf-8", **options)
        assert result.returncode == 0, result.stdout + result.stderr

    return run


def gauges(client):
    lines = (line.rpartition(" ") for line in client.get("/metrics").text.splitlines() if not line.startswith("#"))
    return {series.removeprefix("rocmonitor_"): float(value) for series, _, value in lines}


def test_promtool_accepts_the_metrics_and_the_rules(promtool, reader):
    promtool("check", "metrics", input=reader.get("/metrics").text)
    promtool("check", "rules", CONFIG / "prometheus-rules.yml")


def test_the_rules_fire_on_our_own_gauges(promtool, reader, tmp_path):
    series = [{"series": f"rocmonitor_{name}", "values": f"{value:f}x3"} for name, value in gauges(reader).items()]
    firing = 'count by (alertname, monitor) (ALERTS{rule="auc_drop", alertstate="firing"})'
    expected = [{"labels": '{alertname="ModelAlertFiring", monitor="fraud"}', "value": 1}]
    test = {
        "interval": "1m",
        "input_series": series,
        "promql_expr_test": [{"expr": firing, "eval_time": "2m", "exp_samples": expected}],
    }
    (tmp_path / "test.yml").write_text(
        json.dumps({"rule_files": [str(CONFIG / "prometheus-rules.yml")], "tests": [test]})
    )
    promtool("test", "rules", tmp_path / "test.yml")


def test_the_grafana_queries_are_valid(promtool, tmp_path):
    panels = json.loads((CONFIG / "grafana-dashboard.json").read_text())["panels"]
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    rules = [{"record": f"query{number}", "expr": query} for number, query in enumerate(queries)]
    (tmp_path / "rules.yml").write_text(json.dumps({"groups": [{"name": "grafana", "rules": rules}]}))
    promtool("check", "rules", tmp_path / "rules.yml")


@pytest.mark.parametrize("file", ["prometheus-rules.yml", "grafana-dashboard.json"])
def test_the_shipped_files_name_only_gauges_that_exist(file):
    named = set(re.findall(r"rocmonitor_(\w+)", (CONFIG / file).read_text()))
    assert named
    assert named <= metrics.HELP.keys()


def test_the_gauges_are_the_newest_history(reader, site):
    found, monitor = gauges(reader), Monitor.open("fraud", site)
    newest, status = monitor.history().iloc[-1], monitor.status()
    for name in ("auc", "auc_ci_low", "auc_ci_high", "threshold_drift", "psi", "estimated_auc", "flag_rate"):
        assert found[f'{name}{{monitor="fraud"}}'] == newest[name]
    assert found['alerts_firing{monitor="fraud"}'] == status.firing > 0
    assert found['last_evaluation_timestamp_seconds{monitor="fraud"}'] == status.evaluated_at.timestamp()
    assert 'auc{monitor="empty"}' not in found
    assert r'auc{monitor="a/b \"中国\" \\ <i>?#%"}' in found


def test_a_monitor_whose_settings_do_not_fit_spoils_no_other(client_for, site):
    edited = site.with_name("edited.toml")
    edited.write_text(site.read_text().replace("Asia/Tokyo", "UTC"))
    client = client_for(edited)
    assert gauges(client)['state{monitor="fraud",state="unreadable"}'] == 1
    assert gauges(client)['state{monitor="empty",state="no_data"}'] == 1
    assert "timezone cannot become" in client.get("/").text
    page = client.get("/monitors/fraud", headers={"Accept": "text/html"})
    assert (page.status_code, "<h1>Cannot tell" in page.text) == (409, True)


def test_nor_does_a_fault_of_our_own(reader, monkeypatch):
    read = status.read_status
    monkeypatch.setattr(status, "read_status", lambda of, items: 1 / 0 if of.name == "empty" else read(of, items))
    assert [row["state"] for row in reader.get("/api/monitors").json()] == ["firing", "unreadable", "learning"]
