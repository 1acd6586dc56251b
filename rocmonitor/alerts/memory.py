"""What the rules carry from one pass to the next. It is stored as JSON, under the names of these fields."""

from datetime import datetime

from pydantic import BaseModel, ConfigDict

from rocmonitor.periods import from_micros


class _Remembered(BaseModel):
    model_config = ConfigDict(frozen=True)


class Flow(_Remembered):
    """How rows, or labels, have been coming."""

    newest: int | None = None  # the period
    delays: tuple[float, ...] = ()  # the seconds from a period's end until its data came
    due: int | None = None  # in microseconds; worked out only once it may be near
    live: bool = False  # it was once on time, so this is no archive

    def is_overdue(self, now: datetime) -> bool:
        """Whether more should have come by `now`."""
        return self.due is not None and now > from_micros(self.due)


class NewestJudged(_Remembered):
    """The newest period that the rules have seen: among those with rows, and among those that are settled."""

    scores: int | None = None
    settled: int | None = None


class LabelTotals(_Remembered):
    """How many labels had found their row, and how many had not, at one moment."""

    at: datetime
    matched: int
    unmatched: int


class AlertMemory(_Remembered):
    """All that is remembered of one monitor."""

    rows: Flow = Flow()
    labels: Flow = Flow()
    judged: NewestJudged = NewestJudged()
    held: tuple[int, ...] = ()  # the ids of the incidents whose news waits, as during a silence
    label_totals: tuple[LabelTotals, ...] = ()  # oldest first
    eras: tuple[int, ...] | None = None  # the starts of those that had been accepted, if that is known
