"""Commands for a first look, which touch no config or database of the user's."""

import logging
import shlex
import tempfile
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rocmonitor.cli import views
from rocmonitor.cli.options import Format, Output, input_named, with_monitor_keys
from rocmonitor.cli.output import Column, print_facts, print_table, progress_bar, say
from rocmonitor.cli.reading import print_history

if TYPE_CHECKING:
    from rocmonitor.checking import Checked

DEMO_DAYS_SHOWN = 14
SEGMENTS_SHOWN = 20


def demo() -> None:
    """Watch a made-up fraud model degrade."""
    from rocmonitor import demo

    logging.getLogger("rocmonitor").addHandler(logging.NullHandler())  # the incident is printed below
    folder = Path(tempfile.mkdtemp(prefix="rocmonitor-demo-"))
    print(f"A made-up fraud model scores {demo.PAYMENTS_A_DAY:,} payments a day for {demo.DAYS} days.")
    print(f"In the last {demo.BAD_DAYS}, fraud in the app learns to look honest. The last two weeks:\n", flush=True)
    records = demo.build(folder).records
    print_history(records.history(last=DEMO_DAYS_SHOWN), records.config.calendar, Format.TABLE)
    print("\nThe alert:\n")
    print_table(records.alerts(), views.alerts_table(records.config.calendar))
    print(f"""
Try next, on this data:
  cd {shlex.quote(str(folder))}
  rocmonitor status
  rocmonitor history fraud --window 7 --segment channel=app

Or on a file of your own:
  rocmonitor check FILE --score COLUMN --label COLUMN --time COLUMN""")


@with_monitor_keys
def check(
    file: Annotated[str, typer.Argument(metavar="FILE", help="CSV, Parquet, JSON Lines or xlsx. - is stdin.")],
    output: Output = Format.TABLE,
    *,
    keys: dict[str, Any],
) -> None:
    """One file's ROC and history, with nothing stored."""
    from rocmonitor import checking
    from rocmonitor.config import MonitorConfig

    config = MonitorConfig.parse(keys, "The options")
    calendar = config.calendar
    with progress_bar(file) as progress:
        checked = checking.check(input_named(file), config, calendar.now(), progress)
    for note in checked.notes:
        say(note)
    if checked.has_times or output is not Format.TABLE:
        rows = [
            {
                name: value.astimezone(calendar.zone) if isinstance(value, datetime) else value
                for name, value in row.items()
            }
            for row in checked.history(Path(file).stem)
        ]
        print_history(rows, calendar, output)
    if output is Format.TABLE:
        _print_summary(checked)


def _print_summary(checked: "Checked") -> None:
    config, counters = checked.config, checked.pooled()
    rocs = {segment: checked.pooled(segment).roc(config.higher_is) for segment in checked.periods if segment != "all"}
    segments = [{"segment": name, "positives": roc.positives, "auc": roc.auc} for name, roc in rocs.items()]
    if checked.has_times:
        print()
    if segments:
        segments.sort(key=lambda row: (row["auc"] is None, row["auc"]))
        columns = [Column("segment, the lowest AUC first", views.figure("segment", ""), is_text=True)]
        columns += [Column("positives", views.figure("positives", ",")), Column("AUC", views.figure("auc"))]
        print_table(segments[:SEGMENTS_SHOWN], columns)
        print()
    rows = {"in all": counters.row_count, "unlabelled": counters.unlabelled.count, "unscored": counters.unscored}
    roc = counters.roc(config.higher_is)
    shown_rows = ", ".join(f"{count:,} {what}" for what, count in rows.items() if count)
    print_facts({"Rows": shown_rows, **views.roc_facts(roc, config.threshold)})
    if roc.auc is not None and roc.auc < 0.5:
        other = "negative" if config.higher_is == "positive" else "positive"
        say(f"The AUC is under 0.5. If a higher score means {other}, say --higher-is {other}.")
