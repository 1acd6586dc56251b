"""Commands that add monitors and data, or take data out."""

import shlex
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rocmonitor.cli.options import By, ConfigPath, Files, Name, Note, input_named, open_monitor, with_monitor_keys
from rocmonitor.cli.output import progress_bar, say
from rocmonitor.errors import InputError

if TYPE_CHECKING:
    from rocmonitor.ingest.receipts import Receipt

Batch = Annotated[str | None, typer.Option(metavar="NAME", help="The batch's name. Default: the file's path.")]


@with_monitor_keys
def init(name: Name, config: ConfigPath = None, *, keys: dict[str, Any]) -> None:
    """Add a monitor to rocmonitor.toml."""
    from rocmonitor.deployment import config_file

    path = config_file.locate(config) or config_file.DEFAULT_PATH
    if config_file.add_monitor(path, name, keys):
        say(f"Added {name} to {path}. Next: rocmonitor ingest {shlex.quote(name)} FILE")
    else:
        say(f"Nothing changed: {path} has {name} already.")


def ingest(
    name: Name,
    files: Files,
    batch: Batch = None,
    replace: Annotated[bool, typer.Option("--replace", help="These rows correct the batch of this name.")] = False,
    append: Annotated[bool, typer.Option("--append", help="These are further rows, whatever they look like.")] = False,
    reference: Annotated[bool, typer.Option("--reference", help="These rows say what is normal.")] = False,
    at: Annotated[str | None, typer.Option(metavar="TIME", help="The time of rows that have none.")] = None,
    by: By = None,
    note: Note = None,
    config: ConfigPath = None,
) -> None:
    """Add scored rows, one batch for each file."""
    if replace and append:
        raise typer.BadParameter("give --replace or --append, not both.")
    monitor = open_monitor(name, config, may_be_new=True)
    add = partial(monitor.ingest, replace=replace, append=append, reference=reference, at=at, by=by, note=note)
    _add_each(files, batch, add)


def labels(
    name: Name,
    files: Files,
    batch: Batch = None,
    at: Annotated[str | None, typer.Option(metavar="TIME", help="When they became known. Default: now.")] = None,
    config: ConfigPath = None,
) -> None:
    """Add or correct labels, which join their scores by id."""
    _add_each(files, batch, partial(open_monitor(name, config, may_be_new=True).add_labels, at=at))


def retract(
    name: Name,
    batch: Annotated[str, typer.Argument(metavar="BATCH", help="Its name or path, as `batches` lists it.")],
    by: By = None,
    note: Note = None,
    config: ConfigPath = None,
) -> None:
    """Take a batch out again."""
    say(open_monitor(name, config).retract(batch, by=by, note=note))


def prune(
    name: Name,
    before: Annotated[str | None, typer.Option(metavar="TIME", help="Only periods that ended by then.")] = None,
    by: By = None,
    note: Note = None,
    config: ConfigPath = None,
) -> None:
    """Drop the kept rows and ids of settled periods. The history stays."""
    say(open_monitor(name, config).prune(before, by=by, note=note))


def _add_each(files: list[str], batch: str | None, add: Callable[..., "Receipt"]) -> None:
    """Add each file as a batch. One that is refused does not stop the others."""
    if batch is not None and len(files) > 1:
        raise typer.BadParameter("--batch names one batch, so give one file.")
    refused = 0
    for file in files:
        try:
            with progress_bar(file) as progress:
                receipt = add(input_named(file), batch, progress=progress)
        except InputError as error:
            say(f"Error: {error}")
            refused += 1
        else:
            say("\n".join([str(receipt), *receipt.notes]))
    if refused:
        raise typer.Exit(1)
