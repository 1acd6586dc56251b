"""The share of rows past the threshold has moved. Deciles cannot see that tail, and it needs no labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rocmonitor.alerts.baseline import Baseline
from rocmonitor.alerts.incidents import Figures, Finding
from rocmonitor.alerts.means import FEW_PERIODS, Means, RateBaseline, Sums, arcsine
from rocmonitor.alerts.reference import AUTOMATIC, BATCHES, learning_periods
from rocmonitor.alerts.rules.base import Context, PeriodRule, Reading
from rocmonitor.alerts.seasons import learn_seasons, seasonal_factors
from rocmonitor.alerts.series import Series
from rocmonitor.alerts.summaries import Summaries, scored_rows
from rocmonitor.alerts.wording import show_scores, show_share, show_span
from rocmonitor.config import MonitorConfig
from rocmonitor.stats import Counters, Histogram
from rocmonitor.stats.arrays import Floats, Integers, sign_of

RISKIEST = np.array([0.01, 0.001])  # the shares of the reference that are watched where no threshold is configured
# The factors by which the odds of a flag must move: in a step, in a slow drift, and in a period that has not ended.
STEP, DRIFT, EARLY = 1.5, 3.0, 2.0
CLEARLY = 2.0  # standard errors, by which a step or a drift must pass its factor
LEAST_VARIATION, ASSUMED_VARIATION = 0.12, 0.2  # of the odds between periods: at least, and until it can be measured


class FlagRate(PeriodRule):
    """Fires when the share of all scored rows past a threshold has moved, beyond its usual variation and its seasons.

    The excess is counted in units of the smallest step that matters, so that it is the same up and down.
    """

    name = "flag_rate"
    text = "{flag_rate} of rows scored {threshold} or {side} {when}; {reference_flag_rate} is usual."
    chart = "flag_rate"
    follows_threshold = True
    needs_labels = False
    summary_fields = (("flagged", "<f4", len(RISKIEST)),)  # the share past each threshold
    calm = 0.75

    def __init__(self, context: Context) -> None:
        learnt, series, ongoing = context.learnt(self.name), context.series, context.ongoing
        if ongoing is not None:
            periods = np.concatenate([series.periods, ongoing.periods])
            summaries = np.concatenate([series.summaries, ongoing.summaries])
            series = Series.of(periods, np.zeros(len(periods), bool), summaries, context.config)
        # The periods before the first that is judged still say what the level has been lately.
        self._all = series[series.summaries["effective_rows"] > 0]
        self.series = self._all.since(learnt["first_judged"])
        self._skipped, self._reach = len(self._all.periods) - len(self.series.periods), context.lookbacks.reach
        self._tails = [_Tail(self._all, place, tail, context.config) for place, tail in enumerate(learnt["tails"])]
        self.lookbacks = context.lookbacks._replace(per_doubling=2)  # so that three days are judged together too
        self._has_ongoing = ongoing is not None and ongoing.periods[0] in self.series.periods[-1:]

    @classmethod
    def can_run(cls, context: Context) -> bool:
        return bool(context.learnt(cls.name))

    @classmethod
    def learn(cls, baseline: Baseline, periods: Sequence[Counters], summaries: Summaries) -> dict[str, Any]:
        """Learn from an automatic reference's first periods, so that nothing changes when their labels come."""
        config, reference = baseline.config, baseline.reference
        count = learning_periods(config) if reference.origin == AUTOMATIC else len(periods)
        used = np.flatnonzero(summaries["effective_rows"][:count] > 0).tolist()
        if not used:
            return {}
        numbers, rows = np.array(reference.periods)[used], summaries["effective_rows"][used].astype(float)
        thresholds = _thresholds(Histogram.merge(part for at in used for part in periods[at].histograms), config)
        shares = np.array([_shares_past(thresholds, periods[at], config) for at in used])
        return {
            "first_judged": reference.first_judged if reference.origin == BATCHES else int(numbers[-1]) + 1,
            "tails": [
                _Tail.learn(threshold, numbers, each, rows, config)
                for threshold, each in zip(thresholds, shares.T, strict=True)
            ],
        }

    @classmethod
    def summarize(cls, counters: Counters, baseline: Baseline | None, config: MonitorConfig) -> dict[str, Any]:
        if baseline is None or cls.name not in baseline.of_rules:
            return {}
        thresholds = [tail["cutoff"] for tail in baseline.of_rules[cls.name]["tails"]]
        return {"flagged": _shares_past(thresholds, counters, config)}

    def read(self, starts: Integers, stops: Integers) -> Reading:
        each = np.array([self._read_tail(tail, starts, stops) for tail in self._tails])
        excess, error, fires = np.take_along_axis(each, _telling(each)[None, None], axis=0)[0]
        return Reading(excess, error, fires > 0)

    def figures(self, start: int, stop: int) -> Figures:
        each = np.array([self._read_tail(tail, np.array([start]), np.array([stop])) for tail in self._tails])
        tail = self._tails[_telling(each)[0]]
        rows, flagged, expected = tail.counts(start + self._skipped, stop + self._skipped).tolist()
        return {
            "flag_rate": flagged / rows,
            "reference_flag_rate": expected / rows,
            "threshold": tail.threshold,
            "rows": int(scored_rows(self.series.summaries[start:stop]).sum()),
        }

    @classmethod
    def describe(cls, finding: Finding, config: MonitorConfig) -> str:
        return cls.text.format(
            **{name: show_share(finding.figures[name]) for name in ("flag_rate", "reference_flag_rate")},
            **show_scores({"threshold": finding.figures["threshold"]}),
            side="more" if config.higher_is == "positive" else "less",
            when=show_span(finding.since, finding.period, config),
        )

    def _read_tail(self, tail: "_Tail", starts: Integers, stops: Integers) -> Reading:
        starts, stops = np.broadcast_arrays(starts, stops)
        first, end = starts + self._skipped, stops + self._skipped
        share, sampling_error, error = tail.means.over(first, end)
        rose = share > tail.usual
        # Small counts are skewed, so a fall in them looks surer than it is unless one flag is added.
        cautious = np.where(rose, share, np.minimum(share + 4 * sampling_error**2, tail.usual))
        bar = self._bar(error, starts, stops)
        is_sure = _beyond(cautious, tail.usual, 1, rose) > bar

        earliest = self._all.periods.searchsorted(self._all.periods[end - 1] - self._reach)
        has_earlier = earliest < first
        lately = tail.means.over(np.where(has_earlier, earliest, first), np.where(has_earlier, first, end)).mean
        margin = CLEARLY * error
        is_step = (_beyond(cautious, lately, STEP, rose) > margin) & (_beyond(cautious, lately, 1, rose) > bar)
        is_far = _beyond(cautious, tail.usual, DRIFT, rose) > margin
        matters = (is_step & (_beyond(share, tail.usual, STEP, rose) > 0)) | is_far

        unit = -_beyond(tail.usual, tail.usual, STEP, rose)
        excess, fires = _beyond(share, tail.usual, 1, rose) / unit, is_sure & matters
        if self._has_ongoing:
            is_ongoing = end == len(self._all.periods)
            fires &= ~is_ongoing | ((end - first == 1) & tail.has_broken_already)
            excess = np.where(is_ongoing & ~fires, np.nan, excess)  # part of a period resolves nothing
        return Reading(excess, error / unit, fires)


