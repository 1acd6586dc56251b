"""The rules that judge the present moment and not the periods, and what is carried from one pass to the next."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from math import sqrt
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict

from rocmonitor.alerts.account import SURELY
from rocmonitor.alerts.reference import FEWEST_LABELS, LABELS_NEEDED
from rocmonitor.config import MonitorConfig
from rocmonitor.errors import escaped
from rocmonitor.periods import DAY

MOST_ERRORS = 5
SHORTEST_WINDOW = timedelta(days=14)  # of the labels whose matches are counted
TOO_MANY_UNMATCHED = 0.2  # of those. The incident ends at half of that, and at a quarter the ids count as mended
PERIODS_EARLY = 2  # labels may lead their scores by this, and by however far the scores are behind the clock
# Each of these also keeps labels from reaching the rows, and says why.
CAUSES_OF_NO_LABELS = ("missing_scores", "no_positives", "unmatched_labels")


class _Remembered(BaseModel):
    model_config = ConfigDict(frozen=True)


class NewestJudged(_Remembered):
    """The newest period that the rules have seen: among those with rows, and among those that are complete."""

    scores: int | None = None
    settled: int | None = None


class LabelTotals(_Remembered):
    """How many labels had found their row, and how many had not, at one moment."""

    at: datetime
    matched: int
    unmatched: int


class Trouble(_Remembered):
    """The trouble that people last heard of."""

    key: tuple[str, str, int]  # the segment, the rule and the id of the incident with which it began
    started_at: datetime
    ended_at: datetime | None = None


class AlertMemory(_Remembered):
    """All that is remembered of one monitor. It is stored as JSON, under the names of these fields."""

    judged: NewestJudged = NewestJudged()
    held: tuple[int, ...] = ()  # the ids of the incidents whose news waits
    label_totals: tuple[LabelTotals, ...] = ()  # oldest first
    eras: tuple[int, ...] | None = None  # the starts of those that had been accepted, if that is known
    trouble: Trouble | None = None
    is_upgraded: bool = False  # the incidents are an earlier release's, and judging them anew is no news


class Overdue(NamedTuple):
    """Rows or labels that should have come."""

    text: str
    is_labels: bool
    is_live: bool  # they were once on time, so this is no archive
    due: datetime


class LabelMatches(NamedTuple):
    """How a monitor's labels have fared, over its whole history."""

    matched: int
    unmatched: int  # they fit no scored row, or several
    never_labelled: int  # the rows of settled periods that have no label
    scored_periods: range  # from the oldest to the newest


@dataclass(frozen=True)
class Present:
    """How a monitor stands at one moment."""

    now: datetime
    config: MonitorConfig
    memory: AlertMemory
    overdue: Overdue | None = None
    source_errors: Sequence[str] = ()
    matches: LabelMatches | None = None  # None without rows, or where no labels were added by id
    firing: frozenset[str] = frozenset()  # the rules that fire for the whole monitor


class Wrong(NamedTuple):
    """What a rule of the clock finds. A greater `excess` is news again."""

    text: str
    excess: float = 1.0


def no_data(present: Present) -> Wrong | None:
    """Data is overdue by the monitor's own rhythm. An archive, which was never on time, pages nobody."""
    overdue = present.overdue
    if overdue is None or not overdue.is_live:
        return None
    if not overdue.is_labels:
        return Wrong(overdue.text, excess=2.0)
    is_explained = not present.firing.isdisjoint(CAUSES_OF_NO_LABELS) and "no_data" not in present.firing
    return None if is_explained else Wrong(overdue.text)


def source_error(present: Present) -> Wrong | None:
    """The pull of some source fails."""
    errors = present.source_errors
    if not errors:
        return None
    more = f" And {len(errors) - MOST_ERRORS:,} more." if len(errors) > MOST_ERRORS else ""
    return Wrong(escaped(f"A source cannot be read. {' '.join(errors[:MOST_ERRORS])}{more}"))  # a path is any bytes


