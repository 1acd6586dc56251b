"""The period summary: the few numbers of a period and segment that the rules work from. A series is a row of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rocmonitor.alerts.account import Account
from rocmonitor.alerts.reference import LEARNING_PERIODS, has_usual_labels
from rocmonitor.stats import Counters, ScoreProfile
from rocmonitor.stats.arrays import Flags, Floats, Integers, ratio
from rocmonitor.stats.means import Sums
from rocmonitor.stats.profile import DECILES
from rocmonitor.stats.versions import VersionWindows
from rocmonitor.stats.windows import NEGATIVES, POSITIVES, UNLABELLED_ROWS

GRID = np.arange(1, 16) / 16  # the quantiles of both labels' scores at which their rates are kept
RISKIEST = np.array([0.01, 0.001])  # the shares of the reference that are watched where no threshold is configured

# It is stored, so a release that changes it needs a revision that has every period summarised again.
SUMMARY = np.dtype(
    [
        *((name, "<i8") for name in ("rows", "unscored", "positives", "negatives", "unlabelled")),
        *((name, "<f4") for name in ("effective_rows", "effective_positives", "effective_negatives", "auc")),
        ("best_threshold", "<f8"),
        ("label_weights", "<f4", 2),  # on a scale where a typical row of the weightier label has 1
        ("shares", "<f4", len(DECILES) + 1),  # of the scores, in the reference's deciles
        ("flagged", "<f4", len(RISKIEST)),  # the share of all scored rows past each of the tails
        *((name, "<f4", 1 + len(GRID)) for name in ("tpr", "fpr")),  # at the threshold in use, then on the grid
        ("unlabelled_past", "<f4", len(GRID)),  # the rows that nobody labelled, past each score of the grid
    ]
)
Summaries = NDArray[np.void]  # a record for each period


class Watched(NamedTuple):
    """The scores at which periods are read. A baseline gives them, and without one most are empty.

    They are on one version's scale, so no rule goes by what is read at them in a segment that holds several.
    """

    profile: ScoreProfile | None
    tails: Sequence[float]  # for the flag rate
    thresholds: Sequence[float]  # the one in use, and then the grid


def summarize(accounts: Sequence[Account], watched: Watched) -> Summaries:
    """Summarise some periods of one segment. Labels that would mislead are left out."""
    summaries = np.zeros(len(accounts), SUMMARY)
    if not accounts:
        return summaries
    config = accounts[0].config
    rows = VersionWindows.of_each([each.compared.with_barred_as_unlabelled() for each in accounts], config.higher_is)
    windows = rows.together
    summaries["rows"], summaries["unscored"] = windows.counts[:, :-1].sum(axis=1), windows.counts[:, -1]
    summaries["effective_rows"] = windows.effective_counts[:, -1]
    if watched.profile:
        shares = watched.profile.shares_of(windows)
        summaries["shares"][:, : shares.shape[1]] = shares
    if config.threshold_column:  # NaN for rows that were counted without it
        flagged = rows.flagged(lambda scale: scale.threshold).sum(axis=1)
        summaries["flagged"][:, 0] = ratio(flagged, windows.weights.sum(axis=1))
    elif watched.tails:
        flagged = windows.flagged(np.array(watched.tails, float)).sum(axis=1)
        summaries["flagged"][:, : len(watched.tails)] = np.nan_to_num(ratio(flagged, windows.weights.sum(1)[:, None]))
    if fair := [row for row, each in enumerate(accounts) if each.is_fair]:
        summaries[fair] = _with_labels(summaries[fair], [accounts[row] for row in fair], watched.thresholds)
    return summaries


def _with_labels(summaries: Summaries, accounts: Sequence[Account], thresholds: Sequence[float]) -> Summaries:
    config = accounts[0].config
    rows = VersionWindows.of_each([each.compared for each in accounts], config.higher_is)
    windows = rows.together
    curves, effective = rows.curves(), windows.effective_counts
    summaries["positives"], summaries["negatives"], summaries["unlabelled"], _ = windows.counts.T
    summaries["effective_positives"], summaries["effective_negatives"] = effective[:, :UNLABELLED_ROWS].T
    lacks_auc = np.isnan(curves.auc) & has_auc(summaries)  # no one version has both labels
    summaries["effective_positives"][lacks_auc] = 0
    summaries["auc"], summaries["best_threshold"] = np.nan_to_num(curves.auc), np.nan_to_num(curves.best_threshold)
    summaries["label_weights"] = [_label_weights(each.compared) for each in accounts]
    if thresholds:
        rates = np.nan_to_num(ratio(windows.flagged(np.array(thresholds, float)), windows.weights[..., None]))
        summaries["tpr"], summaries["fpr"] = rates[:, POSITIVES], rates[:, NEGATIVES]
        kind = NEGATIVES if config.labels.missing_is_negative else UNLABELLED_ROWS
        summaries["unlabelled_past"] = rates[:, kind, -len(GRID) :] * windows.counts[:, [kind]]
    if config.threshold_column:
        in_use = thresholds[0] if thresholds else None
        flagged = rows.flagged(lambda scale: in_use if scale.threshold is None else scale.threshold)
        summaries["tpr"][:, 0], summaries["fpr"][:, 0], _ = np.nan_to_num(ratio(flagged, windows.weights)).T
    return summaries


def _label_weights(counters: Counters) -> tuple[float, float]:
    weightier = max(counters.positives, counters.negatives, key=lambda label: label.weight)
    typical = weightier.weight / weightier.effective_count if weightier.weight else 1.0
    return counters.positives.weight / typical, counters.negatives.weight / typical


def label_counts(summaries: Summaries) -> tuple[Floats, Floats]:
    """Each period's effective number of positives, and of negatives."""
    return summaries["effective_positives"].astype(float), summaries["effective_negatives"].astype(float)


