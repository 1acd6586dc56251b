"""Count many rows without sorting them.

NumPy's sort is five times slower on some processors than on others, and slower still when weights must follow. So
rows are counted in cells far finer than bins, and only the rows of cells that turn out too coarse are sorted.
A cell is all the floats that share some leading bits; a sample decides how many.
"""

import numpy as np

from rocmonitor.stats.arrays import Flags, Floats, Integers, run_bounds, unit_of
from rocmonitor.stats.bins import Bins
from rocmonitor.stats.edges import MARKERS, TAIL_GROWTH

SAMPLE = 8192
ROOT_BITS = 13
MAX_LEVELS = 4
BLOCK = 16384  # rows at a time, so that the intermediate arrays stay in the cache
LARGEST_SHARE = 0.5 / MARKERS


def fine_bins(scores: Floats, weights: Floats | None, pinned: tuple[float, ...], exact_bins: int) -> Bins:
    """Bins in order that do not overlap, and that all hold one score if there are at most `exact_bins` scores."""
    # The sample steps by the golden ratio, so that it cannot line up with a repeating pattern in the rows.
    sample = scores[(np.arange(SAMPLE) * 0.6180339887498949 % 1 * len(scores)).astype(np.int64)]
    cell_of_row, cells = _count(_Grid(sample + 0.0), scores, weights)
    used = cells.counts.nonzero()[0]
    used = used[cells.low[used].argsort(kind="stable")]
    bins = cells.take(used)

    coarse = bins.low < bins.high
    if len(used) > exact_bins:
        coarse &= _too_coarse(bins, pinned)
    is_coarse = np.zeros(len(cells.counts), dtype=bool)
    is_coarse[used[coarse]] = True
    rows = is_coarse[cell_of_row].nonzero()[0]
    if not len(rows):
        return bins
    refined = Bins.of_rows(scores[rows], None if weights is None else weights[rows])
    return Bins.concatenate([bins.take(~coarse), refined]).in_order()


class _Grid:
    """A shallow trie over a float's bits. Each level splits the cells in which the sample is still crowded."""

    def __init__(self, sample: Floats) -> None:
        bits = np.sort(sample.view(np.int64))
        self.levels: list[tuple[Integers, Integers]] = []
        prefixes = np.arange(2**ROOT_BITS) - 2 ** (ROOT_BITS - 1)
        shifts = np.full(len(prefixes), 64 - ROOT_BITS)
        while len(self.levels) < MAX_LEVELS:
            crowds = self._crowds(bits, len(prefixes))
            if crowds[crowds > 2 * LARGEST_SHARE * SAMPLE].sum() < SAMPLE / 50:
                break
            more_bits = np.minimum(np.frexp(crowds)[1], shifts)
            sizes = 1 << more_bits
            shifts = shifts - more_bits
            offsets = sizes.cumsum() - sizes - (prefixes << more_bits)
            self.levels.append((shifts, offsets))
            prefixes, shifts = np.arange(sizes.sum()) - offsets.repeat(sizes), shifts.repeat(sizes)
        self.size = len(prefixes)

    def cells(self, bits: Integers) -> Integers:
        cells: Integers = (bits >> (64 - ROOT_BITS)) + 2 ** (ROOT_BITS - 1)
        for shifts, offsets in self.levels:
            cells = (bits >> shifts.take(cells)) + offsets.take(cells)
        return cells

    def _crowds(self, sorted_bits: Integers, size: int) -> Integers:
        """The sampled rows in each cell that has more than one score."""
        cells = self.cells(sorted_bits)
        bounds = run_bounds(cells)
        starts, ends = bounds[:-1], bounds[1:]
        crowds = np.zeros(size, dtype=np.int64)
        crowds[cells[starts]] = (ends - starts) * (sorted_bits[starts] != sorted_bits[ends - 1])
        return crowds


def _count(grid: _Grid, scores: Floats, weights: Floats | None) -> tuple[Integers, Bins]:
    cell_of_row = np.empty(len(scores), dtype=np.min_scalar_type(grid.size))
    low, high, counts = np.full(grid.size, np.inf), np.full(grid.size, -np.inf), np.zeros(grid.size, dtype=np.int64)
    sums, squares = np.zeros((2, grid.size))
    unit = 1.0 if weights is None else unit_of(weights.max())
    for start in range(0, len(scores), BLOCK):
        rows = slice(start, start + BLOCK)
        block = scores[rows] + 0.0
        cell_of_row[rows] = cells = grid.cells(block.view(np.int64))
        np.minimum.at(low, cells, block)
        np.maximum.at(high, cells, block)
        np.add.at(counts, cells, 1)
        if weights is not None:
            np.add.at(sums, cells, weights[rows])
            np.add.at(squares, cells, np.square(weights[rows] / unit))
    return cell_of_row, Bins(low, high, counts, *(() if weights is None else (sums, np.sqrt(squares) * unit)))


def _too_coarse(bins: Bins, pinned: tuple[float, ...]) -> Flags:
    """The bins that hold over half the step between two markers, or a pinned score."""
    mass = bins.mass
    running = mass.cumsum()
    from_an_end = np.minimum(running - mass, running[-1] - running)
    coarse: Flags = mass > np.minimum(LARGEST_SHARE * running[-1], from_an_end * (TAIL_GROWTH - 1) / 2)
    for score in pinned:
        coarse |= (bins.low <= score) & (score <= bins.high)
    return coarse
