"""The rules that judge periods. Each reads many looks at once; a look is a stretch of rows that ends at one period."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rocmonitor.alerts import baseline as records
from rocmonitor.alerts.baseline import Baseline, Evidence, LabelNorms, ScoreNorms
from rocmonitor.alerts.levels import RECENT, Level, Means, Sums, arcsine, noisy_psi, wobble_share
from rocmonitor.alerts.reference import has_usual_labels
from rocmonitor.config import MonitorConfig
from rocmonitor.stats.arrays import Floats, Integers

PRESENT_RULES = ("no_data", "source_error")  # these judge the present, and all others the periods
RULES = ("auc_drop", "auc_floor", "fpr_ceiling", "threshold_drift", "score_shift", *PRESENT_RULES)
STRICTNESS = 4.1  # standard errors, for a look of one day
OVERLAP = 1.2  # how fast that falls as looks grow: to 2.9 at 32 days
Z_95 = 1.96
FEWEST_LABELS = 10
FEWEST_SCORES = 100
MIN_REGRET = 0.02
SHIFTED_PSI, STABLE_PSI = 0.25, 0.1

Flags = NDArray[np.bool]
Figures = dict[str, float]


@dataclass(frozen=True)
class Series:
    """The ended periods of one segment in one era, in order."""

    periods: Integers
    settled: Flags
    sharers: Integers  # among how many the period's allowance of false alerts is split
    evidence: Evidence
    per_day: float  # verdicts, and at least 1

    def __getitem__(self, rows: Flags | slice) -> "Series":
        if not isinstance(rows, slice) and rows.all():
            return self
        return Series(self.periods[rows], self.settled[rows], self.sharers[rows], self.evidence[rows], self.per_day)

    @cached_property
    def labelled(self) -> "Series":
        """The settled periods whose share of labels is not far under that of the periods before."""
        labels = self.evidence["positives"] + self.evidence["negatives"]
        keep = self.settled & (labels > 0)
        series, labels = self[keep], labels[keep]
        if not series.evidence["unlabelled"].any():
            return series
        rows = labels + series.evidence["unlabelled"]
        recent = series.periods.searchsorted(series.periods - RECENT), np.arange(len(rows)) + 1
        return series[has_usual_labels(labels, rows, Sums(labels)(*recent) / Sums(rows)(*recent))]

    @cached_property
    def ranked(self) -> "Series":
        """The labelled periods that have an AUC."""
        return self.labelled[np.minimum(*records.label_counts(self.labelled.evidence)) > 0]

    def strictness(self, last: Integers | int, periods: Integers | float) -> Floats:
        """The standard errors that a look of so many `periods`, up to the row `last`, must exceed.

        A long look is nearly the same as the one before, so chance has fewer tries at it and its bar can be lower.
        """
        tries = self.sharers[last] / np.minimum(periods / self.per_day, 32) ** OVERLAP
        return np.asarray(np.sqrt(STRICTNESS**2 + 2 * np.log(tries)))

    def within(self, periods: range) -> "Series":
        return self[slice(*self.periods.searchsorted([periods.start, periods.stop]))]


@dataclass(frozen=True)
class Normal:
    """A baseline, and the periods that it is held against."""

    baseline: Baseline
    judged: range
    span: int | None  # the periods that the reference took to fill, if it is part of the history


class Reading(NamedTuple):
    excess: Floats  # how much worse than normal, or than the limit; NaN with too little data
    error: Floats
    fires: Flags


class Rule(ABC):
    name: ClassVar[str]
    series: Series
    calm = 0.0  # an excess under this is as good as none

    @abstractmethod
    def read(self, starts: Integers, stops: Integers) -> Reading:
        """Judge the looks that hold these rows of the series."""

    @abstractmethod
    def figures(self, start: int, stop: int) -> Figures:
        """What a message says of one look."""

    def _counts(self, start: int, stop: int) -> Figures:
        return {name: int(self.series.evidence[name][start:stop].sum()) for name in ("positives", "negatives")}

    def _bar(self, error: Floats, starts: Integers, stops: Integers) -> Floats:
        return self.series.strictness(stops - 1, stops - starts) * error

    @cached_property
    def _labels(self) -> Sums:
        return Sums(np.stack(records.label_counts(self.series.evidence), axis=-1))

    def _if_enough(self, values: Floats, starts: Integers, stops: Integers) -> Floats:
        return np.where(self._labels(starts, stops).min(axis=-1) > FEWEST_LABELS - 1e-3, values, np.nan)


class ThresholdDrift(Rule):
    """The best threshold wanders on an unchanged model, so this judges what keeping the old one costs."""

    name = "threshold_drift"
    calm = MIN_REGRET / 2

    def __init__(self, series: Series, norms: LabelNorms) -> None:
        self.series, self._norms = series, norms
        positives, negatives = records.label_counts(series.evidence)
        self._weights = 1 / (1 / positives + 1 / negatives)  # alike for both rates, as the AUC's are

    @cached_property
    def _sums(self) -> list[Sums]:
        rates = (self.series.evidence[name] * self._weights[:, None] for name in ("tpr", "fpr"))
        return [Sums(values) for values in (*rates, self._weights, self._weights**2)]

    def _regrets(self, starts: Integers, stops: Integers) -> tuple[Floats, Floats, Integers]:
        tpr, fpr, weight, squares = (sums(starts, stops) for sums in self._sums)
        norms, doubled = self._norms, 2 * weight
        gains, variances = records.gains_over_first(tpr / weight[..., None], fpr / weight[..., None], doubled, doubled)
        best = gains.argmax(axis=-1)
        regret, variance = (np.take_along_axis(part, best[..., None], axis=-1)[..., 0] for part in (gains, variances))
        wobble = np.take(norms.gain_wobbles, best) * (wobble_share(squares / weight**2) + norms.auc.wobble_share)
        return regret, np.sqrt(variance + np.take(norms.gain_variances, best) + wobble), best

    def read(self, starts: Integers, stops: Integers) -> Reading:
        regret, error, _ = self._regrets(starts, stops)
        excess = self._if_enough(regret - max(self._norms.gains), starts, stops)
        return Reading(excess, error, (excess > MIN_REGRET) & (excess > self._bar(error, starts, stops)))

    def figures(self, start: int, stop: int) -> Figures:
        regret, _, best = self._regrets(np.array([start]), np.array([stop]))
        own = self.series.evidence["best_threshold"][start:stop]
        # The grid is coarse and ends where the reference's scores do, but a small period's own best is biased.
        precise = self._weights[start:stop].mean() >= 2 * FEWEST_LABELS
        moved_to = np.average(own, weights=self._weights[start:stop]) if precise else self._norms.thresholds[best[0]]
        return self._counts(start, stop) | {
            "regret": float(regret[0]),
            "threshold": self._norms.thresholds[0],
            "best_threshold": float(moved_to),
            "reference_best_threshold": self._norms.best_threshold,
        }


class AucDrop(Rule):
    name = "auc_drop"

    def __init__(self, series: Series, norms: LabelNorms, config: MonitorConfig) -> None:
        self.series, self._norms = series, norms
        self._means = _auc_means(series, norms, config)
        self._angle = float(arcsine(norms.auc.mean))
        self._min_drop = config.alerts.min_drop
        self.calm = self._angle - float(arcsine(norms.auc.mean - self._min_drop / 2))

    def read(self, starts: Integers, stops: Integers) -> Reading:
        auc, _, error = self._means.over(starts, stops)
        excess = self._if_enough(self._angle - arcsine(auc), starts, stops)
        matters = self._norms.auc.mean - auc >= self._min_drop
        return Reading(excess, error, matters & (excess > self._bar(error, starts, stops)))

    def figures(self, start: int, stop: int) -> Figures:
        auc = self._means.over(np.array([start]), np.array([stop]))[0]
        thresholds = ThresholdDrift(self.series[start:stop], self._norms).figures(0, stop - start)
        return {"auc": float(auc[0]), "reference_auc": self._norms.auc.mean, **thresholds}


class ScoreShift(Rule):
    name = "score_shift"

    def __init__(self, series: Series, norms: ScoreNorms) -> None:
        self.series, self._norms = series, norms
        rows = series.evidence["effective_rows"].astype(float)
        self._rows, self._bands = Sums(rows), Sums(series.evidence["shares"] * rows[:, None])
        self._shifted, self.calm = (float(np.sqrt(psi + 2 * norms.usual_psi)) for psi in (SHIFTED_PSI, STABLE_PSI))

    def _psi(self, starts: Integers, stops: Integers) -> tuple[Floats, Floats]:
        rows = self._rows(starts, stops)
        shares = self._bands(starts, stops) / rows[..., None]
        psi, error = noisy_psi(shares, rows, np.array(self._norms.shares), self._norms.rows)
        return np.where(np.minimum(rows, self._norms.rows) > FEWEST_SCORES - 1e-3, psi, np.nan), error

    def read(self, starts: Integers, stops: Integers) -> Reading:
        psi, error = self._psi(starts, stops)
        excess = np.sqrt(psi)
        return Reading(excess, error, excess > self._shifted + self._bar(error, starts, stops) / 2)

    def figures(self, start: int, stop: int) -> Figures:
        rows = sum(self._counts(start, stop).values()) + int(self.series.evidence["unlabelled"][start:stop].sum())
        return {"psi": float(self._psi(np.array([start]), np.array([stop]))[0][0]), "rows": rows}


class Limit(Rule):
    """Fires when a rate's 95% interval lies past the user's limit.

    Of many looks, some would by chance. So a model whose reference keeps the limit must also differ from it.
    """

    figure: ClassVar[str]
    worse: ClassVar[int]  # the direction

    def __init__(self, series: Series, means: Means, limit: float, normal: Level, first_judged: int) -> None:
        self.series, self._means, self._limit = series, means, limit
        kept = self.worse * (normal.mean - limit) <= 0
        self._normal, self._first_judged = arcsine(normal.mean), first_judged if kept else np.inf

    def read(self, starts: Integers, stops: Integers) -> Reading:
        rate, noise, error = self._means.over(starts, stops)
        angle = self._if_enough(arcsine(rate), starts, stops)
        excess = self.worse * (angle - arcsine(self._limit))
        changed = self.worse * (angle - self._normal) > self._bar(error, starts, stops)
        unknown = self.series.periods[stops - 1] < self._first_judged
        return Reading(excess, error, (excess > Z_95 * noise) & (changed | unknown))

    def figures(self, start: int, stop: int) -> Figures:
        rate = self._means.over(np.array([start]), np.array([stop]))[0]
        return {self.figure: float(rate[0]), "limit": self._limit, **self._counts(start, stop)}


class AucFloor(Limit):
    name, figure, worse = "auc_floor", "auc", -1


class FprCeiling(Limit):
    name, figure, worse = "fpr_ceiling", "fpr", 1

    def _if_enough(self, values: Floats, starts: Integers, stops: Integers) -> Floats:
        return np.where(self._labels(starts, stops)[..., 1] > FEWEST_LABELS - 1e-3, values, np.nan)


def rules_for(series: Series, normal: Normal | None, config: MonitorConfig) -> Iterator[Rule]:
    """Those that have what they need."""
    norms = normal.baseline.labels if normal else None
    first = normal.judged.start if normal else 0
    if normal and norms:
        ranked = series.ranked.within(normal.judged)
        yield AucDrop(ranked, norms, config)
        yield ThresholdDrift(ranked, norms)
    if normal:
        yield ScoreShift(series[series.evidence["effective_rows"] > 0].within(normal.judged), normal.baseline.scores)
    if config.alerts.min_auc is not None:
        means = _auc_means(series.ranked, norms, config)
        yield AucFloor(series.ranked, means, config.alerts.min_auc, norms.auc if norms else Level(), first)
    if config.alerts.max_fpr is not None and (norms or config.pinned):
        rows = series.labelled[series.labelled.evidence["effective_negatives"] > 0]
        level, variances = norms.fpr if norms else Level(), 0.25 / records.label_counts(rows.evidence)[1]
        means = Means(rows.periods, rows.evidence["fpr"][:, 0].astype(float), variances, level, config.calendar)
        yield FprCeiling(rows, means, config.alerts.max_fpr, level, first)


def _auc_means(series: Series, norms: LabelNorms | None, config: MonitorConfig) -> Means:
    variances = records.auc_variances(series.evidence, *([norms.spreads] if norms else []))
    aucs = series.evidence["auc"].astype(float)
    return Means(series.periods, aucs, variances, norms.auc if norms else Level(), config.calendar)
