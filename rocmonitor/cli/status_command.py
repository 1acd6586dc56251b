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
    from rocmonitor.queries.status import BLIND_STATES, Status, read_statuses, worst_first

    Calendar("day", "UTC").now(now)  # a mistyped time is refused here, or it would make every monitor unreadable
    found: list[tuple[Status, None]] = read_statuses(open_deployment(config), name=name, now=now)
    statuses = [each for each, _ in found]
    if output is Format.TABLE and len(statuses) == 1:
        _print_details(statuses[0])
    elif output is Format.TABLE:
        _print_lines([each for each, _ in worst_first(found)])
    else:
        blank = dict.fromkeys(field.name for field in fields(Status))
        rows = [
            blank | {"monitor": each.monitor, "state": each.state, "reason": each.reason}
            if each.state == "unreadable"
            else asdict(each)
            for each in statuses
        ]
        print_rows(rows, blank, output, ())
    if not statuses:
        say(NO_MONITORS)
    if any(each.state == "firing" for each in statuses):
        raise typer.Exit(FIRING_EXIT_STATUS)
    if any(each.state in BLIND_STATES for each in statuses):
        raise typer.Exit(BLIND_EXIT_STATUS)


def _print_lines(statuses: list["Status"]) -> None:
    """Print one line each. A terminal gets as much of it as fits, and a pipe all."""
    from rocmonitor.report.status_text import state_text, status_notes

    names, states = [escaped(each.monitor) for each in statuses], list(map(state_text, statuses))
    name_width, state_width = (max(map(len, texts), default=0) for texts in (names, states))
    for name, state, each in zip(names, states, statuses, strict=True):
        auc = "" if each.current_auc is None else f"AUC {each.current_auc:.3f}"
        notes = [f"[{note}]" for note in status_notes(each)]
        start, state = f"{name:{name_width}}  ", f"{state:{state_width}}  "
        rest = f"{auc:9}  " + escaped(" ".join([*notes, *each.reason.split()]))
        room = max(shutil.get_terminal_size().columns - len(start + state), SHORTEST_LINE)
        if sys.stdout.isatty() and len(rest) > room:
            rest = f"{rest[: room - 1]}…"
        typer.echo(start + _coloured(state, each) + rest)


def _coloured(text: str, status: "Status") -> str:
    return typer.style(text, COLOURS.get(status.state, "yellow"), bold=True)


def _print_details(status: "Status") -> None:
    from rocmonitor.report.status_text import state_text, status_facts

    typer.echo(f"{escaped(status.monitor)}: {_coloured(state_text(status), status)}")
    print_facts({"Why": status.reason} if status.state == "unreadable" else status_facts(status), indent=2)
