"""From a request to the deployment and the monitor that it names."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated

from fastapi import Depends, HTTPException, Request

from rocmonitor.deployment import Deployment
from rocmonitor.errors import did_you_mean, escaped
from rocmonitor.monitor import Monitor
from rocmonitor.queries.snapshot import Snapshot
from rocmonitor.store import logbook


class NoSuchMonitor(HTTPException):
    """A 404. `suggestion` is the monitor that was probably meant, and `renamed_to` the one that had the name."""

    def __init__(self, name: str, known: Sequence[str], renamed_to: str | None = None) -> None:
        self.renamed_to = renamed_to if renamed_to in known else None
        hint = f' It is now called "{renamed_to}".' if renamed_to else did_you_mean(name, known)
        super().__init__(404, f'There is no monitor "{name}".{hint}')
        self.suggestion = next((each for each in known if hint.endswith(f' "{each}"?')), None)


def _deployment(request: Request) -> Deployment:
    deployment: Deployment = request.app.state.deployment()
    return deployment


Current = Annotated[Deployment, Depends(_deployment)]


@contextmanager
def reading(deployment: Deployment, name: str) -> Iterator[Snapshot]:
    """Open the one read transaction of a GET."""
    with deployment.store.read() as connection:
        if name not in (known := deployment.names(connection)):
            raise NoSuchMonitor(name, known, logbook.present_name(connection, escaped(name)))
        yield Snapshot(deployment, connection, name)


def _monitor_to_write(name: str, deployment: Current) -> Monitor:
    """As in the CLI, rows may start a new monitor where the config names none."""
    if deployment.config.monitors and name not in deployment.config.monitors:
        raise NoSuchMonitor(name, deployment.names())
    return Monitor.open(name, deployment)


Writable = Annotated[Monitor, Depends(_monitor_to_write)]
