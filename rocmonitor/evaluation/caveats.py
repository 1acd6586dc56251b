"""What a history row leaves out, and says, where its labels are young or selective."""

from typing import Any

from rocmonitor.alerts.selection import is_past
from rocmonitor.alerts.wording import show_labelled_range
from rocmonitor.config import MonitorConfig

YOUNG = "young labels; those so far would mislead"
PROJECTED = ("projected_auc", "projected_auc_low", "projected_auc_high")
AT_THRESHOLD = ("tp", "fp", "tpr", "fpr", "ppv", "threshold_regret")
NEED_FAIR_LABELS = (
    *("auc", "auc_bound_low", "auc_bound_high", "auc_ci_low", "auc_ci_high", "gini", "ks", "average_precision"),
    *("best_threshold", "best_tpr", "best_fpr", "threshold_drift", "threshold_regret", "tpr", "fpr", "ppv"),
    "positive_rate",
)


def with_caveats(row: dict[str, Any], is_biased: bool, cutoff: float | None, config: MonitorConfig) -> dict[str, Any]:
    """The `row` without the figures that biased labels, or the lack of any past the `cutoff`, make meaningless."""
    row = row | dict.fromkeys(PROJECTED)  # a later step of the pass fills these in
    if not is_biased and cutoff is None:
        return row
    notes = (row["note"] or "").split("; ")
    if is_biased and row["positives"] + row["negatives"]:
        row |= dict.fromkeys(NEED_FAIR_LABELS)
        notes = [YOUNG, *(note for note in notes if note == "no reference yet")]
    if cutoff is not None:
        notes = [note for note in notes if note != "no labelled row is flagged"]
        notes.append(show_labelled_range(cutoff, config))
        if row["threshold"] is not None and is_past(row["threshold"], cutoff, config.higher_is):
            row |= dict.fromkeys(AT_THRESHOLD)
    return row | {"note": "; ".join(filter(None, notes)) or None}
