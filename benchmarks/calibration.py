"""How often the alert rules cry wolf and how soon they catch a drop, on simulated monitors.

    python benchmarks/calibration.py [--seed N] [--runs N] [--only blind|drops]

Simulated rows go through the real counters, reference, summaries, rules and transitions. Only the database is left out.
"""

import argparse
import math
from collections import Counter
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import product
from statistics import NormalDist, median

import numpy as np
from rivals import SIGMAS, USUAL_RULE, equal_bars, rival_starts, rival_statistics
from rules_alone import RulesAlone, table

from rocmonitor.alerts.clock_rules import AlertMemory, LabelMatches, Present, unmatched_labels, with_label_totals
from rocmonitor.alerts.judge import History, find_incidents
from rocmonitor.alerts.reference import FIRST_ERA
from rocmonitor.alerts.rules import OF_SCORES
from rocmonitor.config import ALL, MonitorConfig
from rocmonitor.stats import NEGATIVE, POSITIVE, Counters

CONFIG = MonitorConfig()
YEAR, CALM_DAYS, DROP_DAYS = 365, 30, 60
DROPS = (0.02, 0.05, 0.10)
SLOW_DECLINE = 0.1
SEGMENT_SHARES = 1 / np.arange(1, 11) / (1 / np.arange(1, 11)).sum()
PERSISTENCE = 0.3  # the correlation of one day's true AUC with the next day's
RULES = ("auc_drop", "threshold_drift")
BLIND_RULES = (
    "missing_scores",
    "no_positives",
    "unmatched_labels",
    "reference_at_chance",
    "fall_in_reference",
    "worse_reference",
)
BASE_RATES = {"steady": (0.0, 0.0), "swinging": (0.7, 0.9), "in bursts": (1.5, 0.5)}  # the swing, and its persistence


@dataclass(frozen=True)
class Setting:
    positives: int  # a day, on average
    auc: float
    varies: bool

    def days(self, rng, count, drop=0.0, segments=False):
        """Each day's counters by segment. Variation moves the positives' scores, and all scores by half as much."""
        separation = math.sqrt(2) * NormalDist().inv_cdf(self.auc - drop)
        deviation = rng.normal(size=2)
        for _ in range(count):
            deviation = PERSISTENCE * deviation + math.sqrt(1 - PERSISTENCE**2) * rng.normal(size=2)
            apart, offset = deviation * (0.1, 0.05) * self.varies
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


def calm_history(setting, rng, judged_days, segments=False):
    learning = max(30, round(150 / setting.positives))
    history = RulesAlone(dict(enumerate(setting.days(rng, learning + judged_days, segments=segments))), CONFIG)
    for summaries in history.summaries.values():
        for period in range(history.first_judged + judged_days, learning + judged_days):
            summaries.pop(period, None)
    return history


def followed_by(monitor, start, days):
    return monitor.history(monitor.then(start, [day[ALL] for day in days]))


def detections(monitor, history, start):
    return [period for period in monitor.openings("auc_drop", history) if period >= start]


def false_incidents(monitors):
    counts = Counter()
    for monitor in monitors:
        for (segment, rule), incidents in monitor.incidents().items():
            is_alert = rule in ("auc_drop", *BLIND_RULES) or (segment == ALL and rule not in OF_SCORES)
            counts.update({rule: len(incidents), "alerts" if is_alert else "notices": len(incidents)})
        monitor.rivals = rival_statistics(monitor)[1]
        counts[USUAL_RULE] += len(rival_starts(monitor.rivals[USUAL_RULE], SIGMAS))
    return counts


def days_to_detect(setting, monitors, drop, bars, rng):
    """For each method, the day of the drop on which each monitor first opened an incident."""
    found = {}
    for monitor in monitors:
        start = monitor.first_judged + CALM_DAYS
        history = followed_by(monitor, start, setting.days(rng, DROP_DAYS, drop))
        alerts = {"rocmonitor": detections(monitor, history, start)}
        periods, statistics = rival_statistics(monitor, history)
        alerts |= {rival: periods[rival_starts(statistics[rival], bar)] for rival, bar in bars.items()}
        for name, days in alerts.items():
            found.setdefault(name, []).append(min((day for day in days if day >= start), default=math.inf) - start + 1)
    return found


