"""The routes for people."""

from functools import cache
from importlib.resources import files
from urllib.parse import quote

import vl_convert
from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from rocmonitor.config import ALL
from rocmonitor.deployment import Deployment
from rocmonitor.queries.review import Selection
from rocmonitor.queries.status import read_statuses, read_trend
from rocmonitor.report.front_page import WithTrend, front_page
from rocmonitor.report.monitor_page import read_page
from rocmonitor.report.sections.subject import Target
from rocmonitor.web.lookup import Current, NoSuchMonitor, reading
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
def _summaries(deployment: Deployment) -> list[WithTrend]:
    return read_statuses(deployment, read_trend)


@router.get("/")
def monitors(request: Request, deployment: Current) -> Response:
    summaries = _summaries(deployment)
    is_outage = bool(summaries) and all(each.state == "unreadable" for each, _ in summaries)
    page = front_page(summaries, is_config_broken=request.app.state.is_config_broken())
    return HTMLResponse(page, 503 if is_outage else 200)


@router.get("/monitors/{name:path}")
def monitor(
    request: Request,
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
    try:
        with reading(deployment, name) as snapshot:
            page = read_page(snapshot, selection, log_fpr=log_fpr, target=Target(target, value.strip()))
    except NoSuchMonitor as error:
        if error.renamed_to is None:
            raise
        return RedirectResponse(f"/monitors/{quote(error.renamed_to, safe='')}?{request.url.query}".removesuffix("?"))
    return HTMLResponse(page.html(is_config_broken=request.app.state.is_config_broken()))


@router.get("/static/vega.js")
def vega() -> Response:
    """Pages ask for it by version, so a browser may keep it, and its compiled code, for good."""
    return Response(vega_bundle(), headers={"Cache-Control": "private, max-age=31536000"}, media_type="text/javascript")


@router.get("/static/{file}")
def static(file: str) -> Response:
    if file not in STATIC:
        raise HTTPException(404)
    return Response((files("rocmonitor.report") / "static" / file).read_bytes(), media_type=STATIC[file])
