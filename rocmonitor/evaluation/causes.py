"""Adding to what a rule has found its likely cause, and the next step that this calls for."""

from itertools import product
from math import ceil

import numpy as np

from rocmonitor.alerts.causes.cause import CAUSE, Cause, Explanation, Question
from rocmonitor.alerts.incidents import Finding
from rocmonitor.alerts.reference import LABELS_NEEDED
from rocmonitor.alerts.rules import OF_SCORES, RULES, fill
from rocmonitor.alerts.wording import label_words, show_scores, show_span
from rocmonitor.alerts.young import WIDEST_DOUBT
from rocmonitor.config import ALL
from rocmonitor.errors import escaped
from rocmonitor.evaluation.job import Job
from rocmonitor.queries.cause_search import EXPLAINED_RULES, OF_A_FALL, CauseSearch
from rocmonitor.stats import Counters
from rocmonitor.stats.arrays import sign_of

SAME_SHARE, NEAR_SHARE = 1.05, 1.25  # factors between two flag rates


class Causes:
    """Seeks the causes of one pass."""

    def __init__(self, job: Job) -> None:
        self._job = job

    def added_to(self, rule: str, segment: str, finding: Finding) -> Finding:
        """The `finding` of a rule in a segment, with its cause and its next step."""
        job = self._job
        if rule not in EXPLAINED_RULES or (segment != ALL and not job.config.features):
            return finding._replace(cause="")
        with job.read() as connection:
            search = CauseSearch(connection, job.state, job.config, range(finding.since, finding.period + 1), job.now)
            found = search.explain(Question(rule, segment, finding.figures))
            broken = next((cause for cause in found.likely if cause.is_break), None)
            of_ranking, step = "", ""
            if broken:
                step = self._mend(broken)
            elif found.note.startswith(CAUSE):
                step = "find what caps the scores, in the model's last deployment or in what logs them"
            elif rule in OF_A_FALL:
                step = _step_after_a_fall(found, segment)
            elif segment == ALL and rule in (*OF_SCORES, "threshold_drift"):
                of_ranking, step = _step_after_a_move(search, rule, finding)
        cause = found.verdict if found.verdict.startswith(CAUSE) else found.of_inputs
        sentences = filter(None, [cause, _worst(finding, cause), of_ranking])
        is_harmed = any(cause.is_harmful for cause in found.likely)
        return finding._replace(cause=" ".join(sentences), step=step, has_broken_feature=is_harmed)

    def _mend(self, broken: Cause) -> str:
        assert broken.began is not None
        began = show_span(broken.began, broken.began, self._job.config)
        return f"mend the feature {escaped(broken.name)}, which broke {began}"


def _worst(finding: Finding, cause: str) -> str:
    """The segment that fell most surely. Its figure is left out where later labels will change it."""
    worst, figures = finding.worst_segment, finding.figures
    if not worst or worst in cause or figures["worst_segment_auc"] >= figures.get("auc", 0):
        return ""
    return f"Worst: {worst}." if "label_age" in figures else f"Worst: {worst}, {figures['worst_segment_auc']:.3f}."


def _step_after_a_fall(found: Explanation, segment: str) -> str:
    first = next(iter(found.likely), None)
    if first and first.kind == "feature":
        return f"if the move of {escaped(first.name)} is real and will last, retrain on recent rows"
    if first or segment != ALL:
        return f"find what changed in {first.name if first else segment}, and retrain on its recent labels"
    return "check that the labels mean what they did, and if so retrain on recent ones" if found.of_inputs else ""


