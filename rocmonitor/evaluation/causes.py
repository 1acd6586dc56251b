"""Adding to what a rule has found its likely cause, and the next step that this calls for."""

from math import ceil

import numpy as np

from rocmonitor.alerts.causes.cause import CAUSE, Cause, Explanation, Question
from rocmonitor.alerts.incidents import Finding
from rocmonitor.alerts.reference import LABELS_NEEDED
from rocmonitor.alerts.rules import OF_SCORES, RULES, fill
from rocmonitor.alerts.wording import label_words, show_scores, show_span
from rocmonitor.config import ALL
from rocmonitor.errors import escaped
from rocmonitor.evaluation.job import Job
from rocmonitor.queries.cause_search import EXPLAINED_RULES, OF_A_FALL, CauseSearch
from rocmonitor.stats import Histogram
from rocmonitor.stats.arrays import sign_of

WIDEST_DOUBT = 0.1  # the ranking is said to hold only if a fall of the AUC by so much is ruled out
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
    restoring = _restoring_threshold(search, finding)
    advice = f"a threshold of {restoring} would flag the usual share" if restoring else ""
    holds = bool(usual and now and now.low > usual - WIDEST_DOUBT)
    if advice and (holds or rule == "threshold_drift") and (best := _best_threshold(search, finding)):
        advice += f"; the best one, by TPR − FPR, is about {best}"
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
    rows_a_positive = baseline.counters.row_count / baseline.labels.positives
    rows_a_period = np.mean([row.row_count for row in search.outline])
    last = max(search.periods.start + ceil(LABELS_NEEDED * rows_a_positive / rows_a_period) - 1, search.periods[-1])
    is_late = not all(row.is_complete or not row.unlabelled for row in search.outline)
    due = config.calendar.period_of(config.calendar.end(last) + is_late * config.labels.wait)
    positives = f"{LABELS_NEEDED} {label_words(config).positive}s"
    return f"Labels will show whether the ranking holds by about {config.calendar.show_period(due)}, with {positives}."


def _restoring_threshold(search: CauseSearch, finding: Finding) -> str:
    """The threshold that flags the usual share of these periods' rows, in as few digits as do so.

    It is empty if none is configured, if that one still flags about the usual share, or if tied scores leave none.
    """
    config = search.config
    if (threshold := config.threshold_in(finding.period)) is None or search.counters is None:
        return ""
    sign = sign_of(config.higher_is)
    before, after = (side[ALL].with_barred_as_unlabelled().scores for side in search.counters)
    before, after = (scores if sign > 0 else scores.mirrored() for scores in (before, after))
    usual = finding.figures.get("reference_flag_rate", _share_from(before, sign * threshold))

    def is_within(factor: float, score: float) -> bool:
        return usual / factor <= _share_from(after, score) <= usual * factor

    if not usual or is_within(NEAR_SHARE, sign * threshold):
        return ""
    seen = after.bins.low
    exact = float(seen[np.abs(after.ranks.at_least(seen) / after.weight - usual).argmin()])
    rounded = [float(f"{exact:.{digits}g}") for digits in range(2, 18)]
    fitting = (score for factor in (SAME_SHARE, NEAR_SHARE) for score in rounded if is_within(factor, score))
    return next((str(sign * score + 0.0).removesuffix(".0") for score in fitting), "")


def _best_threshold(search: CauseSearch, finding: Finding) -> str:
    best = finding.figures.get("best_threshold")
    if best is None and search.counters and all(row.is_fair for row in search.outline):
        point = search.counters[1][ALL].roc(search.config.higher_is).best()
        best = point.threshold if point else None
    return "" if best is None else show_scores({"best": best})["best"]


def _share_from(scores: Histogram, threshold: float) -> float:
    return float(scores.weight_between([threshold, np.inf])[0] / scores.weight)
