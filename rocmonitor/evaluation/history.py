"""Writing the history again for every window that holds a changed period."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence

import sqlalchemy as sa

from rocmonitor.alerts.baseline import Baseline
from rocmonitor.alerts.rule_statistics import summarize_by_date
from rocmonitor.alerts.settling import Settling
from rocmonitor.evaluation.baseline_keeper import BaselineKeeper
from rocmonitor.evaluation.job import Job, is_ahead_of_the_clock
from rocmonitor.queries import Row
from rocmonitor.queries.figures import HistoryRows
from rocmonitor.stats import Counters
from rocmonitor.store import baselines, history, monitors, rollups, settings
from rocmonitor.store.statements import in_groups

PERIODS_AT_A_TIME = 200


def settle(job: Job) -> None:
    """Mark as stale what new settings or the passing of time have changed."""
    with job.write() as connection:
        _adopt_settings(connection, job)
        if (before := job.state.evaluated_at) and before > job.now and is_ahead_of_the_clock(before):
            rollups.mark_all_stale(connection, job.name)  # that pass settled periods too early
        rollups.settle(connection, job.name, Settling.at(job.now, job.config, job.habits))


def restate(job: Job) -> set[int]:
    """Write the history of the stale periods again, and return those periods."""
    with job.read() as connection:
        stale = rollups.stale(connection, job.name)
    changed: set[int] = set()
    for segment, periods in stale.items():
        changed.update(_Restatement(job, segment, periods[False], periods[True]).write())
    return changed


def _adopt_settings(connection: sa.Connection, job: Job) -> None:
    digest = settings.digest(job.config, job.state.eras)
    if digest != job.state.settings:
        rollups.mark_all_stale(connection, job.name)
        history.keep_only(connection, job.name, job.config.window_sizes)
        baselines.keep_only(connection, job.name, baselines.eras(job.state))
        monitors.update(connection, job.name, settings=digest, stored_settings=settings.to_store(job.config))


class _Restatement:
    """One segment. Its periods stay stale until the last transaction, so a pass that dies is simply done again."""

    def __init__(self, job: Job, segment: str, changed: list[int], changed_in_batches: list[int]) -> None:
        self.job, self.segment = job, segment
        self.changed_in_batches = changed_in_batches
        self.longest = job.config.window_sizes[-1]
        self.loaded: dict[int, Counters] = {}
        with job.read() as connection:
            stored = baselines.of_segment(connection, job.name, segment, job.config)
        keepers = [BaselineKeeper(job, segment, era, stored.get(era.start)) for era in baselines.eras(job.state)]
        relearnt = [keeper.era for keeper in keepers if keeper.update(changed, bool(changed_in_batches))]
        self.baselines = [(keeper.era, keeper.baseline) for keeper in keepers]
        with job.read() as connection:
            in_relearnt = [
                row.period for era in relearnt for row in rollups.outline(connection, job.name, segment, era)
            ]
            self.changed = sorted({*changed, *in_relearnt})
            reach = range(self.changed[0] - self.longest + 1, self.changed[-1] + self.longest) if self.changed else None
            outline = rollups.outline(connection, job.name, segment, reach) if reach else ()
        self.existing = [row.period for row in outline]
        self.rows = HistoryRows.of(job.name, segment, job.config, job.habits, outline)
        self.summaries: dict[int, bytes | None] = dict.fromkeys(self.changed)

    def write(self) -> list[int]:
        job = self.job
        rows: list[Row] = []
        affected = [period for period in self.existing if _holds_any(_window(period, self.longest), self.changed)]
        for periods in in_groups(affected, PERIODS_AT_A_TIME):
            if rows:
                with job.write() as connection:
                    history.replace(connection, rows, gone=[])
            self._load(periods)
            rows = [row for era, baseline in self.baselines for row in self._restate(_within(era, periods), baseline)]
        emptied = [period for period, summary in self.summaries.items() if summary is None]
        gone = [self.rows.key(_window(period, size)) for period in emptied for size in job.config.window_sizes]
        with job.write() as connection:
            history.replace(connection, rows, gone)
            rollups.mark_restated(connection, job.name, self.segment, self.summaries)
            rollups.mark_restated(connection, job.name, self.segment, dict.fromkeys(self.changed_in_batches), True)
            if self.changed:
                monitors.mark_unjudged(connection, job.name, self.changed[0])
        return self.changed

    def _load(self, periods: Sequence[int]) -> None:
        """Hold the counters of every period in a window that ends at one of these."""
        nearby = _within(range(periods[0] - self.longest + 1, periods[-1] + 1), self.existing)
        needed = [period for period in nearby if _holds_any(range(period, period + self.longest), periods)]
        self.loaded = {period: self.loaded[period] for period in needed if period in self.loaded}
        missing = [period for period in needed if period not in self.loaded]
        with self.job.read() as connection:
            self.loaded.update(rollups.counters(connection, self.job.name, self.segment, missing, self.job.config))

    def _restate(self, periods: Sequence[int], baseline: Baseline | None) -> list[Row]:
        config = self.job.config
        changed = {period: self.loaded[period] for period in periods if period in self.summaries}
        self.summaries.update(summarize_by_date(changed, baseline, config))
        windows = (_window(period, size) for size in config.window_sizes for period in periods)
        stale = [window for window in windows if _holds_any(window, self.changed)]
        return self.rows.over(self.loaded, stale, baseline) if stale else []


def _window(last: int, size: int) -> range:
    return range(last - size + 1, last + 1)


def _within(window: range, periods: Sequence[int]) -> Sequence[int]:
    return periods[bisect_left(periods, window[0]) : bisect_right(periods, window[-1])]


def _holds_any(window: range, periods: Sequence[int]) -> bool:
    return bisect_left(periods, window[0]) < bisect_right(periods, window[-1])
