"""One HTML file with no script and no link to anything, so that it survives mail filters and prints."""

import os
from pathlib import Path

from rocmonitor.config import ALL
from rocmonitor.deployment import Deployment
from rocmonitor.errors import needs_extra
from rocmonitor.periods import Moment
from rocmonitor.queries.review import Review, Selection
from rocmonitor.queries.snapshot import read_monitor
from rocmonitor.report.formatting import write_file

with needs_extra("charts", "A report"):
    from rocmonitor.report import pages


def write_report(
    deployment: Deployment,
    name: str,
    path: str | os.PathLike[str],
    window: int = 1,
    segment: str = ALL,
    since: Moment | None = None,
    until: Moment | None = None,
    now: Moment | None = None,
) -> None:
    """As of the last evaluation. The verdict is the whole monitor's at `now`, whatever the dates and segment."""
    with read_monitor(deployment, name, now) as snapshot:
        values = pages.monitor_values(Review(snapshot, Selection(window, segment, since, until)))
        page = pages.render("report", written=snapshot.local(snapshot.calendar.now()), **values)
    write_file(Path(path), page.encode())
