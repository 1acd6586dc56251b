"""Commands for a first look, which touch no config or database of the user's."""

import logging
import shlex
import shutil
import sys
import tempfile
import textwrap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, BinaryIO

import typer

from rocmonitor.cli import columns
from rocmonitor.cli.analysis_commands import write_plot
from rocmonitor.cli.options import FILE_HELP, Format, LogFpr, Output, Plot, input_named, with_monitor_keys
from rocmonitor.cli.output import Column, print_facts, print_table, progress_bar, say
from rocmonitor.cli.paired import OtherScore, OtherThreshold, print_columns_paired
from rocmonitor.cli.table_commands import print_history
from rocmonitor.errors import RocMonitorError
from rocmonitor.report.formatting import listed_counts

if TYPE_CHECKING:
    from rocmonitor.evaluation.file_check import CheckedFile
    from rocmonitor.monitor import Monitor

SEGMENTS_SHOWN = 20


def demo() -> None:
    """Watch a made-up fraud model break, and then meet a new kind of fraud."""
    from rocmonitor.cli.demo_data import BROKEN_DAY, LONGEST_DELAY, NEW_FRAUD_DAY, PAYMENTS_A_DAY, Demo

    logging.getLogger("rocmonitor").addHandler(logging.NullHandler())  # the alerts are printed below
    folder = Path(tempfile.mkdtemp(prefix="rocmonitor-demo-"))
    _tell(
        f"A made-up fraud model scores {PAYMENTS_A_DAY:,} payments a day. Chargebacks take up to {LONGEST_DELAY} days."
    )
    story = Demo(folder)
    for now, event in story.play():
        if now < NEW_FRAUD_DAY:
            fault = f"On {story.moment(BROKEN_DAY):%Y-%m-%d}, a bug sends some distances in metres."
            _tell(f"{fault} At {story.moment(now):%H:%M} that day, with no labels:", event.text)
        else:
            fault = f"From {story.moment(NEW_FRAUD_DAY):%Y-%m-%d}, fraud in the app looks more honest."
            delay = f"After {now - NEW_FRAUD_DAY:.0f} days, with {story.reported_share(now):.0%} of the chargebacks in:"
            _tell(f"{fault} {delay}", event.text)
    print(f"""{_demo_report(story.monitor, folder / "report.html")}
Try next:  cd {shlex.quote(str(folder))}
           rocmonitor status, explain fraud, history fraud, or serve
Your own:  rocmonitor check FILE --score COLUMN --label COLUMN --time COLUMN""")


def _tell(story: str, alert: str = "") -> None:
    width = min(shutil.get_terminal_size().columns, 100)
    print(textwrap.fill(story, width, break_on_hyphens=False))
    if alert:
        lines = textwrap.wrap(f"fraud: {alert}", width - 4, break_on_hyphens=False)
        typer.secho("\n".join(f"  | {line}" for line in lines), bold=True)
    print(flush=True)


def _demo_report(monitor: "Monitor", path: Path) -> str:
    try:
        monitor.report(path)
    except RocMonitorError as missing_extra:
        return str(missing_extra)
    return f"The report, with charts: {path.as_uri()}"


