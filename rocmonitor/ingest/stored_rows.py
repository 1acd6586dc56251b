"""Reading a period's kept rows and late labels back from the store."""

import sqlalchemy as sa

from rocmonitor.ingest.late_labels import LateLabels
from rocmonitor.ingest.packed_rows import unpack_labels, unpack_rows
from rocmonitor.ingest.row_sets import KeptRows
from rocmonitor.store import kept, labels


def read_kept_rows(connection: sa.Connection, monitor: str, period: int) -> dict[int, KeptRows]:
    """Read the chunks of a period's kept rows by their ids, in order of arrival."""
    return {chunk.id: unpack_rows(chunk.packed) for chunk in kept.of_period(connection, monitor, period)}


def read_late_labels(connection: sa.Connection, monitor: str, period: int) -> LateLabels:
    """Read the late labels that were counted in a period, or are on their way to it."""
    return unpack_labels(chunk.packed for chunk in labels.of_periods(connection, monitor, [period]))
