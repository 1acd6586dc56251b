"""Every rule over every segment of one era."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from rocmonitor.alerts.baseline import Baseline, LabelBaseline
from rocmonitor.alerts.incidents import ACCEPTED, Finding, Incident
from rocmonitor.alerts.reference import FIRST_ERA
from rocmonitor.alerts.rules import PERIOD_RULES
from rocmonitor.alerts.rules.auc_drop import AucDrop
from rocmonitor.alerts.rules.base import Context, PeriodRule
from rocmonitor.alerts.series import Lookbacks, Series, share_false_alerts
from rocmonitor.alerts.transitions import advance
from rocmonitor.alerts.young_periods import YoungPeriods
from rocmonitor.config import ALL, MonitorConfig

Key = tuple[str, str]  # a segment and a rule's name


@dataclass(frozen=True)
class Era:
    """What the rules read of one era. Baselines and series are by segment."""

    periods: range
    baselines: Mapping[str, Baseline]
    series: Mapping[str, Series]
    previous: LabelBaseline | None = None  # the whole monitor's in the era before, as people last knew it
    ongoing: Mapping[str, Series] = field(default_factory=dict)  # the period that has not ended, so far
    young: Mapping[str, YoungPeriods | None] = field(default_factory=dict)


def reach(baselines: Iterable[Baseline], config: MonitorConfig) -> int:
    """How many periods before the first that is judged a replay must read."""
    return max(Lookbacks.of(baseline, config).reach for baseline in (None, *baselines))


def replay(era: Era, last: Mapping[Key, Incident], since: int, config: MonitorConfig) -> dict[Key, list[Incident]]:
    """Go on from each rule's `last` incident before `since`. Return those, as they now stand, and all later ones."""
    if ALL not in era.series:
        return {key: [_ended_with(era, incident)] for key, incident in last.items()}
    series = dict.fromkeys((segment for segment, _ in last), era.series[ALL][:0]) | share_false_alerts(era.series)
    found = {key: [incident] for key, incident in last.items()}
    drops: dict[str, AucDrop] = {}
    for segment, rows in series.items():
        baseline, ongoing = era.baselines.get(segment), era.ongoing.get(segment)
        context = Context(segment, era.periods, rows, baseline, config, era.previous, ongoing, era.young.get(segment))
        retirements = _retirements(rows, series[ALL], since, context.lookbacks.patience)
        for kind in PERIOD_RULES:
            key = segment, kind.name
            if kind.follows_threshold and config.threshold_changes:
                found[key] = _at_each_threshold(kind, context, last.get(key), since, retirements)
            elif kind.can_run(context):
                rule = kind(context)
                found[key] = advance(rule, rule.lookbacks or context.lookbacks, last.get(key), since, retirements)
                if type(rule) is AucDrop and segment != ALL:
                    drops[segment] = rule
    found[ALL, AucDrop.name] = [_with_worst_segment(each, drops, since) for each in found.get((ALL, AucDrop.name), [])]
    return {key: [_ended_with(era, each) for each in incidents] for key, incidents in found.items() if incidents}


def _at_each_threshold(
    kind: type[PeriodRule], context: Context, last: Incident | None, since: int, retirements: list[int]
) -> list[Incident]:
    """Judge each dated threshold's periods by themselves. The first period under the next ends what is open."""
    incidents = []
    for span in context.config.threshold_spans:
        found = [last] if last and last.started in span else []
        then = context.at_threshold_of(span.start)
        if span.stop > since and kind.can_run(then):
            rule, gone = kind(then), [period for period in retirements if period in span]
            found = advance(rule, rule.lookbacks or then.lookbacks, found[0] if found else None, since, gone)
        if found and found[-1].resolved is None and len(later := context.series.since(span.stop).periods):
            found[-1] = Incident(found[-1].findings, int(later[0]), ACCEPTED)
        incidents += found
    return incidents


def _ended_with(era: Era, incident: Incident) -> Incident:
    """An incident that is still open when a new era starts has been accepted."""
    if incident.resolved is None and era.periods.stop < FIRST_ERA.stop:
        return Incident(incident.findings, era.periods.stop, ACCEPTED)
    return incident


def _retirements(segment: Series, whole: Series, since: int, patience: int) -> list[int]:
    """The periods from `since` on at which a segment has had no rows for `patience` periods, while the monitor has."""
    own = np.concatenate([[FIRST_ERA.start], segment.periods])
    newest_own = own[own.searchsorted(whole.periods, side="right") - 1]
    is_gone = (whole.periods >= newest_own + patience) & (whole.periods >= since)
    _, firsts = np.unique(newest_own[is_gone], return_index=True)
    return [int(period) for period in whole.periods[is_gone][firsts]]


def _with_worst_segment(incident: Incident, drops: Mapping[str, AucDrop], since: int) -> Incident:
    findings = (each if each.period < since else _name_worst_segment(each, drops) for each in incident.findings)
    return replace(incident, findings=tuple(findings))


def _name_worst_segment(finding: Finding, drops: Mapping[str, AucDrop]) -> Finding:
    """Name the segment that fell most surely over the same periods. The lowest AUC is often just the smallest's."""
    worst, surest = finding, 0.0
    for segment, rule in drops.items():
        start, stop = rule.series.rows_of(finding.since, finding.period)
        if start == stop:
            continue
        reading = rule.read(np.array([start]), np.array([stop]))
        if (sureness := reading.excess[0] / reading.error[0]) > surest:
            figures = finding.figures | {"worst_segment_auc": rule.figures(start, stop)["auc"]}
            worst, surest = finding._replace(figures=figures, worst_segment=segment), sureness
    return worst
