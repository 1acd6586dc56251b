"""Expected against observed rates of positives. `Roc.calibration` and `Roc.brier` describe the results."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rocmonitor.errors import InputError, needs_extra
from rocmonitor.stats.arrays import Floats, ratio
from rocmonitor.stats.curve import Curve
from rocmonitor.stats.histogram import Histogram

if TYPE_CHECKING:
    import pandas as pd

MOST_GRADES = 20  # with no more distinct scores, each is a band
STRATA = np.arange(1, 20) / 20
NORMAL_GRID = np.linspace(-8, 8, 641)


class Strata(NamedTuple):
    """Narrow bands of a reference's scores, within each of which its rate of positives is taken as constant."""

    cuts: Floats  # falling, from infinity to minus infinity
    rates: Floats
    rows: Floats  # effective ones

    @staticmethod
    def of(positives: Histogram, negatives: Histogram) -> "Strata":
        """Cut at each grade, or else at the quantiles of both labels, so that the tail where positives lie is fine."""
        edges = grades(positives, negatives)
        if edges is None:
            edges = np.union1d(positives.quantiles(STRATA), negatives.quantiles(STRATA))
        lowest = min(positives.bins.low[0], negatives.bins.low[0])
        cuts = np.concatenate([[np.inf], edges[edges > lowest][::-1], [-np.inf]])
        bands = Curve.at(positives, negatives, 1.0, cuts)
        bands = bands.only(np.diff(bands.tp + bands.fp, prepend=-1) > 0)  # rows of no weight make no stratum
        rates, rows = _rates_and_rows(bands)
        return Strata(np.append(bands.cuts[:-1], -np.inf), rates, rows)

    def weights(self, scores: Histogram) -> Floats:
        """The weight of these scores in each stratum."""
        return np.diff(scores.ranks.at_least(self.cuts))


def grades(*labels: Histogram) -> Floats | None:
    """The distinct scores in rising order, if they are few enough to be rating grades."""
    scores = np.unique(np.concatenate([label.bins.low for label in labels]))
    return scores if len(scores) <= MOST_GRADES and all(label.ranks.exact for label in labels) else None


def are_probabilities(*labels: Histogram) -> bool:
    """Whether every score lies from 0 to 1."""
    return all(label.bins.low[0] >= 0 and label.bins.high.max() <= 1 for label in labels if label.count)


def brier(curve: Curve) -> float:
    """The mean squared distance between each row's stated chance and its label."""
    missed = curve.positives.bins.mass @ (1 - _chances(curve.positives, curve.sign)) ** 2
    imagined = curve.negatives.bins.mass @ _chances(curve.negatives, curve.sign) ** 2
    return float((missed + imagined) / (curve.positives.weight + curve.negatives.weight))


def table(bands: Curve, reference: Strata | None, *, has_probabilities: bool) -> "pd.DataFrame":
    """A row for each band between two neighbouring cuts of `bands`."""
    import pandas as pd

    weight = np.diff(bands.tp + bands.fp)
    observed, rows = _rates_and_rows(bands)
    if reference:
        overlaps = _overlaps(bands.positives, bands.tp, reference) + _overlaps(bands.negatives, bands.fp, reference)
        shares = ratio(overlaps, weight[:, None])
        expected = shares @ reference.rates
        p_values = jeffreys_against_a_sample(observed, rows, expected, 1 / (shares**2 @ (1 / reference.rows)))
    elif has_probabilities:
        stated = _stated(bands.positives, bands.tp, bands.sign) + _stated(bands.negatives, bands.fp, bands.sign)
        expected = np.clip(ratio(stated, weight), 0, 1)
        p_values = _without_false_ends(_jeffreys(observed, rows, expected), observed)
    else:
        raise InputError(
            "These scores are not probabilities, so they state no rate. Pass a reference: "
            "the expected rate is then the reference's at each score."
        )
    count = np.float64 if bands.weighted else np.int64
    return pd.DataFrame(
        {
            "band": np.arange(1, len(weight) + 1),
            "threshold": bands.sign * bands.cuts[1:] + 0.0,
            "row_count": weight.astype(count),
            "positives": np.diff(bands.tp).astype(count),
            "expected_rate": expected,
            "observed_rate": observed,
            "p_value": p_values,
        }
    )


def _rates_and_rows(bands: Curve) -> tuple[Floats, Floats]:
    """Each band's rate of positives, and how many unweighted rows would measure it as precisely."""
    weight = np.diff(bands.tp + bands.fp)
    rates = ratio(np.diff(bands.tp), weight)
    of_positives, of_negatives = (_typical_weight(label, bands.cuts) for label in (bands.positives, bands.negatives))
    return rates, weight / ((1 - rates) * of_positives + rates * of_negatives)


def _typical_weight(label: Histogram, cuts: Floats) -> Floats | float:
    """Σw² / Σw in each band, or of the whole label where the band has none of its rows."""
    if not (label.weighted and label.weight):
        return 1.0
    shares, squares = np.diff(label.ranks.at_least(cuts)) / label.weight, np.diff(label.squared_ranks.at_least(cuts))
    return label.weight * np.where(squares > 0, ratio(squares, shares), 1 / label.effective_count)


def _chances(label: Histogram, sign: float) -> Floats:
    """The chance that each bin's score states. Where a high score is the safe one, it is 1 less the score."""
    middles = label.bins.middles
    return middles if sign > 0 else 1 + middles


def _stated(label: Histogram, flagged: Floats, sign: float) -> Floats:
    """The sum of one label's stated chances in each band, given its weight `flagged` at each cut."""
    chances = _chances(label, sign)
    order = chances.argsort()[::-1]
    weights, sums = (np.append(0, values[order].cumsum()) for values in (label.bins.mass, label.bins.mass * chances))
    return np.asarray(np.diff(np.interp(flagged, weights, sums)))


def _overlaps(label: Histogram, flagged: Floats, strata: Strata) -> Floats:
    """One label's weight in each band and stratum."""
    return np.diff(np.diff(np.minimum.outer(flagged, label.ranks.at_least(strata.cuts)), axis=0), axis=1)


def _jeffreys(observed: Floats, rows: Floats, expected: Floats) -> Floats:
    """The chance, under Jeffreys' prior, that the true rate is at most the expected one."""
    return np.asarray(_special_functions().betainc(observed * rows + 0.5, (1 - observed) * rows + 0.5, expected))


def _without_false_ends(p_values: Floats, observed: Floats) -> Floats:
    """Rows with no positive cannot have too many, though the prior's half of one would say so at a tiny rate.

    Brown, Cai and DasGupta (2001) mend the ends of the Jeffreys interval for the same reason.
    """
    return np.clip(p_values, np.where(observed <= 0, 0.5, 0), np.where(observed >= 1, 0.5, 1))


def jeffreys_against_a_sample(observed: Floats, rows: Floats, expected: Floats, expected_rows: Floats) -> Floats:
    """The Jeffreys test, averaged over what the expected rate may truly be, as it was itself measured on some rows."""
    special = _special_functions()
    hits = np.clip(expected, 0, 1) * expected_rows
    candidates = special.betaincinv(hits + 0.5, expected_rows - hits + 0.5, special.ndtr(NORMAL_GRID)[:, None])
    p_values = np.average(_jeffreys(observed, rows, candidates), axis=0, weights=np.exp(-(NORMAL_GRID**2) / 2))
    return _without_false_ends(p_values, observed)


def _special_functions() -> Any:
    with needs_extra("calibration", "The Jeffreys test"):  # SciPy would be a quarter of a plain install
        import scipy.special
    return scipy.special
