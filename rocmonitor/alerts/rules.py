"""The rules, a row for each, and the words in which each tells of what it finds."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from rocmonitor.alerts import blind_checks, clock_rules, model_checks
from rocmonitor.alerts.checks import Check, Context, Figures
from rocmonitor.alerts.clock_rules import Present, Wrong
from rocmonitor.alerts.incidents import Finding, Level
from rocmonitor.alerts.wording import label_words, show_past, show_scores, show_share, show_span
from rocmonitor.config import ALL, MonitorConfig
from rocmonitor.errors import InputError, did_you_mean

CLEAR_MOVE = 0.05  # of the mean rank, which is 0.5 in the reference


class Rule(NamedTuple):
    """One thing that can be wrong with a monitor.

    Attributes:
        checks: Gives its checks of some periods. Their incidents do not depend on when the passes ran.
        at_present: Judges the whole monitor at the time of each pass, in place of `checks`.
        text: What was found, with places for the figures and for those of `_words`. A function chooses among texts.
        today: The figure with which it is over.
        step: What to do next, unless its cause says better.
        chart: The history column on whose chart its incidents are shaded.
        follows: While people know that one of these rules fires, this one is no news.
        needs_labels: It judges a period once that is complete, and not when it ends.
        follows_threshold: It starts afresh when a dated threshold takes effect.
    """

    name: str
    checks: Callable[[Context], Iterator[Check]] | None = None
    at_present: Callable[[Present], Wrong | None] | None = None
    text: str | Callable[[Figures, bool], str] = ""  # given the figures, and whether a threshold is configured
    today: str = ""
    step: str = ""
    chart: str | None = "auc"
    follows: tuple[str, ...] = ()
    needs_labels: bool = True
    follows_threshold: bool = False


def _auc_text(figures: Figures, has_threshold: bool) -> str:
    if "other_auc" in figures:
        return "The {positive}s have ranked lower than those of other versions {when} ({positives:,} {positive}s)."
    if "label_age" not in figures:
        fall = "AUC fell to {auc:.3f} {when}; {reference_auc:.3f} is usual ({positives:,} {positive}s)."
        return f"{fall} {_catch_text(figures) if has_threshold else BEST_THRESHOLD}" if "regret" in figures else fall
    so_far = "({positives:,} {positive}s so far, labels up to {age} old)."
    if "auc" not in figures:
        return f"The {{positive}}s have ranked lower than usual {{when}} {so_far} It is too early for a figure."
    if "reference_auc" in figures:
        return f"AUC has been about {{auc:.3f}} {{when}}; {{reference_auc:.3f}} is usual {so_far}"
    early = "the reference, whose labels are still coming too, stands at {early_reference_auc:.3f}"
    return f"By the labels so far, AUC has been about {{auc:.3f}} {{when}}; {early} {so_far}"


def _guard_text(figures: Figures, _: bool) -> str:
    return _auc_text(figures, False).replace(" is usual", " was usual before the last `accept`")


def _catch_text(figures: Figures, subject: str = "The threshold {threshold}") -> str:
    if "tpr" not in figures:
        return ""
    catches = "now catches {tpr} of {positive}s ({reference_tpr} is usual)"
    return f"{subject} {catches} and flags {{fpr}} of {{negative}}s ({{reference_fpr}})."


def _drift_text(figures: Figures, has_threshold: bool) -> str:
    catch = (
        _catch_text(figures) if has_threshold else _catch_text(figures, "The reference's best threshold, {threshold},")
    )
    better = (
        "Another threshold would have done better {when}, by {regret:.3f} of TPR − FPR ({positives:,} {positive}s)."
    )
    return f"{catch} {better} {BEST_THRESHOLD}"


def _flags_text(figures: Figures, _: bool) -> str:
    share = "{fpr} of {negative}s" if "fpr" in figures else "{flag_rate} of rows"
    return share + " {were_flagged} {when}; {usual_range} is usual."


def _unscored_text(figures: Figures, _: bool) -> str:
    usual = " The usual share is {reference_unscored_share:.0%}." if "reference_unscored_share" in figures else ""
    return "{unscored_share:.0%} of the rows had no score {when} ({rows:,} rows)." + usual


def _no_positives_text(figures: Figures, _: bool) -> str:
    usual = ", where about {expected_positives:,.0f} are usual" if figures["expected_positives"] else ""
    return "{positives:,} of {labelled:,} labelled rows were positive {when}" + usual + "."


BEST_THRESHOLD = "The best threshold {best_move}."
AUC_TODAY = "The AUC was {auc:.3f} {when}."
OF_RANKING = ("auc_drop", "worse_reference")
OF_SCORES = ("flag_rate", "score_shift")
OF_LABELS = ("no_positives", "labels_stopped", "unmatched_labels", "no_data")

# In the order in which a message tells of them.
_ROWS = (
    Rule(
        "missing_scores",
        blind_checks.missing_scores,
        text=_unscored_text,
        today="{unscored_share:.0%} of the rows had no score {when}.",
        step="check the model and what logs its scores, as no figure covers those rows",
        chart="row_count",
        needs_labels=False,
    ),
    Rule(
        "unmatched_labels",
        at_present=clock_rules.unmatched_labels,
        today="The labels match their rows again.",
        step="check that labels and scores write their ids alike",
    ),
    Rule(
        "no_positives",
        blind_checks.no_positives,
        text=_no_positives_text,
        today="{positives:,} of {labelled:,} labelled rows were positive {when}.",
        step="check where the labels come from, as there is no AUC without positives",
        follows=("unmatched_labels", "no_data"),
    ),
    Rule(
        "labels_stopped",
        blind_checks.labels_stopped,
        text="Positives have all but stopped among scores {past} {when}: {positives:,}, where about "
        "{expected_positives:,.0f} are usual. Either those rows no longer get labels, or the model has broken there.",
        today="The riskiest scores have their positives again.",
        step="check the feed of reviews. If those rows are blocked on purpose, name them in `labels.never` and run "
        "`accept`, or give the new `threshold` its date",
        follows=("no_data",),
    ),
    Rule(
        "auc_drop",
        model_checks.auc_drop,
        text=_auc_text,
        today=AUC_TODAY,
        step="look at the recent positives with low scores, and retrain on them",
        follows=("worse_reference",),
    ),
    Rule(
        "auc_floor",
        model_checks.auc_floor,
        text="AUC was {auc:.3f} {when}, under min_auc {limit:g} ({positives:,} {positive}s).",
        today=AUC_TODAY,
        step="mend or retrain the model",
    ),
    Rule(
        "worse_reference",
        model_checks.worse_reference,
        text=_guard_text,
        today=AUC_TODAY,
        step="go back to the earlier model or, if this is the new normal, run `accept` again",
        follows=("auc_drop",),
    ),
    Rule(
        "fall_in_reference",
        blind_checks.fall_in_reference,
        text="AUC fell from {auc_before:.3f} to {auc:.3f} around {fell_on}, inside the reference, which would make the "
        "fall pass for normal.",
        step="mend the model and run `accept`, or run it now to keep the lower AUC",
        follows=("worse_reference",),
    ),
    Rule(
        "reference_at_chance",
        blind_checks.reference_at_chance,
        text="The reference has an AUC of {reference_auc:.3f} ({positives:,} {positive}s), which is no better than "
        "chance.",
        step="check the score, the label and higher_is. Once the model is mended, run `accept`",
    ),
    Rule(
        "flag_rate",
        model_checks.flag_rate,
        text=_flags_text,
        today="{flag_rate} of rows {were_flagged} {when}.",
        step="check the model's inputs and its last deployment",
        chart="flag_rate",
        follows=(*OF_RANKING, "score_shift"),
        needs_labels=False,
        follows_threshold=True,
    ),
    Rule(
        "fpr_ceiling",
        model_checks.fpr_ceiling,
        text="The false-positive rate was {exact_fpr:.3g} {when}, over max_fpr {limit:g} ({negatives:,} {negative}s).",
        today="The false-positive rate was {exact_fpr:.3g} {when}.",
        step="choose a stricter threshold with `rocmonitor threshold --fpr`",
        chart="fp",
        follows_threshold=True,
    ),
    Rule(
        "threshold_drift",
        model_checks.threshold_drift,
        text=_drift_text,
        today="No threshold would have done better by more than {regret:.3f} of TPR − FPR {when}.",
        step="weigh a threshold of about {best_threshold} with `rocmonitor threshold`",
        chart="best_threshold",
        follows=(*OF_RANKING, *OF_SCORES, *OF_LABELS),
        follows_threshold=True,
    ),
    Rule(
        "score_shift",
        model_checks.score_shift,
        text="The scores {moved} {when} (PSI {psi:.2f} against the reference; {rows:,} rows).",
        today="The PSI was {psi:.2f} {when}.",
        step="check the model's inputs and its last deployment",
        chart="psi",
        follows=(*OF_RANKING, "flag_rate"),
        needs_labels=False,
    ),
    Rule(
        "calibration",
        model_checks.calibration,
        text="{observed_rate} of labelled rows were {positive}s {when}; the same scores gave {expected_rate} in the "
        "reference.",
        today="{observed_rate} of labelled rows were {positive}s {when}, where {expected_rate} were expected.",
        step="recalibrate the scores, or run `accept` if only their ranking is used",
        chart="positive_rate",
        follows=(*OF_RANKING, *OF_SCORES, *OF_LABELS),
    ),
    Rule("no_data", at_present=clock_rules.no_data, today="Rows and labels are on time again.", chart="row_count"),
    Rule(
        "source_error",
        at_present=clock_rules.source_error,
        today="The sources can be read again.",
        step="mend the source or its settings, and the next pass will catch up",
        chart=None,
    ),
)
RULES = {rule.name: rule for rule in _ROWS}


def is_judged(rule: str, segment: str, config: MonitorConfig) -> bool:
    """Whether a rule is for a segment. A limit is the job's, and scores are compared only within a version."""
    if config.version_of(segment) is not None:
        return rule not in ("auc_floor", "fpr_ceiling")
    return config.version is None or rule not in ("threshold_drift", "score_shift")


