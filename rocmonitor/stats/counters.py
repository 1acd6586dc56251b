"""What is stored for one period and segment."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise, starmap
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rocmonitor.stats import codec
from rocmonitor.stats.arrays import Floats, Integers, LabelCodes, run_bounds
from rocmonitor.stats.histogram import EMPTY, Histogram
from rocmonitor.stats.label_changes import CHANGE, NO_CHANGES, Changes
from rocmonitor.stats.roc import Roc
from rocmonitor.stats.rows import IGNORED, NEGATIVE, POSITIVE, UNLABELLED, histogram_of

_KIND = b"ROCC"
_WITH_CHANGES = b"ages"  # then their number and the changes, before the histograms
_WITH_BARRED = b"bars"  # then the length and the bytes of the barred rows, before all else
_WITH_PARTS = b"vers"  # then a line of JSON with the scale and the length of each part, and the parts
_BARRED_KIND = b"ROCB"
_LONG_RUN = 10_000  # rows whose keys are sorted, in runs this long, are counted without being reordered
_SLOTS = 4  # one for each label code


class Scale(NamedTuple):
    """The version of the model that scored some rows, and their threshold, as far as columns say so."""

    version: str = ""
    threshold: float | None = None


@dataclass(frozen=True)
class Counters:
    """A histogram for each label, and the number of rows that had no score.

    Attributes:
        barred: The rows that `labels.never` names. They are in none of the other histograms. It is None where the
            rows were counted without that setting, so that it is not known which get no outcome.
        barred_labels: How many of those got a label after all.
        parts: The same rows by their `Scale`, where columns name one. With several versions among them, the histograms
            above are good only for counting: rank the rows of each of the `versions`.
    """

    positives: Histogram = EMPTY
    negatives: Histogram = EMPTY
    unlabelled: Histogram = EMPTY
    unscored: int = 0
    changes: Changes = field(default_factory=lambda: NO_CHANGES, compare=False)  # when the labels became known
    barred: Histogram | None = None
    barred_labels: int = 0
    parts: tuple[tuple[Scale, "Counters"], ...] = ()

    @staticmethod
    def of_parts(parts: Mapping[Scale, "Counters"]) -> "Counters":
        """Put together counters that have no parts of their own."""
        parts = {scale: part for scale, part in parts.items() if part.row_count}
        whole = Counters.merge(parts.values())
        if parts.keys() <= {Scale()}:
            return whole
        return replace(whole, parts=tuple(sorted(parts.items(), key=lambda part: repr(part[0]))))

    @staticmethod
    def from_rows(
        scores: Floats, labels: LabelCodes, weights: Floats | None = None, pinned: Iterable[float] = ()
    ) -> "Counters":
        """Count rows by their label codes. A NaN score is unscored, and an ignored row is left out."""
        pinned, missing, unscored = tuple(pinned), np.isnan(scores), 0
        if missing.any():
            unscored = int(np.count_nonzero(missing & (labels != IGNORED)))
            labels = np.where(missing, np.int8(IGNORED), labels)
        positives, negatives, unlabelled = (
            histogram_of(labels == code, scores, weights, pinned) for code in (POSITIVE, NEGATIVE, UNLABELLED)
        )
        return Counters(positives, negatives, unlabelled, unscored)

    @staticmethod
    def merge(many: Iterable["Counters"]) -> "Counters":
        """Pool counters into those of all their rows."""
        parts = list(many)
        if len(parts) == 1:
            return parts[0]
        if any(part.parts for part in parts):
            by_scale = defaultdict(list)
            for scale, own in (item for part in parts for item in part.by_scale.items()):
                by_scale[scale].append(own)
            return Counters.of_parts({scale: Counters.merge(own) for scale, own in by_scale.items()})
        changes = [part.changes for part in parts if len(part.changes)]
        barred = [part.barred for part in parts if part.barred is not None]
        return Counters(
            Histogram.merge([part.positives for part in parts]),
            Histogram.merge([part.negatives for part in parts]),
            Histogram.merge([part.unlabelled for part in parts]),
            sum(part.unscored for part in parts),
            np.concatenate(changes) if changes else NO_CHANGES,
            Histogram.merge(barred) if barred else None,
            sum(part.barred_labels for part in parts),
        )

    @staticmethod
    def from_bytes(blob: bytes) -> "Counters":
        """Read what `to_bytes` wrote, or raise an `InputError` if it is damaged."""
        if isinstance(blob, bytes) and blob.startswith(_WITH_PARTS):
            line, _, blob = blob.removeprefix(_WITH_PARTS).partition(b"\n")
            parts = {}
            for version, threshold, length in json.loads(line):
                parts[Scale(version, threshold)], blob = Counters.from_bytes(blob[:length]), blob[length:]
            return Counters.of_parts(parts)
        changes, barred, barred_labels = NO_CHANGES, None, 0
        if isinstance(blob, bytes) and blob.startswith(_WITH_BARRED):
            end = 8 + int.from_bytes(blob[4:8], "little")
            barred_labels, (barred,) = codec.decode(_BARRED_KIND, blob[8:end], histograms=1)
            blob = blob[end:]
        if isinstance(blob, bytes) and blob.startswith(_WITH_CHANGES):
            changes = np.frombuffer(blob, CHANGE, int.from_bytes(blob[4:8], "little"), offset=8)
            blob = blob[8 + changes.nbytes :]
        unscored, (positives, negatives, unlabelled) = codec.decode(_KIND, blob, histograms=3)
        return Counters(positives, negatives, unlabelled, unscored, changes, barred, barred_labels)

    def to_bytes(self) -> bytes:
        """Write the stored form, which docs/method.md describes."""
        if self.parts:
            blobs = {scale: part.to_bytes() for scale, part in self.parts}
            line = json.dumps([[*scale, len(blob)] for scale, blob in blobs.items()]).encode()
            return b"".join([_WITH_PARTS, line, b"\n", *blobs.values()])
        blob = codec.encode(_KIND, self.unscored, self.histograms)
        if len(self.changes):
            blob = b"".join([_WITH_CHANGES, len(self.changes).to_bytes(4, "little"), self.changes.tobytes(), blob])
        if self.barred is not None:
            barred = codec.encode(_BARRED_KIND, self.barred_labels, [self.barred])
            blob = b"".join([_WITH_BARRED, len(barred).to_bytes(4, "little"), barred, blob])
        return blob

    @property
    def by_scale(self) -> dict[Scale, "Counters"]:
        """The parts. Counters that have none are their own."""
        return dict(self.parts) or {Scale(): self}

    @property
    def versions(self) -> dict[str, "Counters"]:
        """The rows of each version. Those that were counted without the setting are of a version with no name."""
        names = dict.fromkeys(scale.version for scale in self.by_scale)
        return {name: self if len(names) == 1 else self.of_version(name) for name in names}

    @property
    def version(self) -> str:
        """The name of the version with most rows."""
        rows = defaultdict[str, int](int)
        for scale, part in self.by_scale.items():
            rows[scale.version] += part.row_count
        return max(sorted(rows), key=rows.__getitem__)

    @property
    def threshold(self) -> float | None:
        """The threshold that a column gives for most rows of the version with most rows."""
        version = self.version
        rows = {scale.threshold: part.row_count for scale, part in self.parts if scale.version == version}
        return max(rows, key=rows.__getitem__, default=None)

    def of_version(self, name: str | None = None) -> "Counters":
        """The rows of one version, by default the one with most rows."""
        name = self.version if name is None else name
        own = {scale: part for scale, part in self.by_scale.items() if scale.version == name}
        return self if len(own) == len(self.by_scale) else Counters.of_parts(own)

    def with_each_part(self, change: Callable[[Scale, "Counters"], "Counters"]) -> "Counters":
        """Copy the counters, with a `change` made to the rows of each scale."""
        if not self.parts:
            return change(Scale(), self)
        return Counters.of_parts({scale: change(scale, part) for scale, part in self.parts})

    def without_labels(self) -> "Counters":
        """Copy the counters, with every scored row unlabelled."""
        return self.with_each_part(lambda _, part: Counters(unlabelled=part.scores, unscored=part.unscored))

    @property
    def histograms(self) -> tuple[Histogram, Histogram, Histogram]:
        """The positives, the negatives and the unlabelled rows."""
        return self.positives, self.negatives, self.unlabelled

    @property
    def row_count(self) -> int:
        """All rows, the unscored ones included."""
        return self.positives.count + self.negatives.count + self.unlabelled.count + self.unscored + self.barred_count

    @property
    def barred_count(self) -> int:
        """The scored rows that get no outcome."""
        return 0 if self.barred is None else self.barred.count

    @property
    def late_positives(self) -> Changes:
        """The changes by which rows became positives, or ceased to be, after their period."""
        return self.changes.compress(self.changes["label"] == POSITIVE)

    @cached_property
    def scores(self) -> Histogram:
        """All scored rows, whatever their label."""
        return Histogram.merge([*self.histograms, self.barred or EMPTY])

    def roc(self, higher_is: str = "positive") -> Roc:
        """Give the curve of the labelled rows: of several versions, that of the one with most rows."""
        own = self.of_version()
        return Roc(own.positives, own.negatives, higher_is, own.version or None)

    def with_missing_as_negative(self) -> "Counters":
        """Copy the counters, with the unlabelled rows counted as negatives."""
        if self.parts:
            return self.with_each_part(lambda _, part: part.with_missing_as_negative())
        return replace(self, negatives=Histogram.merge([self.negatives, self.unlabelled]), unlabelled=EMPTY)

    def with_barred_as_unlabelled(self) -> "Counters":
        """Copy the counters, with every scored row in one of the three `histograms`."""
        if self.barred is None:
            return self
        if self.parts:
            return self.with_each_part(lambda _, part: part.with_barred_as_unlabelled())
        return replace(self, unlabelled=Histogram.merge([self.unlabelled, self.barred]), barred=None)


def count_groups(
    keys: NDArray[np.integer[Any]],
    scores: Floats,
    labels: LabelCodes,
    weights: Floats | None = None,
    pinned: Iterable[float] = (),
) -> dict[int, Counters]:
    """The counters of each distinct key, in rising order. A key whose rows are all ignored has empty ones."""
    if not len(keys):
        return {}
    first, last, pinned = int(keys.min()), int(keys.max()), tuple(pinned)
    if first == last or (len(keys) > _LONG_RUN * (last - first) and (keys[:-1] <= keys[1:]).all()):
        runs = starmap(slice, pairwise(run_bounds(keys).tolist()))
        return {
            int(keys[run.start]): Counters.from_rows(
                scores[run], labels[run], None if weights is None else weights[run], pinned
            )
            for run in runs
        }

    names, groups = _numbered(keys.astype(np.int64, copy=False), first, last)
    missing = np.isnan(scores)
    unscored = np.bincount(groups[missing & (labels != IGNORED)], minlength=len(names))
    slots = groups * _SLOTS + np.where(missing, np.int8(IGNORED), labels)
    slots = slots.astype(np.min_scalar_type(len(names) * _SLOTS))
    order = slots.argsort(kind="stable" if slots.itemsize <= 2 else None)  # up to 16 bits, that is a radix sort
    slots, scores, weights = slots[order], scores[order], None if weights is None else weights[order]

    bounds = run_bounds(slots)
    histograms: defaultdict[int, list[Histogram]] = defaultdict(lambda: [EMPTY] * _SLOTS)
    for slot, (start, end) in zip(slots[bounds[:-1]].tolist(), pairwise(bounds.tolist()), strict=True):
        by_label, label = histograms[slot // _SLOTS], slot % _SLOTS
        if label != IGNORED:
            rows = slice(start, end)
            by_label[label] = Histogram.from_scores(scores[rows], None if weights is None else weights[rows], pinned)
    return {
        int(names[group]): Counters(by_label[POSITIVE], by_label[NEGATIVE], by_label[UNLABELLED], int(unscored[group]))
        for group, by_label in histograms.items()
    }


def _numbered(keys: Integers, first: int, last: int) -> tuple[Integers, Integers]:
    """The distinct keys in order, and each row's place among them. Only keys that lie far apart are sorted."""
    if last - first > 8 * len(keys):
        return np.unique(keys, return_inverse=True)
    offsets, present = keys - first, np.zeros(last - first + 1, dtype=bool)
    present[offsets] = True
    return present.nonzero()[0] + first, (present.cumsum() - 1)[offsets]
