"""100M rows on a local Spark, beside MLlib's evaluator. CPU time is that of the whole machine, so run it alone."""

import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import requests
from data import rows
from measure import Cost, print_header, print_row
from pyspark.ml.evaluation import BinaryClassificationEvaluator
from pyspark.sql import SparkSession

from rocmonitor import Monitor

FILES, ROWS_A_FILE = 25, 4_000_000


def write_rows(folder):
    """Returns their exact AUC."""
    positives, negatives = [], []
    for seed in range(FILES):
        table = rows(ROWS_A_FILE, seed=seed)
        pq.write_table(table, folder / f"{seed}.parquet")
        scores, is_positive = table["score"].to_numpy(), table["label"].to_numpy() == 1
        positives.append(scores[is_positive]), negatives.append(scores[~is_positive])
    positives, negatives = np.sort(np.concatenate(positives)), np.sort(np.concatenate(negatives))
    return (negatives.searchsorted(positives) + negatives.searchsorted(positives, "right")).mean() / 2 / len(negatives)


def machine_cpu():
    user, nice, system = map(int, Path("/proc/stat").read_text().split()[1:4])
    return (user + nice + system) / os.sysconf("SC_CLK_TCK")


def bytes_to_driver(spark):
    time.sleep(2)  # the status API lags a little
    context = spark.sparkContext
    stages = requests.get(f"{context.uiWebUrl}/api/v1/applications/{context.applicationId}/stages", timeout=30).json()
    return sum(stage["resultSize"] for stage in stages)


def measured(spark, work, exact):
    sent, cpu, wall = bytes_to_driver(spark), machine_cpu(), time.perf_counter()
    auc = work()
    cost = Cost(machine_cpu() - cpu, time.perf_counter() - wall)
    return cost, f"AUC error {abs(auc - exact):.0e}, {(bytes_to_driver(spark) - sent) / 1000:,.0f} kB to the driver"


def main():
    os.environ |= {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
    settings = {"spark.driver.memory": "12g", "spark.ui.showConsoleProgress": "false", "spark.log.level": "ERROR"}
    with tempfile.TemporaryDirectory() as folder:
        exact = write_rows(Path(folder))
        spark = SparkSession.builder.master("local[*]").config(map=settings).getOrCreate()
        frame = spark.read.parquet(folder)

        def with_ours(data):
            monitor = Monitor("m", database="sqlite://")
            monitor.ingest(data)
            return monitor.roc().auc

        with_mllib = BinaryClassificationEvaluator(rawPredictionCol="score").evaluate
        for warm_up in (with_ours, with_mllib):
            warm_up(frame.limit(100_000))
        (ours, our_facts), (theirs, their_facts) = (
            measured(spark, lambda work=work: work(frame), exact) for work in (with_ours, with_mllib)
        )
        print_row(f"Spark, 100M rows: {our_facts}", ours, f"MLlib: {their_facts}", theirs, at_least=2)
        spark.stop()


if __name__ == "__main__":
    print_header()
    main()
