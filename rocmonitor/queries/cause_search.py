"""Holding a range of periods against its reference, to find what caused the difference."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property

import numpy as np
import sqlalchemy as sa

from rocmonitor.alerts.causes.cause import CAUSE, Cause, Explanation
from rocmonitor.alerts.causes.features import LIKELY_EFFECT, feature_causes
from rocmonitor.alerts.causes.segments import SegmentChanges
from rocmonitor.alerts.reference import BATCHES, learning_periods
from rocmonitor.alerts.summaries import RISKIEST
from rocmonitor.alerts.wording import show_share
from rocmonitor.config import ALL, MonitorConfig
from rocmonitor.stats import Counters
from rocmonitor.stats.features import Features
from rocmonitor.store import baselines, features, rollups
from rocmonitor.store.rollups import PeriodOutline
from rocmonitor.store.schema import Record
from rocmonitor.store.statements import in_groups

EXPLAINED_RULES = (
    "flag_rate",
    "score_shift",
    "auc_drop",
    "auc_floor",
    "fpr_ceiling",
    "threshold_drift",
    "missing_scores",
)
FEWEST_CAPPED = 5
EFFECT_BESIDE_A_CAP = 0.5  # a cap explains the flags by itself, so only a plain break of a feature is told before it


@dataclass(frozen=True)
class CauseSearch:
    """Some `periods` of a monitor, and the reference of the last. Until there is one, its era's first periods serve."""

    connection: sa.Connection
    state: Record
    config: MonitorConfig
    periods: range
    now: datetime

    def explain(self) -> Explanation:
        """Weigh every feature and segment."""
        if not (self.config.features or self.config.segments):
            return Explanation(self.periods, note=self._cap or "Set `features` or `segments` to be told the cause.")
        if not (self.features or self._counters):
            return Explanation(self.periods, note="There are no rows to compare with a reference before them.")
        causes = list(self._segment_causes())
        if self.features:
            least_effect = EFFECT_BESIDE_A_CAP if self._cap else LIKELY_EFFECT
            causes += feature_causes(*self.features, len(self.periods), least_effect)
        causes.sort(key=lambda cause: (not cause.is_likely, -cause.weight, -cause.figures.get("psi", 0), cause.name))
        return Explanation(self.periods, causes, self._cap)

    @cached_property
    def features(self) -> tuple[list[Features], Features] | None:
        """The features of each period of the reference, and of the whole range. None if either has none."""
        connection, name = self.connection, self.state.monitor
        own = features.periods(connection, name, self.periods) if self.config.features else []
        if not own:
            return None
        before = list(features.totals(connection, name, *self._reference))
        if not before:  # the reference was stored without them
            earlier = features.periods(connection, name, range(self._era.start, self.periods.start))
            before = list(features.totals(connection, name, earlier[: learning_periods(self.config)]))
        after = Features.merge(Features.merge(features.totals(connection, name, group)) for group in in_groups(own, 30))
        wanted = {name: counts for name, counts in after.counts.items() if name in self.config.features}
        if not before:
            return None
        after, earlier_periods = replace(after, counts=wanted), range(self._era.start, self.periods.start)
        count = learning_periods(self.config)
        return features.with_stand_ins(connection, name, before, after, earlier_periods, count), after

    @cached_property
    def _era(self) -> range:
        return baselines.era_of(self.state, self.periods[-1])

    @cached_property
    def _reference(self) -> tuple[Sequence[int], bool]:
        """Its periods, and whether they are those of reference batches."""
        baseline = baselines.of_segment(self.connection, self.state.monitor, ALL, self.config).get(self._era.start)
        if baseline and baseline.reference.origin == BATCHES:
            return baseline.reference.periods, True
        if baseline:
            return [period for period in baseline.reference.periods if period not in self.periods], False
        earlier = rollups.outline(self.connection, self.state.monitor, ALL, range(self._era.start, self.periods.start))
        return [row.period for row in earlier[: learning_periods(self.config)]], False

    @cached_property
    def _outline(self) -> Sequence[PeriodOutline]:
        return rollups.outline(self.connection, self.state.monitor, ALL, self.periods)

    @cached_property
    def _counters(self) -> tuple[dict[str, Counters], dict[str, Counters]] | None:
        connection, name = self.connection, self.state.monitor
        places = self._reference, ([row.period for row in self._outline], False)
        if not all(periods for periods, _ in places):
            return None
        wanted = {ALL}.union(
            *(rollups.largest_segments(connection, name, *place) for place in places if self.config.segments)
        )
        before, after = (
            rollups.pooled_by_segment(connection, name, sorted(wanted), periods, self.config, is_reference)
            for periods, is_reference in places
        )
        sides = before, after
        return sides if all(ALL in side and side[ALL].scores.weight for side in sides) else None

    def _segment_causes(self) -> Iterable[Cause]:
        if not (self.config.segments and self._counters):
            return []
        config, current = self.config, self.config.calendar.period_of(self.now)
        threshold = config.threshold_in(self._outline[-1].period)
        if threshold is None:
            share = 1 - RISKIEST[0] if config.higher_is == "positive" else RISKIEST[0]
            threshold = float(self._counters[0][ALL].scores.quantiles([share])[0])
        ages = np.array([max(current - 1 - row.period, 0) for row in self._outline if not row.settled], np.int64)
        is_biased = not all(row.is_fair for row in self._outline)
        return SegmentChanges(self._counters, threshold, ages, len(self._outline), is_biased, config).causes()

    @cached_property
    def _cap(self) -> str:
        """A sentence if the scores of the range, or of its last period, pile up at a limit that they used to pass."""
        if self._counters is None:
            return ""
        last = rollups.pooled(self.connection, self.state.monitor, ALL, [self._outline[-1].period], self.config)
        rising = self.config.higher_is == "positive"
        before, after = (side[ALL] for side in self._counters)
        usual, *recent = (each.scores if rising else each.scores.mirrored() for each in (before, after, last))
        for scores in [each for each in recent if each.weight]:
            top = scores.bins.high.max()
            edges = [top, np.nextafter(top, np.inf), np.inf]
            piled, _ = scores.weight_between(edges) / scores.weight
            at, above = usual.weight_between(edges) / usual.weight
            if min(piled - 2 * at, above) * scores.effective_count >= FEWEST_CAPPED and piled > above / 3:
                side = "above" if rising else "below"
                limit = f"{top if rising else -top:.4g}"
                return f"{CAUSE} the scores are capped. None is {side} {limit}, where {show_share(above)} were."
        return ""