def has_auc(summaries: Summaries) -> Flags:
    """Flag the periods that have weight under both labels."""
    return np.asarray(np.minimum(summaries["effective_positives"], summaries["effective_negatives"]) > 0)


@dataclass(frozen=True)
class Series:
    """Periods of one segment, in order. Each array has a row for each period."""

    periods: Integers
    is_complete: Flags  # as in `Account`
    summaries: Summaries

    @staticmethod
    def empty() -> "Series":
        """A series of no periods."""
        return Series(np.zeros(0, np.int64), np.zeros(0, bool), np.zeros(0, SUMMARY))

    def __len__(self) -> int:
        return len(self.periods)

    def __getitem__(self, rows: Any) -> "Series":
        if not isinstance(rows, slice) and rows.all():
            return self
        return Series(self.periods[rows], self.is_complete[rows], self.summaries[rows])

    def __add__(self, later: "Series") -> "Series":
        if not len(self) or not len(later):
            return self if len(self) else later
        return Series(
            np.concatenate([self.periods, later.periods]),
            np.concatenate([self.is_complete, later.is_complete]),
            np.frombuffer(self.summaries.tobytes() + later.summaries.tobytes(), SUMMARY),
        )

    def within(self, first: int, stop: int) -> "Series":
        """The part from the period `first` up to, but not including, `stop`."""
        return self[slice(*self.periods.searchsorted([first, stop]).tolist())]

    @cached_property
    def scored(self) -> "Series":
        """The periods that have scores."""
        return self[self.summaries["effective_rows"] > 0]

    @cached_property
    def labelled(self) -> "Series":
        """The complete periods whose share of labels is not far under that of the periods before."""
        labels = self.summaries["positives"] + self.summaries["negatives"]
        keep = self.is_complete & (labels > 0)
        series, labels = self[keep], labels[keep]
        if not series.summaries["unlabelled"].any():
            return series
        rows = labels + series.summaries["unlabelled"]
        recent = series.periods.searchsorted(series.periods - LEARNING_PERIODS), np.arange(len(rows)) + 1
        return series[has_usual_labels(labels, rows, Sums(labels)(*recent) / Sums(rows)(*recent))]

    @cached_property
    def ranked(self) -> "Series":
        """The labelled periods that have an AUC."""
        return self.labelled[has_auc(self.labelled.summaries)]
