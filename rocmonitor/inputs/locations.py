"""Where files are: on this machine or in S3. Naming, listing and opening them."""

import glob
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path, PurePosixPath
from stat import S_ISREG
from typing import IO, Any, NamedTuple
from urllib.parse import unquote

import pyarrow.fs

from rocmonitor.errors import InputError
from rocmonitor.inputs.chunks import ChangedError, UnreadableError

S3 = "s3://"
UNFINISHED_SUFFIXES = (".tmp", ".part", ".partial", ".filepart", ".crdownload", ".crc")
HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
COMPARED_BYTES = 1 << 16  # at each end of a file, to tell whether it has only grown

# Tables whose folders also hold removed or uncommitted rows, by the folder that has their log.
DELTA, ICEBERG = "Delta", "Iceberg"
TABLE_LOGS = {"_delta_log": DELTA, ".hoodie": "Hudi", "_spark_metadata": "Spark streaming", "metadata": ICEBERG}
ICEBERG_METADATA = re.compile(r"\.metadata\.json(\.gz)?$")


class ListedFile(NamedTuple):
    """A file's path or URI, its size in bytes, and when it last changed, in seconds since 1970."""

    path: str
    size: int
    modified: float


class WholeLines(NamedTuple):
    """An input: the first `size` bytes of a text file that is still growing, less any unfinished last line."""

    path: str
    size: int


class S3Access(NamedTuple):
    """How a bucket is reached."""

    endpoint: str | None
    region: str | None
    ca_bundle: str | None


def local_path(location: str) -> Path:
    """The path with its `~` expanded. Unlike with `Path.expanduser`, one that names no user stays as it is."""
    return Path(os.path.expanduser(location))  # noqa: PTH111


def canonical_name(location: str | os.PathLike[str]) -> str:
    """The one name of a file, folder or URI, however it was spelled. A batch is named by it."""
    if (text := os.fspath(location)).startswith(S3):
        return S3 + s3_key(text)
    return os.fsencode(os.path.normpath(local_path(text).absolute())).decode(errors="replace")


def files_in(folder: str, pattern: str = "**") -> list[ListedFile]:
    """The data files under a folder whose paths from there match the pattern, oldest first.

    Raises `UnreadableError` if one of them belongs to a table, whose log alone knows which files count.
    """
    refuse_part_of_table(folder)
    if folder.startswith(S3):
        listed = dict(_s3_files(folder, is_deep="/" in pattern or "**" in pattern))
        files = _data_files((parts, file) for parts, file in listed.items() if _matches(parts, pattern.split("/")))
        # The listing shows where a log may be, which spares S3 some requests for each folder.
        beside_logs = {parts[:at] for parts in listed for at, name in enumerate(parts[:-1]) if name in TABLE_LOGS}
        suspects = {"/".join([canonical_name(folder), *parts]) for parts in beside_logs}
        _refuse_tables(each for each in suspects if any(file.path.startswith(f"{each}/") for file in files))
    else:
        files = _data_files(_local_files(folder, pattern))
        homes = {file.path if Path(file.path).is_symlink() else file.path.rpartition(os.sep)[0] for file in files}
        _refuse_tables({above for home in homes for above in _with_parents(home)})
    return files


def is_folder(location: str) -> bool:
    """Whether a path or URI names a folder. Raises `OSError` if S3 does not answer."""
    if location.startswith(S3):
        return bool(s3_client(location).get_file_info(s3_key(location)).type == pyarrow.fs.FileType.Directory)
    return local_path(location).is_dir()


def open_file(location: str) -> AbstractContextManager[IO[bytes]]:
    """Open a path or URI to read its bytes. Raises `OSError`, or at the end `ChangedError` if it was overwritten."""
    return _open_s3(location) if location.startswith(S3) else _open_local(location)


def failure(error: OSError) -> str:
    """What the disk or S3 said, as a sentence, and what to do about it."""
    said = f"{str(error.strerror or error).rstrip('.')}."
    return f"{said} Try again, or check the credentials and that S3 can be reached." if "AWS Error" in said else said


def partition_values(location: str) -> dict[str, str]:
    """The columns that Hive-style folders, such as `date=2026-03-01/`, give to every row of a file."""
    folders = (name.partition("=") for name in Path(canonical_name(location)).parent.parts)
    return {unquote(key): "" if value == HIVE_NULL else unquote(value) for key, equals, value in folders if equals}


