"""The routes for people."""

from functools import cache
from importlib.resources import files

import vl_convert
from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import HTMLResponse

from rocmonitor.config import ALL
from rocmonitor.queries.overview import monitor_summaries
from rocmonitor.queries.review import Review, Selection
from rocmonitor.queries.snapshot import read_monitor
from rocmonitor.report import pages
from rocmonitor.web.api import Current, Named

STATIC = {"style.css": "text/css", "dashboard.js": "text/javascript", "icon.svg": "image/svg+xml"}

router = APIRouter(default_response_class=HTMLResponse)


@cache
def vega_bundle() -> str:
    """Vega and Vega-Lite, from the package that also draws our files. It takes a second or two to put together."""
    return vl_convert.javascript_bundle()  # type: ignore[call-arg]


@router.get("/")
def front_page(deployment: Current) -> str:
    return pages.render("front", monitors=monitor_summaries(deployment))


@router.get("/monitors/{name:path}")
def monitor_page(
    monitor: Named, window: int = 1, segment: str = ALL, since: str = "", until: str = "", log_fpr: bool = False
) -> str:
    with read_monitor(monitor.deployment, monitor.name) as snapshot:
        review = Review(snapshot, Selection(window, segment, since or None, until or None))
        values = pages.monitor_values(review, log_fpr=log_fpr)
        stops = pages.slider_stops(review, values["cutoffs"]) if values["cutoffs"] else []
        return pages.render("monitor", stops=stops, log_fpr=log_fpr, vega_version=vl_convert.__version__, **values)  # type: ignore[attr-defined]


@router.get("/static/vega.js")
def vega() -> Response:
    """Pages ask for it by version, so a browser may keep it, and its compiled code, for good."""
    return Response(vega_bundle(), headers={"Cache-Control": "private, max-age=31536000"}, media_type="text/javascript")


@router.get("/static/{file}")
def static(file: str) -> Response:
    if file not in STATIC:
        raise HTTPException(404)
    return Response((files("rocmonitor.report") / "static" / file).read_bytes(), media_type=STATIC[file])
