"""What tables and folders do to their rows over time loses and doubles none of ours."""

import time
from datetime import datetime, timedelta

import pytest
import sqlalchemy as sa
from sqlalchemy.dialects import oracle
from support import assert_history_is, run, scored
from support.sources import Warehouse, write

from rocmonitor import Monitor
from rocmonitor.config import Feed, MonitorConfig
from rocmonitor.inputs.reader import score_columns
from rocmonitor.sources import sql_reader

START = datetime(2026, 1, 1)


@pytest.fixture
def warehouse(new_database):
    return Warehouse(new_database("sqlite"))


@pytest.mark.parametrize(("period", "ids"), [("day", False), ("day", True), ("month", False), ("month", True)])
def test_rows_that_a_table_purges_stay_counted(sqlite, warehouse, period, ids):
    rows = scored(8, 100, ids=ids)
    monitor = Monitor("m", database=sqlite, period=period, windows=[1], source={"url": warehouse.url, "table": "t"})
    for hours in range(6, 8 * 24 + 1, 6):
        now = START + timedelta(hours=hours)
        warehouse.put(rows[rows["time"].between(now - timedelta(days=3), now)], "t")
        assert monitor.evaluate(now).source_errors == ()
    assert_history_is(monitor.history(), rows, by=rows["time"].dt.to_period(period[0].upper()))


def test_labels_are_still_seen_in_a_period_that_is_being_purged(sqlite, warehouse):
    rows, monitor = scored(1, ids=True), Monitor("m", database=sqlite, source={"url": warehouse.url, "table": "t"})
    for table in (rows.assign(label=rows["label"].where(rows.index < 50)), rows[40:], rows[90:]):
        warehouse.put(table, "t")
        monitor.evaluate()
    assert_history_is(monitor.history(), rows)


@pytest.mark.parametrize("ids", [False, True])
def test_a_few_deleted_rows_are_a_correction_and_a_half_loaded_table_is_none(sqlite, warehouse, ids):
    rows, monitor = scored(3, ids=ids), Monitor("m", database=sqlite, source={"url": warehouse.url, "table": "t"})
    corrected = rows.drop(index=[100, 150, 299])
    for table, expected in ((rows, rows), (corrected, corrected), (corrected[::2], corrected), (rows, rows)):
        warehouse.put(table, "t")
        monitor.evaluate()
        assert_history_is(monitor.history(), expected)


@pytest.mark.parametrize("ids", [False, True])
@pytest.mark.parametrize("count", [20, 100])
def test_deleted_rows_that_stay_counted_are_told_of_once(tmp_path, warehouse, caplog, ids, count):
    rows, source = scored(5, ids=ids), {"url": warehouse.url, "table": "t"}
    monitor = Monitor("m", database=f"sqlite:///{tmp_path}/rocmonitor.db", source=source)
    fewer = rows.drop(index=rows[100:200].sample(count).index)
    for table in (rows, fewer, fewer):
        warehouse.put(table, "t")
        monitor.evaluate()
    assert_history_is(monitor.history(), rows)
    (warning,) = [message for message in caplog.messages if "deleted" in message]
    assert f'{count} rows of 2026-01-02 were deleted from the table "t", and stay counted' in warning
    assert f"{count} of the rows were deleted from the source" in run("status", "m", cwd=tmp_path).stdout
    monitor.retract("source 2026-01-02T00:00+0000")
    monitor.evaluate()
    assert_history_is(monitor.history(), fewer)
    assert monitor.status().deleted_rows == 0


def test_a_table_that_is_read_again_keeps_the_late_labels_of_pruned_periods(sqlite, warehouse):
    rows = scored(3, ids=True)
    warehouse.put(rows.drop(columns="label"), "t")
    keys = {"database": sqlite, "source": {"url": warehouse.url, "table": "t"}}
    monitor = Monitor("m", labels={"keep": "1d"}, **keys)
    monitor.add_labels(rows[["id", "label"]])
    monitor.evaluate()
    assert monitor.status().kept_rows == 0
    monitor = Monitor("m", segments=["channel"], labels={"keep": "1d", "wait": "40d"}, **keys)
    assert monitor.evaluate().source_errors == ()
    assert_history_is(monitor.history(), rows)