def unmatched_labels(present: Present) -> Wrong | None:
    """Too many of the recent labels match no row, while rows stay without a label."""
    matches, totals = present.matches, present.memory.label_totals
    if matches is None or _is_starting(present):
        return None
    matched, unmatched = _growth(totals[0], totals[-1])
    if "unmatched_labels" in present.firing:
        fires = unmatched > TOO_MANY_UNMATCHED / 2 * (matched + unmatched)
    else:
        # Where every row gets its label, the others are simply labels of rows that this model never saw.
        rows_go_without = matches.never_labelled >= matches.unmatched / 10
        fires = rows_go_without and _surely_too_many(unmatched - _may_be_early(present), matched)
    if not fires:
        return None
    counted = "count as negatives" if present.config.labels.missing_is_negative else "stay without a label"
    return Wrong(
        f"{unmatched:,} of the last {matched + unmatched:,} labels match no scored row, or more than one, so their "
        f"rows {counted} and the AUC cannot be trusted."
    )


def with_label_totals(present: Present) -> AlertMemory:
    """An unmatched label belongs to no period, so the totals after each delivery are remembered.

    The recent labels are the growth from the oldest totals that are kept to the newest.
    """
    matches, memory = present.matches, present.memory
    if matches is None:
        return memory
    start = present.config.calendar.start(matches.scored_periods.start)
    totals = list(memory.label_totals) or [LabelTotals(at=start, matched=0, unmatched=0)]
    if (totals[-1].matched, totals[-1].unmatched) != (matches.matched, matches.unmatched):
        # Labels that have since found their scores no longer count at any earlier moment either.
        totals = [each.model_copy(update={"unmatched": min(each.unmatched, matches.unmatched)}) for each in totals]
        totals.append(LabelTotals(at=present.now, matched=matches.matched, unmatched=matches.unmatched))
        totals = totals[-2:] if _is_starting(present) else _recent(totals)
    return memory.model_copy(update={"label_totals": tuple(totals)})


def _is_starting(present: Present) -> bool:
    """Until the first period's wait is over, many labels are for rows that were scored before the monitor began."""
    assert present.matches
    return present.now < present.config.calendar.end(present.matches.scored_periods.start) + present.config.labels.wait


def _growth(earlier: LabelTotals, later: LabelTotals) -> tuple[int, int]:
    return max(later.matched - earlier.matched, 0), later.unmatched - earlier.unmatched


def _recent(totals: list[LabelTotals]) -> list[LabelTotals]:
    """Keep about one a day, back to the start of the window or of a stretch which shows that the ids are mended."""
    newest = totals[-1]
    if len(totals) >= 4 and totals[-3].at - totals[-4].at < DAY:
        totals = [*totals[:-3], *totals[-2:]]
    _, all_unmatched = _growth(totals[0], newest)
    for first in reversed(range(len(totals))):
        matched, unmatched = _growth(totals[first], newest)
        is_long = newest.at - totals[first].at >= SHORTEST_WINDOW and matched + unmatched >= LABELS_NEEDED
        is_mended = matched >= all_unmatched >= FEWEST_LABELS and unmatched < TOO_MANY_UNMATCHED / 4 * matched
        if is_long or is_mended:
            return totals[first:]
    return totals


def _may_be_early(present: Present) -> float:
    """How many labels may only be waiting for scores that have yet to be delivered.

    Those that came after the newest scored period may be. So may the usual number for the periods that are to come.
    """
    assert present.matches
    calendar, periods, totals = present.config.calendar, present.matches.scored_periods, present.memory.label_totals
    matched, _ = _growth(totals[0], totals[-1])
    window = max((totals[-1].at - totals[0].at) / calendar.length, 1)
    per_period = max(present.matches.matched / len(periods), matched / window)
    behind = max(calendar.period_of(present.now) - periods.stop, 0)
    usual = per_period * (behind + max(PERIODS_EARLY, DAY / calendar.length))
    before_the_end = [each for each in totals[1:] if each.at <= calendar.end(periods[-1])]
    return max(usual, totals[-1].unmatched - before_the_end[-1].unmatched) if before_the_end else usual


def _surely_too_many(unmatched: float, matched: int) -> bool:
    if unmatched < FEWEST_LABELS:
        return False
    labels = matched + unmatched
    expected = TOO_MANY_UNMATCHED * labels
    return unmatched > expected + SURELY * sqrt(expected * (1 - TOO_MANY_UNMATCHED))
