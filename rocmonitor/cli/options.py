"""The arguments and options that commands share, and the objects that they name."""

import functools
import inspect
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, BinaryIO

import typer

if TYPE_CHECKING:
    from rocmonitor.deployment import Deployment
    from rocmonitor.monitor import Monitor
    from rocmonitor.queries.snapshot import Snapshot


class Format(StrEnum):
    """How a command prints its data."""

    TABLE = "table"
    CSV = "csv"
    JSON = "json"


Name = Annotated[str, typer.Argument(metavar="MONITOR", help="The monitor's name.")]
AnyName = Annotated[str | None, typer.Argument(metavar="[MONITOR]", help="One monitor. Default: all.")]
FILE_HELP = "CSV, Parquet, JSON, xlsx, Arrow, ORC, a folder, or a Delta or Iceberg table. - is stdin."
Files = Annotated[list[str], typer.Argument(metavar="FILE...", help=FILE_HELP)]
ConfigPath = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", help="Default: $ROCMONITOR_CONFIG, else ./rocmonitor.toml.")
]
Output = Annotated[Format, typer.Option("--format", case_sensitive=False, help="CSV and JSON hold every column.")]
Since = Annotated[str | None, typer.Option(metavar="TIME", help="The first period to include, like 2026-01-31.")]
Until = Annotated[str | None, typer.Option(metavar="TIME", help="The first period to leave out.")]
Segment = Annotated[str, typer.Option(metavar="COLUMN=VALUE", help="Only these rows.")]
Version = Annotated[str | None, typer.Option(metavar="NAME", help="Of the model. Default: the one with most rows.")]
Window = Annotated[int, typer.Option(metavar="N", help="Pool the last N periods in each row.")]
Plot = Annotated[Path | None, typer.Option(metavar="FILE", help="Draw the ROC curve: .png, .svg or .html.")]
LogFpr = Annotated[bool, typer.Option("--log-fpr", help="Plot the false positive rate on a log scale.")]
Now = Annotated[str | None, typer.Option(metavar="TIME", help="Act as if this were the time.")]
By = Annotated[str | None, typer.Option(metavar="NAME", help="Who did this, for the log. Default: the system's user.")]
Note = Annotated[str | None, typer.Option(metavar="TEXT", help="Why, for the log.")]

# The keys of a monitor that `init`, `check` and `replay` take as options: their type, placeholder and help.
MONITOR_KEYS: dict[str, tuple[Any, str, str]] = {
    "score": (str, "COLUMN", "The model's score. Default: score."),
    "label": (str, "COLUMN", "The outcome. Default: label."),
    "time": (str, "COLUMN", "When the row was scored. Default: time."),
    "id": (str, "COLUMN", "What late labels join on. Default: id."),
    "weight": (str, "COLUMN", "Each row's weight."),
    "version": (str, "COLUMN", "The version of the model that scored the row."),
    "segments": (list[str], "COLUMN", "Also watch each value of this column. May be repeated."),
    "features": (list[str], "COLUMN", "An input of the model, by which to explain a change. May be repeated."),
    "period": (str, "PERIOD", "hour, day (default), week, month, quarter, year, or like 5m."),
    "timezone": (str, "ZONE", "Of the periods, and of times with no offset. Default: UTC."),
    "positive": (list[str], "VALUE", "The label of a positive. Default: 1, true, yes."),
    "negative": (list[str], "VALUE", "The label of a negative. Default: 0, false, no."),
    "ignore": (list[str], "VALUE", "A label whose rows are left out. May be repeated."),
    "higher_is": (str, "LABEL", "positive (default), or negative as with scorecard points."),
    "threshold": (str, "SCORE", "The threshold in production, or its column. Default: the reference's best."),
    "time_format": (str, "FORMAT", "Like %d/%m/%Y, where dates are ambiguous."),
    "decimal": (str, "MARK", "A point or a comma, where numbers are ambiguous."),
    "encoding": (str, "NAME", "Of text files. Default: utf-8."),
    "sheet": (str, "NAME", "Of xlsx files."),
    "known_at": (str, "COLUMN", "When each label became known."),
    "wait": (str, "DURATION", "The longest delay of a label that matters. Default: 30d."),
    "missing": (str, "LABEL", "unlabelled (default), or negative where only positives are reported."),
    "never": (list[str], "COLUMN=VALUE", "Rows that get no outcome, like decision=block. May be repeated."),
}
LABEL_KEYS = ("known_at", "wait", "missing", "never")  # these lie under `labels`


def with_monitor_keys(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command an option for each of `MONITOR_KEYS`. Those that the user sets arrive in its `keys`."""

    @functools.wraps(command)
    def gathering(**arguments: Any) -> None:
        given = {key: arguments.pop(key) for key in MONITOR_KEYS}
        keys = {key: value for key, value in given.items() if value not in (None, [])}
        with suppress(KeyError, ValueError):  # any other text names a column
            keys["threshold"] = float(keys["threshold"])
        labels = {key: keys.pop(key) for key in LABEL_KEYS if key in keys}
        command(keys=keys | ({"labels": labels} if labels else {}), **arguments)

    parameters = [parameter for name, parameter in inspect.signature(command).parameters.items() if name != "keys"]
    for key, (kind, metavar, text) in MONITOR_KEYS.items():
        flags = (f"--{key[:-1]}", f"--{key}") if key in ("segments", "features") else (f"--{key.replace('_', '-')}",)
        annotation = Annotated[kind | None, typer.Option(*flags, metavar=metavar, help=text)]  # type: ignore[valid-type]
        parameters.append(inspect.Parameter(key, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation))
    gathering.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    gathering.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return gathering


def input_named(file: str) -> str | BinaryIO:
    """The file of that name, or standard input for "-"."""
    return sys.stdin.buffer if file == "-" else file


def open_deployment(config: Path | None, known: str | None = None) -> "Deployment":
    """Load the config. If `known` names a monitor, refuse one that does not exist."""
    from rocmonitor.deployment import Deployment

    deployment = Deployment.load(config)
    if known is not None:
        deployment.check_known(known)
    return deployment


def open_snapshot(name: str, config: Path | None) -> AbstractContextManager["Snapshot"]:
    """Open the one read transaction of a command."""
    from rocmonitor.queries.snapshot import read_monitor

    return read_monitor(open_deployment(config), name, must_exist=True)


def open_monitor(name: str, config: Path | None, *, may_be_new: bool = False) -> "Monitor":
    """Open a monitor. It must exist, unless it `may_be_new` and the config names none."""
    from rocmonitor.monitor import Monitor

    return Monitor.open(name, open_deployment(config, None if may_be_new else name))