def test_labels_that_are_filled_in_after_the_wait_are_found(sqlite, warehouse):
    rows = scored(60, 20)
    monitor = Monitor("m", database=sqlite, windows=[1], source={"url": warehouse.url, "table": "t"})
    for day in (30, 44, 50, 60):
        now = START + timedelta(days=day)
        table = rows[rows["time"] < now].assign(label=rows["label"].where(rows["time"] < now - timedelta(days=45)))
        warehouse.put(table, "t")
        monitor.evaluate(now)
    assert monitor.history()["unlabelled"].tolist() == [0] * 15 + [20] * 45


class TestALabelTable:
    ROWS = scored(10, 40, ids=True)

    @pytest.fixture(params=[["id", "label"], ["id", "label", "time"]], ids=["untimed", "timed"])
    def positives_after(self, request, sqlite, warehouse):
        monitor = Monitor("m", database=sqlite, windows=[1], labels={"url": warehouse.url, "table": "t"})
        monitor.ingest(self.ROWS.drop(columns="label"))

        def read(*tables):
            for table in tables:
                warehouse.put(table[request.param], "t")
                monitor.evaluate()
            return monitor.history()["positives"].sum()

        return read

    @pytest.fixture
    def frauds(self):
        return self.ROWS[self.ROWS["label"] == 1].sample(frac=1, random_state=0)

    def test_withdraws_a_label_that_two_reads_lack(self, positives_after, frauds):
        without_one = frauds.drop(index=sorted(frauds.index)[50])
        assert positives_after(frauds, without_one) == len(frauds)
        assert positives_after(without_one) == len(frauds) - 1
        assert positives_after(without_one, frauds) == len(frauds)

    def test_withdraws_none_in_a_purge(self, positives_after, frauds):
        tables = [frauds[frauds.index >= oldest] for oldest in range(0, 60, 6) for _ in range(2)]
        assert positives_after(*tables) == len(frauds)

    def test_withdraws_none_while_it_is_half_loaded(self, positives_after, frauds):
        assert positives_after(frauds, frauds[:60], frauds[:60], frauds[:0], frauds[:0], frauds[:0]) == len(frauds)