def table_kind(folder: str) -> str | None:
    """The kind of table whose own folder this is, if any. Raises `OSError` if S3 does not answer."""
    for log, kind in TABLE_LOGS.items():
        try:
            if is_folder(f"{folder.rstrip('/')}/{log}") and (kind != ICEBERG or iceberg_metadata_files(folder)):
                return kind
        except OSError as error:  # users may have the right to read a file, and none to look around it
            if not isinstance(error, PermissionError) and "ACCESS_DENIED" not in str(error):
                raise
    return None


def iceberg_metadata_files(folder: str) -> list[ListedFile]:
    """The file of each version of an Iceberg table, oldest first."""
    log = f"{folder}/metadata"
    listed = _s3_files(log, is_deep=False) if log.startswith(S3) else _local_files(log, "*.metadata.json*")
    return [file for file in _data_files(listed) if ICEBERG_METADATA.search(file.path)]


def refuse_part_of_table(folder: str) -> None:
    """Raise an `UnreadableError` if the folder is that of a table, or lies in one."""
    _refuse_tables(_with_parents(folder))


def refuse_file_of_table(location: str) -> None:
    """Raise an `UnreadableError` if the file lies in a table's folder."""
    _refuse_tables(_with_parents(location)[1:])


def _refuse_tables(folders: Iterable[str]) -> None:
    for folder in sorted(folders):
        if kind := table_kind(folder):
            way = "Read it with Spark, and ingest that DataFrame."
            if kind in (DELTA, ICEBERG):
                way = f"Name the table itself, with no pattern: {folder}"
            raise UnreadableError(f"the files of the {kind} table {folder} also hold rows that are not in it. {way}")


def _with_parents(location: str) -> list[str]:
    if location.startswith(S3):
        key = PurePosixPath(s3_key(location))
        return [f"{S3}{each}" for each in (key, *key.parents[:-1])]
    path = Path(os.path.realpath(local_path(location)))
    return [str(each) for each in (path, *path.parents)]


def _data_files(listed: Iterable[tuple[tuple[str, ...], ListedFile]]) -> list[ListedFile]:
    files = [file for parts, file in listed if not any(map(_is_hidden, parts))]
    finished = [file for file in files if not file.path.lower().endswith(UNFINISHED_SUFFIXES)]
    return sorted(finished, key=lambda file: (file.modified, file.path))


def _is_hidden(name: str) -> bool:
    """Spark's `_temporary` and `_SUCCESS` and Excel's locks are hidden too, but not a partition like `_day=1`."""
    return name.startswith((".", "~$")) or (name.startswith("_") and "=" not in name)


def _local_files(folder: str, pattern: str) -> Iterator[tuple[tuple[str, ...], ListedFile]]:
    root = local_path(folder)
    for name in glob.iglob(pattern, root_dir=root, recursive=True):  # noqa: PTH207
        with suppress(OSError):  # it was removed meanwhile
            if S_ISREG((status := (root / name).stat()).st_mode):
                yield Path(name).parts, ListedFile(str(root / name), status.st_size, status.st_mtime)


def _s3_files(folder: str, is_deep: bool) -> Iterator[tuple[tuple[str, ...], ListedFile]]:
    root = s3_key(folder)
    for info in s3_client(folder).get_file_info(pyarrow.fs.FileSelector(root, recursive=is_deep, allow_not_found=True)):
        if info.is_file:
            parts = PurePosixPath(info.path).relative_to(root).parts
            yield parts, ListedFile(S3 + info.path, info.size, info.mtime.timestamp())


def _matches(parts: tuple[str, ...], patterns: list[str]) -> bool:
    if not parts or not patterns:
        return not parts and not patterns
    if patterns[0] == "**":
        return len(patterns) == 1 or _matches(parts, patterns[1:]) or _matches(parts[1:], patterns)
    return fnmatchcase(parts[0], patterns[0]) and _matches(parts[1:], patterns[1:])


