"""Features as causes: how each has changed, weighed by how much it bears on the score."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rocmonitor.alerts.causes.cause import SURELY, Bar, Cause, sureness
from rocmonitor.alerts.wording import show_share
from rocmonitor.errors import escaped
from rocmonitor.stats.arrays import Flags, Integers
from rocmonitor.stats.feature_change import AFTER, BEFORE, LARGE_SHARE, FeatureChange, ScoreEffect
from rocmonitor.stats.features import (
    CARD_NUMBER,
    FEWEST_TO_JUDGE,
    FIRST_TEXT,
    LONG_NUMBER,
    MISSING,
    OTHER,
    Features,
    numbers_of,
)

LIKELY_EFFECT = 0.15  # in standard deviations of the score
BREAK_FACTOR = 2  # a break is a likelier cause than a drift with the same effect
FAIR_PART = 0.25  # of the move of the mean score
SHIFTED_PSI, SHARP_FACTOR = 0.1, 2  # a feature has changed if it reaches the one, or a band's share the other
SLIGHT_BEARING = 0.1
NAMED_VALUES = 3
SMALL_SHARE = 0.004
DAY = 86_400
UNNAMED = "are one value"


def compare_features(before: Sequence[Features], after: Features) -> dict[str, FeatureChange]:
    """Hold each feature that both have, in the same form, against the periods of the reference."""
    reference = Features.merge(before)
    if reference.in_log_odds != after.in_log_odds:
        reference, after = reference.in_plain_scores(), after.in_plain_scores()
    known = {name: counts for name, counts in reference.counts.items() if name in after.counts}
    return {
        name: FeatureChange(counts, after.counts[name])
        for name, counts in known.items()
        if counts.has_form_of(after.counts[name])
    }


def feature_figures(change: FeatureChange) -> dict[str, Any]:
    """The missing share, the PSI and the new values, commonest first."""
    new = np.flatnonzero(change.is_new)
    return {
        "missing_share": change.missing_shares[AFTER],
        "reference_missing_share": change.missing_shares[BEFORE],
        "psi": change.psi,
        "new_values": [name for at in new[(-change.counts[AFTER, new]).argsort()] if (name := _name(change, at))],
        "new_share": change.new_share,
        "out_of_range_share": change.share_of(np.logical_or(*change.beyond))[AFTER],
    }


def feature_causes(before: Sequence[Features], after: Features, periods: int, least_effect: float) -> list[Cause]:
    """The features that have changed over so many `periods`. One is likely from the `least_effect` on."""
    if not all(each.in_log_odds for each in (*before, after)):
        before, after = [each.in_plain_scores() for each in before], after.in_plain_scores()
    mean, spread = _mean_and_spread(before)
    move, widening = (np.subtract(_mean_and_spread([after]), (mean, spread)) / (spread or 1)).tolist()
    found = []
    for name, change in compare_features(before, after).items():
        effect = ScoreEffect(change, spread or 1)
        shares = effect.counts / change.rows[:, None]
        # A band that is all but empty looks surer than it is unless it gets a row.
        cautious = np.minimum(shares + 1 / change.rows[:, None], shares.max(axis=0))
        is_sure = sureness(cautious[BEFORE], cautious[AFTER], change.rows) > SURELY
        if is_sure.any() or change.psi > 3 * SURELY**2 * (1 / change.rows).sum():
            own = [each.counts[name] for each in before if name in each.counts]
            size, is_unusual = effect.weigh(
                [each for each in own if change.sides[BEFORE].is_old or not each.is_old], periods
            )
            is_far = shares.max(axis=0) > np.maximum(SHARP_FACTOR * shares.min(axis=0), SMALL_SHARE)
            found.append((size, name, change, effect, is_unusual, (is_sure & is_far).any()))

    # A feature that offsets others seems not to bear on the score. It is suspect if it broke and nothing else did it.
    unexplained = max(np.hypot(move, widening) - max((size for size, *_ in found), default=0), 0)
    causes = []
    for size, name, change, effect, is_unusual, is_sharp in found:
        text, broken_share = _describe(change, effect)
        bearing = float(effect.bearings[BEFORE])
        suspicion = BREAK_FACTOR * size if broken_share else size
        if is_unusual:
            suspicion = max(suspicion, broken_share * unexplained)
        is_likely = bool(suspicion >= max(least_effect, FAIR_PART * abs(move)))
        is_break = bool(is_unusual and broken_share and _has_broken(change))
        if is_likely or is_sharp or change.psi >= SHIFTED_PSI:
            aside = " It hardly bears on the score." if bearing < SLIGHT_BEARING and not is_likely else ""
            figures = feature_figures(change) | {"effect": size, "bearing": bearing}
            weight, text = suspicion / (suspicion + LIKELY_EFFECT), f"{escaped(name)}, {text}.{aside}"
            bars = "Share of rows", _bars(change)
            causes.append(Cause("feature", name, text, figures, weight, is_likely, *bars, is_break))
    return causes


def _has_broken(change: FeatureChange) -> bool:
    """Seasons take a feature past its reference's range too. They do not empty it, freeze it or give it a new code."""
    gains = np.diff(change.shares, axis=0)[0]
    is_stuck = (change.shares[AFTER] > 0.99) & (gains > LARGE_SHARE)
    is_new_code = change.is_new & ~change.is_number & (gains > LARGE_SHARE)
    return bool((is_stuck | is_new_code | ((change.keys == MISSING) & (gains > LARGE_SHARE))).any())


