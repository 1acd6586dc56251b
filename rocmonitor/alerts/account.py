"""The account of a period: how far its labels have come, and which of its figures can be stated.

It is a pure function of the period's counters, the present, the settings and the monitor's habits. The pass, `check`,
`replay` and the queries all go by it, and what is stored of it is a cache.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from enum import IntEnum
from functools import cached_property
from math import sqrt
from typing import Any, NamedTuple

from rocmonitor.alerts.cutoffs import barring_unlabelled, cut_at, is_lifted
from rocmonitor.config import MonitorConfig
from rocmonitor.periods import from_micros
from rocmonitor.stats import Counters, Histogram, Roc
from rocmonitor.stats.counters import Scale

NEGLIGIBLE, FEW = 0.02, 0.1  # rows without a label, as a share of the rarer label: they cannot mislead, or matter
SURELY = 3  # standard errors, for a test that is made once and not anew in every period


class Stage(IntEnum):
    """The life of a period. The numbers are stored."""

    OPEN = 0  # it has not ended
    YOUNG = 1  # its labels are still coming
    SETTLED = 2


class Cutoff(NamedTuple):
    """The score from which labels end, in the periods from `start` on. None where they do not."""

    start: int
    score: float | None
    strictest: float | None  # in its era. The rules compare periods on the scores before this one
    version: str = ""  # each has its own scale, and so its own cut-off, which holds for all its periods


class Habits(NamedTuple):
    """How a monitor's labels come. Each pass derives it from the deliveries, and stores it under these names."""

    has_ages: bool = False  # some labels come after their period
    flips: bool | None = None  # whether negatives turn positive later; None while that cannot be told
    dated_from: int | None = None  # the first backfilled period whose labels say when they became known
    cutoffs: tuple[Cutoff, ...] = ()
    stalled_since: int | None = None  # in microseconds: when labels were due that have not come

    @staticmethod
    def of(stored: Mapping[str, Any] | None) -> "Habits":
        """Read the stored form."""
        habits = Habits(**stored or {})
        return habits._replace(cutoffs=tuple(Cutoff(*cutoff) for cutoff in habits.cutoffs))

    def cutoff_in(self, period: int, version: str = "") -> Cutoff:
        """Where the labels of this period end, among the scores of one version."""
        found = (each for each in reversed(self.cutoffs) if each.version == version and each.start <= period)
        return next(found, Cutoff(period, None, None))

    def keeps_wait(self, config: MonitorConfig) -> bool:
        """Whether even a period whose rows all have a label stays young until `labels.wait` is over."""
        return bool(self.flips) or config.labels.has_stated_wait


class Clock(NamedTuple):
    """The present, as the first period that has not yet reached each point of its life."""

    open_from: int
    young_from: int  # among those whose rows all have a label
    awaited_from: int  # among the others

    @staticmethod
    def at(now: datetime, config: MonitorConfig, habits: Habits) -> "Clock":
        """Place `now` in the monitor's calendar. Time spent on a feed that is dead does not count as waiting."""
        waited_until = now if habits.stalled_since is None else min(now, from_micros(habits.stalled_since))
        open_from, awaited_from = map(config.calendar.period_of, (now, waited_until - config.labels.wait))
        return Clock(open_from, awaited_from if habits.keeps_wait(config) else open_from, awaited_from)

    def stage_of(self, period: int, *, awaits_labels: bool) -> Stage:
        """A segment shares the stage of all the period's rows, so `awaits_labels` is about those."""
        if period >= self.open_from:
            return Stage.OPEN
        return Stage.YOUNG if period >= (self.awaited_from if awaits_labels else self.young_from) else Stage.SETTLED


