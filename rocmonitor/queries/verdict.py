"""How a monitor stands, and why."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Literal

import numpy as np
import sqlalchemy as sa

from rocmonitor.alerts.baseline import Baseline, label_counts
from rocmonitor.alerts.messages import importance, show_period, show_span
from rocmonitor.alerts.power import HORIZONS, detectable_drops
from rocmonitor.alerts.reference import learning_progress, period_word
from rocmonitor.alerts.replay import looks_for
from rocmonitor.alerts.rules import FEWEST_LABELS, Normal, Series
from rocmonitor.config import ALL, MonitorConfig
from rocmonitor.evaluation import entries
from rocmonitor.evaluation.overdue import Watch
from rocmonitor.evaluation.references import AUTOMATIC, reference_phrase, volumes_of
from rocmonitor.store import baselines, history, incidents, rollups
from rocmonitor.store.schema import Record

State = Literal["learning", "healthy", "firing", "no_data"]


@dataclass(frozen=True)
class Verdict:
    state: State
    reason: str
    reference: str | None = None
    reference_auc: float | None = None
    detectable: dict[str, float | None] = field(default_factory=lambda: dict.fromkeys(HORIZONS))


def verdict(
    connection: sa.Connection, name: str, config: MonitorConfig, state: Record | None, now: datetime
) -> Verdict:
    if state is None:
        return Verdict("no_data", "No rows have been ingested.")
    era = baselines.eras(state)[-1]
    row = baselines.of_segment(connection, name, ALL).get(era.start)
    normal = entries.normal_from(row, era, config) if row else None
    recent = _recent(connection, name, config, era, normal)
    trouble = _trouble(connection, name, config, state, now)
    found = Verdict(*(trouble or _standing(connection, name, config, era, row, recent)))
    if _looks_reversed(connection, name, normal):
        other = "negative" if config.higher_is == "positive" else "positive"
        found = replace(found, reason=f'{found.reason} The AUC is under 0.5: should higher_is be "{other}"?')
    if row and normal and normal.baseline.labels:
        found = replace(found, reference=reference_phrase(row, config), reference_auc=normal.baseline.labels.pooled_auc)
        return replace(found, detectable=detectable_drops(recent, normal, config)) if recent else found
    return found


def _recent(
    connection: sa.Connection, name: str, config: MonitorConfig, era: range, normal: Normal | None
) -> Series | None:
    """The longest look that ends at the newest settled period."""
    newest = incidents.newest_with(connection, name, ALL, "settled", era)
    if newest is None:
        return None
    periods = range(max(newest + 1 - looks_for(normal, config).longest, era.start), newest + 1)
    return entries.series_from(incidents.evidence(connection, name, periods, ALL), config).get(ALL)


def _trouble(
    connection: sa.Connection, name: str, config: MonitorConfig, state: Record, now: datetime
) -> tuple[State, str] | None:
    firing = sorted(map(entries.entry_of, incidents.firing(connection, name)), key=importance)
    if firing:
        more = f" And {len(firing) - 1:,} more." if firing[1:] else ""
        return "firing", firing[0].message + more
    watch = Watch(connection, name, config, now)
    rows, labels = watch.flows(state.alert_memory, state.judge_from)
    if rows.newest is None:
        return "no_data", "No scored rows have been evaluated."
    overdue = watch.trouble(rows, labels)
    return ("no_data", overdue.text) if overdue else None


def _standing(
    connection: sa.Connection, name: str, config: MonitorConfig, era: range, row: Record | None, recent: Series | None
) -> tuple[State, str]:
    norms = Baseline.from_bytes(row.packed, config).labels if row else None
    if row is None or norms is None:
        return "learning", _learning(connection, name, config, era, row)
    if min(norms.positives, norms.negatives) < FEWEST_LABELS:
        return "learning", f"The reference needs {FEWEST_LABELS} of each label. Add rows to it."
    if recent is None:
        return "no_data", f"No {period_word(config)} has settled yet: it must end, and have its labels."
    ranked, settled = recent.ranked, recent.periods[recent.settled]
    # Rare positives leave gaps, so it takes a longer one than usual to count.
    gaps = np.diff([-1, *settled.searchsorted(ranked.periods), len(settled)]) - 1
    if gaps[-1] > 2 * gaps[:-1].max(initial=0):
        span = show_span(int(settled[-gaps[-1]]), int(settled[-1]), config)
        return "no_data", f"There is no AUC to judge {span}: a label is absent, or unusually many rows have none."
    if min(counts.sum() for counts in label_counts(ranked.evidence)) < FEWEST_LABELS:
        return "no_data", f"Too few labels to judge: it takes {FEWEST_LABELS} of each."
    return "healthy", f"No rule fires. The newest AUC is of {show_period(int(ranked.periods[-1]), config)}."


def _learning(connection: sa.Connection, name: str, config: MonitorConfig, era: range, row: Record | None) -> str:
    has_range = config.reference_periods is not None and era.start == baselines.FIRST_ERA
    if row.origin != AUTOMATIC if row else has_range:
        return "The reference needs both labels, in periods that have settled."
    volumes = volumes_of(rollups.outline(connection, name, ALL, era), config)
    watched = " The scores are already watched for a shift." if row else ""
    return f"Learning what is normal: {learning_progress(volumes, config) or 'ready at the next pass'}.{watched}"


def _looks_reversed(connection: sa.Connection, name: str, normal: Normal | None) -> bool:
    """Clearly under 0.5; or, while there is no reference, with every pair in the wrong order."""
    if normal and (norms := normal.baseline.labels):
        return bool(norms.auc.mean + 2 * np.sqrt(norms.auc.noise) < 0.5)
    latest = history.latest_auc(connection, name, ALL)
    return latest is not None and (latest.auc_ci_high < 0.5 or (latest.auc == 0 and latest.positives > 1))
