"""POST /predict. It is plain ASGI, since a framework's routing would cost as much as judging the image."""

import asyncio
from concurrent.futures import Future

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from linelens.core.threads import available_cores
from linelens.line.inspection import Inspection, Shot
from linelens.line.monitor import Monitor
from linelens.runtime.result import VERDICTS

_MAX_PART_ID = 200
_DECODE_INLINE_BYTES = 64_000
_RESULT = {
    "type": "object",
    "description": "Also one field per target, with its `_confidence`, or its `_low` and `_high`.",
    "properties": {
        "verdict": {"enum": list(VERDICTS)},
        **{name: {"type": "string"} for name in ("reason", "file", "result_kind", "judged_at", "model_checksum")},
        "frame": {"type": "integer"},
        "result_id": {"type": ["integer", "null"]},
        "part_id": {"type": ["string", "null"]},
    },
}
OPENAPI = {
    "summary": "Judge one image",
    "description": "The body is the image file itself. An image that cannot be judged gives the verdict `fault`.",
    "parameters": [{"name": "part_id", "in": "query", "schema": {"type": "string", "maxLength": _MAX_PART_ID}}],
    "requestBody": {
        "required": True,
        "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
    },
    "responses": {
        "200": {"description": "The stored result", "content": {"application/json": {"schema": _RESULT}}},
        "413": {"description": "The body is larger than `max_upload_mb`"},
        "415": {"description": "The body is a form"},
        "422": {"description": "The part id is too long or holds control characters"},
        "503": {"description": "The queue is full, or the history cannot be written"},
    },
}


async def read_body(request: Request, max_mb: float) -> bytes:
    """Refuse a large body by its header, or else as soon as it proves too large."""
    declared = request.headers.get("content-length", "0")
    chunks, size = [], 0
    if int(declared) <= max_mb * 1e6:
        async for chunk in request.stream():
            chunks.append(chunk)
            if (size := size + len(chunk)) > max_mb * 1e6:
                break
        else:
            return b"".join(chunks)
    raise HTTPException(413, f"The upload is larger than the limit of {max_mb:g} MB.")


class Uploads:
    """ASGI middleware that answers POST /predict, and passes on everything else."""

    def __init__(self, app: ASGIApp, monitor: Monitor) -> None:
        self._app, self._monitor = app, monitor
        self._decoders = asyncio.Semaphore(available_cores())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"] != "/predict":
            await self._app(scope, receive, send)
            return
        try:
            entry = await self._predict(Request(scope, receive))
            response = Response(msgspec.json.encode(entry.record()), 200 if entry.id else 503, None, "application/json")
        except HTTPException as refusal:
            response = JSONResponse({"detail": refusal.detail}, refusal.status_code, refusal.headers)
        except ClientDisconnect:
            return
        await response(scope, receive, send)

    async def _predict(self, request: Request) -> Inspection:
        monitor = self._monitor
        if request.method != "POST":
            raise HTTPException(405, "POST an image file as the body.", {"Allow": "POST"})
        answer: Future[Inspection] = Future()
        answer.set_running_or_notify_cancel()
        with monitor.receiving() as taken:
            if request.headers.get("content-type", "").startswith("multipart/"):
                raise HTTPException(415, "Send the image itself as the body, as in: curl --data-binary @part.png")
            part_id = request.query_params.get("part_id", "")
            if len(part_id) > _MAX_PART_ID or not part_id.isprintable():
                raise HTTPException(422, f"A part id has up to {_MAX_PART_ID} characters, and no control characters.")
            body = await read_body(request, monitor.config.http.max_upload_mb)
            if len(body) <= _DECODE_INLINE_BYTES:
                frame = monitor.model.read(body)
            else:
                async with self._decoders:
                    frame = await asyncio.to_thread(monitor.model.read, body)
            if not monitor.camera().uploads.put(
                Shot(frame, taken, part_id=part_id or None, encoded=body, reply=answer.set_result)
            ):
                raise HTTPException(503, "The queue is full. Send the image again.", {"Retry-After": "1"})
        return await asyncio.wrap_future(answer)
