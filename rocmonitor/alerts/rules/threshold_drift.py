"""The threshold in use has become worse than another."""

from functools import cached_property

import numpy as np

from rocmonitor.alerts.incidents import Figures, Finding
from rocmonitor.alerts.means import Sums, share_in_mean
from rocmonitor.alerts.rules.base import FEWEST_LABELS, Context, PeriodRule, Reading
from rocmonitor.alerts.summaries import gains_over_first, label_counts
from rocmonitor.alerts.wording import label_words, show_scores, show_share
from rocmonitor.config import MonitorConfig
from rocmonitor.stats import Point
from rocmonitor.stats.arrays import Floats, Integers

MIN_REGRET = 0.02


class ThresholdDrift(PeriodRule):
    """Judges the TPR − FPR that is lost by keeping the threshold, since even a sound model's best threshold wanders."""

    name = "threshold_drift"
    text = "Another threshold would have done better {when}, by {regret:.3f} of TPR − FPR ({positives:,} {positive}s)."
    chart = "best_threshold"
    follows_threshold = True
    calm = MIN_REGRET / 2

    def __init__(self, context: Context) -> None:
        self.series, self._baseline = context.series.ranked.since(context.first_judged), context.labels
        self._context = context
        positives, negatives = label_counts(self.series.summaries)
        self._weights = 1 / (1 / positives + 1 / negatives)  # the same for both rates

    @classmethod
    def can_run(cls, context: Context) -> bool:
        """A threshold that flags no labelled row, as at a cut-off, would seem to drift whenever the model improves."""
        if not context.has_labels:
            return False
        return context.labels.fpr.mean > 0 or _in_reference(context).tp > 0  # the first spares unpacking histograms

    def read(self, starts: Integers, stops: Integers) -> Reading:
        regret, error, _ = self._regrets(starts, stops)
        excess = self._where_enough_labels(regret - max(self._baseline.gains), starts, stops)
        return Reading(excess, error, (excess > MIN_REGRET) & (excess > self._bar(error, starts, stops)))

    def figures(self, start: int, stop: int) -> Figures:
        regret, _, best = self._regrets(np.array([start]), np.array([stop]))
        weights = self._weights[start:stop]
        # The grid is coarse and ends where the reference's scores do, but a small period's own best is biased.
        if weights.mean() >= 2 * FEWEST_LABELS:
            moved_to = np.average(self.series.summaries["best_threshold"][start:stop], weights=weights)
        else:
            moved_to = self._baseline.thresholds[best[0]]
        usual, summaries = _in_reference(self._context), self.series.summaries[start:stop]
        positives, negatives = label_counts(summaries)
        rates = {
            "tpr": float(np.average(summaries["tpr"][:, 0], weights=positives)),
            "fpr": float(np.average(summaries["fpr"][:, 0], weights=negatives)),
            "reference_tpr": usual.tpr or 0.0,
            "reference_fpr": usual.fpr or 0.0,
        }
        return self._label_figures(start, stop) | {
            **(rates if any(rates.values()) else {}),  # past a cut-off they are unknown, and not 0
            "regret": float(regret[0]),
            "threshold": self._baseline.thresholds[0],
            "best_threshold": float(moved_to),
            "reference_best_threshold": self._baseline.best_threshold,
        }

    @classmethod
    def describe(cls, finding: Finding, config: MonitorConfig) -> str:
        catch, regret = describe_catch(finding.figures, config), super().describe(finding, config)
        return f"{catch} {regret} {describe_best_threshold(finding.figures)}".lstrip()

    @cached_property
    def _sums(self) -> list[Sums]:
        rates = (self.series.summaries[name] * self._weights[:, None] for name in ("tpr", "fpr"))
        return [Sums(values) for values in (*rates, self._weights, self._weights**2)]

    def _regrets(self, starts: Integers, stops: Integers) -> tuple[Floats, Floats, Integers]:
        """What the best threshold of the grid gains over the one in use, the error of that, and its place."""
        tpr, fpr, weight, squares = (sums(starts, stops) for sums in self._sums)
        baseline, rows = self._baseline, 2 * weight  # as many of each label give the same precision
        gains, variances = gains_over_first(tpr / weight[..., None], fpr / weight[..., None], rows, rows)
        best = gains.argmax(axis=-1)
        regret, sampling = (np.take_along_axis(part, best[..., None], axis=-1)[..., 0] for part in (gains, variances))
        share = share_in_mean(squares / weight**2) + baseline.auc.share_in_mean
        between_periods = np.take(baseline.gains_between_periods, best) * share
        return regret, np.sqrt(sampling + np.take(baseline.gain_variances, best) + between_periods), best


def describe_catch(figures: Figures, config: MonitorConfig) -> str:
    """A sentence on what the threshold in use now flags. It is empty if the `figures` have no rates."""
    if "tpr" not in figures:
        return ""
    words, threshold = label_words(config), _shown_thresholds(figures)["threshold"]
    tpr, usual_tpr, fpr, usual_fpr = (
        show_share(figures[name]) for name in ("tpr", "reference_tpr", "fpr", "reference_fpr")
    )
    return (
        f"The threshold {threshold} now catches {tpr} of {words.positive}s ({usual_tpr} is usual) "
        f"and flags {fpr} of {words.negative}s ({usual_fpr})."
    )


def describe_best_threshold(figures: Figures) -> str:
    """A sentence on how the best threshold moved, from this rule's `figures`."""
    shown = _shown_thresholds(figures)
    before, after = shown["reference_best_threshold"], shown["best_threshold"]
    moved = f"stayed near {before}" if before == after else f"moved from {before} to about {after}"
    return f"The best threshold {moved}."


def _shown_thresholds(figures: Figures) -> dict[str, str]:
    return show_scores({name: value for name, value in figures.items() if name.endswith("threshold")})


def _in_reference(context: Context) -> Point:
    """What the threshold in use did in the reference."""
    assert context.baseline and context.baseline.roc
    return context.baseline.roc.at(context.labels.thresholds[0])
