"""Puts the page and the routes together, and turns every refusal into a sentence."""

from pathlib import Path
from typing import cast

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse, Response
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp

from linelens import __version__
from linelens.core.errors import LinelensError
from linelens.line.history.store import StorageError
from linelens.line.monitor import Monitor
from linelens.line.swap import NeedsConfirmation
from linelens.line.web import uploads
from linelens.line.web.guard import Guard
from linelens.line.web.history_routes import history_routes
from linelens.line.web.label_routes import label_routes
from linelens.line.web.live_routes import live_routes
from linelens.line.web.station_routes import station_routes

_PAGE = Path(__file__).with_name("page")
_PAGE_POLICY = "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"


def _explain_error(_request: Request, error: Exception) -> Response:
    if isinstance(error, NeedsConfirmation):
        return JSONResponse({"detail": str(error), "advice": "To go on all the same, repeat with force=true."}, 409)
    return JSONResponse({"detail": str(error)}, 503 if isinstance(error, StorageError | OSError) else 422)


def _explain_parameters(_request: Request, error: Exception) -> Response:
    sentences = []
    for problem in cast(RequestValidationError, error).errors():
        name, message = "".join(map(str, problem["loc"][1:2])), problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "extra_forbidden":
            message = "no such parameter; /docs lists those of each route"
        elif problem["type"].startswith("datetime"):
            message = "write a time as 2027-01-31T06:00, and the + of an offset as %2B"
        sentences.append(f"{name or 'The filter'}: {message}.")
    return JSONResponse({"detail": " ".join(sentences)}, 422)


def build_app(monitor: Monitor) -> ASGIApp:
    app = FastAPIOffline(
        title="linelens monitor", version=__version__, redoc_url=None, swagger_ui_parameters={"validatorUrl": None}
    )

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return FileResponse(_PAGE / "index.html", headers={"Content-Security-Policy": _PAGE_POLICY})

    app.include_router(live_routes(monitor))
    app.include_router(history_routes(monitor))
    app.include_router(label_routes(monitor))
    app.include_router(station_routes(monitor))
    app.mount("/page", StaticFiles(directory=_PAGE))
    for kind in (LinelensError, OSError, ClientDisconnect):
        app.add_exception_handler(kind, _explain_error)
    app.add_exception_handler(RequestValidationError, _explain_parameters)
    schema = app.openapi()
    schema["paths"] = {"/predict": {"post": uploads.OPENAPI}, **schema["paths"]}
    return Guard(uploads.Uploads(app, monitor), monitor.config.http.token)
