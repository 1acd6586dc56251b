"""Looking up many labels at once among entries that may repeat their key."""

from typing import NamedTuple

import numpy as np

from rocmonitor.ingest.hashes import Hashes
from rocmonitor.ingest.late_labels import EVERY_CHUNK
from rocmonitor.stats.arrays import Flags, Integers, run_bounds

NONE, ONE, SEVERAL = 0, 1, 2
NEVER = np.iinfo(np.int64).max


class Fits(NamedTuple):
    """For each label: whether NONE, ONE or SEVERAL targets fit it, and the first of them."""

    counts: Integers
    targets: Integers

    def put(self, which: Flags, found: "Fits") -> None:
        """Take over what was `found` for some of the labels."""
        self.counts[which], self.targets[which] = found


class Candidates:
    """Entries that labels are looked up in. Each has a key, a rank, and a target such as a period or a scoring."""

    def __init__(self, keys: Hashes, ranks: Integers, targets: Integers) -> None:
        order = keys.argsort()
        starts = run_bounds(keys[order])[:-1]
        if len(starts) < len(keys):
            order = np.lexsort([ranks, keys])
        ranks, targets = ranks[order], targets[order]
        self._keys, self._ranks, self._targets = keys[order[starts]], ranks[starts], targets[starts]
        is_other = targets != np.repeat(self._targets, np.diff(starts, append=len(keys)))
        self._rank_of_second_target = np.minimum.reduceat(np.where(is_other, ranks, NEVER), starts)

    def up_to(self, keys: Hashes, limits: Integers | int, *, else_all: bool = False) -> Fits:
        """Look among the entries whose rank is within the limit. With `else_all`, among all if there is none."""
        if not len(self._keys):
            return Fits(np.zeros(len(keys), np.int64), np.zeros(len(keys), np.int64))
        at, asked = np.empty(len(keys), np.intp), keys.argsort()  # searching in order spares the cache
        at[asked] = self._keys[:-1].searchsorted(keys[asked])
        if else_all:
            limits = np.where(self._ranks[at] <= limits, limits, EVERY_CHUNK)
        counts = (self._ranks[at] <= limits).astype(np.int64) + (self._rank_of_second_target[at] <= limits)
        return Fits(np.where(self._keys[at] == keys, counts, NONE), self._targets[at])


def may_be_among(keys: Hashes, wanted: Hashes) -> Flags:
    """A quick filter on the low bits of the hashes, which lets through every wanted key and few others."""
    is_wanted = np.zeros(1 << max(len(wanted).bit_length() + 4, 12), bool)
    mask = len(is_wanted) - 1
    is_wanted[wanted.view(np.int64) & mask] = True
    return np.asarray(is_wanted[keys.view(np.int64) & mask])
