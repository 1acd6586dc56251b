"""A daily AUC from a CSV."""

import sys

import pandas as pd
from sklearn.metrics import roc_auc_score

frame = pd.read_csv(sys.argv[1], parse_dates=["time"])
print({day: roc_auc_score(rows["label"], rows["score"]) for day, rows in frame.groupby(frame["time"].dt.floor("D"))})
