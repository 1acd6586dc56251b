"""The AUC is under the reference's."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rocmonitor.alerts.baseline import Baseline
from rocmonitor.alerts.incidents import Figures, Finding
from rocmonitor.alerts.means import RECENT, arcsine, rate_per_angle
from rocmonitor.alerts.normal_scores import learn_normal_scores, normal_score_means
from rocmonitor.alerts.rules.base import Context, PeriodRule, Reading, auc_means
from rocmonitor.alerts.rules.threshold_drift import ThresholdDrift, describe_best_threshold, describe_catch
from rocmonitor.alerts.series import Lookbacks
from rocmonitor.alerts.summaries import Summaries
from rocmonitor.alerts.wording import label_words, show_span
from rocmonitor.config import ALL, MonitorConfig
from rocmonitor.periods import DAY
from rocmonitor.stats import Counters
from rocmonitor.stats.arrays import Flags, Integers

FEWEST_ROWS = 50  # of both labels together, in a settled lookback
STEADY_BAR = 23  # days. A grown baseline moves, so a longer lookback gives chance no fewer tries against it
# These are in standard errors. All the ways to fire share one allowance of false incidents.
WITH_KEENER_TEST = 2.0
ALONE, IN_SEGMENT, BESIDE_YOUNG = 0.4, 0.25, 0.6  # each is added to the usual bar


class AucDrop(PeriodRule):
    """Fires when the AUC is under the reference's by `min_drop`, and by more than chance.

    Where labels are late, a lookback is judged twice: when it ends, by the labels known then, and again once it has
    settled. Either verdict opens the incident, so one that opened early carries on as its periods mature.
    """

    name = "auc_drop"
    chart = "auc"

    def __init__(self, context: Context) -> None:
        self._context = context
        self._settled = SettledDrop(context) if SettledDrop.can_run(context) else None
        self._young = YoungDrop(context) if YoungDrop.can_run(context) else None
        tests = [test for test in (self._settled, self._young) if test]
        self.series = context.series[np.isin(context.series.periods, np.concatenate([t.series.periods for t in tests]))]
        self.calm = tests[0].calm
        longest, patience, _ = context.lookbacks
        self.lookbacks = Lookbacks(longest, max(patience, min(Lookbacks.span_of(context.baseline), longest)), 2)
        if self._young:  # the oldest periods of a lookback say the most, so it must start close to the change
            self.lookbacks = self.lookbacks._replace(longest=context.lookbacks.reach, per_doubling=4)

    @classmethod
    def can_run(cls, context: Context) -> bool:
        return SettledDrop.can_run(context) or YoungDrop.can_run(context)

    @classmethod
    def learn(cls, baseline: Baseline, periods: Sequence[Counters], summaries: Summaries) -> dict[str, Any]:
        if baseline.labels is None:
            return {}
        return learn_normal_scores(np.array(baseline.reference.periods), summaries, baseline.config.calendar)

    def read(self, starts: Integers, stops: Integers) -> Reading:
        if self._settled and not self._young:
            return self._settled.read(starts, stops)
        settled, young = self._both(starts, stops)
        excess, error, _ = np.where(_goes_by_young(settled, young), young, settled)
        return Reading(excess, error, settled.fires | young.fires)

    def figures(self, start: int, stop: int) -> Figures:
        is_young = _goes_by_young(*self._both(np.array([start]), np.array([stop])))[0]
        test = self._young if is_young else self._settled
        assert test
        first, last = self.series.periods[[start, stop - 1]]
        return test.figures(*test.series.rows_of(first, last))

    @classmethod
    def describe(cls, finding: Finding, config: MonitorConfig) -> str:
        if "label_age" in finding.figures:
            return YoungDrop.describe(finding, config)
        fall = SettledDrop.describe(finding, config)
        if config.threshold_in(finding.period) is None:
            return f"{fall} {describe_best_threshold(finding.figures)}"
        return f"{fall} {describe_catch(finding.figures, config)}".rstrip()

    def _both(self, starts: Integers, stops: Integers) -> tuple[Reading, Reading]:
        firsts, lasts = np.broadcast_arrays(self.series.periods[starts], self.series.periods[stops - 1])
        within_longest = np.maximum(firsts, lasts - self._context.lookbacks.longest + 1)
        return _read_periods(self._settled, within_longest, lasts), _read_periods(self._young, firsts, lasts)


class SettledDrop(PeriodRule):
    """Holds the mean of the settled periods' AUCs against the baseline's.

    A smaller fall of it is enough if a keener test agrees. That one reads normal scores where it can, and pools the
    reference with the periods before the lookback. Those would follow a slow decline, which the fixed baseline catches.
    """

    text = "AUC fell to {auc:.3f} {when} (reference {reference_auc:.3f}; {positives:,} {positive}s)."

    def __init__(self, context: Context) -> None:
        self.series, self._context = context.series.ranked.since(context.first_judged), context
        self._means = auc_means(self.series, context.labels, context.config)
        learnt = context.learnt(AucDrop.name)
        self._keener = normal_score_means(self.series, learnt, context.config.calendar) if learnt else self._means
        self._alone = ALONE if learnt and context.config.calendar.length <= DAY else 0.0  # weeks are few tries
        self._keener_extra = (0 if context.segment == ALL else IN_SEGMENT) + (BESIDE_YOUNG if context.young else 0)
        self._usual, self._min_drop = context.labels.auc.mean, context.config.alerts.min_drop
        self.calm = float(arcsine(self._usual) - arcsine(self._usual - self._min_drop / 2))

    @classmethod
    def can_run(cls, context: Context) -> bool:
        return context.has_labels

    def read(self, starts: Integers, stops: Integers) -> Reading:
        auc, _, error = self._means.over(starts, stops)
        excess = self._where_enough_labels(arcsine(self._usual) - arcsine(auc), starts, stops)
        fires = excess > self._bar(error, starts, stops) + self._alone * error
        fires |= (excess > WITH_KEENER_TEST * error) & self._is_under_grown_baseline(starts, stops)
        has_rows = self._label_sums(starts, stops).sum(axis=-1) >= FEWEST_ROWS
        return Reading(excess, error, fires & has_rows & (self._usual - auc >= self._min_drop))

    def _is_under_grown_baseline(self, starts: Integers, stops: Integers) -> Flags:
        periods = self.series.periods
        firsts = periods.searchsorted(periods[stops - 1] - self._context.lookbacks.longest - RECENT + 1)
        usual, error = self._keener.grown_baseline(*np.broadcast_arrays(firsts, starts, stops))
        bar = self.series.strictness(stops - 1, np.minimum(stops - starts, STEADY_BAR * self.series.per_day))
        return arcsine(usual) - arcsine(self._keener.over(starts, stops).mean) > (bar + self._keener_extra) * error

    def figures(self, start: int, stop: int) -> Figures:
        first, last = self.series.periods[[start, stop - 1]].tolist()
        drift = ThresholdDrift(self._context.at_threshold_of(last))
        thresholds = drift.figures(*drift.series.rows_of(first, last))
        thresholds |= self._label_figures(start, stop)
        return {"auc": self._means.of_one(start, stop), "reference_auc": self._usual, **thresholds}


class YoungDrop(PeriodRule):
    """Holds the labels known at a lookback's end against the reference at the same age, in two ways.

    Labels that come sooner or later than they used to can mislead either comparison, so both must show the fall.
    """

    text = "AUC has been about {auc:.3f} {when} (reference {reference_auc:.3f}; {so_far})."
    text_while_maturing = (
        "By the labels so far, AUC has been about {auc:.3f} {when} (the reference, whose labels are still coming too, "
        "stands at {early_reference_auc:.3f}; {so_far})."
    )

    def __init__(self, context: Context) -> None:
        assert context.young
        self._context, self._young = context, context.young
        judged = context.series.since(max(context.young.first_judged, context.first_judged))
        self.series = judged[np.isin(judged.periods, context.young.tables.periods)]

    @classmethod
    def can_run(cls, context: Context) -> bool:
        return context.young is not None

    def read(self, starts: Integers, stops: Integers) -> Reading:
        firsts, lasts = self.series.periods[starts], self.series.periods[stops - 1]
        fall, config = self._young.fall(firsts, lasts), self._context.config
        bar = self.series.strictness(stops - 1, self._young.pace(lasts - firsts + 1, config))
        fires = (fall.sureness.min(axis=0) > bar) & (fall.size >= config.alerts.min_drop)
        # Only a lookback that looks normal in both ways may end an incident.
        size = np.where(fires, fall.size, np.maximum(fall.size, fall.sureness[0] * fall.error))
        slope = 1 / rate_per_angle(fall.level, nearest_end=1e-6)
        excess = np.where(fires, arcsine(fall.level) - arcsine(fall.level - size), size * slope)
        return Reading(excess, fall.error * slope, fires)

    def figures(self, start: int, stop: int) -> Figures:
        context, (first, last) = self._context, self.series.periods[[[start], [stop - 1]]]
        is_mature = context.has_labels and self._young.is_mature(int(last[0]), context.config)
        fall = self._young.fall(first, last)
        usual = context.labels.auc.mean if is_mature else float(fall.level[0])
        size = max(fall.size[0] - fall.error[0], fall.size[0] / 2)  # the first lookback to fire overstates the fall
        return {
            "auc": float(np.clip(usual - size, 0, 1)),
            "reference_auc" if is_mature else "early_reference_auc": usual,
            "positives": round(float(fall.positives[0])),
            "label_age": int(last[0] - first[0]) + 1,
        }

    @classmethod
    def describe(cls, finding: Finding, config: MonitorConfig) -> str:
        figures = finding.figures
        age = f"{figures['label_age']:,} {config.calendar.word}{'' if figures['label_age'] == 1 else 's'}"
        so_far = f"{figures['positives']:,} {label_words(config).positive}s so far, labels up to {age} old"
        text = cls.text if "reference_auc" in figures else cls.text_while_maturing
        return text.format(**figures, when=show_span(finding.since, finding.period, config), so_far=so_far)


def _read_periods(test: PeriodRule | None, firsts: Integers, lasts: Integers) -> Reading:
    """What a test makes of the lookbacks between these periods. It says nothing of one whose last it does not judge."""
    reading = Reading(np.full(lasts.shape, np.nan), np.ones(lasts.shape), np.zeros(lasts.shape, bool))
    if test and (is_judged := np.isin(lasts, test.series.periods)).any():
        periods = test.series.periods
        found = test.read(periods.searchsorted(firsts[is_judged]), periods.searchsorted(lasts[is_judged] + 1))
        for whole, part in zip(reading, found, strict=True):
            whole[is_judged] = part
    return reading


def _goes_by_young(settled: Reading, young: Reading) -> np.ndarray:
    return np.asarray(~settled.fires & (young.fires | np.isnan(settled.excess)) & ~np.isnan(young.excess))
