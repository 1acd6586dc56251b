"""The checks of the rules that say a model has changed: each one's signal, the effect that matters, and its figures."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta

import numpy as np

from rocmonitor.alerts import signals
from rocmonitor.alerts.checks import (
    AUC_VARIATION,
    Check,
    Context,
    Effect,
    Figures,
    Ordinary,
    RangeCheck,
    SpreadCheck,
    YoungCheck,
)
from rocmonitor.alerts.reference import BATCHES, FEWEST_LABELS, learning_periods
from rocmonitor.alerts.signals import Estimate
from rocmonitor.alerts.summaries import Series, Summaries, label_counts
from rocmonitor.alerts.young import reference_by_age
from rocmonitor.periods import DAY
from rocmonitor.stats.arrays import Flags, Floats, Integers, weight_below
from rocmonitor.stats.means import TINY, Z_95, arcsine, rate_at

CLEAR_FALL = 0.03  # of the AUC, against a normal that people chose to leave
SMALLEST_REGRET, SHORTEST_DRIFT = 0.02, timedelta(days=3)  # nobody moves a threshold for one odd day
SMALLEST_GAP = np.log(1.35)  # of the odds of a positive
GAP_VARIATION = 0.4  # of those log-odds between periods, until it is measured. Base rates swing with the seasons
SHORTEST_GAP = timedelta(days=56)  # half of it is enough for a gap that is twice as large
SHIFTED_PSI = 0.25
STEP, DRIFT = 1.5, 2.5  # the odds of a flag must leave their range by the one, and in a slow drift by both
SELDOM = 1e-3  # the chance of a run of ordinary periods with an empty tail, under which it may be a break
OF_THE_RANGE = 0.3  # the wider the range of the log-odds, the further past it lies the next record: by this share


def auc_drop(context: Context) -> Iterator[Check]:
    """The AUC of settled periods, and the ranks of the positives so far in young ones."""
    settled, labels = None, context.baseline.labels if context.baseline else None
    smallest = context.config.alerts.min_drop
    if labels:
        highest = max(labels.auc, labels.pooled_auc)
        yield (settled := _settled_auc(context, context.history.ranked, context.first_judged, smallest, highest))
    if context.tables and (reference := context.reference_by_age):
        after = context.tables.within(int(reference.periods[-1]) + 1, context.stretch.stop)
        judged_from = context.first_judged if labels else context.era.start
        yield YoungCheck(context, reference + after, reference, judged_from, settled, smallest)


def worse_reference(context: Context) -> Iterator[Check]:
    """The same checks against what was normal before an `accept`, until the new reference has had all its labels."""
    config, guard = context.config, context.guard
    if guard is None or (context.baseline and context.baseline.reference.origin == BATCHES):
        return
    before = replace(context, era=range(guard.normal_from, context.era.stop), baseline=guard.baseline)
    ranked, judged_from = before.history.ranked, guard.judged_from
    if judged_from is None and guard.baseline and guard.baseline.labels:
        judged_from = before.first_judged
    elif judged_from is None:
        learning = learning_periods(config)
        judged_from = int(ranked.periods[learning]) if len(ranked) > learning else context.stretch.stop
    smallest = max(CLEAR_FALL, config.alerts.min_drop)
    settled = _settled_auc(before, ranked, judged_from, smallest, np.inf)
    checks: list[Check] = [settled]
    if context.tables:
        tables = context.tables.within(guard.normal_from, context.stretch.stop)
        accepted = tables.within(guard.normal_from, guard.judged_from) if guard.judged_from else None
        if reference := accepted or reference_by_age(tables, config):
            checks.append(YoungCheck(before, tables, reference, guard.normal_from, settled, smallest))
    for check in checks:
        if context.baseline and context.baseline.labels:
            wait = config.labels.wait // config.calendar.length if context.tables else 0
            check.opens_before = context.first_judged + wait
        yield check


def _settled_auc(context: Context, ranked: Series, judged_from: int, smallest: float, highest: float) -> SpreadCheck:
    """A fall matters if it is the `smallest` drop under both the level and the `highest` AUC that counts as normal."""
    labels = context.baseline.labels if context.baseline else None
    signal = signals.auc(ranked, labels.spreads if labels else signals.USUAL_SPREADS)

    def matters(own: Estimate, level: Floats, _: Integers) -> Flags:
        return np.asarray(np.minimum(rate_at(level), highest) - rate_at(own.value) >= smallest)

    def describe(start: int, stop: int, usual: Floats) -> Figures:
        own, level = (float(rate_at(each.value)) for each in (signal.over(start, stop), signal.read(usual)))
        lookback = ranked[start:stop]
        at_threshold = lookback.within(context.threshold_from, context.stretch.stop)
        has_reference = labels and highest <= 1 and context.config.version is None  # on the same scale
        figures = _threshold_figures(context, at_threshold) if has_reference else {}
        return {"auc": own, "reference_auc": level, **figures, **_label_figures(lookback.summaries)}

    usual = labels.auc if labels else 0.5
    calm = float(arcsine(usual) - arcsine(usual - smallest / 2))
    effect = Effect(
        -1, matters, calm, AUC_VARIATION, checks=2 if context.tables else 1
    )  # the other is of young periods
    return SpreadCheck(context, signal, judged_from, describe, effect)


def auc_floor(context: Context) -> Iterator[Check]:
    """The AUC against `min_auc`."""
    if (limit := context.config.alerts.min_auc) is not None:
        ranked, labels = context.history.ranked, context.baseline.labels if context.baseline else None
        signal = signals.auc(ranked, labels.spreads if labels else signals.USUAL_SPREADS)
        yield _against_limit(context, ranked, signal, "auc", limit, side=-1)


def fpr_ceiling(context: Context) -> Iterator[Check]:
    """The false-positive rate at the threshold in use against `max_fpr`."""
    has_threshold = context.has_threshold or (context.has_one_scale and context.baseline and context.baseline.labels)
    if (limit := context.config.alerts.max_fpr) is not None and has_threshold:
        series = _with_negatives(context)
        negatives = label_counts(series.summaries)[1]
        terms = np.stack([series.summaries["fpr"][:, 0] * negatives, negatives, negatives], axis=-1)

        def read(sums: Floats) -> Estimate:
            rows = np.maximum(sums[..., 1], TINY)
            return Estimate(arcsine(sums[..., 0] / rows), 0.25 / rows)

        yield _against_limit(context, series, signals.Signal(series.periods, terms, read), "fpr", limit, side=1)


def _against_limit(
    context: Context, series: Series, signal: signals.Signal, figure: str, limit: float, side: int
) -> SpreadCheck:
    """The 95% interval must lie past the limit. Of many lookbacks some would by chance, so it must be unusual too."""

    def matters(own: Estimate, *_: np.ndarray) -> Flags:
        return np.asarray(side * (own.value - arcsine(limit)) > Z_95 * np.sqrt(own.variance))

    def describe(start: int, stop: int, _: Floats) -> Figures:
        value = float(rate_at(signal.over(start, stop).value))
        return {figure: value, "limit": limit, **_label_figures(series.summaries[start:stop])}

    start = context.era.start if figure == "auc" else max(context.era.start, context.threshold_from)
    effect = Effect(side, matters, 0.0, AUC_VARIATION, limit=float(arcsine(limit)))
    return SpreadCheck(context, signal, start, describe, effect)


def threshold_drift(context: Context) -> Iterator[Check]:
    """The TPR − FPR that is lost by keeping the threshold, since even a sound model's best threshold wanders."""
    reference = context.reference.summaries
    # A threshold that flags no labelled row, as at a cut-off, would seem to drift whenever the model improves.
    if not (context.baseline and context.baseline.labels and (reference["tpr"][:, 0] + reference["fpr"][:, 0]).any()):
        return
    ranked = context.history_at_threshold.ranked

    def matters(own: Estimate, level: Floats, lengths: Integers) -> Flags:
        has_lasted = lengths >= SHORTEST_DRIFT / context.config.calendar.length
        return np.asarray(has_lasted & (own.value - level >= SMALLEST_REGRET))

    def describe(start: int, stop: int, _: Floats) -> Figures:
        return _threshold_figures(context, ranked[start:stop]) | _label_figures(ranked.summaries[start:stop])

    effect = Effect(1, matters, SMALLEST_REGRET / 2, 2 * AUC_VARIATION, swing=DAY)
    yield SpreadCheck(
        context, signals.regret(ranked), max(context.first_judged, context.threshold_from), describe, effect
    )


