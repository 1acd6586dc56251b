"""How often the alert rules cry wolf and how soon they catch a drop, on simulated monitors.

    python benchmarks/calibration.py [--seed N] [--runs N]

Simulated rows go through the real counters, reference, evidence, rules and transitions. Only the database is left out.
"""

import argparse
import math
from collections import Counter
from dataclasses import dataclass
from itertools import product
from statistics import NormalDist, median

import numpy as np

from rocmonitor.alerts.baseline import Baseline, observe
from rocmonitor.alerts.power import detectable_drops
from rocmonitor.alerts.reference import Volume, choose_reference
from rocmonitor.alerts.replay import Observed, normal_of, replay, series_of
from rocmonitor.config import ALL, MonitorConfig
from rocmonitor.stats import NEGATIVE, POSITIVE, Counters

CONFIG = MonitorConfig()
YEAR, CALM_DAYS, DROP_DAYS = 365, 30, 60
DROPS = (0.02, 0.05, 0.10)
SEGMENT_SHARES = 1 / np.arange(1, 11) / (1 / np.arange(1, 11)).sum()
PERSISTENCE = 0.3  # the correlation of one day's wobble with the next day's
RULES = ("auc_drop", "threshold_drift", "score_shift")
RIVALS = {"mean − 3σ": 3.0, "0.05 below": 0.05}


@dataclass(frozen=True)
class Setting:
    positives: int  # a day, on average
    auc: float
    wobble: bool

    def days(self, rng, count, drop=0.0, segments=False):
        """Each day's counters by segment. A wobble moves the positives' scores, and by half as much all scores."""
        separation = math.sqrt(2) * NormalDist().inv_cdf(self.auc - drop)
        wobble = rng.normal(size=2)
        for _ in range(count):
            wobble = PERSISTENCE * wobble + math.sqrt(1 - PERSISTENCE**2) * rng.normal(size=2)
            apart, offset = wobble * (0.1, 0.05) * self.wobble
            counts = rng.poisson([self.positives, np.clip(20 * self.positives, 200, 1500)])
            labels = np.repeat(np.array([POSITIVE, NEGATIVE], np.int8), counts)
            logits = rng.normal(size=len(labels)) + (labels == POSITIVE) * (separation + apart) + offset
            scores = 1 / (1 + np.exp(2 - logits))
            day = {ALL: Counters.from_rows(scores, labels)}
            if segments:
                values = rng.choice(len(SEGMENT_SHARES), len(labels), p=SEGMENT_SHARES)
                for value in np.unique(values):
                    day[f"segment={value}"] = Counters.from_rows(scores[values == value], labels[values == value])
            yield day


class History:
    """One simulated monitor. Each segment learns its reference from the days that it starts with."""

    def __init__(self, days):
        self.normals, self.evidence = {}, {}
        for segment in {segment for day in days for segment in day}:
            counters = {period: day[segment] for period, day in enumerate(days) if segment in day}
            volumes = [Volume(p, c.positives.count, c.negatives.count, 0, True) for p, c in counters.items()]
            choice, baseline = choose_reference(volumes, CONFIG, given=False), None
            if choice:
                baseline = Baseline.learn([counters[period] for period in choice.periods], choice, CONFIG)
                self.normals[segment] = normal_of(baseline, choice.periods, range(2**62), outside=False)
            self.evidence[segment] = {period: observe(c, baseline, CONFIG) for period, c in counters.items()}
        self.first_judged = self.normals[ALL].judged.start

    def then(self, start, days):
        """The evidence of `all`, had these days followed instead from `start` on."""
        later = {start + i: observe(day[ALL], self.normals[ALL].baseline, CONFIG) for i, day in enumerate(days)}
        return {ALL: {period: seen for period, seen in self.evidence[ALL].items() if period < start} | later}

    def series(self, evidence):
        return series_of({s: Observed(e.keys(), [True] * len(e), e.values()) for s, e in evidence.items()}, CONFIG)

    def incidents(self, evidence):
        return replay(self.series(evidence), self.normals, {}, 0, CONFIG)

    def detections(self, evidence, start):
        return [i for i in self.incidents(evidence).get((ALL, "auc_drop"), []) if i.started >= start]

    def shortfalls(self, evidence):
        """The judged days that have an AUC, and for each rival how far that lies under the reference's mean."""
        series = self.series({ALL: evidence[ALL]})[ALL].ranked
        aucs, judged = series.evidence["auc"].astype(float), series.periods >= self.first_judged
        below = aucs[~judged].mean() - aucs[judged]
        return series.periods[judged], dict(zip(RIVALS, (below / aucs[~judged].std(ddof=1), below), strict=True))


