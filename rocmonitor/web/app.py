"""The application: its routes, the check before each, and what an error looks like."""

from collections.abc import Awaitable, Callable
from datetime import UTC, datetime

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from starlette.exceptions import HTTPException

from rocmonitor.deployment import Deployment
from rocmonitor.errors import InputError, RocMonitorError, StoreError
from rocmonitor.report.renderer import render
from rocmonitor.web import api, dashboard
from rocmonitor.web.access import Access
from rocmonitor.web.lookup import NoSuchMonitor

HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


def create_app(
    deployment: Callable[[], Deployment], access: Access, is_config_broken: Callable[[], bool] = lambda: False
) -> FastAPI:
    """Build the application. Each request calls `deployment` anew, so that it follows an edited config."""
    app = FastAPI(openapi_url=None, redirect_slashes=False)  # the generated docs would load scripts from a CDN
    app.state.deployment, app.state.is_config_broken = deployment, is_config_broken
    app.include_router(api.router)
    app.include_router(dashboard.router)
    for kind in (RocMonitorError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _refusal)

    @app.middleware("http")
    async def guard(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
        try:
            access.check(request.method, request.scope["path"], request.headers)
        except HTTPException as error:
            response = _refusal(request, error)
        else:
            response = await answer(request)
        for name, value in HEADERS.items():
            response.headers.setdefault(name, value)
        return response

    return app


def _refusal(request: Request, error: Exception) -> Response:
    status, message = _explain(error)
    if "text/html" in request.headers.get("accept", ""):
        suggestion = error.suggestion if isinstance(error, NoSuchMonitor) else None
        page = render(
            "error", message=message, suggestion=suggestion, is_blind=status in (409, 503), as_of=datetime.now(UTC)
        )
        response: Response = HTMLResponse(page, status)
    else:
        response = api.json_response({"error": message}, status)
    response.headers.update(getattr(error, "headers", None) or {})
    return response


def _explain(error: Exception) -> tuple[int, str]:
    match error:
        case HTTPException():
            return error.status_code, error.detail
        case RequestValidationError():
            return 400, " ".join(f"{problem['loc'][-1]}: {problem['msg']}." for problem in error.errors())
        case InputError():
            return 400, str(error)
        case StoreError():
            return 503, str(error)
    return 409, str(error)  # the settings and the stored data disagree
