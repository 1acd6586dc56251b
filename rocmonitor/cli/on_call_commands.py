"""Commands for the person on call."""

from datetime import UTC, datetime
from typing import Annotated

import typer

from rocmonitor.cli.options import By, ConfigPath, Name, Note, input_named, open_deployment, open_monitor
from rocmonitor.cli.output import say
from rocmonitor.errors import ConfigError, InputError


def silence(
    name: Name,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="When messages resume.")] = None,
    rule: Annotated[str | None, typer.Option(metavar="NAME", help="Only this rule. Default: all.")] = None,
    lift: Annotated[bool, typer.Option("--lift", help="End the silence now.")] = False,
    by: By = None,
    note: Note = None,
    config: ConfigPath = None,
) -> None:
    """Send no messages until a date. Incidents are still recorded."""
    if lift == (until is not None):
        raise typer.BadParameter("give either --until or --lift.")
    monitor = open_monitor(name, config)
    if until and monitor.config.calendar.moment(until) <= datetime.now(UTC):
        raise InputError(f"{until} has passed. Give the time when messages should resume.")
    monitor.silence(until, rule, by=by, note=note)
    subject = f"{rule} of {name}" if rule else name
    say(f"{subject} is silent until {until}." if until else f"{subject} is no longer silenced.")


def accept(
    name: Name,
    since: Annotated[str | None, typer.Option(metavar="TIME", help="Default: the next period.")] = None,
    reference: Annotated[
        str | None, typer.Option(metavar="FILE", help="A validation set that says what is normal from then.")
    ] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Take back the new normal of that date.")] = False,
    by: By = None,
    note: Note = None,
    config: ConfigPath = None,
) -> None:
    """Accept a new normal from a date. With `version` set, a release needs none."""
    monitor = open_monitor(name, config)
    validation_set = input_named(reference) if reference else None
    start = monitor.config.calendar.show(monitor.accept(since, reference=validation_set, undo=undo, by=by, note=note))
    new = f"is held against {reference}" if reference else "learns a new reference"
    change = f"no longer has a new normal from {start}" if undo else f"{new} from {start}"
    say(f"{name} {change}. The next evaluation restates its incidents.")


def test_message(config: ConfigPath = None) -> None:
    """Send a test message to every channel in `notify`."""
    from rocmonitor.alerts.channels import attempt, test_body

    channels = open_deployment(config).channels
    if not channels:
        raise ConfigError('There is no channel. Add one to the config, like notify = ["slack://…"].')
    errors = [attempt(channel, test_body(datetime.now(UTC))) for channel in channels]
    for channel, error in zip(channels, errors, strict=True):
        say(f"Error: not delivered to {error}." if error else f"Delivered to {channel.name}.")
    if any(errors):
        raise typer.Exit(1)
