"""The rate of positives has left what the same scores meant in the reference, though the ranking may hold."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np

from rocmonitor.alerts.baseline import Baseline
from rocmonitor.alerts.incidents import Figures, Finding
from rocmonitor.alerts.means import FEW_PERIODS, Sums
from rocmonitor.alerts.rules.base import Context, PeriodRule, Reading
from rocmonitor.alerts.series import Lookbacks
from rocmonitor.alerts.summaries import Summaries, label_counts
from rocmonitor.alerts.wording import label_words, show_share, show_span
from rocmonitor.config import ALL, MonitorConfig
from rocmonitor.stats import Counters
from rocmonitor.stats.arrays import Floats, Integers

SMALLEST_GAP = np.log(1.35)  # of the odds
CLEARLY, SURELY = 1.0, 3.2  # standard errors, by which a gap must pass that, and by which it must differ from none
SWING_LENGTH = timedelta(days=90)
ASSUMED_SWING = 0.3**2  # where the reference has too few periods to show its own, until a lookback has enough
TINY = 1e-7
SHORTEST_SPAN = timedelta(days=56)  # half of it is enough for a gap that is twice as large


class _Gap(NamedTuple):
    """Observed against expected, over each of some lookbacks. Variances are of the log of the odds."""

    observed: Floats
    expected: Floats
    log_odds_ratio: Floats
    sampling_variance: Floats
    between_periods: Floats


class Calibration(PeriodRule):
    """Fires when the odds of a positive have been steadily far from the reference's at the same scores, for weeks.

    Only labelled rows of settled periods count, on both sides, so neither young labels nor a cut-off pass for a gap.
    """

    name = "calibration"
    text = (
        "{observed_rate} of labelled rows were {word}s {when}; the same scores gave {expected_rate} in the reference."
    )
    chart = "positive_rate"
    explained_by = ("no_positives", "labels_stopped", "auc_drop", "score_shift", "flag_rate")
    summary_fields = (("label_weights", "<f8", 2),)
    calm = SMALLEST_GAP / 2

    def __init__(self, context: Context) -> None:
        labelled, self._learnt = context.series.labelled.since(context.first_judged), context.learnt(self.name)
        self.series = labelled[np.add(*label_counts(labelled.summaries)) > 0]
        self._length = context.config.calendar.length
        longest, patience = context.lookbacks.longest, context.lookbacks.patience
        self.lookbacks, summaries = Lookbacks(max(longest, 64), patience), self.series.summaries
        self._sums = _sums(summaries, summaries["label_weights"], self._learnt["order"], self._learnt["rates"])

    @classmethod
    def can_run(cls, context: Context) -> bool:
        return context.segment == ALL and bool(context.learnt(cls.name))

    @classmethod
    def summarize(cls, counters: Counters, baseline: Baseline | None, config: MonitorConfig) -> dict[str, Any]:
        return {"label_weights": _label_weights(counters)}

    @classmethod
    def learn(cls, baseline: Baseline, periods: Sequence[Counters], summaries: Summaries) -> dict[str, Any]:
        """Learn the rate of positives between each two thresholds of the baseline's grid, and how much it swings."""
        if baseline.labels is None:
            return {}
        rising = (1 + np.argsort(baseline.labels.thresholds[1:])).tolist()
        order = rising[::-1] if baseline.config.higher_is == "positive" else rising
        weights = np.array([_label_weights(each) for each in periods])
        summaries, weights = summaries[weights.any(axis=1)], weights[weights.any(axis=1)]
        positives, negatives = (label.sum(axis=0) for label in _in_bands(summaries, weights, order))
        rows = positives + negatives
        filled = np.flatnonzero(rows > 0)
        rates = np.interp(np.arange(len(rows)), filled, positives[filled] / rows[filled]).tolist()
        gap = _gap(_sums(summaries, weights, order, rates), np.array(0), np.array(len(weights)))
        numbers, swing = baseline.reference.periods, float(gap.between_periods)
        learnt = {"order": order, "rates": rates, "sampling_variance": float(gap.sampling_variance)}
        return learnt | {"swing": swing if len(weights) >= FEW_PERIODS else None, "span": numbers[-1] - numbers[0] + 1}

    def read(self, starts: Integers, stops: Integers) -> Reading:
        gap, periods = _gap(self._sums, starts, stops), self.series.periods
        excess, span = np.abs(gap.log_odds_ratio), periods[stops - 1] - periods[starts] + 1
        usual, usual_span = self._learnt["swing"], self._learnt["span"]
        if usual is None:
            usual, usual_span = np.maximum(gap.between_periods, ASSUMED_SWING / (stops - starts)), span
        of_levels = np.maximum(gap.between_periods, usual) * self._share(span) + usual * self._share(usual_span)
        error = np.sqrt(gap.sampling_variance + self._learnt["sampling_variance"] + of_levels)
        lasted = span * (self._length / SHORTEST_SPAN)
        smallest = np.select([lasted >= 1, (lasted >= 0.5) & (stops - starts > 1)], [1, 2], np.inf) * SMALLEST_GAP
        return Reading(excess, error, (excess > smallest + CLEARLY * error) & (excess > SURELY * error))

    def figures(self, start: int, stop: int) -> Figures:
        gap = _gap(self._sums, np.array(start), np.array(stop))
        rates = {"observed_rate": float(gap.observed), "expected_rate": float(gap.expected)}
        return rates | self._label_figures(start, stop)

    @classmethod
    def describe(cls, finding: Finding, config: MonitorConfig) -> str:
        rates = {name: show_share(finding.figures[name]) for name in ("observed_rate", "expected_rate")}
        when = show_span(finding.since, finding.period, config)
        return cls.text.format(**rates, word=label_words(config).positive, when=when)

    def _share(self, span: Any) -> Floats:
        """The variance of a span's level over that between its periods. A short one shows only part of a slow swing."""
        return np.asarray(np.clip(SWING_LENGTH / self._length / span, 1 / span, 3))