def _threshold_figures(context: Context, lookback: Series) -> Figures:
    baseline = context.baseline
    assert baseline and baseline.labels and baseline.roc
    threshold = baseline.threshold_in(context.stretch.start)
    assert threshold is not None
    summaries, gains = lookback.summaries, signals.gains_of(signals.regret(lookback).terms.sum(axis=0))
    positives, negatives = label_counts(summaries)
    weights = 1 / (1 / positives + 1 / negatives)
    # The grid is coarse and ends where the reference's scores do, but a small period's own best is biased.
    if weights.mean() >= 2 * FEWEST_LABELS:
        best = float(np.average(summaries["best_threshold"], weights=weights))
    else:
        best = baseline.labels.grid[int(gains.argmax())] if gains.max() > 0 else threshold
    usual = baseline.roc.at(threshold)
    rates = {
        "tpr": float(np.average(summaries["tpr"][:, 0], weights=positives)),
        "fpr": float(np.average(summaries["fpr"][:, 0], weights=negatives)),
        "reference_tpr": usual.tpr or 0.0,
        "reference_fpr": usual.fpr or 0.0,
    }
    return {
        **(rates if any(rates.values()) else {}),  # past a cut-off they are unknown, and not 0
        "regret": max(float(gains.max()), 0.0),
        "threshold": threshold,
        "best_threshold": best,
        "reference_best_threshold": baseline.labels.best_threshold,
    }


