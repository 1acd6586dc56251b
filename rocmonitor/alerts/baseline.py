"""All that the rules know: a small record of each period, and a baseline that says what is normal."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rocmonitor.alerts.levels import Level, between_periods, noisy_psi
from rocmonitor.alerts.reference import Choice
from rocmonitor.config import MonitorConfig
from rocmonitor.stats import Counters, Roc, ScoreProfile
from rocmonitor.stats.arrays import Floats

BANDS = 10
GRID = np.arange(1, 16) / 16
# An uninformative model's placements have a third of the variance AUC × (1 − AUC). Most real ones lie near that,
# and a reference with few positives cannot tell how near.
USUAL_SPREAD, USUAL_SPREAD_ROWS = 1 / 3, 100

# Stored as it is. A migration that changes it, or the norms, must clear the monitors' `settings` to restate them.
EVIDENCE = np.dtype(
    [
        *((name, "<i8") for name in ("positives", "negatives", "unlabelled")),
        *((name, "<f4") for name in ("effective_positives", "effective_negatives", "effective_rows")),
        ("auc", "<f4"),
        ("best_threshold", "<f8"),
        ("shares", "<f4", BANDS),  # of the scores, in the reference's deciles
        *((name, "<f4", 1 + len(GRID)) for name in ("tpr", "fpr")),  # at `LabelNorms.thresholds`
    ]
)
Evidence = NDArray[np.void]


@dataclass(frozen=True)
class LabelNorms:
    auc: Level
    fpr: Level
    pooled_auc: float
    positives: int
    negatives: int
    spreads: tuple[float, float]  # the variance of each label's placements, over AUC × (1 − AUC)
    best_threshold: float
    thresholds: list[float]  # the one in use, then a grid over the scores
    gains: list[float]  # TPR − FPR at each, less that at the first
    gain_variances: list[float]
    gain_wobbles: list[float]


@dataclass(frozen=True)
class ScoreNorms:
    shares: list[float]
    rows: float
    usual_psi: float  # what the reference's own periods reach


class Baseline:
    """What a reference comes to. The rules need only its norms, so its histograms are unpacked on demand."""

    def __init__(self, scores: ScoreNorms, labels: LabelNorms | None, packed: bytes, config: MonitorConfig) -> None:
        self.scores, self.labels = scores, labels
        self._packed, self._config = packed, config

    @staticmethod
    def learn(periods: Sequence[Counters], choice: Choice, config: MonitorConfig) -> "Baseline":
        pooled = Counters.merge(periods)
        profile = ScoreProfile(pooled, config.higher_is)
        roc = pooled.roc(config.higher_is)
        best = roc.best() if choice.complete else None
        thresholds = [] if best is None else _thresholds(roc, best.threshold, config)
        whole, *each = (_measure(counters, profile, thresholds, config) for counters in (pooled, *periods))
        evidence = np.concatenate(each)
        labels = _label_norms(roc, whole, evidence, choice, thresholds, config) if thresholds else None
        return Baseline(_score_norms(whole, evidence), labels, pooled.to_bytes(), config)

    @staticmethod
    def from_bytes(data: bytes, config: MonitorConfig) -> "Baseline":
        header, _, packed = data.partition(b"\n")
        scores, labels = json.loads(header)
        if labels:
            labels = LabelNorms(**labels | {name: Level(*labels[name]) for name in ("auc", "fpr")})
        return Baseline(ScoreNorms(**scores), labels, packed, config)

    def to_bytes(self) -> bytes:
        return json.dumps([asdict(self.scores), self.labels and asdict(self.labels)]).encode() + b"\n" + self._packed

    @cached_property
    def counters(self) -> Counters:
        return Counters.from_bytes(self._packed)

    @cached_property
    def roc(self) -> Roc | None:
        return self.counters.roc(self._config.higher_is) if self.labels else None

    @cached_property
    def profile(self) -> ScoreProfile:
        return ScoreProfile(self.counters, self._config.higher_is)

    @property
    def threshold(self) -> float | None:
        return self.labels.thresholds[0] if self.labels else self._config.threshold


def observe(counters: Counters, baseline: Baseline | None, config: MonitorConfig) -> bytes:
    """The evidence of one period and segment."""
    thresholds = baseline.labels.thresholds if baseline and baseline.labels else config.pinned
    return _measure(counters, baseline.profile if baseline else None, thresholds, config).tobytes()


def unpack(observed: Iterable[bytes]) -> Evidence:
    return np.frombuffer(b"".join(observed), EVIDENCE)


def auc_variances(evidence: Evidence, spreads: tuple[float, float] = (USUAL_SPREAD, USUAL_SPREAD)) -> Floats:
    """On the arcsine-root scale. The spreads are the reference's, as a period's own collapse with few positives."""
    positives, negatives = label_counts(evidence)
    return (spreads[0] / positives + spreads[1] / negatives) / 4


def label_counts(evidence: Evidence) -> tuple[Floats, Floats]:
    return evidence["effective_positives"].astype(float), evidence["effective_negatives"].astype(float)


def gains_over_first(
    tpr: NDArray[Any], fpr: NDArray[Any], positives: Floats, negatives: Floats
) -> tuple[Floats, Floats]:
    """How much TPR − FPR each threshold adds to that of the first, and the variance of that."""
    caught, flagged = tpr - tpr[..., :1], fpr - fpr[..., :1]
    between = (np.abs(caught) + np.abs(flagged)) / 2  # alike for both labels when there is no gain
    return caught - flagged, between * (1 / positives + 1 / negatives)[..., None]


def _measure(
    counters: Counters, profile: ScoreProfile | None, thresholds: Sequence[float], config: MonitorConfig
) -> Evidence:
    evidence = np.zeros(1, EVIDENCE)
    record, roc = evidence[0], counters.roc(config.higher_is)
    record["positives"], record["negatives"], record["unlabelled"] = (part.count for part in counters.histograms)
    record["effective_positives"], record["effective_negatives"] = roc.effective_positives, roc.effective_negatives
    if best := roc.best():
        record["auc"], record["best_threshold"] = roc.auc, best.threshold
    if thresholds:
        tp, fp = roc.counts_at(thresholds)
        record["tpr"], record["fpr"] = tp / (counters.positives.weight or 1), fp / (counters.negatives.weight or 1)
    if profile:
        shares = profile.shares(counters)
        record["shares"][: len(shares)] = shares
        record["effective_rows"] = sum(part.effective_count for part in counters.histograms)
    return evidence


def _thresholds(roc: Roc, best: float, config: MonitorConfig) -> list[float]:
    """The grid covers both labels' scores, however rare one of them is."""
    grid = np.sort(np.concatenate([roc.positive_scores.quantiles(GRID), roc.negative_scores.quantiles(GRID)]))[1::2]
    grid[np.abs(grid - best).argmin()] = best
    return [best if config.threshold is None else config.threshold, *grid.tolist()]


