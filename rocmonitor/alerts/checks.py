"""Checks: one signal of one segment, held against what is normal. A rule fires when any of its checks does."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from rocmonitor.alerts import signals
from rocmonitor.alerts.ages import AgeTables
from rocmonitor.alerts.baseline import Baseline
from rocmonitor.alerts.contrast import MONTH, Normal, Reading, Stretches, bar, lookbacks_in, periods_a_day
from rocmonitor.alerts.reference import RANGE
from rocmonitor.alerts.signals import Estimate, Signal
from rocmonitor.alerts.summaries import Series
from rocmonitor.alerts.young import WIDEST_DOUBT, Projector, YoungContrast
from rocmonitor.config import ALL, MonitorConfig
from rocmonitor.periods import DAY, EVER
from rocmonitor.stats.arrays import Flags, Floats, Integers
from rocmonitor.stats.means import Sums, arcsine, rate_at, rate_per_angle

Figures = dict[str, float]

AUC_VARIATION = 0.015  # between periods until it is measured, on the arcsine-root scale: about 0.01 of an AUC of 0.85
RANGE_LOOKBACKS = np.array([1, 2, 3, 7, 14, MONTH])  # few, as each has a range of its own to be left by chance
CLEARLY = 2.0  # standard errors, for a lookback that must lie past a limit, or may count as near normal
PAST_THE_SWING = 1.5  # times the furthest that healthy stretches have been from the level
YOUNG_PACE = 3  # a young lookback changes so much faster from one period to the next than a settled one


class Guard(NamedTuple):
    """The normal from before an `accept`, which holds until the new one can take over."""

    normal_from: int
    judged_from: int | None  # set where people accepted a fall, whose periods are then the normal
    baseline: Baseline | None  # of the era that starts at `normal_from`


@dataclass(frozen=True)
class Context:
    """One segment over one stretch of periods, which share an era, a threshold and the start of what is remembered."""

    segment: str
    config: MonitorConfig
    era: range
    stretch: range
    baseline: Baseline | None
    series: Series  # the remembered periods that have ended, of any era
    ongoing: Series = field(default_factory=Series.empty)  # the open period so far
    tables: AgeTables | None = None  # the remembered ones, of any era, where labels are late
    reference_by_age: AgeTables | None = None
    sharers: Callable[[Integers], Integers | int] = lambda periods: 1  # of each period's allowance of false incidents
    guard: Guard | None = None

    @property
    def threshold(self) -> float | None:
        """The configured threshold of these periods."""
        return self.config.threshold_in(self.stretch.start)

    @property
    def has_threshold(self) -> bool:
        """Whether the settings say which rows were flagged, by a number or by a column."""
        return self.config.has_threshold_in(self.stretch.start)

    @property
    def has_one_scale(self) -> bool:
        """Whether its scores can be held against the reference's, which those of another version cannot."""
        return self.config.has_one_scale(self.segment)

    @property
    def is_whole_model(self) -> bool:
        """Whether it holds all the rows of one model: those of a version, or of a monitor that has no versions."""
        return self.has_one_scale and (self.segment == ALL or self.config.version is not None)

    @property
    def threshold_from(self) -> int:
        """The first period under that threshold."""
        return next(span.start for span in self.config.threshold_spans if self.stretch.start in span)

    @property
    def first_judged(self) -> int:
        """The first period to hold against a reference with labels."""
        return self.baseline.reference.first_judged if self.baseline else self.era.start

    @cached_property
    def reference(self) -> Series:
        """The reference's periods."""
        return self.baseline.series_in(self.stretch.start) if self.baseline else Series.empty()

    @cached_property
    def history(self) -> Series:
        """The era's periods up to the end of the stretch, after those of the reference that are not among them."""
        return self._history_from(self.era.start)

    @cached_property
    def history_at_threshold(self) -> Series:
        """The same, without periods that were read at another threshold."""
        return self.history if self.threshold_from <= self.era.start else self._history_from(self.threshold_from)

    def _history_from(self, start: int) -> Series:
        if self.baseline and self.baseline.reference.origin == RANGE:
            start = max(start, self.baseline.reference.periods[0])
        own = self.series.within(start, self.stretch.stop)
        return self.reference.within(2 * EVER.start + 1, own.periods[0] if len(own) else start) + own