def calibration(context: Context) -> Iterator[Check]:
    """The odds of a positive against those that the same scores had, in labelled rows of settled periods."""
    if not (context.baseline and context.baseline.labels and context.is_whole_model):
        return
    config, labelled = context.config, context.history.labelled
    labelled = labelled[np.add(*label_counts(labelled.summaries)) > 0]
    rising = np.arange(len(context.baseline.labels.grid))
    riskiest_first = rising[::-1] if config.higher_is == "positive" else rising
    signal = signals.calibration(labelled, context.reference.summaries, riskiest_first)
    is_fed = (signal.terms[:, 0] > 0) | (signal.terms[:, 1] < FEWEST_LABELS)  # `no_positives` tells of the rest
    labelled, signal = labelled[is_fed], signal._replace(periods=signal.periods[is_fed], terms=signal.terms[is_fed])

    def matters(own: Estimate, level: Floats, lengths: Integers) -> Flags:
        lasted = lengths * (config.calendar.length / SHORTEST_GAP)
        smallest = np.select([lasted >= 1, (lasted >= 0.5) & (lengths > 1)], [1, 2], np.inf) * SMALLEST_GAP
        return np.asarray(np.minimum(np.sign(own.value - level) * own.value, np.abs(own.value - level)) > smallest)

    def describe(start: int, stop: int, _: Floats) -> Figures:
        positives, expected, rows = signal.terms[start:stop, :3].sum(axis=0).tolist()
        rates = {"observed_rate": positives / rows, "expected_rate": expected / rows}
        return rates | _label_figures(labelled.summaries[start:stop])

    assumed = GAP_VARIATION * min(1.0, (timedelta(days=1) / config.calendar.length) ** 0.25)
    yield SpreadCheck(
        context, signal, context.first_judged, describe, Effect(0, matters, SMALLEST_GAP / 2, assumed, swing=7 * DAY)
    )


