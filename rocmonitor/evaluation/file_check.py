"""One input's summary and history, with nothing stored and no database loaded."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from rocmonitor.alerts.baseline import Baseline
from rocmonitor.alerts.reference import Volume, choose_reference
from rocmonitor.config import ALL, MonitorConfig
from rocmonitor.errors import InputError
from rocmonitor.evaluation.figures import figures, history_key
from rocmonitor.ingest.draft import place
from rocmonitor.ingest.tally import Tally
from rocmonitor.inputs import read_scores
from rocmonitor.stats import Counters


@dataclass(frozen=True)
class Checked:
    config: MonitorConfig
    now: datetime
    periods: dict[str, dict[int, Counters]]  # by segment
    has_times: bool
    notes: tuple[str, ...]

    def pooled(self, segment: str = ALL) -> Counters:
        return Counters.merge(self.periods[segment].values())

    def history(self, name: str) -> Iterator[dict[str, Any]]:
        """What a new monitor would state for these rows, period by period."""
        baseline = self._baseline()
        for period, counters in self.periods[ALL].items():
            key = history_key(name, ALL, range(period, period + 1), self.config)
            yield {**key, "settled": self._is_settled(period), **figures(counters, baseline, self.config)}

    def _is_settled(self, period: int) -> bool:
        end, awaits_labels = self.config.calendar.end(period), self.periods[ALL][period].unlabelled.count > 0
        return end + awaits_labels * self.config.labels.wait <= self.now

    def _baseline(self) -> Baseline | None:
        periods, current = self.periods[ALL], self.config.calendar.period_of(self.now)
        volumes = [
            Volume(period, of.positives.count, of.negatives.count, of.unlabelled.count, self._is_settled(period))
            for period, of in periods.items()
            if period < current
        ]
        choice = choose_reference(volumes, self.config, given=False)
        return Baseline.learn([periods[period] for period in choice.periods], choice, self.config) if choice else None


def check(data: Any, config: MonitorConfig, now: datetime, progress: Callable[[float], None] | None = None) -> Checked:
    tally, has_times = Tally(config), False
    notes: tuple[str, ...] = ()
    for rows in read_scores(data, config, now, progress=progress, labels_may_follow=False):
        has_times, notes = rows.times is not None, rows.notes
        tally.add(*place(rows, config.calendar, now))
    tally.count_kept()
    periods: dict[str, dict[int, Counters]] = defaultdict(dict)
    for (period, segment), counters in tally.drain():
        if counters.row_count:
            periods[segment][period] = counters
    if not periods:
        raise InputError("There are no rows to count. Check the file, and `ignore`.")
    return Checked(config, now, dict(periods), has_times, notes)
