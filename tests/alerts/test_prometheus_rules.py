"""The shipped Prometheus rules, on the gauges of a monitor whose positives have stopped."""

import json
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest
from support.alert_streams import START, frame, generator

from rocmonitor import Monitor
from rocmonitor.web.metrics import exposition

RULES = Path(__file__).parents[2] / "config" / "prometheus-rules.yml"


@pytest.mark.parametrize(
    ("days_without", "silenced", "alerts"),
    [
        (2, [], ["ModelWithoutData"]),
        (2, ["auc_drop"], ["ModelWithoutData"]),
        (2, [None], []),
        (40, [], ["ModelAlertFiring"]),
        (40, ["auc_drop"], ["ModelAlertFiring"]),
        (40, ["no_positives"], []),
        (40, [None], []),
    ],
)
def test_positives_that_stop_raise_an_alert_unless_silenced(sqlite, tmp_path, require, days_without, silenced, alerts):
    require(shutil.which("promtool"), "promtool, of Prometheus, is not installed")
    rng, days = generator(), 35 + days_without
    rows = pd.concat([frame(rng, range(35)), frame(rng, range(35, days)).assign(label=0)])
    rows["time"] += pd.Timestamp.now("UTC").floor("D") - pd.Timedelta(days=days) - START  # they end yesterday
    monitor = Monitor("fraud", database=sqlite)
    monitor.ingest(rows)
    monitor.evaluate()
    for rule in silenced:
        monitor.silence("2099-01-01", rule)
    lines = [line for line in exposition(monitor.deployment).splitlines() if line[0] != "#"]
    series = [{"series": name, "values": f"{float(value):f}x500"} for name, value in map(str.split, lines)]
    check = {
        "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
        "eval_time": "8h",
        "exp_samples": [{"labels": f'{{alertname="{alert}"}}', "value": 1} for alert in alerts],
    }
    test = {"interval": "1m", "input_series": series, "promql_expr_test": [check]}
    (tmp_path / "test.yml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": [test]}))
    result = subprocess.run(["promtool", "test", "rules", tmp_path / "test.yml"], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
