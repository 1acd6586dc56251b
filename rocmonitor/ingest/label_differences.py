"""Applying a few late labels to a large period as a difference, so that they cost what they are and not a period."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import sqlalchemy as sa

from rocmonitor.config import MonitorConfig
from rocmonitor.ingest.candidates import may_be_among
from rocmonitor.ingest.label_join import Joined, Receipts, join
from rocmonitor.ingest.late_labels import LateLabels, together
from rocmonitor.ingest.packed_rows import unpack_rows
from rocmonitor.ingest.row_sets import Positions
from rocmonitor.ingest.tally import Cell, cell_rows, changes_in, pinned_in, rows_of, scales_in
from rocmonitor.inputs.rows import Rows
from rocmonitor.stats import NEGATIVE, POSITIVE, UNLABELLED, Counters, Histogram
from rocmonitor.stats.counters import Scale
from rocmonitor.stats.label_changes import NO_CHANGES, thinned, undone
from rocmonitor.store import kept

FEWEST_ROWS = 5000  # a smaller period is as quickly counted again
LARGEST_SHARE = 0.05  # of a period's rows, for its new labels


def is_worth_it(label_count: int, row_count: int, config: MonitorConfig) -> bool:
    """Sums of weights are never subtracted, as they would lose their digits."""
    return config.weight is None and row_count >= FEWEST_ROWS and label_count <= LARGEST_SHARE * row_count


def join_before_and_after(
    connection: sa.Connection, chunks: list[int], old: LateLabels, new: LateLabels, receipts: Receipts
) -> tuple[Joined, Joined]:
    """Join just the rows that have the ids of the `new` labels, without those and with them."""
    ids, rows = new["id"][:, 0], {}
    for chunk in kept.with_ids(connection, chunks):
        found = unpack_rows(chunk.packed)
        near = np.flatnonzero(may_be_among(found.ids[:, 0], ids))
        rows[chunk.id] = found.take(near[np.isin(found.ids[near, 0], ids)])
    return join(rows, old, receipts), join(rows, together([old, new]), receipts)


def with_difference(
    stored: Callable[[Cell], Counters], period: int, before: Rows, after: Rows, config: MonitorConfig
) -> dict[Cell, Counters] | None:
    """The cells that change when these rows change their labels. None if a histogram cannot give a row back."""
    assert before.known is not None
    differs = (before.labels != after.labels) | (before.known != after.known)
    if np.isnan(after.scores[differs]).any() or (after.barred is not None and after.barred[differs].any()):
        return None
    before, after = before.take(differs), after.take(differs)
    changed: dict[Cell, dict[Scale, Counters]] = {}
    for scale, at in scales_in(after):
        old, new = (rows_of(scale, rows, at, config) for rows in (before, after))
        periods, pinned = np.full(len(new), period), pinned_in(scale, config)
        lost, gained = (changes_in(rows, periods, config, pinned) for rows in (old, new))
        for cell, positions in cell_rows(new, periods):
            parts = changed[cell] = changed.get(cell) or stored(cell).by_scale
            counters = _relabelled(parts.get(scale, Counters()), old, new, positions, pinned)
            if counters is None:
                return None
            changes = [counters.changes, undone(lost.get(cell, NO_CHANGES)), gained.get(cell, NO_CHANGES)]
            parts[scale] = replace(counters, changes=thinned(np.concatenate(changes), pinned))
    return {cell: Counters.of_parts(parts) for cell, parts in changed.items()}


def _relabelled(
    counters: Counters, before: Rows, after: Rows, positions: Positions, pinned: tuple[float, ...]
) -> Counters | None:
    scores, histograms = after.scores[positions], []
    for label, histogram in zip((POSITIVE, NEGATIVE, UNLABELLED), counters.histograms, strict=True):
        rest = histogram.without(scores[before.labels[positions] == label])
        if rest is None:
            return None
        added = Histogram.from_scores(scores[after.labels[positions] == label], None, pinned)
        histograms.append(Histogram.merge([rest, added]))
    positives, negatives, unlabelled = histograms
    return replace(counters, positives=positives, negatives=negatives, unlabelled=unlabelled)
