"""One input's summary and history, with nothing stored and no database loaded."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from rocmonitor.alerts.habits import LabelHabits
from rocmonitor.alerts.learning import learn_baseline
from rocmonitor.alerts.reference import FIRST_ERA, PeriodCounts, find_reference
from rocmonitor.alerts.selection import find_cutoff, rows_in_range
from rocmonitor.alerts.settling import Settling, as_judged, is_biased
from rocmonitor.config import ALL, MonitorConfig
from rocmonitor.errors import InputError
from rocmonitor.evaluation.caveats import with_caveats
from rocmonitor.evaluation.figures import figures, history_key
from rocmonitor.ingest.draft import place
from rocmonitor.ingest.tally import Tally
from rocmonitor.inputs import read_scores
from rocmonitor.stats import Counters


@dataclass(frozen=True)
class Checked:
    """The counters of one input, by segment and period."""

    config: MonitorConfig
    now: datetime
    periods: dict[str, dict[int, Counters]]  # by segment
    has_times: bool
    notes: tuple[str, ...]

    def pooled(self, segment: str = ALL) -> Counters:
        """All periods of one `segment` together."""
        return Counters.merge(self.periods[segment].values())

    def history(self, name: str) -> Iterator[dict[str, Any]]:
        """What a new monitor would state for these rows, period by period."""
        config, settling = self.config, Settling.at(self.now, self.config, LabelHabits())
        periods, settled = {}, {}
        cutoff = find_cutoff(self.pooled(), config.higher_is, config.threshold)
        for period, stored in self.periods[ALL].items():
            settled[period] = settling.is_settled(period, awaits_labels=stored.unlabelled.count > 0)
            periods[period] = as_judged(stored, settled[period], config, cutoff)

        def counts_in(wanted: range) -> list[PeriodCounts]:
            ended = (period for period in periods if period in wanted and period < settling.current)
            return [PeriodCounts.of(period, periods[period], settled[period]) for period in ended]

        baseline = None
        if reference := find_reference(counts_in, [], ALL, FIRST_ERA, config, self.now):
            baseline = learn_baseline(reference, [periods[period] for period in reference.periods], config)
        spans = [range(period, period + 1) for period in periods]
        for span, row in zip(spans, figures(periods, spans, baseline, config), strict=True):
            in_range = rows_in_range(periods[span.start], cutoff, config.higher_is)
            biased = not settled[span.start] and is_biased(in_range, config, LabelHabits())
            key = history_key(name, ALL, span, config) | {"settled": settled[span.start]}
            yield key | with_caveats(row, biased, cutoff, config)


def check(data: Any, config: MonitorConfig, now: datetime, progress: Callable[[float], None] | None = None) -> Checked:
    """Count `data` as an ingest would. Raises `InputError` if it cannot be read or has no rows."""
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
