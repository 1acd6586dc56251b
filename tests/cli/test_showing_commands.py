import os
import re
import socket
import subprocess
import sys
from datetime import timedelta

import httpx
import pytest
from sklearn.metrics import roc_auc_score
from support import eventually

from rocmonitor.deployment import config_file

TOKEN = "a-token-for-tests"


def without(module, *words, **options):
    """The command, as if an extra were not installed."""
    program = f"import sys; sys.modules[{module!r}] = None; from rocmonitor.cli import main; main()"
    return subprocess.run([sys.executable, "-c", program, *map(str, words)], capture_output=True, text=True, **options)


def test_check_reports_on_standard_input_as_of_its_last_period(cli, rows, tmp_path):
    old = rows[: 36 * 600].assign(time=lambda frame: frame["time"].astype("datetime64[s]") - timedelta(days=900))
    cli("check", "-", "--report", tmp_path / "report.html", input=old.to_csv(index=False))
    page = (tmp_path / "report.html").read_text()
    assert f"AUC = {roc_auc_score(old['label'], old['score']):.3f}" in page
    assert f"</small><b>{roc_auc_score(old['label'], old['score']):.3f}</b>" in page  # the headline
    assert '<span class="state">healthy' in page


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["roc", "fraud", "--plot", "no/folder/roc.svg"], "cannot be written"),
        (["report", "empty", "--out", "."], "cannot be written"),
        (["report", "fraud", "--out", "report.pdf"], "must end in .html"),
        (["roc", "fraud", "--plot", "roc.jpg"], ".png, .svg or .html"),
        (["roc", "empty", "--plot", "roc.svg"], "both positives and negatives"),
        (["roc", "empty", "--plot", "roc.svg", "--reference"], "no reference"),
    ],
)
def test_a_file_that_cannot_be_made(cli, tmp_path, monkeypatch, words, message):
    monkeypatch.chdir(tmp_path)
    assert message in cli(*words, status=1).stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("command", ["serve", "run"])
def test_an_address_that_cannot_be_served(cli, monkeypatch, command):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr("rocmonitor.cli.service_commands.log_to_stderr", lambda **_: None)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"Port {port} is in use" in cli(command, "--port", port, status=1).stderr
        refusal = cli(command, "--host", "0.0.0.0", "--port", port, status=1, env={"ROCMONITOR_TOKEN": " "})
    assert "export ROCMONITOR_TOKEN" in refusal.stderr


@pytest.mark.parametrize("command", ["serve", "run"])
def test_a_server_follows_its_config_and_stops_cleanly(tmp_path, command):
    config = tmp_path / "rocmonitor.toml"
    config.write_text('every = "0.2s"\n[monitors.first]\n')
    words = [sys.executable, "-m", "rocmonitor", "--config", config, command, "--port", "0"]
    process = subprocess.Popen(words, stderr=subprocess.PIPE, text=True, env=os.environ | {"ROCMONITOR_TOKEN": TOKEN})
    try:
        url = re.search(r"http://127\.0\.0\.1:\d+", process.stderr.readline())[0]
        config_file.add_monitor(config, "second", {})
        with httpx.Client(base_url=url, headers={"Authorization": f"Bearer {TOKEN}"}, timeout=30) as client:
            eventually(lambda: client.get("/api/monitors/second/status").status_code == 200)
            body = iter([b"score,label\n", b"0.9,1\n0.1,0\n"])
            assert client.post("/api/monitors/second/scores", content=body).json()["row_count"] == 2
            if command == "run":
                eventually(lambda: 'rocmonitor_auc{monitor="second"} 1' in client.get("/metrics").text)
        process.terminate()
        log = process.communicate(timeout=30)[1]
    finally:
        process.kill()
    assert process.returncode == 0
    assert TOKEN not in log
    assert "Traceback" not in log


def test_a_missing_extra_is_named(site, tmp_path):
    plot = without("altair", "--config", site, "roc", "fraud", "--plot", tmp_path / "roc.png")
    assert (plot.returncode, plot.stderr.strip()[-23:]) == (1, 'pip install ".[charts]"')
    for module in ("fastapi", "vl_convert"):
        serve = without(module, "--config", site, "serve", "--port", 0, timeout=60)
        assert (serve.returncode, serve.stderr.strip()[-23:]) == (1, 'pip install ".[server]"')


def test_the_demo_writes_a_report_or_names_the_extra(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    printed = cli("demo").stdout
    [report] = tmp_path.glob("*/report.html")
    assert report.as_uri() in printed
    assert "channel=app" in report.read_text()
    bare = without("altair", "demo", env=os.environ | {"TMPDIR": str(tmp_path)})
    assert bare.returncode == 0
    assert 'pip install ".[charts]"' in bare.stdout


def test_help_and_history_load_nothing_heavy(site):
    for words in (["--help"], ["--config", site, "history", "fraud"]):
        command = [sys.executable, "-X", "importtime", "-m", "rocmonitor", *words]
        imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        assert "typer" in imports
        assert not re.search(r"\| +(numpy|pyarrow|pandas|altair|fastapi)$", imports, re.MULTILINE)
