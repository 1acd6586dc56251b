"""Confusion counts and rates at many thresholds, and at one."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from rocmonitor.stats.arrays import Flags, Floats, ratio
from rocmonitor.stats.histogram import Histogram

if TYPE_CHECKING:
    import pandas as pd

# Rates that differ by less than this are equal: rounding must not choose between thresholds.
TIE = 1e-12


@dataclass(frozen=True)
class Point:
    """What one threshold does. Where rows have weights, the counts are sums of weights. An undefined rate is None.

    Attributes:
        threshold: The score from which rows are flagged.
        tpr: The true positive rate, or recall: the share of the positives that are flagged.
        fpr: The false positive rate: the share of the negatives that are flagged.
        tp: The positives that are flagged.
        fp: The negatives that are flagged.
        fn: The positives that are not flagged.
        tn: The negatives that are not flagged.
        precision: The share of the flagged rows that are positive.
        exact: False where the threshold lies inside a bin, so that the counts are estimates.
    """

    threshold: float
    tpr: float | None
    fpr: float | None
    tp: float
    fp: float
    fn: float
    tn: float
    precision: float | None
    exact: bool


class Curve(NamedTuple):
    """The weight flagged at each of `cuts`, in histograms where a higher score is more positive."""

    positives: Histogram
    negatives: Histogram
    sign: float  # turns a cut back into the user's threshold
    cuts: Floats
    tp: Floats
    fp: Floats

    @staticmethod
    def at(positives: Histogram, negatives: Histogram, sign: float, cuts: Floats) -> "Curve":
        """Read both histograms at these `cuts`."""
        tp, fp = positives.ranks.at_least(cuts), negatives.ranks.at_least(cuts)
        return Curve(positives, negatives, sign, cuts, tp, fp)

    def in_whole_rows(self) -> "Curve":
        """Round estimated counts to whole rows, unless rows have weights."""
        return self if self.weighted else self._replace(tp=np.rint(self.tp), fp=np.rint(self.fp))

    def only(self, chosen: Flags) -> "Curve":
        """Keep the `chosen` cuts."""
        return self._replace(cuts=self.cuts[chosen], tp=self.tp[chosen], fp=self.fp[chosen])

    @property
    def tpr(self) -> Floats:
        """The share of the positives that each cut flags."""
        return self.tp / (self.positives.weight or np.nan)

    @property
    def fpr(self) -> Floats:
        """The share of the negatives that each cut flags."""
        return self.fp / (self.negatives.weight or np.nan)

    @property
    def flag_rate(self) -> Floats:
        """The share of the labelled rows that each cut flags."""
        return (self.tp + self.fp) / (self.positives.weight + self.negatives.weight or np.nan)

    @property
    def precision(self) -> Floats:
        """The share of the flagged rows that are positive, or NaN where none is flagged."""
        return ratio(self.tp, self.tp + self.fp)

    @property
    def weighted(self) -> bool:
        """Whether any row has a weight."""
        return self.positives.weighted or self.negatives.weighted

    def first_peak(self, merit: Floats) -> Point:
        """Find the first point at which `merit`, which has a value for each cut, is largest."""
        return self.point(int((merit >= merit.max() - TIE).argmax()))

    def point(self, index: int) -> Point:
        """The counts and rates at the cut with this index."""
        number = float if self.weighted else int
        positives, negatives = number(self.positives.weight), number(self.negatives.weight)
        tp, fp, cut = number(self.tp[index]), number(self.fp[index]), self.cuts[index : index + 1]
        return Point(
            threshold=self.sign * float(cut[0]) + 0.0,
            tpr=tp / positives if positives else None,
            fpr=fp / negatives if negatives else None,
            tp=tp,
            fp=fp,
            fn=positives - tp,
            tn=negatives - fp,
            precision=tp / (tp + fp) if tp + fp else None,
            exact=all(
                ranks.exact or ranks.is_exact_at(cut)[0] for ranks in (self.positives.ranks, self.negatives.ranks)
            ),
        )

    def frame(self) -> "pd.DataFrame":
        """A row for each cut, with the columns of `Point`."""
        import pandas as pd

        counts = {
            "tp": self.tp,
            "fp": self.fp,
            "fn": self.positives.weight - self.tp,
            "tn": self.negatives.weight - self.fp,
        }
        return pd.DataFrame(
            {
                "threshold": self.sign * self.cuts + 0.0,
                "tpr": self.tpr,
                "fpr": self.fpr,
                **{name: column if self.weighted else column.astype(np.int64) for name, column in counts.items()},
                "precision": self.precision,
                "exact": self.positives.ranks.is_exact_at(self.cuts) & self.negatives.ranks.is_exact_at(self.cuts),
            }
        )