def blames_a_version(rule: str, segment: str, config: MonitorConfig) -> bool:
    """Whether an incident of this rule and segment says that a version of the model is at fault."""
    return rule == "auc_drop" and config.version_of(segment) is not None


def level_of(
    rule: str, segment: str, finding: Finding, config: MonitorConfig, *, has_labels: Callable[[], bool]
) -> Level:
    """Whether someone should act today. `has_labels` asks whether the labels can say if the ranking holds."""
    if rule in ("threshold_drift", "calibration"):
        return "alert" if segment == ALL else "notice"
    if rule not in OF_SCORES:
        return "alert"
    if rule == "flag_rate" and config.has_threshold_in(finding.period):
        have_vanished = finding.figures["flag_rate"] == 0
        return "alert" if segment == ALL or have_vanished or finding.has_broken_feature else "notice"
    return "alert" if segment == ALL and (finding.has_broken_feature or not has_labels()) else "notice"


def describe(rule: str, finding: Finding, config: MonitorConfig) -> str:
    """What was found. It gives dates, not "the last days", as it is read while the incident lasts."""
    text = RULES[rule].text
    has_threshold = config.has_threshold_in(finding.period)
    return fill(text if isinstance(text, str) else text(finding.figures, has_threshold), finding, config)


def in_segment(segment: str, text: str) -> str:
    """The text, led by the segment that it is of, unless that is the whole monitor."""
    return text if segment == ALL else f"In {segment}: {text}"