def _step_after_a_move(search: CauseSearch, rule: str, finding: Finding) -> tuple[str, str]:
    """What the labels say of the ranking, and what to do about scores that moved though no feature broke."""
    config, baseline, now = search.config, search.baseline(ALL), search.auc_of(ALL)
    usual, check = baseline.auc if baseline else None, fill(RULES[rule].step, finding, config)
    if usual and now and now.high < usual - config.alerts.min_drop:
        return "" if rule == "threshold_drift" else "The ranking is worse too.", check
    holds = bool(usual and now and now.low > usual - WIDEST_DOUBT)
    advice = _threshold_advice(search, finding, with_best=holds or rule == "threshold_drift")
    if holds:
        return "The ranking holds, and no feature broke." if search.features else "The ranking holds.", advice
    if rule == "threshold_drift":
        return "", advice
    return _what_would_settle(search), f"{check}; if those are sound, {advice}" if advice else check


def _what_would_settle(search: CauseSearch) -> str:
    """Labels tell whether the ranking holds, once as many positives as a reference needs have had their wait."""
    config, baseline = search.config, search.baseline(ALL)
    if not (baseline and baseline.labels):
        return "Only labels can show whether the ranking holds, and the reference has too few."
    rows_a_positive = baseline.counters.row_count / max(baseline.counters.positives.count, 1)
    rows_a_period = np.mean([row.row_count for row in search.outline])
    last = max(search.periods.start + ceil(LABELS_NEEDED * rows_a_positive / rows_a_period) - 1, search.periods[-1])
    is_late = not all(row.is_complete or not row.unlabelled for row in search.outline)
    due = config.calendar.period_of(config.calendar.end(last) + is_late * config.labels.wait)
    positives = f"{LABELS_NEEDED} {label_words(config).positive}s"
    return f"Labels will show whether the ranking holds by about {config.calendar.show_period(due)}, with {positives}."


def _threshold_advice(search: CauseSearch, finding: Finding, *, with_best: bool) -> str:
    """Advise on the version whose flags lie furthest from the usual share. Empty if no threshold is configured."""
    config, baseline = search.config, search.baseline(ALL)
    if search.counters is None or baseline is None or (in_reference := search.threshold_of(baseline.counters)) is None:
        return ""
    sign = sign_of(config.higher_is)
    usual = finding.figures.get("reference_flag_rate", _flag_rate(baseline.counters, in_reference, sign))
    versions = search.counters[1][ALL].with_barred_as_unlabelled().versions
    rates = {
        name: _flag_rate(rows, threshold, sign)
        for name, rows in versions.items()
        if rows.scores.weight and (threshold := search.threshold_of(rows)) is not None
    }
    version = max(rates, key=lambda name: abs(rates[name] - usual) * versions[name].row_count, default=None)
    if version is None or not usual or 1 / NEAR_SHARE <= rates[version] / usual <= NEAR_SHARE:
        return ""
    if (restoring := _threshold_for(versions[version], usual, sign)) is None:
        return ""
    whose = f" for {config.segment_of(version)}" if version else ""
    advice = f"a threshold of {str(restoring).removesuffix('.0')}{whose} would flag the usual share"
    best = finding.figures.get("best_threshold")
    if best is None and all(row.is_fair for row in search.outline):
        best = point.threshold if (point := versions[version].roc(config.higher_is).best()) else None
    if best is None or not with_best:
        return advice
    return f"{advice}; the best one, by TPR − FPR, is about {show_scores({'best': best})['best']}"


def _threshold_for(rows: Counters, share: float, sign: float) -> float | None:
    """The threshold that flags this `share`, in as few digits as do so. None where tied scores leave none near it."""
    scores = rows.scores if sign > 0 else rows.scores.mirrored()
    nearest = np.abs(scores.ranks.at_least(scores.bins.low) / scores.weight - share).argmin()
    rounded = [float(f"{sign * scores.bins.low[nearest]:.{digits}g}") + 0.0 for digits in range(2, 18)]
    for factor, threshold in product((SAME_SHARE, NEAR_SHARE), rounded):
        if 1 / factor <= _flag_rate(rows, threshold, sign) / share <= factor:
            return threshold
    return None


def _flag_rate(rows: Counters, threshold: float, sign: float) -> float:
    scores = rows.scores if sign > 0 else rows.scores.mirrored()
    return float(scores.weight_between([sign * threshold, np.inf])[0] / (scores.weight or 1))
