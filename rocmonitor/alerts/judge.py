"""One pass of judging: every rule over every segment, from the stored incidents and what is new to their records."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rocmonitor.alerts import version_checks
from rocmonitor.alerts.account import Habits
from rocmonitor.alerts.ages import AgeTables
from rocmonitor.alerts.baseline import Baseline
from rocmonitor.alerts.checks import Check, Context, Guard, YoungCheck
from rocmonitor.alerts.clock_rules import Present, Wrong
from rocmonitor.alerts.contrast import periods_a_day
from rocmonitor.alerts.incidents import (
    ACCEPTED,
    RECOVERED,
    RESTATED,
    RETIRED,
    Finding,
    Incident,
    IncidentRecord,
    reconcile,
)
from rocmonitor.alerts.model_checks import auc_drop
from rocmonitor.alerts.reference import BATCHES, FIRST_ERA, learning_periods
from rocmonitor.alerts.rollout import Lineup
from rocmonitor.alerts.rules import OF_RANKING, RULES, Rule, describe, fill, in_segment, is_judged, level_of
from rocmonitor.alerts.summaries import Series
from rocmonitor.alerts.transitions import SHORTEST_CALM, follow
from rocmonitor.alerts.wording import show_span
from rocmonitor.alerts.young import reference_by_age
from rocmonitor.config import ALL, MonitorConfig
from rocmonitor.stats.arrays import Integers
from rocmonitor.stats.means import TINY

Key = tuple[str, str]  # a segment and a rule's name

# What is normal is learnt from the last one to two blocks of periods, so that a pass costs the same at any age.
BLOCK, LARGEST_BLOCK = 128, 1024  # in days or longer periods; and at most, in shorter ones
BLOCKS_OF_THE_WHOLE = 4  # the whole monitor remembers so many times as much, which is well over a year


class Memory(NamedTuple):
    """How far back the rules remember."""

    block: int

    @staticmethod
    def of(whole: Iterable[Baseline], config: MonitorConfig) -> "Memory":
        """Where most periods were empty in the whole monitor's reference, blocks are as many times longer."""
        spans = (each.reference.periods for each in whole if each.reference.origin != BATCHES)
        sparsity = max(((periods[-1] - periods[0] + 1) // len(periods) for periods in spans), default=1)
        return Memory(min(BLOCK * periods_a_day(config.calendar), LARGEST_BLOCK) * sparsity)

    def start(self, period: int, *, of_whole: bool = False) -> int:
        """The first period that is remembered when this one is judged."""
        size = self.block * (BLOCKS_OF_THE_WHOLE if of_whole else 1)
        return (period // size - 1) * size


@dataclass(frozen=True)
class History:
    """What the rules read of a monitor. Series and tables are by segment, and baselines by era and then by segment."""

    config: MonitorConfig
    eras: Sequence[range]
    baselines: Mapping[int, Mapping[str, Baseline]]
    series: Mapping[str, Series]  # the periods that have ended
    ongoing: Series = field(default_factory=Series.empty)  # the whole monitor's open period so far
    tables: Mapping[str, AgeTables] = field(default_factory=dict)
    habits: Habits = field(default_factory=Habits)

    @cached_property
    def memory(self) -> Memory:
        """How far back the rules remember."""
        return Memory.of((of_era[ALL] for of_era in self.baselines.values() if ALL in of_era), self.config)

    @cached_property
    def newest(self) -> int | None:
        """The last period that has rows."""
        whole = self.series.get(ALL, Series.empty()) + self.ongoing
        return int(whole.periods[-1]) if len(whole) else None

    @cached_property
    def lineup(self) -> Lineup:
        """The versions of the model."""
        return Lineup(self.config, self.series, self.tables)

    def stretches(self, since: int) -> Iterator[range]:
        """Split the periods from `since` on wherever the era, the threshold or the memory changes."""
        periods = (self.series.get(ALL, Series.empty()) + self.ongoing).within(since, FIRST_ERA.stop).periods
        if len(periods):
            blocks = np.unique(periods // self.memory.block * self.memory.block).tolist()
            cuts = {*blocks, *(era.start for era in self.eras), *self.config.threshold_changes}
            rows = np.unique([0, *periods.searchsorted(list(cuts)), len(periods)])
            for first, stop in pairwise(rows.tolist()):
                yield range(int(periods[first]), int(periods[stop - 1]) + 1)

    def context(self, segment: str, stretch: range, guard: Guard | None = None) -> Context:
        """What the rules are given of one segment in one of the `stretches`."""
        era = self.era_of(stretch.start)
        remembered = self.memory.start(stretch.start, of_whole=segment == ALL)
        series = self.series.get(segment, Series.empty()).within(remembered, stretch.stop)
        if len(lost := self._lost_periods(era)):
            series = replace(series, is_complete=series.is_complete & ~np.isin(series.periods, lost))
        tables = self.tables.get(segment)
        return Context(
            segment,
            self.config,
            era,
            stretch,
            self.baselines.get(era.start, {}).get(segment),
            series,
            self.ongoing.within(stretch.start, stretch.stop) if segment == ALL else Series.empty(),
            tables.within(self.memory.start(stretch.start), stretch.stop) if tables else None,
            self._reference_by_age(segment, era) if self.config.version_of(segment) is None else None,
            self._sharers if segment != ALL else lambda _: 1,
            guard if segment == ALL else None,
        )

    def era_of(self, period: int) -> range:
        """The era in which a period lies."""
        return next(era for era in self.eras if period in era)

    def guard(self, era: range, records: Iterable[IncidentRecord]) -> Guard | None:
        """The normal that holds while this era learns its own. Only a fall that people accepted lowers it."""
        if era.start == FIRST_ERA.start:
            return None
        start, strictest = FIRST_ERA.start, self.habits.cutoff_in(era.start).strictest
        for earlier in (each for each in self.eras if each.start < era.start):
            baseline = self.baselines.get(earlier.start, {}).get(ALL)
            if self.habits.cutoff_in(earlier.start).strictest != strictest:
                start = earlier.stop  # another range of scores has another AUC
            elif baseline and baseline.reference.origin == BATCHES:
                start = earlier.start
        accepted = [
            record.incident.findings[-1]
            for record in records
            if record.segment == ALL
            and record.rule in (*OF_RANKING, "auc_floor", "fall_in_reference", "labels_stopped")
            if record.resolution == ACCEPTED and record.announced and start <= record.since < era.stop
        ]
        if last := max(accepted, key=lambda finding: finding.period, default=None):
            is_back_dated = last.period >= era.start
            return Guard(last.since, last.period + 1 if is_back_dated else self.era_of(last.period).stop, None)
        return Guard(start, None, self.baselines.get(start, {}).get(ALL)) if start < era.start else None

    def _sharers(self, periods: Integers) -> Integers:
        """The segments with rows in a period share a quarter of the whole monitor's allowance of false incidents."""
        known, counts = self._segment_counts
        return np.asarray(4 * counts[known.searchsorted(periods).clip(max=len(known) - 1)])

    @cached_property
    def _segment_counts(self) -> tuple[Integers, Integers]:
        periods = np.concatenate([series.periods for segment, series in self.series.items() if segment != ALL])
        return np.unique(periods, return_counts=True)

    @cached_property
    def _by_age(self) -> dict[tuple[str, int], AgeTables | None]:
        return {}

    def _reference_by_age(self, segment: str, era: range) -> AgeTables | None:
        if (segment, era.start) not in self._by_age:
            tables = self.tables.get(segment)
            of_era = tables.within(first_period_for_ages(era, self.config), era.stop) if tables else None
            self._by_age[segment, era.start] = reference_by_age(of_era, self.config) if of_era else None
        return self._by_age[segment, era.start]

    def _lost_periods(self, era: range) -> Integers:
        """Periods whose first labels never came have no fair sample of labels, however long they wait."""
        reference = self._reference_by_age(ALL, era)
        return self.tables[ALL].lost_labels(reference) if reference else np.zeros(0, np.int64)


def first_period_for_ages(era: range, config: MonitorConfig) -> int:
    """Where the reference by age may start. A configured reference rules out the periods before it."""
    configured = config.reference_periods
    return configured.start if configured and era.start == FIRST_ERA.start else era.start


def find_incidents(
    history: History, earlier: Mapping[Key, list[Incident]], since: int, guard_of: Callable[[range], Guard | None]
) -> dict[Key, list[Incident]]:
    """Go on from each rule's `earlier` incidents, as they stood before `since`. Return those and all later ones."""
    config, found = history.config, defaultdict(list, {key: list(each) for key, each in earlier.items()})
    rules = [rule for rule in RULES.values() if rule.checks and rule.name not in config.alerts.off]
    names = {*history.series, *(segment for segment, _ in earlier), ALL}
    versions = sorted(name for name in names if config.version_of(name) is not None)
    segments = sorted(names.difference(versions), key=lambda each: each == ALL)
    for stretch in history.stretches(since):
        guard, of_segments = guard_of(history.era_of(stretch.start)), {}
        for segment in segments:
            context = history.context(segment, stretch, guard)
            gone = _retirements(
                context.series, history.series.get(ALL, context.series), stretch, learning_periods(config)
            )
            for rule in (each for each in rules if is_judged(each.name, segment, config)):
                assert rule.checks
                checks, incidents = list(rule.checks(context)), found[segment, rule.name]
                _follow_rule(rule, checks, incidents, context, gone, found[ALL, "auc_drop"])
                if rule.name == "auc_drop" and segment != ALL:
                    of_segments[segment] = checks, [incident.stretch for incident in incidents]
        found[ALL, "auc_drop"] = [_with_worst_segment(each, of_segments, stretch) for each in found[ALL, "auc_drop"]]
        for segment in versions:
            _follow_version(history, segment, stretch, rules, found)
    return {
        key: [_ended_with_era(each, history) for each in incidents] for key, incidents in found.items() if incidents
    }


def _follow_version(
    history: History, segment: str, stretch: range, rules: Sequence[Rule], found: dict[Key, list[Incident]]
) -> None:
    """Follow the rules in a version's segment. Its incidents end soon after it has been taken out of service."""
    config, lineup = history.config, history.lineup
    own, version = history.series.get(segment, Series.empty()), config.version_of(segment)
    is_firing = any(each.resolved is None for rule in rules for each in found.get((segment, rule.name), ()))
    if not (is_firing or own.within(stretch.start, stretch.stop)):
        return
    context, job, falls = history.context(segment, stretch), history.context(ALL, stretch), found[ALL, "auc_drop"]
    gone = _retirements(context.series, job.series, stretch, max(SHORTEST_CALM // config.calendar.length, 1))
    for rule in (each for each in rules if is_judged(each.name, segment, config)):
        assert rule.checks
        incidents = found[segment, rule.name]
        if rule.name == "auc_drop" and version in lineup.periods:
            earlier = [each.stretch for each in falls if each.started < lineup.periods[version][0]]
            checks = list(version_checks.auc_drop(lineup, version, job, earlier, history.memory.start(stretch.start)))
            _follow_rule(rule, checks, incidents, context, gone, falls)
            version_checks.add_blame(incidents, falls, lineup, version)
        else:
            _follow_rule(rule, list(rule.checks(context)), incidents, context, gone, falls)


def _follow_rule(
    rule: Rule,
    checks: Sequence[Check],
    incidents: list[Incident],
    context: Context,
    retirements: Sequence[int],
    whole_drops: Sequence[Incident],
) -> None:
    stretch = context.stretch
    start = max(context.era.start, context.threshold_from) if rule.follows_threshold else context.era.start
    if incidents and incidents[-1].resolved is None and incidents[-1].started < start:
        ended = start if start == context.era.start else stretch.start
        incidents[-1] = Incident(incidents[-1].findings, ended, ACCEPTED)
    earlier, own = ([each for each in incidents if (each.started >= start) is side] for side in (False, True))
    # The guard's normal reaches into earlier eras, without the falls from which they recovered.
    before = [*earlier, *whole_drops] if rule.name == "worse_reference" else []
    others = [each.stretch for each in before if each.resolution == RECOVERED and each.started < start]
    for first, stop in pairwise([stretch.start, *retirements, stretch.stop]):
        follow(checks, own, range(first, stop), context.config, others)
        if stop in retirements and own and own[-1].resolved is None:
            own[-1] = Incident(own[-1].findings, stop, RETIRED)
    incidents[:] = [*earlier, *own]


def _ended_with_era(incident: Incident, history: History) -> Incident:
    """An incident that is still open when a new era starts has been accepted."""
    stop = history.era_of(incident.started).stop
    return (
        Incident(incident.findings, stop, ACCEPTED) if incident.resolved is None and stop < FIRST_ERA.stop else incident
    )


def _retirements(segment: Series, whole: Series, stretch: range, patience: int) -> list[int]:
    """The periods at which a segment has had no rows for so many periods, while the monitor has."""
    periods = whole.within(stretch.start, stretch.stop).periods
    own = np.concatenate([[FIRST_ERA.start], segment.periods])
    newest_own = own[own.searchsorted(periods, side="right") - 1]
    is_gone = periods >= newest_own + patience
    return list(periods[is_gone][np.unique(newest_own[is_gone], return_index=True)[1]].tolist())


def _with_worst_segment(
    incident: Incident, of_segments: Mapping[str, tuple[list[Check], list[range]]], stretch: range
) -> Incident:
    """Name the segment that fell most surely over the same periods. The lowest AUC is often just the smallest's."""

    def named(finding: Finding) -> Finding:
        worst, surest = finding, 0.0
        for segment, (checks, troubled) in of_segments.items():
            for check in (each for each in checks if isinstance(each, YoungCheck) == ("label_age" in finding.figures)):
                start, stop = check.periods.searchsorted([finding.since, finding.period + 1]).tolist()
                if check.first <= start < stop:
                    reading = check.read(np.array([start]), np.array([stop]), troubled)
                    sureness = reading.effect[0] / max(reading.error[0], TINY)
                    if sureness > surest and "auc" in (figures := check.figures(start, stop, troubled)):
                        figures = finding.figures | {"worst_segment_auc": figures["auc"]}
                        worst, surest = finding._replace(figures=figures, worst_segment=segment), sureness
        return worst

    return replace(
        incident, findings=tuple(named(each) if each.period in stretch else each for each in incident.findings)
    )


@dataclass(frozen=True)
class Judge:
    """All that one pass knows of a monitor."""

    monitor: str
    present: Present
    since: int | None  # the earliest period that changed, if any did
    history: History | None  # None if none did
    records: Sequence[IncidentRecord]  # those that fire, whose news is held, or that the rules remember
    new_eras: Sequence[int]  # the starts of those that were accepted since the last pass
    explain: Callable[[str, str, Finding], Finding]  # adds the cause to a rule's finding in a segment

    def run(self) -> list[IncidentRecord]:
        """Return every record as it now stands."""
        records = self._after(self._of_periods()) if self.since is not None else list(self.records)
        firing = {record.rule for record in records if record.state == "firing" and record.segment == ALL}
        for rule in RULES.values():
            if rule.at_present:
                is_off = rule.name in self.present.config.alerts.off
                wrong = None if is_off else rule.at_present(replace(self.present, firing=frozenset(firing)))
                records = self._after(self._at_present(rule, wrong), records)
                firing = firing | {rule.name} if wrong else firing - {rule.name}
        return records

    def guard_of(self, era: range) -> Guard | None:
        """The normal that holds while an era learns its own. What fires is being accepted if the era is new."""
        assert self.history
        is_new = era.start in self.new_eras
        records = (
            each.ended(ACCEPTED, self.present.now) if is_new and each.state == "firing" else each
            for each in self.records
        )
        return self.history.guard(era, records)

    def _after(
        self, changed: Iterable[IncidentRecord], before: Sequence[IncidentRecord] | None = None
    ) -> list[IncidentRecord]:
        changed = list(changed)
        ids = {record.id for record in changed} - {None}
        return [*(record for record in (self.records if before is None else before) if record.id not in ids), *changed]

    def _at_present(self, rule: Rule, wrong: Wrong | None) -> list[IncidentRecord]:
        """The record of a rule of the clock, if what is `wrong` opens, rewords or ends it."""
        now, config = self.present.now, self.present.config
        stored = next((each for each in self.records if each.rule == rule.name and each.state == "firing"), None)
        if wrong is None:
            return [stored.ended(RESTATED if rule.name in config.alerts.off else RECOVERED, now)] if stored else []
        period = stored.since if stored else config.calendar.period_of(now)
        incident = Incident((Finding(period, period, wrong.excess, {}),))
        message = f"{wrong.text} Next: {rule.step}." if rule.step else wrong.text
        if stored:
            return [replace(stored, incident=incident, message=message)]
        return [IncidentRecord(self.monitor, ALL, rule.name, incident, message, now, now)]

    def _of_periods(self) -> Iterator[IncidentRecord]:
        """Yield the records of the incidents that were open from `since` on, as the periods now show them."""
        assert self.history and self.since is not None
        stored: dict[Key, list[IncidentRecord]] = defaultdict(list)
        earlier: dict[Key, list[Incident]] = defaultdict(list)
        for record in sorted(self.records, key=lambda record: record.started_at):
            if RULES[record.rule].checks and (record.state == "firing" or record.incident.resolved is not None):
                key = record.segment, record.rule
                if record.incident.is_open_from(self.since):
                    stored[key].append(record)
                if record.incident.started < self.since and record.rule not in self.present.config.alerts.off:
                    earlier[key].append(record.incident.before(self.since))
        found = find_incidents(self.history, earlier, self.since, self.guard_of)
        for key in sorted(stored.keys() | found.keys()):
            known = {(each.since, each.period): each for record in stored[key] for each in record.incident.findings}
            incidents = (each for each in found.get(key, []) if each.is_open_from(self.since))
            records = [self._record(*key, self._explained(*key, incident, known)) for incident in incidents]
            yield from reconcile(stored[key], records, self.present.now, accepted=bool(self.new_eras))

    def _explained(
        self, segment: str, rule: str, incident: Incident, known: Mapping[tuple[int, int], Finding]
    ) -> Incident:
        """A cause is sought once for a finding, unless its figures are restated."""
        *others, last = incident.findings
        old = known.get((last.since, last.period))
        if last.cause is not None:
            return incident
        if old and old.cause is not None and old.figures == last.figures:
            last = last._replace(cause=old.cause, step=old.step, has_broken_feature=old.has_broken_feature)
        else:
            last = self.explain(rule, segment, last)
        return replace(incident, findings=(*others, last))

    def _record(self, segment: str, rule: str, incident: Incident) -> IncidentRecord:
        config = self.present.config
        calendar, finding = config.calendar, incident.findings[-1]
        shown = self._current(segment, rule, incident) or finding
        sentences = [describe(rule, shown, config), finding.cause]
        if len(incident.findings) > 1:  # the figures are of the newest finding, whose dates are later
            sentences.insert(0, f"This started {show_span(incident.started, incident.started, config)} and got worse.")
        level = level_of(rule, segment, finding, config, has_labels=lambda: self._has_labels(finding))
        if level == "alert":
            sentences.append(f"Next: {finding.step or fill(RULES[rule].step, finding, config)}.")
        message = in_segment(segment, " ".join(filter(None, sentences)))
        resolved_at = None
        if (period := incident.resolved) is not None:
            resolved_at = calendar.start(period) if incident.resolution == ACCEPTED else calendar.end(period)
        started_at, now = calendar.start(incident.started), self.present.now
        return IncidentRecord(self.monitor, segment, rule, incident, message, started_at, now, resolved_at, level=level)

    def _current(self, segment: str, rule: str, incident: Incident) -> Finding | None:
        """While a fall lasts and its labels are still coming, its message gives the current AUC."""
        assert self.history
        series, checks_of = self.history.series.get(segment), RULES[rule].checks
        if rule not in OF_RANKING or incident.resolved is not None or not series or series.is_complete[-1]:
            return None
        assert checks_of
        now, finding = int(self.history.series[ALL].periods[-1]), incident.findings[-1]
        context = self.history.context(segment, range(now, now + 1), self.guard_of(self.history.era_of(now)))
        for check in checks_of(context):
            if isinstance(check, YoungCheck):
                figures = check.figures_since(finding.since, now, [incident.stretch])
                return finding._replace(period=now, figures=figures) if "auc" in figures else None
        return None

    def _has_labels(self, finding: Finding) -> bool:
        """Whether the periods of a finding have all their labels, or had enough when it was found to show no fall."""
        assert self.history
        whole = self.history.series.get(ALL, Series.empty())
        ongoing = replace(self.history.ongoing, is_complete=self.history.ongoing.summaries["unlabelled"] == 0)
        if len((whole + ongoing).within(finding.since, FIRST_ERA.stop).labelled):
            return True
        checks = auc_drop(self.history.context(ALL, range(finding.period, finding.period + 1)))
        return any(
            each.showed_no_fall(finding.since, finding.period) for each in checks if isinstance(each, YoungCheck)
        )
