"""The baseline: the statistics of a reference, against which later periods are judged."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from rocmonitor.alerts.means import RateBaseline, variance_between
from rocmonitor.alerts.reference import BATCHES, Reference
from rocmonitor.alerts.summaries import (
    GRID,
    USUAL_SPREAD,
    Summaries,
    auc_variances,
    gains_over_first,
    has_auc,
    label_counts,
    psi_beyond_noise,
)
from rocmonitor.alerts.wording import label_words
from rocmonitor.config import MonitorConfig
from rocmonitor.stats import Counters, Roc, ScoreProfile

USUAL_SPREAD_ROWS = 100  # a reference with few labels cannot tell its own spread, so the usual one counts as so many


@dataclass(frozen=True)
class ScoreBaseline:
    """The part of a baseline that needs no labels."""

    shares: list[float]
    rows: float
    usual_psi: float  # what the reference's own periods reach

    @staticmethod
    def learn(whole: Summaries, each: Summaries) -> "ScoreBaseline":
        """Learn from the summary of the `whole` reference and those of `each` of its periods."""
        shares, rows = whole["shares"][0].astype(float), float(whole["effective_rows"][0]) or 1.0
        counts = np.maximum(each["effective_rows"].astype(float), 1)
        psi, error = psi_beyond_noise(each["shares"].astype(float), counts, shares, rows)
        surely_reached = np.maximum(np.sqrt(psi) - 2 * error, 0) ** 2
        return ScoreBaseline(shares.tolist(), rows, float(np.quantile(surely_reached, 0.95)))


@dataclass(frozen=True)
class LabelBaseline:
    """The part of a baseline that needs both labels."""

    auc: RateBaseline
    fpr: RateBaseline
    pooled_auc: float
    positives: int
    negatives: int
    spreads: tuple[float, float]  # the variance of each label's placements, over AUC × (1 − AUC)
    best_threshold: float
    thresholds: list[float]  # the one in use, then a grid over the scores
    gains: list[float]  # TPR − FPR at each, less that at the first
    gain_variances: list[float]
    gains_between_periods: list[float]

    @staticmethod
    def learn(
        roc: Roc,
        whole: Summaries,
        each: Summaries,
        periods: Sequence[int],
        thresholds: list[float],
        config: MonitorConfig,
    ) -> "LabelBaseline":
        """Learn from the reference's `roc` and summary as a `whole`, and the summaries of `each` of its `periods`."""
        ranked = has_auc(each)
        if ranked.any():
            each, numbers = each[ranked], np.array(periods)[ranked]
        else:  # each label came in a batch of its own
            each, numbers = whole, np.zeros(1, int)
        spreads = _spreads(roc)
        positives, negatives = label_counts(each)
        tpr, fpr = whole["tpr"].astype(float), whole["fpr"].astype(float)
        gains, variances = gains_over_first(tpr, fpr, *label_counts(whole))
        each_gain, _ = gains_over_first(each["tpr"].astype(float), each["fpr"].astype(float), positives, negatives)
        _, each_variance = gains_over_first(whole["tpr"], whole["fpr"], positives, negatives)
        by_threshold = zip(each_gain.T, each_variance.T + 1e-12, strict=True)
        return LabelBaseline(
            auc=RateBaseline.learn(numbers, each["auc"].astype(float), auc_variances(each, spreads), config.calendar),
            fpr=RateBaseline.learn(numbers, each["fpr"][:, 0].astype(float), 0.25 / negatives, config.calendar),
            pooled_auc=roc.auc or 0.0,
            positives=roc.positives,
            negatives=roc.negatives,
            spreads=spreads,
            best_threshold=float(whole["best_threshold"][0]),
            thresholds=thresholds,
            gains=gains[0].tolist(),
            gain_variances=variances[0].tolist(),
            gains_between_periods=[variance_between(*column) for column in by_threshold],
        )

    @staticmethod
    def from_json(stored: dict[str, Any]) -> "LabelBaseline":
        """Read what `to_json` gave."""
        values: dict[str, Any] = stored | {name: RateBaseline(*stored[name]) for name in ("auc", "fpr")}
        return LabelBaseline(gains_between_periods=values.pop("gain_wobbles"), **values)

    def to_json(self) -> dict[str, Any]:
        """The fields under their stored keys."""
        values = asdict(self)
        values["gain_wobbles"] = values.pop("gains_between_periods")
        return values


