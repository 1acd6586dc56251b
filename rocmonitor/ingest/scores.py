"""A batch of scored rows: telling a retry from a new, grown or conflicting batch, and storing it."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta

import sqlalchemy as sa

from rocmonitor.config import ALL, MAX_SEGMENT_VALUES, MonitorConfig
from rocmonitor.errors import InputError, StoreError
from rocmonitor.ingest.batch_names import CHANCE_MATCH_ROWS, BatchName
from rocmonitor.ingest.draft import Draft, Earlier
from rocmonitor.ingest.hashes import fingerprint
from rocmonitor.ingest.receipts import Outcome, Receipt
from rocmonitor.inputs.rows import Rows
from rocmonitor.store import batches, monitors
from rocmonitor.store.database import Transactions
from rocmonitor.store.schema import Record


@dataclass
class ScoreBatch:
    """Read first, with no lock held; then landed in one short transaction."""

    store: Transactions
    monitor: str
    config: MonitorConfig
    name: BatchName
    now: datetime
    at: datetime | None = None
    replace: bool = False
    append: bool = False
    reference: bool = False

    def __post_init__(self) -> None:
        if self.replace and self.append:
            raise InputError("Give replace or append, not both.")
        if self.replace and self.name.text is None:
            raise InputError("replace needs to know which batch: name it with `batch`.")
        if self.at and (self.at.year < 1900 or self.at > self.now + timedelta(days=1)):
            fault = "before 1900" if self.at < self.now else "over a day ahead"
            raise InputError(f"`at` is {self.at.date()}, {fault}. Give the time when the rows were scored.")

    def read(self, chunks: Iterable[Rows], *, may_have_grown: bool) -> Draft:
        earlier = None
        if may_have_grown and self.name.text and not self.replace:
            with self.store.read() as connection:
                stored = batches.latest(connection, self.monitor, self.name.text, self.reference)
            if stored and self.at in (None, stored.given_time):
                earlier = Earlier(stored.row_count, stored.fingerprint, stored.last_time)
        draft = Draft(self.config, self.at or self.now, earlier)
        for rows in chunks:
            draft.add(rows)
        return draft

    def land(self, draft: Draft) -> Receipt:
        if not draft.outline.row_count:
            return Receipt(self.name.text or "the input", "empty")
        if draft.has_times:
            self.at = None
        name = self.name.or_content(draft.outline.fingerprint)
        with self.store.write() as connection:
            monitors.lock(connection, self.monitor, self.config)
            latest = batches.latest(connection, self.monitor, name, self.reference) if self.name.text else None
            if twin := self._twin(connection, draft, latest):
                return Receipt(twin.name, "unchanged", **draft.outline.counts, notes=draft.notes)
            outcome = self._outcome(draft, latest)
            if latest and outcome == "replaced":
                batches.remove(connection, latest)
            if not self.append:
                self._refuse_repeats(connection, draft)
            self._write(connection, draft, name, extending=latest if outcome == "extended" else None)
        return Receipt(name, outcome, **draft.outline.counts, notes=draft.notes)

    def _twin(self, connection: sa.Connection, draft: Draft, latest: Record | None) -> Record | None:
        """The stored batch that this one is a retry of."""
        outline = draft.outline
        if latest and self.replace:
            return latest if (latest.fingerprint, latest.given_time) == (outline.fingerprint, self.at) else None
        for twin in batches.with_fingerprint(connection, self.monitor, outline.fingerprint, self.reference):
            if self.name.is_retry_of(twin.name, outline.row_count) and self.at in (None, twin.given_time):
                return twin
            draft.repeats_on_purpose = True
        return None

    def _outcome(self, draft: Draft, latest: Record | None) -> Outcome:
        if draft.earlier and (latest is None or latest.fingerprint != draft.earlier.fingerprint):
            raise StoreError(f"{self.name.text} was changed by another process meanwhile. Try again.")
        if latest is None:
            return "added"
        if draft.extends_earlier:
            return "extended"
        if self.replace or draft.includes_earlier:
            return "replaced"
        is_later = (draft.has_times or self.at) and draft.outline.first_time > latest.last_time
        if self.append or is_later or draft.repeats_on_purpose:
            return "added"
        raise InputError(
            f"{self.name.text} is already stored, with other rows. Say replace (--replace) if these correct it, "
            "or append (--append) if they are further rows."
        )

    def _refuse_repeats(self, connection: sa.Connection, draft: Draft) -> None:
        calendar = self.config.calendar
        fingerprints = {} if draft.repeats_on_purpose or draft.extends_earlier else _period_fingerprints(draft)
        if stored := batches.repeating(connection, self.monitor, fingerprints, self.reference):
            raise InputError(
                f"The rows of {calendar.show(calendar.start(stored.period))} are the same as in {stored.name}, and "
                "would count twice. Leave that period out, add an id column so that repeats count once, "
                "or say append (--append) if they really are further rows."
            )
        if stored := batches.with_dropped_ids(connection, self.monitor, sorted(draft.tally.kept)):
            raise InputError(
                f"The kept rows of {calendar.show(calendar.start(stored.period))} were dropped, so repeats of them "
                "cannot be told. Leave that period out, or say append (--append) if these are further rows."
            )

    def _write(self, connection: sa.Connection, draft: Draft, name: str, extending: Record | None) -> None:
        outline, tally = draft.outline, draft.tally
        values = {**outline.counts, "fingerprint": outline.fingerprint, "last_time": outline.last_time}
        values["received_at"] = self.now
        if extending:
            batch = extending.id
            batches.update(connection, batch, values)
        else:
            identity = {"monitor": self.monitor, "name": name, "is_reference": self.reference, "given_time": self.at}
            batch = batches.add(connection, {**values, **identity, "first_time": outline.first_time})
        if tally.segments:
            _check_segments(batches.add_segments(connection, self.monitor, tally.segments))
        owner, fingerprints = {"monitor": self.monitor, "batch_id": batch}, _period_fingerprints(draft)
        part = {**owner, "is_reference": self.reference, "folded": False, "had_ids": False}
        parts = (
            {
                **part,
                **cell._asdict(),
                "fingerprint": fingerprints.get(cell.period) if cell.segment == ALL else None,
                "counters": counters.to_bytes(),
            }
            for cell, counters in tally.drain()
        )
        batches.add_parts(connection, parts)
        kept = (
            {**owner, "period": period, "row_count": of.row_count, "is_indexed": False, "packed": tally.spool.read(of)}
            for period, chunks in tally.kept.items()
            for of in chunks
        )
        batches.add_kept_rows(connection, kept)
        batches.mark_stale(connection, self.monitor, tally.kept)


def _period_fingerprints(draft: Draft) -> dict[int, int]:
    """For telling overlapping exports that have no ids."""
    outline = draft.outline
    return {
        period: fingerprint(outline.hash_in[period])
        for period, count in outline.rows_in.items()
        if draft.has_times and count >= CHANCE_MATCH_ROWS and period not in draft.tally.kept
    }


def _check_segments(segments: Iterable[str]) -> None:
    column, count = Counter(segment.partition("=")[0] for segment in segments).most_common(1)[0]
    if count > MAX_SEGMENT_VALUES:
        raise InputError(
            f'With this batch the segment column "{column}" would have {count:,} values, and the limit is '
            f"{MAX_SEGMENT_VALUES:,}. It looks like an id: take it out of `segments`."
        )
