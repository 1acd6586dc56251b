"""What the alerts make of real streams, with nothing planted and with planted faults, beside their rivals.

    python benchmarks/streams.py [--streams FOLDER] [--only messages|late|planted] [--read] [NAME ...]

The folder holds the streams, `plant.py`, which defines the faults, and `prototype.py`, which has two plain detectors.
"""

import argparse
import importlib
import sys
from contextlib import ExitStack
from itertools import product
from pathlib import Path
from statistics import median
from unittest.mock import patch

import numpy as np
import pandas as pd
from rivals import SIGMAS, USUAL_RULE, equal_bars, rival_starts, rival_statistics
from rules_alone import RulesAlone, table

from rocmonitor import Monitor
from rocmonitor.alerts import blind_checks, contrast, model_checks, transitions
from rocmonitor.config import ALL, MonitorConfig
from rocmonitor.evaluation.file_check import check

YEAR = 365
FALLS_THAT_HAPPENED = {"hotel": ("2016-12-01", "2017-02-15"), "complaints": ("2019-01-01", "2019-07-01")}
PAUSES = {"falls": 45, "breaks": 14}  # days without an alarm, after which a prototype's next one is a new incident
# The constants that were chosen on these streams, the values that were tried, and the incidents a year allowed.
TUNED = {
    "falls": ({"BAR": (4.0, 4.1, 4.2), "OVERLAP": (1.1, 1.25)}, 0.5),
    "breaks": ({"STEP": (1.5, 2.0), "DRIFT": (2.0, 2.5, 3.0), "OF_THE_RANGE": (0.2, 0.3, 0.4, 0.5)}, 1.0),
}
TUNED_MODULES = (contrast, transitions, blind_checks, model_checks)
RULE_OF = {"falls": "auc_drop", "breaks": "flag_rate"}


def alone(rows, **keys):
    config = MonitorConfig(**keys)
    accounts = check(rows, config, config.calendar.now()).periods[ALL]
    return RulesAlone({period: {ALL: account.stored} for period, account in accounts.items()}, config)


def period_of(day):
    calendar = MonitorConfig().calendar
    return calendar.period_of(calendar.moment(day.to_pydatetime()))


def years_of(rows):
    return (rows.time.max() - rows.time.min()).days / 365.25


class Stream:
    """One daily stream's cases. A planted one is its onset, its monitor and whether the prototype caught it."""

    def __init__(self, name, folder):
        plant, prototype = map(importlib.import_module, ("plant", "prototype"))
        self.name, rows = name, plant.load(name, folder)[0][["time", "score", "label"]]
        self.years, top = years_of(rows), plant.top_threshold(rows)
        self.whole = {"falls": alone(rows), "breaks": alone(rows[["time", "score"]], threshold=top)}
        alarms = {"falls": prototype.ranking_fell(rows), "breaks": prototype.flags_moved(rows, top)}
        self.prototype_unplanted = {kind: len(prototype.openings(alarms[kind], PAUSES[kind])) for kind in PAUSES}

        def case(kind, onset, monitor, alarms):
            return period_of(onset), monitor, bool((prototype.openings(alarms, PAUSES[kind]) >= onset).any())

        self.planted = {"falls": [], "breaks": [], "breaks that come again": []}
        for onset, _, seen in plant.falls(rows):
            self.planted["falls"].append(case("falls", onset, alone(seen), prototype.ranking_fell(seen)))
        for onset, at, seen in plant.breaks(rows):
            for kind, broken in (("breaks", seen), ("breaks that come again", broken_before(seen, onset, at))):
                alarms = prototype.flags_moved(broken, at)
                self.planted[kind].append(case("breaks", onset, alone(broken, threshold=at), alarms))

    def delays(self, kind):
        """For each fault that is caught, on which of its days."""
        rule = RULE_OF[kind.split()[0]]
        found = ([at - onset + 1 for at in of.openings(rule) if at >= onset] for onset, of, _ in self.planted[kind])
        return [days[0] for days in found if days]

    def unplanted(self, kind):
        return len(self.whole[kind].openings(RULE_OF[kind]))


def broken_before(rows, onset, threshold):
    """The same break also came for a week, which ended three weeks earlier."""
    days = rows.time.dt.normalize()
    earlier = days[days < onset].unique()
    capped = rows.score.clip(upper=rows.score[rows.score < threshold].max())
    return rows.assign(score=rows.score.where(~days.between(earlier[-28], earlier[-22]), capped))


