"""What a batch is called, and when two are the same."""

import os
from dataclasses import dataclass

import numpy as np

from rocmonitor.config import MAX_BATCH_NAME
from rocmonitor.errors import InputError
from rocmonitor.inputs.locations import S3, WholeLines, canonical_name
from rocmonitor.inputs.rows import Rows
from rocmonitor.periods import Calendar
from rocmonitor.stats.arrays import Integers

CHANCE_MATCH_ROWS = 20  # fewer plain rows can be alike by chance: at even odds for each, so many are one in a million
SECOND = 1_000_000


@dataclass(frozen=True)
class BatchName:
    """The name of a new batch. Its `text` is None where only its content can name it, as with a frame."""

    text: str | None
    is_chosen: bool  # by the caller, rather than taken from a path

    @classmethod
    def of(cls, data: object, batch: str | None) -> "BatchName":
        """Take the name `batch`, or else the path of the `data`. Raises `InputError` for a name that is unusable."""
        if batch is not None:
            return cls(_checked(str(batch)), is_chosen=True)
        if not isinstance(data, str | os.PathLike | WholeLines):
            return cls(None, is_chosen=False)
        path = os.fspath(data.path if isinstance(data, WholeLines) else data)
        local = os.path.expanduser(path)  # noqa: PTH111 (unlike those of Path, these functions never raise)
        has_name = path.startswith(S3) or os.path.isfile(local) or os.path.isdir(local)  # noqa: PTH112, PTH113
        return cls(_checked(canonical_name(path)) if has_name else None, is_chosen=False)  # a pipe has none

    def or_content(self, fingerprint: int) -> str:
        """The name to store, which is made from the rows' `fingerprint` if there is no other."""
        return self.text or f"rows-{fingerprint % 2**64:016x}"

    def is_retry_of(self, stored_name: str, rarity: int) -> bool:
        """Whether the same rows, stored under `stored_name`, are this very batch. `rarity` is the sum of theirs."""
        return self.text == stored_name or (not self.is_chosen and rarity >= CHANCE_MATCH_ROWS)


def rarity_of(rows: Rows) -> Integers:
    """For each row, how many plain rows are as unlikely to come twice by chance. The finer its time, the more."""
    if rows.times is None:
        return np.ones(len(rows), np.int64)
    past_quarter = (rows.times % (15 * 60 * SECOND)).astype(np.int32)  # any zone's dates and hours start on a quarter
    has_minutes, has_seconds = past_quarter != 0, past_quarter % (60 * SECOND) != 0
    has_long_score = rows.scores != rows.scores.round(3)  # points and fallback scores recur within a second
    is_unique = (past_quarter % SECOND != 0) | (has_seconds & has_long_score & ~np.isnan(rows.scores))
    return np.select([is_unique, has_seconds, has_minutes], [CHANCE_MATCH_ROWS, 10, 5], default=1)


def period_batch_name(origin: str, period: int, calendar: Calendar) -> str:
    """The name of the batch that holds one period of a SQL source or of the recorder."""
    return f"{origin} {calendar.start(period).astimezone(calendar.zone):%Y-%m-%dT%H:%M%z}"


def _checked(name: str) -> str:
    if not name.strip() or len(name) > MAX_BATCH_NAME or "\0" in name:
        raise InputError(f"A batch's name is 1 to {MAX_BATCH_NAME} characters of text. Give another with `batch`.")
    return name
