"""A text file as blocks of whole lines in UTF-8, so that memory stays flat and every line has its number."""

import codecs
import re
from collections.abc import Callable, Iterator
from io import BufferedIOBase
from typing import NamedTuple

import numpy as np

from rocmonitor.inputs.chunks import UnreadableError

BLOCK_BYTES = 1 << 21
MAX_LINE_BYTES = 16 << 20
BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


class Block(NamedTuple):
    data: bytes
    first_line: int


def count_byte(data: bytes, byte: str) -> int:
    """As `bytes.count`, at ten times its speed."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(byte)))


def utf8_pieces(stream: BufferedIOBase, encoding: str) -> Iterator[bytes]:
    piece = stream.read(BLOCK_BYTES)
    encoding = next((name for mark, name in BYTE_ORDER_MARKS.items() if piece.startswith(mark)), encoding)
    decoder = codecs.getincrementaldecoder(encoding)()
    while True:
        unchanged = encoding == "utf-8" and piece.isascii() and not decoder.getstate()[0]
        try:
            yield piece if unchanged else decoder.decode(piece, final=not piece).encode()
        except UnicodeError as error:
            if isinstance(error, UnicodeDecodeError):
                yield error.object[: error.start].decode(encoding, "ignore").encode()  # so that the row can be named
            raise UnreadableError(
                f"the text is not {encoding.removesuffix('-sig')}. Save the file as UTF-8, or set encoding to the one "
                'it has, such as "cp1252" (Western Windows) or "gbk" (Chinese).'
            ) from None
        if not piece:
            return
        piece = stream.read(BLOCK_BYTES)


def blocks(pieces: Iterator[bytes], whole_records: Callable[[bytes], int] = len) -> Iterator[Block]:
    """`whole_records` tells how many bytes of some lines make whole records. The rest wait for the next piece."""
    rest, line = b"", 1
    while True:
        try:
            piece = next(pieces, None)
        except UnreadableError as error:
            raise UnreadableError(str(error), line + rest.count(b"\n")) from None
        if piece is None:
            break
        data = rest + piece
        end = whole_records(data[: data.rfind(b"\n") + 1])
        data, rest = data[:end], data[end:]
        if data:
            yield Block(data, line)
            line += count_byte(data, "\n")
        if len(rest) > MAX_LINE_BYTES:
            raise UnreadableError(
                f"the row is over {MAX_LINE_BYTES >> 20} MB long. Check that every quote is closed.", line
            )
    if whole_records(rest + b"\n") <= len(rest):
        raise UnreadableError("a quote is never closed. Close it, or check that the file is complete.", line)
    if rest:
        yield Block(rest, line)


def with_line_feeds(first: bytes, pieces: Iterator[bytes]) -> Iterator[bytes]:
    """The pieces, with a line feed for each carriage return if that is how the first line ends."""
    ending = re.search(rb"\r*\n|\r", first)
    old_mac = ending and ending[0] == b"\r"
    yield first.replace(b"\r", b"\n") if old_mac else first
    yield from (piece.replace(b"\r", b"\n") for piece in pieces) if old_mac else pieces
