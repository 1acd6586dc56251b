"""The values of the features, counted in cells that need no range or type and that merge.

A number's cell is all the floats that share its leading bits, and cells are halved in number until they are few enough.
A text's cell is its hash. Each cell also holds the sum of its rows' scores, which tells how the feature bears on them.
"""

import json
import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rocmonitor.stats.arrays import Floats, Integers, run_bounds

MAX_CELLS = 256  # of numbers, and of texts
FEWEST_TO_NAME = 5  # a text that fewer rows have may identify someone, so only its hash is stored
DROPPED_BITS = 8  # of a float32, which leaves about five digits
# The keys of numbers come first, in their order. Then come those of texts, that of all rarer texts, and that of none.
FIRST_TEXT, OTHER, MISSING = 2**24, 2**31 - 2, 2**31 - 1
SMALLEST_CHANCE, LARGEST_SCORE = 1e-6, 1e15
SAMPLE = 1024
ODD, SLOT_BITS = np.uint32(0x9E3779B1), 13

Keys = NDArray[np.int32]


class FeatureColumn(NamedTuple):
    """One feature of some rows: each row's key, and the texts behind the commoner keys."""

    keys: Keys
    names: Mapping[int, str]

    @staticmethod
    def concatenate(parts: Sequence["FeatureColumn"]) -> "FeatureColumn":
        """Put the rows of some `parts` together."""
        return FeatureColumn(np.concatenate([part.keys for part in parts]), _all_names(parts))


def number_keys(numbers: NDArray[Any]) -> Keys:
    """The key of each number. NaN is missing."""
    with np.errstate(over="ignore"):
        bits = numbers.astype(np.float32).view(np.int32)
    sign = bits >> 31
    keys: Keys = ((bits ^ (sign & MISSING)) - sign) >> DROPPED_BITS
    keys[np.isnan(numbers)] = MISSING
    return keys


def numbers_of(keys: Any) -> Floats:
    """The lowest number that has each key."""
    bits = np.minimum(np.abs(np.asarray(keys, np.int64)) << DROPPED_BITS, np.float32(np.inf).view(np.int32))
    return np.asarray(np.copysign(bits.astype(np.int32).view(np.float32), keys), np.float64)


