"""Commands that print what is stored."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from rocmonitor.cli import views
from rocmonitor.cli.options import ConfigPath, Format, Name, Output, Segment, Since, Until, open_monitor, open_records
from rocmonitor.cli.output import Row, print_facts, print_rows, say

if TYPE_CHECKING:
    from rocmonitor.periods import Calendar


def history(
    name: Name,
    window: Annotated[int, typer.Option(metavar="N", help="Pool the last N periods in each row.")] = 1,
    segment: Segment = "all",
    since: Since = None,
    until: Until = None,
    output: Output = Format.TABLE,
    config: ConfigPath = None,
) -> None:
    """AUC and the best threshold, period by period."""
    records = open_records(name, config)
    rows = records.history(window, segment, since, until)
    print_history(rows, records.config.calendar, output)
    if not rows:
        say("No period in that range." if since or until else "No history yet. Ingest rows, then: rocmonitor evaluate")


def print_history(rows: Sequence[Row], calendar: "Calendar", output: Format) -> None:
    print_rows(rows, rows[0] if rows else _history_columns(), output, views.history_table(calendar))
    if output is Format.TABLE and not all(row["settled"] for row in rows):
        say("* provisional: not ended yet, or waiting for labels")


def _history_columns() -> list[str]:
    from rocmonitor.records import HISTORY_COLUMNS

    return list(HISTORY_COLUMNS)


def roc(
    name: Name,
    since: Since = None,
    until: Until = None,
    segment: Segment = "all",
    output: Output = Format.TABLE,
    config: ConfigPath = None,
) -> None:
    """The ROC of a range of periods. CSV and JSON give the curve."""
    monitor = open_monitor(name, config)
    pooled = monitor.roc(since, until, segment)
    if output is Format.TABLE:
        print_facts(views.roc_facts(pooled, monitor.config.threshold))
    else:
        curve = pooled.curve()
        print_rows(curve.to_dict("records"), curve.columns, output, ())  # type: ignore[arg-type]


def alerts(name: Name, output: Output = Format.TABLE, config: ConfigPath = None) -> None:
    """The incidents, firing and resolved."""
    from rocmonitor.records import ALERT_COLUMNS

    records = open_records(name, config)
    rows = records.alerts()
    print_rows(rows, ALERT_COLUMNS, output, views.alerts_table(records.config.calendar))
    if not rows:
        say("No incidents. `rocmonitor status` says whether there is enough data to tell.")


def batches(name: Name, output: Output = Format.TABLE, config: ConfigPath = None) -> None:
    """The stored batches, oldest first."""
    from rocmonitor.records import BATCH_COLUMNS

    records = open_records(name, config)
    rows = records.batches()
    print_rows(rows, BATCH_COLUMNS, output, views.batches_table(records.config.calendar))
    if not rows:
        say("No batches yet. `rocmonitor ingest` adds one.")
