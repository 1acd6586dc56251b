"""The values of the features, counted in cells that need no range or type and that merge.

A number's cell is all the floats that share its leading bits, and cells are halved in number until they are few enough.
A text's cell is its hash. Of too many texts, the commonest stay, and a sample that is chosen by the hash and so is the
same in every period. Each cell also holds the sum of its rows' scores, which tells how the feature bears on them.
"""

import json
import zlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rocmonitor.stats.arrays import Flags, Floats, Integers, run_bounds

MAX_CELLS = 256  # of numbers, and of texts
COMMON_TEXTS, SAMPLED_TEXTS = 96, 64  # which leave room for a new text to become common
FEWEST_TO_NAME = 5  # a text that fewer rows have may identify someone, so only its hash is stored
FEWEST_TO_JUDGE = 20  # rows, to tell whether a feature's values are mostly distinct

# A number's key is a float with the exponent of a float32 and 40 bits after it. Only whole numbers use all of those.
FIVE_DIGITS = 25  # the shift that leaves 15 of them
LONG_NUMBER, CARD_NUMBER = 10**6, 10**12  # from the first on a number may be an id. From the second on none is exact
EXPONENT_OFFSET, SPARE_BITS = (1023 - 127) << 52, 12  # of a float64, against a key
MOST_SPIKES, SPIKE_SHARE = 3, 0.02
# The keys of numbers come first, in their order. Then come those of texts, that of all pooled texts, and that of none.
HASH_BITS = 30
FIRST_TEXT = 2**49
OTHER, MISSING = FIRST_TEXT + 2**HASH_BITS, 2**50
SMALLEST_CHANCE, LARGEST_SCORE = 1e-6, 1e15
SAMPLE = 1024
ODD, SLOT_BITS = np.uint64(0x9E3779B97F4A7C15), 13
FORMAT = 2


class FeatureColumn(NamedTuple):
    """One feature of some rows: each row's key, and what `FeatureCounts` keeps beside its cells."""

    keys: Integers
    names: Mapping[int, str] = {}
    truths: Mapping[int, int] = {}
    is_time: bool = False

    @staticmethod
    def concatenate(parts: Sequence["FeatureColumn"]) -> "FeatureColumn":
        """Put the rows of some `parts` together."""
        return FeatureColumn(np.concatenate([part.keys for part in parts]), **_meanings(parts))


def number_keys(numbers: Floats) -> Integers:
    """The key of each number. NaN is missing. A fraction keeps five digits, so that it is the same as a float32."""
    with np.errstate(over="ignore"):
        short = numbers.astype(np.float32)
    bits = short.view(np.int32)
    sign, ordered = bits >> 31, bits & 0x7FFFFFFF
    has_long_or_missing = ordered.max(initial=0) >= np.float32(2**16).view(np.int32)
    ordered ^= sign  # in place, as this runs on every value
    ordered -= sign
    ordered >>= 8
    keys: Integers = np.left_shift(ordered, FIVE_DIGITS, dtype=np.int64)
    if not has_long_or_missing:
        return keys
    keys[np.isnan(short)] = MISSING
    if (is_long := np.abs(short) >= 2**16).any():
        sizes = np.abs(numbers)
        exact = np.flatnonzero(is_long & (sizes < CARD_NUMBER) & (sizes == np.floor(sizes)))
        in_full = (sizes[exact].view(np.int64) - EXPONENT_OFFSET) >> SPARE_BITS
        keys[exact] = np.where(numbers[exact] < 0, -in_full, in_full)
    return keys


def numbers_of(keys: Any) -> Floats:
    """The lowest number that has each key. What lies in zero's cell, however wide, is zero."""
    sizes = ((np.abs(np.asarray(keys, np.int64)) << SPARE_BITS) + EXPONENT_OFFSET).view(np.float64)
    sizes = np.where(sizes > np.finfo(np.float32).max, np.inf, np.where(sizes < 1e-30, 0, sizes))
    return np.asarray(np.copysign(sizes, keys) + 0.0)


TRUTH_KEYS = number_keys(np.array([0.0, 1.0]))
LONG_KEY = int(number_keys(np.array([LONG_NUMBER], np.float64))[0])


