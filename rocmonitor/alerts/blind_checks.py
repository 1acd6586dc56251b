"""The checks of the rules that say a monitor cannot see, because its periods or its reference are at fault."""

from collections.abc import Callable, Iterator
from datetime import timedelta

import numpy as np

from rocmonitor.alerts import signals
from rocmonitor.alerts.account import SURELY
from rocmonitor.alerts.checks import Check, Context, Figures, Ordinary, RangeCheck
from rocmonitor.alerts.contrast import BAR, BURSTS, LOOKBACKS, MONTH, Reading, Stretches, lookbacks_in
from rocmonitor.alerts.cutoffs import OVERRIDES, UNDER_CHANCE
from rocmonitor.alerts.model_checks import CLEAR_FALL
from rocmonitor.alerts.reference import BATCHES, FEWEST_LABELS, FIRST_ERA, LABELS_NEEDED, learning_periods
from rocmonitor.alerts.summaries import has_auc
from rocmonitor.config import ALL
from rocmonitor.stats.arrays import Flags, Floats, Integers
from rocmonitor.stats.means import Sums, arcsine, rate_at, rate_per_angle, variance_between

UNSCORED_MARGIN = 0.25  # on the arcsine-root scale: from none to 6% of the rows, from 1% to 12%, or from 20% to 43%
SHORTEST_STOP = timedelta(days=3)  # longer than a weekend
STRAYS = 1 / 50  # so small a share of the expected positives is as good as none
MANY_EXPECTED = 30  # positives, whose absence is no chance
UNLIKELY = 1e-8  # for a run of periods without positives, which come in bursts
CLEARLY_BETTER = 0.56  # than chance, so that a weak model with a small reference is not called useless


def missing_scores(context: Context) -> Iterator[Check]:
    """The share of rows without a score. More than half becomes normal only through `accept`."""
    series = context.history + context.ongoing
    unscored = series.summaries["unscored"]
    if not unscored.any():
        return
    rows = (unscored + series.summaries["rows"]).astype(float)
    is_first = context.segment == ALL and context.era.start == FIRST_ERA.start
    signal = signals.share(series.periods, unscored / np.maximum(rows, 1), rows)

    def limits(ordinary: Ordinary) -> tuple[float, Floats]:
        usual = ordinary.high + UNSCORED_MARGIN
        return -np.inf, np.fmin(usual, arcsine(0.5)) if is_first else usual

    def describe(start: int, stop: int, usual: Floats) -> Figures:
        own = {"unscored_share": unscored[start:stop].sum() / rows[start:stop].sum(), "rows": rows[start:stop].sum()}
        figures = own | ({"reference_unscored_share": usual[2] / usual[3]} if usual[3] else {})
        return {name: int(value) if name == "rows" else float(value) for name, value in figures.items()}

    check = RangeCheck(context, signal, context.era.start, describe, limits, rows)
    check.is_outage = True
    yield check


def _is_too_long(run: Integers, empty: Floats, earlier: Integers | int) -> Flags:
    """Whether a run of periods without positives is too long for chance, if so many of the earlier ones had none."""
    return np.asarray(((empty + 1) / (earlier + 2)) ** run < UNLIKELY)