def flag_rate(context: Context) -> Iterator[Check]:
    """The share of all rows past the threshold, or past each tail. And, where positives hide it, that of negatives."""
    if context.baseline is None or not (context.has_threshold or context.has_one_scale):
        return
    every = (context.history_at_threshold + context.ongoing).scored
    scored, known_from = _with_threshold(every), context.threshold_from
    if len(scored) < len(every):  # what is usual must first be learnt from rows that have a threshold
        known_from = int(np.append(scored.periods, context.stretch.stop)[: learning_periods(context.config) + 1][-1])
    judged_from = max(context.baseline.scores_judged_from, known_from)
    for place, score in enumerate([context.threshold] if context.has_threshold else context.baseline.tails):
        shares, rows = scored.summaries["flagged"][:, place], scored.summaries["effective_rows"]
        yield _share_check(context, scored, shares, rows, judged_from, "flag_rate", score)
    if context.has_threshold and context.baseline.labels:
        series = _with_negatives(context)
        shares, rows = series.summaries["fpr"][:, 0], series.summaries["effective_negatives"]
        judged_from = max(context.first_judged, known_from)
        yield _share_check(context, series, shares, rows, judged_from, "fpr", context.threshold)


def _share_check(
    context: Context,
    series: Series,
    shares: Floats,
    rows: Floats,
    judged_from: int,
    figure: str,
    threshold: float | None,
) -> RangeCheck:
    def describe(start: int, stop: int, usual: Floats) -> Figures:
        low, high, flagged, usual_rows = usual.tolist()
        summaries = series.summaries[start:stop]
        of_all_rows = np.average(summaries["flagged"][:, 0], weights=summaries["effective_rows"])
        return {
            "flag_rate": float(of_all_rows),
            figure: float(np.average(shares[start:stop], weights=rows[start:stop])),
            f"reference_{figure}": flagged / usual_rows,
            "usual_low": float(rate_at(low)),
            "usual_high": float(rate_at(high)),
            **({} if threshold is None else {"threshold": threshold}),
            "rows": int(summaries["rows"].sum()),
        }

    # A tail decides nothing, and may be filled only by storms. That it is empty for a while is then no news.
    is_usual = series.periods < judged_from
    empty = 0 if context.has_threshold else rows[is_usual & (shares == 0)].sum() / max(rows[is_usual].sum(), TINY)

    def limits(ordinary: Ordinary) -> tuple[Floats | float, Floats]:
        low, high, lowest_day, highest_day = np.tan(np.clip(ordinary[:4], 1e-3, np.pi / 2 - 1e-3)) ** 2  # as odds
        factor = np.maximum(STEP, (highest_day / lowest_day) ** OF_THE_RANGE) * np.where(
            ordinary.is_for_drift, DRIFT, 1
        )
        lowest, highest = np.arctan(np.sqrt([low / factor, high * factor]))
        lowest = np.where(empty**ordinary.lengths < SELDOM, lowest, 0)
        return lowest if figure == "flag_rate" else -np.inf, highest

    return RangeCheck(context, signals.share(series.periods, shares, rows), judged_from, describe, limits, rows)


def score_shift(context: Context) -> Iterator[Check]:
    """The PSI of the scores, beyond twice what ordinary periods reach."""
    if context.baseline is None:
        return
    scored, reference = (context.history + context.ongoing).scored, context.reference.summaries
    signal = signals.shift(scored, reference)

    def limits(ordinary: Ordinary) -> tuple[float, Floats]:
        return -np.inf, np.sqrt(SHIFTED_PSI + 2 * np.nan_to_num(ordinary.high) ** 2)

    def describe(start: int, stop: int, _: Floats) -> Figures:
        bands, usual = signal.terms[start:stop].sum(axis=0), reference["shares"].T @ reference["effective_rows"]
        return {
            "psi": float(np.nan_to_num(signal.over(start, stop).value)) ** 2,
            "mean_rank": float(bands @ weight_below(usual) / bands.sum() / usual.sum()),  # among the reference's
            "rows": int(scored.summaries["rows"][start:stop].sum()),
        }

    rows = scored.summaries["effective_rows"]
    yield RangeCheck(context, signal, context.baseline.scores_judged_from, describe, limits, rows)


def _with_threshold(series: Series) -> Series:
    """Leave out the periods that were counted before `threshold` named a column."""
    return series[~np.isnan(series.summaries["flagged"][:, 0])]


def _with_negatives(context: Context) -> Series:
    labelled = _with_threshold(context.history_at_threshold.labelled)
    return labelled[labelled.summaries["effective_negatives"] > 0]


def _label_figures(summaries: Summaries) -> Figures:
    return {name: int(summaries[name].sum()) for name in ("positives", "negatives")}
