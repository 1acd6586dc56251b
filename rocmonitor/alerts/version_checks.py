"""The checks of `auc_drop` in a version's own segment. It needs no reference, and fires only if it is to blame."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from rocmonitor.alerts import model_checks
from rocmonitor.alerts.checks import (
    AUC_VARIATION,
    CLEARLY,
    YOUNG_PACE,
    Check,
    Context,
    Figures,
    SpreadCheck,
    YoungCheck,
)
from rocmonitor.alerts.contrast import Reading, Stretches, bar, lookbacks_in
from rocmonitor.alerts.incidents import Finding, Incident
from rocmonitor.alerts.rollout import Lineup
from rocmonitor.errors import escaped
from rocmonitor.periods import DAY
from rocmonitor.stats.arrays import Flags, Floats, Integers
from rocmonitor.stats.means import TINY, arcsine

SOUND_VERSIONS = 2 * AUC_VARIATION  # differ by up to so much, on the arcsine-root scale: 0.02 of an AUC of 0.85


def auc_drop(lineup: Lineup, version: str, job: Context, falls: Stretches, remembered: int) -> Iterator[Check]:
    """Hold a version against the others on the same days, and against what is normal for the `job`.

    The `falls` are the whole monitor's. They are no part of what is normal. A version that came before the first
    `remembered` period is not known to have come at all.
    """
    first = int(lineup.periods[version][0])
    beside_others = BesideOthers(lineup, version, job)
    yield beside_others
    series, tables = lineup.in_the_job(version, job.series, job.tables)
    context = replace(job, segment=job.config.segment_of(version), series=series, tables=tables)
    before = [range(fall.start, min(fall.stop, first)) for fall in falls if fall.start < first]
    checks = list(model_checks.auc_drop(context))
    settled = next((check for check in checks if isinstance(check, SpreadCheck)), None)
    steady_from = max([remembered, job.era.start, *(fall.stop if fall.stop < first else fall.start for fall in before)])
    yield from (UnderTheNormal(check, beside_others, before, steady_from, settled) for check in checks)


class BesideOthers(Check):
    """Fires when the newest version ranks clearly worse than the others on the same days.

    That an old version is worse than its successor is what retraining is for, so this alone opens nothing for it.
    """

    def __init__(self, lineup: Lineup, version: str, job: Context) -> None:
        self.lineup, self.version, self._config = lineup, version, job.config
        own = lineup.periods[version]
        self.periods, self.lengths = own[own < job.stretch.stop], lookbacks_in(job.config.calendar)
        self.first = int(own.searchsorted(job.era.start))
        self.opens_before = lineup.newer_from(version) or self.opens_before

    def is_worse(self, firsts: Integers, lasts: Integers) -> Flags:
        """Flag the lookbacks in which it is surely worse than the others."""
        shared = self.lineup.beside(self.version, firsts, lasts)
        needed = bar((lasts - firsts + 1) * (self._config.calendar.length / DAY) / YOUNG_PACE)
        return np.asarray(shared.has_enough_labels & (shared.sureness > needed))

    def read(self, starts: Integers, stops: Integers, troubled: Stretches) -> Reading:
        firsts, lasts = self.periods[starts], self.periods[stops - 1]
        shared = self.lineup.beside(self.version, firsts, lasts)
        smallest = max(model_checks.CLEAR_FALL, self._config.alerts.min_drop)
        effect = np.where(shared.has_enough_labels, arcsine(shared.other_auc) - arcsine(shared.auc), np.nan)
        fires = self.is_worse(firsts, lasts) & (shared.other_auc - shared.auc >= smallest)
        error = np.abs(effect) / np.maximum(np.abs(shared.sureness), TINY)
        return Reading(effect, np.nan_to_num(error), fires, smallest / 2)

    def figures(self, start: int, stop: int, troubled: Stretches) -> Figures:
        shared = self.lineup.beside(self.version, self.periods[start], self.periods[stop - 1])
        positives = round(float(shared.tilt.positives))
        return {"auc": float(shared.auc), "other_auc": float(shared.other_auc), "positives": positives}


class UnderTheNormal(Check):
    """A `check` of a version against the job's normal, which fires only for a fall that is the version's own.

    Either that check fires and the version is worse than the others, or the fall came with it. There is one try at
    the latter for each release, and not one for each day, so it needs less evidence than that check does.
    """

    def __init__(
        self, check: Check, beside_others: BesideOthers, falls: Stretches, steady_from: int, settled: SpreadCheck | None
    ) -> None:
        self._check, self._beside_others, self._falls, self._settled = check, beside_others, falls, settled
        self.periods, self.lengths, self._steady_from = check.periods, check.lengths, steady_from
        self._released = int(beside_others.lineup.periods[beside_others.version][0])
        self.first = max(check.first, int(check.periods.searchsorted(self._released)))

    def read(self, starts: Integers, stops: Integers, troubled: Stretches) -> Reading:
        reading = self._check.read(starts, stops, [*self._falls, *troubled])
        starts, stops = np.broadcast_arrays(starts, stops)
        fires = reading.fires.copy()
        if fires.any():
            fires[reading.fires] = self._beside_others.is_worse(
                self.periods[starts[fires]], self.periods[stops[fires] - 1]
            )
        is_whole_life = starts == self.first
        fires |= (
            is_whole_life
            & (reading.effect > np.maximum(2 * reading.calm, SOUND_VERSIONS))
            & self._came_with_it[stops - 1]
        )
        return reading._replace(fires=fires)

    def figures(self, start: int, stop: int, troubled: Stretches) -> Figures:
        return self._check.figures(start, stop, [*self._falls, *troubled])

    @cached_property
    def _came_with_it(self) -> Flags:
        """For each row, whether it was by then clear that the version brought a fall."""
        lineup, version, lasts = self._beside_others.lineup, self._beside_others.version, self.periods[self.first :]
        variation: Floats | float = 0.0
        if self._settled:
            wait = (
                lineup.config.labels.wait // lineup.config.calendar.length if isinstance(self._check, YoungCheck) else 0
            )
            waited = self._settled.periods.searchsorted(np.array(self._released - wait))
            if waited > self._settled.first:
                variation = self._settled.variation(waited, lasts - self._released + 1, self._falls)
        flags = lineup.brought_a_fall(version, lasts, self._steady_from, variation)
        return np.append(np.zeros(self.first, bool), flags)


def add_blame(incidents: list[Incident], falls: list[Incident], lineup: Lineup, version: str) -> None:
    """Say in a version's `incidents` why it is to blame, and so too in the monitor's `falls` that they explain."""
    for at, incident in enumerate(incidents):
        own = incident.findings[-1]
        own = own if own.cause else _with_blame(own, lineup, version)
        incidents[at] = replace(incident, findings=(*incident.findings[:-1], own))
        for place, fall in enumerate(falls):
            *earlier, last = fall.findings
            if last.period >= incident.findings[0].since and last.since < incident.stretch.stop:
                falls[place] = replace(fall, findings=(*earlier, last._replace(cause=own.cause, step=own.step)))


def _with_blame(finding: Finding, lineup: Lineup, version: str) -> Finding:
    name, rival = escaped(version), lineup.rival_of(version, range(finding.since, finding.period + 1))
    cause, step = f"The fall came with version {name}, in step with its share of the rows.", f"roll {name} back"
    if rival is not None:
        shared = lineup.beside(version, np.array(finding.since), np.array(finding.period), rival)
        if shared.has_enough_labels and shared.sureness > CLEARLY:
            aucs = f"{name} is at {shared.auc:.3f} and {escaped(rival)} at {shared.other_auc:.3f}"
            cause = f"Version {aucs} on the same days, by the labels so far."
            if lineup.periods[rival][0] > lineup.periods[version][0]:
                step = f"move the rows of {name} to {escaped(rival)}"
    return finding._replace(cause=cause, step=step)
