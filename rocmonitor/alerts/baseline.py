"""The baseline: what is kept of a reference, against which later periods are judged."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from rocmonitor.alerts import signals
from rocmonitor.alerts.account import Account
from rocmonitor.alerts.reference import AUTOMATIC, BATCHES, FIRST_ERA, LABELS_NEEDED, Reference, learning_periods
from rocmonitor.alerts.summaries import GRID, RISKIEST, SUMMARY, Series, Watched, has_auc, summarize
from rocmonitor.alerts.wording import label_words
from rocmonitor.config import MonitorConfig
from rocmonitor.stats import Counters, Histogram, Roc, ScoreProfile
from rocmonitor.stats.arrays import sign_of
from rocmonitor.stats.means import rate_at


class LabelBaseline(NamedTuple):
    """The part of a baseline that needs both labels. It is stored as JSON, under these names."""

    auc: float  # a mean of its periods' AUCs, as the rules take it
    pooled_auc: float
    positives: int
    negatives: int
    spreads: Sequence[float]  # the variance of each label's placements, over AUC × (1 − AUC)
    best_threshold: float
    grid: Sequence[float]  # rising scores that span both labels', however rare one is


@dataclass(frozen=True)
class Baseline:
    """A reference's statistics. Its histograms and summaries are unpacked on demand."""

    reference: Reference
    config: MonitorConfig
    labels: LabelBaseline | None  # None until the reference is complete
    tails: Sequence[float]  # the scores past which its riskiest rows lie
    scores_judged_from: int  # the rules that need no labels do not wait for a reference that grows to hold them
    packed_summaries: bytes  # of its periods, once for each of the `threshold_spans`
    packed_counters: bytes

    @staticmethod
    def learn(reference: Reference, accounts: Sequence[Account], config: MonitorConfig) -> "Baseline":
        """Work out a baseline from the account of each of the `reference`'s periods."""
        every = Counters.merge(each.compared for each in accounts).with_barred_as_unlabelled()
        pooled = max(every.versions.values(), key=lambda own: (_has_both_labels(own), own.row_count))
        opening = accounts[: learning_periods(config)] if reference.origin == AUTOMATIC else accounts
        scores = pooled.scores
        if len(opening) < len(accounts):
            scores = Histogram.merge(each.stored.of_version(pooled.version).scores for each in opening)
        judged_from = reference.first_judged if reference.origin == BATCHES else opening[-1].period + 1
        labels = _of_labels(pooled.roc(config.higher_is)) if reference.complete else None
        if labels:
            labels = labels._replace(positives=every.positives.count, negatives=every.negatives.count)
        baseline = Baseline(reference, config, labels, _tails(scores, config), judged_from, b"", pooled.to_bytes())
        summaries = [summarize(accounts, baseline.watched_in(span.start)) for span in config.threshold_spans]
        baseline = replace(baseline, packed_summaries=b"".join(each.tobytes() for each in summaries))
        series = baseline.series_in(FIRST_ERA.start)
        if labels and len(ranked := series[has_auc(series.summaries)]):  # else each label came in a batch of its own
            labels = labels._replace(auc=float(rate_at(signals.auc(ranked, labels.spreads).over().value)))
        elif labels:
            whole = replace(accounts[0], stored=Counters.merge(each.compared for each in accounts))
            return replace(Baseline.learn(reference, [whole], config), scores_judged_from=judged_from)
        return replace(baseline, labels=labels)

    @staticmethod
    def from_bytes(data: bytes, reference: Reference, config: MonitorConfig) -> "Baseline":
        """Read what `to_bytes` gave for this `reference`."""
        line, _, packed = data.partition(b"\n")
        header = json.loads(line)
        labels, size = LabelBaseline(**header["labels"]) if header["labels"] else None, header["summary_bytes"]
        return Baseline(
            reference, config, labels, header["tails"], header["scores_judged_from"], packed[:size], packed[size:]
        )

    def to_bytes(self) -> bytes:
        """A line of JSON with the statistics, the summaries, and then the reference's pooled counters."""
        header: dict[str, Any] = {
            "labels": self.labels._asdict() if self.labels else None,
            "tails": self.tails,
            "scores_judged_from": self.scores_judged_from,
            "summary_bytes": len(self.packed_summaries),
        }
        return json.dumps(header).encode() + b"\n" + self.packed_summaries + self.packed_counters

    def threshold_in(self, period: int) -> float | None:
        """The threshold in use in a period: the configured one, or else the reference's best."""
        configured = self.counters.threshold if self.config.threshold_column else self.config.threshold_in(period)
        return self.labels.best_threshold if configured is None and self.labels else configured

    def watched_in(self, period: int) -> Watched:
        """The scores at which a period is summarised."""
        configured, in_use = self.config.threshold_in(period), self.threshold_in(period)
        thresholds = [] if in_use is None else [in_use, *(self.labels.grid if self.labels else ())]
        return Watched(self.profile, self.tails if configured is None else [configured], thresholds)

    def series_in(self, period: int) -> Series:
        """The reference's periods, read at the threshold that is in use in this one.

        Reference batches stand outside the history, so they are numbered as if they came before all of it.
        """
        spans = self.config.threshold_spans
        by_span = np.frombuffer(self.packed_summaries, SUMMARY).reshape(len(spans), -1)
        summaries = by_span[next(at for at, span in enumerate(spans) if period in span)]
        periods = np.array(self.reference.periods[: len(summaries)], np.int64)
        if self.reference.origin == BATCHES:
            periods = FIRST_ERA.start - len(periods) + np.arange(len(periods))
        return Series(periods, np.full(len(periods), self.labels is not None), summaries)

    @cached_property
    def counters(self) -> Counters:
        """The reference's rows, pooled: those of its version with most rows. All but the AUC is of that scale."""
        return Counters.from_bytes(self.packed_counters)

    @cached_property
    def roc(self) -> Roc | None:
        """The reference's curve, once it is complete."""
        return self.counters.roc(self.config.higher_is) if self.labels else None

    @cached_property
    def profile(self) -> ScoreProfile:
        """What the reference says about scores alone."""
        return ScoreProfile(self.counters, self.config.higher_is)

    def has_scale_of(self, counters: Counters) -> bool:
        """Whether the scores of these rows' main version can be held against the reference's."""
        return counters.version == self.counters.version

    @property
    def auc(self) -> float | None:
        """The AUC that people are shown."""
        return self.labels.auc if self.labels else None

    def describe(self) -> str:
        """The reference in a phrase, such as "2026-01-05 to 2026-02-03, AUC 0.850, 3,000 positives"."""
        periods, calendar = self.reference.periods, self.config.calendar
        rows = "the reference batches"
        if self.reference.origin != BATCHES:
            rows = calendar.show_periods(periods[0], periods[-1])
        if self.labels is None:
            return f"{rows}, scores only"
        return f"{rows}, AUC {self.auc:.3f}, {self.labels.positives:,} {label_words(self.config).positive}s"


