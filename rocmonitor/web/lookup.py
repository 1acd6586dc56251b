"""From a request to the deployment and the monitor that it names."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated

from fastapi import Depends, HTTPException, Request

from rocmonitor.deployment import Deployment
from rocmonitor.errors import did_you_mean
from rocmonitor.monitor import Monitor
from rocmonitor.queries.snapshot import Snapshot


class NoSuchMonitor(HTTPException):
    """A 404. `suggestion` is the monitor that was probably meant, or None."""

    def __init__(self, name: str, known: Sequence[str]) -> None:
        hint = did_you_mean(name, known)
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
            raise NoSuchMonitor(name, known)
        yield Snapshot(deployment, connection, name)


def _monitor_to_write(name: str, deployment: Current) -> Monitor:
    """As in the CLI, rows may start a new monitor where the config names none."""
    if deployment.config.monitors and name not in deployment.config.monitors:
        raise NoSuchMonitor(name, deployment.names())
    return Monitor.open(name, deployment)


Writable = Annotated[Monitor, Depends(_monitor_to_write)]
