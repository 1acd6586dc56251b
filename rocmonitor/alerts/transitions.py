"""When a rule starts firing, gets much worse and stops. Every rule of the periods goes through these steps."""

from collections.abc import Sequence
from datetime import timedelta
from typing import NamedTuple

import numpy as np

from rocmonitor.alerts.checks import CLEARLY, Check
from rocmonitor.alerts.contrast import BAR, Reading, Stretches
from rocmonitor.alerts.incidents import MUCH_WORSE, RECOVERED, Finding, Incident
from rocmonitor.alerts.reference import learning_periods
from rocmonitor.config import MonitorConfig
from rocmonitor.periods import EVER
from rocmonitor.stats.arrays import Flags, Integers
from rocmonitor.stats.means import TINY

SHORTEST_CALM = timedelta(days=3)  # figures must stay normal for so long
CALM_SHARE = 1 / 3  # and for this share of the time that the trouble lasted, as a long one has its good weeks
PATIENCE = 1.5  # times the length of a reference: so long near normal ends an incident, however slight it was


class _Lookbacks(NamedTuple):
    """Those of one check that end in some periods: a row for each period, and a column for each length."""

    check: Check
    starts: Integers
    stops: Integers

    @staticmethod
    def of(check: Check, periods: range, earliest: int) -> "_Lookbacks | None":
        floor = max(check.first, int(check.periods.searchsorted(earliest)))
        first, stop = check.periods.searchsorted([periods.start, periods.stop]).tolist()
        stops = np.arange(max(first, floor), stop)[:, None] + 1
        return _Lookbacks(check, np.maximum(stops - check.lengths, floor), stops) if len(stops) else None

    @property
    def periods(self) -> Integers:
        return self.check.periods[self.stops[:, 0] - 1]

    def finding(self, reading: Reading, chosen: Flags, troubled: Stretches) -> Finding | None:
        """The first period with a `chosen` lookback, and its surest, which is the best guess of when a change began."""
        if not chosen.any():
            return None
        row = int(chosen.any(axis=1).argmax())
        sureness = reading.effect[row] / np.maximum(reading.error[row], TINY)
        return self.at(row, int(np.where(chosen[row], sureness, -np.inf).argmax()), reading, troubled)

    def at(self, row: int, column: int, reading: Reading, troubled: Stretches) -> Finding:
        start, stop = int(self.starts[row, column]), int(self.stops[row, 0])
        since, period = self.check.periods[[start, stop - 1]].tolist()
        return Finding(since, period, float(reading.effect[row, column]), self.check.figures(start, stop, troubled))


def follow(
    checks: Sequence[Check], incidents: list[Incident], periods: range, config: MonitorConfig, others: Stretches = ()
) -> None:
    """Bring one rule's `incidents` up to date with the `periods`, one change at a time.

    The `others` are further stretches that are no part of what is normal.
    """
    while periods and checks:
        troubled = [*others, *(incident.stretch for incident in incidents)]
        if incidents and incidents[-1].resolved is None:
            changed = _next_change(checks, incidents[-1], periods, troubled, config)
            incidents[-1] = changed or incidents[-1]
        elif changed := _next_incident(checks, periods, troubled):
            incidents.append(changed)
        periods = range(changed.changed + 1 if changed else periods.stop, periods.stop)


def _next_incident(checks: Sequence[Check], periods: range, troubled: Stretches) -> Incident | None:
    # The periods of one incident cannot open the next.
    earliest = max((stretch.stop for stretch in troubled if stretch.start < periods.start), default=EVER.start)
    found = []
    for check in checks:
        lookbacks = _Lookbacks.of(check, range(periods.start, min(periods.stop, check.opens_before)), earliest)
        if lookbacks and check.may_fire(lookbacks.starts, lookbacks.stops, troubled):
            reading = check.read(lookbacks.starts, lookbacks.stops, troubled)
            found.append(lookbacks.finding(reading, reading.fires, troubled))
    first = min(filter(None, found), key=lambda finding: finding.period, default=None)
    return Incident((first,)) if first else None


