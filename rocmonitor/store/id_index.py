"""Which chunks of kept rows hold an id, found without reading the batches.

The index is a few sorted runs, each cut into buckets by the leading bits of the id's hash, so a look-up reads one
bucket of each run. New ids make a new run, and runs of a like size are merged: an entry is rewritten only a
logarithmic number of times. Callers hold the monitor's lock.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray

from rocmonitor.stats.arrays import union
from rocmonitor.store import kept
from rocmonitor.store.schema import Record, id_buckets, id_runs
from rocmonitor.store.statements import in_groups, insert_many

ENTRY = np.dtype([("key", "<u8"), ("chunk", "<u4")])
BUCKET_BITS = 10  # at most about 1,000 entries a bucket
TIER_BITS = 3  # eight runs of one tier merge into a run of the next
LARGEST_TIER = 8  # larger merges would hold writers up for minutes
SLICE_BITS = 5  # a merge reads at least 32 buckets of each run at a time

Entries = NDArray[np.void]
Keys = NDArray[np.uint64]

_OF_RUN = id_buckets.c.run_id == sa.bindparam("run")
_ENTRIES = sa.select(id_buckets.c.entries).where(_OF_RUN).order_by(id_buckets.c.bucket)
_IN_BUCKETS = _ENTRIES.where(id_buckets.c.bucket.in_(sa.bindparam("buckets", expanding=True)))
_RUNS = sa.select(id_runs).where(id_runs.c.monitor == sa.bindparam("name")).order_by(id_runs.c.id)
_IN_SLICE = id_buckets.c.bucket.between(sa.bindparam("first"), sa.bindparam("last"))


class Scorings(NamedTuple):
    """For each scoring: the hash of its id, and the chunk and the period that hold it."""

    keys: Keys
    chunks: NDArray[np.int64]
    periods: NDArray[np.int64]


def add(connection: sa.Connection, monitor: str, keys: Keys, chunks: NDArray[np.int64]) -> None:
    """Note that each of the ids, given by their hashes, is in its partner among the `chunks`."""
    entries = np.empty(len(keys), ENTRY)
    entries["key"], entries["chunk"] = keys, chunks
    run = _new_run(connection, monitor, len(entries))
    _write(connection, run, entries)
    while crowded := _crowded_tier(_runs(connection, monitor)):
        _merge(connection, monitor, crowded)


def find(connection: sa.Connection, monitor: str, keys: Keys) -> Scorings:
    """Find every scoring of the ids that have these hashes."""
    keys = union(keys)
    found = [np.empty(0, ENTRY)]
    for run in _runs(connection, monitor):
        bucket_of = _buckets(keys, run.bucket_bits)
        for buckets in in_groups(union(bucket_of).tolist()):
            entries = _read(connection, _IN_BUCKETS, run=run.id, buckets=buckets)
            wanted = keys[bucket_of.searchsorted(buckets[0]) : bucket_of.searchsorted(buckets[-1], side="right")]
            found.append(entries.take(_positions_of(wanted, np.ascontiguousarray(entries["key"]))))
    entries, periods = _alive(connection, np.concatenate(found))
    return Scorings(entries["key"], entries["chunk"].astype(np.int64), periods)


def forget_dropped(connection: sa.Connection, monitor: str) -> None:
    """Rewrite every run without the ids whose rows are gone."""
    for run in _runs(connection, monitor):
        _merge(connection, monitor, [run])


def _positions_of(wanted: Keys, keys: Keys) -> NDArray[np.intp]:
    """Every position in the sorted `keys` that holds a wanted one."""
    first = keys.searchsorted(wanted)
    is_there = np.append(keys, np.uint64(0))[first] == wanted  # most ids are not in most runs
    wanted, first = wanted[is_there], first[is_there]
    counts = keys.searchsorted(wanted, side="right") - first
    positions: NDArray[np.intp] = np.repeat(first - (counts.cumsum() - counts), counts) + np.arange(counts.sum())
    return positions


def _alive(connection: sa.Connection, entries: Entries) -> tuple[Entries, NDArray[np.int64]]:
    """The entries whose chunk was not retracted or dropped, and their periods."""
    chunks, slots = np.unique(entries["chunk"], return_inverse=True)
    period_of = kept.periods_of(connection, chunks.tolist())
    alive = np.array([chunk in period_of for chunk in chunks.tolist()], bool)[slots]
    periods = np.array([period_of.get(chunk, 0) for chunk in chunks.tolist()], np.int64)[slots]
    return entries.compress(alive), periods[alive]


def _crowded_tier(runs: Sequence[Record]) -> list[Record]:
    tiers = defaultdict(list)
    for run in runs:
        tiers[run.entry_count.bit_length() // TIER_BITS].append(run)
    return next((runs for tier, runs in tiers.items() if len(runs) >= 2**TIER_BITS and tier < LARGEST_TIER), [])


def _merge(connection: sa.Connection, monitor: str, runs: Sequence[Record]) -> None:
    merged = _new_run(connection, monitor, sum(run.entry_count for run in runs))
    slice_bits = max(0, min(run.bucket_bits for run in (merged, *runs)) - SLICE_BITS)
    written = 0
    for part in range(2**slice_bits):
        pieces = []
        for run in runs:
            width = 2 ** (run.bucket_bits - slice_bits)
            values = {"run": run.id, "first": part * width, "last": (part + 1) * width - 1}
            pieces.append(_read(connection, _ENTRIES.where(_IN_SLICE), **values))
            connection.execute(sa.delete(id_buckets).where(_OF_RUN, _IN_SLICE), values)
        entries, _ = _alive(connection, np.concatenate(pieces))
        _write(connection, merged, entries)
        written += len(entries)
    spent = [run.id for run in runs]
    if not written:
        spent.append(merged.id)
    connection.execute(sa.update(id_runs).where(id_runs.c.id == merged.id).values(entry_count=written))
    connection.execute(sa.delete(id_runs).where(id_runs.c.id.in_(spent)))


def _runs(connection: sa.Connection, monitor: str) -> Sequence[Record]:
    return connection.execute(_RUNS, {"name": monitor}).all()


def _new_run(connection: sa.Connection, monitor: str, entry_count: int) -> Record:
    bits = max(0, entry_count.bit_length() - BUCKET_BITS)
    connection.execute(sa.insert(id_runs), {"monitor": monitor, "entry_count": entry_count, "bucket_bits": bits})
    return _runs(connection, monitor)[-1]


def _buckets(keys: Keys, bits: int) -> NDArray[np.int64]:
    return (keys >> np.uint64(1) >> np.uint64(63 - bits)).astype(np.int64)  # in two steps, as `bits` may be 0


def _read(connection: sa.Connection, query: sa.Select[tuple[bytes]], **values: object) -> Entries:
    return np.frombuffer(b"".join(connection.scalars(query, values)), ENTRY)


def _write(connection: sa.Connection, run: Record, entries: Entries) -> None:
    entries = entries.take(entries["key"].argsort())
    buckets, starts = np.unique(_buckets(entries["key"], run.bucket_bits), return_index=True)
    rows = [
        {"run_id": run.id, "bucket": bucket, "entries": piece.tobytes()}
        for bucket, piece in zip(buckets.tolist(), np.split(entries, starts[1:]), strict=False)
    ]
    insert_many(connection, id_buckets, rows, 500)
