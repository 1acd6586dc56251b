"""Data to standard output, all else to standard error. Users' text stays text in each."""

import csv
import logging
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

from rocmonitor.cli.options import Format
from rocmonitor.errors import escaped, escaped_lines
from rocmonitor.report.json_text import plain, to_json

if TYPE_CHECKING:
    import pandas as pd

Row = Mapping[str, Any]

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


class Column(NamedTuple):
    """A column of a table for people, with the function that writes its cell."""

    title: str
    show: Callable[[Row], str]
    is_text: bool = False  # left-aligned, and wrapped where it does not fit


def say(message: object) -> None:
    """Print a message that is not data, to standard error."""
    print(escaped_lines(str(message)), file=sys.stderr)


def log_to_stderr(*, with_times: bool) -> None:
    """Print rocmonitor's log, with its control characters escaped."""

    class Printable(logging.Formatter):
        def format(self, record: logging.LogRecord) -> str:
            return escaped_lines(super().format(record))

    handler = logging.StreamHandler()
    handler.setFormatter(Printable("%(asctime)s %(levelname)s %(message)s" if with_times else "%(message)s"))
    logger = logging.getLogger("rocmonitor")
    logger.handlers = [handler]
    logger.setLevel(logging.INFO)


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[float], None] | None]:
    """Yield a function that takes the share which is done, or None where there is no terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task(escape(escaped(title)), total=None)
        yield lambda fraction: progress.update(task, total=1, completed=fraction)


def print_rows(rows: Sequence[Row], names: Iterable[str], output: Format, table: Sequence[Column]) -> None:
    """Print the columns with these `names` as CSV or JSON, or for people those of the `table`."""
    if output is Format.TABLE:
        print_table(rows, table)
    elif output is Format.JSON:
        print(to_json(rows))
    else:
        writer = csv.DictWriter(sys.stdout, list(names), lineterminator="\n")
        writer.writeheader()
        writer.writerows({name: _csv_cell(value) for name, value in row.items()} for row in rows)


def print_frame(frame: "pd.DataFrame", output: Format, table: Sequence[Column]) -> None:
    """Print a DataFrame as `print_rows` does."""
    print_rows(frame.to_dict("records"), frame.columns, output, table)  # type: ignore[arg-type]


def print_answer(row: Row, output: Format, facts: Mapping[str, str | None]) -> None:
    """Print a single row as CSV or JSON, or for people the facts in its place."""
    if output is Format.TABLE:
        print_facts(facts)
    else:
        print_rows([row], row, output, ())


def print_table(rows: Sequence[Row], columns: Sequence[Column]) -> None:
    """Print a table for people, without the columns that have nothing to show."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    cells = {column: [escaped_lines(column.show(row)) for row in rows] for column in columns}
    shown = {column: texts for column, texts in cells.items() if any(texts)}
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for title, _, is_text in shown:
        table.add_column(title, justify="left" if is_text else "right", overflow="fold", no_wrap=not is_text)
    for texts in zip(*shown.values(), strict=True):
        table.add_row(*map(Text, texts))
    console = Console()
    if not any(column.is_text for column in shown):  # nothing can wrap, and a figure cut short would be a wrong one
        console.width = max(console.width, console.measure(table, options=console.options.update(width=1000)).maximum)
    if rows:
        console.print(table)


def print_facts(facts: Mapping[str, str | None], indent: int = 0) -> None:
    """Print titles and their texts side by side, leaving out those that have no text."""
    from rich.console import Console
    from rich.padding import Padding
    from rich.table import Table
    from rich.text import Text

    table = Table.grid(padding=(0, 2))
    table.add_column(style="dim", no_wrap=True)
    table.add_column(overflow="fold")
    for title, text in facts.items():
        if text:
            table.add_row(title, Text(escaped_lines(text)))
    Console().print(Padding(table, (0, 0, 0, indent), expand=False))


def _csv_cell(value: object) -> object:
    if isinstance(value, dict | list | tuple):
        return to_json(value, indent=None)
    if isinstance(value, str) and value.startswith(FORMULA_STARTS):
        return f"'{value}"  # a spreadsheet would run it
    return plain(value)
