"""Files of a folder source that hold rows of earlier files: compacted, overwritten, or exported again with labels."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import sqlalchemy as sa

from rocmonitor.errors import InputError
from rocmonitor.ingest.batch_names import CHANCE_MATCH_ROWS
from rocmonitor.ingest.destination import Destination
from rocmonitor.ingest.hashes import fingerprint
from rocmonitor.ingest.label_revisions import dating_revisions
from rocmonitor.ingest.receipts import Receipt
from rocmonitor.ingest.scores import Options, ScoreBatch, remove_to_replace
from rocmonitor.store import batches
from rocmonitor.store.schema import Record

RECENT_BATCHES = 2000  # rows without times can be compared with only so many earlier files


@dataclass(eq=False)
class Overlap:
    """New files, and the stored files whose rows they may repeat."""

    files: list[ScoreBatch]
    stored: dict[int, Record]
    are_further_rows: bool = False


class Rewrites:
    """Holds back the new files that overlap stored ones until all are read, as one alone may be half of a rewrite."""

    def __init__(
        self, destination: Destination, is_pulled: Callable[[str], bool], is_gone: Callable[[str], bool]
    ) -> None:
        self._destination, self._is_pulled, self._is_gone = destination, is_pulled, is_gone
        self.held: list[Overlap] = []

    def offer(self, file: ScoreBatch) -> list[Receipt]:
        """Commit the file, or hold it back and return nothing."""
        if not file.draft.outline.row_count or file.draft.extends_earlier:
            return [file.commit()]
        stored = self._overlapped_by(file)
        for batch in stored:
            if _have_same_scorings([file], [batch]) and (file.draft.has_times or _has_more_labels([file], [batch])):
                return self._take_same_scorings([file], [batch])
        others = {batch.id: batch for batch in stored if batch.name != file.name.text}
        if not file.draft.has_times:
            others = {key: batch for key, batch in others.items() if self._is_gone(batch.name)}
        if not others or file.draft.earlier:
            return [file.commit()]
        overlap = Overlap([file], others)
        for other in [other for other in self.held if other.stored.keys() & others.keys()]:
            self.held.remove(other)
            overlap = Overlap(other.files + overlap.files, other.stored | overlap.stored)
        self.held.append(overlap)
        return []

    def resolve(self, overlap: Overlap) -> list[Receipt]:
        """Commit files that are a rewrite. Note if they are further rows, which are to be committed one by one."""
        files, stored = overlap.files, sorted(overlap.stored.values(), key=lambda batch: -batch.id)
        gone = [batch for batch in stored if self._is_gone(batch.name)]
        has_times = all(file.draft.has_times for file in files)
        for candidates in [stored, gone] if has_times else _newest_holding(gone, _row_count(files)):
            if _have_same_scorings(files, candidates):
                return self._take_same_scorings(files, candidates)
        on_change = self._destination.config.source.on_change
        has_ids = any(file.draft.tally.kept for file in files)  # which tell repeats row by row
        if gone and has_times and not has_ids:
            with self._destination.write() as connection:
                if on_change == "replace" or self._hold_every_period_of(connection, files, gone):
                    return _replace(connection, self._destination, files, gone)
        if not gone or not has_times or has_ids or on_change == "append":
            overlap.are_further_rows = True
            return []
        raise InputError(
            f"{files[0].name.text} has rows from the same time as {gone[0].name}, which was read before and is gone. "
            'It may hold those rows again. Set source.on_change = "replace" if such files take the place of the '
            'ones that are gone, or "append" if they are further rows.'
        )

    def _overlapped_by(self, file: ScoreBatch) -> list[Record]:
        if not file.draft.has_times:
            return self._recent
        first, last = file.draft.outline.first_time, file.draft.outline.last_time
        with self._destination.database.read() as connection:
            found = batches.overlapping(connection, self._destination.monitor, first, last)
        # A log that is cut into files may have one second's rows at the end of one and the start of the next.
        found = [batch for batch in found if not (batch.first_time < batch.last_time == first < last)]
        return [batch for batch in found if self._is_pulled(batch.name)]

    @cached_property
    def _recent(self) -> list[Record]:
        with self._destination.database.read() as connection:
            found = batches.newest(connection, self._destination.monitor, RECENT_BATCHES)
        return [batch for batch in found if self._is_pulled(batch.name)]

    def _take_same_scorings(self, files: Sequence[ScoreBatch], stored: Sequence[Record]) -> list[Receipt]:
        """The newer export's labels count, unless it has fewer of them."""
        is_same = fingerprint(sum(file.draft.outline.fingerprint for file in files)) == _total(stored, "fingerprint")
        if is_same or _labelled(files) < sum(batch.positives + batch.negatives for batch in stored):
            return [Receipt(stored[0].name, "unchanged", **file.draft.outline.counts, notes=()) for file in files]
        for file in files:
            if not file.draft.has_times:  # the rows stay where they were counted, and do not move to today
                file.read_again(at=min(batch.first_time for batch in stored))
        with self._destination.write() as connection:
            return _replace(connection, self._destination, files, stored)

    def _hold_every_period_of(self, connection: sa.Connection, files: list[ScoreBatch], gone: list[Record]) -> bool:
        """Whether the files have exactly the stored rows in each period of those, as when a day was added to them."""
        new = sum((file.draft.outline.scoring_hash_in for file in files), Counter[int]())
        ids = {batch.id for batch in gone}
        old = batches.scoring_hashes(connection, self._destination.monitor, sorted(new), among=ids)
        is_all_there = fingerprint(old.total()) == _total(gone, "scores_fingerprint")
        return is_all_there and all(fingerprint(new[period]) == fingerprint(old[period]) for period in old)


def _replace(
    connection: sa.Connection, destination: Destination, files: Sequence[ScoreBatch], stored: Sequence[Record]
) -> list[Receipt]:
    periods = {period for batch in stored for period in batches.periods_of(connection, batch.id)}
    with dating_revisions(connection, destination, periods):
        for batch in stored:
            remove_to_replace(connection, batch)
        for file in files:
            file.options, file.draft.earlier = Options(append=True), None
        return [file.commit_in(connection, is_piece=True) for file in files]


def _newest_holding(stored: list[Record], row_count: int) -> Iterator[list[Record]]:
    """The newest batches that together have so many rows, if some do."""
    for count, batch in enumerate(stored, start=1):
        row_count -= batch.row_count
        if row_count == 0:
            yield stored[:count]


def _have_same_scorings(files: Sequence[ScoreBatch], stored: Sequence[Record]) -> bool:
    """Batches of revision 0001 have only the fingerprint that includes the labels."""
    if not CHANCE_MATCH_ROWS <= _row_count(files) == sum(batch.row_count for batch in stored):
        return False
    return any(
        fingerprint(sum(getattr(file.draft.outline, column) for file in files)) == _total(stored, column)
        for column in ("fingerprint", "scores_fingerprint")
    )


def _has_more_labels(files: Sequence[ScoreBatch], stored: Sequence[Record]) -> bool:
    return bool(_labelled(files) > sum(batch.positives + batch.negatives for batch in stored))


def _total(stored: Sequence[Record], column: str) -> int:
    return fingerprint(sum(getattr(batch, column) or 0 for batch in stored))


def _row_count(files: Sequence[ScoreBatch]) -> int:
    return sum(file.draft.outline.row_count for file in files)


def _labelled(files: Sequence[ScoreBatch]) -> int:
    return sum(file.draft.outline.counts["positives"] + file.draft.outline.counts["negatives"] for file in files)
