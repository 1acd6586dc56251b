"""One AUC from raw rows, beside scikit-learn and rapidstats: by size, by shape of scores, and with weights."""

from functools import partial

import numpy as np
from measure import cost_of, print_header, print_row
from rapidstats.metrics import roc_auc as rapidstats_auc
from shapes import SHAPES, draw
from sklearn.metrics import roc_auc_score

from rocmonitor import Roc

LARGE = 5_000_000


def our_auc(labels, scores, weights):
    return Roc.from_scores(labels, scores, weights).auc


def sklearn_auc(labels, scores, weights):
    return roc_auc_score(labels, scores, sample_weight=weights)


def cost(auc, labels, scores, weights=None):
    rows = len(labels)
    repeat = 5 if rows < 1_000_000 else 2
    return cost_of(partial(auc, labels, scores, weights), repeat, loops=max(1, min(30, 300_000 // rows)))


def by_size():
    for rows in (100, 1000, 3000, 10_000, 100_000, 1_000_000, LARGE):
        data, work = draw("balanced", rows), f"AUC, {rows:,} rows"
        ours = cost(our_auc, *data)
        print_row(work, ours, "scikit-learn", cost(sklearn_auc, *data), at_least=12 if rows == LARGE else 3)
        print_row(work, ours, "rapidstats", cost(rapidstats_auc, *data), at_least=2 if rows == LARGE else None)


def by_shape():
    costs = []
    for shape in SHAPES:
        data = draw(shape, LARGE)
        ours, theirs = cost(our_auc, *data), cost(rapidstats_auc, *data)
        print_row(f"AUC, {LARGE:,} rows, {shape}", ours, "rapidstats", theirs, at_least=1)
        costs.append((ours, theirs))
    ours, theirs = sorted(costs, key=lambda pair: pair[1].cpu / pair[0].cpu)[(len(costs) - 1) // 2]
    print_row(f"AUC, {LARGE:,} rows, the median shape", ours, "rapidstats", theirs, at_least=3)


def weighted():
    for rows in (10_000, LARGE):
        data, work = (
            (*draw("logits", rows), np.random.default_rng(0).lognormal(size=rows)),
            f"AUC, {rows:,} weighted rows",
        )
        ours = cost(our_auc, *data)
        print_row(work, ours, "scikit-learn", cost(sklearn_auc, *data))
        print_row(work, ours, "rapidstats", cost(rapidstats_auc, *data))


def main():
    by_size()
    by_shape()
    weighted()


if __name__ == "__main__":
    print_header()
    main()
