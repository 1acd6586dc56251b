"""Pooling the counters of consecutive periods."""

from collections.abc import Iterator

from rocmonitor.stats import Counters

FAN_OUT = 4


class Windows:
    """Windows that slide share aligned blocks of 4, 16, 64… periods, so a long one costs little more than a short one.

    The blocks are fixed by the calendar, so a window's counters do not depend on which others were asked for.
    """

    def __init__(self) -> None:
        self.periods: dict[int, Counters] = {}
        self._blocks: dict[tuple[int, int], Counters | None] = {}

    def pooled(self, window: range) -> Counters:
        return Counters.merge(filter(None, (self._block(start, size) for start, size in _aligned_blocks(window))))

    def forget_before(self, period: int) -> None:
        self.periods = {key: counters for key, counters in self.periods.items() if key >= period}
        self._blocks = {key: counters for key, counters in self._blocks.items() if key[0] >= period}

    def _block(self, start: int, size: int) -> Counters | None:
        if size == 1:
            return self.periods.get(start)
        if (start, size) not in self._blocks:
            step = size // FAN_OUT
            pieces = list(filter(None, (self._block(first, step) for first in range(start, start + size, step))))
            self._blocks[start, size] = Counters.merge(pieces) if pieces else None
        return self._blocks[start, size]


def _aligned_blocks(window: range) -> Iterator[tuple[int, int]]:
    start = window.start
    while start < window.stop:
        size = 1
        while start % (size * FAN_OUT) == 0 and start + size * FAN_OUT <= window.stop:
            size *= FAN_OUT
        yield start, size
        start += size