class _Tail:
    """The share of rows past one threshold, with the seasons taken out."""

    def __init__(self, series: Series, place: int, learnt: dict[str, Any], config: MonitorConfig) -> None:
        baseline = RateBaseline(*learnt["baseline"])
        self.threshold, self.usual = learnt["cutoff"], baseline.mean
        rows, shares = series.summaries["effective_rows"].astype(float), series.summaries["flagged"][:, place]
        factors = seasonal_factors(learnt["seasons"], series.periods, config.calendar)
        self.means = Means(series.periods, shares / factors, 0.25 / (rows * factors), baseline, config.calendar)
        self.counts = Sums(np.stack([rows, rows * shares, rows * factors * self.usual], axis=-1))
        self._rows, self._shares = rows, shares / factors

    @staticmethod
    def learn(
        threshold: float, periods: Integers, shares: Floats, rows: Floats, config: MonitorConfig
    ) -> dict[str, Any]:
        """Describe the `shares` of the reference's `periods`, as JSON."""
        seasons = learn_seasons(periods, shares, rows, config.calendar)
        factors = seasonal_factors(seasons, periods, config.calendar)
        baseline = RateBaseline.learn(periods, shares / factors, 0.25 / (rows * factors), config.calendar)
        half_a_row = 0.5 / (rows.sum() + 1)
        mean = float(np.clip(baseline.mean, half_a_row, 1 - half_a_row))
        to_arcsine = mean * (1 - mean) / 4  # from the variance of the log-odds
        least, assumed = LEAST_VARIATION**2 * to_arcsine, ASSUMED_VARIATION**2 * to_arcsine
        baseline = baseline._replace(
            mean=mean,
            between_periods=max(baseline.between_periods, least if len(periods) >= FEW_PERIODS else assumed),
            # The two weeks of a reference of hours cannot tell how much days differ.
            between_days=max(baseline.between_days, assumed) if config.calendar.within_day else 0.0,
            periods=max(baseline.periods, FEW_PERIODS),
        )
        return {"cutoff": threshold, "seasons": seasons, "baseline": list(baseline)}

    @property
    def has_broken_already(self) -> bool:
        """Whether the last period is far off even if the rest of its rows are normal. Night is not like day."""
        if len(self._rows) < 2:
            return False
        so_far = min(1.0, self._rows[-1] / np.median(self._rows[-8:-1]))
        projected = so_far * self._shares[-1] + (1 - so_far) * self.usual
        return bool(_beyond(projected, self.usual, EARLY, projected > self.usual) > 0)