def report_false_incidents(calm, segmented):
    columns = (*RULES, "alerts", "notices", USUAL_RULE)
    counted = [
        (s, in_segments, len(h), false_incidents(h))
        for in_segments, group in enumerate((calm, segmented))
        for s, h in group.items()
    ]
    groups = {"all": lambda s, in_segments: True}
    groups |= {f"{n} positives a day": lambda s, _, n=n: s.positives == n for n in sorted({s.positives for s in calm})}
    groups |= {f"AUC {auc}": lambda s, _, auc=auc: s.auc == auc for auc in sorted({s.auc for s in calm})}
    groups |= {"steady": lambda s, _: not s.varies, "varying": lambda s, _: s.varies}
    groups |= {"no segments": lambda _, in_segments: not in_segments, "10 segments": lambda _, in_segments: in_segments}
    rows = []
    for name, belongs in groups.items():
        members = [(years, counts) for s, in_segments, years, counts in counted if belongs(s, in_segments)]
        years, counts = sum(years for years, _ in members), sum((counts for _, counts in members), Counter())
        rows.append([name, years, *(f"{counts[column] / years:.2f}" for column in columns)])
    table("False incidents a monitor-year", ["monitors", "years", *columns], rows)
    alone = [(years, counts["auc_drop"]) for _, in_segments, years, counts in counted if not in_segments]
    return sum(count for _, count in alone) / sum(years for years, _ in alone)


def report_detection(calm, false_rate, rng):
    statistics = [monitor.rivals for monitors in calm.values() for monitor in monitors]
    bars = equal_bars(statistics, math.ceil(false_rate * len(statistics)))
    days = {}
    for (setting, histories), drop in product(calm.items(), DROPS):
        for name, values in days_to_detect(setting, histories, drop, bars, rng).items():
            days.setdefault((setting.positives, drop), {}).setdefault(name, []).extend(values)

    def mean_days(name):
        return np.mean([np.minimum(found[name], DROP_DAYS) for found in days.values()])

    def cell(values):
        typical = f"{median(values):g}" if median(values) <= DROP_DAYS else f">{DROP_DAYS}"
        return f"{typical} ({np.mean(np.array(values) <= 30):.0%})"

    names = ["rocmonitor", min((name for name in bars if "CUSUM" in name), key=mean_days), "FOCuS", USUAL_RULE]
    rows = [[count, f"{drop:.2f}", *(cell(found[name]) for name in names)] for (count, drop), found in days.items()]
    title = f"Median days to detect (caught within 30 days), all at {false_rate:.2f} false incidents a year"
    table(title, ["positives a day", "drop", *names], rows)
    for rival in names[1:]:
        pairs = [[min(median(found[name]), DROP_DAYS + 1) for name in (names[0], rival)] for found in days.values()]
        ratios = [ours / theirs for ours, theirs in pairs if min(ours, theirs) <= DROP_DAYS]
        print(f"\nOur days over those of {rival}: {median(ratios):.2f} in the median row, {max(ratios):.2f} at most.")


def report_slow_decline(runs, rng):
    rows = []
    for positives in (10, 50, 200):
        setting, lost = Setting(positives, 0.87, varies=True), []
        for _ in range(runs):
            history = calm_history(setting, rng, 0)
            start = history.first_judged
            days = [next(setting.days(rng, 1, SLOW_DECLINE * number / YEAR)) for number in range(YEAR)]
            found = detections(history, followed_by(history, start, days), start)
            lost.append(SLOW_DECLINE * (found[0] - start) / YEAR if found else math.inf)
        rows.append([positives, runs, sum(map(math.isfinite, lost)), f"{median(lost):.3f}"])
    header = ["positives a day", "runs", "caught within the year", "median AUC lost by then"]
    table(f"A steady decline of {SLOW_DECLINE} over a year, from 0.87", header, rows)


