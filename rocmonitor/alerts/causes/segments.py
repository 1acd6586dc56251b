"""Segments as causes: one that is new, and one that holds far more than its share of a change."""

from collections.abc import Callable, Iterator, Mapping
from itertools import compress
from typing import NamedTuple

import numpy as np

from rocmonitor.alerts.causes.cause import Bar, Cause, sureness
from rocmonitor.alerts.wording import label_words, show_share
from rocmonitor.config import ALL, MonitorConfig
from rocmonitor.stats import Counters
from rocmonitor.stats.arrays import Floats, Integers, union
from rocmonitor.stats.auc_split import split_auc
from rocmonitor.stats.feature_course import SURELY
from rocmonitor.stats.histogram import EMPTY

SLICES = np.arange(512) / 512  # the shares by which scores are put in bands
SMALLEST_NEW = 0.005  # of the rows
FAIR_PART = 0.25  # of a change, beyond a segment's share
SMALLEST_FALL, SMALLEST_FACTOR = 0.003, 1.25  # of the AUC and of the flag rate
FALL_SURELY = 3  # standard errors
ROWS, POSITIVES, NEGATIVES = range(3)
Bars = tuple[str, Bar, Bar]  # what they show, and the two


class Claim(NamedTuple):
    """What a segment holds of one change, and how to say so."""

    weight: float = 0.0
    text: str = ""
    figures: Mapping[str, float | None] = {}
    bars: Bars | None = None


