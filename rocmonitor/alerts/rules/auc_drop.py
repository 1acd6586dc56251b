"""The AUC is under the reference's."""

from rocmonitor.alerts.incidents import Figures, Finding
from rocmonitor.alerts.means import arcsine
from rocmonitor.alerts.rules.base import Context, PeriodRule, Reading, auc_means
from rocmonitor.alerts.rules.threshold_drift import ThresholdDrift, describe_best_threshold
from rocmonitor.config import MonitorConfig
from rocmonitor.stats.arrays import Integers


class AucDrop(PeriodRule):
    """Fires when the mean of the periods' AUCs is under the baseline's by `min_drop`, and by more than chance."""

    name = "auc_drop"
    text = "AUC fell to {auc:.3f} {when} (reference {reference_auc:.3f}; {positives:,} positives)."
    chart = "auc"

    def __init__(self, context: Context) -> None:
        self.series, self._context = context.series.ranked.since(context.first_judged), context
        self.means = auc_means(self.series, context.labels, context.config)
        self._usual, self._min_drop = context.labels.auc.mean, context.config.alerts.min_drop
        self.calm = float(arcsine(self._usual) - arcsine(self._usual - self._min_drop / 2))

    @classmethod
    def can_run(cls, context: Context) -> bool:
        return context.has_labels

    def read(self, starts: Integers, stops: Integers) -> Reading:
        auc, _, error = self.means.over(starts, stops)
        excess = self._where_enough_labels(arcsine(self._usual) - arcsine(auc), starts, stops)
        matters = self._usual - auc >= self._min_drop
        return Reading(excess, error, matters & (excess > self._bar(error, starts, stops)))

    def figures(self, start: int, stop: int) -> Figures:
        thresholds = ThresholdDrift(self._context).figures(start, stop)
        return {"auc": self.means.of_one(start, stop), "reference_auc": self._usual, **thresholds}

    @classmethod
    def describe(cls, finding: Finding, config: MonitorConfig) -> str:
        sentences = [super().describe(finding, config)]
        if finding.worst_segment:
            sentences.append(f"Worst: {finding.worst_segment}, {finding.figures['worst_segment_auc']:.3f}.")
        return " ".join([*sentences, describe_best_threshold(finding.figures)])
