"""The two kinds of rule, and what each is given: one judges the periods, and the other the present moment."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from rocmonitor.alerts.baseline import Baseline, LabelBaseline
from rocmonitor.alerts.incidents import Figures, Finding
from rocmonitor.alerts.means import Means, RateBaseline, Sums
from rocmonitor.alerts.memory import AlertMemory
from rocmonitor.alerts.series import Lookbacks, Series
from rocmonitor.alerts.summaries import Summaries, auc_variances, label_counts
from rocmonitor.alerts.wording import label_words, show_span
from rocmonitor.alerts.young_periods import YoungPeriods
from rocmonitor.config import MonitorConfig
from rocmonitor.stats import Counters
from rocmonitor.stats.arrays import Flags, Floats, Integers

FEWEST_LABELS = 10
ROUNDING = 1e-3  # effective counts are sums of floats, so ten rows can come to a little under 10


class Rule(ABC):
    """What every rule declares."""

    name: ClassVar[str]
    chart: ClassVar[str | None] = None  # the history column on whose chart its incidents are shaded
    # While one of these rules fires, a new incident of this one is no news.
    explained_by: ClassVar[tuple[str, ...]] = ()


@dataclass(frozen=True)
class Context:
    """One segment in one era, as a period rule is given it."""

    segment: str
    era: range
    series: Series
    baseline: Baseline | None
    config: MonitorConfig
    previous: LabelBaseline | None = None  # the whole monitor's in the era before, as people last knew it
    ongoing: Series | None = None  # the period that has not ended, so far. Only the whole monitor has it
    young: YoungPeriods | None = None  # where labels are late, and the reference by age is complete

    @property
    def has_labels(self) -> bool:
        """Whether there is a baseline with both labels."""
        return self.baseline is not None and self.baseline.labels is not None

    @property
    def labels(self) -> LabelBaseline:
        """That part of the baseline. Only a rule whose `can_run` checks `has_labels` may ask for it."""
        assert self.baseline and self.baseline.labels
        return self.baseline.labels

    @property
    def first_judged(self) -> int:
        """The first period to hold against the baseline."""
        return self.baseline.reference.first_judged if self.baseline else self.era.start

    @cached_property
    def lookbacks(self) -> Lookbacks:
        """How far back the rules look in this segment."""
        return Lookbacks.of(self.baseline, self.config)

    def at_threshold_of(self, period: int) -> "Context":
        """The part of the context that lies under the same dated threshold as this period."""
        span = next(span for span in self.config.threshold_spans if period in span)
        return replace(
            self,
            series=self.series[slice(*self.series.periods.searchsorted([span.start, span.stop]))],
            baseline=self.baseline.as_in(period) if self.baseline else None,
            config=self.config.as_in(period),
            ongoing=self.ongoing if self.ongoing and int(self.ongoing.periods[0]) in span else None,
        )

    def learnt(self, rule: str) -> dict[str, Any]:
        """What the named rule's `learn` gave for this baseline. It is empty if there is none."""
        return self.baseline.of_rules.get(rule, {}) if self.baseline else {}


class Reading(NamedTuple):
    """What a rule makes of each of some lookbacks."""

    excess: Floats  # how much worse than the baseline, or than the limit; NaN with too little data
    error: Floats
    fires: Flags


