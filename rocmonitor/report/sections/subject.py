"""What a section is given, and what it gives back."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from rocmonitor.alerts.wording import LabelWords, label_words
from rocmonitor.config import ALL
from rocmonitor.plots.chart import Chart
from rocmonitor.queries.review import Review
from rocmonitor.queries.snapshot import Snapshot
from rocmonitor.queries.status import Status

Values = Mapping[str, Any]


class Target(NamedTuple):
    """What the reader typed: a threshold, or a rate to reach. `value` is empty if there is none."""

    kind: str = "threshold"
    value: str = ""


class Subject(NamedTuple):
    """The monitor and the selection that a page is about."""

    snapshot: Snapshot
    review: Review
    status: Status
    is_report: bool
    log_fpr: bool
    target: Target

    @property
    def words(self) -> LabelWords:
        """The nouns for the two labels."""
        return label_words(self.snapshot.config)

    @property
    def rows_name(self) -> str:
        """The selected segment, for a heading."""
        return "All rows" if self.review.selection.segment == ALL else self.review.selection.segment

    @property
    def period_name(self) -> str:
        """The word for one period, such as "day"."""
        return self.snapshot.config.calendar.word

    @property
    def threshold_name(self) -> str:
        """What to call the threshold in use."""
        return "Reference’s best" if self.review.configured_threshold is None else "In use"


class Figure(NamedTuple):
    """A chart with its caption. `key` is its id on the page. One that has no chart is left out."""

    key: str
    title: str
    chart: Chart | None
    note: str = ""
    is_wide: bool = False
