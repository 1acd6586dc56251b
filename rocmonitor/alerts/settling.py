"""When a period is settled, and how its rows without a label then count."""

from datetime import datetime
from typing import NamedTuple

from rocmonitor.config import MonitorConfig
from rocmonitor.stats import Counters


class Settling(NamedTuple):
    """How far time has come. Periods before `current` have ended, and those before `waited` await no more labels."""

    current: int
    waited: int

    @staticmethod
    def at(now: datetime, config: MonitorConfig) -> "Settling":
        """Place the moment `now` in the monitor's calendar."""
        return Settling(config.calendar.period_of(now), config.calendar.period_of(now - config.labels.wait))

    def is_settled(self, period: int, *, awaits_labels: bool) -> bool:
        """Whether a period has ended and, if some of its rows have no label, has waited for them too."""
        return period < (self.waited if awaits_labels else self.current)


def missing_counts_as_negative(settled: bool, config: MonitorConfig) -> bool:
    """Whether a period's rows without a label are negatives. They are only once the wait for positives is over."""
    return settled and config.labels.missing_is_negative


def as_judged(counters: Counters, settled: bool, config: MonitorConfig) -> Counters:
    """A period's stored counters as the history and the rules see them."""
    return counters.with_missing_as_negative() if missing_counts_as_negative(settled, config) else counters