def calm_history(setting, rng, judged_days, segments=False):
    learning = max(30, round(150 / setting.positives))
    history = History(list(setting.days(rng, learning + judged_days, segments=segments)))
    for evidence in history.evidence.values():
        for period in range(history.first_judged + judged_days, learning + judged_days):
            evidence.pop(period, None)
    return history


def rival_incidents(shortfalls, bar):
    """A run of days past the bar counts as one incident."""
    return int((np.diff((shortfalls > bar).astype(int), prepend=0) == 1).sum())


def false_incidents(histories):
    counts = Counter()
    for history in histories:
        for (_, rule), incidents in history.incidents(history.evidence).items():
            counts.update({rule: len(incidents), "all rules": len(incidents)})
        for rival, shortfalls in history.shortfalls(history.evidence)[1].items():
            counts[rival] += rival_incidents(shortfalls, RIVALS[rival])
    return counts


def equal_bars(histories, rate):
    """The lowest bar at which each rival raises no more than `rate` false incidents a year on these very histories."""
    bars, calm = {}, [history.shortfalls(history.evidence)[1] for history in histories]
    for rival in RIVALS:
        joined = np.concatenate([[*shortfalls[rival], -np.inf] for shortfalls in calm])
        for bar in np.sort(joined)[::-1]:
            if rival_incidents(joined, bar) > math.ceil(rate * len(histories)):
                break
            bars[rival] = bar
    return bars


def days_to_detect(setting, histories, drop, bars, rng):
    """For each method, the day of the drop on which each history first alerted."""
    found = {}
    for history in histories:
        start = history.first_judged + CALM_DAYS
        evidence = history.then(start, setting.days(rng, DROP_DAYS, drop))
        alerts = {"rocmonitor": [incident.started for incident in history.detections(evidence, start)]}
        periods, shortfalls = history.shortfalls(evidence)
        for rival, bar in RIVALS.items():
            for name, height in ((rival, bar), (f"{rival}, equal rate", bars[rival])):
                alerts[name] = periods[(shortfalls[rival] > height) & (periods >= start)]
        for name, days in alerts.items():
            found.setdefault(name, []).append(min(days, default=math.inf) - start + 1)
    return found


def table(title, header, rows):
    print(f"\n{title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(map(str, row))} |")


def report_false_incidents(calm, segmented):
    columns = (*RULES, "all rules", *RIVALS)
    counted = [
        (s, in_segments, len(h), false_incidents(h))
        for in_segments, group in enumerate((calm, segmented))
        for s, h in group.items()
    ]
    groups = {"all": lambda s, in_segments: True}
    groups |= {f"{n} positives a day": lambda s, _, n=n: s.positives == n for n in sorted({s.positives for s in calm})}
    groups |= {f"AUC {auc}": lambda s, _, auc=auc: s.auc == auc for auc in sorted({s.auc for s in calm})}
    groups |= {"steady": lambda s, _: not s.wobble, "wobbling": lambda s, _: s.wobble}
    groups |= {"no segments": lambda _, in_segments: not in_segments, "10 segments": lambda _, in_segments: in_segments}
    rows = []
    for name, belongs in groups.items():
        members = [(years, counts) for s, in_segments, years, counts in counted if belongs(s, in_segments)]
        years, counts = sum(years for years, _ in members), sum((counts for _, counts in members), Counter())
        rows.append([name, years, *(f"{counts[column] / years:.2f}" for column in columns)])
    table("False incidents a monitor-year", ["monitors", "years", *columns], rows)
    return {s: counts["auc_drop"] / years for s, in_segments, years, counts in counted if not in_segments}


