"""All that the pack says, read from one snapshot."""

from typing import NamedTuple

from rocmonitor.alerts.wording import show_labelled_range
from rocmonitor.config import ALL
from rocmonitor.queries.status import read_status
from rocmonitor.queries.validation import Validation
from rocmonitor.report.formatting import counted
from rocmonitor.report.pack.lights import Check, read_checks, verdict
from rocmonitor.report.pack.sections import read_sections
from rocmonitor.report.pack.tables import GREY, LIGHT, TEXT, Section, Table
from rocmonitor.report.status_text import state_text


class Pack(NamedTuple):
    """The verdict's colour and sentence, and the sections, of which the first is the summary."""

    title: str
    colour: str
    verdict: str
    sections: list[Section]


def read_pack(found: Validation) -> Pack:
    """Judge the range, and read its tables."""
    name = found.snapshot.name if found.segment == ALL else f"{found.snapshot.name}, {found.segment}"
    if not found.periods:
        return Pack(name, GREY, "No evaluated rows fall in this range.", [Section("Summary", [])])
    checks = read_checks(found)
    rows = [[check.name, check.colour, check.finding, check.dates, _where(check)] for check in checks]
    table = Table({"Check": TEXT, "Light": LIGHT, "Finding": TEXT, "Dates": TEXT, "Limits and figures": TEXT}, rows)
    summary = Section("Summary", [_scope(found), table, _today(found)])
    return Pack(f"{name}: {found.dates}", *verdict(checks), [summary, *read_sections(found, checks)])


def _where(check: Check) -> str | None:
    return check.section if any(table.rows for table in check.tables) else None


def _today(found: Validation) -> str:
    """What `status` says, which may differ from the verdict on the range."""
    status = read_status(found.snapshot)
    text = f"Today the whole monitor is {state_text(status)}. {status.reason}"
    if current := status.current:
        dates = status.calendar.show_span(current.start, current.end)
        text += f" Its current AUC is {current.auc:.3f} ({current.low:.3f} to {current.high:.3f}), for {dates}."
    return text


def _scope(found: Validation) -> str:
    word, baseline = found.config.calendar.word, found.baseline
    sentences = [f"{counted(found.counters.row_count, 'row')} in {counted(len(found.periods), word)}."]
    if found.settled and found.settled != found.periods:
        sentences.append(f"Performance is that of the newest settled {word}s: {found.show_span(found.settled)}.")
    if found.label_cutoff is not None:
        sentences.append(f"{show_labelled_range(found.label_cutoff, found.config).capitalize()}.")
    if found.earlier_periods:
        sentences.append(f"Left out, as a new normal was accepted since: {counted(found.earlier_periods, word)}.")
    if baseline:
        sentences.append(f"Reference: {baseline.describe().partition(',')[0]}.")
    if shared := found.in_reference([*found.settled, *found.periods]):
        sentences.append(f"It includes {counted(shared, word)} of those judged, which makes any change look smaller.")
    if found.is_behind:
        sentences.append("Rows or labels have come since the last evaluation, and are not included.")
    return " ".join(sentences)
