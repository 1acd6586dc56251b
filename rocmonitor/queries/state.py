"""A monitor's state and the reason for it, as of its last pass. Only whether data is overdue depends on the present."""

from collections.abc import Sequence

import numpy as np

from rocmonitor.alerts.baseline import Baseline
from rocmonitor.alerts.contrast import MONTH, periods_a_day
from rocmonitor.alerts.messages import importance
from rocmonitor.alerts.outlook import Outlook
from rocmonitor.alerts.reference import (
    AUTOMATIC,
    BATCHES,
    FEWEST_LABELS,
    FIRST_ERA,
    PeriodCounts,
    has_usual_labels,
    learning_periods,
    learning_progress,
)
from rocmonitor.alerts.wording import show_labelled_range, show_span
from rocmonitor.config import ALL, MonitorConfig
from rocmonitor.queries.arrivals import Arrivals
from rocmonitor.queries.snapshot import Snapshot
from rocmonitor.store import baselines, incidents, newest, outages, rollups, summaries

State = tuple[str, str]  # its word, and the reason


def read_baseline(snapshot: Snapshot) -> Baseline | None:
    """Read the whole monitor's baseline in its newest era."""
    if snapshot.state is None:
        return None
    by_era = baselines.of_segment(snapshot.connection, snapshot.name, ALL, snapshot.config)
    return by_era.get(baselines.eras(snapshot.state)[-1].start)


def read_state(snapshot: Snapshot, baseline: Baseline | None, *, may_fire: bool = True) -> State:
    """Judge a monitor by its newest era's `baseline`. `may_fire` is false if it is known that no alert fires."""
    if snapshot.state is None:
        return "no_data", "No rows have been ingested."
    config, era = snapshot.config, baselines.eras(snapshot.state)[-1]
    firing = _firing(snapshot) if may_fire else None
    if outage := outages.find(snapshot.connection.engine.url, snapshot.name, snapshot.state):
        return ("firing", f"{firing[1]} {outage.reason}") if firing else ("no_data", outage.reason)
    state, reason = (
        firing
        or _overdue(snapshot)
        or _by_outlook(Outlook.of(snapshot.state.outlook), config)
        or _learning(snapshot, era, baseline)
        or _by_recent_periods(snapshot, era, baseline)
    )
    if _looks_reversed(snapshot, baseline):
        other = "negative" if config.higher_is == "positive" else "positive"
        reason = _before_step(reason, f'The AUC is under 0.5: should higher_is be "{other}"?')
    if (cutoff := _guessed_cutoff(snapshot, era)) is not None:
        reason = _before_step(reason, f"{show_labelled_range(cutoff, config).capitalize()}.")
    return state, reason


def _before_step(reason: str, sentence: str) -> str:
    found, separator, step = reason.partition(" Next: ")
    return f"{found} {sentence}{separator}{step}"


def _firing(snapshot: Snapshot) -> State | None:
    firing = sorted(incidents.firing(snapshot.connection, snapshot.name), key=importance)
    alerts = [record for record in firing if record.level == "alert"]
    if not alerts:
        return None
    first, others = alerts[0], alerts[1:]
    # That no data comes is no detail of another trouble: it means that the figures of that one are out of date.
    stopped = [record.message for record in others if record.rule in ("no_data", "source_error")]
    reason = first.message
    if more := len(others) - len(stopped):
        reason = _before_step(reason, "1 more alert is firing." if more == 1 else f"{more:,} more alerts are firing.")
    if not any(record.rule == "no_data" for record in alerts) and (overdue := _overdue(snapshot)):
        reason = _before_step(reason, overdue[1].partition(" Next: ")[0])
    return "firing", " ".join([reason, *stopped])


def _overdue(snapshot: Snapshot) -> State | None:
    if summaries.newest_with(snapshot.connection, snapshot.name, "rows") is None:
        return "no_data", "No scored rows have been evaluated."
    overdue = Arrivals(snapshot.connection, snapshot.name, snapshot.config, snapshot.now).overdue()
    return ("no_data", overdue.text) if overdue else None


def _by_outlook(outlook: Outlook, config: MonitorConfig) -> State | None:
    """Healthy, if the newest periods could be judged by their age, or against the normal before the last `accept`."""
    normal = "before the last `accept`" if outlook.is_guarded else "in the reference"
    if outlook.judged_by_age is not None:
        last = config.calendar.show_periods(outlook.judged_by_age, outlook.judged_by_age)
        return "healthy", f"No rule fires. Up to {last}, the labels so far are as {normal} at their age."
    if outlook.is_guarded:
        return (
            "learning",
            f"Learning the new normal. Until then the AUC is held against that {normal}, and no rule fires.",
        )
    return None