def report_detection(calm, false_rates, rng):
    days, gains = {}, []
    for setting, histories in calm.items():
        # A setting's own count is small and may be 0, which would be too hard on the rivals.
        bars = equal_bars(histories, max(false_rates[setting], np.mean(list(false_rates.values()))))
        for drop in DROPS:
            found = days_to_detect(setting, histories, drop, bars, rng)
            ours, theirs = (sum(day <= 30 for day in found[name]) for name in ("rocmonitor", "mean − 3σ, equal rate"))
            gains.append(ours / theirs if theirs else math.inf if ours else 1.0)
            for name, values in found.items():
                days.setdefault((setting.positives, drop), {}).setdefault(name, []).extend(values)

    def cell(values):
        typical = f"{median(values):.0f}" if median(values) <= DROP_DAYS else f">{DROP_DAYS}"
        return f"{typical} ({np.mean(np.array(values) <= 30):.0%})"

    rows = [[positives, f"{drop:.2f}", *map(cell, found.values())] for (positives, drop), found in days.items()]
    table("Median days to detect (caught within 30 days)", ["positives a day", "drop", *found], rows)
    print(f"\nAt an equal rate, the median setting catches {median(gains):.2f} times as many as mean − 3σ in 30 days.")
    print(
        f"Of {len(gains)} settings, {sum(g >= 2 for g in gains)} gain 2 or more and {sum(g < 1 for g in gains)} lose."
    )


def report_one_fall(runs, rng):
    rows = []
    for setting in (Setting(50, 0.8, wobble=False), Setting(50, 0.8, wobble=True)):
        caught, once, recoveries = 0, 0, []
        for _ in range(runs):
            history = calm_history(setting, rng, CALM_DAYS)
            start, end = history.first_judged + CALM_DAYS, history.first_judged + CALM_DAYS + 90
            evidence = history.then(start, [*setting.days(rng, 90, drop=0.06), *setting.days(rng, DROP_DAYS)])
            found = [i for i in history.incidents(evidence).get((ALL, "auc_drop"), []) if i.started < end]
            if in_time := any(start <= incident.started < start + 30 for incident in found):
                recoveries.append((found[-1].resolved or math.inf) - end + 1)
            caught, once = caught + in_time, once + (in_time and len(found) == 1 and recoveries[-1] > 0)
        rows.append(["wobbling" if setting.wobble else "steady", runs, caught, once, f"{median(recoveries):.0f}"])
    header = ["monitors", "runs", "caught within 30 days", "as one unbroken incident", "median days to resolve"]
    table("A fall from 0.80 to 0.74 for 90 days, at 50 positives a day", header, rows)


def report_detectable(calm, rng):
    """What `status` promises, and how often a drop of just that size is then caught in time."""
    rows = {}
    for setting, histories in calm.items():
        for history in histories:
            start = history.first_judged + CALM_DAYS
            recent = history.series(history.evidence)[ALL].within(range(start - 32, start))
            promised = detectable_drops(recent, history.normals[ALL], CONFIG)
            for (horizon, drop), days in zip(promised.items(), (1, 7, 31), strict=True):
                outcomes = rows.setdefault((setting.positives, setting.auc), {}).setdefault(horizon, [])
                if drop is not None:
                    evidence = history.then(start, setting.days(rng, days, drop))
                    outcomes.append((drop, bool(history.detections(evidence, start))))

    def cell(outcomes):
        drops, caught = zip(*outcomes, strict=True) if outcomes else ((), ())
        return f"{median(drops):.3f} ({np.mean(caught):.0%})" if len(drops) >= 10 else "–"

    cells = [[*key, *map(cell, horizons.values())] for key, horizons in rows.items()]
    table("The detectable drop (caught in time)", ["positives a day", "AUC", *promised], cells)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--runs", type=int, default=24, help="years for each setting; a quarter as many with segments")
    arguments = parser.parse_args()
    rng, runs = np.random.default_rng(arguments.seed), arguments.runs
    settings = [Setting(*values) for values in product((2, 10, 50, 200), (0.75, 0.87, 0.97), (False, True))]
    calm = {s: [calm_history(s, rng, YEAR) for _ in range(runs)] for s in settings}
    segmented = {s: [calm_history(s, rng, YEAR, segments=True) for _ in range(max(runs // 4, 1))] for s in settings}
    report_detection(calm, report_false_incidents(calm, segmented), rng)
    report_one_fall(8 * runs, rng)
    report_detectable(calm, rng)


if __name__ == "__main__":
    main()
