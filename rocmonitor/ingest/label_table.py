"""The labels of a SQL source: storing those that are new, and withdrawing those that were reversed."""

from collections.abc import Iterable

import numpy as np
import sqlalchemy as sa

from rocmonitor.ingest.batch_names import BatchName
from rocmonitor.ingest.candidates import NEVER, Candidates
from rocmonitor.ingest.destination import Destination
from rocmonitor.ingest.hashes import Hashes, hash_columns
from rocmonitor.ingest.labels import LabelBatch, withdraw_labels
from rocmonitor.ingest.late_labels import ARRIVAL_BITS, LateLabels, batch_of, from_input, hash_labels, together
from rocmonitor.ingest.packed_rows import pack_labels, unpack_labels
from rocmonitor.ingest.row_sets import last_of_equals
from rocmonitor.ingest.stored_rows import read_kept_rows
from rocmonitor.inputs.rows import NO_TIME, Labels
from rocmonitor.stats.arrays import Flags, Integers
from rocmonitor.store import id_index, label_batches, labels

NAME = "labels source"
FEW_LABELS, FEW_SHARE = 3, 0.05  # more than both going at once is a purge or a half-loaded table
READS_MISSED = "match"  # in the copy of the table, this field counts the reads in a row that lacked the label
MOST_READS_MISSED = 100


def labels_in(chunks: Iterable[Labels]) -> LateLabels:
    """The last label of each id and time, in the table's order."""
    found = together(from_input(chunk, 0) for chunk in chunks)
    found["arrival"] = np.arange(len(found))
    return found.take(np.sort(last_of_equals([*found["id"].T, found["time"]])[0]))


def commit_label_table(destination: Destination, current: LateLabels, since: int) -> tuple[int, int]:
    """Compare a read of the labels from the time `since` with the read before. Return how many came and went."""
    monitor = destination.monitor
    with destination.write() as connection:
        before, seen = _last_read(connection, monitor)
        is_new = ~np.isin(hash_labels(current), seen)
        is_lacking = ~np.isin(_keys(before), _keys(current))
        missed = before[READS_MISSED]
        if not is_new.any() and not (is_lacking | (missed > 0)).any() and len(before) == len(current):
            return 0, 0
        if is_new.any():
            batch = LabelBatch(destination, BatchName(NAME, is_chosen=True))
            batch.add(current.compress(is_new))
            current["arrival"] += batch.write(connection) << ARRIVAL_BITS
        missed[:] = np.where(is_lacking, missed + 1, 0)
        is_in_view = (before["time"] == NO_TIME) | (before["time"] >= since)
        is_reversed = _reversals(connection, monitor, before, is_in_view)
        if is_reversed.any():
            _withdraw(connection, monitor, _keys(before)[is_reversed])
        remembered = before.compress(~is_reversed & (missed < MOST_READS_MISSED) & (is_in_view | ~is_lacking))
        _remember(connection, monitor, remembered, current)
    return int(is_new.sum()), int(is_reversed.sum())


def _last_read(connection: sa.Connection, monitor: str) -> tuple[LateLabels, Hashes]:
    def stored(place: str) -> list[bytes]:
        return [chunk.packed for chunk in labels.read(connection, labels.in_place(connection, monitor, place))]

    before = unpack_labels(stored(labels.IN_TABLE))
    return before, np.concatenate([hash_labels(before), np.frombuffer(b"".join(stored(labels.TABLE_HASHES)), "<u8")])


def _remember(connection: sa.Connection, monitor: str, before: LateLabels, current: LateLabels) -> None:
    """A label that was there before keeps its arrival, which says how old it is."""
    is_same = np.isin(hash_labels(before), hash_labels(current))
    before = before.compress(is_same | (before[READS_MISSED] > 0))
    table = together([before, current.compress(~np.isin(hash_labels(current), hash_labels(before)))])
    for place in (labels.IN_TABLE, labels.TABLE_HASHES):
        labels.remove(connection, labels.in_place(connection, monitor, place))
    labels.add(connection, monitor, labels.IN_TABLE, ((count, packed, None) for count, packed, _ in pack_labels(table)))


def _reversals(connection: sa.Connection, monitor: str, before: LateLabels, is_in_view: Flags) -> Flags:
    """A few labels that two reads in a row have lacked, while older ones remain."""
    is_gone, remains = is_in_view & (before[READS_MISSED] == 2), before[READS_MISSED] == 0
    if not is_gone.any() or not remains.any() or is_gone.sum() > max(FEW_LABELS, FEW_SHARE * remains.sum()):
        return np.zeros(len(before), bool)
    # Those that came in a later read than one that remains are not the oldest. Within a read, the rows' age must tell.
    came_later = batch_of(before) > batch_of(before)[remains].min()
    ranks = np.lexsort([before["arrival"], *_scored_at(connection, monitor, before, remains)]).argsort()
    is_newer = ranks > ranks[remains].min()
    are_old = is_gone.sum() > FEW_LABELS and np.median(ranks[is_gone]) < len(before) / 4
    is_purge = are_old or not is_newer[is_gone].all()
    return np.asarray(is_gone & is_newer & (came_later | (not is_purge)))


def _scored_at(connection: sa.Connection, monitor: str, table: LateLabels, remains: Flags) -> list[Integers]:
    """Keys that sort the labels by age. Only the period of the oldest label that remains needs exact times."""
    if (table["time"] != NO_TIME).all():
        return [table["time"]]
    ids = table["id"][:, 0]
    scorings = id_index.find(connection, monitor, ids)
    fits = Candidates(scorings.keys, scorings.periods, scorings.periods).up_to(ids, NEVER - 1)
    periods = np.where(fits.counts > 0, fits.targets, NO_TIME)  # a label without a kept row may be of a pruned one
    times = np.zeros(len(table), np.int64)
    for rows in read_kept_rows(connection, monitor, int(periods[remains].min())).values():
        fits = Candidates(rows.ids[:, 0], rows.times, rows.times).up_to(ids, NEVER - 1)
        times = np.where(fits.counts > 0, fits.targets, times)
    return [times, periods]


def _withdraw(connection: sa.Connection, monitor: str, keys: Hashes) -> None:
    pulled = [batch.id for batch in label_batches.every(connection, monitor, name=NAME)]
    withdraw_labels(connection, monitor, lambda found: np.isin(_keys(found), keys) & np.isin(batch_of(found), pulled))


def _keys(table: LateLabels) -> Hashes:
    return hash_columns([table["id"][:, 0], table["time"]])
