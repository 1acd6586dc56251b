"""Holding a range of periods against its reference, to find what caused the difference."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache, cached_property
from math import ceil, sqrt

import numpy as np
import sqlalchemy as sa

from rocmonitor.alerts import signals
from rocmonitor.alerts.baseline import Baseline
from rocmonitor.alerts.causes.cause import CAUSE, Cause, Explanation, Question
from rocmonitor.alerts.causes.features import LIKELY_EFFECT, Fall, FeatureSearch
from rocmonitor.alerts.causes.segments import SegmentChanges
from rocmonitor.alerts.reference import BATCHES, learning_periods
from rocmonitor.alerts.summaries import RISKIEST, Series
from rocmonitor.alerts.wording import show_share
from rocmonitor.alerts.young import Auc
from rocmonitor.config import ALL, MonitorConfig
from rocmonitor.stats import Counters, Histogram
from rocmonitor.stats.features import Features
from rocmonitor.stats.means import rate_at
from rocmonitor.store import baselines, features, rollups, summaries
from rocmonitor.store.rollups import PeriodOutline
from rocmonitor.store.schema import Record
from rocmonitor.store.statements import in_groups

OF_A_FALL = ("auc_drop", "auc_floor")
EXPLAINED_RULES = (*OF_A_FALL, "flag_rate", "score_shift", "fpr_ceiling", "threshold_drift", "missing_scores")
FEWEST_CAPPED = 5
EFFECT_BESIDE_A_CAP = 0.5  # a cap explains the flags by itself, so only a plain break of a feature is told before it
MOST_STEPS = 100  # periods before a range that show what is usual; and a longer range is read in so many steps


@dataclass(frozen=True)
class CauseSearch:
    """Some `periods` of a monitor, and the reference of the last. Until there is one, its era's first periods serve."""

    connection: sa.Connection
    state: Record
    config: MonitorConfig
    periods: range
    now: datetime

    def explain(self, question: Question) -> Explanation:
        """Weigh every feature and segment."""
        if not (self.config.features or self.config.segments):
            return Explanation(self.periods, note=self._cap or "Set `features` or `segments` to be told the cause.")
        if not (self.features or self.counters):
            return Explanation(self.periods, note="There are no rows to compare with a reference before them.")
        fall = self._fall(question)
        causes = list(self._segment_causes(question)) if question.segment == ALL else []
        of_inputs = ""
        if self.features:
            least_effect = EFFECT_BESIDE_A_CAP if self._cap else LIKELY_EFFECT * sqrt(self._share_of(question.segment))
            changed = self.features.causes(question, least_effect, fall)
            if fall and not any(cause.is_likely for cause in changed):
                of_inputs = _as_before(question.segment, has_changes=bool(changed))
            causes += changed
        causes.sort(key=_rank)
        return Explanation(self.periods, causes, self._cap if question.segment == ALL else "", of_inputs)

    @cached_property
    def features(self) -> FeatureSearch | None:
        """The features of the reference and of the range. None if either has none."""
        connection, name = self.connection, self.state.monitor
        own = features.periods(connection, name, self.periods) if self.config.features else []
        if not own:
            return None
        earlier_periods, count = range(self._era.start, self.periods.start), learning_periods(self.config)
        earlier, (reference, is_of_batches) = features.periods(connection, name, earlier_periods), self._reference
        before = self._features_of(reference, is_of_batches)
        if not before:  # the reference was stored without them
            reference, is_of_batches = earlier[:count], False
            before = self._features_of(reference)
        if not before:
            return None
        steps = self._steps(own)
        after = Features.merge(map(Features.merge, in_groups([*steps.values()], 30)))
        after = replace(after, counts={key: of for key, of in after.counts.items() if key in self.config.features})
        before = features.with_stand_ins(connection, name, before, after, earlier_periods, count)
        since_reference = [period for period in earlier if is_of_batches or period > reference[-1]]
        recent = since_reference[-MOST_STEPS:]
        horizon = recent[0] if recent != since_reference else None
        return FeatureSearch(before, after, self.periods, cache(lambda: self._steps(recent) | steps), horizon)

    def auc_of(self, segment: str) -> Auc | None:
        """A segment's AUC as the rules take it, over those periods of the range that have all their labels."""
        found = summaries.series(self.connection, self.state.monitor, self.periods, segment)
        ranked, baseline = found.get(segment, Series.empty()).ranked, self.baseline(segment)
        signal = signals.auc(ranked, baseline.labels.spreads if baseline and baseline.labels else signals.USUAL_SPREADS)
        if not signals.has_enough_labels(signal.terms.sum(axis=0)):
            return None
        auc, (low, high) = float(rate_at(signal.over().value)), map(float, signals.interval(signal.over()))
        first, last = ranked.periods[[0, -1]].tolist()
        return Auc(auc, low, high, first, last, int(ranked.summaries["positives"].sum()))

    def baseline(self, segment: str) -> Baseline | None:
        """What a segment's periods are judged against."""
        return baselines.of_segment(self.connection, self.state.monitor, segment, self.config).get(self._era.start)

    def threshold_of(self, rows: Counters) -> float | None:
        """The threshold that the settings give for some rows of the range."""
        return rows.threshold if self.config.threshold_column else self.config.threshold_in(self.periods[-1])

    def _steps(self, periods: Sequence[int]) -> dict[int, Features]:
        """The features of each period, or of as many neighbours as leave few enough, by the first."""
        groups = in_groups(periods, ceil(len(periods) / MOST_STEPS) or 1)
        return {group[0]: Features.merge(self._features_of(group)) for group in groups}

    def _features_of(self, periods: Sequence[int], is_of_batches: bool = False) -> list[Features]:
        """Across versions the scores' level and spread say nothing, so only a break can then be a cause."""
        found = features.totals(self.connection, self.state.monitor, periods, is_of_batches)
        return [each if self.has_one_scale else each.standardised() for each in found]

    @cached_property
    def has_one_scale(self) -> bool:
        """Whether one version of the model scored all the rows of the reference and of the range."""
        sides = self.counters if self.config.version else None
        return len({version for side in sides or () for version in side[ALL].versions}) < 2

    def _fall(self, question: Question) -> Fall | None:
        """The fall in AUC that is asked about. A question with no rule is about one if the periods surely show it."""
        if question.rule and question.rule not in OF_A_FALL:
            return None
        baseline = self.baseline(question.segment)
        usual = question.figures.get("reference_auc", baseline.auc if baseline else None)
        if question.rule:
            return Fall(usual, question.figures.get("auc"))
        now = self.auc_of(ALL)
        return Fall(usual, now.auc) if usual and now and now.high < usual - self.config.alerts.min_drop else None

    def _aucs_of(self, segment: str) -> tuple[float | None, float | None]:
        """While labels are still coming a segment has its current AUC, and a second figure would only confuse."""
        baseline = self.baseline(segment)
        now = self.auc_of(segment) if all(row.is_complete for row in self.outline) else None
        return baseline.auc if baseline else None, now.auc if now else None

    def _share_of(self, segment: str) -> float:
        own = rollups.outline(self.connection, self.state.monitor, segment, self.periods)
        rows, all_rows = (sum(row.row_count for row in outline) for outline in (own, self.outline))
        return rows / all_rows if rows else 1.0

    @cached_property
    def _era(self) -> range:
        return baselines.era_of(self.state, self.periods[-1])

    @cached_property
    def _reference(self) -> tuple[Sequence[int], bool]:
        """Its periods, and whether they are those of reference batches."""
        baseline = self.baseline(ALL)
        if baseline and baseline.reference.origin == BATCHES:
            return baseline.reference.periods, True
        if baseline:
            return [period for period in baseline.reference.periods if period not in self.periods], False
        earlier = rollups.outline(self.connection, self.state.monitor, ALL, range(self._era.start, self.periods.start))
        return [row.period for row in earlier[: learning_periods(self.config)]], False

    @cached_property
    def outline(self) -> Sequence[PeriodOutline]:
        """The periods of the range that have rows."""
        return rollups.outline(self.connection, self.state.monitor, ALL, self.periods)

    @cached_property
    def counters(self) -> tuple[dict[str, Counters], dict[str, Counters]] | None:
        """The rows of the reference and of the range, by segment. None if either has no scores."""
        connection, name = self.connection, self.state.monitor
        places = self._reference, ([row.period for row in self.outline], False)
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

    def _segment_causes(self, question: Question) -> Iterable[Cause]:
        if not (self.config.segments and self.counters):
            return []
        config, current = self.config, self.config.calendar.period_of(self.now)
        threshold = self.threshold_of(self.counters[1][ALL])
        if threshold is None:
            share = 1 - RISKIEST[0] if config.higher_is == "positive" else RISKIEST[0]
            threshold = float(self.counters[0][ALL].scores.quantiles([share])[0])
        ages = np.array([max(current - 1 - row.period, 0) for row in self.outline if not row.settled], np.int64)
        is_biased = not all(row.is_fair for row in self.outline)
        threshold = threshold if self.has_one_scale else None
        changes = SegmentChanges(self.counters, threshold, ages, len(self.outline), is_biased, self._aucs_of, config)
        return changes.causes(of_ranking=question.rule in (None, *OF_A_FALL), of_flags=question.rule not in OF_A_FALL)

    @cached_property
    def _cap(self) -> str:
        """A sentence if the scores of the range, or of its last period, pile up at a limit that they used to pass."""
        if self.counters is None or not self.has_one_scale:
            return ""
        last = rollups.pooled(self.connection, self.state.monitor, ALL, [self.outline[-1].period], self.config)
        rising = self.config.higher_is == "positive"
        before, after = (side[ALL] for side in self.counters)
        usual, *recent = (each.scores if rising else each.scores.mirrored() for each in (before, after, last))
        for scores in [each for each in recent if each.weight]:
            top = scores.bins.high.max()
            edges = [top, np.nextafter(top, np.inf), np.inf]
            piled, _ = scores.weight_between(edges) / scores.weight
            at, above = usual.weight_between(edges) / usual.weight
            is_sure = min(piled - 2 * at, above) * scores.effective_count >= FEWEST_CAPPED
            if is_sure and piled > max(above / 3, 2 * _next_pile(scores, usual)):
                side = "above" if rising else "below"
                limit = f"{top if rising else -top:.4g}"
                return f"{CAUSE} the scores are capped. None is {side} {limit}, where {show_share(above)} were."
        return ""


def _next_pile(scores: Histogram, usual: Histogram) -> float:
    """The most that any other high score has gained. Where trees give many rows one score, the top one is no cap."""
    bins = scores.bins
    is_tie = (bins.low == bins.high) & (bins.low >= scores.quantiles([0.9])[0]) & (bins.high < bins.high.max())
    ties = bins.low[is_tie]
    before = usual.ranks.at_least(ties) - usual.ranks.at_least(np.nextafter(ties, np.inf))
    return float((bins.mass[is_tie] / scores.weight - before / usual.weight).max(initial=0))


def _as_before(segment: str, *, has_changes: bool) -> str:
    inputs = "The inputs" if segment == ALL else "The inputs of all rows"
    return f"{inputs} look as before" + (", but for changes that do not account for the fall." if has_changes else ".")


def _rank(cause: Cause) -> tuple[bool, bool, float, float, str]:
    """A break comes before a drift, as a season may move the scores further and still be harmless."""
    return not cause.is_likely, not cause.is_break, -cause.weight, -cause.figures.get("psi", 0), cause.name