@dataclass(frozen=True)
class Account:
    """One period of one segment, from its `stored` counters."""

    stored: Counters
    period: int
    stage: Stage
    config: MonitorConfig
    habits: Habits

    @staticmethod
    def at(clock: Clock, stored: Counters, period: int, config: MonitorConfig, habits: Habits) -> "Account":
        """The account of all a period's rows."""
        stage = clock.stage_of(period, awaits_labels=stored.unlabelled.count > 0)
        return Account(stored, period, stage, config, habits)

    @cached_property
    def cutoffs(self) -> dict[str, float]:
        """The score from which each version's rows get no label, unless their own labels show otherwise."""
        found = {}
        for version, rows in self.stored.versions.items() if self.habits.cutoffs else ():
            score = self.habits.cutoff_in(self.period, version).score
            if score is not None and not is_lifted(rows, score, self.config.higher_is):
                found[version] = score
        return found

    @property
    def cutoff(self) -> float | None:
        """That of the version with most rows."""
        return self.cutoffs.get(self.stored.version)

    @property
    def guessed_cutoff(self) -> float | None:
        """The cut-off, unless `labels.never` said which of its rows get no label."""
        return self.cutoff if self.stored.barred is None else None

    @cached_property
    def counted(self) -> Counters:
        """Its rows, with those that get no outcome barred, and missing labels as negatives once the wait is over."""
        counters = self.stored.with_each_part(self._barring_unlabelled) if self.cutoffs else self.stored
        if self.stage is Stage.SETTLED and self.config.labels.missing_is_negative:
            counters = counters.with_missing_as_negative()
        return counters

    def _barring_unlabelled(self, scale: Scale, part: Counters) -> Counters:
        if part.barred is not None or scale.version not in self.cutoffs:
            return part
        return barring_unlabelled(part, self.cutoffs[scale.version], self.config.higher_is)

    @cached_property
    def shown(self) -> Counters:
        """Its rows as every figure counts them."""
        return self.counted.with_barred_as_unlabelled()

    @cached_property
    def compared(self) -> Counters:
        """Its rows as the rules hold them against others: on the scores that get labels throughout the era."""
        _, own, strictest, _ = self.habits.cutoff_in(self.period, self.stored.version)
        if strictest is None or strictest == own:
            return self.counted
        return cut_at(self.counted, strictest, self.config.higher_is)

    @cached_property
    def is_fair(self) -> bool:
        """Whether its labels so far can stand for all that will come. If not, its rates are withheld."""
        return self.stage is Stage.SETTLED or are_labels_fair(self.counted, self.config, self.habits)

    @cached_property
    def is_complete(self) -> bool:
        """Whether it is settled, or so few labels can still come that the rules need not wait for them."""
        if self.stage is not Stage.YOUNG:
            return self.stage is Stage.SETTLED
        may_flip = self.habits.keeps_wait(self.config) and self.habits.flips is not False
        return not may_flip and _lacks_at_most(self.counted, FEW) and self.is_fair

    @property
    def awaited_rows(self) -> Counters:
        """Its rows that have a label or may get one, as the rules compare them."""
        if self.compared.barred is None:
            return self.compared
        return self.compared.with_each_part(lambda _, part: replace(part, barred=None))


def account_of_reference(
    stored: Counters, period: int, cutoffs: Mapping[str, float | None], config: MonitorConfig
) -> Account:
    """Reference batches that do not say which rows would get no outcome are cut where production's labels end."""
    if config.labels.missing_is_negative:
        stored = stored.with_missing_as_negative()

    def cut(scale: Scale, part: Counters) -> Counters:
        cutoff = cutoffs.get(scale.version)
        return part if cutoff is None or part.barred is not None else cut_at(part, cutoff, config.higher_is)

    return Account(stored.with_each_part(cut), period, Stage.SETTLED, config, Habits())


def are_labels_fair(young: Counters, config: MonitorConfig, habits: Habits) -> bool:
    """Whether nothing shows that the labels which these rows have so far differ from those to come."""
    if habits.flips:
        return False
    if _lacks_at_most(young, NEGLIGIBLE):
        return True
    if config.labels.missing_is_negative:
        return False
    return all(map(_are_labels_scattered, young.versions.values()))


def _are_labels_scattered(young: Counters) -> bool:
    """Whether the rows with a label score like those without."""
    labelled, unlabelled = Histogram.merge([young.positives, young.negatives]), young.unlabelled
    if (outscores := Roc(labelled, unlabelled).auc) is None:
        return True
    error = sqrt((1 / labelled.effective_count + 1 / unlabelled.effective_count) / 12)  # Mann and Whitney's
    return abs(outscores - 0.5) <= max(SURELY * error, NEGLIGIBLE)


def _lacks_at_most(counters: Counters, share: float) -> bool:
    return counters.unlabelled.count <= share * min(counters.positives.count, counters.negatives.count)
