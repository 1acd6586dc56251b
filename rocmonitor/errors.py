"""The errors that users see. Each message names the cause and the fix."""

import re
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from difflib import get_close_matches
from typing import TypeVar

T = TypeVar("T")

# Controls, line breaks, what turns the direction of text, bytes that were no text, and the two that XML forbids.
UNPRINTABLE = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


class RocMonitorError(Exception):
    """Anything that a user can mend. The CLI prints it with no traceback."""


class ConfigError(RocMonitorError):
    """A setting is wrong."""


class InputError(RocMonitorError, ValueError):
    """The data or an argument is wrong, so trying again will not help.

    Attributes:
        without_cells: The message with no value of the data in it, for people other than the data's owner.
    """

    def __init__(self, message: str, *, without_cells: str | None = None) -> None:
        super().__init__(message)
        self.without_cells = without_cells or message


class StoreError(RocMonitorError):
    """The database failed, so trying again may help."""


class DeadlineError(RocMonitorError):
    """A source or a channel did not finish in the time that it was given."""


def in_background(call: Callable[[], T]) -> Future[T]:
    """Start `call` in a thread that does not keep the process alive, as a thread of the standard pool would."""
    outcome = Future[T]()

    def run() -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name="rocmonitor-call", daemon=True).start()
    return outcome


def within_deadline(seconds: float, call: Callable[[], T]) -> T:
    """Return what `call` returns, or raise what it raises.

    Raises:
        DeadlineError: It took over `seconds`. Python cannot end a thread, so the call may still go on.
    """
    outcome = in_background(call)
    try:
        outcome.exception(timeout=seconds)
    except TimeoutError:
        raise DeadlineError(f"no answer in {seconds:g} seconds") from None
    return outcome.result()


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence to append to a message, or nothing when no choice is close."""
    by_folded = {choice.casefold(): choice for choice in choices}
    close = get_close_matches(word.casefold(), by_folded, n=1)
    return f' Did you mean "{by_folded[close[0]]}"?' if close else ""


def escaped(text: str) -> str:
    """Make users' text one printable line, which any database, chart, workbook, message and terminal takes."""
    return UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def escaped_lines(text: str) -> str:
    """The same for text whose line breaks are meant."""
    return "\n".join(map(escaped, text.split("\n")))


@contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Turn a failed import of an optional package into the line that installs it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise RocMonitorError(
            f'{purpose} needs {error.name}. In your copy of rocmonitor, run: pip install ".[{extra}]"'
        ) from None


def quoted(text: str) -> str:
    """Users' text in an error: short, and with every invisible character spelt out, as one may be the cause."""
    visible = "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text[:60])
    return f'"{visible}{"…" if len(text) > 60 else ""}"'


def listing(names: Sequence[str]) -> str:
    """Quote the first 20 names, and count the others."""
    more = f" and {len(names) - 20:,} more" if len(names) > 20 else ""
    return ", ".join(map(quoted, names[:20])) + more if names else "none"
