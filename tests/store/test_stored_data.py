"""What one version stored, every later one opens."""

import hashlib
import json
import os
import re
import shutil
import sqlite3
import subprocess
from contextlib import closing
from operator import itemgetter

import alembic.command
import alembic.config
import pandas as pd
import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sklearn.metrics import roc_auc_score
from stored_sample import AWAITING, HERE, KEYS, NOW, PLAIN, build, stated
from support.channels import PAGERDUTY

from rocmonitor import Monitor, RocMonitorError
from rocmonitor.config import MonitorConfig
from rocmonitor.store import migrate, schema, settings

OPERATIONS = (HERE.parents[1] / "docs" / "operations.md").read_text(encoding="utf-8")


@pytest.fixture(params=sorted({schema.REVISION, *(path.stem for path in HERE.glob("*.sql"))}))
def dumped(request, database, tmp_path):
    """The URL of a database that some revision wrote, and what that revision read from it."""
    url = sa.make_url(database)
    path = url.database if url.get_backend_name() == "sqlite" else tmp_path / "dump.db"
    with closing(sqlite3.connect(path)) as written:
        written.executescript((HERE / f"{request.param}.sql").read_text(encoding="utf-8"))
    if url.get_backend_name() != "sqlite":
        copy_to_server(sa.create_engine(f"sqlite:///{path}", poolclass=sa.NullPool), url, request.param)
    return database, json.loads((HERE / f"{request.param}.json").read_text(encoding="utf-8"))


def copy_to_server(dump, url, revision):
    """Make that revision's tables there, and fill them with the dump's rows."""
    with sa.create_engine(url, poolclass=sa.NullPool).begin() as server, dump.connect() as source:
        config = alembic.config.Config(attributes={"connection": server})
        config.set_main_option("script_location", str(migrate.MIGRATIONS))
        alembic.command.upgrade(config, revision)
        for name, table in schema.metadata.tables.items():
            if not sa.inspect(source).has_table(name):
                continue
            columns = [
                sa.column(each["name"], table.c[each["name"]].type if each["name"] in table.c else each["type"])
                for each in sa.inspect(source).get_columns(name)
            ]
            as_it_was = sa.table(name, *columns)
            for row in source.execute(as_it_was.select()).mappings():
                server.execute(as_it_was.insert().values({key: of for key, of in row.items() if of is not None}))
            if "id" in table.c and server.dialect.name == "postgresql":
                server.exec_driver_sql(f"SELECT setval(pg_get_serial_sequence('{name}', 'id'), 1000)")


def assert_holds(found, expected):
    """Later versions may add columns, and find more incidents."""
    ids = {row["id"] for row in expected["alerts"]}
    found = found | {"alerts": sorted((row for row in found["alerts"] if row["id"] in ids), key=itemgetter("id"))}
    expected = expected | {"alerts": sorted(expected["alerts"], key=itemgetter("id"))}
    for table, rows in expected.items():
        for row, expected_row in zip(found[table], rows, strict=True):
            assert {name: row[name] for name in expected_row} == pytest.approx(expected_row, abs=1e-9)


def test_a_dump_opens_whole(dumped):
    url, expected = dumped
    monitor = Monitor("fraud", database=url, **KEYS)
    assert_holds(stated(monitor), expected)
    status = monitor.status(NOW)
    assert (status.state, status.undelivered, status.unmatched_labels, status.kept_rows) == ("firing", 1, 1, 60)
    assert list(status.silenced) == ["no_data"]


def test_its_counters_give_the_same_history_again(dumped):
    url, expected = dumped
    monitor = Monitor("fraud", database=url, **KEYS | {"windows": [2, 3]})
    assert monitor.evaluate(NOW).periods == 3
    alerts = [{key: row[key] for key in ("id", "segment", "rule")} for row in expected["alerts"]]
    assert monitor.status(NOW).state == "firing"
    assert_holds(stated(monitor), expected | {"alerts": alerts})  # today's rules judge each of them anew


def test_its_batches_and_ids_are_recognised(dumped):
    monitor = Monitor("fraud", database=dumped[0], **KEYS)
    assert monitor.ingest(PLAIN).outcome == "unchanged"
    monitor.add_labels(AWAITING[30:][["id", "label"]])
    assert monitor.evaluate(NOW).events == ()
    for row, rows in zip(monitor.history()[:2].itertuples(), (PLAIN, AWAITING), strict=True):
        assert (row.row_count, row.unlabelled) == (len(rows), 0)
        exact = roc_auc_score(rows["label"], rows["score"], sample_weight=rows["amount"])
        assert row.auc == pytest.approx(exact, abs=1e-4)


def test_its_first_pass_repeats_no_message_and_sends_the_one_that_waited(dumped, hook):
    monitor = Monitor("fraud", database=dumped[0], notify=hook.url, **KEYS)
    assert monitor.evaluate(NOW).events == ()
    assert [body["rule"] for body in hook.bodies] == ["auc_drop"]
    monitor.ingest({"id": ["never scored"], "score": [0.9], "amount": [1], "channel": ["web"]}, at="2025-03-05")
    monitor.evaluate(NOW)
    assert (monitor.history()["positives"].iloc[-1], monitor.status(NOW).unmatched_labels) == (1, 0)


