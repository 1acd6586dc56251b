"""Files, folders and streams. The first bytes tell the format, so the name of a file does not matter."""

import gzip
import os
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from itertools import chain
from shutil import copyfileobj
from tempfile import TemporaryFile
from typing import IO, Any, NamedTuple

from rocmonitor.config import MonitorConfig
from rocmonitor.inputs import lakehouse, lines, locations
from rocmonitor.inputs.chunks import Chunk, Progress, UnreadableError
from rocmonitor.inputs.columnar import arrow_chunks, orc_chunks, parquet_chunks
from rocmonitor.inputs.columns import Wanted
from rocmonitor.inputs.delimited import delimited_chunks
from rocmonitor.inputs.excel import excel_chunks
from rocmonitor.inputs.frames import frame_chunks
from rocmonitor.inputs.json_records import json_document_chunks, json_lines_chunks

# Scores pack 3 to 20 times. Small files are spared the limit, as a few repeated rows pack far better.
MAX_PACKING = 500
SMALL_UNPACKED = 64 << 20
GZIP, ZIP = b"\x1f\x8b", b"PK\x03\x04"
COLUMNAR_FORMATS = {
    rb"PAR1": parquet_chunks,
    rb"ARROW1\0|\xff{4}": arrow_chunks,
    rb"(?s)ORC.{0,4}[\0-\x08]": orc_chunks,
}
OTHER_FORMATS = {
    rb"\xd0\xcf\x11\xe0": "an xls workbook, or one with a password",
    rb"\x28\xb5\x2f\xfd|\xfd7zXZ|BZh\d1AY|\x1f\x8b": "packed with zstd, xz or bzip2, or packed twice",
    rb"FEA1\0": "a Feather file of the old version 1",
    rb"<stata_d|[f-s][\x01\x02]\x01": "a Stata file",
    rb"RD[XAB]\d\n|X\n\0": "an R data file",
    rb"\x80[\x02-\x05]": "a pickle",
    rb"SQLite f|%PDF|Obj\x01|\$FL2|\x93NUMPY|\x89HDF|\0{8}": "a binary file of another kind",
}


class NamedStream(NamedTuple):
    """An input: a binary stream, what errors call it, and whether it is known to hold a single JSON value."""

    stream: IO[bytes]
    name: str
    is_json: bool = False


class _Peeked:
    """A stream that shows its first bytes, ends at a limit, and fills each read, as a pipe may not."""

    def __init__(self, read: Callable[[int], bytes], limit: int = sys.maxsize) -> None:
        self._read, self._limit, self._unread, self.count = read, limit, b"", 0
        self.start = self._unread = self.read(8)

    def read(self, size: int) -> bytes:
        data, self._unread = self._unread[:size], self._unread[size:]
        while len(data) < size and (more := self._read(min(size - len(data), self._limit - self.count))):
            if isinstance(more, str):
                raise UnreadableError('it is open as text. Give its path, or open it with the mode "rb".')
            data += more
            self.count += len(more)
        return data


def file_chunks(data: Any, wanted: Wanted, config: MonitorConfig, progress: Progress) -> Iterator[Chunk]:
    """The chunks of a path, a URI, a `ListedFile`, `WholeLines`, a `LakeTable` or a `NamedStream`."""
    try:
        if isinstance(data, NamedStream):
            yield from _by_format(data.stream, wanted, config, progress, is_json=data.is_json)
        elif isinstance(data, lakehouse.LakeTable):
            wanted.has_order = False
            yield from frame_chunks(lakehouse.table_frames(data, wanted), wanted, progress)
        elif isinstance(data, locations.ListedFile | locations.WholeLines):
            size = data.size if isinstance(data, locations.WholeLines) else None
            yield from _one_file_chunks(data.path, wanted, config, progress, size)
        elif lakehouse.is_table(path := os.fspath(data)):
            yield from file_chunks(lakehouse.LakeTable(path), wanted, config, progress)
        elif locations.is_folder(path):
            yield from _folder_chunks(path, wanted, config, progress)
        else:
            locations.refuse_file_of_table(path)
            yield from _one_file_chunks(path, wanted, config, progress)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise UnreadableError("the gzip file is cut short or damaged. Copy or export it again.") from None
    except FileNotFoundError:
        raise UnreadableError("there is no such file. Check the path.") from None
    except OSError as error:
        raise UnreadableError(f"it cannot be read: {locations.failure(error)}") from None


