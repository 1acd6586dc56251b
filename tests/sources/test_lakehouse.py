"""Delta and Iceberg tables, written by their own libraries."""

import json
import shutil
import sys
import zlib
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
from sklearn.metrics import roc_auc_score
from support import assert_history_is, run, scored
from support.inputs import read, refusal
from support.s3 import KEY, REGION, SECRET

from rocmonitor import Monitor
from rocmonitor.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore:Delete operation did not match")

ROWS = scored(4, 50, ids=True)
WRONG = ROWS.assign(label=1 - ROWS["label"])


def arrow(rows):
    times = {name: rows[name].dt.as_unit("us") for name in rows if rows[name].dtype.kind == "M"}
    return pa.Table.from_pandas(rows.assign(**times), preserve_index=False)


class Delta:
    def __init__(self, library, home, _):
        self._library, self.path = library, f"{home}/t"
        self._storage = {"allow_http": "true"} if home.startswith("s3:") else None

    def write(self, rows, mode="overwrite"):
        partitions = ["channel"] if "channel" in rows else None
        options = {"mode": mode, "partition_by": partitions, "storage_options": self._storage}
        self._library.write_deltalake(self.path, arrow(rows), **options)


class Iceberg:
    def __init__(self, library, home, catalog_folder, **properties):
        self.path = f"{home}/t"
        self.catalog = library.SqlCatalog("c", uri=f"sqlite:///{catalog_folder}/catalog.db", **properties)
        self.catalog.create_namespace("n")

    def write(self, rows, mode="overwrite"):
        table = self.catalog.create_table_if_not_exists("n.t", arrow(rows).schema, location=self.path)
        if "channel" in rows and table.spec().is_unpartitioned():
            table.update_spec().add_identity("channel").commit()
        getattr(table, mode)(arrow(rows))


@pytest.fixture
def make_table(require, tmp_path):
    def make(kind, home=None, **properties):
        name = "deltalake" if kind is Delta else "pyiceberg.catalog.sql"
        try:
            __import__(name)
        except ImportError:
            require(False, "it takes the extras `delta` and `iceberg`")
        return kind(sys.modules[name], home or str(tmp_path / "the lake"), tmp_path, **properties)

    return make


@pytest.fixture(params=[Delta, Iceberg])
def table(request, make_table):
    return make_table(request.param)


@pytest.fixture
def updated(table):
    table.write(WRONG)
    table.write(ROWS)
    return table


def test_the_commands_read_only_the_current_rows(updated, tmp_path, sqlite):
    done = run("check", updated.path, cwd=tmp_path)
    assert f"{roc_auc_score(ROWS['label'], ROWS['score']):.3f}" in done.stdout, done.stderr
    monitor = Monitor("m", database=sqlite, segments=["channel"])
    assert [monitor.ingest(updated.path).outcome for _ in range(2)] == ["added", "unchanged"]
    later = scored(1, start="2026-01-05", ids=True)
    updated.write(later, "append")
    monitor.ingest(updated.path)
    monitor.evaluate()
    rows = pd.concat([ROWS, later])
    assert_history_is(monitor.history(segment="channel=app"), rows[rows["channel"] == "app"])


def test_no_other_way_leads_to_a_tables_files(updated, sqlite, tmp_path):
    root = Path(updated.path)
    file = next(root.glob("**/channel=app/*.parquet"))
    (tmp_path / "link").symlink_to(file.parent)
    (tmp_path / "links").mkdir()
    (tmp_path / "links" / "a.parquet").symlink_to(file)
    ways = [root.parent, file.parent, file, tmp_path / "link", tmp_path / "links", *root.glob("data")]
    for way in ways:
        assert refusal(way).endswith(f"Name the table itself, with no pattern: {root}")
    for way in [*ways, root / "*", root / "**" / "*.parquet", root.parent / "**" / "*.parquet"]:
        for key in ("source", "labels"):
            monitor = Monitor("m", database=sqlite, **{"source": None, key: {"files": way}})
            assert monitor.evaluate().source_errors[-1].endswith(f"with no pattern: {root}")
    assert monitor.history().empty


