"""The routes for programs. Their JSON is that of the CLI."""

from dataclasses import asdict
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Request, Response

from rocmonitor.config import ALL
from rocmonitor.deployment import Deployment
from rocmonitor.errors import InputError, StoreError, did_you_mean
from rocmonitor.monitor import Monitor
from rocmonitor.queries.overview import monitor_summaries
from rocmonitor.queries.snapshot import read_monitor
from rocmonitor.queries.tables import read_alerts, read_batches, read_history
from rocmonitor.report.json_text import to_json
from rocmonitor.web import metrics
from rocmonitor.web.bodies import receive

OF_MONITOR = "/api/monitors/{name:path}"

router = APIRouter()


def _deployment(request: Request) -> Deployment:
    deployment: Deployment = request.app.state.deployment()
    return deployment


Current = Annotated[Deployment, Depends(_deployment)]


def _monitor(name: str, request: Request, deployment: Current) -> Monitor:
    """As in the CLI, rows may start a new monitor where the config names none."""
    may_be_new = request.method == "POST" and not deployment.config.monitors
    if not may_be_new and name not in (names := deployment.names()):
        raise HTTPException(404, f'There is no monitor "{name}".{did_you_mean(name, names)}')
    return Monitor.open(name, deployment)


Named = Annotated[Monitor, Depends(_monitor)]


def json_response(value: object, status: int = 200) -> Response:
    return Response(to_json(value, indent=None), status, media_type="application/json")


@router.api_route("/healthz", methods=["GET", "HEAD"])
def health(deployment: Current) -> Response:
    try:
        with deployment.store.read():
            return json_response({"status": "ok"})
    except StoreError:
        return json_response({"status": "the database cannot be reached"}, 503)  # anyone may ask, so no details


@router.get("/metrics")
def gauges(deployment: Current) -> Response:
    return Response(metrics.exposition(monitor_summaries(deployment)), media_type=metrics.CONTENT_TYPE)


@router.get("/api/monitors")
def monitors(deployment: Current) -> Response:
    return json_response(
        [{"monitor": each.name, "state": each.state, "reason": each.reason} for each in monitor_summaries(deployment)]
    )


@router.get(f"{OF_MONITOR}/history")
def history(
    monitor: Named, window: int = 1, segment: str = ALL, since: str | None = None, until: str | None = None
) -> Response:
    with read_monitor(monitor.deployment, monitor.name) as snapshot:
        return json_response(read_history(snapshot, window, segment, since, until))


@router.get(f"{OF_MONITOR}/roc")
def curve(monitor: Named, segment: str = ALL, since: str | None = None, until: str | None = None) -> Response:
    roc = monitor.counters(since, until, segment).roc(monitor.config.higher_is)
    return json_response(roc.curve().to_dict("records"))


@router.get(f"{OF_MONITOR}/alerts")
def alerts(monitor: Named) -> Response:
    with read_monitor(monitor.deployment, monitor.name) as snapshot:
        return json_response(read_alerts(snapshot))


@router.get(f"{OF_MONITOR}/batches")
def batches(monitor: Named) -> Response:
    with read_monitor(monitor.deployment, monitor.name) as snapshot:
        return json_response(read_batches(snapshot))


@router.get(f"{OF_MONITOR}/status")
def status(monitor: Named) -> Response:
    return json_response(asdict(monitor.status()))


@router.post(f"{OF_MONITOR}/scores")
async def add_scores(
    request: Request,
    monitor: Named,
    batch: str | None = None,
    replace: bool = False,
    append: bool = False,
    reference: bool = False,
    at: str | None = None,
) -> Response:
    _check_options(request, "batch", "replace", "append", "reference", "at")
    if replace and append:
        raise InputError("Give replace or append, not both.")
    add = partial(monitor.ingest, batch=batch, replace=replace, append=append, reference=reference, at=at)
    return json_response(asdict(await receive(request, add)))


@router.post(f"{OF_MONITOR}/labels")
async def add_labels(request: Request, monitor: Named, batch: str | None = None) -> Response:
    _check_options(request, "batch")
    return json_response(asdict(await receive(request, partial(monitor.add_labels, batch=batch))))


def _check_options(request: Request, *known: str) -> None:
    """A mistyped one would store the rows as something else."""
    for option in request.query_params.keys() - set(known):
        hint = did_you_mean(option, known) or f" There is: {', '.join(known)}."
        raise InputError(f'There is no option "{option}".{hint} Nothing was stored.')
