import json
import re

import pandas as pd
import pytest
import sqlalchemy as sa
from support import scored
from support.channels import SECRET, Hook

from rocmonitor import Monitor
from rocmonitor.config import MonitorConfig
from rocmonitor.deployment import config_file
from rocmonitor.errors import ConfigError
from rocmonitor.evaluation.delivery import Sender
from rocmonitor.scheduler import Scheduler
from rocmonitor.store import schema, settings

NOW = "2026-02-10"
FALLING = pd.concat([scored(32, auc=0.9, ids=True), scored(8, start="2026-02-02", auc=0.6, ids=True)])


@pytest.fixture
def config(tmp_path):
    return tmp_path / "rocmonitor.toml"


def filled(name, config):
    monitor = Monitor.open(name, config)
    monitor.ingest(FALLING.drop(columns="label"), "scores")
    monitor.add_labels(FALLING[["id", "label"]], "outcomes")
    monitor.evaluate(NOW)
    return monitor


def contents(monitor):
    with monitor.deployment.store.read() as connection:
        return {name: connection.execute(sa.select(table)).all() for name, table in schema.metadata.tables.items()}


def test_status_is_a_line_for_each_monitor_the_worst_first(cli, odd_name):
    lines = cli("status", status=3).stdout.splitlines()
    states = [("fraud", "firing"), ("empty", "without data"), (odd_name, "learning")]
    assert [tuple(re.split("  +| since ", line)[:2]) for line in lines] == states
    assert "Can detect" in cli("status", "fraud", status=3).stdout


def test_defaults_fill_in_what_a_monitor_leaves_out(config):
    shared = '[defaults]\nscore = "p"\nsegments = ["a"]\nlabels = { wait = "60d" }\n'
    config.write_text(shared + '[monitors.plain]\n[monitors.own]\nsegments = []\nlabels = { missing = "negative" }')
    plain, own = config_file.load(config).monitors.values()
    assert (plain.score, plain.segments, plain.labels.wait.days, plain.labels.missing) == (
        "p",
        ("a",),
        60,
        "unlabelled",
    )
    assert (own.score, own.segments, own.labels.wait.days, own.labels.missing) == ("p", (), 60, "negative")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('[defaults]\nscor = "p"\n[monitors.m]', 'defaults: unknown key "scor". Did you mean "score"'),
        ('[defaults]\nscore = "p"', "it has none"),
        ('[monitors.m]\nalerts = { off = "auc_dorp" }', 'Did you mean "auc_drop"'),
    ],
)
def test_mistakes_are_named(config, text, words):
    config.write_text(text)
    with pytest.raises(ConfigError, match=words):
        config_file.load(config)


def test_a_monitors_own_channels_replace_the_shared_ones_and_are_not_stored(cli, config, hook):
    with Hook() as own:
        monitors = f'[monitors.shared]\n[monitors.own]\nnotify = "{own.url}"\n[monitors.quiet]\nnotify = []'
        config.write_text(f'notify = ["{hook.url}"]\n{monitors}')
        stored = [contents(filled(name, config)) for name in ("shared", "own", "quiet")][-1]
        assert [[body["monitor"] for body in each.bodies] for each in (hook, own)] == [["shared"], ["own"]]
        assert "Delivered to notify entry 1 (http) of own." in cli("test-message", config=config).stderr
        own.shutdown()
    assert SECRET not in repr(stored) + repr(config_file.load(config))


def test_turning_a_rule_off_withdraws_its_incident_and_turning_it_on_finds_it_again(sqlite):
    def firing(now=NOW, **alerts):
        monitor = Monitor("m", database=sqlite, alerts=alerts)
        monitor.evaluate(now)
        return set(monitor.alerts().query("state == 'firing'")["rule"])

    monitor = Monitor("m", database=sqlite)
    monitor.ingest(FALLING)
    assert "auc_drop" in (before := firing())
    assert firing(off=["auc_drop"]) == before - {"auc_drop"}
    assert monitor.status(NOW).rules_off == ("auc_drop",)
    assert firing(off=None) == before
    assert "no_data" in firing("2026-03-01")
    assert "no_data" not in firing("2026-03-01", off="no_data")
    assert set(monitor.alerts()["resolution"].dropna()) == {"restated"}


def test_the_digest_of_default_settings_is_that_of_the_first_release():
    assert settings.digest(MonitorConfig(), []) == "31aaf90c0fa76624c047dbf2668d65bf"


def test_rename_moves_everything_and_delete_leaves_only_the_others(cli, config, database):
    config.write_text(f'database = "{database}"\n[monitors.other]\n[monitors.old] # ours\n[monitors.old.labels]\n')
    other = filled("other", config)
    without = contents(other)
    history = filled("old", config).history()
    assert "already has" in cli("rename", "old", "other", config=config, status=1).stderr

    cli("rename", "old", "a b", config=config)
    assert '[monitors."a b"] # ours\n[monitors."a b".labels]' in config.read_text()
    assert not any(getattr(row, "monitor", "") == "old" for rows in contents(other).values() for row in rows)
    renamed = Monitor.open("a b", config)
    assert renamed.evaluate(NOW).events == ()
    pd.testing.assert_frame_equal(renamed.history(), history.assign(monitor="a b"), check_dtype=False)
    renamed.add_labels({"id": [FALLING["id"].iloc[0]], "label": [1 - FALLING["label"].iloc[0]]})
    assert renamed.evaluate(NOW).periods

    asked = cli("delete", "a b", config=config, input="n\n", status=1).stderr
    assert "4,000 rows in 1 batch, 2 label batches" in asked
    assert len(renamed.history()) == 40
    cli("delete", "a b", config=config, input="y\n")
    assert contents(other) == without
    assert "holds nothing" in cli("delete", "a b", "--yes", config=config, status=1).stderr


def test_rename_works_after_the_config_was_edited_but_never_over_data(cli, config):
    config.write_text("[monitors.old]\n[monitors.taken]")
    filled("old", config), filled("taken", config)
    config.write_text("[monitors.new]")
    cli("evaluate", config=config)
    assert "already a monitor" in cli("rename", "old", "taken", config=config, status=1).stderr
    cli("rename", "old", "new", config=config)
    assert len(Monitor.open("new", config).history()) == 40


def test_label_batches_are_listed_and_retracted(cli, config):
    config.write_text("[monitors.m]")
    monitor = filled("m", config)
    assert "outcomes" in cli("batches", "m", config=config).stdout
    [listed] = json.loads(cli("batches", "m", "--labels", "--format", "json", config=config).stdout)
    assert (listed["label_count"], listed["positives"]) == (4000, FALLING["label"].sum())
    cli("retract", "m", listed["batch"], config=config)
    assert monitor.roc().positives == 0


@pytest.mark.parametrize("text", ["[monitors.old]", ""])
def test_a_running_scheduler_does_not_start_the_old_name_afresh(cli, config, text):
    config.write_text(text)
    deployment = filled("old", config).deployment
    scheduler = Scheduler(deployment)
    scheduler._follow_config()
    cli("rename", "old", "new", config=config)
    scheduler._evaluate("old", deployment, Sender(deployment))  # its job, as planned before
    assert [row.monitor for row in contents(Monitor.open("new", config))["rocmonitor_monitors"]] == ["new"]
