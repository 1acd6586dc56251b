"""Labels that change when rows are delivered again. No row says when, so the delivery dates the difference."""

import json
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import sqlalchemy as sa
import xxhash

from rocmonitor.config import ALL, MonitorConfig
from rocmonitor.ingest.destination import Destination
from rocmonitor.ingest.row_sets import concatenate, distinct_scorings
from rocmonitor.ingest.stored_rows import read_kept_rows
from rocmonitor.ingest.tally import Cell, Tally, count_cells, pinned_in
from rocmonitor.periods import MICROSECOND
from rocmonitor.stats import NEGATIVE, POSITIVE, Counters, Histogram
from rocmonitor.stats.arrays import Floats, union
from rocmonitor.stats.counters import Scale
from rocmonitor.stats.label_changes import CHANGE, NO_CHANGES, POINTS, Changes, thinned, undone
from rocmonitor.store import deliveries, pending

LARGEST_CORRECTION = 0.1  # of a period's rows or positives. If it loses more, what it held was a wrong export


@contextmanager
def dating_revisions(connection: sa.Connection, destination: Destination, periods: Collection[int]) -> Iterator[None]:
    """Store how the labels of the `periods` differ once the caller has changed their rows."""
    monitor, config = destination.monitor, destination.config
    present = config.calendar.period_of(destination.now - MICROSECOND)
    live = deliveries.live_periods(connection, monitor, [period for period in periods if period < present], config)
    before = {period: _as_delivered(connection, destination, period) for period in live}
    yield
    for period, old in before.items():
        new = _as_delivered(connection, destination, period)
        old_whole, new_whole = (cells.get(ALL, Counters()) for cells in (old, new))
        if _is_reversal(new_whole, old_whole):
            deliveries.forget_revisions(connection, monitor, period)
        elif _is_revision(new_whole, old_whole):
            changes = {
                _key(segment, scale): _difference(part, earlier, present - period, pinned_in(scale, config))
                for segment in new.keys() & old.keys()
                for scale, part in new[segment].by_scale.items()
                if (earlier := old[segment].by_scale.get(scale))
            }
            deliveries.add_revision(connection, monitor, period, changes, destination.now)
            deliveries.note_labels(connection, monitor, deliveries.LATE_LABELS, destination.now, config)


def with_revisions(
    counters: Counters, segment: str, revisions: Mapping[str, Changes], config: MonitorConfig
) -> Counters:
    """A segment's counters, with those of their period's stored `revisions` that are its own."""

    def revised(scale: Scale, part: Counters) -> Counters:
        if (own := revisions.get(_key(segment, scale))) is None or not part.row_count:
            return part
        return replace(part, changes=thinned(np.concatenate([part.changes, own]), pinned_in(scale, config)))

    return counters.with_each_part(revised)


def _key(segment: str, scale: Scale) -> str:
    """What a revision is stored under. With a scale it is a digest, as the names together may be too long."""
    return segment if scale == Scale() else xxhash.xxh3_128_hexdigest(json.dumps([segment, *scale]).encode())


def _as_delivered(connection: sa.Connection, destination: Destination, period: int) -> dict[str, Counters]:
    """A period's counters by segment, with the labels that its rows came with."""
    tally = Tally(destination.config)
    for part in pending.parts_of(connection, destination.monitor, False, [period], only_new=False):
        tally.add_counters(Cell(period, part.segment), Counters.from_bytes(part.counters))
    if chunks := read_kept_rows(connection, destination.monitor, period):
        rows = concatenate(list(chunks.values()))
        rows = rows.take(distinct_scorings(rows)[0])
        for cell, counters in count_cells(rows, np.full(len(rows), period), destination.config):
            tally.add_counters(cell, counters)
    return {cell.segment: counters for cell, counters in tally.drain()}


def _is_reversal(new: Counters, old: Counters) -> bool:
    lost_rows, lost_positives = old.row_count - new.row_count, old.positives.count - new.positives.count
    most_positives = max(1, LARGEST_CORRECTION * old.positives.count)
    return lost_rows > LARGEST_CORRECTION * old.row_count or lost_positives > most_positives


def _is_revision(new: Counters, old: Counters) -> bool:
    """Whether rows that were there changed their labels. Rows that came or went with theirs are no such change."""
    positives, negatives = (_own_count(new, label) - _own_count(old, label) for label in (POSITIVE, NEGATIVE))
    if new.row_count == old.row_count:
        return bool(positives or negatives) and new.barred_count == old.barred_count
    were_labelled = new.unlabelled.count < old.unlabelled.count and positives + negatives > 0
    return were_labelled or negatives < 0 < positives


def _difference(new: Counters, old: Counters, age: int, pinned: tuple[float, ...]) -> Changes:
    gained = {label: _own_count(new, label) - _own_count(old, label) for label in (POSITIVE, NEGATIVE)}
    positives = _revision(new, old, POSITIVE, age, gained[POSITIVE], pinned)
    if gained[NEGATIVE] == -gained[POSITIVE]:  # as when a label is 0 until a chargeback
        negatives = undone(positives)
        negatives["label"] = NEGATIVE
    else:
        negatives = _revision(new, old, NEGATIVE, age, gained[NEGATIVE], pinned)
    return np.concatenate([positives, negatives])


def _own_count(counters: Counters, label: int) -> int:
    """The rows with this label, less those that have it from a late label or at a known time."""
    return _histogram(counters, label).count - round(float(_dated(counters, label)["count"].sum()))


def _dated(counters: Counters, label: int) -> Changes:
    return counters.changes.compress(counters.changes["label"] == label)


def _histogram(counters: Counters, label: int) -> Histogram:
    return counters.positives if label == POSITIVE else counters.negatives


def _revision(new: Counters, old: Counters, label: int, age: int, gained: int, pinned: tuple[float, ...]) -> Changes:
    """The difference in each band of scores: of each score where the label's histograms are exact."""
    both = [histogram for histogram in (_histogram(new, label), _histogram(old, label)) if histogram.count]
    if not gained or not both:
        return NO_CHANGES
    if all(histogram.ranks.exact for histogram in both):
        scores = starts = union(*(histogram.bins.low for histogram in both))
    else:
        shares = np.sin(np.linspace(0, np.pi / 2, 2 * POINTS, endpoint=False)) ** 2
        starts = union(new.scores.quantiles(shares[::2]), np.array(pinned))
        middles = np.append(new.scores.quantiles(shares[1::2]), np.inf)
        scores = middles[middles.searchsorted(starts)]
        scores = np.where(scores < np.append(starts[1:], np.inf), scores, starts)
    weights = _own_weights(new, label, starts) - _own_weights(old, label, starts)
    changed = np.flatnonzero(np.abs(weights) > 1e-9 * np.abs(weights).max())
    revision = np.zeros(len(changed), CHANGE)
    revision["age"], revision["label"], revision["is_revision"] = age, label, True
    revision["score"], revision["weight"] = scores[changed], weights[changed]
    revision["count"] = weights[changed] * (gained / (weights.sum() or np.inf))
    return revision


def _own_weights(counters: Counters, label: int, starts: Floats) -> Floats:
    edges, dated = np.concatenate([[-np.inf], starts[1:], [np.inf]]), _dated(counters, label)
    late = np.bincount(starts[1:].searchsorted(dated["score"], "right"), dated["weight"], len(starts))
    return np.asarray(_histogram(counters, label).weight_between(edges) - late)
