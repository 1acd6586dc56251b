"""A monitor without its database: counters go through the real accounts, reference, summaries, rules and transitions.

It is many times quicker than a replay and finds the same incidents, since they do not depend on when passes run.
"""

import math
from dataclasses import replace

import numpy as np

from rocmonitor.alerts.account import Account, Cutoff, Habits, Stage
from rocmonitor.alerts.ages import AgeTables, age_table
from rocmonitor.alerts.baseline import Baseline, summaries_of
from rocmonitor.alerts.habits import cutoff_in
from rocmonitor.alerts.judge import History, find_incidents
from rocmonitor.alerts.outlook import look_out
from rocmonitor.alerts.reference import AUTOMATIC, FIRST_ERA, PeriodCounts, choose_reference, learning_periods
from rocmonitor.alerts.rules import RULES
from rocmonitor.alerts.summaries import SUMMARY, Series
from rocmonitor.config import ALL


class RulesAlone:
    """Judges `periods`, which maps each period's number to its counters by segment, with all their labels in."""

    def __init__(self, periods, config, *, has_ages=False, reference=None):
        self.config, self.baselines, self.summaries, self.tables = config, {}, {}, {}
        opening = [cells[ALL] for cells in periods.values()][: learning_periods(config)]
        cutoff = cutoff_in(opening, min(periods), config) if has_ages else None
        self.habits = Habits(has_ages, False, cutoffs=(Cutoff(FIRST_ERA.start, cutoff, cutoff),))
        for segment in {segment for cells in periods.values() for segment in cells}:
            accounts = self.accounts({at: cells[segment] for at, cells in periods.items() if segment in cells})
            counts = [PeriodCounts.of(at, account.counted, True) for at, account in accounts.items()]
            if chosen := reference or choose_reference(counts, AUTOMATIC, config):
                self.baselines[segment] = Baseline.learn(chosen, [accounts[at] for at in chosen.periods], config)
            self.summaries[segment] = summaries_of(list(accounts.values()), self.baselines.get(segment), config)
            if has_ages:
                tables = [age_table(each.awaited_rows, config.higher_is) for each in accounts.values()]
                packed = [table.astype("<f8").tobytes() for table in tables]
                self.tables[segment] = AgeTables.from_bytes(list(accounts), packed, max(map(len, tables)))

    @property
    def first_judged(self):
        return self.baselines[ALL].reference.first_judged

    def accounts(self, counters):
        return {at: Account(each, at, Stage.SETTLED, self.config, self.habits) for at, each in counters.items()}

    def then(self, start, counters=()):
        """The summaries of the whole monitor, had these counters followed instead from the period `start` on."""
        accounts = list(self.accounts(dict(enumerate(counters, start))).values())
        before = {at: summary for at, summary in self.summaries[ALL].items() if at < start}
        return {ALL: before | summaries_of(accounts, self.baselines[ALL], self.config)}

    def history(self, summaries=None, settled_before=math.inf):
        series = {}
        for segment, own in (summaries or self.summaries).items():
            periods = np.array(list(own))
            series[segment] = Series(periods, periods < settled_before, np.frombuffer(b"".join(own.values()), SUMMARY))
        baselines = {FIRST_ERA.start: self.baselines}
        return History(self.config, [FIRST_ERA], baselines, series, tables=self.tables, habits=self.habits)

    def incidents(self, history=None, only=RULES):
        """The incidents by segment and rule."""
        off = self.config.alerts.model_copy(update={"off": tuple(set(RULES) - set(only))})
        history = replace(history or self.history(), config=self.config.model_copy(update={"alerts": off}))
        return find_incidents(history, {}, FIRST_ERA.start, lambda era: None)

    def openings(self, rule, history=None):
        """The periods in which the whole monitor's incidents of one rule opened."""
        return [incident.started for incident in self.incidents(history, [rule]).get((ALL, rule), [])]

    def detectable(self, history):
        """The drops that `status` says would be caught, by horizon."""
        return look_out(history.context(ALL, range(history.newest, history.newest + 1)), []).detectable


def table(title, header, rows):
    print(f"\n{title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(map(str, row))} |", flush=True)