class TestAFolder:
    @pytest.fixture
    def pull(self, sqlite, tmp_path):
        """Leave just these files in the folder, and evaluate."""
        folder, kept = tmp_path / "scored", {}

        def evaluate(files, on_change="refuse"):
            for name in kept.keys() - files.keys():
                (folder / name).unlink()
            for name, rows in files.items():
                if kept.get(name) is not rows:
                    (folder / name).parent.mkdir(parents=True, exist_ok=True)
                    write(folder / name, rows.to_parquet(), age=3600 - len(kept))
            kept.clear()
            kept.update(files)
            monitor = Monitor("m", database=sqlite, source={"files": folder / "**" / "*", "on_change": on_change})
            return monitor.evaluate().source_errors, monitor.history()

        return evaluate

    @staticmethod
    def parts(rows, name, count):
        return {f"{name}-{part}.parquet": rows[part::count] for part in range(count)}

    @pytest.mark.parametrize("ids", [False, True])
    def test_that_is_compacted_and_overwritten_counts_each_row_once(self, pull, ids):
        rows = scored(4, ids=ids)
        steps = [self.parts(rows[:300], "a", 7), self.parts(rows[:300], "b", 1), self.parts(rows[:300], "c", 3)]
        for files in steps:
            errors, history = pull(files | {"_temporary/0/part.parquet": rows})
            assert errors == ()
            assert_history_is(history, rows[:300])
        assert_history_is(pull(self.parts(rows, "d", 2))[1], rows)

    def test_whose_old_files_outlast_their_compaction_counts_each_row_once(self, pull):
        rows = scored(2)
        old = self.parts(rows, "a", 3)
        pull(old)
        errors, history = pull(old | self.parts(rows, "b", 2))
        assert errors == ()
        assert_history_is(history, rows)

    def test_without_times_that_is_compacted_counts_each_row_once(self, pull):
        rows, more = (scored(1, seed=seed).drop(columns="time") for seed in (0, 1))
        pull({"archived.parquet": more})
        pull(self.parts(rows, "a", 3))
        assert pull(self.parts(rows, "b", 2))[1]["row_count"].sum() == 200

    @pytest.mark.parametrize("name", ["day.parquet", "day-again.parquet"])
    @pytest.mark.parametrize("columns", [["time", "score", "label"], ["id", "score", "label"], ["score", "label"]])
    def test_takes_a_day_that_is_exported_again_with_its_labels(self, pull, name, columns):
        rows = scored(1, ids=True)[columns]
        first = {"day.parquet": rows.assign(label=None)}
        pull(first)
        errors, history = pull(first | {name: rows})
        assert (errors, history[["row_count", "unlabelled"]].to_numpy().tolist()) == ((), [[100, 0]])

    @pytest.mark.parametrize(("on_change", "row_count"), [("replace", 150), ("append", 250)])
    def test_refuses_what_it_cannot_tell_until_the_user_says(self, pull, on_change, row_count):
        rows = scored(1, 150)
        pull(self.parts(rows[:100], "a", 2))
        overwritten = self.parts(rows, "b", 2)
        (error,), history = pull(overwritten)
        assert "source.on_change" in error
        assert history["row_count"].sum() == 100
        assert pull(overwritten, on_change)[1]["row_count"].sum() == row_count

    def test_adds_up_files_of_several_servers_and_files_that_are_archived(self, pull):
        rows = scored(2)
        first, second = self.parts(rows[:100], "a", 2), self.parts(rows[100:], "b", 2)
        pull(dict([first.popitem()]) | first)
        errors, history = pull(second)
        assert errors == ()
        assert_history_is(history, rows)


def test_after_retracting_everything_a_folder_and_its_labels_serve_another_period(sqlite, tmp_path):
    rows = scored(14, 30, ids=True)
    write(tmp_path / "scores.csv", rows.drop(columns="label").to_csv(index=False))
    keys = {"database": sqlite, "source": {"files": tmp_path / "*.csv"}}
    monitor = Monitor("m", **keys)
    monitor.add_labels(rows[["id", "label"]])
    monitor.evaluate()
    monitor.retract(tmp_path / "scores.csv")
    weekly = Monitor("m", period="week", **keys)
    weekly.evaluate()
    assert_history_is(weekly.history(), rows, by=rows["time"].dt.to_period("W"))


def test_a_file_that_never_stops_growing_is_read_at_once(sqlite, tmp_path):
    monitor, rows = Monitor("m", database=sqlite, source={"files": tmp_path / "*.csv"}), scored(1)
    for count in (40, 70, 100):
        (tmp_path / "log.csv").write_text(rows[:count].to_csv(index=False) + "2026-01-0")
        monitor.evaluate()
        assert_history_is(monitor.history(), rows[:count])


def test_half_of_a_day_that_is_being_exported_again_is_not_taken_for_further_rows(sqlite, tmp_path, monkeypatch):
    monitor, rows = Monitor("m", database=sqlite, source={"files": tmp_path / "*.csv"}), scored(1)
    write(tmp_path / "day.csv", rows.assign(label=None).to_csv(index=False))
    monitor.evaluate()
    write(tmp_path / "again.csv", rows[:50].to_csv(index=False), age=0)
    with monkeypatch.context() as patch:
        patch.setattr(time, "sleep", lambda _: write(tmp_path / "again.csv", rows.to_csv(index=False), age=0))
        monitor.evaluate()
    monitor.evaluate()
    assert_history_is(monitor.history(), rows)


