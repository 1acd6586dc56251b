"""Keeping a segment's baselines in step with the periods that they were learnt from."""

from collections.abc import Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from rocmonitor.alerts.baseline import Baseline
from rocmonitor.alerts.reference import BATCHES, PeriodCounts, Reference, batch_periods, find_reference
from rocmonitor.config import ALL
from rocmonitor.evaluation.job import Job
from rocmonitor.store import baselines, monitors, rollups, summaries
from rocmonitor.store.rollups import Stale


@dataclass
class BaselineKeeper:
    """Holds the baseline of one segment in one era, and learns it again when its reference changes."""

    job: Job
    segment: str
    era: range
    baseline: Baseline | None

    def update(self, stale: Sequence[Stale], batches_changed: bool) -> bool:
        """Learn the baseline again if the `stale` periods or reference batches touch it, and say whether they did.

        If so, the whole era is left stale. Labels that would mislead are no part of any reference.
        """
        changed = [each.period for each in stale if each.period in self.era and (each.has_new_rows or each.is_fair)]
        if not batches_changed and not (changed and self._may_depend_on(min(changed))):
            return False
        with self.job.read() as connection:
            reference = self._find_reference(connection)
            stored = self.baseline.reference if self.baseline else None
            if reference == stored and not _is_touched(reference, changed, batches_changed):
                return False
            learnt = self._learn(connection, reference) if reference else None
        with self.job.write() as connection:
            baselines.replace(connection, self.job.name, self.segment, self.era.start, learnt)
            rollups.mark_stale(connection, self.job.name, self.segment, self.era)
            if self.segment == ALL and _is_news(self.baseline, learnt):
                monitors.update(connection, self.job.name, reference_changed=True)
        self.baseline = learnt
        return True

    def _may_depend_on(self, period: int) -> bool:
        if self.baseline is None or not self.baseline.reference.complete:
            return True
        reference, configured = self.baseline.reference, self.job.config.reference_periods or ()
        return reference.origin != BATCHES and period <= max([reference.periods[-1], *configured[-1:]])

    def _find_reference(self, connection: sa.Connection) -> Reference | None:
        job = self.job

        def counts_in(periods: range) -> list[PeriodCounts]:
            return summaries.counts(connection, job.name, self.segment, periods, job.config)

        stored_in = batch_periods(self.era.start, job.config)
        batches = summaries.counts(connection, job.name, self.segment, stored_in, job.config, reference=True)
        return find_reference(counts_in, batches, self.segment, self.era, job.config, job.now)

    def _learn(self, connection: sa.Connection, reference: Reference) -> Baseline:
        job, in_batches = self.job, reference.origin == BATCHES
        place = job.name, self.segment, reference.periods
        accounts = rollups.accounts(connection, *place, job.config, job.habits, reference=in_batches)
        return Baseline.learn(reference, list(accounts), job.config)


def _is_touched(reference: Reference | None, changed: Sequence[int], batches_changed: bool) -> bool:
    if reference is None:
        return False
    return batches_changed if reference.origin == BATCHES else not set(changed).isdisjoint(reference.periods)


def _is_news(old: Baseline | None, new: Baseline | None) -> bool:
    """People hear when a complete reference gives way to other periods, or to other reference batches."""
    if old is None or not old.reference.complete:
        return False
    if new is None or new.reference != old.reference:
        return True
    return old.reference.origin == BATCHES and new.packed_counters != old.packed_counters
