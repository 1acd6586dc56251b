"""How often `explain` puts a broken feature first, and what features cost, both beside NannyML.

python benchmarks/causes.py [--seed N] [--worlds N]
"""

import argparse
import json
import logging
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from drills import FAULTS, FEATURES, START, USED, World
from flag_rate import table
from measure import cost_of_process, print_header, print_row, stored_bytes

from rocmonitor import Monitor

HERE = Path(__file__).resolve().parent
NANNYML = [HERE.parent / ".venv-nannyml" / "bin" / "python", HERE / "peers" / "with_nannyml_drift.py"]
LEARNING, BROKEN_DAYS = 30, 3
RANKINGS = ("explain", "alert count", "largest distance")
OURS = """
import pathlib, sys, pyarrow.parquet, rocmonitor
for stored in pathlib.Path(sys.argv[2]).parent.glob("m.db*"):
    stored.unlink()
features = [name for name in pyarrow.parquet.read_schema(sys.argv[1]).names if name not in ("time", "score")]
monitor = rocmonitor.Monitor("m", database=f"sqlite:///{sys.argv[2]}", features=features)
monitor.ingest(sys.argv[1])
monitor.evaluate()
print(monitor.explain(since="2026-02-04"))
"""


def drills_in(world, folder):
    """Break each used feature in each way, beside harmless drift. Yield the fault, the feature and what was found."""
    monitor = Monitor("m", database="sqlite://", features=FEATURES, threshold=world.threshold)
    reference, drills = world.days(0, LEARNING), []
    monitor.ingest(reference)
    reference.to_parquet(folder / "reference.parquet")
    for number, (fault, feature) in enumerate(product((*FAULTS, "cap", "none"), USED)):
        rows = world.days(LEARNING, BROKEN_DAYS, drift=world.harmless_drift(feature), fault=fault, feature=feature)
        monitor.ingest(rows, "drill", replace=True)
        monitor.evaluate(str(START + LEARNING + BROKEN_DAYS))
        causes, alerts = monitor.explain(since=str(START + LEARNING)), monitor.alerts()
        found = {
            "explain": causes["name"].iloc[0] if len(causes) else None,
            "blames": causes["is_likely"].any(),
            "factor": (rows["score"] >= world.threshold).mean() / (reference["score"] >= world.threshold).mean(),
            "fires": ((alerts["rule"] == "flag_rate") & (alerts["state"] == "firing")).any(),
        }
        drills.append((fault, feature, found, folder / f"{number}.parquet"))
        rows.to_parquet(drills[-1][-1])
    broken = [drill for drill in drills if drill[0] in FAULTS]
    paths = [folder / "reference.parquet", *(path for *_, path in broken)]
    lines = subprocess.run([*NANNYML, *paths], check=True, capture_output=True, text=True).stdout.splitlines()
    for (_, _, found, _), line in zip(broken, lines, strict=True):
        found |= json.loads(line)
    return [drill[:3] for drill in drills]


def report_drills(seed, worlds):
    counts = defaultdict(Counter)
    for number in range(worlds):
        with tempfile.TemporaryDirectory() as folder:
            drills = drills_in(World(seed + number, ("trees", "linear")[number % 2]), Path(folder))
        for fault, feature, found in drills:
            is_large = not 1 / 6 < found["factor"] < 3
            outcome = {name: found.get(name) == feature for name in RANKINGS} | {"drills": 1, "large": is_large}
            outcome |= {"caught": is_large and found["fires"], "blames": found["blames"], "fires": found["fires"]}
            for row in (fault, "all") if fault in FAULTS else (fault,):
                counts[row].update({key: int(value) for key, value in outcome.items()})
    header = ["fault", "drills", "`explain`", "NannyML, alert count", "NannyML, largest distance"]
    rows = [[row, *(counts[row][key] for key in ("drills", *RANKINGS))] for row in (*FAULTS, "all")]
    table("The broken feature comes first", header, rows)
    header = ["fault", "drills", "flags fell to a sixth or tripled", "of those, fired", "fired", "a feature was blamed"]
    keys = ("drills", "large", "caught", "fires", "blames")
    table("Within three days", header, [[row, *(counts[row][key] for key in keys)] for row in (*FAULTS, "cap", "none")])


def main():
    """The speed of 1M rows with 30 features, over 60 days."""
    rng, count = np.random.default_rng(0), 1_000_000
    columns = {f"n{number}": rng.normal(size=count) for number in range(13)}
    columns |= {f"a{number}": rng.lognormal(3, 1, count).round(2) for number in range(12)}
    columns |= {f"c{number}": rng.choice([f"value {at}" for at in range(5 * number + 3)], count) for number in range(5)}
    times = START + np.sort(rng.integers(60 * 86_400, size=count)).astype("m8[s]")
    with tempfile.TemporaryDirectory() as folder:
        path, database = Path(folder, "rows.parquet"), Path(folder, "m.db")
        pd.DataFrame(columns).assign(time=times, score=rng.beta(1, 20, count)).to_parquet(path)
        ours = cost_of_process([sys.executable, "-c", OURS, path, database])
        theirs = cost_of_process([*NANNYML, path])
        kilobytes = stored_bytes(database) / 60_000
    work = f"1M rows, 30 features: ingest, evaluate and explain ({kilobytes:.0f} kB a day, scores included)"
    print_row(work, ours, "NannyML, univariate drift", theirs, at_least=5)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--worlds", type=int, default=4, help="trained models: trees and linear ones in turn")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    report_drills(arguments.seed, arguments.worlds)
    print()
    print_header()
    main()