def _score_norms(whole: Evidence, evidence: Evidence) -> ScoreNorms:
    shares, rows = whole["shares"][0].astype(float), float(whole["effective_rows"][0]) or 1.0
    counts = np.maximum(evidence["effective_rows"].astype(float), 1)
    psi, error = noisy_psi(evidence["shares"].astype(float), counts, shares, rows)
    beyond_noise = np.maximum(np.sqrt(psi) - 2 * error, 0) ** 2
    return ScoreNorms(shares.tolist(), rows, float(np.quantile(beyond_noise, 0.95)))


def _label_norms(
    roc: Roc, whole: Evidence, evidence: Evidence, choice: Choice, thresholds: list[float], config: MonitorConfig
) -> LabelNorms:
    both = np.minimum(*label_counts(evidence)) > 0
    evidence, periods = (evidence[both], np.array(choice.periods)[both]) if both.any() else (whole, np.zeros(1, int))
    spreads = _spreads(roc)
    positives, negatives = label_counts(evidence)
    gains, variances = gains_over_first(whole["tpr"].astype(float), whole["fpr"].astype(float), *label_counts(whole))
    each_gain, _ = gains_over_first(evidence["tpr"].astype(float), evidence["fpr"].astype(float), positives, negatives)
    _, each_variance = gains_over_first(whole["tpr"], whole["fpr"], positives, negatives)
    return LabelNorms(
        auc=Level.learn(periods, evidence["auc"].astype(float), auc_variances(evidence, spreads), config.calendar),
        fpr=Level.learn(periods, evidence["fpr"][:, 0].astype(float), 0.25 / negatives, config.calendar),
        pooled_auc=roc.auc or 0.0,
        positives=roc.positives,
        negatives=roc.negatives,
        spreads=spreads,
        best_threshold=float(whole["best_threshold"][0]),
        thresholds=thresholds,
        gains=gains[0].tolist(),
        gain_variances=variances[0].tolist(),
        gain_wobbles=[between_periods(*column) for column in zip(each_gain.T, each_variance.T + 1e-12, strict=True)],
    )


def _spreads(roc: Roc) -> tuple[float, float]:
    largest = (roc.auc or 0.0) * (1 - (roc.auc or 0.0))
    if roc.placement_variances is None or not largest:
        return USUAL_SPREAD, USUAL_SPREAD
    seen = np.array(roc.placement_variances) / largest
    counts = np.array([roc.effective_positives, roc.effective_negatives])
    positive, negative = ((seen * counts + USUAL_SPREAD * USUAL_SPREAD_ROWS) / (counts + USUAL_SPREAD_ROWS)).tolist()
    return positive, negative
