"""A daily AUC from a Delta or Iceberg table, through the table's own library."""

import sys
from pathlib import Path

from sklearn.metrics import roc_auc_score


def read(table):
    if Path(table, "_delta_log").is_dir():
        from deltalake import DeltaTable

        return DeltaTable(table).to_pandas(engine="datafusion")
    from pyiceberg.table import StaticTable

    return StaticTable.from_metadata(str(max(Path(table).glob("metadata/*.metadata.json")))).scan().to_pandas()


def daily_aucs(table):
    frame = read(table)
    days = frame.groupby(frame["time"].dt.floor("D"))
    return {day: roc_auc_score(rows["label"], rows["score"]) for day, rows in days}


if __name__ == "__main__":
    print(daily_aucs(sys.argv[1]))
