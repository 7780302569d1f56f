"""The routes of the page and the API."""

import asyncio
import tempfile
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from datetime import datetime
from pathlib import Path
from typing import IO, Annotated, Literal

import msgspec
from fastapi import FastAPI, HTTPException, Query, Request
from fastapi import Path as PathPart
from fastapi.responses import FileResponse, JSONResponse, Response, StreamingResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp

from linelens import __version__
from linelens.core.errors import FrameError, LinelensError
from linelens.core.text import for_terminal
from linelens.frames.encoding import encode
from linelens.frames.frame import Frame
from linelens.frames.resize import at_most
from linelens.frames.view import to_display
from linelens.line import status
from linelens.line.history import corrections, exports
from linelens.line.history.search import Filter
from linelens.line.history.store import StorageError
from linelens.line.inspection import Inspection
from linelens.line.metrics import Metrics
from linelens.line.monitor import Monitor
from linelens.line.web import uploads
from linelens.line.web.guard import Guard
from linelens.runtime.model import Model

_PAGE = Path(__file__).with_name("page")
_PAGE_POLICY = "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
_MAX_MODEL_MB = 1000
_MAX_ID = 2**63 - 1
_LONGEST_SIDE = 1280
ResultId = Annotated[int, PathPart(ge=0, le=_MAX_ID)]


def _json(value: object, code: int = 200) -> Response:
    return Response(msgspec.json.encode(value), code, media_type="application/json")


def _download(chunks: Iterator[str] | Iterator[bytes], name: str, media_type: str) -> Response:
    return StreamingResponse(chunks, 200, {"Content-Disposition": f'attachment; filename="{name}"'}, media_type)


def _picture(model: Model, frame: Frame, heat: bool) -> Response:
    if frame.pixels is None:
        raise HTTPException(404, "This result has no image.")
    shown = to_display(frame.pixels, model.card.view)
    if heat:
        with suppress(FrameError):  # a frame of the wrong shape is worth seeing all the same
            shown = model.explain(frame).overlay()
    return Response(encode(at_most(shown, _LONGEST_SIDE), ".jpg"), media_type="image/jpeg")


def _add_live_routes(app: FastAPI, monitor: Monitor) -> None:
    shown: OrderedDict[int, Inspection] = OrderedDict()  # so that a page gets the image of the verdict that it shows

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return FileResponse(_PAGE / "index.html", headers={"Content-Security-Policy": _PAGE_POLICY})

    @app.get("/health", responses={503: {"description": "No part can be inspected; `reason` says why"}})
    async def health() -> Response:
        """Whether a part can be inspected now, with the alarms and the count of every frame."""
        state = status.health(monitor)
        return _json(state, 200 if state["ready"] else 503)

    @app.get("/metrics", response_class=Response)
    async def metrics() -> Response:
        """For Prometheus."""
        return Response(generate_latest(Metrics(monitor)), media_type=CONTENT_TYPE_LATEST)

    @app.get("/api/status")
    async def get_status() -> Response:
        """Everything that the live page shows."""
        if latest := monitor.live.latest():
            shown[latest.id] = latest
            if len(shown) > 8:
                shown.popitem(last=False)
        return _json(status.status(monitor, latest))

    @app.get("/api/live/{result_id}.jpg", include_in_schema=False)
    def live_image(result_id: ResultId, heat: bool = True) -> Response:
        entry = shown.get(result_id)
        if entry is None or entry.shot is None:
            raise HTTPException(404, "This frame is no longer live.")
        return _picture(entry.model, entry.shot.frame, heat)

    @app.put("/api/model", openapi_extra={"requestBody": uploads.OPENAPI["requestBody"]})
    async def swap_model(request: Request, name: Annotated[str, Query(max_length=200)] = "uploaded.onnx") -> Response:
        """Run the model file in the body from the next frame on. A bad file is refused, and the old model stays."""
        data = await uploads.read_body(request, _MAX_MODEL_MB)
        model = await asyncio.to_thread(monitor.station.slot().swap, data, for_terminal(name))
        return _json({"name": model.name, "model_checksum": model.checksum})


