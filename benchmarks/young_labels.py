"""How the rules and the projected AUC fare where labels are late or selective, on simulated monitors.

    python benchmarks/young_labels.py [--seed N] [--runs N] [--only false|days|projection|held-out]

Simulated rows go through the real counters, age tables, reference, rules and transitions, without the database.
"""

import argparse
import math
from collections import Counter
from dataclasses import dataclass, replace
from statistics import NormalDist, median

import numpy as np
from calibration import PERSISTENCE, SEGMENT_SHARES, YEAR
from rules_alone import RulesAlone, table

from rocmonitor.alerts.young import Projector
from rocmonitor.config import ALL, MonitorConfig
from rocmonitor.stats import POSITIVE, UNLABELLED, Counters
from rocmonitor.stats.label_changes import changes_of

DAILY = MonitorConfig(labels={"wait": "60d", "missing": "negative"})
MONTHLY = MonitorConfig(period="month", labels={"wait": "365d", "missing": "negative"})
RULES = ("auc_drop", "threshold_drift", "labels_stopped")
FIRST = 24_000  # a period that has a date both in days and in months
CHANGE_AT, FOLLOWED = 100, 90  # days
TOP_2, TOP_8, BLOCKED = (NormalDist().inv_cdf(share) for share in (0.98, 0.92, 0.995))
DISGUISED = "disguised"  # a quarter more positives, which score almost as negatives do: from 0.94 to 0.86


def separation(auc):
    return math.sqrt(2) * NormalDist().inv_cdf(auc)


# Each gives the ages at which positives with these scores, of this day, become known.
def gamma(rng, scores, day, reviewed=TOP_2):
    return np.where(scores > reviewed, 0, np.minimum(rng.gamma(2.5, 9.2, len(scores)), 60)).astype(int)


def log_normal(rng, scores, day):
    return np.where(scores > TOP_2, 0, np.minimum(rng.lognormal(math.log(20), 0.6, len(scores)), 60)).astype(int)


def quick(rng, scores, day):
    return np.where(scores > TOP_2, 0, np.minimum(10 * rng.weibull(1.1, len(scores)), 60)).astype(int)


def unreviewed(rng, scores, day):
    return gamma(rng, scores, day, math.inf)


def low_scores_later(rng, scores, day):
    return np.minimum(unreviewed(rng, scores, day) * np.exp(0.8 - 0.4 * scores), 60).astype(int)


def high_scores_later(rng, scores, day):
    return np.minimum(unreviewed(rng, scores, day) * np.exp(0.4 * scores - 0.8), 60).astype(int)


def weekly(rng, scores, day):
    ages = np.minimum(gamma(rng, scores, day), 54)
    return np.where(scores > TOP_2, 0, ages + -(day + ages) % 7)


def stalling(rng, scores, day):
    ages = gamma(rng, scores, day)
    return np.minimum(ages + np.maximum(14 - (day + ages + 70) % 90, 0), 60)  # no label for 14 days in every 90