def fill(text: str, finding: Finding, config: MonitorConfig) -> str:
    """Put a `finding`'s figures in their places. The text is empty if the finding lacks one of them."""
    try:
        return text.format(**finding.figures | _words(finding, config)).strip()
    except KeyError:
        return ""


def _words(finding: Finding, config: MonitorConfig) -> dict[str, object]:
    figures, calendar = finding.figures, config.calendar
    count = int(figures.get("label_age", finding.period - finding.since + 1))
    words: dict[str, object] = {
        **label_words(config)._asdict(),
        **{name: show_share(value) for name, value in figures.items() if name.endswith(("_rate", "tpr", "fpr"))},
        **show_scores({name: value for name, value in figures.items() if name.endswith("threshold")}),
        "when": show_span(finding.period - count + 1, finding.period, config),
        "age": f"{count:,} {calendar.word}{'' if count == 1 else 's'}",
        "riskier": "more" if config.higher_is == "positive" else "less",
        "exact_fpr": figures.get("fpr"),
    }
    is_own = "threshold" not in figures  # each version has its own
    words["were_flagged"] = "were flagged" if is_own else f"scored {words['threshold']} or {words['riskier']}"
    if "best_threshold" in figures:
        before, after = words["reference_best_threshold"], words["best_threshold"]
        words["best_move"] = f"stayed near {before}" if before == after else f"moved from {before} to about {after}"
    if "usual_low" in figures:
        words["usual_range"] = " to ".join(
            dict.fromkeys(show_share(figures[end]) for end in ("usual_low", "usual_high"))
        )
    if "mean_rank" in figures:
        rise = figures["mean_rank"] - 0.5
        words["moved"] = "changed their spread" if abs(rise) < CLEAR_MOVE else "rose" if rise > 0 else "fell"
    if "score" in figures:
        words["past"] = show_past(figures["score"], config)
    if "fell_at" in figures:
        words["fell_on"] = calendar.show(datetime.fromtimestamp(figures["fell_at"], UTC))
    return words


def rules_of_chart(chart: str) -> tuple[str, ...]:
    """The names of the rules whose incidents are shaded on the chart of this history column."""
    return tuple(name for name, rule in RULES.items() if rule.chart == chart)


def check_rule(name: str) -> None:
    """Raise an `InputError` with a hint if there is no rule of this name."""
    if name not in RULES:
        raise InputError(f'There is no rule "{name}".{did_you_mean(name, RULES)} The rules: {", ".join(RULES)}.')
