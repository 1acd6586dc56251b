"""Labels come, but fit no scored row."""

from datetime import timedelta
from math import sqrt

from rocmonitor.alerts.memory import AlertMemory, LabelTotals
from rocmonitor.alerts.rules.base import Present, PresentRule
from rocmonitor.periods import DAY

SHORTEST_WINDOW = timedelta(days=14)
WINDOW_LABELS = 100
FIRING_SHARE, CALM_SHARE, CLEAN_SHARE = 0.2, 0.1, 0.05
FEWEST_UNMATCHED = 10
SURELY = 3  # standard errors
PERIODS_EARLY = 2  # labels may lead their scores by this, and by however far the scores are behind the clock


class UnmatchedLabels(PresentRule):
    """Fires when over a fifth of the recent labels match no row, while rows stay without a label.

    An unmatched label belongs to no period, so the rule remembers the totals after each delivery. The recent labels
    are the growth from the oldest totals that it keeps to the newest.
    """

    name = "unmatched_labels"
    chart = "auc"

    @classmethod
    def remember(cls, present: Present) -> AlertMemory:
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

    @classmethod
    def check(cls, present: Present) -> str | None:
        matches, totals = present.matches, present.memory.label_totals
        if matches is None or _is_starting(present):
            return None
        matched, unmatched = _growth(totals[0], totals[-1])
        if cls.name in present.firing:
            fires = unmatched > CALM_SHARE * (matched + unmatched)
        else:
            # Where every row gets its label, the others are simply labels of rows that this model never saw.
            rows_go_without = matches.never_labelled >= matches.unmatched / 10
            fires = rows_go_without and _surely_too_many(unmatched - _may_be_early(present), matched)
        if not fires:
            return None
        counted = "count as negatives" if present.config.labels.missing_is_negative else "stay without a label"
        return (
            f"{unmatched:,} of the last {matched + unmatched:,} labels match no scored row, or more than one, so their "
            f"rows {counted} and the AUC cannot be trusted. Check that labels and scores write their ids alike."
        )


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
        is_long = newest.at - totals[first].at >= SHORTEST_WINDOW and matched + unmatched >= WINDOW_LABELS
        is_mended = all_unmatched >= FEWEST_UNMATCHED and matched >= all_unmatched and unmatched < CLEAN_SHARE * matched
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
    if unmatched < FEWEST_UNMATCHED:
        return False
    labels = matched + unmatched
    return unmatched > FIRING_SHARE * labels + SURELY * sqrt(labels * FIRING_SHARE * (1 - FIRING_SHARE))
