"""The docs' examples run, and nothing that users can type is left out of them."""

import json
import os
import re
import shlex
import subprocess
import sys
import tomllib
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
import sqlalchemy as sa
import typer.main
from support import COMMAND, eventually, scored
from typer.testing import CliRunner

from rocmonitor import Monitor, config
from rocmonitor.alerts.rules import RULES
from rocmonitor.cli import app
from rocmonitor.deployment import config_file
from rocmonitor.queries.tables import ALERT_COLUMNS, HISTORY_COLUMNS, LOG_COLUMNS
from rocmonitor.store import schema
from rocmonitor.web import metrics

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path for path in [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]}
TEXTS = {name: path.read_text(encoding="utf-8") for name, path in PAGES.items()}
COMMANDS = typer.main.get_command(app).commands


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def section(page, heading):
    return TEXTS[page].partition(f"## {heading}\n")[2].partition("\n##")[0]


def command_lines(text):
    lines = (
        shlex.split(line, comments=True)
        for block in blocks(text, "sh")
        for line in block.replace("\\\n", "").splitlines()
    )
    return [words[1:] for words in lines if words[:1] == ["rocmonitor"]]


def unmentioned(names, page):
    return [
        name for name in names if not re.search(rf"`[^`\n]*(?<![\w-]){re.escape(name)}(?![\w-])[^`\n]*`", TEXTS[page])
    ]


@pytest.mark.parametrize("page", [page for page, text in TEXTS.items() if blocks(text, "python")])
def test_the_python_examples_run(page, tmp_path):
    subprocess.run([sys.executable, "-c", "\n".join(blocks(TEXTS[page], "python"))], cwd=tmp_path, check=True)


@pytest.mark.parametrize("page", TEXTS)
def test_settings_commands_and_links_are_real(page, monkeypatch):
    for text in blocks(TEXTS[page], "toml"):
        for variable in config_file.VARIABLE.findall(text):
            monkeypatch.setenv(variable, "sqlite://")
        config_file.parse(tomllib.loads(text), page)
    for name, *words in command_lines(TEXTS[page]):
        known = {flag for parameter in COMMANDS[name].params for flag in [*parameter.opts, *parameter.secondary_opts]}
        assert {word for word in words if word.startswith("--")} <= known
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", TEXTS[page]):
        target = PAGES[page].parent / (file or page)
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_every_command_and_option_is_documented():
    options = {flag for command in COMMANDS.values() for parameter in command.params for flag in parameter.opts[:1]}
    assert unmentioned([*COMMANDS, *(flag for flag in options if flag.startswith("--"))], "cli.md") == []


def config_keys():
    sections = {
        "labels.": config.LabelSettings,
        "source.": config.SourceSettings,
        "alerts.": config.AlertSettings,
        "": config.MonitorConfig,
    }
    keys = {prefix + key for prefix, model in sections.items() for key in model.model_fields}
    return keys | {*config.Config.model_fields, *config.ReferenceRange.model_fields}


def test_every_config_key_is_documented():
    assert unmentioned(config_keys(), "configuration.md") == []


def test_the_full_example_has_every_key():
    example = tomllib.loads((ROOT / "config" / "full.toml").read_text(encoding="utf-8"))
    keys = set(example)
    for monitor in [example["defaults"], *example["monitors"].values()]:
        keys |= {*monitor, *monitor.get("reference", ())}
        keys |= {f"{name}.{key}" for name in config.SECTIONS for key in monitor.get(name, ())}
    assert keys == config_keys()


def test_every_rule_and_gauge_is_documented():
    assert unmentioned(RULES, "alerts.md") == []
    assert unmentioned(metrics.HELP, "dashboard.md") == []


def test_the_guide_introduces_every_term():
    terms = re.findall(r"^\| ([a-z][^|]*) \|", section("concepts.md", "Glossary"), re.MULTILINE)
    in_bold = [" ".join(words.split()).lower() for words in re.findall(r"\*\*([^*]+)\*\*", TEXTS["guide.md"])]
    assert terms
    assert [term for term in terms if term.lower() not in in_bold and f"{term}s" not in in_bold] == []


def test_every_column_table_and_page_is_documented():
    assert unmentioned([*HISTORY_COLUMNS, *ALERT_COLUMNS, *LOG_COLUMNS], "tables.md") == []
    assert unmentioned([name.removeprefix("rocmonitor_") for name in schema.metadata.tables], "architecture.md") == []
    assert [page.name for page in (ROOT / "docs").glob("*.md") if f"docs/{page.name}" not in TEXTS["README.md"]] == []


def test_the_sql_example_runs(database):
    monitor = Monitor("fraud", database=database)
    monitor.ingest(scored())
    monitor.evaluate()
    with sa.create_engine(database, poolclass=sa.NullPool).connect() as connection:
        assert len(connection.exec_driver_sql(blocks(TEXTS["tables.md"], "sql")[0]).all()) == 3


def nightly_files(rows, text):
    Path("exports").mkdir()
    for name, piece in (("a", rows[:700]), ("b", rows[500:])):
        piece.to_csv(f"exports/{name}.csv", index=False)
        os.utime(f"exports/{name}.csv", (0, 0))


