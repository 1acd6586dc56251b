"""One HTML file with no script and no link to anything, so that it survives mail filters and prints."""

import os
from contextlib import AbstractContextManager
from pathlib import Path

from rocmonitor.errors import InputError, needs_extra
from rocmonitor.queries.review import Selection
from rocmonitor.queries.snapshot import Snapshot
from rocmonitor.report.files import write_file

with needs_extra("charts", "A report"):
    from rocmonitor.report.monitor_page import read_page


def write_report(reading: AbstractContextManager[Snapshot], path: str | os.PathLike[str], selection: Selection) -> None:
    """Write a report as of the last evaluation. Its verdict is the whole monitor's, whatever is selected.

    `reading` is the transaction, not yet begun, so that it can end before the charts are drawn.

    Raises:
        InputError: The selection is wrong, or the path names another kind of file or cannot be written.
    """
    file = Path(path)
    if file.suffix.lower() not in ("", ".html", ".htm"):
        raise InputError(f"A report is HTML, so {file} must end in .html. For a PDF, print it from a browser.")
    with reading as snapshot:
        page = read_page(snapshot, selection, is_report=True)
    write_file(file, page.html().encode())