@pytest.mark.xdist_group("s3")
def test_files_are_pulled_from_s3(sqlite, s3):
    rows = scored(2, ids=True)
    s3.write("scored/day=1/part.parquet", rows.drop(columns="label").to_parquet())
    s3.write("labels/a.csv", rows[["id", "label"]].to_csv(index=False).encode())
    keys = {"source": {"files": f"{s3.uri}/scored/**/*.parquet"}, "labels": {"files": f"{s3.uri}/labels/*.csv"}}
    monitor = Monitor("m", database=sqlite, **keys)
    assert monitor.evaluate().source_errors == ()
    assert monitor.evaluate().periods == 0
    assert_history_is(monitor.history(), rows)


@pytest.mark.parametrize(
    ("kind", "lock"), [("postgresql", "LOCK TABLE t IN ACCESS EXCLUSIVE MODE"), ("mariadb", "LOCK TABLES t WRITE")]
)
@pytest.mark.parametrize("limit", ["lock", "timeout"])
def test_a_locked_table_is_a_source_error(sqlite, new_database, monkeypatch, kind, lock, limit):
    warehouse = Warehouse(new_database(kind))
    warehouse.put(scored(), "t")
    if limit == "lock":
        monkeypatch.setattr(sql_reader, "LOCK_SECONDS", 1)
    source = {"url": warehouse.url, "table": "t", "timeout": "0.5s" if limit == "timeout" else None}
    monitor = Monitor("m", database=sqlite, source=source)
    with sa.create_engine(warehouse.url, poolclass=sa.NullPool).connect() as connection:
        connection.exec_driver_sql(lock)
        (error,) = monitor.evaluate().source_errors
    assert 'the table "t"' in error
    assert Monitor("m", database=sqlite, source=source | {"timeout": None}).evaluate().source_errors == ()


def test_a_timestamp_column_of_mariadb_holds_instants(sqlite, new_database):
    url = new_database("mariadb")
    with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
        connection.exec_driver_sql("SET time_zone = '+00:00'")
        connection.exec_driver_sql("CREATE TABLE t (time TIMESTAMP, score DOUBLE)")
        connection.exec_driver_sql("INSERT INTO t VALUES ('2026-01-01 23:30', 0.5)")
    monitor = Monitor("m", database=sqlite, timezone="Asia/Tokyo", source={"url": url, "table": "t"})
    monitor.evaluate()
    assert monitor.history()["period_start"].dt.day.tolist() == [2]


def test_names_are_quoted_only_where_they_must_be(warehouse, tmp_path):
    """Oracle and Snowflake give SCORE as `score`, and know no column of that name in quotes."""
    warehouse.put(scored().rename(columns={"time": "Time"}), "t")
    statements = []

    def keep(connection, statement, *_):
        statements.append(str(statement.compile(dialect=oracle.dialect())))

    sa.event.listen(sa.Engine, "before_execute", keep)
    try:
        reader = sql_reader.SqlReader(Feed(url=warehouse.url, table="t"), "source", tmp_path)
        assert list(reader.frames(score_columns(MonitorConfig()), None))
    finally:
        sa.event.remove(sa.Engine, "before_execute", keep)
    assert statements[-1].startswith('SELECT score, label, "Time"')


def test_a_table_may_be_named_with_its_database_and_schema(sqlite, new_database):
    warehouse, rows = Warehouse(new_database("postgresql")), scored()
    warehouse.put(rows, "t")
    table = f"{sa.make_url(warehouse.url).database}.public.t"
    monitor = Monitor("m", database=sqlite, source={"url": warehouse.url, "table": table})
    assert monitor.evaluate().source_errors == ()
    assert_history_is(monitor.history(), rows)