def _thresholds(scores: Histogram, config: MonitorConfig) -> list[float]:
    if config.threshold is not None:
        return [config.threshold]
    sign = sign_of(config.higher_is)
    rising = scores if sign > 0 else scores.mirrored()
    # Each lies halfway to the score below, so that a grade whose score moves by a hair stays on its side.
    lowest, marks = rising.bins.low, rising.quantiles(1 - RISKIEST)
    below = lowest[np.maximum(lowest.searchsorted(marks) - 1, 0)]
    return list((sign * (marks + below) / 2).tolist())


def _shares_past(thresholds: Sequence[float], counters: Counters, config: MonitorConfig) -> Floats:
    rising = config.higher_is == "positive"
    edges = np.array(thresholds) if rising else np.nextafter(thresholds, np.inf)
    parts = [part for part in counters.histograms if part.weight]
    above = sum((part.ranks.at_least(edges) for part in parts), np.zeros(len(edges)))
    shares = above / (sum(part.weight for part in parts) or 1.0)
    return shares if rising else 1 - shares


def _beyond(share: Any, level: Any, factor: float, up: Any) -> Floats:
    """How far a share lies over `factor` times the odds of a `level`, or under that part of them where not `up`."""
    ratio = np.where(up, factor, 1 / factor)
    distance = arcsine(share) - arcsine(level * ratio / (1 - level + level * ratio))
    return np.where(up, distance, -distance)


def _telling(readings: Floats) -> Integers:
    """For each lookback, the tail to go by: the surest of those that fire, or else the surest."""
    excess, error, fires = np.moveaxis(readings, 1, 0)
    sureness = np.nan_to_num(excess / error)
    return np.asarray(np.where(fires >= fires.max(axis=0), sureness, -1).argmax(axis=0))
