"""Features as causes: how each has changed, weighed by how much it bears on the score."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from rocmonitor.alerts.causes.cause import Bar, Cause, Question, sureness
from rocmonitor.alerts.wording import show_share
from rocmonitor.config import ALL
from rocmonitor.errors import escaped
from rocmonitor.stats.arrays import Flags, Integers
from rocmonitor.stats.feature_change import AFTER, BEFORE, LARGE_SHARE, FeatureChange, ScoreEffect
from rocmonitor.stats.feature_course import SURELY, Break, FeatureCourse
from rocmonitor.stats.features import (
    CARD_NUMBER,
    FEWEST_TO_JUDGE,
    FIRST_TEXT,
    LONG_NUMBER,
    MISSING,
    OTHER,
    FeatureCounts,
    Features,
    numbers_of,
)
from rocmonitor.stats.means import TINY

LIKELY_EFFECT = 0.15  # in standard deviations of the score
BREAK_FACTOR = 2  # a break is a likelier cause than a drift with the same effect
FAIR_PART, GOOD_PART = 0.25, 0.5  # of a move of the scores, and of a fall in AUC
SHIFTED_PSI, SHARP_FACTOR = 0.1, 2  # a feature has changed if it reaches the one, or a band's share the other
SLIGHT_BEARING = 0.1
NAMED_VALUES = 3
SMALL_SHARE = 0.004
DAY = 86_400
UNNAMED, ARE_MISSING = "are one value", "are missing"


class Fall(NamedTuple):
    """A fall in AUC. Its figures are None while they are unknown."""

    usual: float | None
    now: float | None

    @property
    def narrowing(self) -> float:
        """The part of their spread that scores which mean what they did would have to lose, to fall so far.

        The two labels' scores then lie that much nearer, and the AUC is the normal distribution of their distance.
        """
        if self.usual is None or self.now is None or not 0 < self.now < self.usual < 1 or self.usual <= 0.5:
            return np.inf
        return 1 - NormalDist().inv_cdf(self.now) / NormalDist().inv_cdf(self.usual)


class Changed(NamedTuple):
    """A feature that surely differs from the reference."""

    change: FeatureChange
    effect: ScoreEffect
    size: float  # of that effect, beyond what the reference's own periods show
    is_sharp: bool  # whether some band's share has changed by a large factor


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


@dataclass(frozen=True)
class FeatureSearch:
    """The features of some `periods`, held against each period of the reference.

    Attributes:
        later: Reads the features of these periods and of some earlier ones, by period. It is called only if needed.
        horizon: The first of those, if there are yet earlier ones since the reference.
    """

    before: Sequence[Features]
    after: Features
    periods: range
    later: Callable[[], Mapping[int, Features]]
    horizon: int | None

    def course(self, name: str) -> FeatureCourse:
        """One feature over time, in the periods that have it in today's form."""
        later = {at: each.counts[name] for at, each in self.later().items() if self._has(each, name)}
        return FeatureCourse(self._reference_of(name), later, self.periods.start)

    def causes(self, question: Question, least_effect: float, fall: Fall | None) -> list[Cause]:
        """The features that have changed. For a `fall` in AUC, an effect on the score proves nothing by itself."""
        before, after = self.before, self.after
        if not all(each.in_log_odds for each in (*before, after)):
            before, after = [each.in_plain_scores() for each in before], after.in_plain_scores()
        mean, spread = _mean_and_spread(before)
        move, widening = (np.subtract(_mean_and_spread([after]), (mean, spread)) / (spread or 1)).tolist()
        changed = dict(self._changed(before, after, spread or 1))
        # A feature that offsets others seems not to bear on the score. It is suspect if it broke and no other did it.
        unexplained = max(np.hypot(move, widening) - max((each.size for each in changed.values()), default=0), 0)
        causes, least_harm = [], max(least_effect, 0 if fall else FAIR_PART * abs(move))
        for name, (change, effect, size, is_sharp) in changed.items():
            course, bearing = self.course(name), float(effect.bearings[BEFORE])
            broken, harm = course.broken, 0.0
            if broken:
                harm = BREAK_FACTOR * np.hypot(broken.share * max(bearing, size), broken.pull / (spread or 1))
                harm = max(harm, broken.share * unexplained)
            is_harmful = bool(broken and harm >= least_harm and broken.share >= GOOD_PART * _change_in_flags(question))
            is_large = broken and broken.share >= LARGE_SHARE and bearing >= SLIGHT_BEARING
            if is_break := bool(is_harmful or is_large or (broken and question.rule == "missing_scores")):
                is_likely = True
            elif question.segment != ALL or size < least_effect:  # a drift of all rows says nothing of one segment
                is_likely = False
            elif fall:
                is_likely = self._narrowing(name, effect, spread or 1) >= GOOD_PART * fall.narrowing
            else:
                is_likely = _part_of_move(effect, move, widening) >= FAIR_PART
            if is_likely or is_sharp or broken or change.psi >= SHIFTED_PSI:
                text = _describe(change, effect, broken if is_break or not is_likely else None)
                text += "." if question.segment == ALL else " (of all rows)."
                text += " It hardly bears on the score." if bearing < SLIGHT_BEARING and not is_likely else ""
                figures = feature_figures(change) | {"effect": size, "bearing": bearing}
                weight = max(harm, size) / (max(harm, size) + LIKELY_EFFECT)
                began = course.began if is_break or course.began != self.horizon else None
                found = bool(is_likely), "Share of rows", _bars(change), is_break, is_harmful, began
                causes.append(Cause("feature", name, f"{escaped(name)}, {text}", figures, weight, *found))
        return causes

    def _changed(self, before: Sequence[Features], after: Features, spread: float) -> Iterator[tuple[str, Changed]]:
        for name, change in compare_features(before, after).items():
            effect = ScoreEffect(change, spread)
            shares = effect.counts / change.rows[:, None]
            # A band that is all but empty looks surer than it is unless it gets a row.
            cautious = np.minimum(shares + 1 / change.rows[:, None], shares.max(axis=0))
            is_sure = sureness(cautious[BEFORE], cautious[AFTER], change.rows) > SURELY
            if is_sure.any() or change.psi > 3 * SURELY**2 * (1 / change.rows).sum():
                size = effect.weigh(self._reference_of(name), len(self.periods))
                is_far = shares.max(axis=0) > np.maximum(SHARP_FACTOR * shares.min(axis=0), SMALL_SHARE)
                yield name, Changed(change, effect, size, bool((is_sure & is_far).any()))

    def _narrowing(self, name: str, effect: ScoreEffect, spread: float) -> float:
        """The part of a period's spread of scores that a feature's move has taken, as far as the scores confirm it.

        The AUC's normal takes in the periods since the reference, so the spread must be under theirs too.
        """
        later = {at: each for at, each in self.later().items() if self._has(each, name)}
        reference = [each for each in self.before if self._has(each, name)]
        earlier = [each for at, each in later.items() if at < self.periods.start]
        own = [each for at, each in later.items() if at in self.periods]
        if not own or len({each.in_log_odds for each in (*self.before, *later.values())}) > 1:
            return 0.0
        parts = []
        for usual in (reference, earlier) if earlier else (reference,):
            was, now = (_variance_within(side) / spread**2 for side in (usual, own))
            added, adds = (effect.variance_within([each.counts[name] for each in side]) for side in (usual, own))
            parts.append(1 - np.sqrt(max(now, was + adds - added) / was) if was else 0.0)
        return float(min(parts))

    def _reference_of(self, name: str) -> list[FeatureCounts]:
        return [each.counts[name] for each in self.before if self._has(each, name)]

    def _has(self, period: Features, name: str) -> bool:
        return name in period.counts and period.counts[name].has_form_of(self.after.counts[name])


