"""Writing a file for the user: a config, a plot or a report."""

import os
import shutil
import uuid
from contextlib import suppress
from pathlib import Path

from rocmonitor.errors import InputError


def write_file(path: Path, content: bytes, *, is_private: bool = False) -> None:
    """Replace the file whole or not at all. It keeps its permissions. A new one that `is_private` is its owner's alone.

    Raises:
        InputError: It cannot be written, and is as it was.
    """
    target = path.expanduser()
    try:
        if target.exists() and not target.is_file():  # a pipe or a terminal must stay one
            target.write_bytes(content)
        else:
            _replace(Path(os.path.realpath(target)), content, 0o600 if is_private else 0o666)
    except OSError as error:
        raise InputError(
            f"{path} cannot be written: {error.strerror}. Name a file in a folder that has space, and that you may "
            "write to."
        ) from None


def _replace(target: Path, content: bytes, mode: int) -> None:
    draft = target.with_name(f".rocmonitor-{uuid.uuid4().hex}")
    try:
        draft.touch(0o600 if target.exists() else mode, exist_ok=False)
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            target.open("ab").close()  # a rename would not notice that the file is read-only
            _copy_access(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _copy_access(source: Path, draft: Path) -> None:
    """A service must still be able to read its config after root has changed it."""
    if hasattr(os, "chown"):
        with suppress(PermissionError):
            os.chown(draft, -1, source.stat().st_gid)
            os.chown(draft, source.stat().st_uid, -1)  # only root may give a file away
    shutil.copymode(source, draft)
