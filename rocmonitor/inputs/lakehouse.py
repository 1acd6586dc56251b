"""Delta and Iceberg tables. Their folders also hold removed rows, so only their own libraries can read them."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.fs

from rocmonitor.errors import RocMonitorError, escaped, needs_extra
from rocmonitor.inputs import locations
from rocmonitor.inputs.chunks import UnreadableError, chunk_rows
from rocmonitor.inputs.columns import Wanted
from rocmonitor.inputs.locations import DELTA, ICEBERG, ICEBERG_METADATA, S3


class LakeTable(NamedTuple):
    """An input: a table's current rows, or at least those of them from the time `since` on."""

    path: str
    since: datetime | None = None


def is_table(location: str) -> bool:
    """Whether a path or URI names a table that can be read. Raises `OSError` if S3 does not answer."""
    return _kind(locations.canonical_name(location)) in (DELTA, ICEBERG)


def table_frames(table: LakeTable, wanted: Wanted) -> Iterator[pa.RecordBatch]:
    """Yield the wanted columns of one version of the table, in no order."""
    location = locations.canonical_name(table.path)
    if (kind := _kind(location)) not in (DELTA, ICEBERG):
        raise UnreadableError("there is no longer a Delta or Iceberg table here. Check the path.")
    try:
        yield from (_delta_frames if kind == DELTA else _iceberg_frames)(location, wanted, table.since)
    except RocMonitorError:
        raise
    except Exception as error:  # neither library has one class for its errors
        said = escaped(" ".join(str(error).split())[:500])
        failure, advice = f"the {kind} table cannot be read", "Check that its files are all there, and may be read."
        raise UnreadableError(
            f"{failure}: {said.rstrip('.')}. {advice}", without_cells=f"{failure} ({type(error).__name__}). {advice}"
        ) from None


def _kind(location: str) -> str | None:
    return ICEBERG if ICEBERG_METADATA.search(location) else locations.table_kind(location)


def _selection(schema: pa.Schema, wanted: Wanted, since: datetime | None) -> tuple[list[str], tuple[str, str] | None]:
    """The columns to read, and the time column with its lowest value, if its type lets the library skip files."""
    found = wanted.find_in(schema.names)
    columns = [schema.names[at] for at in sorted(set(found.values()))]
    if since is None or "time" not in found:
        return columns, None
    time, day = schema.field(found["time"]), (since.astimezone(UTC) - timedelta(days=1)).date()  # early in any zone
    if pa.types.is_timestamp(time.type):
        return columns, (time.name, f"{day}T00:00:00{'+00:00' if time.type.tz else ''}")
    return columns, (time.name, str(day)) if pa.types.is_date(time.type) else None


def _delta_frames(location: str, wanted: Wanted, since: datetime | None) -> Iterator[pa.RecordBatch]:
    with needs_extra("delta", "Reading a Delta table"):
        from deltalake import DeltaTable

    table = DeltaTable(location, storage_options=_delta_storage(location) if location.startswith(S3) else None)
    columns, lowest = _selection(pa.schema(table.schema().to_arrow()), wanted, since)
    predicate = None
    if lowest:
        name, value = lowest[0].replace('"', '""'), lowest[1]
        predicate = f"\"{name}\" >= '{value}'"
    settings = {
        "datafusion.execution.batch_size": str(chunk_rows(len(columns))),
        "datafusion.execution.target_partitions": "1",  # so that two reads of one version give the same order
    }
    yield from pa.RecordBatchReader.from_stream(table.scan(columns, predicate, settings))


def _delta_storage(location: str) -> dict[str, str]:
    """The library finds the credentials and the proxy by itself."""
    access = locations.s3_access(location)
    options = {"aws_endpoint_url": access.endpoint, "aws_region": access.region, "certificate_path": access.ca_bundle}
    if access.endpoint and access.endpoint.startswith("http://"):
        options["allow_http"] = "true"
    return {name: value for name, value in options.items() if value}


def _iceberg_frames(location: str, wanted: Wanted, since: datetime | None) -> Iterator[pa.RecordBatch]:
    with needs_extra("iceberg", "Reading an Iceberg table"):
        from pyiceberg.expressions import AlwaysTrue, GreaterThanOrEqual
        from pyiceberg.io.pyarrow import ArrowScan, PyArrowFileIO
        from pyiceberg.table import DataScan

    files = PyArrowFileIO()
    files.fs_by_scheme = _file_system  # not the table's own properties, which may name any server or class
    metadata = _current_metadata(location, files)
    columns, lowest = _selection(metadata.schema().as_arrow(), wanted, since)
    recent = GreaterThanOrEqual(*lowest) if lowest else AlwaysTrue()  # type: ignore[call-arg, arg-type]
    scan = DataScan(metadata, files, recent, tuple(columns))
    rows = ArrowScan(metadata, files, scan.projection(), scan.row_filter)
    for task in scan.plan_files():  # one at a time, as the library would read them all ahead into memory
        yield from rows.to_record_batches([task])


def _file_system(scheme: str, bucket: str | None) -> Any:
    if scheme in ("s3", "s3a", "s3n"):
        return locations.s3_client(f"{S3}{bucket}")
    if scheme != "file":
        raise UnreadableError("the table's files are neither on this machine nor in S3. Read it into a frame first.")
    return pyarrow.fs.LocalFileSystem()


def _current_metadata(location: str, files: Any) -> Any:
    """Only a catalog knows the current version for sure. Without one it is the highest, unless that is in doubt."""
    from pyiceberg.serializers import FromInputFile

    def load(path: str) -> Any:
        return FromInputFile.table_metadata(files.new_input(path))

    if ICEBERG_METADATA.search(location):
        return load(location)
    oldest_first = locations.iceberg_metadata_files(location)
    versions = {file.path: _version(file.path) for file in oldest_first}
    highest = max(versions.values())
    current, *rivals = [path for path, version in versions.items() if version == highest]
    metadata, newest = load(current), oldest_first[-1].path
    if rivals or (newest != current and load(newest).table_uuid != metadata.table_uuid):
        raise UnreadableError(
            "its folder does not show which version is current, as after a failed commit, or when a table was made "
            "again in the same place. Name the .metadata.json file that its catalog gives, or remove the others."
        )
    return metadata


def _version(path: str) -> int:
    """The number of a metadata file, which is named like `v3.metadata.json` or `00003-<uuid>.metadata.json`."""
    number = re.search(r"/v?(\d+)[-.][^/]*$", path)
    return int(number[1]) if number else -1
