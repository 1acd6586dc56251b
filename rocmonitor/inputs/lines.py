"""A text file as blocks of whole lines in UTF-8, so that memory stays flat and every line has its number."""

import codecs
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from rocmonitor.inputs.chunks import UnreadableError

BLOCK_BYTES = 1 << 21
MAX_ROW_BYTES = 16 << 20
TOO_LONG = f"the row is over {MAX_ROW_BYTES >> 20} MB long. Check that every quote is closed."
BYTE_ORDER_MARKS = {
    "utf-8-sig": codecs.BOM_UTF8,
    "utf-32": codecs.BOM_UTF32_LE,
    "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
}


class Block(NamedTuple):
    """Some text in UTF-8, and the number of the line on which it starts."""

    data: bytes
    first_line: int

    def after(self, lines: int) -> "Block":
        """The block without its first so many lines."""
        return Block(b"".join(self.data.split(b"\n", lines)[lines:]), self.first_line + lines)


def count_byte(data: bytes, byte: str) -> int:
    """As `bytes.count`, at ten times its speed."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(byte)))


def decoded(read: Callable[[int], bytes], encoding: str, is_growing: bool) -> Iterator[Block]:
    """Yield blocks that may end anywhere. Lines end in a line feed, even if the file ends them with CR alone.

    ASCII is passed on as it is. A `TextIOWrapper` would decode it, which makes `check` about a twelfth slower.
    """
    piece, line, ending = read(BLOCK_BYTES), 1, None
    encoding = next((name for name, mark in BYTE_ORDER_MARKS.items() if piece.startswith(mark)), encoding)  # type: ignore[arg-type]
    decoder = codecs.getincrementaldecoder(encoding)()
    while piece:
        following = read(BLOCK_BYTES)
        try:
            if encoding != "utf-8" or not piece.isascii() or decoder.getstate()[0]:
                piece = decoder.decode(piece, final=not following and not is_growing).encode()
            if line == 1 and b"\0" in piece[:16]:
                raise UnicodeError
        except UnicodeError as error:
            good = error.object[: error.start] if isinstance(error, UnicodeDecodeError) else b""
            raise UnreadableError(
                f"the text is not {encoding.removesuffix('-sig')}. Save the file as UTF-8, or set encoding to the one "
                'it has, such as "cp1252" (Western Windows), "gbk" (Chinese) or "utf-16-le".',
                line + good.count(b"\n"),
            ) from None
        ending = ending or re.search(rb"\r{0,2}\n|\r", piece)
        piece = piece.replace(b"\r", b"\n") if ending and ending[0] == b"\r" else piece
        yield Block(piece, line)
        piece, line = following, line + count_byte(piece, "\n")


def whole_lines(blocks: Iterator[Block], is_growing: bool) -> Iterator[Block]:
    """Blocks that end where a line does. The unfinished last line of a growing file is left out."""
    rest = b""
    for data, line in blocks:
        if end := data.rfind(b"\n") + 1:
            yield Block(rest + memoryview(data)[:end], line)
        rest = data[end:] if end else rest + data
        if len(rest) > MAX_ROW_BYTES:
            raise UnreadableError(TOO_LONG, line)
    if rest and not is_growing:
        yield Block(rest, line + count_byte(data, "\n"))
