"""Where files are: on this machine or in S3. Naming, listing and opening them."""

import glob
import os
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path, PurePosixPath
from stat import S_ISREG
from typing import IO, Any, NamedTuple
from urllib.parse import unquote

import pyarrow.fs

from rocmonitor.errors import InputError

S3 = "s3://"
UNFINISHED_SUFFIXES = (".tmp", ".part", ".partial", ".filepart", ".crdownload", ".crc")
HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


class ListedFile(NamedTuple):
    """A file's path or URI, its size in bytes, and when it last changed, in seconds since 1970."""

    path: str
    size: int
    modified: float


class WholeLines(NamedTuple):
    """An input: the first `size` bytes of a text file that is still growing, less any unfinished last line."""

    path: str
    size: int


def canonical_name(location: str | os.PathLike[str]) -> str:
    """The one name of a file, folder or URI, however it was spelled. A batch is named by it."""
    if (text := os.fspath(location)).startswith(S3):
        return S3 + s3_key(text)
    return os.fsencode(os.path.normpath(Path(os.path.expanduser(text)).absolute())).decode(errors="replace")  # noqa: PTH111


def files_in(folder: str, pattern: str = "**") -> list[ListedFile]:
    """The data files under a folder whose paths from there match the pattern, oldest first."""
    found = _s3_files(folder, pattern) if folder.startswith(S3) else _local_files(folder, pattern)
    files = [file for parts, file in found if not any(map(_is_hidden, parts))]
    finished = [file for file in files if not file.path.lower().endswith(UNFINISHED_SUFFIXES)]
    return sorted(finished, key=lambda file: (file.modified, file.path))


def is_folder(location: str) -> bool:
    """Whether a path or URI names a folder. Raises `OSError` if S3 does not answer."""
    if location.startswith(S3):
        key = s3_key(location)
        return bool(_s3(key).get_file_info(key).type == pyarrow.fs.FileType.Directory)
    return Path(location).expanduser().is_dir()


def open_file(location: str) -> IO[bytes]:
    """Open a path or URI to read its bytes. Raises `OSError`."""
    if location.startswith(S3):
        key = s3_key(location)
        return _s3(key).open_input_file(key)  # type: ignore[no-any-return]
    return Path(location).expanduser().open("rb")


def partition_values(location: str) -> dict[str, str]:
    """The columns that Hive-style folders, such as `date=2026-03-01/`, give to every row of a file."""
    folders = (name.partition("=") for name in Path(canonical_name(location)).parent.parts)
    return {unquote(key): "" if value == HIVE_NULL else unquote(value) for key, equals, value in folders if equals}


def _is_hidden(name: str) -> bool:
    """Spark's `_temporary` and `_SUCCESS` and Excel's locks are hidden too, but not a partition like `_day=1`."""
    return name.startswith((".", "~$")) or (name.startswith("_") and "=" not in name)


def _local_files(folder: str, pattern: str) -> Iterator[tuple[tuple[str, ...], ListedFile]]:
    root = Path(folder).expanduser()
    for name in glob.iglob(pattern, root_dir=root, recursive=True):  # noqa: PTH207
        with suppress(OSError):  # it was removed meanwhile
            if S_ISREG((status := (root / name).stat()).st_mode):
                yield Path(name).parts, ListedFile(str(root / name), status.st_size, status.st_mtime)


def _s3_files(folder: str, pattern: str) -> Iterator[tuple[tuple[str, ...], ListedFile]]:
    root = s3_key(folder)
    for info in _s3(root).get_file_info(pyarrow.fs.FileSelector(root, recursive="/" in pattern or "**" in pattern)):
        parts = PurePosixPath(info.path).relative_to(root).parts
        if info.is_file and _matches(parts, pattern.split("/")):
            yield parts, ListedFile(S3 + info.path, info.size, info.mtime.timestamp())


def _matches(parts: tuple[str, ...], patterns: list[str]) -> bool:
    if not parts or not patterns:
        return not parts and not patterns
    if patterns[0] == "**":
        return len(patterns) == 1 or _matches(parts, patterns[1:]) or _matches(parts[1:], patterns)
    return fnmatchcase(parts[0], patterns[0]) and _matches(parts[1:], patterns[1:])


def s3_key(uri: str) -> str:
    """The bucket and the key of an S3 URI, as Arrow names a file."""
    key = uri.removeprefix(S3).strip("/")
    if not key or {":", "@"} & set(key.partition("/")[0]):  # the URI is not repeated, as it may hold a secret
        raise InputError("Write an S3 path as s3://bucket/key. Keys go in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.")
    return key


def _s3(key: str) -> Any:
    settings = sorted((name, value) for name, value in os.environ.items() if name.startswith("AWS_"))
    return _s3_client(key.partition("/")[0], tuple(settings))


@lru_cache(maxsize=16)
def _s3_client(bucket: str, environment: tuple[tuple[str, str], ...]) -> Any:
    """Arrow finds the credentials as AWS's own tools do."""
    settings = dict(environment)
    endpoint = settings.get("AWS_ENDPOINT_URL_S3") or settings.get("AWS_ENDPOINT_URL")
    region = settings.get("AWS_REGION") or settings.get("AWS_DEFAULT_REGION")
    if not endpoint:
        region = pyarrow.fs.resolve_s3_region(bucket)
    return pyarrow.fs.S3FileSystem(endpoint_override=endpoint, region=region, connect_timeout=10, request_timeout=60)
