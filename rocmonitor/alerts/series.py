"""A segment's period summaries in order, and the lookbacks over them.

A lookback is a stretch of periods that ends at the one being judged. The rules read many at once, each given by the
row of the series at which it starts and the row before which it stops.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rocmonitor.alerts.baseline import Baseline
from rocmonitor.alerts.means import RECENT, Sums
from rocmonitor.alerts.reference import BATCHES, has_usual_labels, learning_periods
from rocmonitor.alerts.summaries import Summaries, has_auc, scored_rows
from rocmonitor.config import ALL, MonitorConfig
from rocmonitor.periods import DAY
from rocmonitor.stats.arrays import Flags, Floats, Integers

LONGEST_LOOKBACK = 8192
STRICTNESS = 4.1  # standard errors, for a lookback of one day
OVERLAP = 1.2  # how fast that falls as lookbacks grow: to 2.9 at 32 days


class Lookbacks(NamedTuple):
    """How far back the rules look, in periods."""

    longest: int
    patience: int  # so many periods near normal resolve an incident, however slight it was
    per_doubling: int = 1  # how many lengths are tried between one and twice that

    @staticmethod
    def of(baseline: Baseline | None, config: MonitorConfig) -> "Lookbacks":
        """They reach back a month. A reference that took longer to fill means rare positives, which need as long."""
        most = 1024 if config.calendar.within_day else 128
        span = Lookbacks.span_of(baseline)
        wanted = max(32, 32 * DAY // config.calendar.length, span)
        if baseline and baseline.reference.origin == BATCHES:
            wanted = most
        elif baseline and not config.calendar.within_day and span > 2 * len(baseline.reference.periods):
            wanted, most = 4 * wanted, LONGEST_LOOKBACK  # most periods are empty, so long lookbacks cost little
        longest = min(1 << (wanted - 1).bit_length(), most)  # the next power of two
        return Lookbacks(longest, min(longest, learning_periods(config)))

    @staticmethod
    def span_of(baseline: Baseline | None) -> int:
        """The periods from the first of a reference to its last, or 0 for one that stands outside the history."""
        if baseline is None or baseline.reference.origin == BATCHES:
            return 0
        return baseline.reference.periods[-1] - baseline.reference.periods[0] + 1

    @property
    def lengths(self) -> Integers:
        """1, 2, 4 and so on, with any lengths between them, up to the longest."""
        steps = np.arange(self.longest.bit_length() * self.per_doubling) / self.per_doubling
        return np.unique(np.minimum(np.round(2**steps), self.longest).astype(np.int64))

    @property
    def reach(self) -> int:
        """How many periods before its own the verdict on a period may depend on."""
        return self.longest + 2 * RECENT


@dataclass(frozen=True)
class Series:
    """The ended periods of one segment in one era, in order. Each array has a row for each period."""

    periods: Integers
    settled: Flags  # or so few labels are missing that the rules need not wait
    summaries: Summaries
    sharers: Integers  # among how many segments the period's allowance of false alerts is split
    per_day: float  # how many periods are judged in a day, and at least 1

    @staticmethod
    def of(periods: Integers, settled: Flags, summaries: Summaries, config: MonitorConfig) -> "Series":
        """A series that has the allowance of false alerts to itself."""
        return Series(periods, settled, summaries, np.ones_like(periods), max(1.0, DAY / config.calendar.length))

    def __getitem__(self, rows: Flags | slice) -> "Series":
        if not isinstance(rows, slice) and rows.all():
            return self
        return Series(self.periods[rows], self.settled[rows], self.summaries[rows], self.sharers[rows], self.per_day)

    def since(self, period: int) -> "Series":
        """The part from `period` on."""
        return self[self.periods.searchsorted(period) :]

    def rows_of(self, first: int, last: int) -> tuple[int, int]:
        """The start and the stop of the rows that hold the periods from `first` to `last`."""
        start, stop = self.periods.searchsorted([first, last + 1]).tolist()
        return start, stop

    @cached_property
    def labelled(self) -> "Series":
        """The settled periods whose share of labels is not far under that of the periods before."""
        labels = self.summaries["positives"] + self.summaries["negatives"]
        keep = self.settled & (labels > 0)
        series, labels = self[keep], labels[keep]
        if not series.summaries["unlabelled"].any():
            return series
        rows = scored_rows(series.summaries)
        recent = series.periods.searchsorted(series.periods - RECENT), np.arange(len(rows)) + 1
        return series[has_usual_labels(labels, rows, Sums(labels)(*recent) / Sums(rows)(*recent))]

    @cached_property
    def ranked(self) -> "Series":
        """The labelled periods that have an AUC."""
        return self.labelled[has_auc(self.labelled.summaries)]

    def strictness(self, last: Integers | int, periods: Integers | Floats | float) -> Floats:
        """The standard errors that a lookback of so many `periods`, up to the row `last`, must exceed.

        A long lookback is nearly the same as the one before, so chance has fewer tries at it and its bar can be lower.
        """
        tries = self.sharers[last] / np.minimum(periods / self.per_day, 32) ** OVERLAP
        return np.asarray(np.sqrt(STRICTNESS**2 + 2 * np.log(tries)))


def share_false_alerts(by_segment: Mapping[str, Series]) -> dict[str, Series]:
    """Let the segments that have rows in a period share half as many false alerts as the whole monitor is allowed."""
    segments = {segment: series for segment, series in by_segment.items() if segment != ALL}
    if not segments:
        return dict(by_segment)
    periods, counts = np.unique(np.concatenate([each.periods for each in segments.values()]), return_counts=True)
    return dict(by_segment) | {
        segment: replace(series, sharers=2 * counts[periods.searchsorted(series.periods)])
        for segment, series in segments.items()
    }
