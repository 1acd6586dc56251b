"""A text file as blocks of whole lines in UTF-8, so that memory stays flat and every line has its number."""

import codecs
import re
from collections.abc import Callable, Iterator
from itertools import chain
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


def _utf8_pieces(read: Callable[[int], bytes], encoding: str) -> Iterator[bytes]:
    """An error's row counts from the start of its piece."""
    piece = read(BLOCK_BYTES)
    encoding = next((name for mark, name in BYTE_ORDER_MARKS.items() if piece.startswith(mark)), encoding)
    decoder = codecs.getincrementaldecoder(encoding)()
    while True:
        unchanged = encoding == "utf-8" and piece.isascii() and not decoder.getstate()[0]
        try:
            yield piece if unchanged else decoder.decode(piece, final=not piece).encode()
        except UnicodeError as error:
            good = error.object[: error.start] if isinstance(error, UnicodeDecodeError) else b""
            raise _wrong_encoding(encoding, good.count(b"\n") + 1) from None
        if not piece:
            return
        piece = read(BLOCK_BYTES)


def _wrong_encoding(encoding: str, row: int) -> UnreadableError:
    return UnreadableError(
        f"the text is not {encoding.removesuffix('-sig')}. Save the file as UTF-8, or set encoding to the one it has, "
        'such as "cp1252" (Western Windows), "gbk" (Chinese) or "utf-16-le".',
        row,
    )


def blocks(pieces: Iterator[bytes], whole_records: Callable[[bytes], int] = len) -> Iterator[Block]:
    """`whole_records` tells how many bytes of some lines make whole records. The rest wait for the next piece."""
    rest, line = b"", 1
    try:
        for piece in pieces:
            cut = piece.rfind(b"\n") + 1
            lines = rest + memoryview(piece)[:cut]
            end = whole_records(lines) if cut else 0
            if end:
                yield Block(lines[:end], line)
                line += count_byte(lines[:end], "\n")
            rest = lines[end:] + piece[cut:]
            if len(rest) > MAX_LINE_BYTES:
                break
    except UnreadableError as error:
        raise UnreadableError(str(error), error.row and line + rest.count(b"\n") + error.row - 1) from None
    if len(rest) > MAX_LINE_BYTES:
        raise UnreadableError(
            f"the row is over {MAX_LINE_BYTES >> 20} MB long. Check that every quote is closed.", line
        )
    if whole_records(rest + b"\n") <= len(rest):
        raise UnreadableError("a quote is never closed. Close it, or check that the file is complete.", line)
    if rest:
        yield Block(rest, line)


def text_pieces(read: Callable[[int], bytes], encoding: str) -> tuple[bytes, Iterator[bytes]]:
    """The first piece, and all of them. Lines end in a line feed, even if the file ends them with CR alone."""
    pieces = _utf8_pieces(read, encoding)
    first = next(pieces)
    if b"\0" in first[:16]:
        raise _wrong_encoding(encoding, 1)
    ending = re.search(rb"\r{0,2}\n|\r", first)
    if ending and ending[0] == b"\r":
        first, pieces = first.replace(b"\r", b"\n"), (piece.replace(b"\r", b"\n") for piece in pieces)
    return first, chain([first], pieces)