class Check(ABC):
    """Judges lookbacks, each given by the row at which it starts and the row before which it stops.

    Attributes:
        periods: The period of each row.
        first: The first row that a lookback may hold. Those before only say what is normal.
        lengths: The lengths to try.
        opens_before: From this period on, it opens no incident.
        has_range: Whether its `calm` holds all real variation, so that being under it is proof of a recovery.
        is_outage: Whether it ends when a pipeline is mended, which needs no longer proof after a longer trouble.
    """

    periods: Integers
    first: int
    lengths: Integers
    opens_before: int = EVER.stop
    has_range: ClassVar[bool] = False
    is_outage: bool = False

    @abstractmethod
    def read(self, starts: Integers, stops: Integers, troubled: Stretches) -> Reading:
        """Judge some lookbacks. The `troubled` periods lay in incidents, and are no part of what is normal."""

    @abstractmethod
    def figures(self, start: int, stop: int, troubled: Stretches) -> Figures:
        """The numbers that a message gives for one lookback."""

    def may_fire(self, starts: Integers, stops: Integers, troubled: Stretches) -> bool:
        """Whether the lookbacks are worth reading. A check whose reading is costly rules most out here."""
        return True


Describe = Callable[[int, int, Floats], Figures]  # given a lookback's rows, and the sums of what is normal for it


class SignalCheck(Check):
    """A check of a signal, from the period `judged_from` on."""

    def __init__(self, context: Context, signal: Signal, judged_from: int, describe: Describe) -> None:
        self.periods, self.first = signal.periods, int(signal.periods.searchsorted(judged_from))
        self.lengths = lookbacks_in(context.config.calendar)
        self._context, self._signal, self._describe = context, signal, describe
        self._per_day, self._sums = periods_a_day(context.config.calendar), Sums(signal.terms)
        self._normal: Normal | None = None

    def normal(self, troubled: Stretches) -> Normal:
        """What is normal. It is kept, as the troubled periods change only when an incident opens or ends."""
        if self._normal is None or self._normal.troubled != troubled:
            self._normal = Normal(self._signal, troubled, self.lengths, self._per_day)
        return self._normal

    def figures(self, start: int, stop: int, troubled: Stretches) -> Figures:
        normal = self.normal(troubled)
        return self._describe(start, stop, normal.sums(normal.count_before(np.array(start))))

    def _bar(self, starts: Integers, stops: Integers, checks: int = 1) -> Floats:
        return bar((stops - starts) / self._per_day, checks * self._context.sharers(self.periods[stops - 1]))


class Effect(NamedTuple):
    """Which change of a signal matters."""

    side: int  # 1 where higher is worse, -1 where lower is, and 0 where both are
    matters: Callable[[Estimate, Floats, Integers], Flags]  # given some lookbacks, their levels and their lengths
    calm: float
    assumed: float  # the standard deviation between periods, until it is measured
    has_enough: Callable[[Floats], Flags] = signals.has_enough_labels
    swing: timedelta | None = None  # where the signal swings for months: it must go well past all stretches so long
    limit: float | None = None  # the user's. Where what is normal is already past it, being past it is enough
    checks: int = 1  # that share the rule's allowance of false incidents


