"""What adding an input did."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from rocmonitor.errors import quoted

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


def near_twins(new: set[str], known: set[str]) -> Iterator[str]:
    """A note for each new segment that is spelt almost like another."""
    first_spelling = {_plainly(name): name for name in sorted(known, reverse=True)} if new else {}
    for name in sorted(new):
        twin = first_spelling.setdefault(_plainly(name), name)
        if twin != name:
            yield (
                f"The new segment {quoted(name)} is counted apart from {quoted(twin)}. "
                "If they are one, spell them alike and replace the batch."
            )


def _plainly(segment: str) -> tuple[str, str]:
    """A segment's column, and its value without letter case, accents, or the gaps between its words."""
    column, _, value = segment.partition("=")
    letters = "".join(letter for letter in unicodedata.normalize("NFKD", value) if not unicodedata.combining(letter))
    return column, re.sub(r"(?<=[^\W\d])[\s_-]+(?=\w)", "", letters.casefold())
