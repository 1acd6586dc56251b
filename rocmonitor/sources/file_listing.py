"""The files that match a pattern, and whether their writers have finished."""

import glob
import time
from dataclasses import dataclass
from pathlib import Path

from rocmonitor.errors import InputError

QUIET_SECONDS = 2  # a file that changed more lately than this is being written
PATIENT_SECONDS = 60  # for so long, a file that looks cut short is given the benefit of the doubt
TEXT_SUFFIXES = {".csv", ".tsv", ".txt", ".jsonl", ".ndjson", ".json"}
PASSING_SUFFIXES = {".tmp", ".part", ".partial", ".filepart", ".crdownload", ".crc"}


@dataclass(frozen=True)
class FoundFile:
    path: Path
    size: int
    modified: float

    @classmethod
    def at(cls, path: Path) -> "FoundFile | None":
        try:
            stat = path.stat()
        except OSError:
            return None
        return cls(path, stat.st_size, stat.st_mtime) if path.is_file() else None

    @property
    def signature(self) -> str:
        return f"{self.size}:{self.modified}"

    @property
    def age(self) -> float:
        return abs(time.time() - self.modified)  # a file server's clock may be ahead of ours

    def has_changed(self) -> bool:
        return FoundFile.at(self.path) != self

    def is_being_written(self) -> bool:
        time.sleep(max(0, QUIET_SECONDS - self.age))
        return self.has_changed() or (self.age < PATIENT_SECONDS and self._is_text and not self._ends_its_last_line())

    def may_be_cut_short(self) -> bool:
        """Other formats do not show whether they are whole, except by failing to open."""
        return self.has_changed() or (self.age < PATIENT_SECONDS and not self._is_text)

    @property
    def _is_text(self) -> bool:
        return self.path.suffix.lower() in TEXT_SUFFIXES

    def _ends_its_last_line(self) -> bool:
        try:
            with self.path.open("rb") as file:
                file.seek(max(0, self.size - 2))
                return file.read().rstrip(b"\0").endswith((b"\n", b"\r"))
        except OSError:
            return True  # reading it will name the cause


def matching(pattern: str, folder: Path) -> list[FoundFile]:
    """Oldest first. Hidden files, Spark's markers and Excel's locks are passed over."""
    wanted = Path(pattern).expanduser()
    home = folder / next(part for part in (wanted.parent, *wanted.parents) if not glob.has_magic(str(part)))
    if not home.is_dir():
        raise InputError(f'There is no folder {home} for the pattern "{pattern}". Create it, or mend `files`.')
    paths = (folder / name for name in glob.iglob(str(wanted), root_dir=folder, recursive=True))  # noqa: PTH207
    found = (
        FoundFile.at(path)
        for path in paths
        if not path.name.startswith(("~$", "_SUCCESS")) and path.suffix.lower() not in PASSING_SUFFIXES
    )
    return sorted(filter(None, found), key=lambda file: (file.modified, file.path))
