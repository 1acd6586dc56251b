"""The `rocmonitor` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import atexit
import gc
import os
import sys
from io import TextIOWrapper
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from rocmonitor.cli import (
    analysis_commands,
    data_commands,
    explain_command,
    fleet_commands,
    on_call_commands,
    service_commands,
    status_command,
    table_commands,
    trial_commands,
    vintages_command,
)
from rocmonitor.cli.options import ConfigPath
from rocmonitor.cli.output import say
from rocmonitor.errors import RocMonitorError
from rocmonitor.version import __version__

# In the order of `--help`. A new command is a function in a module of this package, and a line here.
COMMANDS = (
    trial_commands.demo,
    trial_commands.replay,
    trial_commands.check,
    data_commands.init,
    data_commands.ingest,
    data_commands.labels,
    service_commands.evaluate,
    service_commands.run,
    service_commands.serve,
    status_command.status,
    table_commands.history,
    table_commands.alerts,
    table_commands.log,
    explain_command.explain,
    table_commands.batches,
    table_commands.report,
    analysis_commands.roc,
    analysis_commands.gains,
    analysis_commands.calibration,
    analysis_commands.precision_recall,
    analysis_commands.partial_auc,
    analysis_commands.threshold,
    analysis_commands.compare,
    vintages_command.vintages,
    table_commands.versions,
    on_call_commands.silence,
    on_call_commands.accept,
    on_call_commands.test_message,
    data_commands.retract,
    data_commands.prune,
    fleet_commands.rename,
    fleet_commands.delete,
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
    """Run the command that the process was started with."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # our matrices are tiny, and its idle threads spin
    atexit.register(gc.freeze)  # collecting every imported module at exit would be a sixth of a short command
    if isinstance(sys.stdout, TextIOWrapper):  # its encoding may lack some letters, as a pipe's does on Windows
        sys.stdout.reconfigure(errors="backslashreplace")
    app(prog_name="rocmonitor")
