"""One HTML file with no script and no link to anything, so that it survives mail filters and prints."""

import os
from pathlib import Path

from rocmonitor.config import ALL
from rocmonitor.errors import needs_extra
from rocmonitor.periods import Moment
from rocmonitor.queries.review import Review
from rocmonitor.queries.tables import Records
from rocmonitor.report.formatting import write_file

with needs_extra("charts", "A report"):
    from rocmonitor.report import pages


def write_report(
    records: Records,
    path: str | os.PathLike[str],
    window: int = 1,
    segment: str = ALL,
    since: Moment | None = None,
    until: Moment | None = None,
    now: Moment | None = None,
) -> None:
    """As of the last evaluation. The verdict is the whole monitor's at `now`, whatever the dates and segment."""
    calendar = records.config.calendar
    values = pages.monitor_values(Review(records, window, segment, since, until), calendar.now(now))
    page = pages.render("report", written=calendar.now().astimezone(calendar.zone), **values)
    write_file(Path(path), page.encode())
