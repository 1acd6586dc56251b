"""Every rule over every segment of one era."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rocmonitor.alerts.baseline import Baseline, unpack
from rocmonitor.alerts.incidents import Finding, Incident, Looks, advance
from rocmonitor.alerts.levels import DAY, RECENT
from rocmonitor.alerts.reference import SHORTEST_SPAN, periods_needed
from rocmonitor.alerts.rules import AucDrop, Normal, Rule, Series, rules_for
from rocmonitor.config import ALL, MonitorConfig

LONGEST_LOOK = 1024

Key = tuple[str, str]  # a segment and a rule


class Observed(NamedTuple):
    """A segment's ended periods, in order."""

    periods: Iterable[int]
    settled: Iterable[bool]
    evidence: Iterable[bytes]


def normal_of(baseline: Baseline, periods: Sequence[int], era: range, *, outside: bool) -> Normal:
    """A reference that stands `outside` the history leaves every period to be judged, and another those after it."""
    if outside:
        return Normal(baseline, era, span=None)
    return Normal(baseline, range(periods[-1] + 1, era.stop), periods[-1] - periods[0] + 1)


def looks_for(normal: Normal | None, config: MonitorConfig) -> Looks:
    """Looks reach back a month. A reference that took longer to fill means rare positives, which need as long."""
    most = LONGEST_LOOK if config.calendar.within_day else 128
    wanted = max(32, 32 * DAY // config.calendar.length, (normal.span or most) if normal else 0)
    longest = min(1 << (wanted - 1).bit_length(), most)
    return Looks(longest, min(longest, max(periods_needed(config), SHORTEST_SPAN // config.calendar.length)))


def reach(normals: Iterable[Normal], config: MonitorConfig) -> int:
    """How many periods before its own the verdict on a period can depend on."""
    return max(looks_for(normal, config).longest for normal in (None, *normals)) + 2 * RECENT


def series_of(observed: Mapping[str, Observed], config: MonitorConfig) -> dict[str, Series]:
    """The segments that have rows in a period share half of the false alerts that `all` is allowed."""
    periods = {segment: np.fromiter(rows.periods, np.int64) for segment, rows in observed.items()}
    others = [np.empty(0, np.int64), *(found for segment, found in periods.items() if segment != ALL)]
    busy, counts = np.unique(np.concatenate(others), return_counts=True)
    sharers = {
        segment: np.ones_like(found) if segment == ALL else 2 * counts[busy.searchsorted(found)]
        for segment, found in periods.items()
    }
    return {
        segment: Series(
            periods[segment],
            np.fromiter(rows.settled, bool),
            sharers[segment],
            unpack(rows.evidence),
            max(1.0, DAY / config.calendar.length),
        )
        for segment, rows in observed.items()
    }


def replay(
    series: Mapping[str, Series],
    normals: Mapping[str, Normal],
    last: Mapping[Key, Incident],
    since: int,
    config: MonitorConfig,
) -> dict[Key, list[Incident]]:
    """Go on from each rule's `last` incident before `since`. Return those, as they now stand, and all later ones."""
    found = {key: [incident] for key, incident in last.items()}
    drops: dict[str, Rule] = {}
    for segment, rows in series.items():
        normal = normals.get(segment)
        looks = looks_for(normal, config)
        for rule in rules_for(rows, normal, config):
            found[segment, rule.name] = advance(rule, looks, last.get((segment, rule.name)), since)
            if isinstance(rule, AucDrop) and segment != ALL:
                drops[segment] = rule
    found[ALL, AucDrop.name] = [
        replace(incident, findings=tuple(f if f.period < since else _with_worst(f, drops) for f in incident.findings))
        for incident in found.get((ALL, AucDrop.name), [])
    ]
    return {key: incidents for key, incidents in found.items() if incidents}


def _with_worst(finding: Finding, drops: Mapping[str, Rule]) -> Finding:
    """Name the segment that fell most surely over the same periods. The lowest AUC is often just the smallest's."""
    worst, surest = finding, 0.0
    for segment, rule in drops.items():
        start, stop = rule.series.periods.searchsorted([finding.since, finding.period + 1])
        if start == stop:
            continue
        reading = rule.read(np.array([start]), np.array([stop]))
        if (sureness := reading.excess[0] / reading.error[0]) > surest:
            figures = finding.figures | {"worst_segment_auc": rule.figures(start, stop)["auc"]}
            worst, surest = finding._replace(figures=figures, worst_segment=segment), sureness
    return worst
