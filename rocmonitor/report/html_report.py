"""One HTML file with no script and no link to anything, so that it survives mail filters and prints."""

import os
from pathlib import Path

from rocmonitor.config import ALL
from rocmonitor.deployment import Deployment
from rocmonitor.errors import InputError, needs_extra
from rocmonitor.files import write_file
from rocmonitor.periods import Moment
from rocmonitor.queries.review import Selection
from rocmonitor.queries.snapshot import read_monitor
from rocmonitor.queries.status import read_statuses, read_trend

with needs_extra("charts", "A report"):
    from rocmonitor.report.front_page import front_page
    from rocmonitor.report.monitor_page import read_page


def write_report(
    deployment: Deployment,
    name: str,
    path: str | os.PathLike[str],
    window: int = 1,
    segment: str = ALL,
    since: Moment | None = None,
    now: Moment | None = None,
) -> None:
    """Write a report as of the last evaluation. Its verdict is on what is selected, or else the monitor's at `now`.

    Raises:
        ConfigError: There is no such monitor.
        InputError: The selection is wrong, or the path names another kind of file or cannot be written.
    """
    file = html_file(path)
    with read_monitor(deployment, name, now, must_exist=True) as snapshot:
        page = read_page(snapshot, Selection(window, segment, since), is_report=True)
    write_file(file, page.html().encode())


def write_portfolio(deployment: Deployment, path: str | os.PathLike[str]) -> None:
    """Write one page on all monitors, the worst first. Raises `InputError` for a path as `write_report` does."""
    write_file(html_file(path), front_page(read_statuses(deployment, read_trend), is_report=True).encode())


def html_file(path: str | os.PathLike[str]) -> Path:
    """The path of a report. Raises `InputError` if it names another kind of file."""
    file = Path(path)
    if file.suffix.lower() not in ("", ".html", ".htm"):
        raise InputError(f"A report is HTML, so {file} must end in .html. For a PDF, print it from a browser.")
    return file
