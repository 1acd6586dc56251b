"""The model ranks the reference's rows no better than chance."""

from collections.abc import Sequence
from typing import Any

from rocmonitor.alerts.baseline import Baseline
from rocmonitor.alerts.rules.base import FEWEST_LABELS
from rocmonitor.alerts.rules.reference_flaw import ReferenceFlaw
from rocmonitor.alerts.summaries import Summaries
from rocmonitor.stats import Counters

SURELY = 3  # standard errors
CLEARLY_BETTER = 0.56  # so that a weak model with a small reference is not called useless


class ReferenceAtChance(ReferenceFlaw):
    """Fires when the reference's AUC cannot be told from 0.5, or is under it. No later fall could then be seen."""

    name = "reference_at_chance"
    text = (
        "The reference has an AUC of {reference_auc:.3f} ({positives:,} {positive}s), which is no better than chance. "
        "Check the score, the label and higher_is. Once the model is mended, run `accept`."
    )

    @classmethod
    def learn(cls, baseline: Baseline, periods: Sequence[Counters], summaries: Summaries) -> dict[str, Any]:
        labels = baseline.labels
        if labels is None or min(labels.positives, labels.negatives) < FEWEST_LABELS:
            return {}
        # Near 0.5, a step on the arcsine-root scale is the same step of the AUC.
        if labels.auc.mean >= min(0.5 + SURELY * labels.auc.error, CLEARLY_BETTER):
            return {}
        return {"reference_auc": labels.auc.mean, "positives": labels.positives, "negatives": labels.negatives}