def _mean_and_spread(parts: Sequence[Features]) -> tuple[float, float]:
    rows, total, squares = np.sum([part.moments for part in parts], axis=0).tolist()
    return total / rows, max(squares / rows - (total / rows) ** 2, 0) ** 0.5


def _describe(change: FeatureChange, effect: ScoreEffect) -> tuple[str, float]:
    """Tell of a break if one is a fair part of the change, and otherwise of the drift. Give the share that broke."""
    breaks = _breaks(change, effect)
    sizes = {phrase: np.diff(np.sqrt(shares))[0] ** 2 for phrase, shares in breaks.items()}
    phrase = next(phrase for phrase, size in sizes.items() if size >= 0.9 * max(sizes.values()))
    before, after = breaks[phrase]
    told = f"where {show_share(after)} of values {phrase}"
    if phrase == UNNAMED:
        told = f"where one value, in {show_share(after)} of rows, stands out"
    if before or phrase == "are missing":
        told += f", against {show_share(before)}"
    usual, now = change.quartiles(BEFORE), change.quartiles(AFTER)
    is_break = phrase == "are missing" or after > SHARP_FACTOR * before or after > 0.99
    is_turnover = phrase.startswith("are new") and change.is_turnover
    broken_share = max(after - before, 0.0) if is_break and not is_turnover else 0.0
    if not (usual and now) or change.has_few_numbers or _span(change, now) == _span(change, usual):
        return told if sizes[phrase] else "whose values have changed", broken_share
    drift = f"middle half of values is {_span(change, now)}, against {_span(change, usual)}"
    if sizes[phrase] < (np.diff(np.sqrt(change.band_shares), axis=0) ** 2).sum() / 4:
        return f"whose {drift}", 0.0
    return f"{told}; its {drift}" if "reference" in phrase and after > LARGE_SHARE else told, broken_share


def _breaks(change: FeatureChange, effect: ScoreEffect) -> dict[str, tuple[float, float]]:
    """The ways in which a feature may have broken, with their shares of each side. The first of equals is told."""
    under, over = change.beyond
    new = {}
    if listed := _listed(change, change.is_new):
        new[f"are new: {listed}"] = 0.0, change.new_share
    beyond = {
        "are above any in the reference": change.share_of(over),
        "are below any in the reference": change.share_of(under),
    }
    is_range = not change.has_few_numbers and np.count_nonzero(change.is_new & change.is_number) > NAMED_VALUES
    breaks = {"are missing": change.share_of(change.keys == MISSING)} | (beyond | new if is_range else new | beyond)
    is_common = change.shares.max(axis=0) > LARGE_SHARE
    is_repeated = (change.counts.max(axis=0) >= FEWEST_TO_JUDGE) & (not change.shift)
    is_value = (change.keys < OTHER) & (change.has_few_numbers | ~change.is_number | is_common | is_repeated)
    is_value[list(change.single_numbers)] = True
    # Of the single values, tell of one that has moved far, by choice a risen one that adds much to the score.
    gains = np.diff(np.sqrt(change.shares), axis=0)[0]
    moves = np.maximum(gains, -gains / 3) * (np.abs(effect.curve[change.fine_bands]) + LIKELY_EFFECT)
    if is_value[moved := int(np.where(is_value, moves, -1).argmax())]:
        value = _name(change, moved) or (change.is_number[moved] and f"from {_label(change, change.keys[[moved]])}")
        breaks[f"are {value}" if value else UNNAMED] = change.share_of(change.keys == change.keys[moved])
    return breaks


