"""The files that the pattern of a folder source matches."""

import glob
from pathlib import Path, PurePosixPath

from rocmonitor.errors import InputError
from rocmonitor.inputs.locations import S3, ListedFile, files_in, is_folder, s3_key


def list_files(pattern: str, start: Path = Path()) -> list[ListedFile]:
    """List the data files that match a glob pattern, oldest first. A relative pattern begins at `start`.

    Raises:
        InputError: The folder at the start of the pattern does not exist or cannot be listed.
    """
    folder, rest = split_pattern(pattern, start)
    try:
        if is_folder(folder):
            return files_in(folder, rest)
    except OSError as error:
        raise InputError(f"{folder} cannot be listed: {error.strerror or error}.") from None
    raise InputError(f'There is no folder {folder} for the pattern "{pattern}". Create it, or mend `files`.')


def split_pattern(pattern: str, start: Path) -> tuple[str, str]:
    """Give the folder before a pattern's first wildcard, and the pattern from there on."""
    is_s3 = pattern.startswith(S3)
    whole = PurePosixPath(s3_key(pattern)) if is_s3 else Path(pattern).expanduser()
    fixed = next(parent for parent in (*whole.parents, whole.parent) if not glob.has_magic(str(parent)))
    return f"{S3}{fixed}" if is_s3 else str(start / fixed), whole.relative_to(fixed).as_posix()
