"""Parquet, ORC, Feather and Arrow streams, a batch of rows at a time."""

import os
from collections.abc import Iterator
from io import BytesIO
from itertools import islice
from typing import IO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from rocmonitor.errors import quoted
from rocmonitor.inputs.chunks import Chunk, Progress, UnreadableError, chunk_rows, counting_from, refusing_damage
from rocmonitor.inputs.columns import COPY, FEATURE, Wanted
from rocmonitor.inputs.frames import frame_chunks

MAX_VALUE_BYTES = 4096
SMALL_COLUMN_BYTES = 16 << 20
BUFFERED = {"pre_buffer": False, "buffer_size": 1 << 20}  # or else a whole row group would sit in memory
pa.array(pd.PeriodIndex([], freq="D").array)  # registers pandas' types, so that Arrow knows periods in Parquet files
OPTIONS = {"page_checksum_verification": True, "coerce_int96_timestamp_unit": "us", **BUFFERED}
FAULTS = (pa.ArrowException, OSError, UnicodeError, KeyError)
UNKNOWN_TYPE = "a type that Arrow cannot read, such as 128-bit integers. Cast it to text or to a 64-bit number."


def parquet_chunks(file: IO[bytes], wanted: Wanted, progress: Progress) -> Iterator[Chunk]:
    """Yield the wanted columns, and read no others."""
    with refusing_damage("Parquet", *FAULTS):
        parquet, unreadable = _open_parquet(file)
        names, leaves = parquet.schema_arrow.names, {leaf.path: leaf for leaf in parquet.schema}
        found = wanted.find_in(names, lambda: next((row.to_pylist()[0] for row in parquet.iter_batches(1)), {}))
        if any(COPY in role for role in found):
            raise UnreadableError("two of its columns have the same name. Rename or remove one of them.")
        for at in found.values():
            if names[at] in unreadable:
                raise UnreadableError(f"the column {quoted(names[at])} has {UNKNOWN_TYPE}")
        # Of a record, only the field that a path names is read.
        fields = {role: ".".join(map(str, (names[at], *wanted.steps[role]))) for role, at in found.items()}
        paths = {role: field if field in leaves else names[found[role]] for role, field in fields.items()}
        # A feature's texts stay in their dictionary, where a long one is held once, and so does no harm.
        packed = set(paths.values()) - {path for role, path in paths.items() if not role.startswith(FEATURE)}
        packed &= {name for name in names if name in leaves}
        _refuse_long_values(file, parquet.metadata, set(paths.values()), packed)
        if packed:
            parquet = pq.ParquetFile(file, metadata=parquet.metadata, read_dictionary=sorted(packed), **OPTIONS)
        int96 = {path for path, leaf in leaves.items() if leaf.physical_type == "INT96"}
        instants = [role for role in ("time", "known_at") if paths.get(role) in int96]
        rows_before, needed = 0, sorted(set(paths.values()))
        for batch in parquet.iter_batches(chunk_rows(len(paths)), columns=needed, use_threads=False):
            batch.validate(full=True)
            columns = {role: batch[names[at]] for role, at in found.items()}
            yield Chunk(columns, counting_from(rows_before + 1), instants=instants)
            rows_before += len(batch)
            progress(rows_before / max(1, rows_before, parquet.metadata.num_rows))
        if rows_before != parquet.metadata.num_rows:
            raise pa.ArrowInvalid


def _open_parquet(file: IO[bytes]) -> tuple[pq.ParquetFile, set[str]]:
    """The file, and its columns that hold Polars' 128-bit integers.

    Arrow refuses a whole file whose stored Arrow schema has one. Without that schema they are 16 bytes of no type.
    """
    try:
        return pq.ParquetFile(file, **OPTIONS), set()
    except pa.ArrowNotImplementedError:
        file.seek(-8, os.SEEK_END)
        file.seek(-8 - int.from_bytes(file.read(4), "little"), os.SEEK_END)
        footer = file.read().replace(b"ARROW:schema", b"ARROW:unused")
    parquet = pq.ParquetFile(file, metadata=pq.read_metadata(BytesIO(b"PAR1" + footer)), **OPTIONS)
    return parquet, {field.name for field in parquet.schema_arrow if str(pa.binary(16)) in str(field.type)}


def _refuse_long_values(file: IO[bytes], metadata: pq.FileMetaData, paths: set[str], packed: set[str]) -> None:
    """A long text is stored once however many rows repeat it, so a few kilobytes can unpack to gigabytes."""
    for position, leaf in enumerate(metadata.schema):
        if leaf.physical_type != "BYTE_ARRAY" or not any(f"{leaf.path}.".startswith(f"{path}.") for path in paths):
            continue
        probe = pq.ParquetFile(file, metadata=metadata, read_dictionary=[leaf.path], **BUFFERED)
        for group in range(metadata.num_row_groups):
            stored = metadata.row_group(group).column(position)
            is_long = stored.total_uncompressed_size > max(SMALL_COLUMN_BYTES, MAX_VALUE_BYTES * stored.num_values)
            is_repeated = stored.has_dictionary_page and leaf.path not in packed
            if is_long or (is_repeated and _longest(probe, group, leaf.path) > MAX_VALUE_BYTES):
                raise UnreadableError(f"{quoted(leaf.path)} has values of over {MAX_VALUE_BYTES:,} bytes. Cut them.")


def _longest(probe: pq.ParquetFile, group: int, path: str) -> int:
    """The size of the longest value in a row group's dictionary, all of which comes with the first row."""
    for batch in islice(probe.iter_batches(1, [group], [path], use_threads=False), 1):
        array = batch[0]
        while pa.types.is_nested(array.type):
            array = array.field(0) if isinstance(array, pa.StructArray) else array.values
        if isinstance(array, pa.DictionaryArray):
            return int(pc.max(pc.binary_length(array.dictionary)).as_py() or 0)
    return 0


def orc_chunks(file: IO[bytes], wanted: Wanted, progress: Progress) -> Iterator[Chunk]:
    """Yield the wanted columns, a stripe at a time."""
    from pyarrow.orc import ORCFile

    with refusing_damage("ORC", *FAULTS):
        orc = ORCFile(file)
        columns = sorted(set(wanted.find_in(orc.schema.names).values()))
        names = [orc.schema.names[at] for at in columns]
        yield from _batch_chunks((orc.read_stripe(stripe, names) for stripe in range(orc.nstripes)), wanted, progress)


def arrow_chunks(file: IO[bytes], wanted: Wanted, progress: Progress) -> Iterator[Chunk]:
    """Yield the wanted columns of a Feather file or of Arrow streams."""
    with refusing_damage("Arrow", *FAULTS):
        try:
            yield from _batch_chunks(_arrow_batches(file), wanted, progress)
        except pa.ArrowNotImplementedError:
            raise UnreadableError(f"a column has {UNKNOWN_TYPE}") from None


def _arrow_batches(file: IO[bytes]) -> Iterator[pa.RecordBatch]:
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    is_feather = file.read(6) == b"ARROW1"
    file.seek(0)
    if is_feather:
        reader = pa.ipc.open_file(file)
        yield from map(reader.get_batch, range(reader.num_record_batches))
    else:
        while file.tell() < size:  # a writer that appends starts a new stream each time
            yield from pa.ipc.open_stream(file)


def _batch_chunks(batches: Iterator[pa.RecordBatch], wanted: Wanted, progress: Progress) -> Iterator[Chunk]:
    for chunk in frame_chunks(batches, wanted, progress):
        for column in chunk.columns.values():
            column.validate(full=True)
        yield chunk