@dataclass(frozen=True)
class FeatureCounts:
    """One feature's cells, in order.

    Attributes:
        shift: A cell of numbers spans 2 ** `shift` keys.
        spikes: Where those cells are wide, the rows that are known to have a few common numbers, such as -999.
        level: The texts whose hash starts with so many zero bits are the sample, and their counts are exact.
        slack: The most rows that any other text has lost to the pool.
        names: The texts behind some keys.
        truths: For each text that would be a label's 0 or 1, which of the two.
        is_time: Whether the numbers are seconds since 1970, by the monitor's clock.
        is_old: Whether it was counted before release 0.3.0, which read more kinds of values as text.
    """

    keys: Integers
    counts: Integers
    score_sums: Floats
    shift: int = 0
    spikes: Mapping[int, int] = field(default_factory=dict)
    level: int = 0
    slack: int = 0
    names: Mapping[int, str] = field(default_factory=dict)
    truths: Mapping[int, int] = field(default_factory=dict)
    is_time: bool = False
    is_old: bool = False

    @staticmethod
    def of_rows(column: FeatureColumn, scores: Floats) -> "FeatureCounts":
        """Count a `column`. Where a sample shows that its cells will be wide, the rows need no sorting."""
        keys, meanings = column.keys, _meanings([column])
        sample = keys[:: max(len(keys) // SAMPLE, 1)]
        sample = np.sort(sample[sample < FIRST_TEXT])
        if shift := _shift_for(sample, 0):
            last_key = int(keys.max())
            last_value = int(keys[keys != MISSING].max()) if last_key == MISSING else last_key
            lowest, highest = int(keys.min()) >> shift, last_value >> shift
            if last_value < FIRST_TEXT and highest - lowest < 4 * len(keys):
                slots = keys >> shift
                if last_key == MISSING:
                    np.minimum(slots, highest + 1, out=slots)
                slots -= lowest
                counts, sums = np.bincount(slots), np.bincount(slots, scores)
                used = np.flatnonzero(counts)
                cells = np.where(used + lowest > highest, MISSING, (used + lowest) << shift)
                run = int(SPIKE_SHARE * len(sample))
                repeated = set(sample[run:][sample[run:] == sample[:-run]].tolist())
                spikes = {key: int(np.count_nonzero(keys == key)) for key in repeated}
                counted = FeatureCounts(cells, counts[used], sums[used].astype(float), shift, spikes, **meanings)
                return counted.within_limits()
        # Few values get a slot each by their hash. Only if two meet in one are the rows sorted.
        slots = ((keys.view(np.uint64) * ODD) >> np.uint64(64 - SLOT_BITS)).view(np.int64)
        cells = np.zeros(2**SLOT_BITS, np.int64)
        cells[slots] = keys
        if (cells.take(slots) != keys).any():
            cells, slots = np.unique(keys, return_inverse=True)
        counts, sums = np.bincount(slots), np.bincount(slots, scores)
        used = np.flatnonzero(counts)
        used = used[cells[used].argsort()]
        return FeatureCounts(cells[used], counts[used], sums[used].astype(float), **meanings).within_limits()

    @staticmethod
    def merge(parts: Sequence["FeatureCounts"]) -> "FeatureCounts":
        """Pool counts. Those of numbers are the same in whatever order and pieces the rows come.

        Old counts give way to new ones of another form.
        """
        if len(parts) == 1:
            return parts[0]
        old, new = [part for part in parts if part.is_old], [part for part in parts if not part.is_old]
        if old and any(len(part.keys) for part in new):
            parts = FeatureCounts.merge(old), FeatureCounts.merge(new)
            if not parts[0].has_form_of(parts[1]):
                return parts[1]
        keys, counts, sums = (np.concatenate(column) for column in zip(*(part.cells for part in parts), strict=True))
        order = keys.argsort(kind="stable")
        shift, spikes = max(part.shift for part in parts), Counter[int]()
        for part in parts if shift else ():
            spikes.update(part.common_numbers)
        level, slack = max(part.level for part in parts), sum(part.slack for part in parts)
        cells = keys[order], counts[order], sums[order]
        return FeatureCounts(*cells, shift, spikes, level, slack, **_meanings(parts), is_old=bool(old)).within_limits()

    @property
    def cells(self) -> tuple[Integers, Integers, Floats]:
        """The three columns."""
        return self.keys, self.counts, self.score_sums

    @property
    def common_numbers(self) -> Mapping[int, int]:
        """The keys of the numbers that many rows have, with those rows."""
        if self.shift:
            return self.spikes
        is_common = (self.keys < FIRST_TEXT) & (self.counts >= SPIKE_SHARE * self.counts.sum())
        return dict(zip(self.keys[is_common].tolist(), self.counts[is_common].tolist(), strict=True))

    @property
    def is_boolean(self) -> bool:
        """Whether nearly all its values are 0 or 1, in any spelling. Among other words, F or NO is a word too."""
        is_truth = np.isin(self.keys, [*self.truths, *TRUTH_KEYS])
        return bool(self.counts[is_truth].sum() > 0.9 * self.counts[self.keys != MISSING].sum())

    @cached_property
    def possible_ids(self) -> tuple[float, int]:
        """About how many distinct values could identify someone, and their rows. Those are texts or long numbers."""
        texts = is_text(self.keys)
        is_candidate = texts if self.shift else texts | self._is_long_number
        if not (self.slack or is_candidate.any()):
            return 0, 0
        is_rare = texts & (self.counts <= self.slack)
        common, sample = self.counts[is_candidate & ~is_rare], self.counts[is_rare & is_sampled(self.keys, self.level)]
        rare_rows = int(self.counts[is_rare | (self.keys == OTHER)].sum())
        return len(common) + rare_rows / (sample.mean() if len(sample) else 1), int(common.sum()) + rare_rows

    @property
    def _is_long_number(self) -> Flags:
        return (np.abs(self.keys) >= LONG_KEY) & (self.keys < FIRST_TEXT) & (not self.is_time)

    def has_form_of(self, other: "FeatureCounts") -> bool:
        """Whether the same values would have the same cells in both."""
        if self.is_old == other.is_old:
            return True
        old, new = (self, other) if self.is_old else (other, self)
        has_words = any(key not in old.truths for key in old.keys[is_text(old.keys)].tolist())
        was_read_as_text = has_words and (new.is_boolean or (new.keys < FIRST_TEXT).any())
        was_rounded = old.shift == FIVE_DIGITS > new.shift
        return not (was_read_as_text or was_rounded or old.slack)

    def without_ids(self) -> "FeatureCounts":
        """The same with no text, and no long number in full."""
        return replace(self, names={}).within_limits(FIVE_DIGITS if self._is_long_number.any() else 0)

    def within_limits(self, least_shift: int = 0) -> "FeatureCounts":
        """Widen the cells of numbers, and pool the rarest texts, until both are few enough."""
        shift = _shift_for(self.keys[self.keys < FIRST_TEXT], max(self.shift, least_shift))
        spikes = {}
        if shift and (common := (self if self.shift else self._fused(self.keys)).common_numbers):
            short = Counter({key: rows for key, rows in common.items() if abs(key) < LONG_KEY})
            spikes = {key: rows for key, rows in short.most_common(MOST_SPIKES) if rows >= FEWEST_TO_NAME}
        fused = self._fused(widened(self.keys, shift), shift=shift, spikes=spikes)
        if not (self.names or fused.keys.size > MAX_CELLS):
            return fused
        if np.count_nonzero(is_text(fused.keys)) > MAX_CELLS:
            fused = fused._with_rare_texts_pooled()
        texts = fused.keys[fused.keys >= FIRST_TEXT].tolist()
        return replace(fused, names={key: self.names[key] for key in texts if key in self.names})

    def _with_rare_texts_pooled(self) -> "FeatureCounts":
        texts = is_text(self.keys)
        first_left_out = int(self.keys[texts][SAMPLED_TEXTS]) - FIRST_TEXT
        level = max(self.level, HASH_BITS + 1 - first_left_out.bit_length())
        most = int(np.sort(self.counts[texts])[-COMMON_TEXTS])
        is_pooled = texts & (self.counts <= most) & ~is_sampled(self.keys, level)
        slack = self.slack + int(self.counts[is_pooled].max())
        return self._fused(np.where(is_pooled, OTHER, self.keys), level=level, slack=slack)

    def _fused(self, keys: Integers, **changes: Any) -> "FeatureCounts":
        order = keys.argsort(kind="stable")
        starts = run_bounds(keys[order])[:-1]
        counts, sums = (np.add.reduceat(column[order], starts) for column in (self.counts, self.score_sums))
        return replace(self, keys=keys[order][starts], counts=counts, score_sums=sums, **changes)


def are_mostly_distinct(periods: Iterable[FeatureCounts], fewest_rows: int = FEWEST_TO_JUDGE) -> bool:
    """Whether a feature has more values than half its rows in these periods, as one of names or addresses has."""
    distinct, rows = np.sum([(0, 0), *(counts.possible_ids for counts in periods)], axis=0)
    return bool(rows >= fewest_rows and distinct > rows / 2)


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

    def standardised(self) -> "Features":
        """The same rows, with scores that have a mean of 0 and a variance of 1, whatever their scale was."""
        rows, total, squares = self.moments
        mean, spread = total / rows, max(squares / rows - (total / rows) ** 2, 0) ** 0.5 or 1
        counts = {
            name: replace(of, score_sums=(of.score_sums - mean * of.counts) / spread)
            for name, of in self.counts.items()
        }
        return Features(counts, False, (rows, 0, rows))

    def only_names(self) -> "Features":
        """No rows, but the names of the texts, which a merge gives to the parts that have too few rows to keep them."""
        none = np.zeros(0, np.int64)
        named = {
            name: FeatureCounts(none, none, np.zeros(0), names=of.names) for name, of in self.counts.items() if of.names
        }
        return Features(named, True, (0, 0, 0))

    def without_ids(self, private: Collection[str]) -> "Features":
        """The same, with nothing that could identify someone in the `private` features."""
        return replace(
            self, counts={name: of.without_ids() if name in private else of for name, of in self.counts.items()}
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
            beside = [list(of.spikes.items()), _names_to_store(of), list(of.truths.items())]
            layout.append([name, len(of.keys), of.shift, of.level, of.slack, of.is_time, of.is_old, beside])
        keys, counts, sums = map(np.concatenate, zip(*(of.cells for of in self.counts.values()), strict=True))
        columns = np.diff(keys, prepend=0).astype("<i8"), counts.astype("<i8"), sums.astype("<f4")
        body = b"".join(column.view(np.uint8).reshape(-1, column.itemsize).T.tobytes() for column in columns)
        return zlib.compress(json.dumps([FORMAT, self.in_log_odds, self.moments, layout]).encode() + b"\n" + body, 1)

    @staticmethod
    def from_bytes(blob: bytes) -> "Features":
        """Read what `to_bytes` wrote."""
        header, _, body = zlib.decompress(blob).partition(b"\n")
        _, in_log_odds, moments, layout = json.loads(header)
        cells = np.frombuffer(body, np.uint8).reshape(20, -1).T.copy().view("<i8, <i8, <f4")[:, 0]
        keys, counts, sums = cells["f0"].cumsum(), cells["f1"], cells["f2"].astype(np.float64)
        found, start = {}, 0
        for name, length, shift, level, slack, is_time, is_old, beside in layout:
            own, start = slice(start, start + length), start + length
            spikes, truths = dict(beside[0]), dict(beside[2])
            texts = keys[own][is_text(keys[own])].tolist() if beside[1] else []
            names = {key: text for key, text in zip(texts, beside[1], strict=True) if text}
            found[name] = FeatureCounts(
                keys[own], counts[own], sums[own], shift, spikes, level, slack, names, truths, is_time, is_old
            )
        return Features(found, in_log_odds, tuple(moments))


def widened(keys: Integers, shift: int) -> Integers:
    """The key of each one's cell, where cells of numbers span 2 ** `shift` keys."""
    return np.where(keys < FIRST_TEXT, keys >> shift << shift, keys)


def is_text(keys: Integers) -> Flags:
    """Which keys are those of single texts."""
    return np.asarray((keys >= FIRST_TEXT) & (keys < OTHER))


def is_sampled(keys: Integers, level: int) -> Flags:
    """Which keys are those of the texts that are never pooled at this `level`."""
    return np.asarray((keys >= FIRST_TEXT) & (keys < FIRST_TEXT + (2**HASH_BITS >> level)))


def _names_to_store(counts: FeatureCounts) -> list[str]:
    """The name of each text's cell, or an empty one. There are none where they might identify someone."""
    if not counts.names or counts.counts.sum() < FEWEST_TO_JUDGE or are_mostly_distinct([counts], fewest_rows=0):
        return []
    texts = is_text(counts.keys)
    cells = zip(counts.keys[texts].tolist(), counts.counts[texts].tolist(), strict=True)
    return [counts.names.get(key, "") if rows >= FEWEST_TO_NAME else "" for key, rows in cells]


def _shift_for(sorted_keys: NDArray[Any], least: int) -> int:
    """The smallest shift that leaves few enough cells. Neighbours share one once their differing bits are gone."""
    if len(sorted_keys) <= MAX_CELLS:
        return least
    differing = (sorted_keys[1:] ^ sorted_keys[:-1]).view(np.uint64)
    return max(least, int(np.partition(differing, -MAX_CELLS)[-MAX_CELLS]).bit_length())


def _meanings(parts: Sequence[FeatureColumn] | Sequence[FeatureCounts]) -> dict[str, Any]:
    """What the parts know of their keys, together."""
    return {
        "names": {key: name for part in parts for key, name in part.names.items()},
        "truths": {key: truth for part in parts for key, truth in part.truths.items()},
        "is_time": any(part.is_time for part in parts),
    }
