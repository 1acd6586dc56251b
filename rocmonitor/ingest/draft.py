"""A batch that has been read and counted, with what the store needs to recognise its rows."""

from collections import Counter
from dataclasses import dataclass, field, replace
from datetime import datetime

import numpy as np

from rocmonitor.config import MonitorConfig
from rocmonitor.errors import InputError
from rocmonitor.ingest.batch_names import CHANCE_MATCH_ROWS, rarity_of
from rocmonitor.ingest.hashes import Hashes, fingerprint, hash_details, hash_rows, hash_scorings, total
from rocmonitor.ingest.spool import Spool
from rocmonitor.ingest.tally import Periods, Tally
from rocmonitor.inputs.rows import Rows
from rocmonitor.periods import Calendar, from_micros, to_micros
from rocmonitor.stats import IGNORED, NEGATIVE, POSITIVE, UNLABELLED

MAX_PERIODS = 1_000_000
LABEL_COUNTS = {"positives": POSITIVE, "negatives": NEGATIVE, "unlabelled": UNLABELLED}


def place(rows: Rows, calendar: Calendar, fallback_time: datetime) -> tuple[Rows, Periods]:
    """Give each row a time, and return the rows with their periods. Raises `InputError` if they span too many."""
    times = np.full(len(rows), to_micros(fallback_time)) if rows.times is None else rows.times
    periods = calendar.periods_of(times)
    first, last = int(periods.min()), int(periods.max())
    if last - first >= MAX_PERIODS:
        raise InputError(
            f"The rows span over {MAX_PERIODS:,} periods, from {calendar.show_period(first)} to "
            f"{calendar.show_period(last)}. Check the earliest time, or use a longer period."
        )
    return replace(rows, times=times), periods


@dataclass
class BatchOutline:
    """Sums over a batch's rows, so that the outlines of its pieces add up to that of the whole."""

    counts: Counter[str] = field(default_factory=Counter)
    rows_in: Counter[int] = field(default_factory=Counter)
    hash_in: Counter[int] = field(default_factory=Counter)
    scoring_hash_in: Counter[int] = field(default_factory=Counter)
    time_span: tuple[int, ...] = ()
    rarity_in: Counter[int] = field(default_factory=Counter)  # it may stop short once it rules chance out
    details_hash: int = 0

    @classmethod
    def of(
        cls, rows: Rows, periods: Periods, hashes: Hashes, scoring_hashes: Hashes, has_times: bool
    ) -> "BatchOutline":
        """Sum up a chunk of rows that all have a time. `has_times` says whether that is their own."""
        assert rows.times is not None
        unscored = np.isnan(rows.scores)
        scored_labels = rows.labels[~unscored] if unscored.any() else rows.labels
        counts = Counter({name: int(np.count_nonzero(scored_labels == code)) for name, code in LABEL_COUNTS.items()})
        counts.update(row_count=len(rows), unscored=int(np.count_nonzero(rows.labels[unscored] != IGNORED)))
        first = int(periods.min())
        slots = periods - first
        sizes = np.bincount(slots)
        sums = np.zeros((2, len(sizes)), np.uint64)
        np.add.at(sums[0], slots, hashes)
        np.add.at(sums[1], slots, scoring_hashes)
        used = np.flatnonzero(sizes)
        rows_in, hash_in, scoring_hash_in = (
            Counter(dict(zip((used + first).tolist(), values[used].tolist(), strict=True))) for values in (sizes, *sums)
        )
        rarity_in = rows_in.copy()
        if has_times and min(rows_in.values()) < CHANCE_MATCH_ROWS:
            rarities = np.bincount(slots, rarity_of(rows))[used].astype(np.int64)
            rarity_in = Counter(dict(zip(rows_in, rarities.tolist(), strict=True)))
        time_span, dates_hash = (
            (int(rows.times.min()), int(rows.times.max())),
            total(hash_details(rows, scoring_hashes)),
        )
        return cls(counts, rows_in, hash_in, scoring_hash_in, time_span, rarity_in, dates_hash)

    def add(self, other: "BatchOutline") -> None:
        """Add the sums of another piece of the batch."""
        self.counts.update(other.counts)
        self.rows_in.update(other.rows_in)
        self.hash_in.update(other.hash_in)
        self.scoring_hash_in.update(other.scoring_hash_in)
        self.rarity_in.update(other.rarity_in)
        self.details_hash += other.details_hash
        times = self.time_span + other.time_span
        self.time_span = (min(times), max(times))

    @property
    def row_count(self) -> int:
        """How many rows there are, the ignored ones included."""
        return self.counts["row_count"]

    @property
    def fingerprint(self) -> int:
        """A number that is the same for the same rows, in any order."""
        return fingerprint(self.hash_in.total())

    @property
    def scores_fingerprint(self) -> int:
        """A number that is the same for the same scorings, whatever their labels and segments."""
        return fingerprint(self.scoring_hash_in.total())

    @property
    def first_time(self) -> datetime:
        """The time of the earliest row."""
        return from_micros(self.time_span[0])

    @property
    def last_time(self) -> datetime:
        """The time of the latest row."""
        return from_micros(self.time_span[1])