def growing_queue(rng, scores, day):
    return np.where(scores > TOP_2, np.clip((day - 60) // 12, 0, 20), gamma(rng, scores, day))


def growing_review(rng, scores, day):
    return gamma(rng, scores, day, np.interp(day, [60, 300], [TOP_2, TOP_8]))


def uniform(rng, scores, day):
    return np.where(scores > TOP_2, 0, rng.integers(1, 41, len(scores)))


def two_humps(rng, scores, day):
    is_quick = rng.random(len(scores)) < 0.45
    ages = np.where(is_quick, rng.poisson(4, len(scores)), rng.normal(38, 9, len(scores)))
    return np.where(scores > TOP_2, 0, np.clip(ages, 0, 60)).astype(int)


def after_statements(rng, scores, day):
    """Every cardholder gets a statement on the same day of the month, and disputes it in the days after."""
    return np.where(scores > TOP_2, 0, np.minimum(-day % 30 + rng.geometric(0.15, len(scores)), 60))


def defaults(rng, scores, month):
    return 3 + rng.binomial(9, 1 / (1 + np.exp(0.3 * scores - 0.3)))  # the riskiest default sooner


HABITS = {
    "chargebacks": gamma,
    "no reviews": unreviewed,
    "low scores come later": low_scores_later,
    "high scores come later": high_scores_later,
    "delivered weekly": weekly,
    "the feed stalls": stalling,
    "the review queue grows": growing_queue,
    "reviews grow from 2% to 8%": growing_review,
}
# No rule was tuned on these. Once one is, its shape belongs above.
HELD_OUT = {
    "uniform, up to 40": uniform,
    "two humps, at 4 and 38": two_humps,
    "after monthly statements": after_statements,
}


@dataclass(frozen=True)
class Setting:
    positives: int  # a period, on average
    delays: object = gamma
    auc: float = 0.94
    blocks: bool = False  # the top 0.5% get no label
    segments: bool = False
    config: MonitorConfig = DAILY

    def periods(self, rng, numbers, change=0.0):
        """Each period's counters by segment, once all its labels are in. The true AUC varies between periods."""
        deviation = rng.normal()
        for number in numbers:
            deviation = PERSISTENCE * deviation + math.sqrt(1 - PERSISTENCE**2) * rng.normal()
            disguised, drop = (0.25, 0.0) if change == DISGUISED else (0.0, change)
            counts = rng.poisson([self.positives, self.positives * disguised, max(1500, 20 * self.positives)])
            means = [separation(self.auc - drop) + 0.1 * deviation, separation(0.54), 0]
            scores = rng.normal(size=counts.sum()) + np.repeat(means, counts)
            is_positive = np.repeat([True, True, False], counts) & ~(self.blocks & (scores >= BLOCKED))
            ages = np.zeros(len(scores), int)
            ages[is_positive] = self.delays(rng, scores[is_positive], number)
            cells = {ALL: counters_of(scores, is_positive, ages)}
            values = rng.choice(len(SEGMENT_SHARES), len(scores), p=SEGMENT_SHARES) if self.segments else ()
            for value in np.unique(values):
                own = values == value
                cells[f"segment={value}"] = counters_of(scores[own], is_positive[own], ages[own])
            yield cells


def counters_of(scores, is_positive, ages):
    labels, late = np.where(is_positive, POSITIVE, UNLABELLED).astype(np.int8), ages > 0
    changes = changes_of(ages[late], np.full(late.sum(), UNLABELLED), labels[late], scores[late], None)
    return replace(Counters.from_rows(scores, labels), changes=changes)


class History(RulesAlone):
    """One simulated monitor, whose periods are numbered from `FIRST`."""

    def __init__(self, periods, config):
        super().__init__(dict(enumerate(periods, FIRST)), config, has_ages=True)
        self.periods, self.wait = periods, math.ceil(config.labels.wait / config.calendar.length)

    def periods_to_alert(self, start):
        """How many periods of a change pass until the alert, and until one that waits for settled periods."""
        start, firsts = FIRST + start, []
        for history in (self.history(settled_before=start), replace(self.history(), tables={})):
            started = (period for period in self.openings("auc_drop", history) if period >= start)
            firsts.append(min(started, default=math.inf) - start + 1)
        return min(firsts[0], firsts[1] + self.wait), firsts[1] + self.wait


def report_false_incidents(runs, rng):
    settings = {name: [Setting(count, delays) for count in (10, 50, 200)] for name, delays in HABITS.items()}
    settings["the top 0.5% are blocked"] = [Setting(count, blocks=True) for count in (10, 50, 200)]
    settings["chargebacks, 10 segments"] = [Setting(100, segments=True)]
    rows, total, all_years = [], Counter(), 0
    for name, of_habit in settings.items():
        counts, years = Counter(), runs * len(of_habit)
        for setting in of_habit * runs:
            for (_, rule), found in (
                History(list(setting.periods(rng, range(30 + YEAR))), DAILY).incidents(only=RULES).items()
            ):
                counts[rule] += len(found)
        rows.append((name, years, counts))
        total, all_years = total + counts, all_years + years
    cells = [
        [name, years, *(counts[rule] for rule in RULES), f"{sum(counts[rule] for rule in RULES) / years:.2f}"]
        for name, years, counts in [("all", all_years, total), *rows]
    ]
    table("False incidents", ["labels", "years", *RULES, "a year"], cells)


def days_to_alert(setting, change, runs, rng, start=CHANGE_AT, followed=FOLLOWED):
    """The median over some runs, with the ages of the labels and without."""
    found = []
    for _ in range(runs):
        periods = [*setting.periods(rng, range(start)), *setting.periods(rng, range(start, start + followed), change)]
        found.append(History(periods, setting.config).periods_to_alert(start))
    return [f"{typical:g}" if typical <= followed else f">{followed}" for typical in np.median(found, axis=0)]


def report_detection(runs, rng):
    shapes = {"gamma, median 20": gamma, "log-normal, median 20": log_normal, "Weibull, median 7": quick}
    shapes["gamma, no reviews"] = unreviewed
    cases = [(50, DISGUISED, name) for name in shapes]
    cases += [(count, change, "gamma, median 20") for count in (10, 200) for change in (DISGUISED, 0.03, 0.06, 0.15)]
    cases += [(50, change, "gamma, median 20") for change in (0.03, 0.06, 0.15)]
    rows = []
    for count, change, name in sorted(cases, key=lambda case: case[0]):
        # The case that the docs lead with gets more runs.
        many = 4 * runs if (count, change) == (50, DISGUISED) else runs
        rows.append([count, change, name, many, *days_to_alert(Setting(count, shapes[name]), change, many, rng)])
    header = ["positives a day", "drop", "delays", "runs", "by age", "settled periods only"]
    table("Median days to the alert", header, rows)
    rows = [
        [count, drop, *days_to_alert(Setting(count, defaults, 0.78, config=MONTHLY), drop, 2 * runs, rng, 24, 24)]
        for count in (100, 500)
        for drop in (0.05, 0.1)
    ]
    table("Median months to the alert", ["defaults a month", "drop", "by age", "settled periods only"], rows)


def report_detectable(runs, rng):
    """What `status` promises for a month, and how often a drop of just that size is then caught in time."""
    rows = []
    for count in (10, 50, 200):
        drops, caught, setting = [], [], Setting(count)
        for _ in range(3 * runs):
            calm = list(setting.periods(rng, range(CHANGE_AT)))
            history = History(calm, DAILY)
            young = history.history(settled_before=FIRST + CHANGE_AT - history.wait)
            if drop := history.detectable(young)["month"]:
                later = setting.periods(rng, range(CHANGE_AT, CHANGE_AT + 31), drop)
                caught.append(History([*calm, *later], DAILY).periods_to_alert(CHANGE_AT)[0] <= 31)
                drops.append(drop)
        rows.append([count, f"{median(drops):.3f}", f"{np.mean(caught):.0%}"])
    table("The detectable drop", ["positives a day", "in a month", "caught in time"], rows)


def report_held_out(runs, rng):
    rows = []
    for name, delays in HELD_OUT.items():
        sound = [Setting(count, delays) for count in (10, 50, 200)] * 2 * runs
        years = (History(list(setting.periods(rng, range(30 + YEAR))), DAILY) for setting in sound)
        false = sum(len(found) for year in years for found in year.incidents(only=RULES).values())
        days = days_to_alert(Setting(50, delays), DISGUISED, 4 * runs, rng)
        rows.append([name, len(sound), f"{false / len(sound):.2f}", *days])
    header = ["delays", "years", "false incidents a year", "days by age", "settled periods only"]
    table("Delays that no rule was tuned on", header, rows)


def projections(history, size):
    """For each provisional window with a projection: its error, whether its interval holds, and half its width."""
    now = FIRST + len(history.periods) - 1
    lasts, series = np.arange(now - history.wait + 1, now + 1), history.history().series[ALL]
    # The labels of young periods are not fair, so their summaries hold none.
    summaries = series.summaries.copy()
    for column in ("positives", "negatives", "unlabelled"):
        summaries[column][series.periods >= lasts[0]] = 0
    young = replace(series, summaries=summaries, is_complete=series.periods < lasts[0])
    auc, low, high, _ = Projector(young, history.tables[ALL], now, history.config).over(lasts - size + 1, lasts)
    settled = [cells[ALL].with_missing_as_negative() for cells in history.periods]
    final = np.array([Counters.merge(settled[last - size + 1 : last + 1]).roc().auc for last in lasts - FIRST], float)
    return np.array([np.abs(auc - final), (low <= final) & (final <= high), (high - low) / 2])[:, ~np.isnan(auc)]


def report_projections(runs, rng):
    cases = {name: (delays, 0.0) for name, delays in HABITS.items()}
    cases |= {"30 days of disguised fraud": (gamma, DISGUISED), "30 days of a drop of 0.06": (gamma, 0.06)}
    rows = []
    for name, (delays, change) in cases.items():
        found = {1: [], 7: []}
        for setting in [Setting(count, delays) for count in (50, 200)] * runs:
            end = rng.integers(160, 250)
            periods = [*setting.periods(rng, range(end - 30)), *setting.periods(rng, range(end - 30, end), change)]
            history = History(periods, DAILY)
            for size, results in found.items():
                results.append(projections(history, size))
        means = (np.hstack(results).mean(axis=1) for results in found.values())
        rows.append([name, *(f"{holds:.0%} (± {reach:.3f})" for _, holds, reach in means)])
    table("Intervals that hold the final AUC (their mean reach)", ["labels", "a day", "7 days"], rows)


def main():
    reports = {"false": [report_false_incidents], "days": [report_detection, report_detectable]}
    reports |= {"projection": [report_projections], "held-out": [report_held_out]}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=2030)
    parser.add_argument("--runs", type=int, default=3, help="monitors for each setting")
    parser.add_argument("--only", choices=list(reports), help="print only these tables")
    arguments = parser.parse_args()
    for name in [arguments.only] if arguments.only else reports:
        rng = np.random.default_rng(arguments.seed)
        for report in reports[name]:
            report(arguments.runs, rng)


if __name__ == "__main__":
    main()
