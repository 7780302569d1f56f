"""POST /predict. It is plain ASGI, since a framework's routing would cost as much as judging the image."""

import asyncio
from concurrent.futures import Future
from operator import attrgetter

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from linelens.core.errors import SettingsError
from linelens.core.threads import available_cores
from linelens.line.inspection import Inspection, Shot, clean_part_id
from linelens.line.monitor import Monitor
from linelens.line.web.bodies import OPENAPI_BODY, BodyReader
from linelens.line.web.responses import as_json
from linelens.runtime.model import Model
from linelens.runtime.result import VERDICTS

_DECODE_INLINE_BYTES = 64_000
_ADVICE = "Send the image itself as the body, not a form, as in: curl --data-binary @part.png"
_RESULT = {
    "type": "object",
    "description": "Also one field per target, with its `_confidence` and `_risk`, or its `_low` and `_high`.",
    "properties": {
        "verdict": {"enum": list(VERDICTS)},
        **{name: {"type": "string"} for name in ("reason", "file", "result_kind", "judged_at", "model_checksum")},
        **{name: {"type": ["string", "null"]} for name in ("part_id", "camera", "product", "check")},
        "frame": {"type": "integer"},
        "result_id": {"type": ["integer", "null"]},
        "anomaly": {"type": ["number", "null"]},
        "findings": {"type": "array", "description": "Each has `label`, `score`, `box_xyxy`, `area` and `length`."},
    },
}
OPENAPI = {
    "summary": "Judge one image",
    "description": "The body is the image file itself. An image that cannot be judged gives the verdict `fault`.",
    "parameters": [{"name": name, "in": "query", "schema": {"type": "string"}} for name in ("part_id", "camera")],
    "requestBody": OPENAPI_BODY,
    "responses": {
        "200": {"description": "The stored result", "content": {"application/json": {"schema": _RESULT}}},
        "408": {"description": "The body took longer than `upload_timeout_s`"},
        "413": {"description": "The body is larger than `max_upload_mb`"},
        "415": {"description": "The body is a form"},
        "422": {"description": "The part id or the camera is not valid"},
        "503": {"description": "The queue is full, or the history cannot be written"},
    },
}


class Uploads:
    """ASGI middleware that answers POST /predict, and passes on everything else."""

    def __init__(self, app: ASGIApp, monitor: Monitor) -> None:
        self._app, self._monitor = app, monitor
        http, queue_mb = monitor.config.http, monitor.config.sources[0].queue_mb
        self._bodies = BodyReader(http.max_upload_mb, queue_mb, http.upload_timeout_s, _ADVICE)
        self._decoders = asyncio.Semaphore(available_cores())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"] != "/predict":
            await self._app(scope, receive, send)
            return
        try:
            inspection = await self._predict(Request(scope, receive))
            response = as_json(inspection.record(), 200 if inspection.id else 503)
        except HTTPException as refusal:
            response = JSONResponse({"detail": refusal.detail}, refusal.status_code, refusal.headers)
        except SettingsError as error:
            response = JSONResponse({"detail": str(error)}, 422)
        except ClientDisconnect:
            return
        await response(scope, receive, send)

    def _reader(self, camera: str) -> Model:
        """A model that reads colour, if any that may judge this camera's next frame does."""
        slots = [product.slots[camera] for product in self._monitor.station.products]
        return min((model for slot in slots for model in (slot.model, slot.shadow) if model), key=attrgetter("grey"))

    async def _predict(self, request: Request) -> Inspection:
        if request.method != "POST":
            raise HTTPException(405, "POST an image file as the body.", {"Allow": "POST"})
        monitor = self._monitor
        camera = monitor.camera(request.query_params.get("camera"))
        answer: Future[Inspection] = Future()
        answer.set_running_or_notify_cancel()
        named = request.query_params.get("part_id", "").strip() or None
        with monitor.receiving(camera.name, named) as taken:
            part_id = named and clean_part_id(named)  # within the block, so that a refusal faults the weld
            async with self._bodies.reading(request) as body:
                read = self._reader(camera.name).read
                if len(body) <= _DECODE_INLINE_BYTES:
                    frame = read(body)
                else:
                    async with self._decoders:
                        frame = await asyncio.to_thread(read, body)
            if not camera.uploads.put(Shot(frame, taken, part_id=part_id, encoded=body, reply=answer.set_result)):
                raise HTTPException(503, "The queue is full. Send the image again.", {"Retry-After": "1"})
        return await asyncio.wrap_future(answer)
