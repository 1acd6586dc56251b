"""What reading an input gives: chunks of checked rows, as plain NumPy arrays."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from rocmonitor.stats.features import FeatureColumn

NO_TIME = int(np.iinfo(np.int64).min)  # the time of a late label that came without one
UNKNOWN_TIME = NO_TIME + 1  # when a late label of a backfill became known
MISSING_SEGMENT = "(missing)"  # the segment value of a row whose cell is empty


class Segment(NamedTuple):
    """One segment column of a chunk: row ``i`` has the value ``values[codes[i]]``. Some values may be unused."""

    codes: NDArray[np.int32]
    values: list[str]


@dataclass(frozen=True)
class Rows:
    """A chunk of scored rows. The arrays may be read-only views of the caller's data."""

    scores: NDArray[np.float64]  # finite, or NaN where the row is unscored
    labels: NDArray[np.int8]  # NEGATIVE, POSITIVE, UNLABELLED or IGNORED
    times: NDArray[np.int64] | None = None  # microseconds since 1970 UTC
    ids: NDArray[np.uint64] | None = None  # shape (n, 2): the 128-bit hash of each id's text, or (0, 0) for an empty id
    weights: NDArray[np.float64] | None = None
    segments: dict[str, Segment] = field(default_factory=dict)  # keyed by the names as the settings spell them
    notes: tuple[str, ...] = ()  # sentences about the input that the user should see. The last chunk has them all
    known: NDArray[np.int64] | None = None  # when each label became known, or NO_TIME if it came with its row
    earlier_labels: NDArray[np.int8] | None = None  # what each row had until then. By default it was unlabelled
    barred: NDArray[np.bool_] | None = None  # the rows that `labels.never` names, where it is set
    features: dict[str, FeatureColumn] = field(default_factory=dict)  # they are counted, and never kept
    versions: Segment | None = None  # of the model, where `version` is set
    thresholds: NDArray[np.float64] | None = None  # where `threshold` names a column. NaN where a row has none

    def __len__(self) -> int:
        return len(self.scores)

    @property
    def coded_columns(self) -> tuple[set[str], bool]:
        """Its segments, and whether it has versions. Only chunks that agree in these can be stored as one."""
        return set(self.segments), self.versions is not None

    def take(self, index: slice | NDArray[np.integer] | NDArray[np.bool_]) -> Self:
        """The rows that a slice, a mask or an array of positions picks."""
        arrays: dict[str, Any] = {name: of[index] for name, of in vars(self).items() if isinstance(of, np.ndarray)}
        segments = {name: Segment(codes[index], values) for name, (codes, values) in self.segments.items()}
        features = {name: column._replace(keys=column.keys[index]) for name, column in self.features.items()}
        versions = self.versions and Segment(self.versions.codes[index], self.versions.values)
        return replace(self, **arrays, segments=segments, features=features, versions=versions)


@dataclass(frozen=True)
class Labels:
    """A chunk of late labels. Every row has an id and a label."""

    ids: NDArray[np.uint64]
    labels: NDArray[np.int8]
    times: NDArray[np.int64] | None = None  # when each row was scored, or NO_TIME
    known: NDArray[np.int64] | None = None  # when each label became known, or NO_TIME
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.labels)
