"""The traffic lights that head the pack, with their limits.

A test on many rows finds gaps that do not matter, and a gap on few rows may be chance. So a light needs both.
"""

from typing import TYPE_CHECKING, NamedTuple

from rocmonitor.alerts.cutoffs import barring_unlabelled
from rocmonitor.alerts.model_checks import SHIFTED_PSI
from rocmonitor.queries.validation import Ranked, Validation
from rocmonitor.report.formatting import counted
from rocmonitor.stats import Roc

if TYPE_CHECKING:
    import pandas as pd

FEWEST_SCORES, STABLE_PSI = 100, 0.1
RED, AMBER, GREY, GREEN = WORST_FIRST = "red", "amber", "not judged", "green"
P_VALUES = 0.05, 0.01  # each pair of limits is for amber and for red
AUC_FALLS, ODDS_RATIOS, MISSING_SHARES = (0.01, 0.03), (1.1, 1.25), (0.05, 0.25)
BAND_ODDS_RATIO = 1.5
AUC_LIMITS = "Amber: a fall of {0} with p < {2}. Red: {1} with p < {3}.".format(*AUC_FALLS, *P_VALUES)
ODDS_LIMITS = (
    "Amber: odds off by a factor of {0} with p < {2}, or in a band by {4}. Red: {1} times higher with p < {3}."
).format(*ODDS_RATIOS, *P_VALUES, BAND_ODDS_RATIO)
MISSING_LIMITS = "Amber: {:.0%} of either. Red: {:.0%}.".format(*MISSING_SHARES)


class Light(NamedTuple):
    """One line of the summary."""

    check: str
    colour: str
    finding: str
    limits: str


def read_lights(found: Validation) -> list[Light]:
    """Judge the range. A check that does not apply to this monitor is left out."""
    checks = [
        ("Ranking", _ranking(found), AUC_LIMITS),
        ("Outcomes against the reference", _outcomes(found), ODDS_LIMITS),
        ("Outcomes against the scores", _stated(found) if found.has_stated_rates else None, "As above."),
        ("Score stability", _stability(found), f"Amber: a PSI of {STABLE_PSI}. Red: {SHIFTED_PSI}."),
        ("Feature stability", _features(found), "As above."),
        ("Segments", _segments(found), "As for the ranking, with p multiplied by the number of segments."),
        ("Completeness", _completeness(found), MISSING_LIMITS),
        ("Incidents", _incidents(found), "Amber: one in the range. Red: one open at its end."),
    ]
    return [Light(check, *result, limits) for check, result, limits in checks if result]


def verdict(lights: list[Light]) -> tuple[str, str]:
    """The worst colour, and a sentence that names the checks that are not green."""
    sentences = []
    for colour in (RED, AMBER, GREY):
        if checks := [light.check.lower() for light in lights if light.colour == colour]:
            sentences.append(f"{colour.capitalize()}: {', '.join(checks)}.")
    worst = min((light.colour for light in lights), key=WORST_FIRST.index)
    return worst, " ".join(sentences) or "Every check is green."


def ranking_colour(ranked: Ranked, tests: int = 1) -> str:
    """Judge the fall of an AUC, as one of so many `tests`."""
    change = ranked.change
    return _colour(-change.difference, AUC_FALLS, change.p_value * tests) if change else GREY


def psi_colour(psi: float) -> str:
    """Judge the PSI of the scores or of a feature."""
    return _colour(psi, (STABLE_PSI, SHIFTED_PSI))


def show_p(p_value: float) -> str:
    """Write "p = 0.03" or "p < 0.001"."""
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.2g}"


def _colour(size: float, limits: tuple[float, float], p_value: float = 0.0) -> str:
    is_amber, is_red = (size >= limit and p_value < level for limit, level in zip(limits, P_VALUES, strict=True))
    return RED if is_red else AMBER if is_amber else GREEN


def _why_not_judged(found: Validation) -> str | None:
    roc = found.ranked.roc
    if not found.mature:
        return "No period is mature: labels are still awaited."
    if not found.ranked.has_enough_labels:
        return f"There are too few labels: {counted(roc.positives, 'positive')}, {counted(roc.negatives, 'negative')}."
    if found.ranked.reference is None:
        return "There is no reference with labels yet."
    return "These periods are the reference." if found.in_reference(found.mature) == len(found.mature) else None


def _ranking(found: Validation) -> tuple[str, str]:
    (_, roc, reference), change = found.ranked, found.ranked.change
    figure = f"AUC {roc.auc:.3f} (Gini {roc.gini:.3f})" if found.ranked.has_enough_labels else ""
    if reason := _why_not_judged(found):
        return GREY, f"{figure}. {reason}" if figure else reason
    assert reference and change
    low, high = change.interval
    difference = f"a change of {change.difference:+.3f} ({low:+.3f} to {high:+.3f}, {show_p(change.p_value)})"
    return ranking_colour(found.ranked), f"{figure} against {reference.auc:.3f} in the reference: {difference}."


