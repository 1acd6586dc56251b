"""All that the pack says, read from one snapshot."""

from typing import NamedTuple

from rocmonitor.alerts.wording import show_labelled_range
from rocmonitor.config import ALL
from rocmonitor.queries.validation import Validation
from rocmonitor.report.formatting import counted
from rocmonitor.report.pack.lights import GREY, read_lights, verdict
from rocmonitor.report.pack.sections import LIGHT, TEXT, Section, Table, read_sections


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
    lights = read_lights(found)
    table = Table({"Check": TEXT, "": LIGHT, "Finding": TEXT, "Limits": TEXT}, lights)
    summary = Section("Summary", [_scope(found), table])
    return Pack(f"{name}: {found.show_span(found.periods)}", *verdict(lights), [summary, *read_sections(found)])


def _scope(found: Validation) -> str:
    word, baseline = found.config.calendar.word, found.baseline
    sentences = [f"{counted(found.counters.row_count, 'row')} in {counted(len(found.periods), word)}."]
    if found.mature and len(found.mature) < len(found.periods):
        sentences.append(f"Labels are judged only where they are mature: {found.show_span(found.mature)}.")
    if found.label_cutoff is not None:
        sentences.append(f"{show_labelled_range(found.label_cutoff, found.config).capitalize()}.")
    if found.earlier_periods:
        sentences.append(f"Left out, as a new normal was accepted since: {counted(found.earlier_periods, word)}.")
    if baseline:
        sentences.append(f"Reference: {baseline.describe().partition(',')[0]}.")
    if shared := found.in_reference(found.periods):
        sentences.append(f"It includes {counted(shared, word)} of this range, which makes any change look smaller.")
    if found.is_behind:
        sentences.append("Rows or labels have come since the last evaluation, and are not included.")
    return " ".join(sentences)
