"""The files that the pattern of a folder source matches."""

import glob
from pathlib import Path, PurePosixPath

from rocmonitor.errors import InputError
from rocmonitor.inputs.chunks import UnreadableError
from rocmonitor.inputs.locations import S3, ListedFile, failure, files_in, is_folder, local_path, s3_bucket, s3_key


def list_files(pattern: str, start: Path = Path(), *, was_there: bool = False) -> list[ListedFile]:
    """List the data files that match a glob pattern, oldest first. A relative pattern begins at `start`.

    A folder's own path matches all its files. In S3 a folder goes with its last file, so one that `was_there` is empty.

    Raises:
        InputError: The folder at the start of the pattern does not exist or cannot be listed.
    """
    folder, rest = split_pattern(pattern, start)
    try:
        if not glob.has_magic(rest) and is_folder(f"{folder}/{rest}"):
            return files_in(f"{folder}/{rest}")
        if is_folder(folder):
            return files_in(folder, rest)
        if was_there and folder.startswith(S3) and is_folder(S3 + s3_bucket(folder)):
            return []
    except UnreadableError as error:
        raise error.located(pattern) from None
    except OSError as error:
        raise InputError(f"{folder} cannot be listed: {failure(error)}") from None
    raise InputError(f'There is no folder {folder} for the pattern "{pattern}". Create it, or mend `files`.')


def split_pattern(pattern: str, start: Path) -> tuple[str, str]:
    """Give the folder before a pattern's first wildcard, and the pattern from there on."""
    is_s3 = pattern.startswith(S3)
    whole = PurePosixPath(s3_key(pattern)) if is_s3 else local_path(pattern)
    fixed = next(parent for parent in (*whole.parents, whole.parent) if not glob.has_magic(str(parent)))
    if is_s3 and len(whole.parts) == 1:  # a whole bucket
        return f"{S3}{whole}", "**"
    return f"{S3}{fixed}" if is_s3 else str(start / fixed), whole.relative_to(fixed).as_posix()
