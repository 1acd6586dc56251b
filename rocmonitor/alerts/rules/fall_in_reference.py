"""The AUC fell while the reference was being learnt."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np

from rocmonitor.alerts.baseline import Baseline
from rocmonitor.alerts.incidents import Finding
from rocmonitor.alerts.means import Sums, arcsine, rate_per_angle, share_in_mean, variance_between
from rocmonitor.alerts.reference import BATCHES
from rocmonitor.alerts.rules.base import FEWEST_LABELS
from rocmonitor.alerts.rules.reference_flaw import ReferenceFlaw
from rocmonitor.alerts.summaries import Summaries, auc_variances, has_auc, label_counts
from rocmonitor.config import MonitorConfig
from rocmonitor.stats import Counters

SMALLEST_FALL = 0.03
SURELY = 4  # standard errors, at the best of all the splits


class FallInReference(ReferenceFlaw):
    """Fires when the reference splits into a better first part and a clearly worse rest, so that it hides a fall."""

    name = "fall_in_reference"
    text = (
        "AUC fell from {auc_before:.3f} to {auc:.3f} around {when}, inside the reference, which would make the fall "
        "pass for normal. Mend the model and run `accept`, or run it now to keep the lower AUC."
    )

    @classmethod
    def learn(cls, baseline: Baseline, periods: Sequence[Counters], summaries: Summaries) -> dict[str, Any]:
        ranked = has_auc(summaries)
        if baseline.labels is None or baseline.reference.origin == BATCHES or ranked.sum() < 2:
            return {}
        summaries, count = summaries[ranked], int(ranked.sum())
        aucs, variances = summaries["auc"].astype(float), auc_variances(summaries, baseline.labels.spreads)
        weights, totals, splits = Sums(1 / variances), Sums(aucs / variances), np.arange(1, count)
        before, after = totals(0, splits) / weights(0, splits), totals(splits, count) / weights(splits, count)
        falls, sampling = arcsine(before) - arcsine(after), 1 / weights(0, splits) + 1 / weights(splits, count)
        labels = Sums(np.stack(label_counts(summaries), axis=-1))
        enough = np.minimum(labels(0, splits), labels(splits, count)).min(axis=-1) >= FEWEST_LABELS
        best = int(np.where(enough, falls / np.sqrt(sampling), -np.inf).argmax())
        split = best + 1

        # The variance between periods is measured around each part's own mean, or the fall would pass for it.
        means = np.where(np.arange(count) < split, before[best], after[best])
        residuals = (aucs - means) / rate_per_angle(means)
        share = share_in_mean(1 / split) + share_in_mean(1 / (count - split))
        error = np.sqrt(sampling[best] + variance_between(residuals, variances) * share)
        if not enough[best] or before[best] - after[best] < SMALLEST_FALL or falls[best] < SURELY * error:
            return {}
        first_lower = int(np.array(baseline.reference.periods)[ranked][split])
        positives = int(summaries["positives"][split:].sum())
        start = baseline.config.calendar.start(first_lower).timestamp()
        return {"auc_before": float(before[best]), "auc": float(after[best]), "positives": positives, "fell_at": start}

    @classmethod
    def describe(cls, finding: Finding, config: MonitorConfig) -> str:
        period = config.calendar.period_of(datetime.fromtimestamp(finding.figures["fell_at"], UTC))
        return cls.text.format(**finding.figures, when=config.calendar.show_period(period))