@dataclass(frozen=True)
class FeatureCounts:
    """One feature's cells, in order. A cell of numbers spans 2 ** `shift` keys."""

    keys: Integers
    counts: Integers
    score_sums: Floats
    shift: int = 0
    names: Mapping[int, str] = field(default_factory=dict)

    @staticmethod
    def of_rows(column: FeatureColumn, scores: Floats) -> "FeatureCounts":
        """Count a `column`. Where a sample shows that its cells will be wide, the rows need no sorting."""
        keys, is_number = column.keys, column.keys < FIRST_TEXT
        shift = _shift_for(np.sort(keys[:SAMPLE][is_number[:SAMPLE]]), 0) if len(keys) > SAMPLE else 0
        if shift and ((keys == MISSING) | is_number).all():
            lowest, highest = int(keys.min()) >> shift, int(keys.max(where=is_number, initial=keys.min())) >> shift
            if highest - lowest < 4 * len(keys):
                slots = np.minimum(keys >> shift, highest + 1).astype(np.intp) - lowest
                counts, sums = np.bincount(slots), np.bincount(slots, scores)
                used = np.flatnonzero(counts)
                cells = np.where(used + lowest > highest, MISSING, (used + lowest) << shift)
                return FeatureCounts(cells, counts[used], sums[used].astype(float), shift).within_limits()
        # Few values get a slot each by their hash. Only if two meet in one are the rows sorted.
        slots, cells = ((keys.view(np.uint32) * ODD) >> (32 - SLOT_BITS)).astype(np.intp), np.zeros(2**SLOT_BITS, int)
        cells[slots] = keys
        if (cells.take(slots) != keys).any():
            cells, slots = np.unique(keys, return_inverse=True)
        counts, sums = np.bincount(slots), np.bincount(slots, scores)
        used = np.flatnonzero(counts)
        used = used[cells[used].argsort()]
        counted = cells[used].astype(np.int64), counts[used], sums[used].astype(float)
        return FeatureCounts(*counted, names=column.names).within_limits()

    @staticmethod
    def merge(parts: Sequence["FeatureCounts"]) -> "FeatureCounts":
        """Pool counts. Those of numbers are the same in whatever order and pieces the rows come."""
        if len(parts) == 1:
            return parts[0]
        keys, counts, sums = (np.concatenate(column) for column in zip(*(part.cells for part in parts), strict=True))
        order = keys.argsort(kind="stable")
        order = order[counts[order] > 0]
        shift = max((part.shift for part in parts if part.counts.any()), default=0)
        return FeatureCounts(keys[order], counts[order], sums[order], shift, _all_names(parts)).within_limits()

    @property
    def cells(self) -> tuple[Integers, Integers, Floats]:
        """The three columns."""
        return self.keys, self.counts, self.score_sums

    def within_limits(self) -> "FeatureCounts":
        """Widen the cells of numbers, and pool the rarest texts, until both are few enough."""
        shift = _shift_for(self.keys[self.keys < FIRST_TEXT], self.shift)
        fused = self._fused(widened(self.keys, shift), shift)
        is_text = (fused.keys >= FIRST_TEXT) & (fused.keys < OTHER)
        if is_text.sum() > MAX_CELLS:  # only half stay, so that a new value has room to become common
            is_rare = is_text & (fused.counts <= np.sort(fused.counts[is_text])[-MAX_CELLS // 2])
            fused = fused._fused(np.where(is_rare, OTHER, fused.keys), shift)
        texts = fused.keys[fused.keys >= FIRST_TEXT].tolist()
        return replace(fused, names={key: self.names[key] for key in texts if key in self.names})

    def _fused(self, keys: Integers, shift: int) -> "FeatureCounts":
        order = keys.argsort(kind="stable")
        starts = run_bounds(keys[order])[:-1]
        counts, sums = (np.add.reduceat(column[order], starts) for column in (self.counts, self.score_sums))
        return FeatureCounts(keys[order][starts], counts, sums, shift)


@dataclass(frozen=True)
class Features:
    """The counts of each feature over some rows. Scores that are all from 0 to 1 are summed as log-odds."""

    counts: Mapping[str, FeatureCounts]
    in_log_odds: bool
    moments: tuple[float, float, float]  # the rows, the sum of their scores, and that of the squares

    @staticmethod
    def of_rows(columns: Mapping[str, FeatureColumn], scores: Floats) -> "Features":
        """Count at least one row. A row without a score counts as having the mean of the others."""
        has_score = ~np.isnan(scores)
        in_log_odds = not ((scores < 0) | (scores > 1)).any()
        if in_log_odds:
            chances = np.clip(scores, SMALLEST_CHANCE, 1 - SMALLEST_CHANCE)
            scores = np.log(chances / (1 - chances))
        scores = np.clip(scores, -LARGEST_SCORE, LARGEST_SCORE)
        scores[~has_score] = scores[has_score].mean() if has_score.any() else 0.0
        counts = {name: FeatureCounts.of_rows(column, scores) for name, column in columns.items()}
        return Features(counts, in_log_odds, (len(scores), float(scores.sum()), float(np.square(scores).sum())))

    @staticmethod
    def merge(many: Iterable["Features"]) -> "Features":
        """Pool at least one."""
        parts = list(many)
        in_log_odds = all(part.in_log_odds for part in parts)
        parts = parts if in_log_odds else [part.in_plain_scores() for part in parts]
        by_name = defaultdict(list)
        for part in parts:
            for name, counts in part.counts.items():
                by_name[name].append(counts)
        rows, total, squares = np.sum([part.moments for part in parts], axis=0).tolist()
        merged = {name: FeatureCounts.merge(each) for name, each in by_name.items()}
        return Features(merged, in_log_odds, (rows, total, squares))

    def in_plain_scores(self) -> "Features":
        """About the same, for rows whose scores were from 0 to 1 only by chance."""
        if not self.in_log_odds:
            return self

        def plain(sums: Any, counts: Any) -> Any:
            return counts / (1 + np.exp(-sums / np.maximum(counts, 1)))

        counts = {name: replace(of, score_sums=plain(of.score_sums, of.counts)) for name, of in self.counts.items()}
        rows, total = self.moments[0], float(plain(self.moments[1], self.moments[0]))
        return Features(counts, False, (rows, total, total**2 / max(rows, 1)))

    def only_names(self) -> "Features":
        """No rows, but the names of the texts, which a merge gives to the parts that have too few rows to keep them."""
        named = {name: of for name, of in self.counts.items() if of.names}
        return Features(
            {name: replace(of, counts=np.zeros_like(of.counts)) for name, of in named.items()}, True, (0, 0, 0)
        )

    def has_counts_of(self, other: "Features") -> bool:
        """Whether both count the same values."""
        return self.counts.keys() == other.counts.keys() and all(
            np.array_equal(of.cells[:2], other.counts[name].cells[:2]) for name, of in self.counts.items()
        )

    def to_bytes(self) -> bytes:
        """Write a line of JSON and then three columns for all cells, each byte by byte, and compress that."""
        layout = []
        for name, of in self.counts.items():
            common = of.keys[(of.counts >= FEWEST_TO_NAME) & (of.keys >= FIRST_TEXT)].tolist()
            layout.append([name, len(of.keys), of.shift, [[key, of.names[key]] for key in common if key in of.names]])
        keys, counts, sums = map(np.concatenate, zip(*(of.cells for of in self.counts.values()), strict=True))
        columns = np.diff(keys, prepend=0).astype("<i8"), counts.astype("<i8"), sums.astype("<f4")
        body = b"".join(column.view(np.uint8).reshape(-1, column.itemsize).T.tobytes() for column in columns)
        return zlib.compress(json.dumps([self.in_log_odds, self.moments, layout]).encode() + b"\n" + body, 1)

    @staticmethod
    def from_bytes(blob: bytes) -> "Features":
        """Read what `to_bytes` wrote."""
        header, _, body = zlib.decompress(blob).partition(b"\n")
        in_log_odds, moments, layout = json.loads(header)
        cells = np.frombuffer(body, np.uint8).reshape(20, -1).T.copy().view("<i8, <i8, <f4")[:, 0]
        keys, counts, sums = cells["f0"].cumsum(), cells["f1"], cells["f2"].astype(np.float64)
        found, start = {}, 0
        for name, length, shift, names in layout:
            own, start = slice(start, start + length), start + length
            found[name] = FeatureCounts(keys[own], counts[own], sums[own], shift, dict(names))
        return Features(found, in_log_odds, tuple(moments))


def widened(keys: Integers, shift: int) -> Integers:
    """The key of each one's cell, where cells of numbers span 2 ** `shift` keys."""
    return np.where(keys < FIRST_TEXT, keys >> shift << shift, keys)


def _shift_for(sorted_keys: NDArray[Any], least: int) -> int:
    """The smallest shift that leaves few enough cells. Neighbours share one once their differing bits are gone."""
    if len(sorted_keys) <= MAX_CELLS:
        return least
    differing = (sorted_keys[1:] ^ sorted_keys[:-1]).astype(np.uint32)
    return max(least, int(np.partition(differing, -MAX_CELLS)[-MAX_CELLS]).bit_length())


def _all_names(parts: Iterable[FeatureColumn | FeatureCounts]) -> dict[int, str]:
    return {key: name for part in parts for key, name in part.names.items()}
