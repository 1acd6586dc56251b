"""How often the rule `calibration` cries wolf where only the base rate swings, and how soon it sees a lasting change.

    python benchmarks/outcomes.py [--seed N] [--runs N]

Simulated rows go through the real counters, reference, summaries, rule and transitions.
"""

import argparse
import math
from dataclasses import dataclass
from statistics import median

import numpy as np
from rules_alone import RulesAlone

from rocmonitor.config import ALL, MonitorConfig
from rocmonitor.stats import NEGATIVE, POSITIVE, Counters

# The standard deviation of the log of the base rate, and its correlation from one day to the next.
BASE_RATES = {
    "steady": (0, 0),
    "calm": (0.1, 0.9),
    "drifting": (0.3, 0.95),
    "swinging": (0.7, 0.9),
    "in bursts": (1.5, 0.5),
}
PERIODS_A_YEAR = {"day": 365, "week": 52, "month": 12}
FIRST_PERIOD = 24_000  # which has a date in days, weeks and months
FACTORS = (1.5, 1.87, 3, 0.5)


@dataclass(frozen=True)
class Setting:
    period: str
    positives: int  # in a period, usually

    def periods(self, rng, base_rate, factors):
        """The counters of a period for each of the `factors`, by which its positives are multiplied."""
        swing, persistence = BASE_RATES[base_rate]
        days, level = round(365 / PERIODS_A_YEAR[self.period]), rng.normal()
        for factor in factors:
            usual = 0.0
            for _ in range(days):
                level = persistence * level + math.sqrt(1 - persistence**2) * rng.normal()
                usual += math.exp(swing * level - swing**2 / 2) / days
            counts = rng.poisson([factor * usual * self.positives, max(200, 10 * self.positives)])
            labels = np.repeat(np.array([POSITIVE, NEGATIVE], np.int8), counts)
            yield Counters.from_rows((rng.normal(size=len(labels)) + 1.4 * (labels == POSITIVE)).round(1), labels)

    def incidents(self, rng, base_rate, factor=1.0):
        """When the incidents of a year started, in periods. From its first quarter on, the positives are multiplied."""
        config, year = MonitorConfig(period=self.period), PERIODS_A_YEAR[self.period]
        learning = max({"day": 30, "week": 12, "month": 6}[self.period], 300 // self.positives)
        periods = list(self.periods(rng, base_rate, [1.0] * (learning + year // 4) + [factor] * (year - year // 4)))
        monitor = RulesAlone({number: {ALL: each} for number, each in enumerate(periods, FIRST_PERIOD)}, config)
        return [started - FIRST_PERIOD - learning for started in monitor.openings("calibration")]

    def __str__(self):
        return f"{self.positives} a {self.period}"


SETTINGS = [Setting("day", 2), Setting("day", 10), Setting("day", 50)]
SETTINGS += [Setting("week", 200), Setting("month", 50), Setting("month", 500)]


def delay(setting, rng, factor, runs):
    start = PERIODS_A_YEAR[setting.period] // 4
    found = [
        [first - start + 1 for first in setting.incidents(rng, "calm", factor) if first >= start] for _ in range(runs)
    ]
    middle = median(each[0] if each else math.inf for each in found)
    return "not seen" if math.isinf(middle) else f"{middle:g}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=2)
    parser.add_argument("--runs", type=int, default=16)
    options = parser.parse_args()
    rng, rates = np.random.default_rng(options.seed), []
    print(f"False incidents a monitor-year, of {options.runs} years each; then the median periods to see a factor")
    print("| Positives |", " | ".join([*BASE_RATES, *(f"× {factor}" for factor in FACTORS)]), "|")
    for setting in SETTINGS:
        row = [np.mean([len(setting.incidents(rng, kind)) for _ in range(options.runs)]) for kind in BASE_RATES]
        delays = [delay(setting, rng, factor, options.runs // 8 * 2 + 1) for factor in FACTORS]
        print(f"| {setting} |", " | ".join([*(f"{rate:.2f}" for rate in row), *delays]), "|", flush=True)
        rates += row
    print(f"Over all: {np.mean(rates):.3f} a monitor-year. The aim is at most 0.05.")


if __name__ == "__main__":
    main()
