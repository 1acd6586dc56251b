"""A batch of late labels. They are stored as they come, and the evaluation joins them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from typing import Any

import numpy as np
import sqlalchemy as sa

from rocmonitor.errors import InputError
from rocmonitor.ingest import spark
from rocmonitor.ingest.batch_names import CHANCE_MATCH_ROWS, BatchName
from rocmonitor.ingest.destination import Destination
from rocmonitor.ingest.hashes import fingerprint, total
from rocmonitor.ingest.late_labels import ARRIVAL_BITS, LateLabels, from_input, hash_labels
from rocmonitor.ingest.packed_rows import CHUNK_ROWS, pack_labels, unpack_labels
from rocmonitor.ingest.receipts import Receipt
from rocmonitor.ingest.spool import Spool, Spooled
from rocmonitor.ingest.tally import split_by
from rocmonitor.inputs.reader import read_labels
from rocmonitor.inputs.rows import Labels
from rocmonitor.periods import Moment, to_micros
from rocmonitor.stats import NEGATIVE, POSITIVE
from rocmonitor.stats.arrays import Flags
from rocmonitor.store import batches, deliveries, kept, label_batches, labels

SHELF_BITS = 4  # a large batch is stored in order of its ids' first bits, so that a portion needs part of the index


def add_labels(
    destination: Destination, data: Any, name: str | None, at: Moment | None, progress: Callable[[float], None] | None
) -> Receipt:
    """Store a batch of late labels, as `Monitor.add_labels` describes."""
    if spark.is_frame(data):
        raise InputError("Join labels to their scores in Spark, and ingest the result with replace=True.")
    config = destination.config
    batch = LabelBatch(destination, BatchName.of(data, name), None if at is None else config.calendar.moment(at))
    batch.read(read_labels(data, config, destination.now, progress=progress))
    return batch.commit()


class LabelBatch:
    """A batch of late labels. It is read with no lock held, and then committed in one transaction."""

    def __init__(self, destination: Destination, name: BatchName, at: datetime | None = None) -> None:
        if at and at > destination.now + timedelta(days=1):
            raise InputError(f"`at` is {at.date()}, over a day ahead. Give the time when the labels became known.")
        self._destination, self._name, self._at = destination, name, at
        self._spool, self._shelves = Spool(), defaultdict[int, list[Spooled]](list)
        self._input_count = self._hash_total = 0
        self._counts = Counter[str]()  # of the labels to add
        self._notes: tuple[str, ...] = ()

    def read(self, chunks: Iterable[Labels]) -> None:
        """Read the labels. Of a file that has only grown, take just the new ones, as old ones may be corrected."""
        earlier = None
        if self._name.text and not self._name.is_chosen:
            with self._destination.database.read() as connection:
                earlier = label_batches.latest(connection, self._destination.monitor, name=self._name.text)
        for chunk in chunks:
            late, self._notes = from_input(chunk, self._input_count), chunk.notes
            to_earlier_end = (earlier.input_count or 0) - self._input_count if earlier else 0
            if earlier and 0 < to_earlier_end <= len(late):
                self.add(late[:to_earlier_end])
                late = late[to_earlier_end:]
                if fingerprint(self._hash_total) == earlier.fingerprint:
                    self._shelves.clear()
                    self._counts.clear()
            self.add(late)

    def add(self, late: LateLabels) -> None:
        """Set some labels aside until the commit."""
        self._input_count += len(late)
        self._hash_total += total(hash_labels(late))
        positives, negatives = (int(np.count_nonzero(late["label"] == code)) for code in (POSITIVE, NEGATIVE))
        self._counts.update(label_count=len(late), positives=positives, negatives=negatives)
        shelves = (late["id"][:, 0] >> np.uint64(64 - SHELF_BITS)).astype(np.int64)
        for shelf, positions in split_by(shelves if len(late) > CHUNK_ROWS else np.zeros_like(shelves)):
            for count, packed, _ in pack_labels(late.take(positions)):
                self._shelves[shelf].append(self._spool.add(count, packed))

    def commit(self) -> Receipt:
        """Store the labels, unless the batch is empty or a retry."""
        if not self._input_count:
            return Receipt(self._name.text or "the input", "empty")
        count, positives, negatives = (self._counts[name] for name in ("label_count", "positives", "negatives"))
        with self._destination.write() as connection:
            if duplicate := self._duplicate(connection):
                return Receipt(duplicate, "unchanged", self._input_count, positives, negatives)
            self.write(connection)
        name = self._name.or_content(fingerprint(self._hash_total))
        return Receipt(name, "added", count, positives, negatives, notes=self._notes)

    def write(self, connection: sa.Connection) -> int:
        """Store the labels in the inbox, and return the batch's id."""
        destination, content = self._destination, fingerprint(self._hash_total)
        identity = {"monitor": destination.monitor, "name": self._name.or_content(content), "fingerprint": content}
        values = {**identity, **self._counts, "input_count": self._input_count, "received_at": destination.now}
        batch, last_chunk = label_batches.add(connection, values), kept.last_chunk(connection)
        for chunk in (chunk for _, shelf in sorted(self._shelves.items()) for chunk in shelf):
            late = unpack_labels([self._spool.read(chunk)])
            late["arrival"] = late["arrival"] % 2**ARRIVAL_BITS + (batch << ARRIVAL_BITS)
            late["last_chunk"] = last_chunk
            late["known"][~late["is_dated"]] = to_micros(self._at or destination.now)
            late["is_dated"] |= self._at is not None
            labels.add(connection, destination.monitor, labels.INBOX, pack_labels(late))
        received = min(self._at or destination.now, destination.now)
        deliveries.note_labels(connection, destination.monitor, deliveries.LATE_LABELS, received, destination.config)
        return batch

    def _duplicate(self, connection: sa.Connection) -> str | None:
        """The name of the batch that this one is a retry of. Storing it again would undo the corrections since."""
        monitor, name, content = self._destination.monitor, self._name, fingerprint(self._hash_total)
        if name.text and (same_name := label_batches.latest(connection, monitor, name=name.text)):
            # A file that was changed and then changed back is a correction.
            return name.text if same_name.fingerprint == content else None
        if name.is_chosen or self._input_count < CHANCE_MATCH_ROWS:
            return None
        same_labels = label_batches.latest(connection, monitor, fingerprint=content)
        return same_labels.name if same_labels else None


def take_labels(
    connection: sa.Connection, monitor: str, chunks: Iterable[int], which: Callable[[LateLabels], Flags]
) -> list[LateLabels]:
    """Take some labels out of these stored chunks. A period that loses one is marked to be counted again."""
    taken = []
    for chunk in labels.read(connection, list(chunks)):
        found = unpack_labels([chunk.packed])
        if (is_taken := which(found)).any():
            labels.remove(connection, [chunk.id])
            labels.add(connection, monitor, chunk.place, pack_labels(found.compress(~is_taken)), chunk.period)
            batches.mark_stale(connection, monitor, [] if chunk.period is None else [chunk.period])
            taken.append(found.compress(is_taken))
    return taken


def withdraw_labels(connection: sa.Connection, monitor: str, which: Callable[[LateLabels], Flags]) -> int:
    """Delete some labels wherever they are, and count them. Their scorings get back the labels that they had before."""
    count = 0
    for place in labels.PLACES:
        for chunk in labels.in_place(connection, monitor, place):
            count += sum(map(len, take_labels(connection, monitor, [chunk], which)))
    return count
