"""Writing the summaries of the changed periods again, and the history of every window that holds one."""

from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence

import sqlalchemy as sa

from rocmonitor.alerts.account import Account
from rocmonitor.alerts.baseline import Baseline, summaries_of
from rocmonitor.evaluation.baseline_keeper import BaselineKeeper
from rocmonitor.evaluation.job import Job
from rocmonitor.queries import Row
from rocmonitor.queries.figures import history_key, history_rows
from rocmonitor.store import baselines, history, monitors, rollups
from rocmonitor.store.rollups import Stale
from rocmonitor.store.statements import in_groups

PERIODS_AT_A_TIME = 200


def restate(job: Job) -> set[int]:
    """Write the history of the stale periods again, and return those periods."""
    with job.read() as connection:
        stale = rollups.stale(connection, job.name)
    changed: set[int] = set()
    finished: list[_Restatement] = []
    for count, (segment, periods) in enumerate(stale.items(), start=1):
        finished.append(_Restatement(job, segment, periods))
        finished[-1].work_out()
        if count == len(stale) or sum(len(each.changed) + 1 for each in finished) >= PERIODS_AT_A_TIME:
            with job.write() as connection:
                for each in finished:
                    each.store(connection)
                if stored := {period for each in finished for period in each.changed}:
                    monitors.mark_unjudged(connection, job.name, min(stored))
            changed, finished = changed | stored, []
    return changed


class _Restatement:
    """One segment. Its periods stay stale until it is stored, so a pass that dies is simply done again."""

    def __init__(self, job: Job, segment: str, stale: Mapping[bool, list[Stale]]) -> None:
        self.job, self.segment = job, segment
        self.changed_in_batches = [each.period for each in stale[True]]
        self.longest = job.config.window_sizes[-1] if job.states_history else 1
        self.loaded: dict[int, Account] = {}
        self.rows: list[Row] = []
        with job.read() as connection:
            stored = baselines.of_segment(connection, job.name, segment, job.config)
        keepers = [BaselineKeeper(job, segment, era, stored.get(era.start)) for era in baselines.eras(job.state)]
        relearnt = [keeper.era for keeper in keepers if keeper.update(stale[False], bool(self.changed_in_batches))]
        self.baselines = [(keeper.era, keeper.baseline) for keeper in keepers]
        with job.read() as connection:
            in_relearnt = {
                row.period for era in relearnt for row in rollups.outline(connection, job.name, segment, era)
            }
            self.changed = sorted({*(each.period for each in stale[False]), *in_relearnt})
            reach = range(self.changed[0] - self.longest + 1, self.changed[-1] + self.longest) if self.changed else None
            self.existing = (
                [row.period for row in rollups.outline(connection, job.name, segment, reach)] if reach else []
            )
        to_summarize = {each.period for each in stale[False] if each.has_new_rows or each.is_fair} | in_relearnt
        self.summaries: dict[int, bytes | None] = dict.fromkeys(to_summarize)

    def work_out(self) -> None:
        """Work out the summaries and the rows. Of a long history, all rows but the last few are written on the way."""
        job = self.job
        affected = [period for period in self.existing if period in self.summaries]
        if job.states_history:
            affected = [period for period in self.existing if _holds_any(_window(period, self.longest), self.changed)]
        for periods in in_groups(affected, PERIODS_AT_A_TIME):
            if self.rows:
                with job.write() as connection:
                    history.replace(connection, self.rows, gone=[])
            self._load(periods)
            self.rows = [row for era, of in self.baselines for row in self._restate(_within(era, periods), of)]
        self.loaded, self.baselines = {}, []  # other segments are worked out before this one is stored

    def store(self, connection: sa.Connection) -> None:
        """Write what was worked out, and note that the periods are no longer stale."""
        job = self.job
        emptied = [period for period, summary in self.summaries.items() if summary is None]
        windows = (_window(period, size) for period in emptied for size in job.config.window_sizes)
        gone = [history_key(job.name, self.segment, window, job.config) for window in windows]
        unchanged = [period for period in self.changed if period not in self.summaries]
        history.replace(connection, self.rows, gone)
        rollups.mark_restated(connection, job.name, self.segment, self.summaries, unchanged)
        in_batches = dict.fromkeys(self.changed_in_batches)
        rollups.mark_restated(connection, job.name, self.segment, in_batches, reference=True)

    def _load(self, periods: Sequence[int]) -> None:
        """Hold the account of every period in a window that ends at one of these."""
        job, nearby = self.job, _within(range(periods[0] - self.longest + 1, periods[-1] + 1), self.existing)
        needed = [period for period in nearby if _holds_any(range(period, period + self.longest), periods)]
        self.loaded = {period: self.loaded[period] for period in needed if period in self.loaded}
        missing = [period for period in needed if period not in self.loaded]
        with job.read() as connection:
            found = rollups.accounts(connection, job.name, self.segment, missing, job.config, job.habits)
            self.loaded |= {each.period: each for each in found}

    def _restate(self, periods: Sequence[int], baseline: Baseline | None) -> list[Row]:
        job = self.job
        self.summaries |= summaries_of(
            [self.loaded[at] for at in periods if at in self.summaries], baseline, job.config
        )
        windows = (_window(period, size) for size in job.config.window_sizes for period in periods)
        stale = [window for window in windows if _holds_any(window, self.changed)] if job.states_history else []
        return history_rows(job.name, self.segment, self.loaded, stale, baseline) if stale else []


def _window(last: int, size: int) -> range:
    return range(last - size + 1, last + 1)


def _within(window: range, periods: Sequence[int]) -> Sequence[int]:
    return periods[bisect_left(periods, window[0]) : bisect_right(periods, window[-1])]


def _holds_any(window: range, periods: Sequence[int]) -> bool:
    return bisect_left(periods, window[0]) < bisect_right(periods, window[-1])