def _add_history_routes(app: FastAPI, monitor: Monitor) -> None:
    history = monitor.history

    @app.get("/api/results")
    def results(
        after: Annotated[int, Query(ge=0, le=_MAX_ID)] = 0, limit: Annotated[int, Query(ge=1, le=10_000)] = 1000
    ) -> Response:
        """Stored results with an id above `after`, oldest first."""
        return _json(history.records("WHERE results.id > ? ORDER BY results.id LIMIT ?", after, limit))

    @app.get("/api/results.csv", response_class=Response)
    def results_csv(since: datetime | None = None, part_id: str = "") -> Response:
        """The whole history, or that since a time or of one part."""
        rows = exports.results_csv(
            history, Filter(since.timestamp() if since and since.year > 1970 else 0, part_id=part_id)
        )
        return _download(rows, "results.csv", "text/csv")

    @app.get("/api/gallery")
    def gallery(
        show: Literal["unlabelled", "reject", "review", "pass", "labelled"] = "unlabelled",
        part_id: str = "",
        before: Annotated[int, Query(ge=0, le=_MAX_ID)] = _MAX_ID,
        limit: Annotated[int, Query(ge=1, le=200)] = 48,
    ) -> Response:
        """Results with a saved image, newest first, and the classes that they can be given."""
        targets = [target for target in monitor.model.card.targets if target.is_class]
        classes = {
            target.name: [*target.classes, *corrections.added_classes(history, "", target)] for target in targets
        }
        records = corrections.gallery(history, show, Filter(part_id=part_id), before, limit)
        items = [{"result": each, "labels": corrections.labels_of(history, each["result_id"])} for each in records]
        return _json({"classes": classes, "items": items})

    @app.get("/api/images/{result_id}.jpg", response_class=Response)
    def saved_image(result_id: ResultId, heat: bool = False) -> Response:
        """A saved image, for display. Its heat map is that of the running model."""
        path, model = monitor.images.find(result_id), monitor.model
        return _picture(model, model.read(path) if path else Frame(None), heat)

    @app.put("/api/labels/{result_id}")
    async def label(result_id: ResultId, target: str, label: str | None = None) -> Response:
        """Label a saved image. A new name adds a class; no name takes the label back."""
        targets = {each.name: each for each in monitor.model.card.targets if each.is_class}
        if target not in targets:
            raise HTTPException(422, f"The model's class targets are: {', '.join(targets) or 'none'}.")
        await asyncio.to_thread(corrections.correct, history, result_id, "", targets[target], label)
        return _json(corrections.labels_of(history, result_id))

    @app.get("/api/dataset.zip", response_class=Response)
    def dataset() -> Response:
        """The labelled images and a labels.csv: unpacked, a dataset for `linelens train`."""
        with ExitStack() as until_sent:
            file = until_sent.enter_context(tempfile.TemporaryFile())
            exports.write_dataset(history, monitor.images, file)
            until_sent.pop_all()
        return _download(_contents(file), "corrections.zip", "application/zip")


def _contents(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        file.seek(0)
        while chunk := file.read(1 << 20):
            yield chunk


def _explain_error(_request: Request, error: Exception) -> Response:
    return JSONResponse({"detail": str(error)}, 503 if isinstance(error, StorageError | OSError) else 422)


def build_app(monitor: Monitor) -> ASGIApp:
    app = FastAPIOffline(
        title="linelens monitor", version=__version__, redoc_url=None, swagger_ui_parameters={"validatorUrl": None}
    )
    _add_live_routes(app, monitor)
    _add_history_routes(app, monitor)
    app.mount("/page", StaticFiles(directory=_PAGE))
    for kind in (LinelensError, OSError, ClientDisconnect):
        app.add_exception_handler(kind, _explain_error)
    schema = app.openapi()
    schema["paths"] = {"/predict": {"post": uploads.OPENAPI}, **schema["paths"]}
    return Guard(uploads.Uploads(app, monitor), monitor.config.http.token)
