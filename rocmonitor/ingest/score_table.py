"""One period of a SQL source. It is replaced as its rows change, but rows that the table purges stay counted."""

from dataclasses import dataclass

import numpy as np
import sqlalchemy as sa

from rocmonitor.ingest.batch_names import BatchName, period_batch_name
from rocmonitor.ingest.destination import Destination
from rocmonitor.ingest.hashes import hash_columns
from rocmonitor.ingest.packed_rows import unpack_rows
from rocmonitor.ingest.receipts import Receipt
from rocmonitor.ingest.row_sets import KeptRows
from rocmonitor.ingest.scores import Options, PrunedError, ScoreBatch
from rocmonitor.inputs.rows import Rows
from rocmonitor.periods import to_micros
from rocmonitor.store import batches, features, kept
from rocmonitor.store.schema import Record

LARGEST_CORRECTION = 0.1  # the share of a period's rows whose deletion is taken for a correction


@dataclass
class TablePeriods:
    """The periods of one read of a table."""

    destination: Destination
    oldest_time: int  # of all rows in this read
    peak_counts: dict[str, int]  # the most rows that a period had, for those in which deletions were followed

    def commit(self, period: int, rows: Rows) -> Receipt:
        """Store the `rows` that the table now has in a period.

        A period may have several batches. All but the last are closed, and hold rows that the table has purged since.
        """
        destination, calendar = self.destination, self.destination.config.calendar
        name = period_batch_name("source", period, calendar)
        options, purged, counted = Options(replace=True), [], None
        with destination.database.read() as connection:
            versions = list(batches.by_name(connection, destination.monitor, name).values())
            stored = versions.pop() if versions else None
            if versions:
                rows = _after(rows, versions[-1])
            if stored and len(rows) and self._was_purged(name, stored, rows):
                if (chunks := _kept_rows(connection, stored, rows)) is None:
                    rows, options = _after(rows, stored), Options(append=True)
                else:
                    in_table = _keys(rows)
                    purged = [old.take(~np.isin(_keys(old), in_table)) for old in chunks]
                    counted = features.of_batch(connection, stored.id).get(period)
        batch = ScoreBatch(destination, BatchName(name, is_chosen=True), options)
        batch.read(chunk for chunk in [*purged, rows] if len(chunk))
        if counted and chunks:  # kept rows have no features, so the stored counts stay, and gain the new rows
            new = rows.take(~np.isin(in_table, np.concatenate([_keys(old) for old in chunks])))
            batch.draft.tally.features = {period: counted}
            batch.draft.tally.count_features(new, np.full(len(new), period))
        try:
            return batch.commit()
        except PrunedError:  # the period is closed, and keeps its counts
            return Receipt(name, "unchanged")

    def _was_purged(self, name: str, stored: Record, rows: Rows) -> bool:
        """A few rows that go while older ones remain are a correction. Anything else that goes is a purge."""
        assert rows.times is not None
        first, stored_first = int(rows.times.min()), to_micros(stored.first_time)
        if len(rows) >= stored.row_count and first <= stored_first:
            return False
        starts_as_before = first == stored_first and stored.first_time < stored.last_time
        peak = max(self.peak_counts.get(name, 0), stored.row_count)
        if (starts_as_before or self.oldest_time < stored_first) and len(rows) >= (1 - LARGEST_CORRECTION) * peak:
            self.peak_counts[name] = peak
            return False
        return True


def _after(rows: Rows, batch: Record) -> Rows:
    assert rows.times is not None
    return rows.take(rows.times > to_micros(batch.last_time))


def _kept_rows(connection: sa.Connection, stored: Record, rows: Rows) -> list[KeptRows] | None:
    """The stored batch's rows. None unless all of them are kept, with the same columns as the table's `rows`."""
    if rows.ids is None:
        return None
    chunks = [unpack_rows(chunk.packed) for chunk in kept.read(connection, batch_id=stored.id)]
    if sum(map(len, chunks)) != stored.row_count or any(old.coded_columns != rows.coded_columns for old in chunks):
        return None
    return chunks


def _keys(rows: Rows) -> np.ndarray:
    assert rows.ids is not None
    return hash_columns([rows.ids[:, 0], rows.times])