def rules_of(firing):
    return ", ".join(f"{rule} {count}" for rule, count in firing.rule.value_counts().items())


def told_on(name, firing):
    """The day on which a fall that really happened was told."""
    if name not in FALLS_THAT_HAPPENED:
        return ""
    drops = firing["at"][firing.rule == "auc_drop"].dt.strftime("%Y-%m-%d")
    return min(drops[drops.between(*FALLS_THAT_HAPPENED[name])], default="no")


def show(messages):
    for message in messages.itertuples():
        print(message.at.date(), message.text, flush=True)


def report_messages(names, folder, read):
    """Each stream goes through a whole replay, with its segments and features."""
    plant, cells, alerts, years = importlib.import_module("plant"), [], 0, 0.0
    for name in [*names, "complaints"]:
        rows, keys = plant.load(name, folder)
        messages = Monitor(name, database="sqlite://", **keys).replay(rows)
        firing, span = messages[messages.state == "firing"], years_of(rows)
        rules, told = rules_of(firing), told_on(name, firing)
        cells.append([name, f"{span:.1f}", len(messages), len(firing), f"{len(firing) / span:.1f}", rules, told])
        if name in names:
            alerts, years = alerts + len(firing), years + span
        if read:
            show(messages)
    cells.append(["the daily streams", f"{years:.1f}", "", alerts, f"{alerts / years:.2f}", "", ""])
    table("With nothing planted", ["stream", "years", "messages", "alerts", "a year", "rules", "real fall told"], cells)


def all_late(rows, rng):
    """Every label comes one to four weeks after its row."""
    days = rng.uniform(7, 28, len(rows))
    return rows.assign(known_at=rows.time + pd.to_timedelta(days, "D")), {"wait": "30d"}


def as_chargebacks(rows, rng):
    """Only positives are reported, after 15 days in the median."""
    days = np.minimum(rng.lognormal(np.log(15), 0.8, len(rows)), 59)
    known_at = (rows.time + pd.to_timedelta(days, "D")).where(rows.label == 1)
    reported = rows.assign(label=rows.label.where(rows.label == 1), known_at=known_at)
    return reported, {"wait": "60d", "missing": "negative"}


def replay_late(name, folder, delay, rng):
    """The messages of a stream whose labels are delayed, and its years."""
    rows, keys = importlib.import_module("plant").load(name, folder)
    rows, labels = delay(rows, rng)
    monitor = Monitor(name, database="sqlite://", labels={"known_at": "known_at", **labels}, **keys)
    return monitor.replay(rows), years_of(rows)


def report_late(names, folder, read):
    """The outcomes are real, and their delays are drawn afresh in each run."""
    for delay in (all_late, as_chargebacks):
        cells, alerts, years = [], 0, 0.0
        for name in names:
            messages, span = replay_late(name, folder, delay, np.random.default_rng())
            firing = messages[messages.state == "firing"]
            cells.append([name, len(messages), len(firing), rules_of(firing), told_on(name, firing)])
            alerts, years = alerts + len(firing), years + span
            if read:
                show(messages)
        cells.append(["all", "", f"{alerts} ({alerts / years:.2f} a year)", "", ""])
        table(delay.__doc__, ["stream", "messages", "alerts", "rules", "real fall told"], cells)


def rivals_of_falls(streams, ours):
    """Each rival's caught falls and unplanted incidents by stream. Those with a free bar may open as many as we do."""
    whole = [rival_statistics(stream.whole["falls"])[1] for stream in streams]
    bars = equal_bars(whole, ours) | {USUAL_RULE: SIGMAS}
    found = {rival: [[0, len(rival_starts(each[rival], bar))] for each in whole] for rival, bar in bars.items()}
    for place, stream in enumerate(streams):
        for onset, monitor, _ in stream.planted["falls"]:
            periods, statistics = rival_statistics(monitor)
            for rival, bar in bars.items():
                found[rival][place][0] += bool((periods[rival_starts(statistics[rival], bar)] >= onset).any())
    best = max((rival for rival in bars if "CUSUM" in rival), key=lambda rival: np.sum(found[rival], axis=0)[0])
    return {rival: found[rival] for rival in (best, "FOCuS", USUAL_RULE)}


