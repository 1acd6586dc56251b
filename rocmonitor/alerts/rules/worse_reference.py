"""The periods that are becoming the new reference are clearly worse than what came before `accept`."""

from collections.abc import Iterable
from dataclasses import replace

from rocmonitor.alerts.baseline import LabelBaseline
from rocmonitor.alerts.incidents import Figures, IncidentRecord
from rocmonitor.alerts.means import arcsine
from rocmonitor.alerts.rules.base import Context, PeriodRule, Reading, auc_means
from rocmonitor.config import ALL
from rocmonitor.stats.arrays import Integers

SMALLEST_FALL = 0.03


class WorseReference(PeriodRule):
    """Holds a new era against the one before until its own reference is complete, as after a bad retraining."""

    name = "worse_reference"
    text = (
        "AUC was {auc:.3f} {when}, against {previous_auc:.3f} before the last `accept` ({positives:,} {positive}s). "
        "If this is the new normal, run `accept` again."
    )
    chart = "auc"

    def __init__(self, context: Context) -> None:
        assert context.previous
        self.series = context.series.ranked
        previous = context.previous
        self._means, self._previous = auc_means(self.series, previous, context.config), previous.auc.mean
        self._smallest_fall = max(SMALLEST_FALL, context.config.alerts.min_drop)
        self._first_judged = context.first_judged if context.has_labels else context.era.stop
        self.calm = float(arcsine(self._previous) - arcsine(self._previous - self._smallest_fall / 2))

    @classmethod
    def can_run(cls, context: Context) -> bool:
        return context.segment == ALL and context.previous is not None

    def read(self, starts: Integers, stops: Integers) -> Reading:
        auc, _, error = self._means.over(starts, stops)
        excess = self._where_enough_labels(arcsine(self._previous) - arcsine(auc), starts, stops)
        is_learning = self.series.periods[stops - 1] < self._first_judged  # from then on, a fall is `auc_drop`'s
        matters = self._previous - auc >= self._smallest_fall
        return Reading(excess, error, is_learning & matters & (excess > self._bar(error, starts, stops)))

    def figures(self, start: int, stop: int) -> Figures:
        aucs = {"auc": self._means.of_one(start, stop), "previous_auc": self._previous}
        return aucs | self._label_figures(start, stop)


def as_accepted(previous: LabelBaseline, accepted: Iterable[IncidentRecord]) -> LabelBaseline:
    """The `previous` era's baseline, at the lowest AUC that people were told of in the `accepted` incidents."""
    told = [each.figures for each in accepted if each.announced and each.segment == ALL and "auc" in each.figures]
    lowest = min(told, key=lambda figures: figures["auc"], default=None)
    if lowest is None or lowest["auc"] >= previous.auc.mean:
        return previous
    sampling_variance = previous.spreads[0] / lowest["positives"] / 4
    auc = previous.auc._replace(mean=lowest["auc"], sampling_variance=sampling_variance, share_in_mean=1.0)
    return replace(previous, auc=auc)
