"""A replay is a pass for each day, so ten times the rows should add no more than their counting."""

import logging
import subprocess
import sys
import tempfile
from functools import partial

from data import chargebacks, rows, write_csv
from measure import Cost, cost_of, cost_of_process, print_header, print_row

from rocmonitor import Monitor

ROWS_A_DAY = 2000


def of_chargebacks(per_day):
    labels = {"wait": "90d", "missing": "negative", "known_at": "reported"}
    return {"segments": ["region"], "labels": labels}, *chargebacks(548, per_day, segments=5, longest=90)


def of_complete_labels(per_day):
    return {}, rows(365 * per_day, 365), None


def replaying(keys, scores, labels):
    return cost_of(partial(Monitor("m", database="sqlite://", **keys).replay, scores, labels), 1)


def counting(keys, scores, labels):
    monitor = Monitor("m", database="sqlite://", **keys)
    return cost_of(lambda: (monitor.ingest(scores), labels and monitor.add_labels(labels)), 1)


def through_the_command(per_day):
    with tempfile.TemporaryDirectory() as folder:
        write_csv(path := f"{folder}/year.csv", 365 * per_day, 365)
        return cost_of_process([sys.executable, "-m", "rocmonitor", "replay", path], 1, stderr=subprocess.DEVNULL)


def main():
    logging.getLogger("rocmonitor").setLevel(logging.ERROR)
    replaying({}, rows(10_000, 10), None)  # imports are not what is measured here
    for what, stream, goal in (
        ("a year with complete labels", of_complete_labels, 10),
        ("18 months of chargebacks with 5 segments", of_chargebacks, 60),
    ):
        small = replaying(*stream(ROWS_A_DAY))
        print_row(f"Replay {what}, {ROWS_A_DAY:,} rows a day", small, "the goal", Cost(goal, goal), at_most=1)
        large = stream(10 * ROWS_A_DAY)
        counted = counting(*large)
        both = Cost(small.cpu + counted.cpu, small.wall + counted.wall)
        print_row(
            "The same with ten times the rows", replaying(*large), "the small replay and an ingest", both, at_most=1
        )
    small, large = through_the_command(ROWS_A_DAY), through_the_command(10 * ROWS_A_DAY)
    print_row(f"`replay`, a year of {10 * ROWS_A_DAY:,} rows a day in CSV", large, "a tenth of it", small, at_most=10)


if __name__ == "__main__":
    print_header()
    main()
