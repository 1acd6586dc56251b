"""A daily AUC from a CSV, with the first 30 days as the reference."""

import os
import sys

os.environ["NML_DISABLE_USAGE_LOGGING"] = "1"

import nannyml
import pandas as pd

frame = pd.read_csv(sys.argv[1], parse_dates=["time"])
is_reference = frame["time"] < frame["time"].min().floor("D") + pd.Timedelta(days=30)
calculator = nannyml.PerformanceCalculator(
    metrics=["roc_auc"],
    y_true="label",
    y_pred_proba="score",
    timestamp_column_name="time",
    problem_type="classification_binary",
    chunk_period="D",
)
print(calculator.fit(frame[is_reference]).calculate(frame[~is_reference]).to_df())
