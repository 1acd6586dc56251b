"""Commands that print what is stored."""

import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rocmonitor.cli import columns
from rocmonitor.cli.options import (
    AnyName,
    ConfigPath,
    Format,
    Name,
    Output,
    Segment,
    Since,
    Until,
    Window,
    open_deployment,
    open_snapshot,
)
from rocmonitor.cli.output import Row, print_rows, say
from rocmonitor.errors import escaped
from rocmonitor.report.formatting import awaited_estimate, counted, incident_word, shown_projection, shows_estimates

if TYPE_CHECKING:
    from rocmonitor.periods import Calendar


def history(
    name: Name,
    window: Window = 1,
    segment: Segment = "all",
    since: Since = None,
    until: Until = None,
    output: Output = Format.TABLE,
    config: ConfigPath = None,
) -> None:
    """AUC and the best threshold, period by period."""
    from rocmonitor.queries.tables import read_history

    with open_snapshot(name, config) as snapshot:
        rows = read_history(snapshot, window, segment, since, until)
    print_history(rows, snapshot.calendar, output)
    if not rows:
        say("No period in that range." if since or until else "No history yet. Ingest rows, then: rocmonitor evaluate")


def print_history(rows: Sequence[Row], calendar: "Calendar", output: Format) -> None:
    """Print history rows, and under a table what its marks mean."""
    table = columns.history_table(calendar, with_estimates=shows_estimates(rows))
    print_rows(rows, rows[0] if rows else _history_columns(), output, table)
    if output is Format.TABLE and not all(row["settled"] for row in rows):
        say("* open or young: not ended yet, or waiting for labels")
    if output is Format.TABLE and any(map(shown_projection, rows)):
        say("→ projected: the AUC to expect once all labels are in, from those so far and their age")
    elif output is Format.TABLE and any(map(awaited_estimate, rows)):
        say("~ estimated from the scores alone, so blind to a change in what they mean")


def _history_columns() -> list[str]:
    from rocmonitor.queries.tables import HISTORY_COLUMNS

    return list(HISTORY_COLUMNS)


def alerts(
    name: Name,
    since: Annotated[str | None, typer.Option(metavar="TIME", help="Leave out what had ended by then.")] = None,
    rule: Annotated[str | None, typer.Option(metavar="NAME", help="Only this rule, with its notices.")] = None,
    show_all: Annotated[bool, typer.Option("--all", help="Every incident, with its whole message.")] = False,
    output: Output = Format.TABLE,
    config: ConfigPath = None,
) -> None:
    """A line for each fault, and how it ended. CSV and JSON give every incident."""
    from rocmonitor.alerts.rules import check_rule
    from rocmonitor.queries.tables import ALERT_COLUMNS, read_alerts

    if rule is not None:
        check_rule(rule)
    with open_snapshot(name, config) as snapshot:
        rows = [row for row in read_alerts(snapshot) if rule in (None, row["rule"])]
    if since:
        start = snapshot.calendar.moment(since)
        rows = [row for row in rows if row["resolved_at"] is None or row["resolved_at"] > start]
    if show_all or output is not Format.TABLE:
        print_rows(rows, ALERT_COLUMNS, output, columns.alerts_table(snapshot.calendar))
    else:
        _print_faults(rows, snapshot.calendar, with_past_notices=rule is not None)
    if not rows:
        say("No incidents. `rocmonitor status` says whether there is enough data to tell.")


def _print_faults(incidents: Sequence[Row], calendar: "Calendar", *, with_past_notices: bool) -> None:
    """A terminal gets as much of each line as fits, and a pipe all."""
    from rocmonitor.queries.tables import by_fault

    shown = [dict(row) for row in incidents if with_past_notices or row["level"] == "alert" or not row["resolved_at"]]
    faults = by_fault(shown)
    rule_width = max((len(fault[0]["rule"]) for fault in faults), default=0)
    for first, *others in faults:
        firing = [row for row in (first, *others) if row["state"] == "firing" and row["level"] == first["level"]]
        chief = firing[0] if firing else first  # a line that says "firing" must tell of what still does
        state, start = incident_word(chief), calendar.show(chief["started_at"])
        end = "" if firing else f"to {calendar.show(chief['resolved_at'])}"
        is_notice = chief["level"] == "notice"
        more = f"[+{len(others):,}] " if others else ""
        line = f"{start} {end:{len(start) + 3}}  {'notice' if is_notice else state:9}  {chief['rule']:{rule_width}}  "
        line += more + escaped(chief["message"])
        room = shutil.get_terminal_size().columns if sys.stdout.isatty() else len(line)
        line = line if len(line) <= room else f"{line[: room - 1]}…"
        typer.secho(line, fg="red" if state == "firing" else None, dim=is_notice)
    if len(faults) < len(incidents):
        say(f"{counted(len(incidents), 'incident')} in all, with past notices: --all lists each.")


