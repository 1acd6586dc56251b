"""Holding a batch's packed rows or labels until it commits: in memory at first, then in a temporary file."""

import weakref
from tempfile import SpooledTemporaryFile
from typing import NamedTuple

from rocmonitor.errors import RocMonitorError

BYTES_IN_MEMORY = 16 * 2**20


class Spooled(NamedTuple):
    """Where a chunk lies in a spool."""

    row_count: int
    offset: int
    size: int


class Spool:
    """Chunks of bytes that are written once and read back later."""

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(BYTES_IN_MEMORY)  # noqa: SIM115 (closed by the finalizer)
        weakref.finalize(self, self._file.close)

    def add(self, row_count: int, packed: bytes) -> Spooled:
        """Keep a chunk. Raises `RocMonitorError` if the temporary folder is full."""
        try:
            return Spooled(row_count, self._file.seek(0, 2), self._file.write(packed))
        except OSError as error:
            raise RocMonitorError(
                f"The temporary folder cannot hold the rows: {error.strerror}. Make room there, or set TMPDIR."
            ) from None

    def read(self, chunk: Spooled) -> bytes:
        """Give a chunk's bytes back."""
        self._file.seek(chunk.offset)
        return self._file.read(chunk.size)
