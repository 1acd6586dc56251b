"""What a batch is called, and when two are the same."""

import os
from dataclasses import dataclass

from rocmonitor.errors import InputError
from rocmonitor.inputs.locations import S3, WholeLines, canonical_name
from rocmonitor.periods import Calendar
from rocmonitor.store.schema import MAX_BATCH_NAME

CHANCE_MATCH_ROWS = 20  # fewer rows than this can be alike by chance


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

    def is_retry_of(self, stored_name: str, row_count: int) -> bool:
        """Whether the same rows, stored under `stored_name`, are this very batch."""
        return self.text == stored_name or (not self.is_chosen and row_count >= CHANCE_MATCH_ROWS)


def period_batch_name(origin: str, period: int, calendar: Calendar) -> str:
    """The name of the batch that holds one period of a SQL source or of the recorder."""
    return f"{origin} {calendar.start(period).astimezone(calendar.zone):%Y-%m-%dT%H:%M%z}"


def _checked(name: str) -> str:
    if not name.strip() or len(name) > MAX_BATCH_NAME or "\0" in name:
        raise InputError(f"A batch's name is 1 to {MAX_BATCH_NAME} characters of text. Give another with `batch`.")
    return name
