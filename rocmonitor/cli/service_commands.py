"""Commands that evaluate or serve."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Annotated

import typer

from rocmonitor.cli.options import AnyName, ConfigPath, Now, open_deployment
from rocmonitor.cli.output import log_to_stderr, say
from rocmonitor.cli.stop_signal import StopSignal
from rocmonitor.errors import RocMonitorError

if TYPE_CHECKING:
    from rocmonitor.deployment.live_config import LiveConfig

LOOPBACK = "127.0.0.1"
NO_MONITORS = "There is no monitor yet. Add one with `rocmonitor init` or `rocmonitor ingest`."

Host = Annotated[str, typer.Option(metavar="ADDRESS", help="Any but loopback needs $ROCMONITOR_TOKEN.")]

log = logging.getLogger("rocmonitor")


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


def run(
    port: Annotated[int | None, typer.Option(metavar="N", min=0, max=65535, help="Serve the dashboard too.")] = None,
    host: Host = LOOPBACK,
    config: ConfigPath = None,
) -> None:
    """The scheduler: evaluate now, and then each interval."""
    from rocmonitor.scheduler import Scheduler

    if port is None and host != LOOPBACK:
        raise typer.BadParameter("--host needs --port.")
    log_to_stderr(with_times=True)
    deployment = open_deployment(config)
    scheduler = Scheduler(deployment)
    deployment.check_channels()
    deployment.store.probe()  # a mistyped URL should fail now, while someone is watching
    names = ", ".join(deployment.names()) or "any monitor that gets data"
    stop = StopSignal()
    with nullcontext() if port is None else _dashboard(scheduler.config, host, port):
        log.info("Evaluating %s every %g seconds.", names, deployment.config.every.total_seconds())
        with scheduler.running():
            stop.wait()
    log.info("Stopped.")


def serve(
    host: Host = LOOPBACK,
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="0 is any free port.")] = 8000,
    config: ConfigPath = None,
) -> None:
    """The dashboard, the HTTP API and /metrics. It evaluates nothing."""
    from rocmonitor.deployment.live_config import LiveConfig

    log_to_stderr(with_times=True)
    deployment = open_deployment(config)
    deployment.store.probe()  # a mistyped URL should fail now, while someone is watching
    stop = StopSignal()
    with _dashboard(LiveConfig(deployment), host, port):
        stop.wait()
    log.info("Stopped.")


@contextmanager
def _dashboard(config: "LiveConfig", host: str, port: int) -> Iterator[None]:
    from rocmonitor.web.server import serving

    with serving(config.current, host, port, lambda: config.is_broken) as url:
        log.info("The dashboard is at %s", url)
        yield