class SpreadCheck(SignalCheck):
    """Fires when a lookback lies further from the level than chance and the usual variation would put it."""

    def __init__(self, context: Context, signal: Signal, judged_from: int, describe: Describe, effect: Effect) -> None:
        super().__init__(context, signal, judged_from, describe)
        self._effect = effect

    def may_fire(self, starts: Integers, stops: Integers, troubled: Stretches) -> bool:
        return bool(self._read(starts, stops, troubled, with_variation=False).fires.any())

    def read(self, starts: Integers, stops: Integers, troubled: Stretches) -> Reading:
        return self._read(starts, stops, troubled, with_variation=True)

    def variation(self, starts: Integers, lengths: Integers, troubled: Stretches) -> Floats:
        """The variance that real variation adds to lookbacks which start at these rows."""
        normal = self.normal(troubled)
        counts, lengths = np.broadcast_arrays(normal.count_before(starts), lengths)
        return normal.variation(counts, lengths, self._effect.assumed)

    def error_of_next(self, length: int, troubled: Stretches) -> float:
        """The standard error of the next so many periods, if they are like the last ones."""
        rows, normal = len(self.periods), self.normal(troubled)
        recent = min(rows, MONTH * self._per_day)
        sampling = self._signal.over(rows - recent).variance * recent / length
        level = normal.level(normal.count_before(np.array(rows)))
        return float(np.sqrt(sampling + level.variance + self.variation(np.array(rows), np.array(length), troubled)))

    def _read(self, starts: Integers, stops: Integers, troubled: Stretches, *, with_variation: bool) -> Reading:
        side, matters, calm, _, has_enough, swing, limit, checks = self._effect
        normal, sums = self.normal(troubled), self._sums(starts, stops)
        own, level = self._signal.read(sums), normal.level(normal.count_before(starts))
        distance = np.where(has_enough(sums), own.value - level.value, np.nan)
        effect = side * distance if side else np.abs(distance)
        variation = self.variation(starts, stops - starts, troubled) if with_variation else 0.0
        error = np.sqrt(own.variance + np.where(np.isnan(level.value), 0, level.variance) + variation)
        is_sure = effect > self._bar(starts, stops, checks) * error
        if swing and with_variation:
            length = max(swing // self._context.config.calendar.length, 1)
            low, high = normal.range(normal.count_before(starts), np.array(length))
            is_sure &= effect > PAST_THE_SWING * np.maximum(high - level.value, level.value - low)
        if limit is not None:
            keeps_limit = (side * (level.value - limit) <= 0) & (self.periods[starts] >= self._context.first_judged)
            is_sure |= ~(keeps_limit & bool(self._context.baseline and self._context.baseline.labels))
            effect = np.where(has_enough(sums), side * (own.value - limit), np.nan)
        fires = is_sure & ~np.isnan(effect) & matters(own, level.value, stops - starts)
        return Reading(effect, error, fires, calm)


class Ordinary(NamedTuple):
    """The range that some lookbacks are held against, and that of single days or longer periods."""

    low: Floats
    high: Floats
    lowest_day: Floats
    highest_day: Floats
    lengths: Integers
    is_for_drift: Flags


Limits = Callable[[Ordinary], tuple[Floats | float, Floats]]


class RangeCheck(SignalCheck):
    """Fires when a lookback is clearly past the `limits` that the range of ordinary ones sets.

    A slow drift would widen that range as it goes, so the longest lookback is held against the range of the
    reference's single periods.
    """

    has_range = True

    def __init__(
        self, context: Context, signal: Signal, judged_from: int, describe: Describe, limits: Limits, rows: Floats
    ) -> None:
        self._so_far: Floats | None = None  # of the open period, if that is the last
        if len(signal.periods) and signal.periods[-1] in context.ongoing.periods:
            self._so_far = signal.over(len(signal.periods) - 1).value
            signal = signal._replace(terms=_with_the_rest_as_usual(signal.terms, rows))
        super().__init__(context, signal, judged_from, describe)
        self.lengths, self._limits = lookbacks_in(context.config.calendar, RANGE_LOOKBACKS), limits
        self._reference_rows = self.first or len(context.reference) // 4 + 1

    def read(self, starts: Integers, stops: Integers, troubled: Stretches) -> Reading:
        normal, lengths = self.normal(troubled), stops - starts
        own, (counts, like) = self._signal.read(self._sums(starts, stops)), self._held_against(starts, stops, normal)
        (low, high), usual = normal.range(counts, like), normal.level(counts)
        level, of_days = np.nan_to_num(usual.value), normal.range(counts, np.array(self._per_day))
        lowest, highest = self._limits(Ordinary(low, high, *of_days, lengths, is_for_drift=lengths >= self.lengths[-1]))
        error = np.sqrt(own.variance)
        margin = np.sqrt(CLEARLY**2 + 2 * np.log(self._context.sharers(self.periods[stops - 1]))) * error
        fires = (own.value > highest + margin) | (own.value < lowest - margin)
        # Where flags are few, a short history has no range to speak of, and chance alone would leave it.
        by_chance = self._bar(starts, stops) * np.sqrt(own.variance + np.where(counts > 0, usual.variance, 0))
        fires &= np.abs(own.value - level) > by_chance
        value = own.value
        if self._so_far is not None:  # part of a period can show a break, and nothing else
            is_open = stops == len(self.periods)
            fires &= ~is_open | (lengths == 1)
            value = np.where(is_open, np.where(fires, self._so_far, np.nan), value)
        effect = np.where(np.isfinite(lowest), np.abs(value - level), value - level)
        return Reading(effect, error, fires, np.nan_to_num(np.where(own.value > level, high - level, level - low)))

    def figures(self, start: int, stop: int, troubled: Stretches) -> Figures:
        normal = self.normal(troubled)
        count, like = self._held_against(np.array(start), np.array(stop), normal)
        return self._describe(start, stop, np.append(normal.range(count, like), normal.sums(count)))

    def _held_against(self, starts: Integers, stops: Integers, normal: Normal) -> tuple[Integers, Integers]:
        """How many healthy rows make each lookback's range, and the length of the stretches in it."""
        counts, is_long = normal.count_before(starts), stops - starts >= self.lengths[-1]
        counts = np.where(is_long, np.minimum(counts, self._reference_rows), counts)
        return counts, np.where(is_long, self._per_day, stops - starts)


def _with_the_rest_as_usual(terms: Floats, rows: Floats) -> Floats:
    """Fill the open period up with rows like those of the week before, as night is not like day."""
    before = slice(-8, -1)
    if len(rows) < 2 or not rows[before].any():
        return terms
    to_come = max(np.median(rows[before]) - rows[-1], 0)
    return np.vstack([terms[:-1], terms[-1] + terms[before].sum(axis=0) * to_come / rows[before].sum()])


class YoungCheck(Check):
    """Fires when the labels known at a lookback's end rank lower than the usual ones did at the same age.

    Labels that come sooner or later than they used to can mislead either of two comparisons, so both must show it.
    """

    def __init__(
        self,
        context: Context,
        tables: AgeTables,
        reference: AgeTables,
        judged_from: int,
        settled: SpreadCheck | None,
        smallest: float,
    ) -> None:
        self.periods, self.lengths = tables.periods, lookbacks_in(context.config.calendar)
        self.first = int(self.periods.searchsorted(max(judged_from, reference.periods[-1] + 1)))
        self._context, self._settled, self._smallest = context, settled, smallest
        self._contrast = YoungContrast(tables, reference, ())

    def contrast(self, troubled: Stretches) -> YoungContrast:
        """The comparison with the periods that were not `troubled`."""
        if self._contrast.troubled != troubled:
            self._contrast = replace(self._contrast, troubled=troubled)
        return self._contrast

    def bar(self, lengths: Integers | int, sharers: Integers | int = 1) -> Floats:
        """The standard errors that a young lookback of so many periods must exceed."""
        return bar(lengths * (self._context.config.calendar.length / DAY) / YOUNG_PACE, sharers)

    def variation(self, firsts: Integers, lengths: Integers, troubled: Stretches) -> Floats | float:
        """The variance that real variation adds to lookbacks from these periods, by those that had settled then."""
        if self._settled is None:
            return 0.0
        config = self._context.config
        waited = self._settled.periods.searchsorted(firsts - config.labels.wait // config.calendar.length)
        return np.where(waited > self._settled.first, self._settled.variation(waited, lengths, troubled), 0)

    def read(self, starts: Integers, stops: Integers, troubled: Stretches) -> Reading:
        firsts, lasts = np.broadcast_arrays(self.periods[starts], self.periods[stops - 1])
        contrast, needed = self.contrast(troubled), self.bar(lasts - firsts + 1, self._context.sharers(lasts))
        fall = contrast.fall(firsts, lasts)
        if self._settled and (fall.sureness.min(axis=0) > needed).any():
            with_variation = contrast.fall(firsts, lasts, self.variation(firsts, stops - starts, troubled))
            fall = fall._replace(
                sureness=np.where(fall.sureness.min(0) > needed, with_variation.sureness, fall.sureness)
            )
        is_sure = (fall.sureness.min(axis=0) > needed) & ~np.isnan(fall.size)
        fires = is_sure & (fall.size >= self._smallest)
        for now in np.unique(
            lasts[is_sure & ~fires]
        ).tolist():  # a tilt understates a large fall, so ask the projection
            projector, own = self._projector(now, troubled), is_sure & ~fires & (lasts == now)
            assert projector.model
            fires[own] = projector.model[1] - projector.projected(firsts[own], lasts[own])[0] >= self._smallest
        # Only a lookback that looks normal in both ways may end an incident.
        size = np.where(fires, fall.size, np.maximum(fall.size, fall.sureness[0] * fall.error))
        slope = 1 / rate_per_angle(fall.level, nearest_end=1e-6)
        # A tilt can overshoot, so a fall stops at chance, unless the usual level is no better than that.
        fallen = np.maximum(fall.level - size, np.clip(fall.level - self._smallest, 0, 0.5))
        effect = np.where(fires, arcsine(fall.level) - arcsine(fallen), size * slope)
        return Reading(effect, fall.error * slope, fires, self._smallest / 2 * slope)

    def figures(self, start: int, stop: int, troubled: Stretches) -> Figures:
        first, last = self.periods[[start, stop - 1]].tolist()
        return self.figures_since(first, last, troubled)

    def showed_no_fall(self, first: int, last: int) -> bool:
        """Whether the labels that some periods had when the `last` ended ruled out a large fall."""
        projector = self._projector(last, ())
        assert projector.model
        lowest = projector.projected(np.array([first]), np.array([last]))[1, 0]
        return bool(lowest > projector.model[1] - WIDEST_DOUBT)

    def _projector(self, now: int, troubled: Stretches) -> Projector:
        contrast = self.contrast(troubled)
        projector = Projector(self._context.series, contrast.tables, now, self._context.config)
        return projector if projector.model else replace(projector, early=contrast.reference)

    def figures_since(self, first: int, now: int, troubled: Stretches) -> Figures:
        """The current AUC at the end of the period `now`, from the period `first` on. It is left out if unknown."""
        contrast, projector = self.contrast(troubled), self._projector(now, troubled)
        usual = "early_reference_auc" if projector.early else "reference_auc"
        assert projector.model
        level = projector.model[1]
        if self._settled and usual == "reference_auc":
            normal = self._settled.normal(troubled)
            waited = min(first, int(projector.model[0].periods[-1]) + 1)
            known = normal.level(normal.count_before(self._settled.periods.searchsorted(np.array(waited)))).value
            level = level if np.isnan(known) else float(rate_at(known))
        if current := projector.current(first):
            known_so_far = {"auc": current.auc, "positives": current.positives, "label_age": now - current.first + 1}
            return {usual: level, **known_so_far}
        positives = contrast.fall(np.array([first]), np.array([now])).positives[0]
        return {usual: level, "positives": round(float(positives)), "label_age": now - first + 1}
