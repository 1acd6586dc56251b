"""One cause, and all that was found for a range."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from rocmonitor.config import ALL
from rocmonitor.periods import Calendar
from rocmonitor.stats.means import arcsine

CAUSE = "Likely cause:"


class Question(NamedTuple):
    """What is to be explained: a rule's finding in a segment, or with no rule whatever has changed."""

    rule: str | None = None
    segment: str = ALL
    figures: Mapping[str, float] = {}


class Bar(NamedTuple):
    """A share or an AUC in the reference and in the range. It is None where there is none."""

    label: str
    before: float | None
    after: float | None


@dataclass(frozen=True)
class Cause:
    """A feature or a segment that has changed."""

    kind: Literal["feature", "segment"]
    name: str
    text: str
    figures: dict[str, Any]
    weight: float  # from 0 to 1, by which causes are put in order
    is_likely: bool  # whether it accounts for a fair part of the change
    measure: str  # what the bars show
    bars: Sequence[Bar]
    is_break: bool = False  # a feature that matters went missing, stuck or took alien values, and did not just drift
    is_harmful: bool = False  # that break by itself accounts for a fair part of the change
    began: int | None = None  # the period. None if that is unknown, or lies further back than was read

    def dated(self, calendar: Calendar) -> str:
        """Its text, and when the change began."""
        return self.text if self.began is None else f"{self.text} Since {calendar.show_period(self.began)}."


@dataclass(frozen=True)
class Explanation:
    """The causes of what changed in some periods, the likeliest first."""

    periods: range
    causes: Sequence[Cause] = ()
    note: str = ""  # what the scores themselves show, or why nothing could be compared
    of_inputs: str = ""  # after a fall for which no feature accounts, the sentence that says so
    question: Question = field(default_factory=Question)

    @property
    def likely(self) -> list[Cause]:
        """Those that are worth telling."""
        return [cause for cause in self.causes if cause.is_likely]

    @property
    def verdict(self) -> str:
        """The likeliest cause of each kind, or else the note, or that nothing stands out."""
        if not self.likely:
            return self.note or self.of_inputs or "No feature or segment stands out."
        first = self.likely[0]
        other = next((f"Also: {cause.text}" for cause in self.likely if cause.kind != first.kind), self.of_inputs)
        return f"{CAUSE} {first.text} {other}".rstrip()


def sureness(before: Any, after: Any, rows: Any) -> Any:
    """By how many standard errors two shares differ, given the `rows` of both sides."""
    return np.abs(arcsine(after) - arcsine(before)) / np.sqrt(0.25 / rows[0] + 0.25 / rows[1])
