import csv
import io
import json
import os
import pty
import subprocess
import sys

import pandas as pd
import pytest
from support import COMMAND, run, scored
from typer.testing import CliRunner

from rocmonitor import __version__
from rocmonitor.cli import app

NBA = ["--score", "prob1", "--label", "prob1_outcome", "--time", "date", "--period", "year"]


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Runs a command in an empty folder, and checks its exit status."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("ROCMONITOR_CONFIG", raising=False)
    monkeypatch.setenv("COLUMNS", "80")

    def invoke(*words, status=0):
        result = CliRunner().invoke(app, [str(word) for word in words], catch_exceptions=False)
        assert result.exit_code == status, result.stderr
        return result

    return invoke


def data(result):
    return json.loads(result.stdout)


def test_the_default_columns_need_no_config(cli):
    scored().to_csv("scores.csv", index=False)
    assert "Added 300 rows" in cli("ingest", "m", "scores.csv").stderr
    assert "evaluate" in cli("history", "m").stderr
    assert cli("evaluate").stdout == ""
    assert len(data(cli("history", "m", "--format", "json"))) == 3
    cli("retract", "m", "scores.csv")
    assert data(cli("batches", "m", "--format", "json")) == []


def test_check_states_what_a_monitor_would_and_stores_nothing(cli, shared_data, tmp_path):
    checked = data(cli("check", shared_data / "nba.csv", *NBA, "--format", "json"))
    assert "0.7113" in cli("check", shared_data / "nba.csv", *NBA).stdout
    assert not list(tmp_path.iterdir())
    for _ in range(2):
        cli("init", "nba", *NBA)
        cli("ingest", "nba", shared_data / "nba.csv")
        cli("evaluate")
        assert data(cli("history", "nba", "--format", "json")) == checked


def test_check_counts_a_repeated_row_once(cli):
    rows = scored(2, ids=True)
    pd.concat([rows, rows[:50]]).to_parquet("scores.parquet")
    assert [row["row_count"] for row in data(cli("check", "scores.parquet", "--format", "json"))] == [100, 100]


def test_tables_fit_80_columns_and_csv_holds_every_column(cli):
    rows = pd.concat([scored(32, auc=0.9), scored(8, start="2026-02-02", auc=0.6)])
    rows.assign(score=rows["score"] * 1.234567e-9).to_csv(f"{'long-' * 20}.csv", index=False)
    cli("init", "m", "--segment", "channel", "--timezone", "Asia/Tokyo")
    cli("ingest", "m", f"{'long-' * 20}.csv")
    cli("evaluate")
    for command, status in {"history": 0, "roc": 0, "alerts": 0, "batches": 0, "status": 3}.items():
        table = cli(command, "m", *["--all"] * (command == "alerts"), status=status).stdout
        assert 0 < max(map(len, table.splitlines())) <= 80
        assert "…" not in table
        in_csv = list(csv.DictReader(io.StringIO(cli(command, "m", "--format", "csv", status=status).stdout)))
        in_json = data(cli(command, "m", "--format", "json", status=status))
        assert [list(row) for row in in_csv] == [list(row) for row in in_json]


def test_users_text_stays_text_in_spreadsheets_and_terminals(cli):
    scored().to_csv("scores.csv", index=False)
    cli("ingest", "m", "scores.csv", "--batch", "=1+1 [red]\x1b[2J")
    assert cli("batches", "m", "--format", "csv").stdout.splitlines()[1].startswith("'=1+1")
    assert r"=1+1 [red]\x1b[2J" in cli("batches", "m").stdout


def test_silence_accept_and_labels(cli):
    rows = pd.concat([scored(32, auc=0.9, ids=True), scored(8, start="2026-02-02", auc=0.6, ids=True)])
    rows.drop(columns="label").to_csv("scores.csv", index=False)
    rows[["id", "label"]].to_csv("labels.csv", index=False)
    cli("ingest", "m", "scores.csv")
    cli("labels", "m", "labels.csv")
    cli("silence", "m", "--until", "2999-01-01", "--rule", "auc_drop")
    assert "AUC fell" not in cli("evaluate").stderr
    assert "auc_drop until 2999-01-01" in cli("status", status=3).stdout
    cli("silence", "m", "--lift")
    assert "AUC fell" in cli("evaluate").stderr
    cli("accept", "m", "--since", "2026-02-02")
    cli("evaluate")
    assert data(cli("status", "--now", "2026-02-10", "--format", "json"))[0]["state"] == "learning"
    assert "Dropped 4,000 kept rows" in cli("prune", "m").stderr


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("scor,label\n0.5,1", 'Did you mean "scor"'),
        ("score,label\n0.5,1\nhigh,0", "high"),
        ("score,label\n0.5,good\n0.2,bad", "positive"),
        ("score,label,time\n0.5,1,01/02/2026\n0.5,1,03/02/2026", "time_format"),
    ],
)
def test_a_bad_file_gets_one_message_and_holds_up_no_other(cli, tmp_path, text, cause):
    (tmp_path / "bad.csv").write_text(text)
    scored().to_csv("good.csv", index=False)
    error, _ = cli("ingest", "m", "bad.csv", "good.csv", status=1).stderr.splitlines()
    assert cause in error
    assert error.endswith("Nothing was stored.")
    assert len(data(cli("batches", "m", "--format", "json"))) == 1


