"""From counters to baselines and period summaries, with the part that each rule adds to them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from rocmonitor.alerts.baseline import Baseline, LabelBaseline, ScoreBaseline, watched_thresholds
from rocmonitor.alerts.reference import Reference
from rocmonitor.alerts.rules import PERIOD_RULES
from rocmonitor.alerts.summaries import SHARED, SHARED_FIELDS, Summaries, shared_summaries
from rocmonitor.config import MonitorConfig
from rocmonitor.stats import Counters, ScoreProfile

# A release that changes a rule's fields, or what it learns, needs a revision that marks the roll-ups stale.
SUMMARY = np.dtype([*SHARED_FIELDS, *(field for rule in PERIOD_RULES for field in rule.summary_fields)])


def learn_baseline(reference: Reference, periods: Sequence[Counters], config: MonitorConfig) -> Baseline:
    """Work out the statistics of a `reference` from the counters of each of its `periods`."""
    pooled = Counters.merge(periods)
    if not config.threshold_changes:
        return _learn(reference, periods, pooled, config)
    each = [_learn(reference, periods, pooled, config.as_in(span.start)) for span in config.threshold_spans]
    stored = [[one.config.threshold, one.labels.to_json() if one.labels else None, one.of_rules] for one in each]
    return replace(each[-1], config=config, by_threshold=stored)


def _learn(reference: Reference, periods: Sequence[Counters], pooled: Counters, config: MonitorConfig) -> Baseline:
    profile, roc = ScoreProfile(pooled, config.higher_is), pooled.roc(config.higher_is)
    thresholds = watched_thresholds(roc, config) if reference.complete else []
    whole = shared_summaries([pooled], profile, thresholds, config)
    each = shared_summaries(periods, profile, thresholds, config)
    labels = LabelBaseline.learn(roc, whole, each, reference.periods, thresholds, config) if thresholds else None
    shared = Baseline(reference, ScoreBaseline.learn(whole, each), labels, pooled.to_bytes(), config)
    learnt = {rule.name: rule.learn(shared, periods, each) for rule in PERIOD_RULES}
    return replace(shared, of_rules={name: statistics for name, statistics in learnt.items() if statistics})


def summarize(periods: Sequence[Counters], baseline: Baseline | None, config: MonitorConfig) -> list[bytes]:
    """The summary of each of some periods of one segment, as it is stored."""
    if not periods:
        return []
    thresholds = baseline.labels.thresholds if baseline and baseline.labels else config.pinned
    summaries = np.zeros(len(periods), SUMMARY)
    summaries[list(SHARED.names or ())] = shared_summaries(
        periods, baseline.profile if baseline else None, thresholds, config
    )
    for rule in PERIOD_RULES:
        for row, counters in enumerate(periods if rule.summary_fields else ()):
            for name, value in rule.summarize(counters, baseline, config).items():
                summaries[name][row] = value
    return [summary.tobytes() for summary in summaries]


def summarize_by_date(
    periods: Mapping[int, Counters], baseline: Baseline | None, config: MonitorConfig
) -> Iterator[tuple[int, bytes]]:
    """Yield each period's number and its summary, at the threshold that was in use then."""
    for span in config.threshold_spans:
        if numbers := [period for period in periods if period in span]:
            then = baseline.as_in(span.start) if baseline else None
            summaries = summarize([periods[period] for period in numbers], then, config.as_in(span.start))
            yield from zip(numbers, summaries, strict=True)


def unpack_summaries(stored: Iterable[bytes]) -> Summaries:
    """Read stored summaries. In one that an earlier release wrote, the rules' own fields are 0 until the next pass."""
    return np.frombuffer(
        b"".join(each if len(each) == SUMMARY.itemsize else _widened(each) for each in stored), SUMMARY
    )


def _widened(summary: bytes) -> bytes:
    """Keep the shared fields, and set those of the rules to 0."""
    return summary[: SHARED.itemsize].ljust(SUMMARY.itemsize, b"\0")
