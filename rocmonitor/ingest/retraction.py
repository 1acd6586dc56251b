"""Taking a batch of scores or of labels out again."""

from collections.abc import Callable
from functools import partial

import sqlalchemy as sa

from rocmonitor.errors import InputError, did_you_mean, listing
from rocmonitor.ingest.destination import Destination
from rocmonitor.ingest.label_revisions import dating_revisions
from rocmonitor.ingest.labels import withdraw_labels
from rocmonitor.ingest.late_labels import batch_of
from rocmonitor.ingest.receipts import Receipt
from rocmonitor.inputs.locations import canonical_name
from rocmonitor.store import batches, label_batches, monitors
from rocmonitor.store.batch_removal import remove_batch
from rocmonitor.store.schema import Record


def retract(destination: Destination, wanted: str) -> Receipt:
    """Take out the batch of scores, or else of labels, that has this name. Raises `InputError` if none has."""
    monitor = destination.monitor
    with destination.database.write() as connection:
        # The settings are not checked: retracting every batch is the way out when they do not fit the stored data.
        monitors.hold(connection, monitor)
        if found := _find(wanted, partial(batches.by_name, connection, monitor)):
            shown_name, batch = found
            periods = () if batch.is_reference else batches.periods_of(connection, batch.id)
            with dating_revisions(connection, destination, periods):
                receipt = _retract_scores(connection, shown_name, batch)
        elif found := _find(wanted, lambda name: batches.numbered(label_batches.every(connection, monitor, name=name))):
            receipt = _retract_labels(connection, *found)
        else:
            hint = did_you_mean(wanted, list(batches.by_name(connection, monitor))[-1000:])
            raise InputError(f'Monitor "{monitor}" has no batch "{wanted}".{hint} `rocmonitor batches` lists them.')
        destination.log(connection, "retract", str(receipt))
    return receipt


def _retract_scores(connection: sa.Connection, shown_name: str, batch: Record) -> Receipt:
    notes: tuple[str, ...] = ()
    if batches.was_pruned(connection, batch) and label_batches.latest(connection, batch.monitor):
        label_batches.forget_fingerprints(connection, batch.monitor)
        notes = ("Its rows had been pruned, so their late labels went with them. If the rows return, add those again.",)
    remove_batch(connection, batch)
    counts = batch.row_count, batch.positives, batch.negatives, batch.unlabelled, batch.unscored
    return Receipt(shown_name, "retracted", *counts, notes=notes)


def _retract_labels(connection: sa.Connection, shown_name: str, batch: Record) -> Receipt:
    withdrawn = withdraw_labels(connection, batch.monitor, lambda labels: batch_of(labels) == batch.id)
    if withdrawn != batch.label_count and (holders := _pruned_holders(connection, batch)):
        raise InputError(
            f"Labels of {shown_name} were counted into rows that have been pruned, so they cannot be taken out alone. "
            f"Nothing was retracted. First retract the batches of those rows: {listing(holders)}. "
            f"Then retract {shown_name}, ingest those rows again, and add their right labels."
        )
    label_batches.remove(connection, batch.id)
    return Receipt(shown_name, "retracted", batch.label_count or 0, batch.positives or 0, batch.negatives or 0)


def _pruned_holders(connection: sa.Connection, label_batch: Record) -> list[str]:
    """The names of the batches whose pruned rows may have taken labels from this one."""
    if label_batch.first_pruned is None:
        return []
    ids = batches.pruned_between(connection, label_batch.monitor, label_batch.first_pruned, label_batch.last_pruned)
    return [name for name, batch in batches.by_name(connection, label_batch.monitor).items() if batch.id in ids]


def _find(wanted: str, named: Callable[[str], dict[str, Record]]) -> tuple[str, Record] | None:
    """The latest batch of that name or path, or the one that is listed as `name#2`."""
    for text in (wanted, canonical_name(wanted)):
        if same_name := named(text):
            return same_name.popitem()
        if numbered := named(text.rpartition("#")[0]).get(text):
            return text, numbered
    return None
