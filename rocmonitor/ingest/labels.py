"""A batch of late labels. They are stored as they come, and the evaluation joins them."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import sqlalchemy as sa

from rocmonitor.config import MonitorConfig
from rocmonitor.ingest.batch_names import CHANCE_MATCH_ROWS, BatchName
from rocmonitor.ingest.hashes import Hashes, fingerprint, hash_columns, total
from rocmonitor.ingest.packed_rows import ARRIVAL_BITS, LABEL, LateLabels, pack_labels
from rocmonitor.ingest.receipts import Receipt
from rocmonitor.inputs.rows import NO_TIME, Labels
from rocmonitor.stats import NEGATIVE, POSITIVE
from rocmonitor.store import labels, monitors
from rocmonitor.store.database import Transactions


def gather(chunks: Iterable[Labels]) -> LateLabels:
    """The labels of an input, numbered in their order."""
    pieces = [np.empty(0, LABEL)]
    for chunk in chunks:
        piece = np.empty(len(chunk), LABEL)
        piece["id"], piece["label"] = chunk.ids, chunk.labels
        piece["time"] = NO_TIME if chunk.times is None else chunk.times
        pieces.append(piece)
    late = np.concatenate(pieces)
    late["arrival"] = np.arange(len(late))
    return late


def hash_labels(late: LateLabels) -> Hashes:
    return hash_columns([late["id"][:, 0], late["time"], late["label"]])


@dataclass
class LabelBatch:
    store: Transactions
    monitor: str
    config: MonitorConfig
    name: BatchName
    now: datetime

    def land(self, late: LateLabels) -> Receipt:
        if not len(late):
            return Receipt(self.name.text or "the input", "empty")
        content = fingerprint(total(hash_labels(late)))
        positives, negatives = (int(np.count_nonzero(late["label"] == code)) for code in (POSITIVE, NEGATIVE))
        with self.store.write() as connection:
            monitors.lock(connection, self.monitor, self.config)
            if twin := self._twin(connection, content, len(late)):
                return Receipt(twin, "unchanged", len(late), positives, negatives)
            self.write(connection, late, content)
        return Receipt(self.name.or_content(content), "added", len(late), positives, negatives)

    def write(self, connection: sa.Connection, late: LateLabels, content: int) -> None:
        batch = labels.add_batch(connection, self.monitor, self.name.or_content(content), content, self.now)
        late["arrival"] += batch << ARRIVAL_BITS
        by_id = late.take(late["id"][:, 0].argsort())  # each portion of a large batch then needs its part of the index
        labels.add(connection, self.monitor, labels.INBOX, pack_labels(by_id))
        if (late["time"] == NO_TIME).any():
            monitors.update(connection, self.monitor, has_untimed_labels=True)

    def _twin(self, connection: sa.Connection, content: int, count: int) -> str | None:
        """The name of the batch that this one is a retry of. Storing it again would undo the corrections since."""
        if self.name.text and (same_name := labels.latest_batch(connection, self.monitor, name=self.name.text)):
            # A file that was changed and then changed back is a correction.
            return self.name.text if same_name.fingerprint == content else None
        if self.name.is_chosen or count < CHANCE_MATCH_ROWS:
            return None
        twin = labels.latest_batch(connection, self.monitor, fingerprint=content)
        return twin.name if twin else None
