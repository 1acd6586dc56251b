"""One monitor's page, which the dashboard and the report share. It is read first, and rendered afterwards."""

from dataclasses import dataclass
from typing import Any

import vl_convert

from rocmonitor.queries.review import Review, Selection
from rocmonitor.queries.snapshot import Snapshot
from rocmonitor.queries.status import read_status
from rocmonitor.report.renderer import render
from rocmonitor.report.sections import (
    about,
    batches,
    causes,
    controls,
    incidents,
    log,
    over_time,
    pooled,
    verdict,
    vintages,
)
from rocmonitor.report.sections.subject import Subject, Target, Values

# From the top of the page down. Each function reads the values of the template of that name in templates/sections/,
# or gives None to leave the section out.
SECTIONS = {
    "verdict": verdict.read,
    "controls": controls.read,
    "causes": causes.read,
    "incidents": incidents.read,
    "auc": over_time.read_auc,
    "vintages": vintages.read,
    "pooled": pooled.read,
    "periods": over_time.read_others,
    "log": log.read,
    "batches": batches.read,
    "about": about.read,
}
# The dashboard's links to its sections, by their titles. They stay in view under the verdict.
JUMPS = {
    "causes": "Causes",
    "incidents": "Incidents",
    "auc": "AUC",
    "vintages": "Vintages",
    "pooled": "ROC and threshold",
    "periods": "Other figures",
    "log": "Log",
    "batches": "Batches",
    "about": "About",
}


@dataclass(frozen=True)
class MonitorPage:
    """All that the page shows, as plain values: those that every template gets, and each section's own."""

    shared: dict[str, Any]
    sections: dict[str, Values]

    def html(self, *, is_config_broken: bool = False) -> str:
        """Render the page. This reads nothing, so the transaction can have ended."""
        sections = {name: render(f"sections/{name}", **self.shared, **values) for name, values in self.sections.items()}
        jumps = {name: JUMPS[name] for name, html in sections.items() if name in JUMPS and html.strip()}
        vega_version = vl_convert.__version__  # type: ignore[attr-defined]
        values = {"sections": sections, "jumps": jumps, "vega_version": vega_version}
        return render("monitor", is_config_broken=is_config_broken, **values, **self.shared)


def read_page(
    snapshot: Snapshot,
    selection: Selection,
    *,
    is_report: bool = False,
    log_fpr: bool = False,
    target: Target | None = None,
) -> MonitorPage:
    """Read every section from one snapshot.

    Raises:
        InputError: The monitor has no such window or segment, or a time cannot be read.
    """
    status = read_status(snapshot)
    subject = Subject(snapshot, Review(snapshot, selection), status, is_report, log_fpr, target or Target())
    found = {name: read(subject) for name, read in SECTIONS.items()}
    shared = {
        "status": subject.status,
        "config": snapshot.config,
        "calendar": snapshot.calendar,
        "selection": selection,
        "words": subject.words,
        "is_report": is_report,
        "as_of": snapshot.local(snapshot.now),
    }
    return MonitorPage(shared, {name: values for name, values in found.items() if values is not None})
