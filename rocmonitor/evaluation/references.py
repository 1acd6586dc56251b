"""Keeping a segment's baselines in step with the periods that they were learnt from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from rocmonitor.alerts.baseline import Baseline
from rocmonitor.alerts.messages import show_period
from rocmonitor.alerts.reference import Choice, Volume, choose_reference
from rocmonitor.config import ALL, MonitorConfig
from rocmonitor.evaluation.job import Job
from rocmonitor.store import baselines, monitors, rollups
from rocmonitor.store.schema import Record

BATCHES, RANGE, AUTOMATIC = "batches", "range", "automatic"


def volumes_of(outline: Sequence[Record], config: MonitorConfig) -> list[Volume]:
    """The periods that have ended, as `labels.missing` has them counted."""
    return [
        Volume(row.period, row.positives, row.negatives + row.unlabelled, 0, settled=True)
        if row.settled and config.labels.missing_is_negative
        else Volume(row.period, row.positives, row.negatives, row.unlabelled, row.settled)
        for row in outline
        if row.ended
    ]


def reference_phrase(row: Record, config: MonitorConfig) -> str:
    first, last = (show_period(period, config) for period in (row.periods[0], row.periods[-1]))
    what = "the reference batches" if row.origin == BATCHES else first if first == last else f"{first} to {last}"
    labels = Baseline.from_bytes(row.packed, config).labels
    return f"{what}, AUC {labels.pooled_auc:.3f}, {labels.positives:,} positives" if labels else f"{what}, scores only"


@dataclass
class Reference:
    """The reference of one segment in one era."""

    job: Job
    segment: str
    era: range
    stored: Record | None

    def baseline(self) -> Baseline | None:
        return Baseline.from_bytes(self.stored.packed, self.job.config) if self.stored else None

    def update(self, changed: Sequence[int], batches_changed: bool) -> bool:
        """Learn the baseline again if the changes touch it. If so, the whole era is left stale."""
        changed = [period for period in changed if period in self.era]
        batches_changed &= self.era.start == baselines.FIRST_ERA
        if not batches_changed and not (changed and self._may_depend_on(min(changed))):
            return False
        with self.job.read() as connection:
            origin, choice = self._choose(connection)
            is_same = self._is_stored(origin, choice)
            touched = batches_changed if origin == BATCHES else choice and not set(changed).isdisjoint(choice.periods)
            if is_same and not (choice and touched):
                return False
            learnt = choice and self._learn(connection, origin, choice)
        was_complete = self.stored is not None and self.stored.complete
        is_news = was_complete and (not is_same or (origin == BATCHES and self._rows_differ(learnt)))
        self._store(origin, choice, learnt, announce=is_news and self.segment == ALL)
        return True

    def _may_depend_on(self, period: int) -> bool:
        stored, configured = self.stored, self.job.config.reference_periods or ()
        if stored is None or not stored.complete:
            return True
        return bool(stored.origin != BATCHES and period <= max([stored.periods[-1], *configured[-1:]]))

    def _choose(self, connection: sa.Connection) -> tuple[str, Choice | None]:
        """What the user gave holds for the whole monitor. A segment that it cannot serve learns its own."""
        found: list[tuple[str, Choice | None]] = []
        for origin, choice in self._candidates(connection):
            if self.segment == ALL or (choice and choice.complete):
                return origin, choice
            found.append((origin, choice))
        return next((candidate for candidate in found if candidate[1]), found[-1])

    def _candidates(self, connection: sa.Connection) -> Iterator[tuple[str, Choice | None]]:
        job, config = self.job, self.job.config

        def volumes(periods: range, reference: bool = False) -> list[Volume]:
            return volumes_of(rollups.outline(connection, job.name, self.segment, periods, reference), config)

        if self.era.start == baselines.FIRST_ERA:
            if given := volumes(rollups.EVER, reference=True):
                yield BATCHES, choose_reference(given, config, given=True)
            if periods := config.reference_periods:
                choice = choose_reference(volumes(periods), config, given=True)
                has_ended = config.calendar.start(periods.stop) <= job.now
                yield RANGE, choice and Choice(choice.periods, choice.complete and has_ended)
        yield AUTOMATIC, choose_reference(volumes(self.era), config, given=False)

    def _is_stored(self, origin: str, choice: Choice | None) -> bool:
        if self.stored is None or choice is None:
            return self.stored is None and choice is None
        return (self.stored.origin, Choice(tuple(self.stored.periods), self.stored.complete)) == (origin, choice)

    def _learn(self, connection: sa.Connection, origin: str, choice: Choice) -> Baseline:
        job = self.job
        periods = rollups.counters(connection, job.name, self.segment, choice.periods, job.config, origin == BATCHES)
        return Baseline.learn([counters for _, counters in periods], choice, job.config)

    def _rows_differ(self, learnt: Baseline | None) -> bool:
        old = self.baseline()
        return old is None or learnt is None or old.counters.to_bytes() != learnt.counters.to_bytes()

    def _store(self, origin: str, choice: Choice | None, learnt: Baseline | None, *, announce: bool) -> None:
        key = self.job.name, self.segment
        with self.job.write() as connection:
            baselines.remove(connection, *key, self.era.start)
            if choice and learnt:
                values = {"origin": origin, "periods": choice.periods, "complete": choice.complete}
                baselines.add(connection, *key, self.era.start, {**values, "packed": learnt.to_bytes()})
            rollups.mark_stale(connection, *key, self.era)
            if announce:
                monitors.update(connection, self.job.name, reference_changed=True)
            self.stored = baselines.of_segment(connection, *key).get(self.era.start)
