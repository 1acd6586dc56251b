"""A change of the AUC, split exactly over the segments of one column."""

from typing import NamedTuple

import numpy as np

from rocmonitor.stats.arrays import Floats, weight_below


class AucSplit(NamedTuple):
    """For each segment, its parts of the change. All of `mix`, `within` and `between` add up to the whole change."""

    mix: Floats  # from its shares of the positives and of the negatives
    within: Floats  # from how its positives rank against its own negatives
    between: Floats  # from how its rows rank against those of other segments
    shares: Floats  # of the positives and negatives that pair up, by which an even change would be split
    aucs: Floats  # its own, before and after. NaN without both labels


def split_auc(positives: Floats, negatives: Floats) -> AucSplit:
    """Split a change, given the weights by side (before, after), segment and band of scores, the least risky first.

    The AUC is linear in each label's distribution, and that in each segment's share and own distribution. So the change
    of each factor, times the mean of the others, leaves no remainder.
    """
    (p_shares, p_own), (n_shares, n_own) = _factors(positives), _factors(negatives)
    # The chance that a positive in each band outranks a negative, and that a negative there is outranked.
    p_whole, n_whole = (
        (s[..., None] * own).sum(axis=1).mean(axis=0) for s, own in ((p_shares, p_own), (n_shares, n_own))
    )
    wins, losses = weight_below(n_whole), 1 - weight_below(p_whole)
    mix, own_change = np.zeros((2, positives.shape[1]))
    for shares, own, chances in ((p_shares, p_own, wins), (n_shares, n_own, losses)):
        placements = own @ chances
        # Any common level leaves the sum as it is. That of the segments that shrank lays it to those that grew.
        growth, usual = shares[1] - shares[0], placements.mean(axis=0)
        mix += growth * (usual - np.average(usual, weights=np.maximum(-growth, 1e-300)))
        own_change += shares.mean(axis=0) * (placements[1] - placements[0])
    aucs = (p_own * weight_below(n_own)).sum(axis=-1)
    within = p_shares.mean(axis=0) * n_shares.mean(axis=0) * (aucs[1] - aucs[0])
    known = np.where((p_shares > 0) & (n_shares > 0), aucs, np.nan)
    return AucSplit(mix, within, own_change - within, (p_shares + n_shares).mean(axis=0) / 2, known)


def _factors(weights: Floats) -> tuple[Floats, Floats]:
    """Each segment's share and distribution. A new one is held against the whole, and one that is gone is unchanged."""
    totals = weights.sum(axis=-1, keepdims=True)
    has_rows = totals > 1e-9 * totals.max()
    own = weights / np.where(has_rows, totals, 1)
    own[0] = np.where(has_rows[0], own[0], weights[0].sum(axis=0) / totals[0].sum())
    own[1] = np.where(has_rows[1], own[1], own[0])
    return np.where(has_rows, totals / totals.sum(axis=1, keepdims=True), 0)[..., 0], own