@contextmanager
def _open_local(location: str) -> Iterator[IO[bytes]]:
    """A file may grow while it is read. One that is written again in place would give rows of both versions."""
    with local_path(location).open("rb") as file:
        before = os.fstat(file.fileno())
        if not S_ISREG(before.st_mode):
            yield file
            return
        ends = _ends(file, before.st_size)

        def has_changed() -> bool:
            now = os.fstat(file.fileno())
            if now.st_mtime_ns == before.st_mtime_ns:
                return False
            return now.st_size <= before.st_size or _ends(file, before.st_size) != ends

        with _refusing_change(has_changed):
            yield file


def _ends(file: IO[bytes], size: int) -> list[bytes]:
    ends, length = [], min(size, COMPARED_BYTES)
    with open(file.fileno(), "rb", buffering=0, closefd=False) as unbuffered:
        position = unbuffered.tell()
        for start in (0, size - length):
            unbuffered.seek(start)
            ends.append(unbuffered.read(length))
        unbuffered.seek(position)
    return ends


@contextmanager
def _open_s3(location: str) -> Iterator[IO[bytes]]:
    """Arrow asks for each range by the object's name alone, so two ranges may be of different versions."""
    client, key = s3_client(location), s3_key(location)
    with client.open_input_file(key) as file:

        def has_changed() -> bool:
            with client.open_input_file(key) as now:
                return bool(now.metadata() != file.metadata())  # which has the ETag

        with _refusing_change(has_changed):
            yield file


@contextmanager
def _refusing_change(has_changed: Callable[[], bool]) -> Iterator[None]:
    """A change is also the likelier cause of any fault in what was read."""
    try:
        yield
    except Exception:
        if not has_changed():
            raise
    else:
        if not has_changed():
            return
    raise ChangedError("it was overwritten while it was being read. Try again.")


def s3_key(uri: str) -> str:
    """The bucket and the key of an S3 URI, as Arrow names a file."""
    key = uri.removeprefix(S3).strip("/")
    if not key or {":", "@"} & set(key.partition("/")[0]):  # the URI is not repeated, as it may hold a secret
        raise InputError("Write an S3 path as s3://bucket/key. Keys go in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.")
    return key


def s3_bucket(uri: str) -> str:
    """The bucket of an S3 URI."""
    return s3_key(uri).partition("/")[0]


def s3_access(uri: str) -> S3Access:
    """Read from the environment how the URI's bucket is reached."""
    return _s3_connection(s3_bucket(uri), _environment())[0]


def s3_client(uri: str) -> Any:
    """Arrow's file system for the URI's bucket. It finds the credentials as AWS's own tools do."""
    return _s3_connection(s3_bucket(uri), _environment())[1]


def _environment() -> frozenset[tuple[str, str]]:
    return frozenset(item for item in os.environ.items() if re.match(r"(?i)AWS_|\w+_proxy$", item[0]))


@lru_cache(maxsize=16)
def _s3_connection(bucket: str, environment: frozenset[tuple[str, str]]) -> tuple[S3Access, Any]:
    from requests.utils import get_environ_proxies, select_proxy

    settings = dict(environment)
    endpoint = settings.get("AWS_ENDPOINT_URL_S3") or settings.get("AWS_ENDPOINT_URL")
    region = settings.get("AWS_REGION") or settings.get("AWS_DEFAULT_REGION")
    ca_bundle = settings.get("AWS_CA_BUNDLE") or None
    server = _with_scheme(endpoint or f"s3.{region or 'us-east-1'}.amazonaws.com", "https")
    proxy = select_proxy(server, get_environ_proxies(server)) or None
    if not (endpoint or proxy or (ca_bundle and region)):  # this request knows no proxy and no certificates of ours
        region = pyarrow.fs.resolve_s3_region(bucket)
    try:
        client = pyarrow.fs.S3FileSystem(
            endpoint_override=endpoint,
            region=region,
            proxy_options=proxy and _with_scheme(proxy, "http"),
            tls_ca_file_path=ca_bundle,
            connect_timeout=10,
            request_timeout=60,
        )
    except ValueError:  # Arrow would repeat the proxy's password
        raise UnreadableError("the proxy cannot be used. Write HTTPS_PROXY like http://host:3128.") from None
    return S3Access(endpoint, region, ca_bundle), client


def _with_scheme(address: str, default: str) -> str:
    return address if "://" in address else f"{default}://{address}"
