"""A batch of scored rows: telling a retry from a new, grown or conflicting batch, and storing it."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import sqlalchemy as sa

from rocmonitor.config import ALL, MAX_SEGMENT_VALUES, MonitorConfig
from rocmonitor.errors import InputError, StoreError
from rocmonitor.ingest import spark
from rocmonitor.ingest.batch_names import CHANCE_MATCH_ROWS, BatchName, period_batch_name
from rocmonitor.ingest.destination import Destination
from rocmonitor.ingest.draft import Draft, Earlier
from rocmonitor.ingest.hashes import fingerprint
from rocmonitor.ingest.label_revisions import dating_revisions
from rocmonitor.ingest.packed_rows import unpack_rows
from rocmonitor.ingest.receipts import Outcome, Receipt, near_twins
from rocmonitor.ingest.row_sets import in_large_chunks
from rocmonitor.ingest.spool import Spool
from rocmonitor.ingest.stored_rows import read_kept_rows
from rocmonitor.ingest.tally import check_scales
from rocmonitor.inputs.columns import MOST_NOTES
from rocmonitor.inputs.reader import is_path, read_scores
from rocmonitor.inputs.rows import Rows
from rocmonitor.periods import Moment
from rocmonitor.stats.counters import Scale
from rocmonitor.stats.features import Features
from rocmonitor.store import batches, deliveries, features, flushes, kept, label_batches, pending, segments
from rocmonitor.store.batch_removal import remove_batch
from rocmonitor.store.schema import Record

STORED_WITHOUT_DETAILS = (
    "If the dates of its labels, its versions or thresholds, or the rows that labels.never names are new, say replace "
    "(--replace) to store them."
)


class Options(NamedTuple):
    """What the caller says of a batch. `Monitor.ingest` describes each."""

    replace: bool = False
    append: bool = False
    reference: bool = False
    at: Moment | None = None
    stored_in: int | None = None  # the one period that holds all the rows of a validation set


class PrunedError(InputError):
    """The batch touches rows that were pruned."""


def add_scores(
    destination: Destination, data: Any, name: str | None, options: Options, progress: Callable[[float], None] | None
) -> Receipt:
    """Store a batch of scored rows, as `Monitor.ingest` describes."""
    batch = ScoreBatch(destination, BatchName.of(data, name), options)
    config, now = destination.config, destination.now
    # A validation set often numbers its rows as production does, so its ids must not attract labels.
    with_ids = not options.reference
    if spark.is_frame(data):
        batch.draft = spark.draft_of(data, config, now, batch.at, with_ids)
    else:
        batch.read(read_scores(data, config, now, with_ids=with_ids, progress=progress), is_file=is_path(data))
    counts = batch.draft.outline.counts
    if options.stored_in is not None and not (counts["positives"] and counts["negatives"]):
        raise InputError("A validation set needs both positives and negatives. Check its label column.")
    return batch.commit()


def remove_to_replace(connection: sa.Connection, batch: Record) -> None:
    """Remove a stored batch. Raises `PrunedError` if its successor could not get its late labels."""
    if batches.was_pruned(connection, batch) and label_batches.latest(connection, batch.monitor):
        raise PrunedError(
            f"The rows of {batch.name} were pruned, so replacing it would lose the late labels that they have. "
            "To start it again, retract it, ingest the new rows, and add their labels once more."
        )
    remove_batch(connection, batch)


class ScoreBatch:
    """A batch of scored rows. It is read with no lock held, and then committed in one short transaction."""

    draft: Draft

    def __init__(self, destination: Destination, name: BatchName, options: Options) -> None:
        if options.replace and options.append:
            raise InputError("Give replace or append, not both.")
        if options.replace and name.text is None:
            raise InputError("replace needs to know which batch: name it with `batch`.")
        self.name, self.options = name, options
        self._destination, self._monitor, self._is_file = destination, destination.monitor, False
        self.at = None if options.at is None else destination.config.calendar.moment(options.at)
        if self.at and (self.at.year < 1900 or self.at > destination.now + timedelta(days=1)):
            fault = "before 1900" if self.at < destination.now else "over a day ahead"
            raise InputError(f"`at` is {self.at.date()}, {fault}. Give the time when the rows were scored.")

    def read(self, chunks: Iterable[Rows], *, is_file: bool = False, spool: Spool | None = None) -> None:
        """Count the rows into the `draft`. A file is compared with its stored version as it is read."""
        earlier, self._chunks, self._is_file = None, chunks, is_file
        if is_file and self.name.text and not self.options.replace:  # it may have grown
            with self._destination.database.read() as connection:
                stored = batches.latest(connection, self._monitor, self.name.text, self.options.reference)
            if stored and self.at in (None, stored.given_time):
                earlier = Earlier(stored.row_count, stored.fingerprint, stored.last_time)
        self.draft = Draft(self._destination.config, self.at or self._destination.now, earlier, spool)
        for rows in in_large_chunks(chunks):
            self.draft.add(rows)
        if repeats := self.draft.tally.count_repeats():
            self.draft.notes += (f"{repeats:,} of them repeat the id, time and score of another, and count once.",)

    def read_again(self, at: datetime) -> None:
        """Count a file's rows, which have no times, at another time."""
        self.at = at
        self.read(self._chunks)

    def commit(self) -> Receipt:
        """Store the rows, unless the batch is empty or a retry. Raises `InputError` if it conflicts with another."""
        if not self.draft.outline.row_count:
            return Receipt(self.name.text or "the input", "empty")
        with self._destination.write() as connection:
            receipt = self.commit_in(connection)
            if receipt.outcome == "replaced" and self.options.replace:
                self._destination.log(connection, "replace", str(receipt))
            return receipt

    def commit_in(self, connection: sa.Connection, *, is_piece: bool = False) -> Receipt:
        """Commit in a transaction that holds the monitor's lock. A piece's caller dates the labels that change."""
        draft = self.draft
        if draft.has_times:
            self.at = None
        name = self.name.or_content(draft.outline.fingerprint)
        latest = batches.latest(connection, self._monitor, name, self.options.reference) if self.name.text else None
        if duplicate := self._duplicate(connection, latest):
            is_corrected = self.options.replace and self._correct_features(connection, duplicate)
            kind: Outcome = "replaced" if is_corrected else "unchanged"
            if draft.outline.details_hash and not self._has_details_of(duplicate):
                draft.notes += (STORED_WITHOUT_DETAILS,)
            return Receipt(duplicate.name, kind, **draft.outline.counts, notes=draft.notes)
        outcome = self._outcome(latest)
        replaced = latest if outcome == "replaced" else None
        revised = () if is_piece or self.options.reference else self._periods_it_may_revise(connection, replaced)
        with dating_revisions(connection, self._destination, revised):
            if replaced:
                remove_to_replace(connection, replaced)
            if not self.options.append:
                self._refuse_repeats(connection)
            self._write(connection, name, extending=latest if outcome == "extended" else None)
        return Receipt(name, outcome, **draft.outline.counts, notes=draft.notes)

    def _periods_it_may_revise(self, connection: sa.Connection, replaced: Record | None) -> Collection[int]:
        """Those of the batch that it replaces, and those in which its ids may repeat rows with another label."""
        counts = self.draft.outline.counts
        with_ids = self.draft.tally.kept if counts["positives"] or counts["negatives"] else ()
        return {*with_ids, *(batches.periods_of(connection, replaced.id) if replaced else ())}

    def _duplicate(self, connection: sa.Connection, latest: Record | None) -> Record | None:
        """The stored batch that this one is a retry of."""
        outline = self.draft.outline
        if latest and self.options.replace:
            is_same = latest.fingerprint == outline.fingerprint and latest.given_time == self.at
            return latest if is_same and self._has_details_of(latest) else None
        for stored in batches.with_fingerprint(connection, self._monitor, outline.fingerprint, self.options.reference):
            if self.name.is_retry_of(stored.name, outline.rarity_in.total()) and self.at in (None, stored.given_time):
                return stored
            self.draft.repeats_on_purpose = True
        if flushes.NAME.fullmatch(self.name.text or ""):  # the recorder's, which may have been merged with others
            name = period_batch_name("recorded", min(outline.rows_in), self._destination.config.calendar)
            merged = batches.latest(connection, self._monitor, name, reference=False)
            return merged if merged and flushes.is_among(self.name.text or "", merged) else None
        return None

    def _has_details_of(self, stored: Record) -> bool:
        """Details are no part of a fingerprint, so that a setting which reads them makes no stored batch look new."""
        return fingerprint(self.draft.outline.details_hash) == (stored.details_fingerprint or 0)

    def _correct_features(self, connection: sa.Connection, stored: Record) -> bool:
        """Features are no part of a fingerprint, so that setting them makes no stored batch look new."""
        new = self._features()
        if not (self.draft.has_times or self.options.stored_in is not None):  # the rows stay where they were counted
            new = {self._destination.config.calendar.period_of(stored.first_time): each for each in new.values()}
        old = features.of_batch(connection, stored.id) if new else {}
        if old.keys() == new.keys() and all(old[period].has_counts_of(new[period]) for period in new):
            return False
        features.remove(connection, stored.id)
        features.add(connection, self._monitor, stored.id, self.options.reference, new)
        return True

    def _features(self) -> dict[int, Features]:
        found, stored_in = self.draft.tally.features, self.options.stored_in
        return {stored_in: Features.merge(found.values())} if found and stored_in is not None else found

    def _outcome(self, latest: Record | None) -> Outcome:
        draft = self.draft
        if draft.earlier and (latest is None or latest.fingerprint != draft.earlier.fingerprint):
            raise StoreError(f"{self.name.text} was changed by another process meanwhile. Try again.")
        if latest is None:
            return "added"
        if draft.extends_earlier:
            return "extended"
        if self.options.replace or draft.includes_earlier:
            return "replaced"
        is_later = (draft.has_times or self.at) and draft.outline.first_time > latest.last_time
        if self.options.append or is_later or draft.repeats_on_purpose:
            return "added"
        raise InputError(
            f"{self.name.text} is already stored, with other rows. Say replace (--replace) if these correct it, "
            "or append (--append) if they are further rows."
        )

    def _refuse_repeats(self, connection: sa.Connection) -> None:
        draft, calendar = self.draft, self._destination.config.calendar
        if not (draft.repeats_on_purpose or draft.extends_earlier) and (repeat := self._repeated_period(connection)):
            period, holder = repeat
            raise InputError(
                f"The rows of {calendar.show_period(period)} are the same as in {holder}, and would count "
                "twice. Leave that period out, replace or retract what is stored, add an id column so that repeats "
                "count once, or say append (--append) if they really are further rows."
            )
        if stored := batches.with_dropped_ids(connection, self._monitor, sorted(draft.tally.kept)):
            raise PrunedError(
                f"The kept rows of {calendar.show_period(stored.period)} were dropped, so repeats of them "
                "cannot be told. Leave that period out, or say append (--append) if these are further rows."
            )

    def _repeated_period(self, connection: sa.Connection) -> tuple[int, str] | None:
        """A period whose rows without ids are stored already, whatever their labels, and what holds them."""
        outline, periods, is_reference = self.draft.outline, self._comparable_periods(), self.options.reference
        for column, hashes in (("fingerprint", outline.hash_in), ("scores_fingerprint", outline.scoring_hash_in)):
            fingerprints = {period: fingerprint(hashes[period]) for period in periods}
            if stored := batches.repeating(connection, self._monitor, column, fingerprints, is_reference):
                return stored.period, stored.name
        if self._is_file and not is_reference:  # it may be several stored files made into one
            for period, hashes_total in batches.scoring_hashes(connection, self._monitor, sorted(periods)).items():
                if fingerprint(hashes_total) == fingerprint(outline.scoring_hash_in[period]):
                    return period, "several stored batches together"
        return None

    def _comparable_periods(self) -> set[int]:
        """The periods whose rows have no ids, and could not be like others by chance."""
        draft = self.draft
        if not draft.has_times:
            return set()
        rare = {period for period, rarity in draft.outline.rarity_in.items() if rarity >= CHANCE_MATCH_ROWS}
        return rare - draft.tally.kept.keys()

    def _write(self, connection: sa.Connection, name: str, extending: Record | None) -> None:
        outline, tally = self.draft.outline, self.draft.tally
        earlier_details = (extending.details_fingerprint or 0) if extending else 0
        values: dict[str, Any] = {
            **outline.counts,
            "fingerprint": outline.fingerprint,
            "scores_fingerprint": outline.scores_fingerprint,
            "details_fingerprint": fingerprint(earlier_details + outline.details_hash),
        }
        values |= {"last_time": outline.last_time, "received_at": self._destination.now}
        if extending:
            batch = extending.id
            batches.update(connection, batch, values)
        else:
            identity = {"monitor": self._monitor, "name": name, "is_reference": self.options.reference}
            values["counted_with"] = ",".join(self._destination.config.keys_for_later_batches)
            batch = batches.add(
                connection, {**values, **identity, "first_time": outline.first_time, "given_time": self.at}
            )
        if tally.segments:
            self._add_segments(connection)
        owner = {"monitor": self._monitor, "batch_id": batch}
        batches.add_parts(connection, ({**owner, **part} for part in self._parts()))
        features.add(connection, self._monitor, batch, self.options.reference, self._features())
        chunks = (
            {"period": period, "row_count": chunk.row_count, "is_indexed": False, "packed": tally.spool.read(chunk)}
            for period, spooled in tally.kept.items()
            for chunk in spooled
        )
        batches.add_kept_rows(connection, ({**owner, **chunk} for chunk in chunks))
        batches.mark_stale(connection, self._monitor, tally.kept)
        if not self.options.reference:
            self._note_delivery(connection)

    def _note_delivery(self, connection: sa.Connection) -> None:
        outline, config, now = self.draft.outline, self._destination.config, self._destination.now
        deliveries.note_rows(connection, self._monitor, sorted(outline.rows_in), now)
        if outline.counts["positives"] or outline.counts["negatives"]:
            deliveries.note_labels(connection, self._monitor, deliveries.LABELS, now, config)

    def _parts(self) -> Iterable[dict[str, Any]]:
        draft, comparable = self.draft, self._comparable_periods()
        for (period, segment), counters in draft.tally.drain():
            stored_in = period if self.options.stored_in is None else self.options.stored_in
            part = {"period": stored_in, "segment": segment, "counters": counters.to_bytes()}
            part |= {"fingerprint": None, "scores_fingerprint": None}
            if segment == ALL and period in comparable:
                part["fingerprint"] = fingerprint(draft.outline.hash_in[period])
            if segment == ALL and draft.has_times:
                part["scores_fingerprint"] = fingerprint(draft.scoring_hash_added_to(period))
            yield {**part, "is_reference": self.options.reference, "folded": False, "had_ids": False}

    def _add_segments(self, connection: sa.Connection) -> None:
        new, config = self.draft.tally.segments, self._destination.config
        known = segments.add(connection, self._monitor, new)
        self.draft.notes += tuple(near_twins(new - known, known))[:MOST_NOTES]
        self._check_versions(connection, new - known)
        column, count = _most_values(known | new, config)
        if count > MAX_SEGMENT_VALUES:  # some of them may belong to batches that were retracted
            in_kept_rows = {name for name in known if config.version_of(name) is not None}
            for rows in (unpack_rows(chunk.packed) for chunk in kept.read(connection, monitor=self._monitor)):
                in_kept_rows |= {f"{name}={value}" for name, of in rows.segments.items() for value in of.values}
            segments.keep_only(connection, self._monitor, in_kept_rows | new)
            column, count = _most_values(segments.names(connection, self._monitor), config)
        if count > MAX_SEGMENT_VALUES:
            raise InputError(
                f'With this batch the segment column "{column}" would have {count:,} values, and the limit is '
                f"{MAX_SEGMENT_VALUES:,}. It looks like an id: take it out of `segments`."
            )

    def _check_versions(self, connection: sa.Connection, new_segments: Collection[str]) -> None:
        """Hold each period that gains a version to the limit, with the versions that other batches brought."""
        config = self._destination.config
        for period, own in self.draft.tally.scales.items():
            if any(config.segment_of(scale.version) in new_segments for scale in own):
                parts = pending.parts_of(connection, self._monitor, self.options.reference, [period], only_new=False)
                stored = {config.version_of(part.segment) or "" for part in parts}
                for rows in read_kept_rows(connection, self._monitor, period).values():
                    stored.update(rows.versions.values if rows.versions else ())
                check_scales(own | set(map(Scale, stored)), period, config)


def _most_values(names: Iterable[str], config: MonitorConfig) -> tuple[str, int]:
    """Versions come and go, so their limit is for one period."""
    counts = Counter(name.partition("=")[0] for name in names if config.version_of(name) is None)
    return max(counts.items(), key=lambda column: column[1], default=("", 0))
