"""One input's summary and history, with nothing stored and no database loaded."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from rocmonitor.alerts.cutoffs import find_cutoff, rows_in_range
from rocmonitor.alerts.habits import LabelHabits
from rocmonitor.alerts.reference import FIRST_ERA, PeriodCounts, find_reference
from rocmonitor.alerts.rule_statistics import learn_baseline
from rocmonitor.alerts.settling import Settling, as_judged, is_biased
from rocmonitor.config import ALL, MonitorConfig
from rocmonitor.errors import InputError
from rocmonitor.ingest.draft import place
from rocmonitor.ingest.row_sets import in_large_chunks
from rocmonitor.ingest.tally import Tally
from rocmonitor.inputs.reader import read_scores
from rocmonitor.queries import Row
from rocmonitor.queries.figures import HistoryRows
from rocmonitor.stats import Counters


@dataclass(frozen=True)
class CheckedFile:
    """The counters of one input, by segment and period."""

    config: MonitorConfig
    now: datetime
    periods: dict[str, dict[int, Counters]]  # by segment
    has_times: bool
    notes: tuple[str, ...]

    def pooled(self, segment: str = ALL) -> Counters:
        """All periods of one `segment` together."""
        return Counters.merge(self.periods[segment].values())

    def history(self, name: str) -> list[Row]:
        """Give the rows that a new monitor of this `name` would state, period by period, in local time."""
        config, settling = self.config, Settling.at(self.now, self.config, LabelHabits())
        cutoff = find_cutoff(self.pooled(), config.higher_is, config.threshold)
        periods, provisional, biased = {}, set(), set()
        for period, stored in self.periods[ALL].items():
            is_settled = settling.is_settled(period, awaits_labels=stored.unlabelled.count > 0)
            periods[period] = as_judged(stored, is_settled, config, cutoff)
            if not is_settled:
                provisional.add(period)
                if is_biased(rows_in_range(periods[period], cutoff, config.higher_is), config, LabelHabits()):
                    biased.add(period)

        def counts_in(wanted: range) -> list[PeriodCounts]:
            ended = (period for period in periods if period in wanted and period < settling.current)
            return [PeriodCounts.of(period, periods[period], period not in provisional) for period in ended]

        baseline = None
        if reference := find_reference(counts_in, [], ALL, FIRST_ERA, config, self.now):
            baseline = learn_baseline(reference, [periods[period] for period in reference.periods], config)
        history = HistoryRows(name, ALL, config, LabelHabits(cutoffs=((FIRST_ERA.start, cutoff),)), provisional, biased)
        rows = history.over(periods, [range(period, period + 1) for period in periods], baseline)
        return list(map(config.calendar.in_local_time, rows))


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
    return CheckedFile(config, now, dict(periods), has_times, notes)
