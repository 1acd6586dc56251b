"""Finding the period in which the scoring of each late label lies."""

from collections.abc import Iterator

import numpy as np

from rocmonitor.ingest.candidates import NONE, ONE, SEVERAL, Candidates, Fits
from rocmonitor.ingest.hashes import Hashes
from rocmonitor.ingest.late_labels import EVERY_CHUNK, LateLabels, Match
from rocmonitor.ingest.tally import split_by
from rocmonitor.inputs.rows import NO_TIME
from rocmonitor.periods import Calendar
from rocmonitor.stats.arrays import Flags, Integers
from rocmonitor.store import labels
from rocmonitor.store.id_index import Keys, Scorings

# A label can lose its scoring, then miss one at its own time, and then find the one before that time.
MOST_ROUNDS = 4


def ids_to_look_up(arrived: LateLabels) -> Keys:
    """The hashes of the ids whose periods only the id index can tell."""
    return np.asarray(arrived["id"][~_names_its_period(arrived), 0])


def routes(
    arrived: LateLabels, scorings: Scorings, calendar: Calendar, last_chunk_before_loss: int | None
) -> Iterator[tuple[str, int | None, LateLabels]]:
    """Yield each place and period that some of these labels go to, with those labels."""
    if last_chunk_before_loss is not None:  # replaced rows only seem to have come after the labels that waited
        waited = (arrived["match"] == Match.NEW) & (arrived["last_chunk"] <= last_chunk_before_loss)
        arrived["last_chunk"][waited] = EVERY_CHUNK
    counts, periods = _find_periods(arrived, scorings, calendar)
    # A label that is ambiguous stays so until all but one of its scorings are gone, whenever they came.
    arrived["last_chunk"][(counts == SEVERAL) & (arrived["match"] == Match.NEW)] = EVERY_CHUNK
    yield labels.UNMATCHED, None, arrived.compress(counts == NONE)
    yield labels.AMBIGUOUS, None, arrived.compress(counts == SEVERAL)
    routed = arrived.compress(counts == ONE)
    for period, positions in split_by(periods[counts == ONE]):
        yield labels.ROUTED, period, routed.take(positions)


def start_again(found: LateLabels) -> LateLabels:
    """Have labels with a time look for the scoring at that time once more."""
    found["match"][found["time"] != NO_TIME] = Match.NEW
    return found


def _names_its_period(labels: LateLabels) -> Flags:
    """Whether each label can be taken to a period without looking its id up."""
    is_new = np.isin(labels["match"], [Match.NEW, Match.OUTCOME])
    return np.asarray((is_new & (labels["time"] != NO_TIME)) | (labels["match"] == Match.JOINED))


def _find_periods(labels: LateLabels, scorings: tuple[Hashes, Integers, Integers], calendar: Calendar) -> Fits:
    """The period of each label's scoring, given the key, chunk and period of every scoring of the ids."""
    keys, chunks, periods = scorings
    fits = Fits(np.full(len(labels), ONE), np.zeros(len(labels), np.int64))
    match, ids, last_chunks = labels["match"], labels["id"][:, 0], labels["last_chunk"]
    times = np.where(match == Match.JOINED, labels["scored"], labels["time"])
    if (is_timed := times != NO_TIME).any():
        fits.targets[is_timed] = calendar.periods_of(times[is_timed])
    if (which := ~is_timed & (match == Match.NEW)).any():
        fits.put(which, Candidates(keys, chunks, periods).up_to(ids[which], last_chunks[which], else_all=True))
    if (which := match == Match.LOST_SCORING).any():
        fits.put(which, Candidates(keys, -chunks, periods).up_to(ids[which], -last_chunks[which] - 1))
    if (which := is_timed & ~_names_its_period(labels)).any():
        last_periods = fits.targets[which] - (match[which] == Match.SEEKS_EARLIER_PERIOD)
        fits.put(which, Candidates(keys, periods, periods).up_to(ids[which], last_periods))
        fits.counts[which & (fits.counts == SEVERAL)] = NONE  # its own scoring may still come
    return fits
