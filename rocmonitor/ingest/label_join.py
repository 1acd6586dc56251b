"""Joining the late labels of one period to its rows. It needs no database."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rocmonitor.ingest.candidates import NEVER, NONE, ONE, SEVERAL, Candidates, Fits, may_be_among
from rocmonitor.ingest.hashes import hash_columns
from rocmonitor.ingest.late_labels import EVERY_CHUNK, LateLabels, Match
from rocmonitor.ingest.row_sets import KeptRows, Positions, concatenate, distinct_scorings, last_of_equals
from rocmonitor.inputs.rows import NO_TIME, UNKNOWN_TIME
from rocmonitor.stats import UNLABELLED
from rocmonitor.stats.arrays import Flags, Integers

SEEKING = 3  # the label must be looked up in the id index


@dataclass(frozen=True)
class Joined:
    """One period's kept rows, each scoring once and with its latest label, and what became of the late labels."""

    rows: KeptRows
    counted: Positions  # for each of `rows`, where it stood among all that were given
    scoring_of: Positions  # for each row that was given, its place in `rows`
    labels: LateLabels  # those that stay in this period
    overruled: int  # labels with an outcome's time, whose scoring has another label
    seeking: LateLabels  # those whose scoring may lie in another period
    unmatched: LateLabels
    ambiguous: LateLabels

    @property
    def repeated_rows(self) -> int:
        """How many rows were left out because they repeat another's id, time and score."""
        return len(self.scoring_of) - len(self.rows)


class Receipts(NamedTuple):
    """Whether the time at which a period's label was received tells when it became known."""

    is_live: bool = False  # its rows came about when it ended, so it does
    awaited_until: int = 0  # otherwise it does only until then, and only if the backfill dated its own labels


def join(
    chunks: Mapping[int, KeptRows], labels: LateLabels, receipts: Receipts, last_chunk_before_loss: int = 0
) -> Joined:
    """Give a period's rows their late labels. A late label beats the row's own, and a later one an earlier one.

    Args:
        chunks: The kept rows by the id of their chunk, in order of arrival.
        labels: The late labels that were routed to the period.
        receipts: Which times of receipt give a label's age.
        last_chunk_before_loss: The newest chunk at the time when the period last lost rows, if it has.
    """
    given = concatenate(list(chunks.values())) if chunks else _no_rows()
    counted, scoring_of = distinct_scorings(given)
    rows = given if len(counted) == len(given) else given.take(counted)
    chunk_of = np.repeat(np.fromiter(chunks, np.int64), [len(chunk) for chunk in chunks.values()])
    labels = labels.take(labels["arrival"].argsort())  # on records, `take` is much quicker than indexing
    counts, targets = _Matcher(given, chunk_of, scoring_of, labels).match(last_chunk_before_loss)

    stays, is_seeking = counts == ONE, counts == SEEKING
    labels["scored"][stays], labels["score"][stays] = rows.times[targets[stays]], rows.scores[targets[stays]]
    labels["match"][(counts == NONE) | (counts == SEVERAL)] = Match.NEW
    labels["last_chunk"][counts == SEVERAL] = EVERY_CHUNK
    staying, label_rows = labels.compress(stays), targets[stays]
    codes, overruled = _latest_labels(rows.labels, staying, label_rows)
    return Joined(
        rows=_relabelled(rows, codes, staying, label_rows, receipts),
        counted=counted,
        scoring_of=scoring_of,
        labels=staying,
        overruled=overruled,
        seeking=labels.compress(is_seeking),
        unmatched=labels.compress(counts == NONE),
        ambiguous=labels.compress(counts == SEVERAL),
    )