def log(
    name: Name,
    since: Annotated[str | None, typer.Option(metavar="TIME", help="The first time to include.")] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="The first time to leave out.")] = None,
    output: Output = Format.TABLE,
    config: ConfigPath = None,
) -> None:
    """What the monitor said, and who changed what and why. It is never restated."""
    from rocmonitor.queries.tables import LOG_COLUMNS, read_log

    with open_snapshot(name, config) as snapshot:
        rows = read_log(snapshot, since, until)
    print_rows(rows, LOG_COLUMNS, output, columns.LOG_TABLE)
    if not rows:
        say("No entry in that range." if since or until else "The log is empty. It starts with the first evaluation.")


def versions(name: Name, output: Output = Format.TABLE, config: ConfigPath = None) -> None:
    """The versions of the model, each against its predecessor."""
    from rocmonitor.queries.versions import VERSION_COLUMNS, read_versions

    with open_snapshot(name, config) as snapshot:
        rows = read_versions(snapshot)
    print_rows(rows, VERSION_COLUMNS, output, columns.versions_table(snapshot.calendar))
    if not rows:
        say("No versions yet. Ingest rows, then: rocmonitor evaluate")
    if output is Format.TABLE and any(row["is_projected"] for row in rows):
        say("→ projected: the AUC to expect once all labels are in, from those so far and their age")
    if output is Format.TABLE and any(row["same_days_auc"] is not None for row in rows):
        say("Same days: its AUC less its predecessor's while both were live, by the labels so far")


def batches(
    name: Name,
    labels: Annotated[bool, typer.Option("--labels", help="Only the batches of late labels.")] = False,
    output: Output = Format.TABLE,
    config: ConfigPath = None,
) -> None:
    """The stored batches, oldest first. CSV and JSON give those of scores, or with --labels those of labels."""
    from rocmonitor.queries.tables import BATCH_COLUMNS, LABEL_BATCH_COLUMNS, read_batches, read_label_batches

    with open_snapshot(name, config) as snapshot:
        of_scores = [] if labels else read_batches(snapshot)
        of_labels = read_label_batches(snapshot) if labels or output is Format.TABLE else []
    if not labels:
        print_rows(of_scores, BATCH_COLUMNS, output, columns.batches_table(snapshot.calendar))
    if of_scores and of_labels:
        print()
    if labels or of_labels:
        print_rows(of_labels, LABEL_BATCH_COLUMNS, output, columns.label_batches_table(snapshot.calendar))
    if not of_scores and not of_labels:
        say(f"No batches yet. `rocmonitor {'labels' if labels else 'ingest'}` adds one.")


def report(
    out: Annotated[Path, typer.Option(metavar="FILE", help="The file to write: .html, or .xlsx for the pack.")],
    name: AnyName = None,
    window: Window = 1,
    segment: Segment = "all",
    since: Since = None,
    until: Until = None,
    config: ConfigPath = None,
) -> None:
    """Write one HTML file with the verdict and the charts. With no monitor, one page on all.

    With --since or --until it is the validation pack of that range.
    """
    from rocmonitor.monitor import Monitor

    if name is not None:
        Monitor.open(name, open_deployment(config)).report(out, window, segment, since, until)
    elif (window, segment, since, until) == (1, "all", None, None):
        from rocmonitor.report.html_report import write_portfolio

        write_portfolio(open_deployment(config), out)
    else:
        raise typer.BadParameter("--window, --segment, --since and --until need a MONITOR.")
    say(f"Wrote {out}.")
