"""Paths and streams. The first bytes tell the format, so the name of a file does not matter."""

import gzip
import io
import os
import re
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from typing import IO, Any, cast

from rocmonitor.config import MonitorConfig
from rocmonitor.inputs.chunks import Chunk, UnreadableError, Wanted
from rocmonitor.inputs.frames import Progress
from rocmonitor.inputs.lines import text_pieces
from rocmonitor.inputs.locations import WholeLines, open_file

# Scores pack 3 to 20 times. Small files are spared the limit, as a few repeated rows pack far better.
MAX_PACKING = 500
SMALL_UNPACKED = 64 << 20
GZIP, PARQUET, ZIP = b"\x1f\x8b", b"PAR1", b"PK\x03\x04"
JSON_START = re.compile(rb'(?:(?:#|//|```).*\n)?\s*(?:\[\s*)?\{\s*["}]')
OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an xls workbook, or one with a password",
    b"\x28\xb5\x2f\xfd": "packed with zstd",
    b"\xfd7zXZ": "packed with xz",
    b"BZh9": "packed with bzip2",
    b"ARROW1": "a Feather file",
    b"SQLite f": "a SQLite database",
    b"%PDF": "a PDF",
    GZIP: "packed twice",
}


class _Stream:
    """Shows its first bytes, counts the bytes read, and fills each read, as a pipe may not."""

    def __init__(self, read: Callable[[int], bytes]) -> None:
        self._read = read
        self._unread = b""
        self.count = 0
        self.start = self._unread = self.read(8)

    def read(self, size: int) -> bytes:
        data, self._unread = self._unread[:size], self._unread[size:]
        while len(data) < size and (more := self._read(size - len(data))):
            if isinstance(more, str):
                raise UnreadableError('it is open as text. Give its path, or open it with the mode "rb".')
            data += more
            self.count += len(more)
        return data


def _unpacked(packed: _Stream) -> _Stream:
    archive = gzip.GzipFile(fileobj=cast(IO[bytes], packed), mode="rb")

    def read(size: int) -> bytes:
        if archive.tell() > max(SMALL_UNPACKED, MAX_PACKING * packed.count):
            raise UnreadableError(
                f"it unpacks to over {MAX_PACKING} times its size. If that is right, unpack it first."
            )
        return archive.read(size)

    return _Stream(read)


def file_chunks(data: Any, wanted: Wanted, config: MonitorConfig, progress: Progress) -> Iterator[Chunk]:
    try:
        with ExitStack() as stack:
            if isinstance(data, WholeLines):
                start = stack.enter_context(open_file(data.path)).read(data.size)
                data = io.BytesIO(start[: start.rfind(b"\n") + 1])
            file = data if hasattr(data, "read") else stack.enter_context(open_file(os.fspath(data)))
            yield from _by_format(file, wanted, config, progress, stack)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise UnreadableError("the gzip file is cut short or damaged. Copy or export it again.") from None
    except IsADirectoryError:
        raise UnreadableError("it is a folder. Name the files in it.") from None
    except FileNotFoundError:
        raise UnreadableError("there is no such file. Check the path.") from None
    except OSError as error:
        raise UnreadableError(f"it cannot be read: {error.strerror or error}.") from None


def _by_format(
    file: IO[bytes], wanted: Wanted, config: MonitorConfig, progress: Progress, stack: ExitStack
) -> Iterator[Chunk]:
    size = _size(file)
    stream = source = _Stream(file.read)
    if is_packed := source.start.startswith(GZIP):
        stream = _unpacked(source)
    start = stream.start
    if start.startswith((PARQUET, ZIP)):
        if is_packed or not size:  # these formats are read from their end
            file = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            file.writelines(iter(partial(stream.read, 1 << 20), b""))
        file.seek(0)
        if start.startswith(PARQUET):
            from rocmonitor.inputs.parquet import parquet_chunks

            yield from parquet_chunks(file, wanted, progress)
        else:
            from rocmonitor.inputs.excel import excel_chunks

            yield from excel_chunks(file, wanted, config.sheet)
        return
    for magic, kind in OTHER_FORMATS.items():
        if start.startswith(magic):
            raise UnreadableError(f"it is {kind}. Give CSV, JSON Lines, Parquet or xlsx, plain or packed with gzip.")
    for chunk in _text_chunks(stream, wanted, config.encoding):
        yield chunk
        if size:
            progress(min(1.0, source.count / size))


def _size(file: IO[bytes]) -> int:
    """Of a file that is at its start and can be read in any order, else 0."""
    if not (hasattr(file, "seekable") and file.seekable()) or file.tell():
        return 0
    file.seek(0, os.SEEK_END)
    size = file.tell()
    file.seek(0)
    return size


def _text_chunks(stream: _Stream, wanted: Wanted, encoding: str) -> Iterator[Chunk]:
    first, pieces = text_pieces(stream.read, encoding)
    if JSON_START.match(first):
        from rocmonitor.inputs.jsonlines import json_chunks

        return json_chunks(pieces, wanted)
    from rocmonitor.inputs.delimited import delimited_chunks

    return delimited_chunks(first, pieces, wanted)
