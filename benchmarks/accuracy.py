"""The figures of docs/method.md: the error of binning, the coverage of the interval, and the error of estimated_auc.

Pass the folder of the public data sets to include the last.
"""

import operator
import sys
from functools import reduce
from pathlib import Path
from statistics import NormalDist

import numpy as np
import pandas as pd
from shapes import SHAPES, draw
from sklearn import metrics

from rocmonitor.stats import Counters, Roc, ScoreProfile

ROWS, BATCHES = 1_000_000, 200
PUBLIC_DATA = {"car_loan": ("y_pred_proba", "repaid", 10), "census": ("predicted_probability", "employed", 20)}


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


def estimate_errors(folder, name):
    score, label, slices = PUBLIC_DATA[name]

    def counted(frame):
        return Counters.from_rows(frame[score].to_numpy(float), frame[label].to_numpy("int8"))

    reference, scores, labels = (
        pd.read_parquet(folder / f"{name}_{part}.parquet") for part in ("reference", "scores", "labels")
    )
    rows, profile = scores.merge(labels, on="id"), ScoreProfile(counted(reference))
    periods = [counted(rows.iloc[part]) for part in np.array_split(np.arange(len(rows)), slices)]
    actual = np.array([period.roc().auc for period in periods])
    errors = np.abs([profile.estimated_auc(period) for period in periods] - actual)
    unchanged = np.abs(counted(reference).roc().auc - actual)
    return {
        "data": name,
        "mean error": errors.mean(),
        "largest error": errors.max(),
        "mean, of the reference's AUC": unchanged.mean(),
        "largest, of the reference's AUC": unchanged.max(),
    }


def main(folder=None):
    errors = pd.DataFrame(row for shape in SHAPES for row in binning_errors(shape))
    print(errors.groupby("built", sort=False).max().to_string(float_format="{:.3g}".format))
    print(pd.DataFrame(coverage(count, auc) for count in (3, 10, 50, 500) for auc in (0.7, 0.9, 0.99)).to_string())
    if folder:
        print(pd.DataFrame(estimate_errors(Path(folder), name) for name in PUBLIC_DATA).to_string())


if __name__ == "__main__":
    main(*sys.argv[1:])