@dataclass(frozen=True)
class Earlier:
    """The stored version of a file that is being read again."""

    row_count: int
    fingerprint: int
    last_time: datetime


class Draft:
    """A batch while it is being read.

    Args:
        config: The monitor's settings.
        fallback_time: The time of rows that have none.
        earlier: The stored version of the same file, if there is one.
        spool: Where rows with an id wait. Several drafts may share one.
    """

    def __init__(
        self, config: MonitorConfig, fallback_time: datetime, earlier: Earlier | None = None, spool: Spool | None = None
    ) -> None:
        self.tally = Tally(config, spool)
        self.outline = BatchOutline()
        self.earlier = earlier
        self.has_times = False
        self.repeats_on_purpose = False  # the same rows are stored, and the caller gave these a new name or time
        self.notes: tuple[str, ...] = ()
        self.extends_earlier = False  # the file starts with the earlier rows, and the tally holds only the rest
        self._fallback_time = fallback_time
        self._hash_of_earlier_times = 0
        self._earlier_scoring_hash_in = Counter[int]()

    @property
    def includes_earlier(self) -> bool:
        """Whether the file holds the earlier rows in any order, and besides them only later ones."""
        return self.earlier is not None and fingerprint(self._hash_of_earlier_times) == self.earlier.fingerprint

    def add(self, rows: Rows) -> None:
        """Count the next chunk of rows."""
        to_earlier_end = self.earlier.row_count - self.outline.row_count if self.earlier else 0
        if 0 < to_earlier_end < len(rows):
            self.add(rows.take(slice(to_earlier_end)))
            self.add(rows.take(slice(to_earlier_end, None)))
            return
        self.has_times, self.notes = rows.times is not None, rows.notes
        # Only the rows' own times are hashed, so that a retry a minute later is the same batch.
        hashes, scoring_hashes = hash_rows(rows), hash_scorings(rows)
        if self.earlier and rows.times is not None:
            self._hash_of_earlier_times += total(hashes[rows.times <= to_micros(self.earlier.last_time)])
        rows, periods = place(rows, self.tally.config.calendar, self._fallback_time)
        self.outline.add(BatchOutline.of(rows, periods, hashes, scoring_hashes, self.has_times))
        self.tally.add(rows, periods)
        if self.earlier and to_earlier_end == len(rows) and self.outline.fingerprint == self.earlier.fingerprint:
            self.extends_earlier = True
            self.tally = Tally(self.tally.config)
            self._earlier_scoring_hash_in = self.outline.scoring_hash_in.copy()
            self.outline.details_hash = 0  # the earlier rows keep the details that they were stored with

    def scoring_hash_added_to(self, period: int) -> int:
        """The sum of the scorings' hashes in a period. For a file that has grown, only the new rows count."""
        return self.outline.scoring_hash_in[period] - self._earlier_scoring_hash_in[period]
