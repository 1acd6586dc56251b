"""Commands that evaluate."""

import logging
import signal

import typer

from rocmonitor.cli.options import AnyName, ConfigPath, Now, open_deployment
from rocmonitor.cli.output import log_to_stderr, say
from rocmonitor.errors import RocMonitorError

NO_MONITORS = "There is no monitor yet. Add one with `rocmonitor init` or `rocmonitor ingest`."


def evaluate(name: AnyName = None, now: Now = None, config: ConfigPath = None) -> None:
    """Bring history and alerts up to date, once."""
    from rocmonitor.scheduler import evaluate_each

    log_to_stderr(with_times=False)
    deployment = open_deployment(config, name)
    deployment.check_channels()
    names = [name] if name else deployment.names()
    errors = set()
    for _, result in evaluate_each(deployment, names, now):
        if not isinstance(result, RocMonitorError):
            say(result)
        elif str(result) not in errors:
            say(f"Error: {result}")
            errors.add(str(result))
    if not names:
        say(NO_MONITORS)
    if errors:
        raise typer.Exit(1)


def run(config: ConfigPath = None) -> None:
    """The scheduler: evaluate now, and then each interval."""
    from rocmonitor.scheduler import Scheduler

    log_to_stderr(with_times=True)
    log = logging.getLogger("rocmonitor")
    deployment = open_deployment(config)
    scheduler = Scheduler(deployment)
    for stopping in (signal.SIGTERM, signal.SIGINT):
        signal.signal(stopping, lambda *_: scheduler.ask_to_stop())
    deployment.check_channels()
    with deployment.store.read():  # a mistyped URL should fail now, while someone is watching
        pass
    every = deployment.config.every.total_seconds()
    log.info("Evaluating %s every %g seconds.", ", ".join(deployment.names()) or "any monitor that gets data", every)
    scheduler.run()
    log.info("Stopped.")
