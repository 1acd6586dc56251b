"""Daily drift of each feature in a Parquet file, with the first 30 days as the reference.

With further files, print for each the feature that every ranking puts first, as one line of JSON.
"""

import json
import os
import sys

os.environ["NML_DISABLE_USAGE_LOGGING"] = "1"

import nannyml
import pandas as pd

METHOD = "jensen_shannon"  # NannyML's default

frame = pd.read_parquet(sys.argv[1])
features = [name for name in frame.columns if name not in ("time", "score", "label")]
is_reference = frame["time"] < frame["time"].min().floor("D") + pd.Timedelta(days=30)
calculator = nannyml.UnivariateDriftCalculator(features, timestamp_column_name="time", chunk_period="D")
calculator.fit(frame[is_reference])
if not sys.argv[2:]:
    print(calculator.calculate(frame[~is_reference]).to_df())
for path in sys.argv[2:]:
    result = calculator.calculate(pd.read_parquet(path)).filter(period="analysis", methods=[METHOD])
    distances = result.to_df().xs("value", axis=1, level=2).droplevel(1, axis=1).mean()
    by_alerts = nannyml.AlertCountRanker().rank(result)
    print(json.dumps({"alert count": by_alerts["column_name"].iloc[0], "largest distance": distances.idxmax()}))