def _listed(change: FeatureChange, cells: Flags) -> str:
    """Name the commonest. One value that has no name is better told as standing out."""
    places = np.flatnonzero(cells)
    commonest = places[(-change.counts[AFTER, places]).argsort()][:NAMED_VALUES]
    names = [name for at in commonest if (name := _name(change, at))]
    if not names:
        return "too rare or too personal to name" if len(places) > 1 else ""
    if change.new_share > change.share_of(cells)[AFTER] + SMALL_SHARE:  # some of them were pooled
        return f"{', '.join(names)} and more"
    others = len(places) - len(names)
    return ", ".join(names) + (f" and {others:,} more" if others else "")


def _name(change: FeatureChange, cell: int) -> str | None:
    """The one value behind a cell, if there is one and it may be shown."""
    key = int(change.keys[cell])
    if key in change.names or key >= FIRST_TEXT:
        return change.names.get(key)
    if change.shift and cell not in change.single_numbers:
        return None if key else "0"
    number = float(numbers_of([change.single_numbers.get(cell, key)])[0])
    if _is_time(change):
        return _time(number, with_clock=bool(number % DAY))
    may_be_id = abs(number) >= LONG_NUMBER and (change.is_private or change.shift or abs(number) >= CARD_NUMBER)
    return f"{number:.0f}" if number.is_integer() and not may_be_id else _number(number, digits=4)


def _label(change: FeatureChange, keys: Integers) -> str:
    """The span of some neighbouring cells of numbers."""
    return _span(change, numbers_of([keys[0], keys[-1] + 2**change.shift - 1]).tolist(), digits=3)


def _span(change: FeatureChange, ends: Sequence[float], digits: int = 2) -> str:
    low, high = ends
    if _is_time(change):
        first, last = (_time(end, with_clock=0 < high - low < DAY) for end in ends)
    else:
        first, last = _number(low, high, digits), _number(high, low, digits)
    return first if first == last else f"{first} to {last}"


def _is_time(change: FeatureChange) -> bool:
    return all(side.is_time or side.keys[0] >= FIRST_TEXT for side in change.sides)


def _time(seconds: float, with_clock: bool) -> str:
    moment = np.datetime64(int(np.clip(seconds, -CARD_NUMBER, CARD_NUMBER)), "s")
    return str(np.datetime_as_string(moment, "s" if with_clock else "D")).replace("T", " ")


def _number(value: Any, unlike: Any = None, digits: int = 2) -> str:
    """A number in so many digits, or in as many more as tell it from another."""
    while digits < 5 and unlike is not None and f"{value:.{digits}g}" == f"{unlike:.{digits}g}":
        digits += 1
    return f"{float(f'{value:.{digits}g}'):,.10g}"


def _bars(change: FeatureChange) -> list[Bar]:
    """The bands of the PSI, with the values beyond the reference's on their own."""
    under, over = change.beyond
    groups = change.bands if change.has_few_numbers else np.select([under, over], [-1, -2], change.bands)
    bars = []
    for first in np.sort(np.unique(groups, return_index=True)[1]):
        cells = groups == groups[first]
        keys = change.keys[cells]
        if len(keys) == 1 and (name := _name(change, first)):
            label = name
        elif change.is_number[first] and (under[first] or over[first] or not change.is_new[cells].all()):
            label = _label(change, keys)
        elif len(keys) == 1:
            label = {MISSING: "(missing)", OTHER: "(others)"}.get(int(keys[0]), "(one value)")
        else:
            label = "(new values)" if change.is_new[cells].all() else "(others)"
        bars.append(Bar(label, *change.share_of(cells)))
    return bars
