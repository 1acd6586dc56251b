"""What adding an input did."""

from dataclasses import dataclass
from typing import Literal

Outcome = Literal["added", "replaced", "extended", "unchanged", "empty", "retracted"]


@dataclass(frozen=True)
class Receipt:
    """What `ingest`, `add_labels` or `retract` did. As text it is a sentence.

    Attributes:
        batch: The batch's name.
        outcome: "added", "replaced", "extended", "unchanged", "empty" or "retracted".
        row_count: The batch's rows, or its labels.
        positives: Those that are positive.
        negatives: Those that are negative.
        unlabelled: The scored rows that have no label.
        unscored: The rows that have no score.
        notes: Sentences about the input that the user should see.
    """

    batch: str
    outcome: Outcome
    row_count: int = 0
    positives: int = 0
    negatives: int = 0
    unlabelled: int = 0
    unscored: int = 0
    notes: tuple[str, ...] = ()

    @property
    def ignored(self) -> int:
        """The rows that were left out because their label is in `ignore`."""
        return self.row_count - self.positives - self.negatives - self.unlabelled - self.unscored

    def __str__(self) -> str:
        kinds = ("positives", "negatives", "unlabelled", "unscored", "ignored")
        counts = ", ".join(f"{getattr(self, kind):,} {kind}" for kind in kinds if getattr(self, kind))
        rows = "1 row" if self.row_count == 1 else f"{self.row_count:,} rows"
        return {
            "added": f"Added {rows} as {self.batch} ({counts}).",
            "replaced": f"Replaced {self.batch} with {rows} ({counts}).",
            "extended": f"Brought {self.batch} up to date: it now has {rows} ({counts}).",
            "unchanged": f"Nothing changed: the same {rows} came already as {self.batch}.",
            "retracted": f"Retracted {self.batch}, with {rows} ({counts}).",
            "empty": f"Nothing changed: {self.batch} has no rows.",
        }[self.outcome]
