"""Parquet files, a batch of rows at a time."""

from collections.abc import Iterator
from itertools import islice
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from rocmonitor.inputs.chunks import CHUNK_ROWS, Chunk, UnreadableError, Wanted, counting_from, quoted
from rocmonitor.inputs.frames import Progress

MAX_VALUE_BYTES = 4096
SMALL_COLUMN_BYTES = 16 << 20


def parquet_chunks(file: IO[bytes], wanted: Wanted, progress: Progress) -> Iterator[Chunk]:
    try:
        # Buffered reads, or else a whole row group would sit in memory.
        parquet = pq.ParquetFile(file, pre_buffer=False, buffer_size=1 << 20, page_checksum_verification=True)
        names = parquet.schema_arrow.names
        found = {role: names[position] for role, position in wanted.find_in(names).items()}
        columns, rows_before = sorted(set(found.values())), 0
        _refuse_long_values(file, parquet.metadata, columns)
        for batch in parquet.iter_batches(CHUNK_ROWS, columns=columns, use_threads=False):
            batch.validate(full=True)
            if len(batch):
                yield Chunk({role: batch[name] for role, name in found.items()}, counting_from(rows_before + 1))
                rows_before += len(batch)
                progress(rows_before / max(rows_before, parquet.metadata.num_rows))
        if rows_before != parquet.metadata.num_rows:
            raise pa.ArrowInvalid
    except (pa.ArrowException, OSError, UnicodeError, KeyError):
        raise UnreadableError("the Parquet file is cut short or damaged. Copy or export it again.") from None


def _refuse_long_values(file: IO[bytes], metadata: pq.FileMetaData, names: list[str]) -> None:
    """A long text is stored once however many rows repeat it, so a few kilobytes can unpack to gigabytes."""
    texts = {
        position: column.path
        for position, column in enumerate(metadata.schema)
        if column.path in names and column.physical_type == "BYTE_ARRAY"
    }
    for position, name in texts.items():
        probe = pq.ParquetFile(file, metadata=metadata, read_dictionary=[name], pre_buffer=False, buffer_size=1 << 20)
        for group in range(metadata.num_row_groups):
            stored = metadata.row_group(group).column(position)
            is_long = stored.total_uncompressed_size > max(SMALL_COLUMN_BYTES, MAX_VALUE_BYTES * stored.num_values)
            if is_long or (stored.has_dictionary_page and _longest(probe, group, name) > MAX_VALUE_BYTES):
                raise UnreadableError(
                    f"the column {quoted(name)} has values of over {MAX_VALUE_BYTES:,} bytes. Check that it is the "
                    "right one, or shorten them."
                )


def _longest(probe: pq.ParquetFile, group: int, name: str) -> int:
    """The first row brings the whole dictionary with it."""
    for batch in islice(probe.iter_batches(1, [group], [name], use_threads=False), 1):
        if isinstance(batch[name], pa.DictionaryArray):
            return int(pc.max(pc.binary_length(batch[name].dictionary)).as_py() or 0)
    return 0
