"""How often `explain` puts a broken feature first, and what features cost, both beside NannyML.

python benchmarks/causes.py [--seed N] [--worlds N] [--streams FOLDER] [--only PART]

The part "streams" needs a folder of real streams with their `plant.py`, and is left out where there is none.
"""

import argparse
import json
import logging
import runpy
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from drills import FAULTS, FEATURES, START, USED, StreamModel, World
from measure import cost_of_process, print_header, print_row, stored_bytes
from rules_alone import table

from rocmonitor import Monitor

HERE = Path(__file__).resolve().parent
NANNYML = [HERE.parent / ".venv-nannyml" / "bin" / "python", HERE / "peers" / "with_nannyml_drift.py"]
LEARNING, BROKEN_DAYS = 30, 3
RANKINGS = ("explain", "alert count", "largest distance")
STREAMS = HERE.parents[1] / "shared" / "streams"
STREAM_DAYS, PART = (
    14,
    0.3,
)  # how long a break lasts in a real stream, and the share of the rows that a partial one takes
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
    broken = [drill for drill in drills if drill[0] in FAULTS and NANNYML[0].exists()]
    if not broken:
        return [drill[:3] for drill in drills]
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
    columns = len(header) if NANNYML[0].exists() else 3
    table("The broken feature comes first", header[:columns], [row[:columns] for row in rows])
    header = ["fault", "drills", "flags fell to a sixth or tripled", "of those, fired", "fired", "a feature was blamed"]
    keys = ("drills", "large", "caught", "fires", "blames")
    table("Within three days", header, [[row, *(counts[row][key] for key in keys)] for row in (*FAULTS, "cap", "none")])


def names_a_feature(message, features):
    return any(f"{lead}: {name}," in message for lead in ("Likely cause", "Also") for name in features)


def falls_in(plant, name):
    """Plant falls that only the labels show. Yield what each one's message and `explain` make of it."""
    rows, keys = plant["load"](name)
    for onset, _, planted in plant["falls"](rows):
        monitor = Monitor(name, database="sqlite://", **keys)
        monitor.ingest(plant["around"](rows, onset, 60).assign(score=planted["score"]))
        monitor.evaluate(onset + 60 * plant["DAY"])
        alerts = monitor.alerts().query("rule == 'auc_drop'")
        messages = alerts["message"][alerts["started_at"] >= onset.tz_localize("UTC")]
        likely = monitor.explain(since=onset).query("is_likely")
        yield {
            "falls": 1,
            "caught": len(messages) > 0,
            "message": any(names_a_feature(message, keys["features"]) for message in messages),
            "explain": len(messages) > 0 and (likely["kind"] == "feature").any(),
            "missed": len(messages) == 0 and (likely["kind"] == "feature").any(),
        }


def breaks_in(plant, name, rng):
    """Fit a model on a stream's first rows, and break its inputs in later ones. Yield each fault and what was found."""
    rows, keys = plant["load"](name)
    is_early = rows["time"] < rows["time"].quantile(0.2)
    model, rows = StreamModel(rows[is_early], keys["features"], rng), rows[~is_early]
    for onset in plant["onsets"](rows)[::2]:
        seen = plant["around"](rows, onset, STREAM_DAYS)
        sound, later = model.scored(seen[seen["time"] < onset]), seen[seen["time"] >= onset]
        monitor = Monitor(name, database="sqlite://", **keys)
        monitor.ingest(sound)
        for fault, share in product(("null", "stuck", "units or code"), (1, PART)):
            feature = rng.choice(model.used)
            fault, broken = model.broken(later, feature, fault, share)
            monitor.ingest(model.scored(broken), "drill", replace=True)
            monitor.evaluate(onset + STREAM_DAYS * plant["DAY"])
            causes = monitor.explain(since=onset).query("kind == 'feature'")
            alerts = monitor.alerts().query("state == 'firing' and rule in ('auc_drop', 'flag_rate', 'score_shift')")
            alerts = alerts[alerts["started_at"] >= onset.tz_localize("UTC")]
            is_first = len(causes) > 0 and causes["name"].iloc[0] == feature
            began = causes["figures"].iloc[0]["began"] if is_first else None
            found = {
                "breaks": 1,
                "first": is_first,
                "likely": is_first and causes["is_likely"].iloc[0],
                "dated": began is not None and abs(pd.Timestamp(began) - onset) <= plant["DAY"],
                "fired": len(alerts) > 0,
                "mend": alerts["message"].str.contains(f"mend the feature {feature},").any(),
            }
            yield f"{fault}, in {share:.0%} of rows", share, found


def unplanted_in(plant, name):
    """Count the incidents of a stream as it is, and those in which a feature is said to have broken."""
    rows, keys = plant["load"](name)
    monitor = Monitor(name, database="sqlite://", **keys)
    monitor.ingest(rows)
    monitor.evaluate(rows["time"].max() + 2 * plant["DAY"])
    messages = monitor.alerts()["message"]
    return {"incidents": len(messages), "mend": messages.str.contains("mend the feature").sum()}


def report_streams(folder, seed):
    plant, rng = runpy.run_path(str(folder / "plant.py")), np.random.default_rng(seed)
    falls, breaks = defaultdict(Counter), defaultdict(Counter)
    for name in plant["DAILY"]:
        for found, row in product([*falls_in(plant, name), unplanted_in(plant, name)], (name, "all")):
            falls[row].update({key: int(value) for key, value in found.items()})
        for fault, share, found in breaks_in(plant, name, rng):
            for row in (fault, f"total, in {share:.0%} of rows"):
                breaks[row].update({key: int(value) for key, value in found.items()})
    names = [*plant["DAILY"], "all"]
    columns = {"falls": "falls", "caught": "caught", "message": "a message blames a feature"}
    columns |= {"explain": "`explain` does", "missed": "not caught, and `explain` names one for the scores' move"}
    _counts_table("Falls in the labels alone", falls, names, columns)
    columns = {"incidents": "incidents", "mend": "ask to mend a feature"}
    _counts_table("The streams as they are", falls, names, columns)
    columns = {"breaks": "breaks", "first": "first of the features", "likely": "and likely", "dated": "dated to a day"}
    columns |= {"fired": "an incident opened", "mend": "an alert asks to mend it"}
    _counts_table(f"A feature breaks for {STREAM_DAYS} days", breaks, sorted(breaks), columns)


def _counts_table(title, counts, rows, columns):
    table(title, ["", *columns.values()], [[row, *(counts[row][key] for key in columns)] for row in rows])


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
    parser.add_argument("--streams", type=Path, default=STREAMS)
    parser.add_argument("--only", choices=["drills", "streams", "speed"])
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    if arguments.only in (None, "drills"):
        report_drills(arguments.seed, arguments.worlds)
    if arguments.only in (None, "streams") and arguments.streams.is_dir():
        report_streams(arguments.streams, arguments.seed)
    if arguments.only in (None, "speed"):
        print()
        print_header()
        main()
