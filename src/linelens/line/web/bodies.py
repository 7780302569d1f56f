"""Reads the bodies of uploads within bounds, so that clients which stall cannot take the line PC's memory."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from starlette.exceptions import HTTPException
from starlette.requests import Request

OPENAPI_BODY = {
    "required": True,
    "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
}


class BodyReader:
    """Bounds each body's size and time, and the size of all that are held at once. For one event loop."""

    def __init__(self, max_mb: float, total_mb: float, timeout_s: float, advice: str) -> None:
        """`advice` tells a client that sent a form what to do instead."""
        self._max_bytes, self._total_bytes = max_mb * 1e6, max(max_mb, total_mb) * 1e6
        self._timeout_s, self._advice = timeout_s, advice
        self.held_bytes = 0

    @asynccontextmanager
    async def reading(self, request: Request) -> AsyncIterator[bytes]:
        """Yields the body, which counts as held until the block ends. Raises HTTPException."""
        if request.headers.get("content-type", "").lower().startswith("multipart/"):
            raise HTTPException(415, self._advice)
        self._check(int(request.headers.get("content-length", "0")))
        chunks, size = [], 0
        try:
            try:
                async with asyncio.timeout(self._timeout_s):
                    async for chunk in request.stream():
                        chunks.append(chunk)
                        size += len(chunk)
                        self.held_bytes += len(chunk)
                        self._check(size)
            except TimeoutError:
                late = f"The upload was not complete after {self._timeout_s:g} s."
                raise HTTPException(408, late, {"Connection": "close"}) from None
            chunks[:] = [b"".join(chunks)]
            yield chunks[0]
        finally:
            chunks.clear()  # an exception's traceback would keep them
            self.held_bytes -= size

    def _check(self, size: int) -> None:
        if size > self._max_bytes:
            raise HTTPException(413, f"The upload is larger than the limit of {self._max_bytes / 1e6:g} MB.")
        if self.held_bytes > self._total_bytes:
            raise HTTPException(503, "Too many uploads are under way. Send it again.", {"Retry-After": "1"})
