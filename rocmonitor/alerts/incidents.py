"""When a rule starts and stops firing."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from rocmonitor.alerts.rules import Figures, Flags, Reading, Rule
from rocmonitor.stats.arrays import Integers

BLOCK = 256  # periods judged at once
SURELY = 3.75  # standard errors, for a change within an incident


class Finding(NamedTuple):
    """The look that opened an incident, or that found it twice as bad."""

    since: int
    period: int
    excess: float
    figures: Figures
    worst_segment: str | None = None


@dataclass(frozen=True)
class Incident:
    findings: tuple[Finding, ...]
    resolved: int | None = None  # the period that resolved it

    @property
    def started(self) -> int:
        return self.findings[0].period

    @property
    def changed(self) -> int:
        return self.findings[-1].period if self.resolved is None else self.resolved

    def before(self, period: int) -> "Incident":
        """As it stood before `period` was judged."""
        findings = tuple(finding for finding in self.findings if finding.period < period)
        return Incident(findings, self.resolved if self.resolved is not None and self.resolved < period else None)


class Looks(NamedTuple):
    longest: int
    patience: int  # so many periods near normal resolve an incident, however slight it was

    @property
    def lengths(self) -> Integers:
        return 1 << np.arange(self.longest.bit_length())


def advance(rule: Rule, looks: Looks, last: Incident | None, since: int) -> list[Incident]:
    """Judge each period from `since` on. Return the `last` incident before it, as it now stands, and all later ones."""
    incidents = [last] if last else []
    periods = rule.series.periods
    row = int(periods.searchsorted(since))
    while row < len(periods):
        stops = np.arange(row, min(row + BLOCK, len(periods)))[:, None] + 1
        starts = periods.searchsorted(periods[stops - 1] - looks.lengths + 1)
        last = incidents[-1] if incidents else None
        if last and last.resolved is None:
            changed = _follow(rule, looks, last, starts, stops)
            incidents[-1] = changed or last
        else:
            if last:  # the periods of an incident cannot open the next
                starts = np.maximum(starts, periods.searchsorted(last.changed, side="right"))
            reading = rule.read(starts, stops)
            found = _first_finding(rule, reading, reading.fires, starts, stops)
            changed = Incident((found,)) if found else None
            incidents += [changed] if changed else []
        row = int(periods.searchsorted(changed.changed, side="right") if changed else stops[-1, 0])
    return incidents


def _follow(rule: Rule, looks: Looks, incident: Incident, starts: Integers, stops: Integers) -> Incident | None:
    """The incident after its next change in these periods, if there is one."""
    reading, known = rule.read(starts, stops), incident.findings[-1].excess
    surely_worse = reading.excess - known > SURELY * reading.error
    worse = _first_finding(rule, reading, reading.fires & surely_worse & (reading.excess > 2 * known), starts, stops)
    over = rule.series.periods[stops[_recovered(rule, looks, incident, reading, starts, stops), 0] - 1]
    if len(over) and not (worse and worse.period <= over[0]):
        return replace(incident, resolved=int(over[0]))
    return Incident((*incident.findings, worse)) if worse else None


def _recovered(rule: Rule, looks: Looks, incident: Incident, now: Reading, starts: Integers, stops: Integers) -> Flags:
    """Being unable to show the drop is no recovery: a look must be near normal, and either much better or long."""
    periods = rule.series.periods
    onset = np.maximum(periods.searchsorted(incident.findings[0].since), starts[:, -1:])
    afterwards = periods[stops - 1] - looks.lengths >= incident.findings[-1].period
    has_earlier = onset < starts
    earlier = rule.read(np.where(has_earlier, onset, starts), np.where(has_earlier, starts, stops))
    better = earlier.excess - now.excess > SURELY * np.hypot(earlier.error, now.error)
    long = (looks.lengths >= looks.patience) & (incident.findings[0].excess - now.excess > 2 * now.error)
    near, nearer = (now.excess < np.maximum(errors * now.error, rule.calm) for errors in (2, 1))
    no_shorter_fires = ~np.logical_or.accumulate(now.fires, axis=1)
    return np.asarray((afterwards & no_shorter_fires & ((near & better) | (nearer & long))).any(axis=1))


def _first_finding(rule: Rule, reading: Reading, fires: Flags, starts: Integers, stops: Integers) -> Finding | None:
    """Of the looks that fire first, the surest: it is the best guess of when the change began."""
    if not fires.any():
        return None
    row = int(fires.any(axis=1).argmax())
    look = int(np.where(fires[row], reading.excess[row] / np.maximum(reading.error[row], 1e-12), -np.inf).argmax())
    start, stop = int(starts[row, look]), int(stops[row, 0])
    since, period = rule.series.periods[[start, stop - 1]].tolist()
    return Finding(since, period, float(reading.excess[row, look]), rule.figures(start, stop))