class SegmentChanges:
    """The counters of the reference and of a range, by segment, on shared bands of scores.

    Args:
        threshold: The score from which a row is flagged. It is None where several versions scored the rows. The bands
            are then of ranks within each version, and only the ranking is compared.
        ages: How old the labels of each young period of the range are, in periods.
        periods: How many periods the range has.
        is_biased: Whether some of those have only their early labels, which mislead unless their ages are known.
        aucs_of: Gives a segment's AUC in the reference and in the range, as pages show them. None if it has none yet.
    """

    def __init__(
        self,
        sides: tuple[Mapping[str, Counters], Mapping[str, Counters]],
        threshold: float | None,
        ages: Integers,
        periods: int,
        is_biased: bool,
        aucs_of: Callable[[str], tuple[float | None, float | None]],
        config: MonitorConfig,
    ) -> None:
        self._aucs_of, self._is_biased = aucs_of, is_biased
        self._sides, self._ages, self._periods, self._config = sides, np.sort(ages), periods, config
        self._rising = config.higher_is == "positive"
        if threshold is None:
            self._edges = [{name: _rank_edges(rows) for name, rows in side[ALL].versions.items()} for side in sides]
            self._is_flagged = np.zeros(len(SLICES), bool)
        else:
            marks = [side[ALL].positives.quantiles(SLICES) for side in sides if side[ALL].positives.weight]
            cuts = union(np.array([threshold]), *marks)
            edges = union(cuts, np.nextafter(cuts, np.inf), np.array([-np.inf, np.inf]))
            self._edges = [dict.fromkeys(side[ALL].versions, edges) for side in sides]
            self._is_flagged = edges[:-1] >= threshold if self._rising else (edges[:-1] <= threshold)[::-1]
        is_young = len(ages) > 0 and bool((sides[0][ALL].changes["age"] > 0).any())
        self._has_fair_labels = is_young or not is_biased
        self._others_are_negative = config.labels.missing_is_negative or is_young
        self._whole = self._weights(ALL)

    def causes(self, *, of_ranking: bool, of_flags: bool) -> Iterator[Cause]:
        """Yield the segments that are new, or stand out in a change that is asked about, column by column."""
        names = sorted((self._sides[0].keys() | self._sides[1].keys()) - {ALL})
        for column in {name.partition("=")[0] for name in self._sides[0]} & set(self._config.segments) - {
            self._config.version
        }:
            own = [name for name in names if name.startswith(f"{column}=")]
            weights = np.stack([self._weights(name) for name in own], axis=2)
            rest = self._whole - weights.sum(axis=2)  # the values that are too small to be read
            weights = np.concatenate([weights, rest[:, :, None]], axis=2)
            rows = weights[ROWS].sum(axis=-1)
            shares = rows / rows.sum(axis=1, keepdims=True)
            claims = zip(self._auc_claims(weights, own), self._flag_claims(weights[ROWS], own), strict=True)
            for name, (before, after), of_segment in zip(own, shares.T.tolist(), claims, strict=False):
                asked = compress(of_segment, (of_ranking, of_flags))
                best = max(asked, key=lambda claim: claim.weight, default=Claim())
                is_new = name not in self._sides[0] and after >= SMALLEST_NEW
                if best.weight or is_new:
                    figures = {"share": after, "reference_share": before, "is_new": is_new}
                    figures |= {key: value for claim in of_segment for key, value in claim.figures.items()}
                    clauses = [f"is new ({show_share(after)} of rows)"] if is_new else []
                    text = f"{name}, which {' and '.join([*clauses, best.text] if best.text else clauses)}."
                    measure, *bars = best.bars or ("Share of rows", Bar(name, before, after))
                    weight = max(best.weight, 0.5 if is_new else 0)
                    yield Cause("segment", name, text, figures, weight, best.weight > 0, measure, bars)

    def _weights(self, name: str) -> Floats:
        """The weights of all rows, the positives and the negatives, by side and band, the least risky first."""
        weights = np.zeros((3, 2, len(self._is_flagged)))
        for side, segments in enumerate(self._sides):
            for version, rows in segments[name].versions.items() if name in segments else ():
                weights[:, side] += self._weights_between(self._edges[side][version], rows, is_reference=side == 0)
        return weights if self._rising else weights[..., ::-1]

    def _weights_between(self, edges: Floats, counters: Counters, *, is_reference: bool) -> list[Floats]:
        positives, negatives, unlabelled = (part.weight_between(edges) for part in counters.histograms)
        rows, late = positives + negatives + unlabelled, counters.late_positives
        if is_reference:  # like with like: its positives as they were known at the range's ages
            awaited = late["weight"] * self._ages.searchsorted(late["age"]) / self._periods
            positives = positives - np.bincount(edges.searchsorted(late["score"], "right") - 1, awaited, len(rows))
        barred = (counters.barred or EMPTY).weight_between(edges)
        return [rows + barred, positives, rows - positives if self._others_are_negative else negatives]

    def _auc_claims(self, weights: Floats, names: list[str]) -> list[Claim]:
        labels = weights[POSITIVES:].sum(axis=(2, 3))
        if not (self._has_fair_labels and (labels > 0).all()):
            return [Claim()] * len(names)
        split = split_auc(weights[POSITIVES], weights[NEGATIVES])
        parts, whole = split.mix + split.within + split.between, split_auc(*self._whole[POSITIVES:, :, None]).aucs[:, 0]
        change = float(parts.sum())
        # How much an AUC of these rows varies by chance, and each label's share in that for each segment.
        per_weight = np.array([_rows_per_weight(side[ALL]) for side in self._sides])
        variances = whole * (1 - whole) / 3 / (labels * per_weight)
        in_segment = weights[POSITIVES:].sum(axis=3) / labels[..., None]
        errors = np.sqrt((variances[..., None] * np.maximum(in_segment * (1 - in_segment), 1e-9)).sum(axis=(0, 1)))
        has_fallen = change < -max(SMALLEST_FALL, 2 * np.sqrt(variances.sum()))
        claims = []
        for at, name in enumerate(names):
            before, after = (None if np.isnan(auc) else float(auc) for auc in split.aucs[:, at])
            figures = {"auc": after, "reference_auc": before, "auc_change": change}
            if self._is_biased:  # these are of the labels so far, and would pass for the AUC
                figures |= {"auc": None, "reference_auc": None}
            figures |= {part: float(getattr(split, part)[at]) for part in ("mix", "within", "between")}
            part, share = parts[at] / (change or 1), max(split.shares[at], in_segment[0, :, at].mean())
            is_sure = (share - part) * change > FALL_SURELY * errors[at]
            if not (has_fallen and self._stands_out(name, part, share, is_sure)):
                claims.append(Claim(figures=figures))
                continue
            how, (usual, now), (all_usual, all_now) = "", self._aucs_of(name), self._aucs_of(ALL)
            bars: Bars = "AUC", Bar(name, usual, now), Bar("All rows", all_usual, all_now)
            if now is None:
                bars = "Share of the fall", Bar(name, None, min(part, 1)), Bar("The others", None, max(1 - part, 0))
            if split.mix[at] < parts[at] / 2:
                label = int(np.abs(np.diff(in_segment[:, :, at])).argmax())
                how, bars = _mix(name, f"{label_words(self._config)[label]}s", *in_segment[label, :, at].tolist())
            elif before and after and before - after < -change / 2:
                how = ": its scores have moved against those of the other segments"
            elif usual and now and all_usual and all_now and usual - now <= all_usual - all_now:
                claims.append(Claim(figures=figures))  # it fell only in the pool, where periods rank against each other
                continue
            elif now is not None:
                how = f": its AUC is {now:.3f}" + (f", against {usual:.3f} in the reference" if usual else "")
            claims.append(Claim(_weight(part, share), f"holds {_much(part)} of the fall in AUC{how}", figures, bars))
        return claims

    def _flag_claims(self, weights: Floats, names: list[str]) -> list[Claim]:
        rows, flagged = weights.sum(axis=-1), weights[..., self._is_flagged].sum(axis=-1)
        totals = rows.sum(axis=1)
        counts = totals * np.array([_rows_per_weight(side[ALL]) for side in self._sides])
        parts, whole = flagged / totals[:, None], flagged.sum(axis=1) / totals
        has_moved = sureness(whole[0], whole[1], counts) > SURELY and whole.max() > SMALLEST_FACTOR * whole.min()
        claims = []
        for at, name in enumerate(names):
            before, after = (float(flagged[side, at] / rows[side, at]) if rows[side, at] else None for side in range(2))
            figures = {"flag_rate": after, "reference_flag_rate": before} if self._is_flagged.any() else {}
            was, now = (rows[:, at] / totals).tolist()
            usual = whole[0] * now if before is None else parts[0, at]  # a new segment is held against the whole
            part, share = (parts[1, at] - usual) / (whole[1] - whole[0] or 1), usual / (whole[0] or 1)
            is_sure = sureness(share * whole[1], parts[1, at], counts) > FALL_SURELY
            if after is None or not (has_moved and self._stands_out(name, part, share, is_sure)):
                claims.append(Claim(figures=figures))
                continue
            how = f": {show_share(after)} of its rows, against {show_share(whole[0] if before is None else before)}"
            bars = "Share flagged", Bar(name, before, after), Bar("All rows", *whole.tolist())
            if before is not None and abs((now - was) * before) > abs(parts[1, at] - usual) / 2:
                how, bars = _mix(name, "rows", was, now)
            claims.append(
                Claim(_weight(part, share), f"holds {_much(part)} of the change in flags{how}", figures, bars)
            )
        return claims

    def _stands_out(self, name: str, part: float, share: float, is_sure: bool) -> bool:
        """Whether a segment's `part` of a change is far over its `share`. For a new one, most of it is enough."""
        if name not in self._sides[0] and part > 0.5:
            return True
        return is_sure and part - share > FAIR_PART * (1 - share)


def _rank_edges(rows: Counters) -> Floats:
    return np.concatenate([[-np.inf], np.nan_to_num(rows.scores.quantiles(SLICES[1:])), [np.inf]])


def _mix(name: str, nouns: str, was: float, now: float) -> tuple[str, Bars]:
    how = f" by a change of mix: it has {show_share(now)} of the {nouns}, against {show_share(was)}"
    return how, (f"Share of {nouns}", Bar(name, was, now), Bar("The others", 1 - was, 1 - now))


def _rows_per_weight(counters: Counters) -> float:
    """How many unweighted rows a unit of weight is worth."""
    return counters.scores.effective_count / counters.scores.weight


def _weight(part: float, share: float) -> float:
    """A segment that holds all of a change ranks with a plainly broken feature, and a small one before a large."""
    return float(min(part, 1) * (0.75 - 0.2 * min(share, 1)))


def _much(part: float) -> str:
    return "all" if part >= 0.99 else "nearly all" if part >= 0.85 else f"{part:.0%}"
