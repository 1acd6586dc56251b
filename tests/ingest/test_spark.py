import importlib.util
import os
import shutil
import sys

import pandas as pd
import pytest
from support import COUNTS, assert_history_is, scored
from support.features import stored_values, values_in
from support.versions import KEYS, versioned_rows

from rocmonitor import Monitor, RocMonitorError

pytestmark = [pytest.mark.xdist_group("spark"), pytest.mark.filterwarnings("ignore:PySpark does not yet fully support")]


@pytest.fixture(scope="module")
def spark(require, tmp_path_factory):
    require(importlib.util.find_spec("pyspark") and shutil.which("java"), "it takes Java and the extra `spark`")
    from pyspark.sql import SparkSession

    os.environ |= {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
    settings = {
        "spark.ui.enabled": "false",
        "spark.sql.session.timeZone": "America/Los_Angeles",
        "spark.sql.shuffle.partitions": "3",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
    }
    session = SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()
    yield session
    session.stop()


def saved(rows, path):
    path.parent.mkdir(exist_ok=True)
    rows.assign(time=rows["time"].dt.tz_localize("UTC").dt.as_unit("us")).to_parquet(path, index=False)
    return str(path)


def test_spark_counts_as_one_process_does(spark, sqlite, tmp_path):
    rows = scored(3, 20_000).rename(columns={"score": "Model.Score"}).assign(weight=lambda rows: rows.index % 3 + 1)
    rows.loc[::50, "label"] = None
    keys = {"score": "model.score", "weight": "weight", "segments": ["channel"], "timezone": "Asia/Tokyo"}
    alone, spread = (
        Monitor(name, database=sqlite, features=["weight", "channel"], **keys) for name in ("alone", "spread")
    )
    alone.ingest(saved(rows, tmp_path / "a.parquet"))
    frame = spark.read.parquet(str(tmp_path / "a.parquet")).repartition(6, "channel")
    assert 0 in frame.rdd.glom().map(len).collect()
    assert spread.ingest(frame).row_count == len(rows)
    assert spread.ingest(tmp_path / "a.parquet").outcome == "unchanged"
    for feature in ("weight", "channel"):
        assert stored_values(spread, feature) == values_in(rows, feature)
    alone.evaluate(), spread.evaluate()
    for segment in ("all", "channel=app"):
        expected, found = alone.history(segment=segment), spread.history(segment=segment)
        pd.testing.assert_frame_equal(found[COUNTS], expected[COUNTS])
        assert expected["auc"].between(found["auc_bound_low"], found["auc_bound_high"]).all()


def test_repeated_rows_count_once_and_late_labels_replace_the_batch(spark, sqlite, tmp_path):
    rows, monitor = scored(ids=True), Monitor("m", database=sqlite)
    frame = spark.read.parquet(saved(rows, tmp_path / "a.parquet"))
    scores = frame.drop("label")
    monitor.ingest(scores.union(scores.limit(50)), "day")
    monitor.evaluate()
    assert monitor.history()["unlabelled"].tolist() == [100] * 3
    monitor.ingest(scores.join(frame.select("id", "label"), "id", "left"), "day", replace=True)
    monitor.evaluate()
    assert_history_is(monitor.history(), rows)


def test_versions_are_counted_apart_and_held_to_their_limit(spark, sqlite, tmp_path):
    rows = versioned_rows(2, lambda day: {1: 0.6, 2: 0.4})
    alone, spread = (Monitor(name, database=sqlite, **KEYS) for name in ("alone", "spread"))
    alone.ingest(rows)
    rows["time"] = rows["time"].dt.tz_localize(None)
    frame = spark.read.parquet(saved(rows, tmp_path / "a.parquet")).repartition(3)
    spread.ingest(frame)
    assert [spread.counters(version=name) for name in ("v1", "v2")] == [
        alone.counters(version=name) for name in ("v1", "v2")
    ]
    with pytest.raises(RocMonitorError, match="over 50 versions"):
        spread.ingest(spark.range(90, numPartitions=3).selectExpr("0.5 AS score", "id AS model", "1 AS used"))


def test_a_bad_row_refuses_the_batch_in_our_words(spark, sqlite):
    monitor, frame = Monitor("m", database=sqlite), spark.range(100, numPartitions=3)
    with pytest.raises(RocMonitorError, match=r'partition 2, row \d+: label "7".*Nothing was stored'):
        monitor.ingest(frame.selectExpr("id / 100 AS score", "IF(id = 90, 7, id % 2) AS label"))
    with pytest.raises(RocMonitorError, match='Did you mean "scores"'):
        monitor.ingest(frame.selectExpr("id AS scores"))
    assert monitor.ingest(frame.selectExpr("id AS score").limit(0)).outcome == "empty"
    assert monitor.batches().empty


def test_paths_reach_into_vectors_and_records(spark, sqlite, tmp_path):
    from pyspark.ml.linalg import Vectors

    vectors = [Vectors.sparse(2, {0: 1.0}), *(Vectors.dense(1 - score, score) for score in (0.2, 0.8, 0.9))]
    rows = [(vector, (number, number % 2)) for number, vector in enumerate(vectors)]
    frame = spark.createDataFrame(rows, ["probability", "request"])
    frame.write.parquet(str(tmp_path / "scored"))
    for name, data in (("frame", frame), ("folder", tmp_path / "scored")):
        monitor = Monitor(name, database=sqlite, score="probability[1]", id="request._1", label="request._2")
        monitor.ingest(data)
        monitor.evaluate()
        assert monitor.roc().auc == 0.75
    with pytest.raises(RocMonitorError, match=r'such as "probability\[1\]"'):
        Monitor("whole", database=sqlite, score="probability").ingest(frame)


def test_a_micro_batch_replayed_after_a_restart_counts_once(spark, sqlite, tmp_path):
    from pyspark.errors import StreamingQueryException

    rows, monitor = scored(3), Monitor("m", database=sqlite)
    schema = spark.read.parquet(saved(rows[:130], tmp_path / "in" / "0.parquet")).schema
    numbers = []

    def store_then_crash_once(frame, number):
        monitor.sink()(frame, number)
        numbers.append(number)
        assert len(numbers) > 1

    def run_stream():
        stream = spark.readStream.schema(schema).parquet(str(tmp_path / "in")).writeStream
        stream = stream.foreachBatch(store_then_crash_once).option("checkpointLocation", str(tmp_path / "checkpoint"))
        stream.trigger(availableNow=True).start().awaitTermination()

    with pytest.raises(StreamingQueryException):
        run_stream()
    saved(rows[130:], tmp_path / "in" / "1.parquet")
    run_stream()
    monitor.evaluate()
    assert numbers == [0, 0, 1]
    assert_history_is(monitor.history(), rows)
