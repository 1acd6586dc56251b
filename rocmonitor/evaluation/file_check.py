"""One input's summary and history, with nothing stored and no database loaded."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from rocmonitor.alerts.account import Account, Clock, Habits, Stage
from rocmonitor.alerts.baseline import Baseline
from rocmonitor.alerts.habits import cutoff_in, cutoff_of_version, find_cutoffs, labels_look_final, opening_periods
from rocmonitor.alerts.reference import FIRST_ERA, PeriodCounts, find_reference
from rocmonitor.config import ALL, MonitorConfig
from rocmonitor.errors import InputError
from rocmonitor.ingest.draft import place
from rocmonitor.ingest.receipts import near_twins
from rocmonitor.ingest.row_sets import in_large_chunks
from rocmonitor.ingest.tally import Tally
from rocmonitor.inputs.columns import MOST_NOTES
from rocmonitor.inputs.reader import read_scores
from rocmonitor.queries import Row
from rocmonitor.queries.figures import history_rows
from rocmonitor.stats import Counters


@dataclass(frozen=True)
class CheckedFile:
    """The accounts of one input, by segment and period."""

    config: MonitorConfig
    now: datetime
    periods: dict[str, dict[int, Account]]  # by segment
    has_times: bool
    notes: tuple[str, ...]

    def pooled(self, segment: str = ALL) -> Counters:
        """All periods of one `segment` together. The labels of young ones are left out where they would mislead."""
        accounts = self.periods[segment].values()
        if not any(each.is_fair and each.shown.positives.count for each in accounts):
            return Counters.merge(each.shown for each in accounts)
        return Counters.merge(each.shown if each.is_fair else each.shown.without_labels() for each in accounts)

    def history(self, name: str) -> list[Row]:
        """Give the rows that a new monitor of this `name` would state, period by period, in local time."""
        config, whole = self.config, self.periods[ALL]
        reference = find_reference(self._counts_in, [], ALL, FIRST_ERA, config, self.now)
        baseline = Baseline.learn(reference, [whole[at] for at in reference.periods], config) if reference else None
        rows = history_rows(name, ALL, whole, [range(period, period + 1) for period in whole], baseline)
        return list(map(config.calendar.in_local_time, rows))

    def _counts_in(self, wanted: range) -> list[PeriodCounts]:
        ended = (each for at, each in self.periods[ALL].items() if at in wanted and each.stage is not Stage.OPEN)
        return [PeriodCounts.of(each.period, each.stored, each.is_complete).as_judged(self.config) for each in ended]


def check(
    data: Any, config: MonitorConfig, now: datetime, progress: Callable[[float], None] | None = None
) -> CheckedFile:
    """Count `data` as an ingest would. Raises `InputError` if it cannot be read or has no rows."""
    tally, has_times = Tally(config), False
    notes: tuple[str, ...] = ()
    for rows in in_large_chunks(read_scores(data, config, now, progress=progress, labels_may_follow=False)):
        has_times, notes = rows.times is not None, rows.notes
        tally.add(*place(rows, config.calendar, now))
    tally.count_kept()
    periods: dict[str, dict[int, Counters]] = defaultdict(dict)
    for (period, segment), counters in tally.drain():
        if counters.row_count:
            periods[segment][period] = counters
    if not periods:
        raise InputError("There are no rows to count. Check the file, and `ignore`.")
    notes += tuple(near_twins(periods.keys() - {ALL}, set()))[:MOST_NOTES]
    return CheckedFile(config, now, _accounts(periods, config, now), has_times, notes)


def _accounts(
    periods: dict[str, dict[int, Counters]], config: MonitorConfig, now: datetime
) -> dict[str, dict[int, Account]]:
    """What a new monitor would make of these periods, if they were its first delivery."""
    whole = periods[ALL]
    cutoffs = find_cutoffs(
        [FIRST_ERA],
        lambda span: {period: counters.positives.count for period, counters in whole.items() if period in span},
        lambda _, opening: cutoff_in((whole[period] for period in opening), opening[0], config),
        config,
    )
    for segment, own in periods.items():
        if version := config.version_of(segment):
            opening = opening_periods({period: counters.positives.count for period, counters in own.items()}, config)
            cutoffs += cutoff_of_version(version, {period: own[period] for period in opening}, config)
    current = config.calendar.period_of(now)
    ended = [PeriodCounts.of(period, counters, False) for period, counters in whole.items() if period < current]
    is_unknown = config.labels.has_stated_wait and not labels_look_final(ended, [], config)
    habits = Habits(flips=None if is_unknown else False, cutoffs=cutoffs)
    clock = Clock.at(now, config, habits)
    stages = {period: clock.stage_of(period, awaits_labels=of.unlabelled.count > 0) for period, of in whole.items()}
    return {
        segment: {period: Account(counters, period, stages[period], config, habits) for period, counters in own.items()}
        for segment, own in periods.items()
    }