def _label_weights(counters: Counters) -> tuple[float, float]:
    """Both labels' weights, on a scale where a typical row of the weightier label has 1."""
    weightier = max(counters.positives, counters.negatives, key=lambda label: label.weight)
    typical = weightier.weight / weightier.effective_count if weightier.weight else 1.0
    return counters.positives.weight / typical, counters.negatives.weight / typical


def _in_bands(summaries: Summaries, weights: Floats, order: list[int]) -> list[Floats]:
    """For each label, each period's weight between neighbouring thresholds, the riskiest band first."""
    shares = (np.diff(summaries[rate][:, order].astype(float), prepend=0, append=1) for rate in ("tpr", "fpr"))
    return [np.maximum(share, 0) * weight[:, None] for share, weight in zip(shares, weights.T, strict=True)]


def _sums(summaries: Summaries, weights: Floats, order: list[int], rates: list[float]) -> Sums:
    rows = weights.sum(axis=1)
    chance = np.clip(np.add(*_in_bands(summaries, weights, order)) @ rates / rows, TINY, 1 - TINY)
    spread = rows * chance * (1 - chance)
    misses = (weights[:, 0] - rows * chance) ** 2 / spread
    return Sums(np.column_stack([weights, *label_counts(summaries), rows * chance, spread, spread**2, misses]))


def _gap(sums: Sums, starts: Integers, stops: Integers) -> _Gap:
    positives, negatives, *counts, expected, spread, squares, misses = np.moveaxis(sums(starts, stops), -1, 0)
    rows = positives + negatives
    # This is the weight of one row, as far as the precision of the rate goes.
    overall = rows / np.add(*counts)
    of_positives, of_negatives = (
        np.where(count > 0.5, weight / np.maximum(count, 0.5), overall)
        for weight, count in zip((positives, negatives), counts, strict=True)
    )
    unit = np.maximum((negatives * of_positives + positives * of_negatives) / rows, TINY)
    observed_rate, expected_rate = ((each + unit / 2) / (rows + unit) for each in (positives, expected))
    observed_spread, expected_spread = (rate * (1 - rate) for rate in (observed_rate, expected_rate))
    # This is DerSimonian and Laird's estimate, around the lookback's own gap and not the reference's.
    growth = observed_spread / expected_spread
    unexplained = misses - (positives - expected) ** 2 / spread - (stops - starts - 1) * unit * growth
    between = np.maximum(unexplained, 0) / np.maximum(spread - squares / spread, unit) / growth**2
    return _Gap(
        observed=positives / rows,
        expected=expected / rows,
        log_odds_ratio=np.log(observed_rate / (1 - observed_rate) * (1 - expected_rate) / expected_rate),
        sampling_variance=unit / rows / np.minimum(observed_spread, expected_spread),
        between_periods=np.log1p(between),
    )
