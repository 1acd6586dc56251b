"""What a monitor has stored of its features, and the same worked out from rows."""

from collections import Counter

import pandas as pd

from rocmonitor.periods import EVER
from rocmonitor.stats.features import FIRST_TEXT, MISSING, Features, numbers_of
from rocmonitor.store import features


def stored_values(monitor, name):
    """How many rows have each value of a feature that has few. None stands for missing."""
    with monitor.deployment.store.read() as connection:
        found = list(features.totals(connection, monitor.name, features.periods(connection, monitor.name, EVER)))
    if not found:
        return {}
    cells = Features.merge(found).counts[name]

    def value(key):
        return (
            None if key == MISSING else float(numbers_of([key])[0]) if key < FIRST_TEXT else cells.names.get(key, key)
        )

    return {value(key): count for key, count in zip(cells.keys.tolist(), cells.counts.tolist(), strict=True)}


def values_in(rows, name):
    return dict(Counter(None if pd.isna(value) else value for value in rows[name]))
