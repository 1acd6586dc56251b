"""A daily AUC from a CSV, one report a day."""

import os
import sys

os.environ["DO_NOT_TRACK"] = "1"

import pandas as pd
from evidently import BinaryClassification, DataDefinition, Dataset, Report
from evidently.metrics import RocAuc

frame = pd.read_csv(sys.argv[1], parse_dates=["time"])
definition = DataDefinition(classification=[BinaryClassification(target="label", prediction_probas="score")])
for day, rows in frame.groupby(frame["time"].dt.floor("D")):
    print(day, Report([RocAuc()]).run(Dataset.from_pandas(rows, data_definition=definition)).dict())