def test_files_beside_a_table_are_read(updated, sqlite):
    home = Path(updated.path).parent
    (home / "metadata").mkdir()
    ROWS.to_csv(home / "a.csv", index=False)
    monitor = Monitor("m", database=sqlite, source={"files": home / "**" / "*.csv"})
    monitor.evaluate()
    assert_history_is(monitor.history(), ROWS)


@pytest.mark.parametrize("log", [".hoodie", "_spark_metadata"])
def test_tables_that_only_spark_reads_are_refused(tmp_path, log):
    (tmp_path / "t" / log).mkdir(parents=True)
    ROWS.to_parquet(tmp_path / "t" / "a.parquet")
    for way in (tmp_path, tmp_path / "t", tmp_path / "t" / "a.parquet"):
        assert "Read it with Spark" in refusal(way)


@pytest.mark.parametrize("time", ["naive", "zoned", "date", "text"])
def test_a_table_is_followed_with_a_batch_for_each_period(table, sqlite, time):
    def stored(rows):
        times = rows["time"].dt
        spelled = {"zoned": times.tz_localize("UTC"), "date": times.date, "text": times.strftime("%F %T")}
        return rows.assign(time=spelled.get(time, rows["time"])).rename(columns={"time": "Scored At"})

    monitor = Monitor("m", database=sqlite, time="scored at", source={"files": table.path, "lookback": "1d"})
    table.write(stored(WRONG[:150]))
    assert monitor.evaluate().source_errors == ()
    assert monitor.evaluate().periods == 0
    table.write(stored(ROWS))
    assert monitor.evaluate().source_errors == ()
    assert_history_is(monitor.history(), pd.concat([WRONG[:50], ROWS[50:]]))
    assert len(monitor.batches()) == 4


def test_a_table_that_is_being_made_again_is_not_taken_for_files(make_table, sqlite):
    table = make_table(Delta)
    table.write(WRONG.drop(columns="id"))
    table.write(ROWS.drop(columns="id"))
    monitor = Monitor("m", database=sqlite, source={"files": table.path})
    monitor.evaluate()
    shutil.rmtree(f"{table.path}/_delta_log")
    assert "no longer a Delta or Iceberg table" in monitor.evaluate().source_errors[0]
    assert_history_is(monitor.history(), ROWS)


def test_rows_that_were_read_from_a_tables_files_are_not_counted_again(updated, sqlite):
    monitor = Monitor("m", database=sqlite, source={"files": updated.path})
    monitor.ingest(WRONG.drop(columns="id"), batch=f"{updated.path}/part-0.parquet")
    assert 'source.on_change = "replace"' in monitor.evaluate().source_errors[0]
    monitor = Monitor("m", database=sqlite, source={"files": updated.path, "on_change": "replace"})
    assert monitor.evaluate().source_errors == ()
    assert_history_is(monitor.history(), ROWS)


@pytest.mark.parametrize("is_pulled", [False, True])
def test_labels_come_from_a_table_and_only_their_dates_order_them(table, sqlite, is_pulled):
    def take(**keys):
        monitor = Monitor("m", database=sqlite, labels={"files": table.path if is_pulled else None, **keys})
        monitor.ingest(ROWS.drop(columns="label"))
        if not is_pulled:
            monitor.add_labels(table.path)
        if errors := monitor.evaluate().source_errors:
            raise InputError(errors[0])
        return monitor.history()

    for rows, day in ((WRONG, "2026-01-11"), (ROWS, "2026-01-12"), (WRONG, "2026-01-10")):
        table.write(rows[["id", "label"]].assign(decided=pd.Timestamp(day)), "append")
    with pytest.raises(InputError, match="same id and different labels"):
        take()
    assert_history_is(take(known_at="decided"), ROWS)