class PeriodRule(Rule):
    """A rule that judges periods in calendar order, so that its incidents do not depend on when the passes ran.

    A subclass sets `series` to the periods that it judges, and defines `can_run`, `read` and `figures`. For numbers of
    its own it adds `summary_fields` and `summarize` (of each period) and `learn` (of the reference). Its verdict on a
    period may depend only on the baseline and on the summaries within `Lookbacks.reach` of that period.
    """

    text: ClassVar[str]  # the message, with places for the figures, {when}, {positive} and {negative}
    needs_labels: ClassVar[bool] = True  # so it judges a period once that has settled, and not when it ends
    follows_threshold: ClassVar[bool] = False  # so it starts afresh when a dated threshold takes effect
    summary_fields: ClassVar[Sequence[tuple[Any, ...]]] = ()  # of a NumPy record, such as ("unscored", "<i8")
    series: Series
    lookbacks: Lookbacks | None = None  # in place of those of the context
    calm = 0.0  # an excess under this is as good as none

    @abstractmethod
    def __init__(self, context: Context) -> None:
        """Prepare to judge a `context` in which the rule can run."""

    @classmethod
    @abstractmethod
    def can_run(cls, context: Context) -> bool:
        """Whether the `context` has the baseline and the settings that the rule needs."""

    @abstractmethod
    def read(self, starts: Integers, stops: Integers) -> Reading:
        """Judge the lookbacks that hold the series' rows from each of `starts` up to its partner in `stops`."""

    @abstractmethod
    def figures(self, start: int, stop: int) -> Figures:
        """The numbers that a message gives for one lookback."""

    @classmethod
    def learn(cls, baseline: Baseline, periods: Sequence[Counters], summaries: Summaries) -> dict[str, Any]:
        """The rule's own statistics of a reference, as JSON, from its periods' counters and shared summaries."""
        return {}

    @classmethod
    def summarize(cls, counters: Counters, baseline: Baseline | None, config: MonitorConfig) -> dict[str, Any]:
        """The values of the rule's `summary_fields` for one period."""
        return {}

    @classmethod
    def describe(cls, finding: Finding, config: MonitorConfig) -> str:
        """The message for a `finding`. It gives dates, not "the last days", as it is read while the incident lasts."""
        when = show_span(finding.since, finding.period, config)
        return cls.text.format(**finding.figures, **label_words(config)._asdict(), when=when)

    def _bar(self, error: Floats, starts: Integers, stops: Integers) -> Floats:
        """The excess that chance seldom reaches."""
        return self.series.strictness(stops - 1, stops - starts) * error

    def _label_figures(self, start: int, stop: int) -> Figures:
        return {name: int(self.series.summaries[name][start:stop].sum()) for name in ("positives", "negatives")}

    @cached_property
    def _label_sums(self) -> Sums:
        return Sums(np.stack(label_counts(self.series.summaries), axis=-1))

    def _where_enough_labels(self, values: Floats, starts: Integers, stops: Integers) -> Floats:
        return np.where(self._label_sums(starts, stops).min(axis=-1) > FEWEST_LABELS - ROUNDING, values, np.nan)


def auc_means(series: Series, labels: LabelBaseline | None, config: MonitorConfig) -> Means:
    """The means of the AUC over a `series` of ranked periods, with the variances of a baseline if there is one."""
    summaries = series.summaries
    variances = auc_variances(summaries, labels.spreads) if labels else auc_variances(summaries)
    baseline = labels.auc if labels else RateBaseline()
    return Means(series.periods, summaries["auc"].astype(float), variances, baseline, config.calendar)


class LabelMatches(NamedTuple):
    """How a monitor's labels have fared, over its whole history."""

    matched: int
    unmatched: int  # they fit no scored row, or several
    never_labelled: int  # the rows of settled periods that have no label
    scored_periods: range  # from the oldest to the newest


@dataclass(frozen=True)
class Present:
    """How a monitor stands at one moment, as a present rule is given it."""

    now: datetime
    config: MonitorConfig
    memory: AlertMemory
    source_errors: Sequence[str] = ()
    matches: LabelMatches | None = None  # None without rows, or where no labels were added by id
    firing: frozenset[str] = frozenset()  # the rules that fire for the whole monitor


class PresentRule(Rule):
    """A rule that judges the whole monitor at the time of each pass. Its incident lasts while `check` finds trouble."""

    @classmethod
    @abstractmethod
    def check(cls, present: Present) -> str | None:
        """Return the message that says what is wrong, or None if nothing is."""

    @classmethod
    def remember(cls, present: Present) -> AlertMemory:
        """Return the memory with what the rule will need in later passes. It is called before `check`."""
        return present.memory