def left_out_in_turn(streams, kind):
    """Each stream's caught faults and unplanted incidents, with the constants that do best on the other streams."""
    grid, allowed = TUNED[kind.split()[0]]
    results = []
    for values in product(*grid.values()):
        with ExitStack() as patches:
            for (name, value), module in product(zip(grid, values, strict=True), TUNED_MODULES):
                if hasattr(module, name):
                    patches.enter_context(patch.object(module, name, value))
            results.append([[len(each.delays(kind)), each.unplanted(kind.split()[0])] for each in streams])
    results, years, chosen = np.array(results), np.array([stream.years for stream in streams]), []
    for place in range(len(streams)):
        caught, unplanted = (results.sum(axis=1) - results[:, place]).T
        excess = np.maximum(unplanted - allowed * (years.sum() - years[place]), 0)
        chosen.append(results[np.lexsort([unplanted, -caught, excess])[0], place].tolist())
    return chosen


def report_planted(streams):
    years = sum(stream.years for stream in streams)
    for kind, cases in streams[0].planted.items():
        of, delays = kind.split()[0], [stream.delays(kind) for stream in streams]
        found = {"rocmonitor": [[len(own), each.unplanted(of)] for own, each in zip(delays, streams, strict=True)]}
        found["left out of the tuning"] = left_out_in_turn(streams, kind)
        found["prototype"] = [
            [sum(caught for *_, caught in each.planted[kind]), each.prototype_unplanted[of]] for each in streams
        ]
        if kind == "falls":
            found |= rivals_of_falls(streams, sum(unplanted for _, unplanted in found["rocmonitor"]))
        results = np.array(list(found.values()))
        rows = [[each.name, *(f"{a} ({b})" for a, b in results[:, at])] for at, each in enumerate(streams)]
        rows.append(["all", *(f"{caught} ({unplanted / years:.2f} a year)" for caught, unplanted in results.sum(1))])
        title = f"{kind.capitalize()} caught, of {len(cases)} in each stream (incidents with nothing planted)"
        table(title, ["stream", *found], rows)
        print(f"\nThose that we catch take {median(day for own in delays for day in own):g} days in the median.")


def report_lasting_falls(folder):
    plant, rows = importlib.import_module("plant"), []
    for name in ("restaurants", "chicago"):
        stream, told, ended, most = plant.load(name, folder)[0][["time", "score", "label"]], 0, 0, 0
        cases = list(product(plant.onsets(stream)[:3], plant.KINDS))
        for number, (onset, kind) in enumerate(cases):
            monitor = alone(plant.lower_auc(plant.around(stream, onset, YEAR), onset, 0.1, kind, number))
            incidents = monitor.incidents(only=["auc_drop"]).get((ALL, "auc_drop"), [])
            incidents = [each for each in incidents if each.resolved is None or each.resolved >= period_of(onset)]
            all_clears = sum(each.resolved is not None for each in incidents)
            told, ended = told + bool(incidents), ended + all_clears
            most = max(most, all_clears + sum(len(each.findings) for each in incidents))
        rows.append([name, len(cases), told, ended, most])
    table("A fall of 0.10 that lasts a year", ["stream", "cases", "told", "all-clears", "most messages"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", help="daily streams; by default, all")
    parser.add_argument("--streams", type=Path, default=Path(__file__).parents[2] / "shared" / "streams")
    parser.add_argument("--only", choices=["messages", "late", "planted"], help="print only these tables")
    parser.add_argument("--read", action="store_true", help="print every message")
    arguments = parser.parse_args()
    if not (arguments.streams / "plant.py").exists():
        sys.exit(f"There are no streams in {arguments.streams}. Name their folder with --streams.")
    sys.path.append(str(arguments.streams))
    names = arguments.names or importlib.import_module("plant").DAILY
    if arguments.only in (None, "messages"):
        report_messages(names, arguments.streams, arguments.read)
    if arguments.only in (None, "late"):
        report_late(names, arguments.streams, arguments.read)
    if arguments.only in (None, "planted"):
        report_planted([Stream(name, arguments.streams) for name in names])
        report_lasting_falls(arguments.streams)


if __name__ == "__main__":
    main()
