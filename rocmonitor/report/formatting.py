"""How figures and states are written for people, alike in the terminal, in charts and on pages."""

from collections.abc import Iterable, Mapping
from typing import Any


def counted(count: int, noun: str) -> str:
    """Write "1 row" or "2,000 rows"."""
    plural = f"{noun}es" if noun.endswith("ch") else f"{noun}s"
    return f"1 {noun}" if count == 1 else f"{count:,} {plural}"


def listed_counts(counts: Mapping[str, int]) -> str:
    """Write "300 in all, 20 unlabelled", leaving out the counts that are 0."""
    return ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)


def flagged(threshold: str, higher_is: str) -> str:
    """Write the condition under which a row is flagged."""
    return f"score {'≥' if higher_is == 'positive' else '≤'} {threshold}"


def awaited_estimate(row: Mapping[str, Any]) -> float | None:
    """Give a history row's `estimated_auc` while its labels are awaited, and None once they have given an AUC."""
    is_awaited = row["unlabelled"] and (not row["settled"] or row["auc"] is None)
    return row["estimated_auc"] if is_awaited else None


def shows_estimates(history: Iterable[Mapping[str, Any]]) -> bool:
    """Whether to show them. They are blind to a fall that projections show, and would look like a recovery from it."""
    return all(shown_projection(row) is None for row in history)


def shown_projection(row: Mapping[str, Any]) -> float | None:
    """Give a history row's `projected_auc` where it stands in for the AUC."""
    return row["projected_auc"] if row["auc"] is None else None


def state_word(state: str) -> str:
    """Write a monitor's state."""
    return "without data" if state == "no_data" else state


def incident_word(row: Mapping[str, Any]) -> str:
    """Write "firing", "notice", or how the incident ended. One that was restated away is called "withdrawn"."""
    if row["state"] == "firing" and row["level"] == "notice":
        return "notice"
    return "withdrawn" if row["resolution"] == "restated" else str(row["resolution"] or row["state"])


def positives_sent(batch: Mapping[str, Any]) -> str:
    """Write how many positives came with a batch of scores. A 0 would mislead where its labels come later."""
    return f"{batch['positives']:,}" if batch["positives"] or not batch["unlabelled"] else "labels later"
