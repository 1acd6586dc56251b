"""How a monitor stands, and why. It is "healthy" only where the rules had what they need to look."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache, partial
from typing import Literal

import numpy as np
import sqlalchemy as sa

from rocmonitor.alerts.baseline import Baseline
from rocmonitor.alerts.habits import LabelHabits
from rocmonitor.alerts.memory import AlertMemory
from rocmonitor.alerts.messages import importance
from rocmonitor.alerts.power import detectable_drops
from rocmonitor.alerts.reference import AUTOMATIC, FIRST_ERA, learning_progress
from rocmonitor.alerts.rules.base import FEWEST_LABELS, Context, Present
from rocmonitor.alerts.rules.no_data import describe_overdue, overdue_flow
from rocmonitor.alerts.series import Lookbacks
from rocmonitor.alerts.summaries import label_counts
from rocmonitor.alerts.wording import show_labelled_range, show_span
from rocmonitor.config import ALL, MonitorConfig
from rocmonitor.queries.arrivals import Arrivals
from rocmonitor.store import baselines, incidents, label_ages, newest, summaries
from rocmonitor.store.schema import Record

State = Literal["learning", "healthy", "firing", "no_data"]


@dataclass(frozen=True)
class Verdict:
    """A monitor's state with the reason for it, and what its reference lets it detect."""

    state: State
    reason: str
    reference: str | None = None
    reference_auc: float | None = None
    read_recent: Callable[[], Context | None] | None = None
    young: Context | None = None  # the newest periods, where labels are late

    @property
    def detectable(self) -> dict[str, float | None]:
        """The fall in AUC that each horizon would show. Lists omit it, so it is read on demand, in the transaction."""
        return detectable_drops(self.read_recent() if self.read_recent else None, self.young)


def verdict(
    connection: sa.Connection, name: str, config: MonitorConfig, state: Record | None, now: datetime, *, is_firing: bool
) -> Verdict:
    """Judge the monitor whose row is `state`, as of its last pass. Only whether data is overdue depends on `now`."""
    if state is None:
        return Verdict("no_data", "No rows have been ingested.")
    era = baselines.eras(state)[-1]
    baseline = baselines.of_segment(connection, name, ALL, config).get(era.start)
    habits = LabelHabits.of(state.label_habits)
    read_recent = cache(partial(_recent, connection, name, config, era, baseline))
    young = _young(connection, name, config, era, baseline) if habits.has_ages else None
    found = (
        (_firing(connection, name) if is_firing else None)
        or _overdue(connection, name, config, state, now)
        or _by_young_periods(young)
        or _learning(connection, name, config, era, baseline)
        or _by_newest_period(read_recent(count=1), config)
        or _by_recent_periods(read_recent(), config)
    )
    if _looks_reversed(connection, name, baseline):
        other = "negative" if config.higher_is == "positive" else "positive"
        found = replace(found, reason=f'{found.reason} The AUC is under 0.5: should higher_is be "{other}"?')
    if (cutoff := habits.cutoff_in(era.stop - 1)) is not None:
        found = replace(found, reason=f"{found.reason} {show_labelled_range(cutoff, config).capitalize()}.")
    if baseline and baseline.labels:
        found = replace(found, reference=baseline.describe(), reference_auc=baseline.auc)
    return replace(found, read_recent=read_recent, young=young)


def _recent(
    connection: sa.Connection,
    name: str,
    config: MonitorConfig,
    era: range,
    baseline: Baseline | None,
    count: int | None = None,
) -> Context | None:
    """The whole monitor over `count` periods, or the longest lookback, up to the newest settled period, if any."""
    last = summaries.newest_with(connection, name, "settled", era)
    if last is None:
        return None
    periods = range(max(last + 1 - (count or Lookbacks.of(baseline, config).longest), era.start), last + 1)
    series = summaries.series(connection, name, periods, config, ALL).get(ALL)
    return Context(ALL, era, series, baseline, config) if series else None


def _young(
    connection: sa.Connection, name: str, config: MonitorConfig, era: range, baseline: Baseline | None
) -> Context | None:
    """The whole monitor over the longest lookback that ends at the newest ended period, with its age tables."""
    last = summaries.newest_with(connection, name, "ended", era)
    if last is None:
        return None
    periods = range(max(last + 1 - Lookbacks.of(baseline, config).reach, era.start), last + 1)
    series = summaries.series(connection, name, periods, config, ALL).get(ALL)
    young = label_ages.young_periods(connection, name, era, periods, config, ALL).get(ALL)
    return Context(ALL, era, series, baseline, config, young=young) if series else None


