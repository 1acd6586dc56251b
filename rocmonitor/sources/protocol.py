"""What every source is, and the deadline that each works under."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any, Protocol, TypeVar

from rocmonitor.errors import DeadlineError, InputError, within_deadline
from rocmonitor.ingest.destination import Destination

T = TypeVar("T")
Cursor = dict[str, Any]


class Source(Protocol):
    def pull(self, destination: Destination, cursor: Cursor) -> Iterator[str | InputError]:
        """Ingest what is new since `cursor`, and move the cursor on. The pass stores it as JSON.

        It yields a line for the log for each batch, and an error for each that was refused. It raises an `InputError`
        or a `ConfigError` if nothing can be read.
        """


def each_in_time(items: Iterator[T], timeout: timedelta, origin: str) -> Iterator[T]:
    """Give up on a source that does not answer, however long a source that does answer takes in all."""
    try:
        while (item := within_deadline(timeout.total_seconds(), lambda: next(items, None))) is not None:
            yield item
    except DeadlineError as error:
        raise SilentSourceError(f"Reading {origin} got {error}. If it needs longer, raise its `timeout`.") from None


class SilentSourceError(InputError):
    """The source did not answer in time, so the rest of it is not tried in this pass."""