def report_one_fall(runs, rng):
    rows = []
    for setting in (Setting(50, 0.8, varies=False), Setting(50, 0.8, varies=True)):
        caught, once, recoveries = 0, 0, []
        for _ in range(runs):
            history = calm_history(setting, rng, CALM_DAYS)
            start, end = history.first_judged + CALM_DAYS, history.first_judged + CALM_DAYS + 90
            later = followed_by(history, start, [*setting.days(rng, 90, drop=0.06), *setting.days(rng, DROP_DAYS)])
            found = [i for i in history.incidents(later, ["auc_drop"]).get((ALL, "auc_drop"), []) if i.started < end]
            if in_time := any(start <= incident.started < start + 30 for incident in found):
                recoveries.append((found[-1].resolved or math.inf) - end + 1)
            caught, once = caught + in_time, once + (in_time and len(found) == 1 and recoveries[-1] > 0)
        rows.append(["varying" if setting.varies else "steady", runs, caught, once, f"{median(recoveries):.0f}"])
    header = ["monitors", "runs", "caught within 30 days", "as one unbroken incident", "median days to resolve"]
    table("A fall from 0.80 to 0.74 for 90 days, at 50 positives a day", header, rows)


def report_detectable(calm, rng):
    """What `status` promises, and how often a drop of just that size is then caught in time."""
    rows = {}
    for setting, histories in calm.items():
        for history in histories:
            start = history.first_judged + CALM_DAYS
            promised = history.detectable(followed_by(history, start, []))
            for (horizon, drop), days in zip(promised.items(), (1, 7, 31), strict=True):
                outcomes = rows.setdefault((setting.positives, setting.auc), {}).setdefault(horizon, [])
                if drop is not None:
                    later = followed_by(history, start, setting.days(rng, days, drop))
                    outcomes.append((drop, bool(detections(history, later, start))))

    def cell(outcomes):
        drops, caught = zip(*outcomes, strict=True) if outcomes else ((), ())
        return f"{median(drops):.3f} ({np.mean(caught):.0%})" if len(drops) >= 10 else "–"

    cells = [[*key, *map(cell, horizons.values())] for key, horizons in rows.items()]
    table("The detectable drop (caught in time)", ["positives a day", "AUC", *promised], cells)