def _next_change(
    checks: Sequence[Check], incident: Incident, periods: range, troubled: Stretches, config: MonitorConfig
) -> Incident | None:
    """The open incident after it next worsens or recovers in these periods, if it does."""
    last, worse, calm, doubted = incident.findings[-1], [], [], set()
    for check in checks:
        if lookbacks := _Lookbacks.of(check, periods, incident.findings[0].since):
            reading = check.read(lookbacks.starts, lookbacks.stops, troubled)
            is_worse = (reading.effect > MUCH_WORSE * last.excess) & (
                reading.effect - last.excess > BAR * reading.error
            )
            worse.append(lookbacks.finding(reading, reading.fires & is_worse, troubled))
            is_near, is_over = _recovery(lookbacks, reading, incident, troubled, config)
            doubted.update(lookbacks.periods[~is_near].tolist())
            calm += [(int(lookbacks.periods[row]), row, is_over[row], lookbacks, reading) for row in _rows(is_over)]
    first_worse = min(filter(None, worse), key=lambda finding: finding.period, default=None)
    over = min((each for each in calm if each[0] not in doubted), key=lambda each: each[0], default=None)
    if over and not (first_worse and first_worse.period <= over[0]):
        period, row, is_over, lookbacks, reading = over
        return Incident(incident.findings, period, RECOVERED, lookbacks.at(row, is_over.argmax(), reading, troubled))
    return Incident((*incident.findings, first_worse)) if first_worse else None


def _rows(flags: Flags) -> list[int]:
    return list(np.flatnonzero(flags.any(axis=1)).tolist())


def _recovery(
    lookbacks: _Lookbacks, now: Reading, incident: Incident, troubled: Stretches, config: MonitorConfig
) -> tuple[Flags, Flags]:
    """Flag the periods that this check has nothing against, and the lookbacks that show a recovery.

    Being unable to show the trouble any more is not enough. A lookback must lie after the last finding, be long enough
    to believe and be near normal. It must also be either surely better than the incident's earlier periods, or long.
    """
    check, starts, stops = lookbacks
    lengths = stops - starts
    onset = max(check.first, int(check.periods.searchsorted(incident.findings[0].since)))
    lasted = 0 if check.is_outage else np.maximum(starts - onset, 0)
    needed = np.maximum(SHORTEST_CALM / config.calendar.length, CALM_SHARE * lasted)
    is_after = check.periods[starts] > incident.findings[-1].period
    is_after &= ~np.logical_or.accumulate(now.fires, axis=1) & (lengths >= np.minimum(needed, check.lengths[-1]))
    is_near = is_after & (now.effect < now.calm + CLEARLY * now.error)
    has_objection = np.asarray(~is_near.any(axis=1) & ~np.isnan(now.effect).all(axis=1))
    if not is_near.any():
        return ~has_objection, is_near
    is_normal = now.effect < now.calm + now.error / 2
    last = incident.findings[-1]
    shown = check.periods.searchsorted([last.since, last.period + 1])
    took = shown[1] - shown[0]  # to show it, and so to rule it out
    if check.has_range:
        # Another of the rule's checks may have found it, whose scale is not this one's.
        then = check.read(shown[:1], shown[1:], troubled).effect if took else np.nan
        is_better = (then - now.effect > CLEARLY * now.error) & (check.is_outage | (lengths >= took))
    else:
        earliest = np.maximum(onset, starts - check.lengths[-1])
        earlier = check.read(np.minimum(earliest, stops - 1), np.where(earliest < starts, starts, stops), troubled)
        is_better = earlier.effect - now.effect > BAR * np.hypot(earlier.error, now.error)
        is_better &= is_normal
    is_long = lengths >= min(max(PATIENCE * learning_periods(config), took), check.lengths[-1])
    # Of many lookbacks in a noisy fall, some look normal. So the longest since the last finding must agree.
    is_longest = is_after & (lengths == np.where(is_after, lengths, 0).max(axis=1, keepdims=True))
    is_long &= (is_longest & is_near).any(axis=1, keepdims=True)
    return ~has_objection, is_near & (is_better | (is_long & is_normal))
