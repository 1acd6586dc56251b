"""Writing the pack to the file that the user named."""

from pathlib import Path

from rocmonitor.deployment import Deployment
from rocmonitor.errors import InputError, needs_extra
from rocmonitor.files import write_file
from rocmonitor.queries.review import Selection
from rocmonitor.queries.snapshot import read_monitor
from rocmonitor.queries.validation import Validation
from rocmonitor.report.pack.contents import read_pack


def write_pack(deployment: Deployment, name: str, file: Path, selection: Selection) -> None:
    """Write a workbook if the file ends in .xlsx, and otherwise HTML. Each needs its own extra."""
    if file.suffix.lower() not in ("", ".html", ".htm", ".xlsx"):
        raise InputError(f"{file} must end in .html or .xlsx. For a PDF, print the HTML from a browser.")
    with read_monitor(deployment, name, must_exist=True) as snapshot:
        found = Validation(snapshot, selection)
        pack = read_pack(found)
        if file.suffix.lower() == ".xlsx":
            from rocmonitor.report.pack.workbook import workbook

            content = workbook(pack)
        else:
            with needs_extra("charts", "A report"):
                from rocmonitor.report.pack.page import page
            content = page(pack, found)
    write_file(file, content)
