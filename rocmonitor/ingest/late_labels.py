"""A late label as it is stored, and how far it has come in finding its scoring."""

from collections.abc import Iterable
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from rocmonitor.ingest.hashes import Hashes, hash_columns
from rocmonitor.inputs.rows import NO_TIME, Labels

ARRIVAL_BITS = 32
EVERY_CHUNK = 2**62


class Match(IntEnum):
    """How far a label has come in finding its scoring. The numbers are stored."""

    NEW = 0
    JOINED = 1  # to the scoring with the time `scored` and the score `score`, with which it stays
    OUTCOME = 2  # its time is no scoring's, so it fills in the label of the only scoring before that time
    SEEKS_EARLIER_PERIOD = 3  # the period of its time has no scoring of its id up to that time
    SEEKS_THIS_PERIOD = 4  # that period has one before its time, which must be the only one
    LOST_SCORING = 5  # its row was retracted or replaced, so only a row in a chunk after `last_chunk` can take it


LABEL = np.dtype(
    [
        ("id", "<u8", 2),
        ("time", "<i8"),
        ("label", "i1"),
        ("arrival", "<i8"),  # its batch, and then in ARRIVAL_BITS its row. Of one scoring's labels the latest wins
        ("known", "<i8"),  # when it became known
        ("is_dated", "?"),  # whether the user said so; if not, `known` is when we received it
        ("last_chunk", "<i8"),  # the newest chunk of kept rows when it came, as later scorings make it no less clear
        ("match", "i1"),
        ("scored", "<i8"),
        ("score", "<f8"),
    ]
)
LateLabels = NDArray[np.void]


def new_labels(count: int) -> LateLabels:
    """Make so many labels with every field at its default."""
    labels = np.zeros(count, LABEL)
    labels["time"] = labels["known"] = NO_TIME
    labels["last_chunk"] = EVERY_CHUNK
    return labels


def from_input(chunk: Labels, rows_before: int) -> LateLabels:
    """Turn a chunk of an input into labels, numbered on from the `rows_before` it."""
    labels = new_labels(len(chunk))
    labels["id"], labels["label"] = chunk.ids, chunk.labels
    labels["arrival"] = rows_before + np.arange(len(chunk))
    if chunk.times is not None:
        labels["time"] = chunk.times
    if chunk.known is not None:
        labels["known"], labels["is_dated"] = chunk.known, chunk.known != NO_TIME
    return labels


def together(pieces: Iterable[LateLabels]) -> LateLabels:
    """Put some arrays of labels, or none, into one."""
    return np.concatenate([np.empty(0, LABEL), *pieces], dtype=LABEL)  # without it, NumPy compares each field's type


def batch_of(labels: LateLabels) -> NDArray[np.int64]:
    """The id of the batch in which each label came."""
    return np.asarray(labels["arrival"] >> ARRIVAL_BITS)


def hash_labels(labels: LateLabels) -> Hashes:
    """One hash a label. It differs if the label is sent again with the time when it became known."""
    hashes = hash_columns([labels["id"][:, 0], labels["time"], labels["label"]])
    is_dated = labels["is_dated"]
    hashes[is_dated] = hash_columns([hashes[is_dated], labels["known"][is_dated]])
    return hashes
