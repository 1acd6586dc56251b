"""When a rule starts and stops firing."""

from collections.abc import Sequence

import numpy as np

from rocmonitor.alerts.incidents import RECOVERED, RETIRED, Finding, Incident
from rocmonitor.alerts.rules.base import PeriodRule, Reading
from rocmonitor.alerts.series import Lookbacks
from rocmonitor.stats.arrays import Flags, Integers

BLOCK = 256  # periods judged at once
SURELY = 3.75  # standard errors, for a change within an incident


def advance(
    rule: PeriodRule, lookbacks: Lookbacks, last: Incident | None, since: int, retirements: Sequence[int] = ()
) -> list[Incident]:
    """Judge each period from `since` on. Return the `last` incident before it, as it now stands, and all later ones.

    The `retirements` are the periods, from `since` on, at which the segment counts as gone. Each ends an open incident.
    """
    incidents = [last] if last else []
    periods = rule.series.periods
    row = int(periods.searchsorted(since))
    for retirement in retirements:
        end = int(periods.searchsorted(retirement))
        _judge_rows(rule, lookbacks, incidents, row, end)
        if incidents and incidents[-1].resolved is None:
            incidents[-1] = Incident(incidents[-1].findings, retirement, RETIRED)
        row = end
    _judge_rows(rule, lookbacks, incidents, row, len(periods))
    return incidents


def _judge_rows(rule: PeriodRule, lookbacks: Lookbacks, incidents: list[Incident], row: int, end: int) -> None:
    """Bring `incidents` up to date with the series' rows from `row` up to `end`, one change at a time."""
    periods = rule.series.periods
    while row < end:
        stops = np.arange(row, min(row + BLOCK, end))[:, None] + 1
        starts = periods.searchsorted(periods[stops - 1] - lookbacks.lengths + 1)
        last = incidents[-1] if incidents else None
        if last and last.resolved is None:
            changed = _next_change(rule, lookbacks, last, starts, stops)
            incidents[-1] = changed or last
        elif changed := _next_incident(rule, last, starts, stops):
            incidents.append(changed)
        row = int(periods.searchsorted(changed.changed, side="right") if changed else stops[-1, 0])


def _next_incident(rule: PeriodRule, last: Incident | None, starts: Integers, stops: Integers) -> Incident | None:
    if last:  # the periods of one incident cannot open the next
        starts = np.maximum(starts, rule.series.periods.searchsorted(last.changed, side="right"))
    reading = rule.read(starts, stops)
    found = _first_finding(rule, reading, reading.fires, starts, stops)
    return Incident((found,)) if found else None


def _next_change(
    rule: PeriodRule, lookbacks: Lookbacks, incident: Incident, starts: Integers, stops: Integers
) -> Incident | None:
    """The open incident after it next worsens or recovers in these periods, if it does."""
    reading, known = rule.read(starts, stops), incident.findings[-1].excess
    surely_doubled = (reading.excess - known > SURELY * reading.error) & (reading.excess > 2 * known)
    worse = _first_finding(rule, reading, reading.fires & surely_doubled, starts, stops)
    recovered = rule.series.periods[stops[_recovered(rule, lookbacks, incident, reading, starts, stops), 0] - 1]
    if len(recovered) and not (worse and worse.period <= recovered[0]):
        return Incident(incident.findings, int(recovered[0]), RECOVERED)
    return Incident((*incident.findings, worse)) if worse else None


def _recovered(
    rule: PeriodRule, lookbacks: Lookbacks, incident: Incident, now: Reading, starts: Integers, stops: Integers
) -> Flags:
    """Flag the periods that show a recovery. Being unable to show the trouble any more is not enough.

    A lookback must lie after the last finding and be near normal. It must also be either surely better than the
    incident's earlier periods, or long.
    """
    periods = rule.series.periods
    onset = np.maximum(periods.searchsorted(incident.findings[0].since), starts[:, -1:])
    afterwards = periods[stops - 1] - lookbacks.lengths >= incident.findings[-1].period
    has_earlier = onset < starts
    earlier = rule.read(np.where(has_earlier, onset, starts), np.where(has_earlier, starts, stops))
    better = earlier.excess - now.excess > SURELY * np.hypot(earlier.error, now.error)
    long = (lookbacks.lengths >= lookbacks.patience) & (incident.findings[0].excess - now.excess > 2 * now.error)
    near = now.excess < np.maximum(2 * now.error, rule.calm)
    very_near = now.excess < np.maximum(now.error, rule.calm)
    no_shorter_fires = ~np.logical_or.accumulate(now.fires, axis=1)
    return np.asarray((afterwards & no_shorter_fires & ((near & better) | (very_near & long))).any(axis=1))


def _first_finding(
    rule: PeriodRule, reading: Reading, fires: Flags, starts: Integers, stops: Integers
) -> Finding | None:
    """Take the first period that fires, and its surest lookback, which is the best guess of when the change began."""
    if not fires.any():
        return None
    row = int(fires.any(axis=1).argmax())
    sureness = reading.excess[row] / np.maximum(reading.error[row], 1e-12)
    lookback = int(np.where(fires[row], sureness, -np.inf).argmax())
    start, stop = int(starts[row, lookback]), int(stops[row, 0])
    since, period = rule.series.periods[[start, stop - 1]].tolist()
    return Finding(since, period, float(reading.excess[row, lookback]), rule.figures(start, stop))
