"""Commands that evaluate or serve."""

import logging
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from queue import SimpleQueue
from typing import TYPE_CHECKING, Annotated

import typer

from rocmonitor.cli.options import AnyName, ConfigPath, Now, open_deployment
from rocmonitor.cli.output import log_to_stderr, say
from rocmonitor.errors import RocMonitorError

if TYPE_CHECKING:
    from rocmonitor.deployment import Deployment

LOOPBACK = "127.0.0.1"
GRACE_SECONDS = 8  # Docker kills a process ten seconds after SIGTERM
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
    _check_database(deployment)
    names = ", ".join(deployment.names()) or "any monitor that gets data"
    _on_stop_signal(scheduler.ask_to_stop)
    with nullcontext() if port is None else _dashboard(scheduler.config.current, host, port):
        log.info("Evaluating %s every %g seconds.", names, deployment.config.every.total_seconds())
        scheduler.run()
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
    _check_database(deployment)
    stops: SimpleQueue[None] = SimpleQueue()  # unlike an Event, it is safe in a signal handler
    _on_stop_signal(lambda: stops.put(None))
    with _dashboard(LiveConfig(deployment).current, host, port):
        while stops.empty():  # the handler of a signal that lands on another thread runs only once this one wakes
            time.sleep(0.2)
    log.info("Stopped.")


@contextmanager
def _dashboard(deployment: Callable[[], "Deployment"], host: str, port: int) -> Iterator[None]:
    from rocmonitor.web.server import serving

    with serving(deployment, host, port) as url:
        log.info("The dashboard is at %s", url)
        yield


def _on_stop_signal(stop: Callable[[], None]) -> None:
    """Call `stop` on SIGTERM or Ctrl-C, and end the process by force if that takes too long."""

    def handle(*_: object) -> None:
        watchdog = threading.Timer(GRACE_SECONDS, _exit_now)
        watchdog.daemon = True
        watchdog.start()
        stop()

    for stopping in (signal.SIGTERM, signal.SIGINT):
        signal.signal(stopping, handle)


def _exit_now() -> None:
    log.warning("Stopped without waiting for work that is stuck. The next run finishes it.")
    os._exit(0)  # a normal exit would wait for the stuck thread


def _check_database(deployment: "Deployment") -> None:
    """A mistyped URL should fail now, while someone is watching."""
    with deployment.store.read():
        pass
