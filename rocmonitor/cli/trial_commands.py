"""Commands for a first look, which touch no config or database of the user's."""

import logging
import shlex
import shutil
import sys
import tempfile
import textwrap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, BinaryIO

import typer

from rocmonitor.cli import columns
from rocmonitor.cli.analysis_commands import write_plot
from rocmonitor.cli.options import (
    FILE_HELP,
    ConfigPath,
    Format,
    LogFpr,
    Output,
    Plot,
    input_named,
    open_monitor,
    with_monitor_keys,
)
from rocmonitor.cli.output import Column, print_facts, print_rows, print_table, progress_bar, say
from rocmonitor.cli.paired import OtherScore, OtherThreshold, print_columns_paired
from rocmonitor.cli.table_commands import print_history
from rocmonitor.errors import RocMonitorError
from rocmonitor.report.formatting import counted, listed_counts

if TYPE_CHECKING:
    from rocmonitor.evaluation.file_check import CheckedFile
    from rocmonitor.monitor import Monitor

SEGMENTS_SHOWN = 20


def demo() -> None:
    """Watch a made-up fraud model break, meet a new kind of fraud, and get a bad release."""
    from rocmonitor.cli.demo_data import LONGEST_DELAY, NEW_FRAUD_DAY, RELEASE_DAY, Demo

    logging.getLogger("rocmonitor").addHandler(logging.NullHandler())  # the alerts are printed below
    folder = Path(tempfile.mkdtemp(prefix="rocmonitor-demo-"))
    print(f"A made-up fraud model scores payments. Chargebacks take up to {LONGEST_DELAY} days.")
    story = Demo(folder)
    for now, event in story.play():
        if event.rule == "flag_rate":
            _tell("A bug sends some distances in metres. By noon, with no labels:", event.text)
            continue
        since, fault = NEW_FRAUD_DAY, "Fraud in the app turns subtle."
        if event.segment != "all":
            since, fault = RELEASE_DAY, "A bad v2 gets half the rows."
        _tell(
            f"{fault} {now - since:.0f} days on, {story.reported_share(since, now):.0%} of chargebacks are in:",
            event.text,
        )
    print(f"""{_demo_report(story.monitor, folder / "report.html")}
Try next:  cd {shlex.quote(str(folder))}
           rocmonitor status, explain fraud, history fraud, or serve
Your own:  rocmonitor replay FILE --score COLUMN --label COLUMN --time COLUMN""")


def _tell(story: str, alert: str) -> None:
    width = min(shutil.get_terminal_size().columns, 100)
    print(textwrap.fill(story, width, break_on_hyphens=False))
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
def replay(
    file: Annotated[str, typer.Argument(metavar="FILE", help="Scored rows with their times. - is stdin.")],
    labels: Annotated[str | None, typer.Option(metavar="FILE", help="Late labels, joined by id.")] = None,
    monitor: Annotated[str | None, typer.Option(metavar="NAME", help="Take this monitor's settings.")] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Draw the alerts on the AUC's chart.")
    ] = None,
    output: Output = Format.TABLE,
    config: ConfigPath = None,
    *,
    keys: dict[str, Any],
) -> None:
    """What a live monitor would have said over a history, and when. Nothing is stored or sent."""
    from rocmonitor.config import MAX_MONITOR_NAME, MonitorConfig, merged_keys
    from rocmonitor.evaluation import replay as replays

    stored = open_monitor(monitor, config).config.model_dump(mode="json", exclude_unset=True) if monitor else {}
    settings = MonitorConfig.parse(merged_keys(stored, keys), "The options")
    name = monitor or "".join(filter(str.isprintable, Path(file).stem)).strip()[:MAX_MONITOR_NAME] or "replay"
    if report:
        from rocmonitor.report.html_report import html_file, write_report

        html_file(report)  # before the wait, and not after it
    with progress_bar(f"Replaying {file}") as progress:
        inputs = input_named(file), input_named(labels) if labels else None
        found = replays.replay(name, settings, *inputs, with_history=report is not None, progress=progress)
    table = [Column("sent", lambda row: settings.calendar.show(row["at"])), Column("message", itemgetter("text"), True)]
    print_rows(found.messages, replays.REPLAY_COLUMNS, output, table)
    for note in found.notes:
        say(note)
    if report:
        write_report(found.deployment, name, report, now=found.end)
        say(f"Wrote {report}.")
    alerts, span = counted(found.alerts, "alert"), settings.calendar.show_span(found.start, found.end)
    messages, rate = counted(len(found.messages), "message"), found.alerts / found.years
    summary = f"{span}: {alerts} in {messages}, or {rate:.1f} alerts a year."
    print(summary, file=sys.stdout if output is Format.TABLE else sys.stderr)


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
    from rocmonitor.stats.versions import mean_auc

    config, counters = checked.config, checked.pooled()
    segments: list[dict[str, Any]] = []
    for name in sorted(checked.periods.keys() - {"all"}):
        own = checked.pooled(name)
        mean = mean_auc(own, config.higher_is)
        segments.append({"segment": name, "positives": own.positives.count, "auc": mean.auc if mean else None})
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
    facts: dict[str, str | None] = {"Rows": listed_counts(rows)}
    if len(counters.versions) > 1 and (mean := mean_auc(counters, config.higher_is)):
        facts["All versions"] = f"Mean AUC {mean.auc:.4f}. The rest is of the one with most rows"
    print_facts(facts | columns.roc_facts(roc, counters.threshold if config.threshold_column else config.threshold))
    if young := [each for each in checked.periods["all"].values() if not each.is_fair and each.shown.positives.count]:
        say(f"{counted(len(young), config.calendar.word)} still await labels, and those so far would mislead.")
    if roc.auc is not None and roc.auc < 0.5:
        other = "negative" if config.higher_is == "positive" else "positive"
        say(f"The AUC is under 0.5. If a higher score means {other}, say --higher-is {other}.")
