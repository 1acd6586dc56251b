"""What every source is, and the deadline that each works under."""

from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import Any, Protocol, TypeVar

from rocmonitor.errors import DeadlineError, InputError, RocMonitorError, within_deadline
from rocmonitor.ingest.destination import Destination
from rocmonitor.inputs.locations import failure

T = TypeVar("T")
Cursor = dict[str, Any]


class Source(Protocol):
    """Somewhere that a pass pulls scores or labels from."""

    def pull(self, destination: Destination, cursor: Cursor) -> Iterator[str | InputError]:
        """Ingest what is new since `cursor`, and move the cursor on. The pass stores it as JSON.

        It yields a line for the log for each batch, and an error for each that was refused. It raises an `InputError`
        or a `ConfigError` if nothing can be read.
        """


def in_time(read: Callable[[], T], timeout: timedelta, origin: str) -> T:
    """Return what `read` returns. However the source called `origin` fails, that is an `InputError`."""
    try:
        return within_deadline(timeout.total_seconds(), read)
    except DeadlineError as error:
        raise SilentSourceError(f"Reading {origin} got {error}. If it needs longer, raise its `timeout`.") from None
    except InputError:
        raise
    except RocMonitorError as error:  # such as an extra that is not installed
        raise InputError(str(error)) from None
    except OSError as error:
        raise InputError(f"{origin} cannot be read: {failure(error)}") from None
    except Exception as error:  # a library's own words may quote a cell
        raise InputError(f"{origin} cannot be read ({type(error).__name__}). Check its values and types.") from None


def each_in_time(items: Iterator[T], timeout: timedelta, origin: str) -> Iterator[T]:
    """Give each item the whole `timeout`, so that a source which keeps answering may take however long in all."""
    while (item := in_time(lambda: next(items, None), timeout, origin)) is not None:
        yield item


class SilentSourceError(InputError):
    """The source did not answer in time, so the rest of it is not tried in this pass."""