def _learning(snapshot: Snapshot, era: range, baseline: Baseline | None) -> State | None:
    connection, name, config = snapshot.connection, snapshot.name, snapshot.config
    if baseline and baseline.labels:
        if min(baseline.labels.positives, baseline.labels.negatives) >= FEWEST_LABELS:
            return None
        return "learning", f"The reference needs {FEWEST_LABELS} of each label. Add rows to it."
    counts = summaries.counts(connection, name, ALL, era, config)
    watched = " The scores are already watched for a shift." if baseline else ""
    if len(counts) >= learning_periods(config) and counts[0].is_complete and not any(each.positives for each in counts):
        start = config.calendar.show_period(counts[0].period)
        reason = f"No positive label has come since {start}, so there is no telling how well the model ranks."
        return "no_data", f"{reason}{watched} Next: add labels, or set `labels.wait` if they take longer."
    has_range = config.reference_periods is not None and era.start == FIRST_ERA.start
    if baseline.reference.origin != AUTOMATIC if baseline else has_range:
        return "learning", "The reference needs both labels, in periods that have settled."
    return "learning", f"Learning what is normal: {learning_progress(counts, config)}.{watched}"


def _by_recent_periods(snapshot: Snapshot, era: range, baseline: Baseline | None) -> State:
    """No rule fires and the reference is complete, which is healthy only if the newest periods could be judged."""
    connection, name, config = snapshot.connection, snapshot.name, snapshot.config
    assert baseline
    last, word = summaries.newest_with(connection, name, "complete", era), config.calendar.word
    if last is None and era.start != FIRST_ERA.start:
        start = config.calendar.show_period(era.start)
        return "learning", f"There is a new reference from {start}. It judges each {word} that ends and has its labels."
    if last is None:
        return "no_data", f"No {word} has settled yet: it must end, and have its labels."
    periods = baseline.reference.periods
    span = 4 * MONTH if baseline.reference.origin == BATCHES else periods[-1] - periods[0] + 1
    for length in (1, max(MONTH * periods_a_day(config.calendar), span)):  # one period is usually enough
        counts = summaries.counts(connection, name, ALL, range(max(last + 1 - length, era.start), last + 1), config)
        state = _by_counts([each for each in counts if each.is_complete], config)
        if state[0] == "healthy" and not counts[-1].unlabelled:
            break
    return state


def _by_counts(counts: Sequence[PeriodCounts], config: MonitorConfig) -> State:
    positives, negatives, rows = np.array([(each.positives, each.negatives, max(each.rows, 1)) for each in counts]).T
    labelled = positives + negatives
    usual_share = labelled.sum() / max(rows[labelled > 0].sum(), 1)
    ranked = np.flatnonzero((np.minimum(positives, negatives) > 0) & has_usual_labels(labelled, rows, usual_share))
    # These are the runs of periods with no AUC. Rare positives leave some, so the last must be unusually long.
    gaps = np.diff([-1, *ranked, len(counts)]) - 1
    if gaps[-1] > 2 * gaps[:-1].max(initial=0):
        span = show_span(counts[-gaps[-1]].period, counts[-1].period, config)
        return "no_data", f"There is no AUC to judge {span}: a label is absent, or unusually many rows have none."
    if min(positives[ranked].sum(), negatives[ranked].sum()) < FEWEST_LABELS:
        return "no_data", f"Too few labels to judge: it takes {FEWEST_LABELS} of each."
    return "healthy", f"No rule fires. The newest AUC is of {config.calendar.show_period(counts[ranked[-1]].period)}."


def _guessed_cutoff(snapshot: Snapshot, era: range) -> float | None:
    connection, name, habits = snapshot.connection, snapshot.name, snapshot.habits
    if habits.cutoff_in(era.stop - 1).score is None and not (habits.cutoffs and snapshot.config.version):
        return None
    last = summaries.newest_with(connection, name, "complete") or summaries.newest_with(connection, name, "rows")
    accounts = rollups.accounts(connection, name, ALL, [] if last is None else [last], snapshot.config, habits)
    return next((each.guessed_cutoff for each in accounts), None)


def _looks_reversed(snapshot: Snapshot, baseline: Baseline | None) -> bool:
    """Whether the reference's AUC is clearly under 0.5 or, while there is none, the newest period's is."""
    if baseline and baseline.labels:
        labels = baseline.labels
        return bool(labels.auc + 2 * np.sqrt((1 / labels.positives + 1 / labels.negatives) / 12) < 0.5)
    latest = newest.with_auc(snapshot.connection, snapshot.name)
    return latest is not None and (latest.auc_ci_high < 0.5 or (latest.auc == 0 and latest.positives > 1))
