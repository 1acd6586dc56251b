"""Counting a Spark DataFrame where its rows are. Only counters travel."""

import pickle
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import reduce
from operator import getitem
from typing import TYPE_CHECKING

import pyarrow as pa

from rocmonitor.config import MonitorConfig
from rocmonitor.errors import InputError, RocMonitorError
from rocmonitor.ingest.draft import Draft
from rocmonitor.ingest.row_sets import in_large_chunks
from rocmonitor.ingest.tally import Cell, Tally
from rocmonitor.inputs.reader import read_scores, score_columns
from rocmonitor.stats import Counters

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

# Besides counters, each partition sends rows under these, which no segment can be called.
OUTLINE, REFUSAL, FEATURES = "outline", "refusal", "features"
SCHEMA = pa.schema([("period", pa.int64()), ("segment", pa.string()), ("payload", pa.binary())])
SPARK_SCHEMA = "period long, segment string, payload binary"
ORIGIN = "the Spark DataFrame"

Message = tuple[int, str, bytes]


def is_frame(data: object) -> bool:
    """Whether this is a Spark DataFrame. It does not import Spark."""
    return hasattr(type(data), "mapInArrow")


def query_id(frame: "DataFrame") -> str:
    """The id of the streaming query that is calling. Its checkpoint keeps it through restarts."""
    has_context = hasattr(frame.sparkSession, "_sc")  # Spark Connect has none
    query = has_context and frame.sparkSession.sparkContext.getLocalProperty("sql.streaming.queryId")
    if not query:
        raise InputError('The streaming query\'s id cannot be seen from here. Name the stream, as in sink("payments").')
    return str(query)


def draft_of(frame: "DataFrame", config: MonitorConfig, now: datetime, at: datetime | None, with_ids: bool) -> Draft:
    """Count a DataFrame on its executors, and gather the counters. Raises `InputError` for a bad row."""
    from pyspark.errors import PySparkException

    if frame.isStreaming:
        raise InputError("This DataFrame is a stream. Write it with foreachBatch(monitor.sink()).")
    wanted = score_columns(config, with_ids=with_ids)
    try:
        found = wanted.find_in(frame.columns)
    except InputError as error:
        raise InputError(f"{ORIGIN}: {error}") from None
    positions = sorted(set(found.values()))
    work = _Work(config, now, at or now, with_ids, [frame.columns[at] for at in positions])
    frame = frame.toDF(*(f"c{at}" for at in range(len(frame.columns))))  # Spark reads a dot in a name as a path
    if "id" in found:  # repeats of a row must meet in one partition
        frame = frame.repartition(reduce(getitem, wanted.steps["id"], frame[found["id"]]))
    counted = frame.select(*(frame[at] for at in positions)).mapInArrow(work.count, SPARK_SCHEMA)
    try:
        messages = counted.repartition("period", "segment").mapInArrow(work.merge, SPARK_SCHEMA).collect()
    except PySparkException as error:
        raise RocMonitorError(f"Spark could not count the rows, and nothing was stored: {error}") from None
    draft = Draft(config, at or now)
    draft.has_times, draft.notes = "time" in found, tuple(wanted.notes.values())
    for period, segment, payload in sorted(map(tuple, messages)):
        if segment == REFUSAL:
            raise InputError(bytes(payload).decode())
        if segment == OUTLINE:
            draft.outline.add(pickle.loads(payload))
        else:
            _add(draft.tally, period, segment, bytes(payload))
    return draft


@dataclass(frozen=True)
class _Work:
    """What runs on the executors."""

    config: MonitorConfig
    now: datetime
    fallback_time: datetime
    with_ids: bool
    names: list[str]

    def count(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        from pyspark import TaskContext

        task = TaskContext.get()
        partition = task.partitionId() if task else 0
        draft, origin = Draft(self.config, self.fallback_time), f"{ORIGIN}, partition {partition}"
        try:
            named = (batch.rename_columns(self.names) for batch in batches)
            chunks = read_scores(named, self.config, self.now, origin=origin, with_ids=self.with_ids)
            for rows in in_large_chunks(chunks):
                draft.add(rows)
            draft.tally.count_kept()
        except InputError as error:  # sent as a row: raised, Spark would retry the task and bury the message
            yield from _as_batches([(partition, REFUSAL, str(error).encode())])
            return
        if draft.outline.row_count:
            yield from _as_batches([(partition, OUTLINE, pickle.dumps(draft.outline)), *_drained(draft.tally)])

    def merge(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        tally, passed_on = Tally(self.config), []
        for batch in batches:
            for period, segment, payload in zip(*batch.to_pydict().values(), strict=True):
                if segment in (OUTLINE, REFUSAL):
                    passed_on.append((period, segment, payload))
                else:
                    _add(tally, period, segment, payload)
        yield from _as_batches([*passed_on, *_drained(tally)])


def _add(tally: Tally, period: int, segment: str, payload: bytes) -> None:
    if segment == FEATURES:
        tally.add_features(period, pickle.loads(payload))
    else:
        counters = Counters.from_bytes(payload)
        tally.add_counters(Cell(period, segment), counters)
        tally.scales[period].update(scale for scale, _ in counters.parts)


def _drained(tally: Tally) -> Iterator[Message]:
    yield from ((*cell, counters.to_bytes()) for cell, counters in tally.drain())
    yield from ((period, FEATURES, pickle.dumps(features)) for period, features in tally.features.items())


def _as_batches(messages: list[Message]) -> Iterator[pa.RecordBatch]:
    for start in range(0, len(messages), 1000):
        yield pa.record_batch(list(map(list, zip(*messages[start : start + 1000], strict=True))), schema=SCHEMA)
