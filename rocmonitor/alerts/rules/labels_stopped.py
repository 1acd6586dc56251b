"""Positives used to come among the riskiest scores, and have stopped there alone."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rocmonitor.alerts.baseline import Baseline
from rocmonitor.alerts.cutoffs import OVERRIDES
from rocmonitor.alerts.incidents import Figures, Finding
from rocmonitor.alerts.means import Sums
from rocmonitor.alerts.rules.base import FEWEST_LABELS, Context, PeriodRule, Reading
from rocmonitor.alerts.summaries import Summaries, scored_rows
from rocmonitor.alerts.wording import show_past, show_span
from rocmonitor.config import ALL, MonitorConfig
from rocmonitor.stats import Counters, Histogram, Roc
from rocmonitor.stats.arrays import Floats, Integers
from rocmonitor.stats.histogram import EMPTY

CAUGHT = np.array([0.05, 0.1, 0.2, 0.35, 0.5, 0.7])  # of the reference's positives, past each score that is watched
FEWEST_EXPECTED = 30


class LabelsStopped(PeriodRule):
    """Fires when rows still come past a score, and positives before it, but next to no positives past it."""

    name = "labels_stopped"
    text = (
        "Positives have all but stopped among scores {past} {when}: {positives:,}, where about "
        "{expected_positives:,.0f} are usual. Either those rows no longer get labels, as when they are blocked or a "
        "review feed is dead, or the model has broken there. If they are blocked on purpose, run `accept` or give the "
        "new `threshold` its date."
    )
    chart = "auc"
    # Past each score: the rows that nobody labelled, and the positives.
    summary_fields = (("open_past", "<f4", len(CAUGHT)), ("positives_past", "<f4", len(CAUGHT)))
    calm = 0.5  # the excess is the share of the expected positives that is missing

    def __init__(self, context: Context) -> None:
        self.series = context.series[context.series.settled].since(context.first_judged)
        self._usual = {name: np.array(values) for name, values in context.learnt(self.name).items()}
        summaries = self.series.summaries
        self._open_past, self._past = Sums(summaries["open_past"]), Sums(summaries["positives_past"])
        self._positives, self._rows = Sums(summaries["positives"][:, None]), Sums(scored_rows(summaries)[:, None])

    @classmethod
    def can_run(cls, context: Context) -> bool:
        return context.segment == ALL and bool(context.learnt(cls.name))

    @classmethod
    def learn(cls, baseline: Baseline, periods: Sequence[Counters], summaries: Summaries) -> dict[str, Any]:
        if baseline.roc is None or baseline.roc.positives < FEWEST_EXPECTED:
            return {}
        config = baseline.config
        scores = baseline.counters.positives.quantiles(1 - CAUGHT if config.higher_is == "positive" else CAUGHT)
        positives, rows = (
            _count_past(part, scores, config) for part in (baseline.counters.positives, baseline.counters.scores)
        )
        odds = positives / np.maximum(baseline.roc.positives - positives, 1)
        return {"scores": scores.tolist(), "rates": (positives / np.maximum(rows, 1)).tolist(), "odds": odds.tolist()}

    @classmethod
    def summarize(cls, counters: Counters, baseline: Baseline | None, config: MonitorConfig) -> dict[str, Any]:
        usual = baseline.of_rules.get(cls.name) if baseline else None
        if not usual or not (counters.unlabelled.count or config.labels.missing_is_negative):
            return {}  # where every row has its label, a fall is the model's
        scores = np.array(usual["scores"])
        positives, negatives, unlabelled = (_count_past(part, scores, config) for part in counters.histograms)
        return {
            "positives_past": positives,
            "open_past": unlabelled + negatives if config.labels.missing_is_negative else unlabelled,
        }

    def read(self, starts: Integers, stops: Integers) -> Reading:
        found, expected = self._counts(starts, stops)
        missing = np.where(expected >= FEWEST_LABELS, np.maximum(1 - found / np.maximum(expected, 1), 0), 0)
        # A model that has merely fallen to chance still has the overall rate of positives there.
        under_chance = (
            found * self._rows(starts, stops) <= self._positives(starts, stops) * self._open_past(starts, stops) / 4
        )
        fires = np.asarray(((expected >= FEWEST_EXPECTED) & (missing >= 1 - OVERRIDES) & under_chance).any(axis=-1))
        is_told = self._positives(starts, stops)[..., 0] >= 2 * FEWEST_EXPECTED
        return Reading(np.where(is_told | fires, missing.max(axis=-1), np.nan), np.full(fires.shape, 0.01), fires)

    def figures(self, start: int, stop: int) -> Figures:
        found, expected = self._counts(start, stop)
        widest = int(np.where(found <= OVERRIDES * expected, expected, -1).argmax())
        return {
            "score": float(self._usual["scores"][widest]),
            "positives": round(float(found[widest])),
            "expected_positives": float(expected[widest]),
        }

    @classmethod
    def describe(cls, finding: Finding, config: MonitorConfig) -> str:
        when = show_span(finding.since, finding.period, config)
        return cls.text.format(**finding.figures, when=when, past=show_past(finding.figures["score"], config))

    def _counts(self, starts: Integers | int, stops: Integers | int) -> tuple[Floats, Floats]:
        """The positives past each score, and the fewer of those that the rows there and the other positives promise."""
        past = self._past(starts, stops)
        by_rows, before = self._open_past(starts, stops) * self._usual["rates"], self._positives(starts, stops) - past
        return past, np.minimum(by_rows, before * self._usual["odds"])


def _count_past(rows: Histogram, scores: Floats, config: MonitorConfig) -> Floats:
    """The rows at or past each score, with their weights scaled to add up to their count."""
    return Roc(rows, EMPTY, config.higher_is).counts_at(scores)[0] / (rows.weight or 1) * rows.count