@pytest.mark.parametrize("dumped", ["0002"], indirect=True)
def test_an_upgrade_sends_nothing_but_closes_what_a_pager_holds_and_no_longer_fires(dumped, service):
    keys = KEYS | {"notify": [service.url, PAGERDUTY], "alerts": {"off": ["auc_drop"]}}
    with sa.create_engine(dumped[0], poolclass=sa.NullPool).begin() as connection:
        connection.exec_driver_sql(f"DELETE FROM {schema.outbox.name}")
    monitor = Monitor("fraud", database=dumped[0], **keys)
    told = monitor.alerts().query("rule == 'auc_drop'")
    assert monitor.evaluate(NOW).events == ()
    assert [body.get("event_action") for body in service.bodies] == ["resolve"] * len(told)
    # These are the keys under which the release before opened them.
    keys = [repr(["fraud", each.segment, each.rule, each.id]).encode() for each in told.itertuples()]
    assert {body["dedup_key"] for body in service.bodies} == {hashlib.sha256(key).hexdigest() for key in keys}


@pytest.mark.parametrize("dumped", ["0001"], indirect=True)
def test_without_its_settings_a_released_monitor_is_read_but_not_changed(dumped):
    notebook = Monitor("fraud", database=dumped[0])
    assert notebook.history()["row_count"].tolist() == [150, 60, 2100]
    notebook.silence("2099-01-01")
    for use in (notebook.evaluate, notebook.prune, notebook.roc):
        with pytest.raises(RocMonitorError, match="settings that are not stored yet"):
            use()
    Monitor("fraud", database=dumped[0], **KEYS).evaluate(NOW)
    assert notebook.evaluate(NOW).periods == 0
    assert notebook.config.threshold == 0.6


def test_the_digest_of_settings_is_that_of_the_first_release():
    """If it changed, every handle with no keys would take a released monitor for one with unknown settings."""
    assert settings.digest(MonitorConfig(**KEYS), []) in (HERE / "0001.sql").read_text(encoding="utf-8")


def test_the_migrations_make_the_schema(database):
    with Monitor("m", database=database).deployment.store.read() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": schema.VERSION_TABLE})
        assert context.get_current_revision() == schema.REVISION
        assert compare_metadata(context, schema.metadata) == []
        for name, table in schema.metadata.tables.items():  # Alembic does not compare keys
            key = sa.inspect(connection).get_pk_constraint(name)["constrained_columns"]
            assert key == [column.name for column in table.primary_key]


def test_a_database_from_a_newer_version_is_refused_untouched(database):
    def contents():
        with engine.connect() as connection:
            return {name: connection.execute(table.select()).all() for name, table in schema.metadata.tables.items()}

    build(database)
    engine = sa.create_engine(database, poolclass=sa.NullPool)
    with engine.begin() as connection:
        connection.exec_driver_sql(f"UPDATE {schema.VERSION_TABLE} SET version_num = '9999'")
    before, monitor = contents(), Monitor("fraud", database=database, **KEYS)
    for use in (monitor.history, monitor.evaluate, monitor.prune, lambda: monitor.ingest(PLAIN, "more")):
        with pytest.raises(RocMonitorError, match=r"newer rocmonitor .* Upgrade"):
            use()
    assert contents() == before


@pytest.mark.parametrize(
    ("kind", "title"), [("sqlite", "SQLite"), ("postgresql", "PostgreSQL"), ("mariadb", "MariaDB")]
)
def test_the_documented_backup_restores(kind, title, new_database, tmp_path, require):
    source, target = (sa.make_url(new_database(kind)) for _ in range(2))
    commands = re.search(rf"^\| {title} \| `(.*)` \| `(.*)` \|$", OPERATIONS, re.MULTILINE).groups()
    original = build(source.render_as_string(hide_password=False))
    login = {"PGHOST": source.host, "PGPORT": source.port, "PGUSER": source.username, "PGPASSWORD": source.password}
    login |= {"MYSQL_HOST": source.host, "MYSQL_TCP_PORT": source.port, "MYSQL_PWD": source.password}
    for command, url in zip(commands, (source, target), strict=True):
        require(shutil.which(command.split()[0]), f"{command.split()[0]} is not installed")
        variables = {name: str(value) for name, value in (login | {"DB": url.database}).items() if value}
        user = f" --user {url.username}" * (kind == "mariadb")
        subprocess.run(command + user, shell=True, check=True, cwd=tmp_path, env=os.environ | variables)
    restored = Monitor("fraud", database=target.render_as_string(hide_password=False), **KEYS)
    assert stated(restored) == stated(original)
    for monitor in (original, restored):
        monitor.add_labels(AWAITING[["id", "label"]])
        monitor.evaluate(NOW)
    pd.testing.assert_frame_equal(restored.history(2), original.history(2))
    assert restored.history()["unlabelled"].tolist() == [0, 0, 2100]
