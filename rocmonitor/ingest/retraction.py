"""Taking a batch out again."""

import sqlalchemy as sa

from rocmonitor.config import MonitorConfig
from rocmonitor.errors import InputError, did_you_mean
from rocmonitor.ingest.batch_names import path_name
from rocmonitor.ingest.receipts import Receipt
from rocmonitor.store import batches, monitors
from rocmonitor.store.database import Store
from rocmonitor.store.schema import Record


def retract(store: Store, monitor: str, config: MonitorConfig, wanted: str) -> Receipt:
    with store.write() as connection:
        # Not `config`'s meaning: retracting every batch is a way out when the two differ.
        if not monitors.hold(connection, monitor):
            monitors.lock(connection, monitor, config)
        label, batch = _find(connection, monitor, wanted)
        batches.remove(connection, batch)
    return Receipt(
        label, "retracted", batch.row_count, batch.positives, batch.negatives, batch.unlabelled, batch.unscored
    )


def _find(connection: sa.Connection, monitor: str, wanted: str) -> tuple[str, Record]:
    for text in (wanted, path_name(wanted)):
        for name in (text, text.rpartition("#")[0]):
            labelled = batches.labelled(connection, monitor, name)
            if labelled and name == text:
                return labelled.popitem()
            if text in labelled:
                return text, labelled[text]
    hint = did_you_mean(wanted, list(batches.labelled(connection, monitor))[-1000:])
    raise InputError(f'Monitor "{monitor}" has no batch "{wanted}".{hint} `rocmonitor batches` lists them.')
