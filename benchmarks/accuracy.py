"""The figures of docs/measurements.md: the error of binning, and the coverage of the interval."""

import operator
from functools import reduce
from statistics import NormalDist

import numpy as np
import pandas as pd
from shapes import SHAPES, draw
from sklearn import metrics

from rocmonitor.stats import Roc

ROWS, BATCHES = 1_000_000, 200


def binning_errors(shape):
    labels, scores = draw(shape, ROWS)
    distinct, ranks = np.unique(scores, return_inverse=True)  # scikit-learn overflows on the largest floats
    fpr, tpr, _ = metrics.roc_curve(labels, ranks, drop_intermediate=False)
    precision = metrics.average_precision_score(labels, ranks)
    parts = list(map(Roc.from_scores, np.split(labels, BATCHES), np.split(scores, BATCHES)))
    whole = Roc.from_scores(labels, scores)
    for built, roc in {"at once": whole, "merged": Roc.merge(parts), "in turn": reduce(operator.add, parts)}.items():
        best = roc.best()
        place = len(distinct) - distinct.searchsorted(best.threshold)
        yield {
            "built": built,
            "AUC": abs(roc.auc - metrics.auc(fpr, tpr)),
            "bounds ±": np.ptp(roc.auc_bounds) / 2,
            "best's rates": max(abs(best.tpr - tpr[place]), abs(best.fpr - fpr[place])),
            "best's shortfall": (tpr - fpr).max() - (tpr - fpr)[place],
            "average precision": abs(roc.average_precision - precision),
            "bins": max(len(part.bins.low) for part in (roc.positive_scores, roc.negative_scores)),
            "kB": len(roc.to_bytes()) / 1000,
        }


def coverage(positives, auc, negatives=1000, runs=2000):
    rng, labels = np.random.default_rng(0), np.arange(positives + negatives) < positives
    shift = labels * NormalDist().inv_cdf(auc) * 2**0.5
    rocs = [Roc.from_scores(labels, rng.normal(size=len(labels)) + shift) for _ in range(runs)]
    return {
        "positives": positives,
        "AUC": auc,
        "auc_interval": np.mean([low <= auc <= high for low, high in map(Roc.auc_interval, rocs)]),
        "± 1.96 auc_se": np.mean([abs(roc.auc - auc) <= 1.96 * roc.auc_se for roc in rocs]),
    }


def main():
    errors = pd.DataFrame(row for shape in SHAPES for row in binning_errors(shape))
    print(errors.groupby("built", sort=False).max().to_string(float_format="{:.3g}".format))
    print(pd.DataFrame(coverage(count, auc) for count in (3, 10, 50, 500) for auc in (0.7, 0.9, 0.99)).to_string())


if __name__ == "__main__":
    main()
