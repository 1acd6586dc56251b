"""When a period is settled, how its rows then count, and what its labels are worth until then."""

from collections.abc import Mapping
from datetime import datetime
from math import sqrt
from typing import NamedTuple

from rocmonitor.alerts.cutoffs import within_labelled_range
from rocmonitor.alerts.habits import LabelHabits
from rocmonitor.config import MonitorConfig
from rocmonitor.stats import NEGATIVE, Counters, Histogram, Roc
from rocmonitor.stats.label_changes import UNKNOWN_AGE

NEGLIGIBLE, FEW = 0.02, 0.1  # rows without a label, as a share of the rarer label
SURELY = 3  # standard errors
SMALLEST_TILT = 0.02  # of the chance that a labelled row outscores one without a label, from a half
FLIPPED_SHARE = 0.05  # of the positives
FEWEST_DELIVERIES = 3  # one replaced export is a correction, and no habit


class Settling(NamedTuple):
    """How far time has come, as the first period that has not yet reached each stage."""

    current: int  # those before it have ended
    final: int  # they are settled if all their rows have a label
    waited: int  # they are settled in any case

    @staticmethod
    def at(now: datetime, config: MonitorConfig, habits: LabelHabits) -> "Settling":
        """Place the moment `now` in the monitor's calendar."""
        current, waited = config.calendar.period_of(now), config.calendar.period_of(now - config.labels.wait)
        return Settling(current, waited if habits.keeps_wait(config) else current, waited)

    def is_settled(self, period: int, *, awaits_labels: bool) -> bool:
        """Whether a period has ended and, if its labels may still change, has waited for them too."""
        return period < (self.waited if awaits_labels else self.final)


def missing_counts_as_negative(settled: bool, config: MonitorConfig) -> bool:
    """Whether a period's rows without a label are negatives. They are only once the wait for positives is over."""
    return settled and config.labels.missing_is_negative


def as_judged(counters: Counters, settled: bool, config: MonitorConfig, cutoff: float | None = None) -> Counters:
    """A period's stored counters as the history and the rules see them. Rows past the `cutoff` have no label."""
    if missing_counts_as_negative(settled, config):
        counters = counters.with_missing_as_negative()
    return counters if cutoff is None else within_labelled_range(counters, cutoff, config.higher_is)


def is_biased(in_range: Counters, config: MonitorConfig, habits: LabelHabits) -> bool:
    """Whether the labels that provisional rows have so far are known to be no fair sample of those to come."""
    if habits.flips:
        return True
    if _missing_at_most(in_range, NEGLIGIBLE):
        return False
    labelled, unlabelled = Histogram.merge([in_range.positives, in_range.negatives]), in_range.unlabelled
    if config.labels.missing_is_negative or (outscores := Roc(labelled, unlabelled).auc) is None:
        return config.labels.missing_is_negative
    error = sqrt((1 / labelled.effective_count + 1 / unlabelled.effective_count) / 12)  # Mann and Whitney's
    return abs(outscores - 0.5) > max(SURELY * error, SMALLEST_TILT)


def is_decided(in_range: Counters, config: MonitorConfig, habits: LabelHabits) -> bool:
    """Whether so few labels are missing from a provisional period that the rules need not wait for them."""
    may_flip = habits.keeps_wait(config) and habits.flips is not False
    return not may_flip and _missing_at_most(in_range, FEW) and not is_biased(in_range, config, habits)


def labels_flip(periods: Mapping[int, Counters], config: MonitorConfig) -> bool:
    """Whether a fair part of these periods' positives were negatives at first."""
    flipped, deliveries = 0.0, set()
    for period, counters in periods.items():
        lost = counters.changes[(counters.changes["label"] == NEGATIVE) & (counters.changes["count"] < 0)]
        flipped -= lost["count"].sum()
        deliveries |= {period + age for age in set(lost["age"].tolist()) - {UNKNOWN_AGE}}
    is_habit = len(deliveries) >= FEWEST_DELIVERIES or config.labels.has_stated_wait
    return is_habit and flipped > FLIPPED_SHARE * sum(counters.positives.count for counters in periods.values())


def _missing_at_most(counters: Counters, share: float) -> bool:
    return counters.unlabelled.count <= share * min(counters.positives.count, counters.negatives.count)