def summaries_of(accounts: Sequence[Account], baseline: Baseline | None, config: MonitorConfig) -> dict[int, bytes]:
    """The summary of each period as it is stored, at the threshold that was in use then."""
    found: dict[int, bytes] = {}
    for span in config.threshold_spans:
        if chosen := [each for each in accounts if each.period in span]:
            watched = (
                baseline.watched_in(span.start) if baseline else Watched(None, (), config.as_in(span.start).pinned)
            )
            found |= {each.period: row.tobytes() for each, row in zip(chosen, summarize(chosen, watched), strict=True)}
    return found


def _has_both_labels(counters: Counters) -> bool:
    return bool(counters.positives.weight and counters.negatives.weight)


def _of_labels(roc: Roc) -> LabelBaseline | None:
    best = roc.best()
    if best is None or roc.auc is None:
        return None
    grid = np.sort(np.concatenate([roc.positive_scores.quantiles(GRID), roc.negative_scores.quantiles(GRID)]))[1::2]
    grid[np.abs(grid - best.threshold).argmin()] = best.threshold
    counts = roc.positives, roc.negatives
    return LabelBaseline(roc.auc, roc.auc, *counts, _spreads(roc, roc.auc), best.threshold, np.sort(grid).tolist())


def _spreads(roc: Roc, auc: float) -> Sequence[float]:
    """A reference with few labels cannot tell its own spreads, so the usual ones count as a reference's worth."""
    if roc.placement_variances is None or not auc * (1 - auc):
        return signals.USUAL_SPREADS
    seen = np.array(roc.placement_variances) / (auc * (1 - auc))
    counts = np.array([roc.effective_positives, roc.effective_negatives])
    return list((seen * counts + np.array(signals.USUAL_SPREADS) * LABELS_NEEDED) / (counts + LABELS_NEEDED))


def _tails(scores: Histogram, config: MonitorConfig) -> list[float]:
    """Each lies halfway to the score below, so that a grade whose score moves by a hair stays on its side."""
    if not scores.weight:
        return []
    sign = sign_of(config.higher_is)
    rising = scores if sign > 0 else scores.mirrored()
    lowest, marks = rising.bins.low, rising.quantiles(1 - RISKIEST)
    below = lowest[np.maximum(lowest.searchsorted(marks) - 1, 0)]
    return list((sign * (marks / 2 + below / 2)).tolist())