def test_rows_that_a_deletion_vector_hides_are_not_counted(make_table):
    """Databricks deletes so by default. `deltalake` cannot write one, so this follows Delta's PROTOCOL.md."""
    path = make_table(Delta).path
    make_table(Iceberg)  # whose library brings pyroaring
    import deltalake
    from pyroaring import BitMap64

    deltalake.write_deltalake(path, arrow(ROWS), configuration={"delta.enableDeletionVectors": "true"})
    log = Path(path, "_delta_log")
    actions = map(json.loads, (log / f"{0:020}.json").read_text().splitlines())
    (file,) = [action["add"] for action in actions if "add" in action]
    bitmap = (1681511377).to_bytes(4, "little") + BitMap64(range(0, 200, 2)).serialize()
    stored = b"\1" + len(bitmap).to_bytes(4) + bitmap + zlib.crc32(bitmap).to_bytes(4)
    (vector_file := Path(path, "vector.bin")).write_bytes(stored)
    vector = {"storageType": "p", "pathOrInlineDv": vector_file.as_uri(), "offset": 1, "sizeInBytes": len(bitmap)}
    removal = {"remove": {"path": file["path"], "dataChange": True}}
    addition = {"add": file | {"deletionVector": vector | {"cardinality": 100}}}
    (log / f"{1:020}.json").write_text(f"{json.dumps(removal)}\n{json.dumps(addition)}\n")
    assert read(path)["score"] == ROWS["score"][1::2].tolist()


def test_a_scan_that_the_caller_made_is_a_frame(make_table):
    (table := make_table(Delta)).write(ROWS)
    scan = sys.modules["deltalake"].DeltaTable(table.path).scan()
    assert sorted(read(scan)["score"]) == sorted(ROWS["score"])


def test_an_iceberg_folder_with_two_histories_is_refused_and_its_metadata_file_is_read(make_table):
    table = make_table(Iceberg)
    for _ in range(3):
        table.write(WRONG)
    table.catalog.drop_table("n.t")
    table.write(ROWS[:10])
    assert "which version is current" in refusal(table.path)
    assert len(read(table.catalog.load_table("n.t").metadata_location.removeprefix("file://"))["score"]) == 10


def test_a_table_that_lacks_a_file_or_a_column_is_refused(updated):
    assert 'Did you mean "score"' in refusal(updated.path, score="scor")
    for file in Path(updated.path).glob("**/channel=app/*.parquet"):
        file.unlink()
    assert "table cannot be read" in refusal(updated.path)


def test_a_missing_extra_is_a_source_error_that_names_it(updated, sqlite, monkeypatch):
    for name in ("deltalake", "pyiceberg.expressions"):
        monkeypatch.setitem(sys.modules, name, None)
    (error,) = Monitor("m", database=sqlite, source={"files": updated.path}).evaluate().source_errors
    assert f".[{type(updated).__name__.lower()}]" in error


@pytest.mark.xdist_group("s3")
@pytest.mark.parametrize("kind", [Delta, Iceberg])
def test_a_table_in_s3(make_table, s3, s3_endpoint, sqlite, kind):
    access = {"s3.endpoint": s3_endpoint, "s3.region": REGION, "s3.access-key-id": KEY, "s3.secret-access-key": SECRET}
    table = make_table(kind, f"{s3.uri}/lake", **(access if kind is Iceberg else {}))
    table.write(WRONG)
    table.write(ROWS)
    monitor = Monitor("m", database=sqlite, source={"files": table.path})
    assert monitor.evaluate().source_errors == ()
    assert_history_is(monitor.history(), ROWS)
    for way in (s3.uri, f"{s3.uri}/lake", f"{table.path}/{'data/' if kind is Iceberg else ''}channel=app"):
        assert refusal(way).endswith(f"with no pattern: {table.path}")
