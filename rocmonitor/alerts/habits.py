"""How a monitor's labels come, as far as that has been noticed."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from rocmonitor.config import MonitorConfig


class LabelHabits(NamedTuple):
    """What a monitor has noticed of how its labels come. It is stored as JSON, under the names of these fields."""

    flips: bool | None = None  # whether negatives turn positive later; None until that is known
    has_ages: bool = False  # some period has an age table
    dated_from: int | None = None  # the first backfilled period whose labels say when they became known
    cutoffs: tuple[tuple[int, float | None], ...] = ()  # each era's start, and the score from which no label comes

    @staticmethod
    def of(stored: Mapping[str, Any] | None) -> "LabelHabits":
        """Read the stored form."""
        habits = LabelHabits(**stored or {})
        return habits._replace(cutoffs=tuple((start, cutoff) for start, cutoff in habits.cutoffs))

    def cutoff_in(self, period: int) -> float | None:
        """The score from which the rows of this period never get a label, if there is one."""
        return next((cutoff for start, cutoff in reversed(self.cutoffs) if start <= period), None)

    def keeps_wait(self, config: MonitorConfig) -> bool:
        """Whether even a period whose rows all have a label stays provisional until `labels.wait` is over."""
        return bool(self.flips) or config.labels.has_stated_wait
