"""A rate is past a limit that the user set."""

from typing import ClassVar

import numpy as np

from rocmonitor.alerts.incidents import Figures
from rocmonitor.alerts.means import Z_95, Means, RateBaseline, arcsine
from rocmonitor.alerts.rules.base import FEWEST_LABELS, ROUNDING, Context, PeriodRule, Reading, auc_means
from rocmonitor.alerts.summaries import label_counts
from rocmonitor.stats.arrays import Floats, Integers


class Limit(PeriodRule):
    """Fires when a rate's 95% interval lies past the limit.

    Of many lookbacks, some would by chance. So where the reference keeps the limit, the rate must also differ from it.
    """

    figure: ClassVar[str]  # the rate's name among the figures
    direction: ClassVar[int]  # 1 where higher is worse, and -1 where lower is

    def _watch(self, means: Means, limit: float | None, baseline: RateBaseline, first_judged: int) -> None:
        assert limit is not None
        self._means, self._limit, self._usual = means, limit, arcsine(baseline.mean)
        reference_keeps_it = self.direction * (baseline.mean - limit) <= 0
        self._first_compared = first_judged if reference_keeps_it else np.inf

    def read(self, starts: Integers, stops: Integers) -> Reading:
        rate, sampling_error, error = self._means.over(starts, stops)
        angle = self._where_enough_labels(arcsine(rate), starts, stops)
        excess = self.direction * (angle - arcsine(self._limit))
        differs = self.direction * (angle - self._usual) > self._bar(error, starts, stops)
        is_compared = self.series.periods[stops - 1] >= self._first_compared
        return Reading(excess, error, (excess > Z_95 * sampling_error) & (differs | ~is_compared))

    def figures(self, start: int, stop: int) -> Figures:
        return {self.figure: self._means.of_one(start, stop), "limit": self._limit, **self._label_figures(start, stop)}


class AucFloor(Limit):
    """Fires when the AUC is under `min_auc`."""

    name = "auc_floor"
    text = "AUC was {auc:.3f} {when}, under min_auc {limit:g} ({positives:,} {positive}s)."
    chart = "auc"
    figure, direction = "auc", -1

    def __init__(self, context: Context) -> None:
        self.series = context.series.ranked
        labels = context.labels if context.has_labels else None
        means, baseline = auc_means(self.series, labels, context.config), labels.auc if labels else RateBaseline()
        self._watch(means, context.config.alerts.min_auc, baseline, context.first_judged)

    @classmethod
    def can_run(cls, context: Context) -> bool:
        return context.config.alerts.min_auc is not None


class FprCeiling(Limit):
    """Fires when the false-positive rate at the threshold in use is over `max_fpr`."""

    name = "fpr_ceiling"
    text = "The false-positive rate was {fpr:.3g} {when}, over max_fpr {limit:g} ({negatives:,} {negative}s)."
    chart = "fp"
    follows_threshold = True
    figure, direction = "fpr", 1

    def __init__(self, context: Context) -> None:
        labelled = context.series.labelled
        self.series = labelled[labelled.summaries["effective_negatives"] > 0]
        _, negatives = label_counts(self.series.summaries)
        rates = self.series.summaries["fpr"][:, 0].astype(float)
        baseline = context.labels.fpr if context.has_labels else RateBaseline()
        means = Means(self.series.periods, rates, 0.25 / negatives, baseline, context.config.calendar)
        self._watch(means, context.config.alerts.max_fpr, baseline, context.first_judged)

    @classmethod
    def can_run(cls, context: Context) -> bool:
        return context.config.alerts.max_fpr is not None and (context.has_labels or bool(context.config.pinned))

    def _where_enough_labels(self, values: Floats, starts: Integers, stops: Integers) -> Floats:
        negatives = self._label_sums(starts, stops)[..., 1]
        return np.where(negatives > FEWEST_LABELS - ROUNDING, values, np.nan)
