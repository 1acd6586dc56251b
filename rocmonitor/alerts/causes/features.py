"""Features as causes: how each has changed, weighed by how much it bears on the score."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rocmonitor.alerts.causes.cause import SURELY, Bar, Cause, sureness
from rocmonitor.alerts.wording import show_share
from rocmonitor.stats.arrays import Flags
from rocmonitor.stats.feature_change import AFTER, BEFORE, FeatureChange, ScoreEffect
from rocmonitor.stats.features import FIRST_TEXT, MISSING, OTHER, Features, numbers_of

LIKELY_EFFECT = 0.15  # in standard deviations of the score
BREAK_FACTOR = 2  # a break is a likelier cause than a drift with the same effect
FAIR_PART = 0.25  # of the move of the mean score
SHIFTED_PSI, SHARP_FACTOR = 0.1, 2  # a feature has changed if it reaches the one, or a band's share the other
SLIGHT_BEARING = 0.1
NAMED_VALUES = 3
SMALL_SHARE, LARGE_SHARE = 0.004, 0.2


def compare_features(before: Sequence[Features], after: Features) -> dict[str, FeatureChange]:
    """Hold each feature that both have against the periods of the reference."""
    reference = Features.merge(before)
    if reference.in_log_odds != after.in_log_odds:
        reference, after = reference.in_plain_scores(), after.in_plain_scores()
    known = {name: counts for name, counts in reference.counts.items() if name in after.counts}
    return {name: FeatureChange(counts, after.counts[name]) for name, counts in known.items()}


def feature_figures(change: FeatureChange) -> dict[str, Any]:
    """The missing share, the PSI and the new values, commonest first."""
    new = np.flatnonzero(change.is_new)
    return {
        "missing_share": change.missing_shares[AFTER],
        "reference_missing_share": change.missing_shares[BEFORE],
        "psi": change.psi,
        "new_values": [name for at in new[(-change.counts[AFTER, new]).argsort()] if (name := _name(change, at))],
        "new_share": change.share_of(change.is_new)[AFTER],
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
            size, is_unusual = effect.weigh([each.counts[name] for each in before if name in each.counts], periods)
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
        if is_likely or is_sharp or change.psi >= SHIFTED_PSI:
            aside = " It hardly bears on the score." if bearing < SLIGHT_BEARING and not is_likely else ""
            figures = feature_figures(change) | {"effect": size, "bearing": bearing}
            weight, text = suspicion / (suspicion + LIKELY_EFFECT), f"{name}, {text}.{aside}"
            causes.append(Cause("feature", name, text, figures, weight, is_likely, "Share of rows", _bars(change)))
    return causes


def _mean_and_spread(parts: Sequence[Features]) -> tuple[float, float]:
    rows, total, squares = np.sum([part.moments for part in parts], axis=0).tolist()
    return total / rows, max(squares / rows - (total / rows) ** 2, 0) ** 0.5


def _describe(change: FeatureChange, effect: ScoreEffect) -> tuple[str, float]:
    """Tell of a break if one is a fair part of the change, and otherwise of the drift. Give the share that broke."""
    under, over = change.beyond
    is_common = change.shares.max(axis=0) > LARGE_SHARE
    is_value = (change.keys < OTHER) & (change.has_few_numbers | ~change.is_number | is_common)
    # Of the single values, tell of one that has moved far, by choice a risen one that adds much to the score.
    gains = np.diff(np.sqrt(change.shares), axis=0)[0]
    moves = np.maximum(gains, -gains / 3) * (np.abs(effect.curve[change.fine_bands]) + LIKELY_EFFECT)
    moved = int(np.where(is_value, moves, -1).argmax())
    breaks = {  # the first of equals is told
        "are missing": change.keys == MISSING,
        f"are new: {_listed(change, change.is_new)}": change.is_new,
        "are above any in the reference": over,
        "are below any in the reference": under,
    }
    if is_value[moved]:
        breaks[f"are {_value_in(change, moved)}"] = change.keys == change.keys[moved]
    sizes = {phrase: np.diff(np.sqrt(change.share_of(cells)))[0] ** 2 for phrase, cells in breaks.items()}
    phrase = next(phrase for phrase, size in sizes.items() if size >= 0.9 * max(sizes.values()))
    before, after = change.share_of(breaks[phrase])
    told = f"where {show_share(after)} of values {phrase}"
    if before or phrase == "are missing":
        told += f", against {show_share(before)}"
    usual, now = change.quartiles(BEFORE), change.quartiles(AFTER)
    is_break = phrase == "are missing" or after > SHARP_FACTOR * before or after > 0.99
    broken_share = max(after - before, 0.0) if is_break else 0.0
    if not (usual and now) or change.has_few_numbers or _span(now) == _span(usual):
        return told if sizes[phrase] else "whose values have changed", broken_share
    drift = f"middle half of values is {_span(now)}, against {_span(usual)}"
    if sizes[phrase] < (np.diff(np.sqrt(change.band_shares), axis=0) ** 2).sum() / 4:
        return f"whose {drift}", 0.0
    return f"{told}; its {drift}" if "reference" in phrase and after > LARGE_SHARE else told, broken_share


def _span(ends: Sequence[float], digits: int = 2) -> str:
    low, high = ends
    return _number(low, digits=4) if low == high else f"{_number(low, high, digits)} to {_number(high, low, digits)}"


def _value_in(change: FeatureChange, cell: int) -> str:
    """The value behind a cell. The later rows' own cells may be finer, as when they are stuck at one number."""
    if not change.is_number[cell] or not change.shift or not change.keys[cell]:
        return _name(change, cell) or "one rare value"
    low, high, after = change.keys[cell], change.keys[cell] + 2**change.shift, change.sides[AFTER]
    inside = after.keys[(after.keys >= low) & (after.keys < high)]
    if len(inside) == 1 and not after.shift:
        return _name(change, cell, int(inside[0])) or ""
    return f"from {_span(numbers_of([low, high]).tolist(), digits=3)}"


def _listed(change: FeatureChange, cells: Flags) -> str:
    places = np.flatnonzero(cells)
    names = [
        name for at in places[(-change.counts[AFTER, places]).argsort()][:NAMED_VALUES] if (name := _name(change, at))
    ]
    others = len(places) - len(names)
    if not others:
        return ", ".join(names)
    return f"{', '.join(names)} and {others:,} more" if names else "each too rare to name"


def _name(change: FeatureChange, cell: int, key: int | None = None) -> str | None:
    key = int(change.keys[cell]) if key is None else key
    if key < FIRST_TEXT:
        number = float(numbers_of([key])[0])
        return f"{number:.0f}" if number.is_integer() and abs(number) < 2**16 else _number(number, digits=4)
    return change.sides[AFTER].names.get(key) or change.sides[BEFORE].names.get(key)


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
        if not change.is_number[first]:
            alone = _name(change, first) if len(keys) == 1 else None
            label = "(missing)" if keys[0] == MISSING else alone or "(others)"
        elif change.has_few_numbers or (len(keys) == 1 and not change.shift):
            label = _name(change, first) or ""
        else:
            label = _span(numbers_of([keys[0], keys[-1] + 2**change.shift - 1]).tolist(), digits=3)
        bars.append(Bar(label, *change.share_of(cells)))
    return bars
