"""The `status` command."""

import shutil
import sys
from dataclasses import asdict, fields
from typing import TYPE_CHECKING

import typer

from rocmonitor.cli.options import AnyName, ConfigPath, Format, Now, Output, open_deployment
from rocmonitor.cli.output import print_facts, print_rows, say
from rocmonitor.cli.service_commands import NO_MONITORS
from rocmonitor.errors import escaped
from rocmonitor.periods import Calendar

if TYPE_CHECKING:
    from rocmonitor.queries.overview import MonitorSummary
    from rocmonitor.queries.status import Status

FIRING_EXIT_STATUS = 3
BLIND_EXIT_STATUS = 4
SHORTEST_LINE = 30  # after the name and the state
COLOURS = {"firing": "red", "healthy": "green"}


def status(name: AnyName = None, now: Now = None, output: Output = Format.TABLE, config: ConfigPath = None) -> None:
    """How each monitor stands, the worst first. Name one for its details.

    It is learning, healthy, firing, without data or unreadable. The exit status is 3 while an alert fires. Otherwise
    it is 4 if a monitor is without data or cannot be read.
    """
    from rocmonitor.queries.overview import BLIND_STATES, read_summaries, worst_first
    from rocmonitor.queries.status import Status, read_status

    Calendar("day", "UTC").now(now)  # a mistyped time is refused here, or it would make every monitor unreadable
    summaries = read_summaries(open_deployment(config), read_status, name, now)
    if output is Format.TABLE and len(summaries) == 1:
        _print_details(summaries[0])
    elif output is Format.TABLE:
        _print_lines(worst_first(summaries))
    else:
        blank = dict.fromkeys(field.name for field in fields(Status))
        rows = [
            asdict(each.details)
            if each.details
            else blank | {"monitor": each.name, "state": each.state, "reason": each.reason}
            for each in summaries
        ]
        print_rows(rows, blank, output, ())
    if not summaries:
        say(NO_MONITORS)
    if any(each.state == "firing" for each in summaries):
        raise typer.Exit(FIRING_EXIT_STATUS)
    if any(each.state in BLIND_STATES for each in summaries):
        raise typer.Exit(BLIND_EXIT_STATUS)


def _print_lines(summaries: list["MonitorSummary[Status]"]) -> None:
    """Print one line each. A terminal gets as much of it as fits, and a pipe all."""
    from rocmonitor.report.status_text import state_text, status_notes

    names = [escaped(each.name) for each in summaries]
    states = [state_text(each.standing) if each.standing else each.state for each in summaries]
    name_width, state_width = (max(map(len, texts), default=0) for texts in (names, states))
    for name, state, each in zip(names, states, summaries, strict=True):
        auc = f"AUC {each.standing.headline.auc:.3f}" if each.standing and each.standing.headline else ""
        notes = [f"[{note}]" for note in status_notes(each.standing)] if each.standing else []
        start, state = f"{name:{name_width}}  ", f"{state:{state_width}}  "
        rest = f"{auc:9}  " + escaped(" ".join([*notes, *each.reason.split()]))
        room = max(shutil.get_terminal_size().columns - len(start + state), SHORTEST_LINE)
        if sys.stdout.isatty() and len(rest) > room:
            rest = f"{rest[: room - 1]}…"
        typer.echo(start + _coloured(state, each) + rest)


def _coloured(text: str, summary: "MonitorSummary[Status]") -> str:
    return typer.style(text, COLOURS.get(summary.state, "yellow"), bold=True)


def _print_details(summary: "MonitorSummary[Status]") -> None:
    from rocmonitor.report.status_text import state_text, status_facts

    if summary.standing and summary.details:
        state, facts = state_text(summary.standing), status_facts(summary.details, summary.standing)
    else:
        state, facts = summary.state, {"Why": summary.reason}
    typer.echo(f"{escaped(summary.name)}: {_coloured(state, summary)}")
    print_facts(facts, indent=2)