def _by_young_periods(context: Context | None) -> Verdict | None:
    """Healthy, if the newest period has not settled and enough labels have come to judge the periods by their age."""
    if context is None or context.young is None or context.series.settled[-1]:
        return None
    periods = context.series.periods
    recent = np.maximum(periods[:1], periods[-1:] - context.lookbacks.longest + 1)
    if np.isnan(context.young.fall(recent, periods[-1:]).size[0]):
        return None
    newest = context.config.calendar.show_periods(int(periods[-1]), int(periods[-1]))
    return Verdict("healthy", f"No rule fires. Up to {newest}, the labels so far are as in the reference at their age.")


def _firing(connection: sa.Connection, name: str) -> Verdict | None:
    firing = incidents.firing(connection, name)
    if not firing:
        return None
    reason, others = min(firing, key=importance).message, len(firing) - 1
    if others:
        reason += " 1 more incident is firing." if others == 1 else f" {others:,} more incidents are firing."
    return Verdict("firing", reason)


def _overdue(
    connection: sa.Connection, name: str, config: MonitorConfig, state: Record, now: datetime
) -> Verdict | None:
    stored = AlertMemory.model_validate(state.alert_memory)
    present = Present(now, config, Arrivals(connection, name, config, now).update(stored, state.judge_from))
    if present.memory.rows.newest is None:
        return Verdict("no_data", "No scored rows have been evaluated.")
    flow = overdue_flow(present)
    return Verdict("no_data", describe_overdue(flow, present)) if flow else None


def _learning(
    connection: sa.Connection, name: str, config: MonitorConfig, era: range, baseline: Baseline | None
) -> Verdict | None:
    if baseline and baseline.labels:
        if min(baseline.labels.positives, baseline.labels.negatives) >= FEWEST_LABELS:
            return None
        return Verdict("learning", f"The reference needs {FEWEST_LABELS} of each label. Add rows to it.")
    has_range = config.reference_periods is not None and era.start == FIRST_ERA.start
    was_given = baseline.reference.origin != AUTOMATIC if baseline else has_range
    if was_given:
        return Verdict("learning", "The reference needs both labels, in periods that have settled.")
    progress = learning_progress(summaries.counts(connection, name, ALL, era, config), config)
    watched = " The scores are already watched for a shift." if baseline else ""
    return Verdict("learning", f"Learning what is normal: {progress or 'ready at the next pass'}.{watched}")


def _by_newest_period(newest_alone: Context | None, config: MonitorConfig) -> Verdict | None:
    """Healthy, if one fully labelled period is enough to say so. That is usual, and spares reading those before it."""
    if newest_alone is None or newest_alone.series.summaries["unlabelled"].any():
        return None
    found = _by_recent_periods(newest_alone, config)
    return found if found.state == "healthy" else None


def _by_recent_periods(recent: Context | None, config: MonitorConfig) -> Verdict:
    """No rule fires and the reference is complete, which is healthy only if the newest periods could be judged."""
    if recent is None:
        return Verdict("no_data", f"No {config.calendar.word} has settled yet: it must end, and have its labels.")
    ranked, settled = recent.series.ranked, recent.series.periods[recent.series.settled]
    # These are the runs of settled periods with no AUC. Rare positives leave some, so the last must be unusually long.
    gaps = np.diff([-1, *settled.searchsorted(ranked.periods), len(settled)]) - 1
    if gaps[-1] > 2 * gaps[:-1].max(initial=0):
        span = show_span(int(settled[-gaps[-1]]), int(settled[-1]), config)
        reason = f"There is no AUC to judge {span}: a label is absent, or unusually many rows have none."
        return Verdict("no_data", reason)
    if min(counts.sum() for counts in label_counts(ranked.summaries)) < FEWEST_LABELS:
        return Verdict("no_data", f"Too few labels to judge: it takes {FEWEST_LABELS} of each.")
    return Verdict(
        "healthy", f"No rule fires. The newest AUC is of {config.calendar.show_period(int(ranked.periods[-1]))}."
    )


def _looks_reversed(connection: sa.Connection, name: str, baseline: Baseline | None) -> bool:
    """Whether the reference's AUC is clearly under 0.5 or, while there is none, the newest period's is."""
    if baseline and baseline.labels:
        auc = baseline.labels.auc
        return bool(auc.mean + 2 * np.sqrt(auc.sampling_variance) < 0.5)
    latest = newest.with_auc(connection, name)
    return latest is not None and (latest.auc_ci_high < 0.5 or (latest.auc == 0 and latest.positives > 1))