def _change_in_flags(question: Question) -> float:
    """The share of all rows that have crossed the threshold. A break of far fewer rows cannot be the cause."""
    figures = question.figures
    is_known = question.segment == ALL and "reference_flag_rate" in figures
    return abs(figures["flag_rate"] - figures["reference_flag_rate"]) if is_known else 0.0


def _part_of_move(effect: ScoreEffect, move: float, widening: float) -> float:
    """How much of the change in the scores' mean and spread is gone once what a feature foretells is taken off."""
    foretold = np.sqrt(max(1 + effect.widening, 0)) - 1
    return float(1 - np.hypot(move - effect.move, widening - foretold) / max(np.hypot(move, widening), TINY))


def _variance_within(periods: Sequence[Features]) -> float:
    """The variance of the scores about the mean of their own period."""
    rows, totals, squares = np.array([each.moments for each in periods]).T
    return float(max((squares - totals**2 / rows.clip(1)).sum(), 0) / max(rows.sum(), 1))


def _mean_and_spread(parts: Sequence[Features]) -> tuple[float, float]:
    rows, total, squares = np.sum([part.moments for part in parts], axis=0).tolist()
    return total / rows, max(squares / rows - (total / rows) ** 2, 0) ** 0.5


def _describe(change: FeatureChange, effect: ScoreEffect, broken: Break | None) -> str:
    """Tell of one kind of value if the feature broke or that is a fair part of its change, and else of the drift."""
    breaks = _breaks(change, effect)
    sizes = {phrase: np.diff(np.sqrt(shares))[0] ** 2 for phrase, shares in breaks.items()}
    phrase = next(phrase for phrase, size in sizes.items() if size >= 0.9 * max(sizes.values()))
    phrase = ARE_MISSING if broken and broken.is_missing else phrase
    is_slight = sizes[phrase] < FAIR_PART * (np.diff(np.sqrt(change.band_shares), axis=0) ** 2).sum()
    usual, now = change.quartiles(BEFORE), change.quartiles(AFTER)
    if usual and now and not change.has_few_numbers and _span(change, now) != _span(change, usual):
        drift = f"middle half of values is {_span(change, now)}, against {_span(change, usual)}"
        gain = breaks[phrase][AFTER] - breaks[phrase][BEFORE]
        is_drift = gain < FAIR_PART * broken.share if broken else is_slight or gain < 0
        if is_drift:
            return f"whose {drift}"
        if "reference" in phrase and breaks[phrase][AFTER] > LARGE_SHARE:
            return f"{_where(phrase, *breaks[phrase])}; its {drift}"
    moved = int(np.diff(change.shares, axis=0).argmax())
    if is_slight and not broken and change.has_few_numbers and (value := _name(change, moved)):
        return _where(f"are {value}", *change.shares[:, moved].tolist())
    return _where(phrase, *breaks[phrase]) if sizes[phrase] else "whose values have changed"


def _where(phrase: str, before: float, after: float) -> str:
    told = f"where {show_share(after)} of values {phrase}"
    if phrase == UNNAMED:
        told = f"where one value, in {show_share(after)} of rows, stands out"
    return f"{told}, against {show_share(before)}" if before or phrase == ARE_MISSING else told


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
    breaks = {ARE_MISSING: change.share_of(change.keys == MISSING)} | (beyond | new if is_range else new | beyond)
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
    low, high = numbers_of([keys[0], keys[-1] + 2**change.shift - 1]).tolist()
    return _span(change, (np.ceil(low), np.floor(high)) if change.is_whole else (low, high), digits=3)


def _span(change: FeatureChange, ends: Sequence[float], digits: int = 2) -> str:
    low, high = ends
    if _is_time(change):
        first, last = (_time(end, with_clock=0 < high - low < DAY) for end in ends)
    else:
        low, high = np.round(ends) + 0.0 if change.is_whole else ends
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