class NoPositives(Check):
    """Fires when positives stop, judged by the periods just before, so that it works while the monitor is learning.

    Base rates swing and fraud comes in bursts, so many expected positives are not enough. So long a run of periods
    without any must also be unlikely, given how many of the earlier periods had none.
    """

    has_range = is_outage = True

    def __init__(self, context: Context) -> None:
        series, self._config = context.history.within(context.era.start, context.era.stop).labelled, context.config
        self.periods, self.first = series.periods, 0
        self.lengths = lookbacks_in(context.config.calendar, np.union1d(LOOKBACKS, np.arange(1, MONTH // 2)))
        positives = series.summaries["positives"]
        self._sums = Sums(np.stack([positives, positives + series.summaries["negatives"], positives == 0], axis=-1))
        self._has_gaps = bool((positives <= STRAYS * positives.max(initial=0)).any())

    def may_fire(self, starts: Integers, stops: Integers, troubled: Stretches) -> bool:
        return self._has_gaps

    def read(self, starts: Integers, stops: Integers, troubled: Stretches) -> Reading:
        positives, labelled, expected, earlier, empty = self._counts(starts, stops)
        span = (self.periods[stops - 1] - self.periods[starts] + 1) * self._config.calendar.length.total_seconds()
        has_stopped = (positives <= STRAYS * expected) & (span >= SHORTEST_STOP.total_seconds())
        unlikely = (expected >= MANY_EXPECTED) & _is_too_long(stops - starts, empty, earlier)
        unheard_of = (expected >= 2 * LABELS_NEEDED) & (empty == 0) & (earlier >= SURELY)
        is_long = stops - starts >= learning_periods(self._config)
        never_any = (empty == earlier) & is_long & (labelled >= 10 * LABELS_NEEDED)
        effect = np.where(positives < np.maximum(STRAYS * expected, SURELY), 1.0, 0.0)
        return Reading(effect, np.zeros(effect.shape), has_stopped & (unlikely | unheard_of | never_any), 0.5)

    def figures(self, start: int, stop: int, troubled: Stretches) -> Figures:
        positives, labelled, expected, *_ = self._counts(np.array(start), np.array(stop))
        return {"positives": int(positives), "labelled": int(labelled), "expected_positives": float(expected)}

    def _counts(self, starts: Integers, stops: Integers) -> tuple[Floats, Floats, Floats, Integers, Floats]:
        """A lookback's positives, labelled rows and expected positives; the periods before, and their empty ones."""
        firsts = np.maximum(starts - self.lengths[-1], 0)
        own, earlier = self._sums(starts, stops), self._sums(firsts, starts)
        expected = earlier[..., 0] / np.maximum(earlier[..., 1], 1) * own[..., 1]
        return own[..., 0], own[..., 1], expected, starts - firsts, earlier[..., 2]


def no_positives(context: Context) -> Iterator[Check]:
    """Labels keep coming, but none is positive."""
    if context.segment == ALL:
        yield NoPositives(context)


class LabelsStopped(Check):
    """Fires when rows still come past a score of the grid, and positives before it, but next to none past it.

    Where positives come in bursts, ordinary periods have none there either, and the run must be too long for that.
    """

    def __init__(self, context: Context, grid: list[float]) -> None:
        series = context.history[context.history.is_complete]
        self.periods, self.first = series.periods, int(series.periods.searchsorted(context.first_judged))
        self.lengths, self._grid = lookbacks_in(context.config.calendar, LOOKBACKS[:-3]), grid
        summaries, usual = series.summaries, context.reference.summaries
        self._positives, self._rows = (Sums(summaries[name][:, None]) for name in ("positives", "rows"))
        self._past = Sums(summaries["tpr"][:, 1:] * summaries["positives"][:, None])
        self._unlabelled_past = Sums(summaries["unlabelled_past"])
        positives, negatives = usual["positives"] @ usual["tpr"][:, 1:], usual["negatives"] @ usual["fpr"][:, 1:]
        unlabelled = 0 if context.config.labels.missing_is_negative else usual["unlabelled_past"].sum(axis=0)
        self._rates = positives / np.maximum(positives + negatives + unlabelled, 1)
        self._odds = positives / np.maximum(usual["positives"].sum() - positives, 1)
        past = usual["tpr"][:, 1:] * usual["positives"][:, None]
        self._empty, self._earlier = (past <= OVERRIDES * past.mean(axis=0)).sum(axis=0), len(usual)

    def read(self, starts: Integers, stops: Integers, troubled: Stretches) -> Reading:
        found, expected = self._counts(starts, stops)
        missing = np.where(expected >= FEWEST_LABELS, np.maximum(1 - found / np.maximum(expected, 1), 0), 0)
        positives = self._positives(starts, stops)
        # A model that has merely fallen to chance still has the overall rate of positives there.
        by_chance = positives * self._unlabelled_past(starts, stops) / self._rows(starts, stops).clip(1)
        has_stopped = (expected >= MANY_EXPECTED) & (missing >= 1 - OVERRIDES) & (found <= UNDER_CHANCE * by_chance)
        has_stopped &= (self._empty == 0) | _is_too_long((stops - starts)[..., None], self._empty, self._earlier)
        fires = np.asarray(has_stopped.any(axis=-1))
        effect = np.where((positives[..., 0] >= 2 * MANY_EXPECTED) | fires, missing.max(axis=-1), np.nan)
        return Reading(effect, np.zeros(effect.shape), fires, 0.5)

    def figures(self, start: int, stop: int, troubled: Stretches) -> Figures:
        found, expected = self._counts(start, stop)
        widest = int(np.where(found <= OVERRIDES * expected, expected, -1).argmax())
        figures = {"positives": round(float(found[widest])), "expected_positives": float(expected[widest])}
        return {"score": self._grid[widest], **figures}

    def _counts(self, starts: Integers | int, stops: Integers | int) -> tuple[Floats, Floats]:
        """The positives past each score, and the fewer of those that the rows there and the other positives promise."""
        past = self._past(starts, stops)
        by_rows, before = self._unlabelled_past(starts, stops) * self._rates, self._positives(starts, stops) - past
        return past, np.minimum(by_rows, before * self._odds)


def labels_stopped(context: Context) -> Iterator[Check]:
    """Positives used to come among the riskiest scores. Where every row has its label, a fall there is the model's."""
    labels = context.baseline.labels if context.baseline and context.is_whole_model else None
    if labels and labels.positives >= MANY_EXPECTED and context.history.summaries["unlabelled_past"].any():
        yield LabelsStopped(context, list(labels.grid))


class ReferenceFlaw(Check):
    """Fires from the reference's last period until there is another reference, as no later period can mend it."""

    def __init__(self, context: Context, figures: Figures) -> None:
        self.periods = context.history.within(
            max(context.first_judged - 1, context.era.start), context.era.stop
        ).periods
        self.first, self.lengths, self._figures = 0, LOOKBACKS[:1], figures

    def read(self, starts: Integers, stops: Integers, troubled: Stretches) -> Reading:
        return Reading(np.ones(starts.shape), np.zeros(starts.shape), np.ones(starts.shape, bool))

    def figures(self, start: int, stop: int, troubled: Stretches) -> Figures:
        return self._figures


def _of_reference(find: Callable[[Context, signals.Signal], Figures]) -> Callable[[Context], Iterator[Check]]:
    def checks(context: Context) -> Iterator[Check]:
        if context.segment == ALL and context.baseline and context.baseline.labels:
            ranked = context.reference[has_auc(context.reference.summaries)]
            if len(ranked) and (figures := find(context, signals.auc(ranked, context.baseline.labels.spreads))):
                yield ReferenceFlaw(context, figures)

    return checks


@_of_reference
def reference_at_chance(context: Context, auc: signals.Signal) -> Figures:
    """The reference's AUC cannot be told from 0.5, or is under it. No later fall could then be seen."""
    labels = context.baseline.labels if context.baseline else None
    assert labels
    if max(labels.auc, labels.pooled_auc) >= CLEARLY_BETTER or min(labels.positives, labels.negatives) < FEWEST_LABELS:
        return {}
    each = auc.read(auc.terms)
    variance = auc.over().variance + variance_between(*each) * BURSTS / len(each.value)
    if labels.auc >= 0.5 + SURELY * np.sqrt(variance):  # near 0.5, a step of the angle is the same step of the AUC
        return {}
    return {"reference_auc": labels.auc, "positives": labels.positives, "negatives": labels.negatives}


@_of_reference
def fall_in_reference(context: Context, auc: signals.Signal) -> Figures:
    """The reference splits into a better first part and a clearly worse rest, so that it hides a fall."""
    count, sums = len(auc.periods), Sums(auc.terms)
    if count < 2 or (context.baseline and context.baseline.reference.origin == BATCHES):
        return {}
    splits = np.arange(1, count)
    parts = sums(0, splits), sums(splits, count)
    before, after = map(auc.read, parts)
    falls = np.where(np.logical_and(*map(signals.has_enough_labels, parts)), before.value - after.value, 0)
    best = int((falls / np.sqrt(before.variance + after.variance)).argmax())
    high, low, split = float(rate_at(before.value[best])), float(rate_at(after.value[best])), best + 1
    if not falls[best] or high - low < CLEAR_FALL:
        return {}
    # The variance between periods is measured around each part's own mean, or the fall would pass for it.
    each, means = auc.read(auc.terms), np.where(np.arange(count) < split, high, low)
    between = variance_between((rate_at(each.value) - means) / rate_per_angle(means), each.variance)
    variation = between * (min(1, BURSTS / split) + min(1, BURSTS / (count - split)))
    if falls[best] < BAR * np.sqrt(before.variance[best] + after.variance[best] + variation):
        return {}
    start = context.config.calendar.start(int(auc.periods[split])).timestamp()
    return {"auc_before": high, "auc": low, "positives": round(parts[1][best, -2]), "fell_at": start}