class _Matcher:
    """Finds the scoring of each label among one period's rows, and notes in the label how it matched."""

    def __init__(self, given: KeptRows, chunk_of: Integers, scoring_of: Positions, labels: LateLabels) -> None:
        few_labels = len(labels) < len(given) // 8
        near = np.flatnonzero(may_be_among(given.ids[:, 0], labels["id"][:, 0])) if few_labels else slice(None)
        self._ids, self._times, self._scores = given.ids[near], given.times[near], given.scores[near]
        self._chunks, self._scorings = chunk_of[near], scoring_of[near]
        self._labels, self._match = labels, labels["match"]
        self._fits = Fits(np.full(len(labels), NONE), np.zeros(len(labels), np.int64))

    def match(self, last_chunk_before_loss: int) -> Fits:
        self._find_joined_scorings(last_chunk_before_loss)
        is_open = (self._match != Match.JOINED) & (self._fits.counts != SEEKING)
        is_timed = self._labels["time"] != NO_TIME
        self._labels["last_chunk"][is_open & (self._match == Match.LOST_SCORING)] = EVERY_CHUNK
        self._look_up(is_open & ~is_timed, {}, self._chunks, self._labels["last_chunk"], else_all=True)
        self._look_up(
            is_open & is_timed, {"time": self._times}, self._chunks, self._labels["last_chunk"], else_all=True
        )
        self._match[is_open & (self._fits.counts == ONE)] = Match.JOINED
        self._take_times_for_outcomes(is_open & is_timed & (self._fits.counts == NONE))
        return self._fits

    def _find_joined_scorings(self, last_chunk_before_loss: int) -> None:
        """A label follows its row when a replacement corrects the score. If the row is gone, it looks for a new one."""
        labels, counts = self._labels, self._fits.counts
        is_joined = self._match == Match.JOINED
        self._look_up(is_joined, {"scored": self._times, "score": self._scores}, self._chunks, EVERY_CHUNK)
        self._look_up(is_joined & (counts != ONE), {"scored": self._times}, -self._chunks, -last_chunk_before_loss - 1)
        is_lost, is_timed = is_joined & (counts != ONE), labels["time"] != NO_TIME
        self._match[is_lost] = np.where(is_timed[is_lost], Match.NEW, Match.LOST_SCORING)
        labels["last_chunk"][is_lost] = np.where(is_timed[is_lost], EVERY_CHUNK, last_chunk_before_loss)
        counts[is_lost & ~is_timed] = SEEKING

    def _take_times_for_outcomes(self, which: Flags) -> None:
        counts, match = self._fits.counts, self._match
        self._look_up(which, {}, self._times, self._labels["time"])
        is_new, was_joined = which & (match == Match.NEW), which & (match == Match.OUTCOME)
        match[which & ~is_new & (counts == ONE)] = Match.OUTCOME
        match[is_new & (counts == NONE)] = Match.SEEKS_EARLIER_PERIOD
        match[is_new & (counts == ONE)] = Match.SEEKS_THIS_PERIOD
        match[was_joined & (counts == NONE)] = Match.NEW
        counts[(is_new & (counts != SEVERAL)) | (was_joined & (counts == NONE))] = SEEKING
        counts[which & (counts == SEVERAL)] = NONE  # its own scoring may still come

    def _look_up(
        self, which: Flags, fields: dict[str, NDArray[Any]], ranks: Integers, limits: Any, *, else_all: bool = False
    ) -> None:
        """Look some labels up by their id and by these fields, each of which is given the rows' values for it."""
        if which.any():
            labels = self._labels.compress(which)
            candidates = Candidates(hash_columns([*self._ids.T, *fields.values()]), ranks, self._scorings)
            keys = hash_columns([*labels["id"].T, *(labels[name] for name in fields)])
            limits = np.broadcast_to(limits, len(which))[which]
            self._fits.put(which, candidates.up_to(keys, limits, else_all=else_all))


def _latest_labels(own: NDArray[np.int8], labels: LateLabels, label_rows: Positions) -> tuple[NDArray[np.int8], int]:
    """The label of each row, and how many late ones were overruled. `labels` are in order of arrival."""
    codes, is_outcome = own.copy(), labels["match"] == Match.OUTCOME
    latest, _ = last_of_equals([label_rows], preferring=~is_outcome)
    rows, values = label_rows[latest], labels["label"][latest]
    applies = ~is_outcome[latest] | (own[rows] == UNLABELLED)
    codes[rows[applies]] = values[applies]
    outcomes = np.flatnonzero(is_outcome)
    outcomes = outcomes[last_of_equals([label_rows[outcomes]])[0]]
    return codes, int(np.count_nonzero(labels["label"][outcomes] != codes[label_rows[outcomes]]))


def _relabelled(
    rows: KeptRows, codes: NDArray[np.int8], labels: LateLabels, label_rows: Positions, receipts: Receipts
) -> KeptRows:
    """Give the rows their labels, each with the first time at which it was known. A time that the user gave wins."""
    is_outcome = (labels["match"] == Match.OUTCOME) & ~labels["is_dated"]
    times, is_dated = np.where(is_outcome, labels["time"], labels["known"]), labels["is_dated"] | is_outcome
    is_news = codes != rows.labels
    counts = is_news[label_rows] & (labels["label"] == codes[label_rows]) & (times != NO_TIME)
    known = np.full(len(rows), NO_TIME) if rows.known is None else rows.known.copy()
    has_dates = is_dated.any() or (known != NO_TIME).any()
    is_timely = receipts.is_live | (has_dates & (times < receipts.awaited_until))
    known[is_news] = UNKNOWN_TIME
    for which in (counts & ~is_dated & is_timely, counts & is_dated):
        known[label_rows[which]] = NEVER
        np.minimum.at(known, label_rows[which], times[which])
    earlier = np.where(is_news, rows.labels, np.int8(UNLABELLED))
    return replace(rows, labels=codes, known=known, earlier_labels=earlier)


def _no_rows() -> KeptRows:
    return KeptRows(np.empty(0), np.empty(0, np.int8), np.empty(0, np.int64), np.empty((0, 2), np.uint64))
