"""Merging the recorder's flushes of a period that has ended into one batch, which can be retracted as a whole."""

from collections import defaultdict
from collections.abc import Collection, Sequence

import sqlalchemy as sa

from rocmonitor.evaluation.job import Job
from rocmonitor.ingest.batch_names import period_batch_name
from rocmonitor.ingest.hashes import fingerprint
from rocmonitor.stats import Counters
from rocmonitor.store import batches, features, flushes
from rocmonitor.store.schema import Record

COUNTS = ("row_count", "positives", "negatives", "unlabelled", "unscored")


def merge_flushes(job: Job, changed: Collection[int]) -> None:
    """Look among the periods that have `changed`, as each does when it ends. A flush across two is left alone."""
    calendar = job.config.calendar
    ended = [period for period in changed if period < calendar.period_of(job.now)]
    if not ended:
        return
    with job.read() as connection:
        found = flushes.between(connection, job.name, calendar.start(min(ended)), calendar.end(max(ended)))
    spans = {(calendar.period_of(batch.first_time), calendar.period_of(batch.last_time)) for batch in found}
    for period in sorted(first for first, last in spans if first == last):
        with job.write() as connection:
            start, name = calendar.start(period), period_batch_name("recorded", period, calendar)
            inside = flushes.between(connection, job.name, start, calendar.end(period))
            if inside := [batch for batch in inside if batch.first_time >= start]:
                _merge(connection, inside, name, period)


def _merge(connection: sa.Connection, new: Sequence[Record], name: str, period: int) -> None:
    earlier = batches.latest(connection, new[0].monitor, name, reference=False)
    every = [earlier, *new] if earlier else list(new)
    ids = [batch.id for batch in every]
    by_kind = defaultdict(list)
    for part in flushes.take_parts(connection, ids):
        by_kind[part.segment, part.had_ids].append(part)
    owner = {"monitor": new[0].monitor, "batch_id": ids[0], "period": period, "is_reference": False, "folded": True}
    merged = [
        {
            **owner,
            "segment": segment,
            "had_ids": had_ids,
            "counters": Counters.merge(Counters.from_bytes(part.counters) for part in parts).to_bytes(),
        }
        for (segment, had_ids), parts in by_kind.items()
    ]
    batches.add_parts(connection, merged)
    features.move(connection, ids[1:], to=ids[0])
    values = {
        "name": name,
        **{count: sum(getattr(batch, count) for batch in every) for count in COUNTS},
        "fingerprint": fingerprint(sum(batch.fingerprint for batch in every)),
        "scores_fingerprint": None,
        "first_time": min(batch.first_time for batch in every),
        "last_time": max(batch.last_time for batch in every),
        "flush_names": (every[0].flush_names or b"") + b"".join(flushes.name_hash(batch.name) for batch in new),
    }
    flushes.merge(connection, ids, ids[0], values)
