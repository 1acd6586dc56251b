"""What a batch is called, and when two are the same."""

import os
from dataclasses import dataclass
from pathlib import Path

from rocmonitor.errors import InputError
from rocmonitor.store.schema import MAX_BATCH_NAME

CHANCE_MATCH_ROWS = 20  # fewer rows than this can be alike by chance


@dataclass(frozen=True)
class BatchName:
    text: str | None
    is_chosen: bool  # by the caller, rather than taken from a path

    @classmethod
    def of(cls, data: object, batch: str | None) -> "BatchName":
        if batch is not None:
            return cls(_checked(str(batch)), is_chosen=True)
        is_file = isinstance(data, str | os.PathLike) and os.path.isfile(data)  # noqa: PTH113 (never raises)
        return cls(_checked(path_name(data)) if is_file else None, is_chosen=False)  # type: ignore[arg-type]

    def or_content(self, fingerprint: int) -> str:
        return self.text or f"rows-{fingerprint % 2**64:016x}"

    def is_retry_of(self, stored_name: str, row_count: int) -> bool:
        """Whether the same rows, stored under `stored_name`, are this very batch."""
        return self.text == stored_name or (not self.is_chosen and row_count >= CHANCE_MATCH_ROWS)


def path_name(path: str | os.PathLike[str]) -> str:
    return os.fsencode(os.path.normpath(Path(path).absolute())).decode(errors="replace")


def _checked(name: str) -> str:
    if not name.strip() or len(name) > MAX_BATCH_NAME or "\0" in name:
        raise InputError(f"A batch's name is 1 to {MAX_BATCH_NAME} characters of text. Give another with `batch`.")
    return name
