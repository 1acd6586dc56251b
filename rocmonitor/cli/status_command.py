"""The `status` command."""

from dataclasses import asdict, fields
from typing import TYPE_CHECKING

import typer

from rocmonitor.cli.options import AnyName, ConfigPath, Format, Now, Output, open_deployment
from rocmonitor.cli.output import print_facts, print_rows, printable, say
from rocmonitor.cli.service_commands import NO_MONITORS
from rocmonitor.periods import Calendar

if TYPE_CHECKING:
    from rocmonitor.queries.overview import MonitorSummary

FIRING_EXIT_STATUS = 3
BLIND_EXIT_STATUS = 4
COLOURS = {"firing": "red", "healthy": "green"}


def status(name: AnyName = None, now: Now = None, output: Output = Format.TABLE, config: ConfigPath = None) -> None:
    """How each monitor stands, and why.

    It is learning, healthy, firing, without data or unreadable. The exit status is 3 while an alert fires. Otherwise
    it is 4 if a monitor is without data or cannot be read.
    """
    from rocmonitor.queries.overview import BLIND_STATES, read_summaries
    from rocmonitor.queries.status import Status

    Calendar("day", "UTC").now(now)  # a mistyped time is refused here, or it would make every monitor unreadable
    summaries = read_summaries(open_deployment(config), name, now)
    if output is Format.TABLE:
        for summary in summaries:
            _print_summary(summary)
    else:
        blank = dict.fromkeys(field.name for field in fields(Status))
        rows = [
            asdict(each.status)
            if each.status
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


def _print_summary(summary: "MonitorSummary") -> None:
    from rocmonitor.report.status_text import state_text, status_facts

    if summary.status and summary.calendar:
        state, facts = state_text(summary.status, summary.calendar), status_facts(summary.status, summary.calendar)
    else:
        state, facts = summary.state, {"Why": summary.reason}
    typer.echo(f"{printable(summary.name)}: {typer.style(state, COLOURS.get(summary.state, 'yellow'), bold=True)}")
    print_facts(facts, indent=2)
