"""Commands that act on a whole monitor."""

from typing import Annotated

import typer

from rocmonitor.cli.options import By, ConfigPath, Name, Note, open_deployment
from rocmonitor.cli.output import say
from rocmonitor.report.formatting import counted


def rename(
    old: Annotated[str, typer.Argument(metavar="OLD", help="The monitor's name.")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="Its new name.")],
    by: By = None,
    note: Note = None,
    config: ConfigPath = None,
) -> None:
    """Give a monitor a new name, with all its history."""
    from rocmonitor.deployment import config_file, fleet

    deployment = open_deployment(config)
    fleet.rename_monitor(deployment, old, new, by, note)
    say(f"Renamed {old} to {new}. Whatever sends it rows must use the new name.")
    if deployment.path and old in deployment.config.monitors:
        if config_file.rename_monitor(deployment.path, old, new):
            say(f"{deployment.path} has the new name too.")
        else:
            say(f"Now rename it in {deployment.path} too, which could not be edited for you.")


def delete(
    name: Name, yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False, config: ConfigPath = None
) -> None:
    """Delete all that is stored of a monitor."""
    from rocmonitor.deployment import fleet

    deployment = open_deployment(config)
    held = fleet.holdings(deployment, name)
    say(
        f"This deletes {name} for good: its history, settings and log, {counted(held.rows, 'row')} in "
        f"{counted(held.batches, 'batch')}, {counted(held.label_batches, 'label batch')}, "
        f"{counted(held.incidents, 'incident')} and {counted(held.waiting_messages, 'undelivered message')}."
    )
    if not yes:
        typer.confirm("Delete it?", abort=True, err=True)
    failures = fleet.delete_monitor(deployment, name)
    say(f"Deleted {name}.")
    for failure in failures:
        say(f"Its alerts are still open in {failure}. Close them there.")
    if name in deployment.config.monitors:
        say(f"Take it out of {deployment.path} too, or `evaluate`, or the next start of `run`, begins it afresh.")
