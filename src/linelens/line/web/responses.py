"""JSON, downloads and pictures as HTTP responses."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import replace

import msgspec
from starlette.exceptions import HTTPException
from starlette.responses import Response, StreamingResponse

from linelens.frames.encoding import encode
from linelens.frames.frame import Frame
from linelens.frames.resize import at_most
from linelens.frames.view import to_display
from linelens.line.web.queries import PictureQuery
from linelens.runtime.model import Model

_DRAWING = threading.Lock()
"""One picture at a time, so that a page full of thumbnails leaves the other cores to judging."""


def as_json(value: object, code: int = 200) -> Response:
    return Response(msgspec.json.encode(value), code, media_type="application/json")


def as_download(chunks: Iterator[str] | Iterator[bytes], name: str, media_type: str) -> Response:
    return StreamingResponse(chunks, 200, {"Content-Disposition": f'attachment; filename="{name}"'}, media_type)


def as_picture(model: Model, read: Callable[[], Frame], query: PictureQuery) -> Response:
    """Without findings, which the page draws from the result itself."""
    with _DRAWING:
        frame = read()
        if frame.pixels is None:
            raise HTTPException(404, "This result has no image.")
        explanation = model.explain(frame) if query.heat else None
        if explanation and explanation.pixels is not None:
            shown = replace(explanation, result=replace(explanation.result, findings=[])).overlay()
        else:  # a frame that cannot be judged is worth seeing all the same
            shown = to_display(frame.pixels, model.card.view)
        return Response(encode(at_most(shown, query.side), ".jpg"), media_type="image/jpeg")
