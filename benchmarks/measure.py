"""What the benchmarks share: timing in CPU and wall seconds, and one table of ratios."""

import os
import sqlite3
import subprocess
import time
from contextlib import closing
from dataclasses import dataclass


@dataclass(frozen=True)
class Cost:
    cpu: float
    wall: float
    peak_mb: float = 0.0


def cost_of(work, repeat=5, loops=1):
    """The cheapest of `repeat` tries, for one call of `work`."""
    tries = []
    for _ in range(repeat):
        cpu, wall = time.process_time(), time.perf_counter()
        for _ in range(loops):
            work()
        tries.append(Cost((time.process_time() - cpu) / loops, (time.perf_counter() - wall) / loops))
    return min(tries, key=lambda cost: cost.cpu)


def cost_of_process(command, repeat=3, **popen):
    """The same for a whole process, start-up included."""
    tries = []
    for _ in range(repeat):
        wall = time.perf_counter()
        process = subprocess.Popen([str(word) for word in command], stdout=subprocess.DEVNULL, **popen)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise SystemExit(f"{command} failed")
        tries.append(Cost(usage.ru_utime + usage.ru_stime, time.perf_counter() - wall, usage.ru_maxrss / 1024))
    return min(tries, key=lambda cost: cost.cpu)


def stored_bytes(sqlite_file):
    with closing(sqlite3.connect(sqlite_file)) as database:
        return database.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").fetchone()[0]


def seconds(value):
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if value >= size:
            return f"{value / size:.3g} {unit}"
    return f"{value * 1e9:.3g} ns"


def print_header():
    print("| Work | Ours, CPU (wall) | Beside | Theirs, CPU (wall) | CPU ratio | Target |\n|---|---|---|---|---|---|")


def print_row(work, ours, beside, theirs, *, at_least=None, at_most=None):
    """With `at_most` the ratio is our cost over theirs. Otherwise it is how many times faster we are."""
    if at_most is None:
        ratio = theirs.cpu / ours.cpu
        shown, target = f"{ratio:.1f}× as fast", at_least and f"{at_least}×: {'met' if ratio >= at_least else 'MISSED'}"
    else:
        ratio = ours.cpu / theirs.cpu
        shown, target = f"{ratio:.2f}× the cost", f"{at_most}×: {'met' if ratio <= at_most else 'MISSED'}"
    times = [f"{seconds(cost.cpu)} ({seconds(cost.wall)})" for cost in (ours, theirs)]
    print(f"| {work} | {times[0]} | {beside} | {times[1]} | {shown} | {target or ''} |", flush=True)
