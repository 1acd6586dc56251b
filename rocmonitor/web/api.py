"""The routes for programs. Their JSON is that of the CLI."""

from dataclasses import asdict
from functools import partial

from fastapi import APIRouter, Request, Response

from rocmonitor.config import ALL
from rocmonitor.errors import InputError, StoreError, did_you_mean
from rocmonitor.queries.causes import cause_rows, read_explanation
from rocmonitor.queries.pooled_range import pool_range
from rocmonitor.queries.status import Status, read_status, read_statuses, worst_first
from rocmonitor.queries.tables import read_alerts, read_batches, read_history, read_log
from rocmonitor.queries.versions import read_versions
from rocmonitor.report.json_text import to_json
from rocmonitor.web import metrics
from rocmonitor.web.bodies import receive
from rocmonitor.web.lookup import Current, Writable, reading

OF_MONITOR = "/api/monitors/{name:path}"

router = APIRouter()


def json_response(value: object, status: int = 200) -> Response:
    """Answer with JSON in which times and infinities are written as the CLI writes them."""
    return Response(to_json(value, indent=None), status, media_type="application/json")


@router.api_route("/healthz", methods=["GET", "HEAD"])
def health(deployment: Current) -> Response:
    try:
        deployment.store.probe()
    except StoreError:
        return json_response({"status": "the database cannot be read"}, 503)  # anyone may ask, so no details
    return json_response({"status": "ok"})


@router.get("/metrics")
def gauges(deployment: Current) -> Response:
    return Response(metrics.exposition(deployment), media_type=metrics.CONTENT_TYPE)


@router.get("/api/monitors")
def monitors(deployment: Current) -> Response:
    found: list[tuple[Status, None]] = worst_first(read_statuses(deployment))
    return json_response([{"monitor": each.monitor, "state": each.state, "reason": each.reason} for each, _ in found])


@router.get(f"{OF_MONITOR}/history")
def history(
    name: str,
    deployment: Current,
    window: int = 1,
    segment: str = ALL,
    since: str | None = None,
    until: str | None = None,
) -> Response:
    with reading(deployment, name) as snapshot:
        return json_response(read_history(snapshot, window, segment, since, until))


@router.get(f"{OF_MONITOR}/roc")
def curve(
    name: str,
    deployment: Current,
    segment: str = ALL,
    since: str | None = None,
    until: str | None = None,
    version: str | None = None,
) -> Response:
    with reading(deployment, name) as snapshot:
        rows = pool_range(snapshot, segment, since, until, version, with_pending=False)
    points = rows.fair.roc(snapshot.config.higher_is).curve()
    return json_response((points.assign(version=rows.version) if rows.version else points).to_dict("records"))


@router.get(f"{OF_MONITOR}/versions")
def versions(name: str, deployment: Current) -> Response:
    with reading(deployment, name) as snapshot:
        return json_response(read_versions(snapshot))


@router.get(f"{OF_MONITOR}/alerts")
def alerts(name: str, deployment: Current) -> Response:
    with reading(deployment, name) as snapshot:
        return json_response(read_alerts(snapshot))


@router.get(f"{OF_MONITOR}/explain")
def explain(name: str, deployment: Current, since: str | None = None, until: str | None = None) -> Response:
    with reading(deployment, name) as snapshot:
        return json_response(cause_rows(read_explanation(snapshot, since, until)))


@router.get(f"{OF_MONITOR}/batches")
def batches(name: str, deployment: Current) -> Response:
    with reading(deployment, name) as snapshot:
        return json_response(read_batches(snapshot))


@router.get(f"{OF_MONITOR}/log")
def log(name: str, deployment: Current, since: str | None = None, until: str | None = None) -> Response:
    with reading(deployment, name) as snapshot:
        return json_response(read_log(snapshot, since, until))


@router.get(f"{OF_MONITOR}/status")
def status(name: str, deployment: Current) -> Response:
    with reading(deployment, name) as snapshot:
        return json_response(asdict(read_status(snapshot)))


@router.post(f"{OF_MONITOR}/scores")
async def add_scores(
    request: Request,
    monitor: Writable,
    batch: str | None = None,
    replace: bool = False,
    append: bool = False,
    reference: bool = False,
    at: str | None = None,
    by: str = "",
    note: str | None = None,
) -> Response:
    _check_options(request, "batch", "replace", "append", "reference", "at", "by", "note")
    author = by or "a caller of the HTTP API"  # and not the user who runs the server
    add = partial(
        monitor.ingest, batch=batch, replace=replace, append=append, reference=reference, at=at, by=author, note=note
    )
    return json_response(asdict(await receive(request, add)))


@router.post(f"{OF_MONITOR}/labels")
async def add_labels(request: Request, monitor: Writable, batch: str | None = None, at: str | None = None) -> Response:
    _check_options(request, "batch", "at")
    return json_response(asdict(await receive(request, partial(monitor.add_labels, batch=batch, at=at))))


def _check_options(request: Request, *known: str) -> None:
    """Refuse an unknown option, as a mistyped one would store the rows as something else."""
    for option in request.query_params.keys() - set(known):
        hint = did_you_mean(option, known) or f" There is: {', '.join(known)}."
        raise InputError(f'There is no option "{option}".{hint} Nothing was stored.')