def test_mistakes_get_the_right_exit_status(cli, tmp_path, closed_port):
    cli("init", "fraud", "--config", "c.toml")
    assert 'Did you mean "fraud"' in cli("--config", "c.toml", "history", "frad", status=1).stderr
    assert "other settings" in cli("init", "fraud", "--period", "week", "--config", "c.toml", status=1).stderr
    assert "cannot be read" in cli("evaluate", "--config", "absent.toml", status=1).stderr
    cli("history", status=2)
    cli("ingest", "m", "a.csv", "--replace", "--append", status=2)
    (tmp_path / "rocmonitor.toml").write_text(
        f"database = 'postgresql://127.0.0.1:{closed_port}/x'\n[monitors.a]\n[monitors.b]"
    )
    assert len(cli("evaluate", status=1).stderr.splitlines()) == 1
    assert cli("--version").stdout == f"rocmonitor {__version__}\n"


def test_the_demo_shows_an_incident_and_touches_nothing_of_the_users(tmp_path):
    (tmp_path / "home").mkdir()
    (tmp_path / "home" / "rocmonitor.toml").write_text("not toml")
    environment = os.environ | {"TMPDIR": str(tmp_path), "ROCMONITOR_CONFIG": "absent.toml"}
    result = run("demo", cwd=tmp_path / "home", env=environment)
    assert result.returncode == 0
    broken, new_fraud, release = " ".join(result.stdout.replace("|", "").split()).split("fraud: ")[1:]
    assert "Likely cause: distance" in broken
    assert "so far" in new_fraud and "channel=app" in new_fraud
    assert "Next: roll v2 back." in release
    assert len(result.stdout.splitlines()) <= 24
    assert [path.name for path in (tmp_path / "home").iterdir()] == ["rocmonitor.toml"]


def test_a_terminal_gets_a_progress_bar(tmp_path):
    scored().to_csv(tmp_path / "scores.csv")
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    subprocess.run([*COMMAND, "ingest", "m", "scores.csv"], cwd=tmp_path, stderr=theirs, env=environment, check=True)
    assert "━" in os.read(ours, 65536).decode(errors="replace")
    os.close(ours), os.close(theirs)


@pytest.mark.parametrize(
    ("words", "spared"),
    [
        (["--help"], "numpy pydantic sqlalchemy"),
        (["history", "m"], "numpy alembic"),
        (["check", "s.csv"], "sqlalchemy altair"),
    ],
)
def test_commands_import_only_what_they_need(cli, tmp_path, words, spared):
    scored().to_csv("s.csv")
    cli("ingest", "m", "s.csv")
    result = subprocess.run([sys.executable, "-X", "importtime", *COMMAND[1:], *words], capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert (result.returncode, "typer" in imported, imported & set(spared.split())) == (0, True, set())


def test_status_exits_4_for_a_monitor_that_cannot_see(cli, tmp_path):
    scored().to_csv("scores.csv", index=False)
    for name in ("a", "b"):
        cli("init", name), cli("ingest", name, "scores.csv")
    cli("evaluate", "--now", "2026-01-04")
    cli("status", "--now", "2026-01-04")
    cli("evaluate", "--now", "2026-01-05")
    assert "not a time" in cli("status", "--now", "soon", status=1).stderr
    assert "a  without data" in cli("status", "--now", "2026-01-07", status=4).stdout

    config = tmp_path / "rocmonitor.toml"
    config.write_text(config.read_text().replace("[monitors.a]", '[monitors.a]\nperiod = "week"'))
    listed = data(cli("status", "--now", "2026-01-04", "--format", "json", status=4))
    assert [row["state"] for row in listed] == ["unreadable", "learning"]
    assert listed[0].keys() == listed[1].keys()
    assert "counted with period" in cli("status", "a", status=4).stdout


def test_output_in_an_encoding_that_lacks_some_letters_escapes_them(tmp_path, monkeypatch):
    scored().assign(channel="北京").to_csv(tmp_path / "scores.csv", index=False)
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    checked = run("check", "scores.csv", "--segment", "channel", cwd=tmp_path)
    assert checked.returncode == 0, checked.stderr
    assert r"channel=\u5317\u4eac" in checked.stdout