def _outcomes(found: Validation) -> tuple[str, str]:
    if reason := _why_not_judged(found):
        return GREY, reason
    return _level(found.ranked.roc, found.ranked.reference, "the same scores gave {:.2%} in the reference")


def _stated(found: Validation) -> tuple[str, str]:
    colour, finding = _level(found.ranked.roc, None, "the scores state {:.2%}")
    reference = found.ranked.reference
    if colour != GREEN and reference and _level(reference, None, "")[0] != GREEN:
        then = reference.calibration([]).iloc[0]
        finding += f" The reference was off too: {then.observed_rate:.2%} for {then.expected_rate:.2%}."
    return colour, finding


def _level(roc: Roc, reference: Roc | None, expectation: str) -> tuple[str, str]:
    """Judge all rows together and then each band, as gaps in opposite directions cancel out."""
    (whole,) = _gaps(roc.calibration([], reference))  # with no threshold between bands, there is only one
    bands = _gaps(roc.calibration(10, reference))
    colour = _colour(whole.factor, ODDS_RATIOS, whole.p_value)
    finding = f"{whole.observed:.2%} were positive, where {expectation.format(whole.expected)}"
    finding += f" ({show_p(whole.p_value)})."
    far_off = [band for band in bands if band.factor >= BAND_ODDS_RATIO and band.p_value * len(bands) < P_VALUES[1]]
    if colour == GREEN and far_off:
        worst = min(far_off, key=lambda band: band.p_value)
        return AMBER, f"{finding} But one band had {worst.observed:.2%} for {worst.expected:.2%}."
    if colour == RED and whole.observed < whole.expected:  # fewer positives than expected do less harm
        return AMBER, finding
    return colour, finding


class _Gap(NamedTuple):
    expected: float
    observed: float
    p_value: float  # two-sided

    @property
    def factor(self) -> float:
        """By how much the higher odds exceed the lower."""
        low, high = sorted(max(rate, 1e-12) / max(1 - rate, 1e-12) for rate in (self.expected, self.observed))
        return high / low


def _gaps(bands: "pd.DataFrame") -> list[_Gap]:
    rows = bands[["expected_rate", "observed_rate", "p_value"]].dropna().to_numpy().tolist()
    return [_Gap(expected, observed, 2 * min(p_value, 1 - p_value)) for expected, observed, p_value in rows]


def _stability(found: Validation) -> tuple[str, str]:
    psi = found.baseline.profile.psi(found.counters) if found.baseline else None
    if psi is None or found.counters.scores.count < FEWEST_SCORES:
        return GREY, f"It takes a reference and {FEWEST_SCORES} scored rows."
    if found.in_reference(found.periods) == len(found.periods):
        return GREY, "These periods are the reference."
    return psi_colour(psi), f"PSI {psi:.3f} over the reference’s deciles."


def _features(found: Validation) -> tuple[str, str] | None:
    if not found.features:
        return None
    if (scores := _stability(found))[0] == GREY:
        return scores
    worst, moved = found.features[0], sum(row["psi"] >= STABLE_PSI for row in found.features)
    finding = f"{moved or 'None'} of {counted(len(found.features), 'feature')} moved."
    return psi_colour(worst["psi"]), f"{finding} The highest PSI is {worst['psi']:.3f}, of {worst['name']}."


def _segments(found: Validation) -> tuple[str, str] | None:
    if not found.segments:
        return None
    judged = [each for each in found.segments if each.change]
    if (reason := _why_not_judged(found)) or not judged:
        return GREY, reason or "None has a reference and enough labels."
    fallen = [each for each in judged if ranking_colour(each, len(judged)) != GREEN]
    finding = f"The AUC fell in {len(fallen) or 'none'} of the {len(judged):,} that can be judged"
    if not fallen:
        return GREEN, f"{finding}."
    colour = min((ranking_colour(each, len(judged)) for each in fallen), key=WORST_FIRST.index)
    name, roc, reference = fallen[0]
    return colour, f"{finding}, most in {name}: from {reference and reference.auc:.3f} to {roc.auc:.3f}."


def _completeness(found: Validation) -> tuple[str, str]:
    unscored = found.counters.unscored / found.counters.row_count
    mature, cutoff = found.mature_counters, found.label_cutoff
    mature = mature if cutoff is None else barring_unlabelled(mature, cutoff, found.config.higher_is)
    unlabelled = mature.unlabelled.count / (mature.row_count or 1)
    finding = f"{unscored:.1%} of rows have no score"
    which = "mature ones" if found.label_cutoff is None else "mature ones before the cut-off"
    finding += f", and {unlabelled:.1%} of the {which} no label." if found.mature else "."
    return _colour(max(unscored, unlabelled), MISSING_SHARES), finding


def _incidents(found: Validation) -> tuple[str, str]:
    incidents = found.review.real_incidents
    still_open = [row for row in incidents if found.review.fires_at_end(row)]
    if not incidents:
        return GREEN, "None."
    rules = ", ".join(dict.fromkeys(row["rule"] for row in still_open or incidents))
    finding = f"{counted(len(incidents), 'incident')}, {len(still_open) or 'none'} open at the end: {rules}."
    return RED if still_open else AMBER, finding
