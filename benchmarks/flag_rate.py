"""How often `flag_rate` and `score_shift` cry wolf on sound models, and how soon they catch a break.

    python benchmarks/flag_rate.py [--seed N] [--runs N]

Simulated rows go through the real counters, reference, summaries, rules and transitions. Only the database is left out.
"""

import argparse
import math
from collections import Counter
from dataclasses import dataclass
from itertools import product
from statistics import NormalDist, median

import numpy as np
from rules_alone import RulesAlone, table

from rocmonitor.config import ALL, MonitorConfig
from rocmonitor.stats import UNLABELLED, Counters

LEARNING, YEAR = 30, 365
NORMAL = NormalDist()
THRESHOLD = NORMAL.inv_cdf(0.996)
RULES = ("flag_rate", "score_shift")
# The scores are normal, and a move of 0.1 changes the share past the threshold by about a third.
WEEKEND, NIGHT, DAILY, YEARLY_DRIFT = 0.15, 0.25, 0.04, 0.12
PERSISTENCE = 0.3  # the correlation of one day's move with the next day's
GROWTH = 3  # of the traffic in a year


@dataclass(frozen=True)
class Model:
    """A sound model. Weekends and nights are quieter and riskier, traffic grows, and its features drift."""

    rows: int  # a day, at the start
    period: str
    threshold: float | None

    @property
    def config(self):
        return MonitorConfig(period=self.period, threshold=self.threshold)

    def periods(self, rng, days, broken_from=math.inf, factor=1.0):
        """Each period's counters. From the day `broken_from`, `factor` times as many rows pass the threshold."""
        config, per_day = self.config, 24 if self.period == "hour" else 1
        first = config.calendar.period_of(config.calendar.moment("2026-01-05"))
        daily, drift, trend = rng.normal(), 0.0, rng.normal() * YEARLY_DRIFT / YEAR / math.sqrt(2)
        for day in range(days):
            daily = PERSISTENCE * daily + math.sqrt(1 - PERSISTENCE**2) * rng.normal()
            drift += trend + rng.normal() * YEARLY_DRIFT / math.sqrt(2 * YEAR)
            is_weekend = day % 7 >= 5
            for hour in range(per_day):
                is_night = per_day > 1 and hour < 6
                rows = (
                    self.rows / per_day * GROWTH ** (day / YEAR) * (0.6 if is_weekend else 1) * (0.3 if is_night else 1)
                )
                shift = drift + DAILY * daily + (WEEKEND if is_weekend else 0) + (NIGHT if is_night else 0)
                scores = rng.normal(shift, size=rng.poisson(rows))
                if day >= broken_from:
                    _break(scores, factor, 1 - NORMAL.cdf(THRESHOLD - shift), rng)
                labels = np.full(len(scores), UNLABELLED, np.int8)
                yield first + day * per_day + hour, Counters.from_rows(scores, labels, pinned=config.pinned)

    def incidents(self, periods):
        """Each rule's incidents, as the day on which each opened."""
        periods = {period: {ALL: counters} for period, counters in periods}
        found = RulesAlone(periods, self.config).incidents(only=RULES)
        first, per_day = min(periods), 24 if self.period == "hour" else 1
        return {rule: [(each.started - first) // per_day for each in found.get((ALL, rule), [])] for rule in RULES}


def _break(scores, factor, share, rng):
    """Change only the `share` past the threshold, which the deciles cannot see."""
    flagged = scores >= THRESHOLD
    if factor < 1:
        scores[flagged & (rng.random(len(scores)) > factor)] = THRESHOLD - 1
    else:
        scores[rng.random(len(scores)) < (factor - 1) * share] = THRESHOLD + 1


def report_false_incidents(runs, rng):
    rows, total, all_years = [], Counter(), 0
    settings = [*product((400, 4000, 40_000), ["day"], (THRESHOLD, None)), (4000, "hour", THRESHOLD)]
    for model in (Model(*setting) for setting in settings):
        years, counts = runs if model.period == "day" else max(runs // 4, 1), Counter()
        for _ in range(years):
            found = model.incidents(model.periods(rng, LEARNING + YEAR))
            counts.update({rule: len(days) for rule, days in found.items()})
        name = f"{model.rows:,} rows a day, by {model.period}, {'a' if model.threshold else 'no'} threshold"
        rows.append([name, years, *(counts[rule] for rule in RULES), f"{counts.total() / years:.2f}"])
        total, all_years = total + counts, all_years + years
    rows.append(["all", all_years, *(total[rule] for rule in RULES), f"{total.total() / all_years:.2f}"])
    table("False incidents of sound models", ["monitors", "years", *RULES, "a year"], rows)


def report_detection(runs, rng):
    rows, start = [], LEARNING + 15
    for threshold, factor in product((THRESHOLD, None), (0, 1 / 6, 3)):
        model, days = Model(4000, "day", threshold), []
        for run in range(runs):
            broken_from = start + run % 7
            found = model.incidents(model.periods(rng, broken_from + 10, broken_from, factor))["flag_rate"]
            days.append(min((day - broken_from + 1 for day in found if day >= broken_from), default=math.inf))
        in_time = f"{np.mean(np.array(days) <= 3):.0%}"
        rows.append(["set" if threshold else "none", f"× {factor:.2g}", runs, median(days), in_time])
    header = ["threshold", "rows past 0.4%", "runs", "median days", "within 3 days"]
    table("A break of the tail alone, at 4,000 rows a day", header, rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--runs", type=int, default=12, help="years for each setting")
    arguments = parser.parse_args()
    rng = np.random.default_rng(arguments.seed)
    report_detection(2 * arguments.runs, rng)
    report_false_incidents(arguments.runs, rng)


if __name__ == "__main__":
    main()