@with_monitor_keys
def check(
    file: Annotated[str, typer.Argument(metavar="FILE", help=FILE_HELP)],
    plot: Plot = None,
    log_fpr: LogFpr = False,
    report: Annotated[Path | None, typer.Option(metavar="FILE.html", help="Write a report with charts.")] = None,
    other_score: OtherScore = None,
    other_threshold: OtherThreshold = None,
    other_higher_is: Annotated[str | None, typer.Option(metavar="LABEL", help="Default: as for --score.")] = None,
    output: Output = Format.TABLE,
    *,
    keys: dict[str, Any],
) -> None:
    """One file's ROC and history, with nothing stored."""
    from rocmonitor.config import MonitorConfig
    from rocmonitor.evaluation import file_check

    if log_fpr and not plot:
        raise typer.BadParameter("--log-fpr needs --plot FILE.")
    config = MonitorConfig.parse(keys, "The options")
    calendar = config.calendar
    if other_score or other_threshold is not None or other_higher_is:
        if plot or report or not other_score:
            raise typer.BadParameter("a comparison takes --other-score COLUMN, and neither --plot nor --report.")
        others = {"score": other_score, "threshold": other_threshold, "higher_is": other_higher_is or config.higher_is}
        with _readable(file, twice=True) as from_start:
            print_columns_paired(from_start, config, MonitorConfig.parse(keys | others, "The other score"), output)
        return
    with _readable(file, twice=report is not None) as from_start:
        with progress_bar(file) as progress:
            checked = file_check.check(from_start(), config, calendar.now(), progress)
        if report:
            _write_report(report, from_start(), Path(file).name, checked, keys)
    if plot:
        write_plot(plot, checked.pooled().roc(config.higher_is), log_fpr=log_fpr)
    for note in checked.notes:
        say(note)
    if checked.has_times or output is not Format.TABLE:
        print_history(checked.history(Path(file).stem), calendar, output)
    if output is Format.TABLE:
        _print_summary(checked)


@contextmanager
def _readable(file: str, *, twice: bool) -> Iterator[Callable[[], str | BinaryIO]]:
    """A pipe can be read only once, so it may have to be copied."""
    if not (twice and (file == "-" or Path(file).is_fifo())):
        yield lambda: input_named(file)
        return
    with tempfile.TemporaryFile() as copy, sys.stdin.buffer if file == "-" else Path(file).open("rb") as pipe:
        shutil.copyfileobj(pipe, copy)

        def from_start() -> BinaryIO:
            copy.seek(0)
            return copy

        yield from_start


def _write_report(path: Path, data: str | BinaryIO, name: str, checked: "CheckedFile", keys: dict[str, Any]) -> None:
    """Report through a throw-away monitor. It is judged as of the file's last period, so that its age is no alert."""
    from rocmonitor.config import ALL, MAX_MONITOR_NAME
    from rocmonitor.monitor import Monitor
    from rocmonitor.report.html_report import write_report

    logging.getLogger("rocmonitor").addHandler(logging.NullHandler())  # incidents go in the report
    calendar, periods = checked.config.calendar, checked.periods[ALL]
    name = "standard input" if name == "-" else "".join(filter(str.isprintable, name))[:MAX_MONITOR_NAME]
    monitor = Monitor(name, database="sqlite://", windows=[1], **keys)
    monitor.ingest(data, batch=name)
    now = min(calendar.now(), calendar.end(max(periods)))
    monitor.evaluate(now)
    write_report(monitor.deployment, name, path, since=calendar.start(min(periods)), now=now)
    say(f"Wrote {path}.")


def _print_summary(checked: "CheckedFile") -> None:
    config, counters = checked.config, checked.pooled()
    rocs = {segment: checked.pooled(segment).roc(config.higher_is) for segment in checked.periods if segment != "all"}
    segments = [{"segment": name, "positives": roc.positives, "auc": roc.auc} for name, roc in rocs.items()]
    if checked.has_times:
        print()
    if segments:
        segments.sort(key=lambda row: (row["auc"] is None, row["auc"]))
        table = [Column("segment, the lowest AUC first", columns.figure("segment", ""), is_text=True)]
        table += [Column("positives", columns.figure("positives", ",")), Column("AUC", columns.figure("auc"))]
        print_table(segments[:SEGMENTS_SHOWN], table)
        print()
    rows = {"in all": counters.row_count, "unlabelled": counters.unlabelled.count, "unscored": counters.unscored}
    roc = counters.roc(config.higher_is)
    print_facts({"Rows": listed_counts(rows), **columns.roc_facts(roc, config.threshold)})
    if roc.auc is not None and roc.auc < 0.5:
        other = "negative" if config.higher_is == "positive" else "positive"
        say(f"The AUC is under 0.5. If a higher score means {other}, say --higher-is {other}.")