def warehouse_table(rows, text):
    names = {"score": "probability", "label": "outcome", "time": "created_at"}
    rows.rename(columns=names).to_sql("predictions", os.environ["WAREHOUSE_URL"])


def chargebacks(rows, text):
    rows = rows.rename(columns={"id": "payment_id"})
    rows.drop(columns="label").to_parquet("payments.parquet")
    rows[rows["label"] == 1][["payment_id", "label"]].to_csv("chargebacks.csv", index=False)


def credit_scorecard(rows, text):
    rows = rows.assign(points=(700 - 250 * rows["score"]).round(), status=np.where(rows["label"], "Bad", "Good"))
    rows = rows.assign(decision="approved")
    rows[["points", "status"]][::2].to_excel("development.xlsx")
    rows[["time", "points", "status", "decision"]].to_csv("applications.csv")


def model_server(rows, text):
    server = {}
    exec(blocks(text, "py")[0], server)
    for row in rows.itertuples():
        server["on_prediction"](row.id, row.score, row.channel)
        server["on_feedback"](row.id, row.label)
    server["recorder"].close()


def own_data(rows, text):
    rows = rows.rename(columns={"score": "p", "label": "is_fraud", "time": "scored_at"})
    rows = rows.assign(amount=rows["p"] * 100, p_new=rows["p"].round(1), decision="allow")
    rows.to_csv("scores.csv", index=False)
    rows.drop(columns="is_fraud").to_csv("payments.csv", index=False)
    frauds = rows[rows["is_fraud"] == 1].rename(columns={"scored_at": "reported_at"})
    frauds[["id", "is_fraud", "reported_at"]].to_csv("chargebacks.csv", index=False)


def two_versions(rows, text):
    rows.assign(model_version=np.where(rows.index % 2, "v1", "v2"), threshold_used=0.5).to_csv("scores.csv")


RECIPES = {
    ("guide.md", "Nightly files"): nightly_files,
    ("guide.md", "A warehouse table"): warehouse_table,
    ("guide.md", "Chargebacks"): chargebacks,
    ("guide.md", "A model server"): model_server,
    ("guide.md", "When you retrain"): two_versions,
    ("guide.md", "A credit scorecard"): credit_scorecard,
    ("README.md", "From a replay to production"): own_data,
}
STORY = [
    "Replay your history",
    "Say how your labels come",
    "Say what the model does",
    "Start a monitor",
    "When an alert comes",
]


def test_the_guide_can_be_followed(tmp_path):
    commands = [words for heading in STORY for words in command_lines(section("guide.md", heading))]
    with chdir(tmp_path):
        own_data(scored(4, 300, ids=True), "")
        for words in commands:
            if words[0] == "silence":  # the guide's date will pass
                words[words.index("--until") + 1] = "2099-01-01"
            result = CliRunner().invoke(app, words)
            assert result.exit_code == (4 if words[0] == "status" else 0), (words, result.output)
        assert {"silence", "accept"} <= set(Monitor.open("fraud").log()["kind"])
    assert (tmp_path / "replay.html").exists()


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda recipe: recipe[1])
def test_a_recipe_gives_the_history(recipe, tmp_path, monkeypatch):
    text, rows = section(*recipe), scored(4, 300, ids=True)
    for variable in ("DATABASE_URL", "WAREHOUSE_URL"):
        monkeypatch.setenv(variable, f"sqlite:///{tmp_path / variable}")

    def history():
        (name,) = config_file.load(Path("rocmonitor.toml")).monitors
        return Monitor.open(name).history()

    with chdir(tmp_path):
        for settings in blocks(text, "toml"):
            Path("rocmonitor.toml").write_text(settings)
        RECIPES[recipe](rows, text)
        for words in command_lines(text):
            if words[0] != "run":
                # The rows are old, so `status` finds that more are overdue.
                assert subprocess.run([*COMMAND, *words]).returncode == (4 if words[0] == "status" else 0)
                continue
            with subprocess.Popen([*COMMAND, "run"]) as scheduler:
                try:
                    eventually(lambda: history()["row_count"].sum() == len(rows))
                finally:
                    scheduler.terminate()
        assert history()[["positives", "negatives"]].sum().tolist() == [rows["label"].sum(), (1 - rows["label"]).sum()]
        assert history()["auc"].median() > 0.75


def test_the_webhook_body_is_as_documented(sqlite):
    monitor = Monitor("m", database=sqlite, notify="http://")  # no host, so the message stays in the outbox
    monitor.ingest(scored(10, 300, auc=0.9), reference=True)
    monitor.ingest(scored(2, 600, auc=0.7))
    monitor.evaluate()
    with monitor.deployment.store.read() as connection:
        body = connection.scalar(sa.select(schema.outbox.c.body))
    documented = json.loads(blocks(TEXTS["notifications.md"], "json")[0])
    assert list(body) == list(documented)
    assert documented["figures"].keys() <= body["figures"].keys()
    assert unmentioned(body["events"][0], "notifications.md") == []
