"""Labels keep coming, but none is positive."""

from datetime import timedelta

import numpy as np

from rocmonitor.alerts.incidents import Figures, Finding
from rocmonitor.alerts.means import Sums
from rocmonitor.alerts.rules.base import Context, PeriodRule, Reading
from rocmonitor.config import ALL, MonitorConfig
from rocmonitor.stats.arrays import Floats, Integers

SHORTEST_STOP = timedelta(days=3)  # longer than a weekend
STRAYS = 1 / 50  # so small a share of the expected positives is as good as none
FEWEST_EXPECTED = 30
PLENTY_EXPECTED = 200
UNLIKELY = 1e-8
FEWEST_PERIODS = 3
FEWEST_ROWS = 1000  # to say that there never were any positives
FEWEST_TO_RECOVER = 3


class NoPositives(PeriodRule):
    """Fires when positives stop, judged by the periods just before, so that it works while the monitor is learning.

    Base rates swing and fraud comes in bursts, so many expected positives are not enough. So long a run of periods
    without any must also be unlikely, given how many of the earlier periods had none.
    """

    name = "no_positives"
    text = "{positives:,} of {labelled:,} labelled rows were positive {when}"
    chart = "auc"
    explained_by = ("unmatched_labels", "no_data")
    calm = 0.5  # the excess is 1 where positives have stopped, and otherwise 0

    def __init__(self, context: Context) -> None:
        self.series, self._lookbacks = context.series.labelled, context.lookbacks
        self._shortest = SHORTEST_STOP / context.config.calendar.length
        positives = self.series.summaries["positives"]
        self._positives, self._labelled = Sums(positives), Sums(positives + self.series.summaries["negatives"])
        self._empty_periods = Sums(positives == 0)

    @classmethod
    def can_run(cls, context: Context) -> bool:
        return context.segment == ALL

    def read(self, starts: Integers, stops: Integers) -> Reading:
        firsts = self._first_earlier(stops)
        positives, expected = self._positives(starts, stops), self._expected(starts, stops)
        span = self.series.periods[stops - 1] - self.series.periods[starts] + 1
        has_stopped = (positives <= STRAYS * expected) & (span >= self._shortest)

        earlier, empty = starts - firsts, self._empty_periods(firsts, starts)
        chance_of_run = ((empty + 1) / (earlier + 2)) ** (stops - starts)
        unlikely = (expected >= FEWEST_EXPECTED) & (chance_of_run < UNLIKELY)
        unheard_of = (expected >= PLENTY_EXPECTED) & (empty == 0) & (earlier >= FEWEST_PERIODS)
        long_and_large = (span >= self._lookbacks.patience) & (self._labelled(starts, stops) >= FEWEST_ROWS)
        never_any = (empty == earlier) & long_and_large

        fires = has_stopped & (unlikely | unheard_of | never_any)
        excess = np.where(positives < np.maximum(STRAYS * expected, FEWEST_TO_RECOVER), 1.0, 0.0)
        return Reading(excess, np.full(excess.shape, 0.01), fires)

    def figures(self, start: int, stop: int) -> Figures:
        return {
            "positives": int(self._positives(start, stop)),
            "labelled": int(self._labelled(start, stop)),
            "expected_positives": float(self._expected(np.array([start]), np.array([stop]))[0]),
        }

    @classmethod
    def describe(cls, finding: Finding, config: MonitorConfig) -> str:
        expected = finding.figures["expected_positives"]
        usual = f", where about {expected:,.0f} are usual" if expected else ""
        advice = "There is no AUC without positives: check where the labels come from."
        return f"{super().describe(finding, config)}{usual}. {advice}"

    def _first_earlier(self, stops: Integers) -> Integers:
        """The first row that says what is usual for a lookback."""
        return self.series.periods.searchsorted(self.series.periods[stops - 1] - self._lookbacks.reach)

    def _expected(self, starts: Integers, stops: Integers) -> Floats:
        firsts = self._first_earlier(stops)
        usual_rate = self._positives(firsts, starts) / np.maximum(self._labelled(firsts, starts), 1)
        return np.asarray(usual_rate * self._labelled(starts, stops))
