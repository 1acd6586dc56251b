"""What one version stored, every later one opens."""

import json
import os
import re
import shutil
import sqlite3
import subprocess
from contextlib import closing

import pandas as pd
import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sklearn.metrics import roc_auc_score
from stored_sample import AWAITING, HERE, KEYS, NOW, PLAIN, build, stated

from rocmonitor import Monitor, RocMonitorError
from rocmonitor.store import schema

OPERATIONS = (HERE.parents[1] / "docs" / "operations.md").read_text(encoding="utf-8")


@pytest.fixture(params=sorted({schema.REVISION, *(path.stem for path in HERE.glob("*.sql"))}))
def dumped(request, sqlite):
    """The URL of a database that some revision wrote, and what that revision read from it."""
    with closing(sqlite3.connect(sa.make_url(sqlite).database)) as database:
        database.executescript((HERE / f"{request.param}.sql").read_text(encoding="utf-8"))
    return sqlite, json.loads((HERE / f"{request.param}.json").read_text(encoding="utf-8"))


def assert_holds(found, expected):
    """Later versions may add columns."""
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
    assert_holds(stated(monitor), expected)


def test_its_batches_and_ids_are_recognised(dumped):
    monitor = Monitor("fraud", database=dumped[0], **KEYS)
    assert monitor.ingest(PLAIN).outcome == "unchanged"
    monitor.add_labels(AWAITING[30:][["id", "label"]])
    assert monitor.evaluate(NOW).events == ()
    for row, rows in zip(monitor.history()[:2].itertuples(), (PLAIN, AWAITING), strict=True):
        assert (row.row_count, row.unlabelled) == (len(rows), 0)
        exact = roc_auc_score(rows["label"], rows["score"], sample_weight=rows["amount"])
        assert row.auc == pytest.approx(exact, abs=1e-4)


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
