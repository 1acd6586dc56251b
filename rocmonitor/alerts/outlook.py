"""What a pass leaves for `status`: the AUC that young periods are heading for, and how large a drop would be seen."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np

from rocmonitor.alerts import model_checks
from rocmonitor.alerts.checks import Check, Context, SpreadCheck, YoungCheck
from rocmonitor.alerts.contrast import MONTH, Stretches, bar, periods_a_day
from rocmonitor.alerts.incidents import IncidentRecord
from rocmonitor.alerts.reference import FEWEST_LABELS
from rocmonitor.alerts.rules import OF_RANKING
from rocmonitor.alerts.summaries import label_counts
from rocmonitor.alerts.young import Auc, Projector
from rocmonitor.periods import DAY
from rocmonitor.stats.means import arcsine, rate_at, rate_per_angle

HORIZONS = {"day": DAY, "week": 7 * DAY, "month": timedelta(days=31)}
MARGIN = 0.84  # standard errors, which catch four in five
YOUNG_MARGIN = 5.0  # two comparisons must agree, and early labels show only a part of a fall


class Outlook(NamedTuple):
    """It is stored as JSON, under these names."""

    projected: Auc | None = None
    detectable: Mapping[str, float | None] = dict.fromkeys(HORIZONS)
    judged_by_age: int | None = None  # the newest period, if it is young and its labels so far were enough to judge
    is_guarded: bool = False  # the newest periods were judged against the normal from before the last `accept`

    @staticmethod
    def of(stored: Mapping[str, Any] | None) -> "Outlook":
        """Read the stored form."""
        outlook = Outlook(**stored or {})
        return outlook._replace(projected=Auc(*outlook.projected) if outlook.projected else None)


def look_out(context: Context, records: Sequence[IncidentRecord]) -> Outlook:
    """The outlook of a monitor from the context of its newest period that has ended."""
    falls = [each for each in records if each.segment == context.segment and each.rule in OF_RANKING]
    troubled = [each.incident.stretch for each in falls if each.state == "firing" or each.incident.recovery]
    own, guards = list(model_checks.auc_drop(context)), list(model_checks.worse_reference(context))
    looked = [check for check in own if _has_looked(check, context, troubled)]
    guarding = [] if looked else [check for check in guards if _has_looked(check, context, troubled)]
    by_age = any(isinstance(check, YoungCheck) for check in (*looked, *guarding)) and not context.series.is_complete[-1]
    drops = [_detectable(check, context, troubled) for check in looked or guarding]
    return Outlook(
        projected=current_auc(context, falls),
        detectable={name: min((each[name] for each in drops if name in each), default=None) for name in HORIZONS},
        judged_by_age=context.stretch[-1] if by_age else None,
        is_guarded=bool(guarding),
    )


def current_auc(context: Context, falls: Sequence[IncidentRecord]) -> Auc | None:
    """What a segment's young periods are heading for. It leaves out the periods before a fall that is firing."""
    if not context.tables or not len(context.series) or context.series.is_complete[-1]:
        return None
    onsets = [each.incident.findings[-1].since for each in falls if each.state == "firing"]
    projector = Projector(context.series, context.tables, context.stretch[-1], context.config)
    return projector.current(max([context.era.start, *onsets]))


def _has_looked(check: Check, context: Context, troubled: Stretches) -> bool:
    """Whether its longest lookback had enough labels for a verdict."""
    stop = len(check.periods)
    if stop <= check.first or (isinstance(check, YoungCheck) and check.periods[-1] != context.stretch[-1]):
        return isinstance(check, SpreadCheck) and stop > 0 and bool(context.baseline and context.baseline.labels)
    start = max(check.first, stop - int(check.lengths[-1]))
    return not np.isnan(check.read(np.array([start]), np.array([stop]), troubled).effect[0])


def _detectable(check: Check, context: Context, troubled: Stretches) -> dict[str, float]:
    """The drop that is caught within each horizon about four times in five, allowing for the delay of the labels.

    A horizon is left out if it is shorter than a period, holds too few labels, or would miss even a fall to chance.
    """
    drops = {}
    for horizon, length in HORIZONS.items():
        count = length // context.config.calendar.length
        if isinstance(check, YoungCheck):
            level, reach = _by_age(check, count, troubled)
        else:
            assert isinstance(check, SpreadCheck)
            level, reach = _once_settled(check, context, count, troubled)
        if arcsine(level) - reach > arcsine(0.5):
            drops[horizon] = max(level - float(rate_at(arcsine(level) - reach)), context.config.alerts.min_drop)
    return drops


def _by_age(check: YoungCheck, count: int, troubled: Stretches) -> tuple[float, float]:
    lasts = check.periods[check.first + max(count, 1) - 1 :][-MONTH // 2 :]
    if not count or not len(lasts):
        return 0.0, 0.0
    variation = check.variation(lasts[-1:] + 1, np.array([count]), troubled)  # of the lookback that starts now
    fall = check.contrast(troubled).fall(lasts - count + 1, lasts, variation)
    level, error = float(fall.level[-1]), np.median(np.where(np.isnan(fall.size), np.inf, fall.error))
    return level, float((check.bar(count) + YOUNG_MARGIN) * error / rate_per_angle(level))


def _once_settled(check: SpreadCheck, context: Context, count: int, troubled: Stretches) -> tuple[float, float]:
    per_day = periods_a_day(context.config.calendar)
    recent = context.series.ranked[-MONTH * per_day :]
    if not len(recent):
        return 0.0, 0.0
    delay = len(
        context.series.within(int(context.series.periods[context.series.is_complete][-1]) + 1, context.era.stop)
    )
    rows = (count - delay) * len(recent) / (recent.periods[-1] - recent.periods[0] + 1)
    if rows <= 0 or min(each.mean() for each in label_counts(recent.summaries)) * max(rows, 1) < FEWEST_LABELS:
        return 0.0, 0.0
    normal, length = check.normal(troubled), max(round(rows), 1)
    level = float(rate_at(normal.level(normal.count_before(np.array(len(check.periods)))).value))
    return level, float((bar(length / per_day) + MARGIN) * check.error_of_next(length, troubled))