@dataclass(frozen=True)
class Baseline:
    """A reference's statistics. The rules need only those, so its histograms are unpacked on demand."""

    reference: Reference
    scores: ScoreBaseline
    labels: LabelBaseline | None  # None until the reference is complete
    packed_counters: bytes
    config: MonitorConfig
    of_rules: dict[str, dict[str, Any]] = field(default_factory=dict)  # what each rule's `learn` gave, by its name
    # Where thresholds have dates: for each, its `labels` as JSON and its `of_rules`. Those above are the newest's.
    by_threshold: Sequence[Sequence[Any]] = ()

    @staticmethod
    def from_bytes(data: bytes, reference: Reference, config: MonitorConfig) -> "Baseline":
        """Read what `to_bytes` gave for this `reference`."""
        header, _, packed = data.partition(b"\n")
        scores, labels, *later_items = json.loads(header)  # the first release stored only two
        labels = LabelBaseline.from_json(labels) if labels else None
        return Baseline(reference, ScoreBaseline(**scores), labels, packed, config, *later_items)

    def to_bytes(self) -> bytes:
        """A line of JSON with the statistics, and then the reference's pooled counters."""
        header: list[Any] = [asdict(self.scores), self.labels.to_json() if self.labels else None, self.of_rules]
        header += [self.by_threshold] if self.by_threshold else []
        return json.dumps(header).encode() + b"\n" + self.packed_counters

    def as_in(self, period: int) -> "Baseline":
        """The baseline at the threshold that was in use in this period."""
        config = self.config.as_in(period)
        for threshold, labels, of_rules in self.by_threshold:
            if threshold == config.threshold:
                labels = LabelBaseline.from_json(labels) if labels else None
                return replace(self, labels=labels, config=config, of_rules=of_rules, by_threshold=())
        return self

    @cached_property
    def counters(self) -> Counters:
        """The reference's rows, pooled."""
        return Counters.from_bytes(self.packed_counters)

    @cached_property
    def roc(self) -> Roc | None:
        """The reference's curve, once it is complete."""
        return self.counters.roc(self.config.higher_is) if self.labels else None

    @cached_property
    def profile(self) -> ScoreProfile:
        """What the reference says about scores alone."""
        return ScoreProfile(self.counters, self.config.higher_is)

    @property
    def auc(self) -> float | None:
        """The AUC that the rules judge by, and that people are shown: a mean of the reference's periods' AUCs."""
        return self.labels.auc.mean if self.labels else None

    @property
    def threshold(self) -> float | None:
        """The threshold in use: the configured one, or else the reference's best."""
        return self.labels.thresholds[0] if self.labels else self.config.threshold

    def describe(self) -> str:
        """The reference in a phrase, such as "2026-01-05 to 2026-02-03, AUC 0.850, 3,000 positives"."""
        periods, calendar = self.reference.periods, self.config.calendar
        rows = calendar.show_periods(periods[0], periods[-1])
        if self.reference.origin == BATCHES:
            rows = "the reference batches"
        if self.labels is None:
            return f"{rows}, scores only"
        return f"{rows}, AUC {self.auc:.3f}, {self.labels.positives:,} {label_words(self.config).positive}s"


def watched_thresholds(roc: Roc, config: MonitorConfig) -> list[float]:
    """The threshold in use, then a grid over both labels' scores, however rare one is. Empty without an AUC."""
    best = roc.best()
    if best is None:
        return []
    grid = np.sort(np.concatenate([roc.positive_scores.quantiles(GRID), roc.negative_scores.quantiles(GRID)]))[1::2]
    grid[np.abs(grid - best.threshold).argmin()] = best.threshold
    return [best.threshold if config.threshold is None else config.threshold, *grid.tolist()]


def _spreads(roc: Roc) -> tuple[float, float]:
    largest = (roc.auc or 0.0) * (1 - (roc.auc or 0.0))
    if roc.placement_variances is None or not largest:
        return USUAL_SPREAD, USUAL_SPREAD
    seen = np.array(roc.placement_variances) / largest
    counts = np.array([roc.effective_positives, roc.effective_negatives])
    positive, negative = ((seen * counts + USUAL_SPREAD * USUAL_SPREAD_ROWS) / (counts + USUAL_SPREAD_ROWS)).tolist()
    return positive, negative
