"""The `rocmonitor` command. Each command imports what it needs when it runs, so that `--help` is quick."""

from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from rocmonitor import __version__
from rocmonitor.cli import adding, alerting, analysing, reading, running, trying
from rocmonitor.cli.options import ConfigPath
from rocmonitor.cli.output import say
from rocmonitor.errors import RocMonitorError

COMMANDS = (
    *(trying.demo, trying.check),
    *(adding.init, adding.ingest, adding.labels, running.evaluate, running.run, running.serve),
    *(alerting.status, reading.history, reading.alerts, reading.batches, reading.report),
    *(analysing.roc, analysing.gains, analysing.precision_recall, analysing.partial_auc),
    *(analysing.threshold, analysing.compare),
    *(alerting.silence, alerting.accept, alerting.test_message, adding.retract, adding.prune),
)


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except RocMonitorError as error:
            say(f"Error: {error}")
            raise typer.Exit(1) from None


app = typer.Typer(
    cls=_Commands, no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False
)
for _command in COMMANDS:
    app.command()(_command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"rocmonitor {__version__}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    context: typer.Context,
    config: ConfigPath = None,
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """Know when a binary classifier in production stops working. Start with `rocmonitor demo`."""
    context.default_map = {context.invoked_subcommand or "": {"config": config}}


def main() -> None:
    app(prog_name="rocmonitor")
