"""The kept rows of one period: each scoring once, with its latest label."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rocmonitor.ingest.hashes import Hashes, hash_columns
from rocmonitor.ingest.packed_rows import LABEL, LateLabels
from rocmonitor.inputs.rows import NO_TIME, Rows, Segment
from rocmonitor.stats import UNLABELLED

Positions = NDArray[np.intp]
NOT_RECORDED = -1  # the code of a row that came before its segment column was configured


@dataclass(frozen=True)
class Joined:
    rows: Rows
    origins: Positions  # where each row stood among all that were given
    repeated_rows: int
    unmatched_labels: int
    ambiguous_labels: int


def join(chunks: Sequence[Rows], labels: LateLabels | None = None) -> Joined:
    """`chunks` are in order of arrival. Of repeated rows the last one with a label counts, and late labels beat it."""
    given = _concatenate(chunks)
    assert given.ids is not None
    origins = _last_of_equals([*given.ids.T, given.times, given.scores + 0.0], preferring=given.labels != UNLABELLED)
    rows = given if len(origins) == len(given) else given.take(origins)
    labels = latest(np.empty(0, LABEL) if labels is None else labels)
    scorings, position = _find_scorings(rows, labels)
    matched = np.flatnonzero(scorings == 1)
    matched = matched[_last_of_equals([position[matched]])]  # a scoring may have a label with a time and one without
    codes = rows.labels.copy()
    codes[position[matched]] = labels["label"][matched]
    unmatched, ambiguous = int((scorings == 0).sum()), int((scorings > 1).sum())
    return Joined(replace(rows, labels=codes), origins, len(given) - len(rows), unmatched, ambiguous)


def latest(labels: LateLabels) -> LateLabels:
    """In order of arrival, without the labels that were corrected since."""
    labels = labels.take(labels["arrival"].argsort())  # on records, `take` is much quicker than indexing
    return labels.take(_last_of_equals([*labels["id"].T, labels["time"]]))


def _last_of_equals(columns: Sequence[Any], preferring: NDArray[np.bool_] | None = None) -> Positions:
    """The position of the last row in each set of equal ones, ascending."""
    keys = hash_columns(columns)
    ordered = np.sort(keys)
    if not (ordered[1:] == ordered[:-1]).any():
        return np.arange(len(keys))
    order = np.lexsort([keys] if preferring is None else [preferring, keys])
    is_last = np.zeros(len(keys), bool)
    is_last[-1] = True
    for column in columns:  # the hash only brings equals together; the values decide
        bits = column[order].view(np.uint64)
        is_last[:-1] |= bits[1:] != bits[:-1]
    return np.sort(order[is_last])


def _find_scorings(rows: Rows, labels: LateLabels) -> tuple[Positions, Positions]:
    """For each label, how many rows it fits and where one of them is."""
    assert rows.ids is not None
    scorings, position = np.zeros((2, len(labels)), np.intp)
    timed = labels["time"] != NO_TIME
    for which, row_times in ((timed, rows.times), (~timed, None)):
        if which.any():
            label_times = None if row_times is None else labels["time"][which]
            row_keys = hash_columns([rows.ids[:, 0], row_times])
            count, found = _look_up(hash_columns([labels["id"][which, 0], label_times]), row_keys)
            scorings[which] = count * (rows.ids[found, 1] == labels["id"][which, 1])
            position[which] = found
    return scorings, position


def _look_up(wanted: Hashes, keys: Hashes) -> tuple[Positions, Positions]:
    order, asked = np.argsort(keys), np.argsort(wanted)  # searching in order spares the cache
    keys, wanted = keys[order], wanted[asked]
    first = keys.searchsorted(wanted, side="left")
    count, found = np.empty((2, len(wanted)), np.intp)
    count[asked] = keys.searchsorted(wanted, side="right") - first
    found[asked] = order[np.minimum(first, len(keys) - 1)]
    return count, found


def _concatenate(chunks: Sequence[Rows]) -> Rows:
    def column(name: str) -> Any:
        return None if getattr(chunks[0], name) is None else np.concatenate([getattr(rows, name) for rows in chunks])

    names = sorted({name for rows in chunks for name in rows.segments})
    segments = {name: _concatenate_segment(chunks, name) for name in names}
    return Rows(column("scores"), column("labels"), column("times"), column("ids"), column("weights"), segments)


def _concatenate_segment(chunks: Sequence[Rows], name: str) -> Segment:
    code_of: dict[str, int] = {}
    codes = []
    for rows in chunks:
        if segment := rows.segments.get(name):
            recoded = [code_of.setdefault(value, len(code_of)) for value in segment.values]
            codes.append(np.array(recoded, np.int32)[segment.codes])
        else:
            codes.append(np.full(len(rows), NOT_RECORDED, np.int32))
    return Segment(np.concatenate(codes), list(code_of))
