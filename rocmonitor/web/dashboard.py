"""The routes for people."""

from functools import cache
from importlib.resources import files

import vl_convert
from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import HTMLResponse

from rocmonitor.config import ALL
from rocmonitor.deployment import Deployment
from rocmonitor.queries.review import Selection
from rocmonitor.queries.status import read_statuses, read_trend
from rocmonitor.report.front_page import front_page
from rocmonitor.report.monitor_page import read_page
from rocmonitor.report.sections.subject import Target
from rocmonitor.web.lookup import Current, reading
from rocmonitor.web.shared_reads import SharedRead

STATIC = {
    "style.css": "text/css",
    "dashboard.js": "text/javascript",
    "refresh.js": "text/javascript",
    "icon.svg": "image/svg+xml",
}

router = APIRouter(default_response_class=HTMLResponse)


@cache
def vega_bundle() -> str:
    """Vega and Vega-Lite, from the package that also draws our files. It takes a second or two to put together."""
    return vl_convert.javascript_bundle()  # type: ignore[call-arg]


@SharedRead
def _front_page(deployment: Deployment) -> tuple[str, int]:
    summaries = read_statuses(deployment, read_trend)
    is_outage = bool(summaries) and all(each.state == "unreadable" for each, _ in summaries)
    return front_page(summaries), 503 if is_outage else 200


@router.get("/")
def monitors(deployment: Current) -> Response:
    return HTMLResponse(*_front_page(deployment))


@router.get("/monitors/{name:path}")
def monitor(
    name: str,
    deployment: Current,
    window: int = 1,
    segment: str = ALL,
    since: str = "",
    until: str = "",
    log_fpr: bool = False,
    target: str = "threshold",
    value: str = "",
) -> Response:
    selection = Selection(window, segment, since or None, until or None)
    with reading(deployment, name) as snapshot:
        page = read_page(snapshot, selection, log_fpr=log_fpr, target=Target(target, value.strip()))
    return HTMLResponse(page.html())


@router.get("/static/vega.js")
def vega() -> Response:
    """Pages ask for it by version, so a browser may keep it, and its compiled code, for good."""
    return Response(vega_bundle(), headers={"Cache-Control": "private, max-age=31536000"}, media_type="text/javascript")


@router.get("/static/{file}")
def static(file: str) -> Response:
    if file not in STATIC:
        raise HTTPException(404)
    return Response((files("rocmonitor.report") / "static" / file).read_bytes(), media_type=STATIC[file])
