"""Whole processes, start-up included, beside the scripts in `peers/`."""

import subprocess
import sys
import tempfile
from pathlib import Path

from data import write_csv
from measure import Cost, cost_of_process, print_header, print_row

HERE = Path(__file__).parent
ROCMONITOR = [Path(sys.executable).with_name("rocmonitor")]
DAYS = 100


def peer(name):
    """NannyML and Evidently each need an environment of their own, which `make bench` builds."""
    own = HERE.parent / f".venv-{name}" / "bin" / "python"
    return [own if name in ("nannyml", "evidently") else sys.executable, HERE / "peers" / f"with_{name}.py"]


def check(folder):
    races = {
        10_000_000: {"duckdb": ("a DuckDB rank query", 2.5)},
        1_000_000: {
            "sklearn": ("pandas with scikit-learn", 2),
            "nannyml": ("NannyML", 4),
            "evidently": ("Evidently", 10),
            "duckdb": ("a DuckDB rank query", None),
        },
    }
    for count, peers in races.items():
        file = folder / f"{count}.csv"
        write_csv(str(file), count, DAYS)
        ours = cost_of_process([*ROCMONITOR, "check", file])
        for name, (title, target) in peers.items():
            theirs = cost_of_process([*peer(name), file], repeat=2)
            print_row(f"`check`, {count // 10**6}M-row CSV to {DAYS} days", ours, title, theirs, at_least=target)


def stored(folder):
    quiet = {"cwd": folder, "stderr": subprocess.DEVNULL}
    steps = [
        cost_of_process([*ROCMONITOR, *words], 1, **quiet)
        for words in (["ingest", "m", "1000000.csv"], ["evaluate", "m"])
    ]
    theirs = cost_of_process([*peer("nannyml"), folder / "1000000.csv"], 1)
    both = Cost(sum(step.cpu for step in steps), sum(step.wall for step in steps))
    work = f"`ingest` and `evaluate`, 1M-row CSV, {DAYS} days, three windows"
    print_row(work, both, "NannyML, one window", theirs, at_least=2)
    pandas = cost_of_process([sys.executable, "-c", "import pandas"], 7)
    print_row("`--help`", cost_of_process([*ROCMONITOR, "--help"], 7), "importing pandas", pandas, at_most=0.5)
    history = cost_of_process([*ROCMONITOR, "history", "m"], 7, **quiet)
    print_row(f"`history`, {DAYS} days", history, "importing pandas", pandas, at_most=1.5)


def memory(folder):
    for words in (["check", "-"], ["ingest", "piped", "-"]):
        costs = []
        for count in (100_000_000, 10_000_000):
            writing = [sys.executable, HERE / "data.py", str(count), str(DAYS)]
            with subprocess.Popen(writing, stdout=subprocess.PIPE) as writer:
                options = {"stdin": writer.stdout, "stderr": subprocess.DEVNULL, "cwd": folder}
                costs.append(cost_of_process([*ROCMONITOR, *words], 1, **options))
        large, small = costs
        work = f"`{words[0]}`, 100M rows piped, peak {large.peak_mb:.0f} MB"
        print_row(work, large, f"10M rows, peak {small.peak_mb:.0f} MB", small, at_most=10)


def late_label_memory(folder):
    writing = "import sys, data; data.write_with_late_labels(sys.argv[1], int(sys.argv[2]))"
    costs = {}
    for count in (5_000_000, 500_000):
        subprocess.run([sys.executable, "-c", writing, folder, str(count)], cwd=HERE, check=True)
        name = f"late-{count}"
        for words in (["ingest", name, "scores.parquet"], ["labels", name, "labels.parquet"], ["evaluate", name]):
            costs[count, words[0]] = cost_of_process([*ROCMONITOR, *words], 1, cwd=folder, stderr=subprocess.DEVNULL)
    for command in ("labels", "evaluate"):
        large, small = costs[5_000_000, command], costs[500_000, command]
        work = f"`{command}`, 5M late labels, peak {large.peak_mb:.0f} MB"
        print_row(work, large, f"500,000, peak {small.peak_mb:.0f} MB", small, at_most=10)


def main():
    with tempfile.TemporaryDirectory() as name:
        # Memory comes first, as a child's peak counts this process's at the fork.
        for part in (memory, late_label_memory, check, stored):
            part(Path(name))


if __name__ == "__main__":
    print_header()
    main()