def _one_file_chunks(
    path: str, wanted: Wanted, config: MonitorConfig, progress: Progress, size_so_far: int | None = None
) -> Iterator[Chunk]:
    wanted.partition = locations.partition_values(path)
    with locations.open_file(path) as file:
        yield from _by_format(file, wanted, config, progress, size_so_far)


def _folder_chunks(folder: str, wanted: Wanted, config: MonitorConfig, progress: Progress) -> Iterator[Chunk]:
    if not (files := sorted(locations.files_in(folder))):
        raise UnreadableError("it is a folder with no data files. Check the path.")
    for done, file in enumerate(files, 1):
        try:
            for chunk in file_chunks(file, wanted, config, lambda fraction: None):
                yield chunk._replace(file=file.path)
        except UnreadableError as error:
            error.file = file.path
            raise
        progress(done / len(files))


def _by_format(
    file: IO[bytes],
    wanted: Wanted,
    config: MonitorConfig,
    progress: Progress,
    size_so_far: int | None = None,
    is_json: bool = False,
) -> Iterator[Chunk]:
    size, is_growing = _size(file), size_so_far is not None
    source = _Peeked(file.read, sys.maxsize if size_so_far is None else size_so_far)
    stream: Any = _unpacked(source) if source.start.startswith(GZIP) else source
    columnar = next((read for magic, read in COLUMNAR_FORMATS.items() if re.match(magic, stream.start)), None)
    if columnar or stream.start.startswith(ZIP):
        with ExitStack() as stack:
            if stream is not source or not size:  # these formats are read from their end
                copyfileobj(stream, file := stack.enter_context(TemporaryFile()))
            if columnar:
                yield from columnar(file, wanted, progress)
            else:
                yield from excel_chunks(file, wanted, config.sheet)
        return
    for magic, kind in OTHER_FORMATS.items():
        if re.match(magic, stream.start):
            raise UnreadableError(f"it is {kind}, which is not supported. Save it as CSV, JSON, Parquet or xlsx.")
    blocks = lines.decoded(stream.read, config.encoding, is_growing)
    first = next(blocks, lines.Block(b"", 1))
    blocks = chain([first], blocks)
    if is_json or re.match(rb"\s*\[\s*[{\]]", first.data):
        chunks = json_document_chunks(blocks, wanted)
    elif re.match(rb'(?:(?:#|//|```).*\n)?\s*\{\s*["}]', first.data):
        chunks = json_lines_chunks(lines.whole_lines(blocks, is_growing), wanted)
    else:
        chunks = delimited_chunks(lines.whole_lines(blocks, is_growing), wanted, is_growing)
    for chunk in chunks:
        yield chunk
        if size:
            progress(min(1.0, source.count / size))


def _unpacked(packed: Any) -> _Peeked:
    archive = gzip.GzipFile(fileobj=packed, mode="rb")

    def read(size: int) -> bytes:
        if archive.tell() > max(SMALL_UNPACKED, MAX_PACKING * packed.count):
            raise UnreadableError(f"it unpacks to over {MAX_PACKING} times its size. If that is right, unpack it.")
        return archive.read(size)

    return _Peeked(read)


def _size(file: IO[bytes]) -> int:
    """The size of a file that is at its start and can be read in any order, else 0."""
    if not (hasattr(file, "seekable") and file.seekable()) or file.tell():
        return 0
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    return size