@dataclass(frozen=True)
class Untidy:
    """A sound monitor whose data is as untidy as that of real ones, for the rules about going blind."""

    positives: float  # a day, on average
    auc: float
    swing: float  # the standard deviation of the logarithm of the base rate
    persistence: float  # the correlation of one day's base rate with the next day's

    def daily_positives(self, rng, count):
        levels = [rng.normal()]
        for step in rng.normal(size=count - 1):
            levels.append(self.persistence * levels[-1] + math.sqrt(1 - self.persistence**2) * step)
        return rng.poisson(self.positives * np.exp(self.swing * np.array(levels) - self.swing**2 / 2))

    def days(self, rng, count):
        """Each day's counters. The AUC varies, and about 1% of the scores are empty, or 3% at weekends."""
        separation, deviation = math.sqrt(2) * NormalDist().inv_cdf(self.auc), rng.normal()
        for number, positives in enumerate(self.daily_positives(rng, count)):
            deviation = PERSISTENCE * deviation + math.sqrt(1 - PERSISTENCE**2) * rng.normal()
            labels = np.repeat(np.array([POSITIVE, NEGATIVE], np.int8), [positives, rng.poisson(400)])
            scores = rng.normal(size=len(labels)) + np.where(labels == POSITIVE, separation + 0.1 * deviation, 0)
            empty = (0.03 if number % 7 >= 5 else 0.01) * rng.lognormal(0, 0.4)
            scores[rng.random(len(labels)) < empty] = np.nan
            yield {ALL: Counters.from_rows(scores, labels)}

    def false_incidents(self, rng):
        """Count those of one year that starts with an `accept`, after a model that was just as good."""
        accepted = min(YEAR, max(30, round(200 / self.positives)))
        earlier = RulesAlone(dict(enumerate(self.days(rng, accepted))), CONFIG)
        later = RulesAlone(dict(enumerate(self.days(rng, YEAR), accepted)), CONFIG)
        eras = [range(FIRST_ERA.start, accepted), range(accepted, FIRST_ERA.stop)]
        baselines = {FIRST_ERA.start: earlier.baselines, accepted: later.baselines}
        history = History(CONFIG, eras, baselines, {ALL: earlier.history().series[ALL] + later.history().series[ALL]})
        found = find_incidents(history, {}, accepted, lambda era: history.guard(era, []))
        counts = Counter({rule: len(incidents) for (_, rule), incidents in found.items()})
        counts["unmatched_labels"] = self.unmatched_incidents(rng)
        return counts

    def unmatched_incidents(self, rng):
        """Positives are reported up to 30 days late, at first for rows from before the monitor began.

        Of those reports 5% have a wrong id. The scores come every third day, so the promptest labels come first.
        """
        scored_on = np.repeat(np.arange(-30, YEAR), self.daily_positives(rng, YEAR + 30))
        known_on = scored_on + np.minimum(rng.exponential(10, len(scored_on)), 30).astype(int)
        can_match = (scored_on >= 0) & (rng.random(len(scored_on)) > 0.05)
        memory, firing, opened = AlertMemory(), frozenset(), 0
        first = CONFIG.calendar.period_of(datetime(2026, 1, 1, tzinfo=UTC))
        for number in range(YEAR):
            delivered, known = number - number % 3, (known_on >= 0) & (known_on <= number)
            matched = int((known & can_match & (scored_on <= delivered)).sum())
            periods = range(first, first + delivered + 1)
            matches = LabelMatches(matched, int(known.sum()) - matched, 400 * len(periods), periods)
            present = Present(CONFIG.calendar.end(first + number), CONFIG, memory, matches=matches, firing=firing)
            memory = with_label_totals(present)
            fires = unmatched_labels(replace(present, memory=memory)) is not None
            if fires and not firing:
                opened += 1
            firing = frozenset(["unmatched_labels"] if fires else [])
        return opened


def report_going_blind(runs, rng):
    rows, total, years = [], Counter(), 0
    for (name, swing), positives in product(BASE_RATES.items(), (0.3, 2, 10, 50)):
        settings = [Untidy(positives, auc, *swing) for auc in (0.65, 0.85) for _ in range(max(runs // 2, 1))]
        counts = sum((setting.false_incidents(rng) for setting in settings), Counter())
        rows.append((f"{positives} a day, {name}", len(settings), counts))
        total, years = total + counts, years + len(settings)
    cells = [
        [name, count, *(found[rule] for rule in BLIND_RULES), f"{sum(found[rule] for rule in BLIND_RULES) / count:.3f}"]
        for name, count, found in [("all", years, total), *rows]
    ]
    table("False incidents of the rules about going blind", ["positives", "years", *BLIND_RULES, "a year"], cells)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=2029)
    parser.add_argument("--runs", type=int, default=8, help="years for each setting; a quarter as many with segments")
    parser.add_argument("--only", choices=["blind", "drops"], help="print only these tables")
    arguments = parser.parse_args()
    rng, runs = np.random.default_rng(arguments.seed), arguments.runs
    if arguments.only != "drops":
        report_going_blind(runs, np.random.default_rng(arguments.seed))
    if arguments.only == "blind":
        return
    settings = [Setting(*values) for values in product((2, 10, 50, 200), (0.75, 0.87, 0.97), (False, True))]
    calm = {s: [calm_history(s, rng, YEAR) for _ in range(runs)] for s in settings}
    segmented = {s: [calm_history(s, rng, YEAR, segments=True) for _ in range(max(runs // 4, 1))] for s in settings}
    report_detection(calm, report_false_incidents(calm, segmented), rng)
    report_slow_decline(runs, rng)
    report_one_fall(4 * runs, rng)
    report_detectable(calm, rng)


if __name__ == "__main__":
    main()
