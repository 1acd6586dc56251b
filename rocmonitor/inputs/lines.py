"""A text file as blocks of whole lines in UTF-8, so that memory stays flat and every line has its number."""

import codecs
from collections.abc import Iterator
from io import TextIOWrapper
from typing import NamedTuple

import numpy as np

from rocmonitor.inputs.chunks import UnreadableError

BLOCK_SIZE = 1 << 21  # in characters
MAX_ROW_SIZE = 16 << 20
TOO_LONG = f"the row is over {MAX_ROW_SIZE >> 20} MB long. Check that every quote is closed."
BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
# Bytes that are no text are read as a character that UTF-8 cannot hold, so that `as_utf8` can name their row.
NO_TEXT = "\udc80"
codecs.register_error("rocmonitor", lambda error: (NO_TEXT, error.end))


class Block(NamedTuple):
    """Some text in UTF-8, and the number of the line on which it starts."""

    data: bytes
    first_line: int

    def after(self, lines: int) -> "Block":
        """The block without its first so many lines."""
        return Block(b"".join(self.data.split(b"\n", lines)[lines:]), self.first_line + lines)

    def count_of(self, character: str) -> int:
        """Count an ASCII character, at ten times the speed of `bytes.count`."""
        return int(np.count_nonzero(np.frombuffer(self.data, np.uint8) == ord(character)))


def as_utf8(text: str, encoding: str, first_line: int) -> Block:
    """Encode what was read in this `encoding`, or refuse it if it was no text."""
    try:
        return Block(text.encode(), first_line)
    except UnicodeEncodeError as error:
        raise not_text(encoding, first_line + text.count("\n", 0, error.start)) from None


def not_text(encoding: str, line: int) -> UnreadableError:
    """The refusal of a file in another encoding."""
    return UnreadableError(
        f"the text is not {encoding.removesuffix('-sig')}. Save the file as UTF-8, or set encoding to the one it has, "
        'such as "cp1252" (Western Windows), "gbk" (Chinese) or "utf-16-le".',
        line,
    )


def read_blocks(text: TextIOWrapper, is_growing: bool) -> Iterator[Block]:
    """Yield blocks that end where a line does. The unfinished last line of a growing file is left out."""
    line = 1
    while lines := text.read(BLOCK_SIZE):
        if len(rest := text.readline(MAX_ROW_SIZE)) == MAX_ROW_SIZE:
            raise UnreadableError(TOO_LONG, line + lines.count("\n"))
        lines += rest
        block = as_utf8(lines[: lines.rfind("\n") + 1] if is_growing else lines, text.encoding, line)
        yield block
        line += block.count_of("\n")
