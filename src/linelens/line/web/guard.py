"""Keeps strangers, and other websites open in the operator's browser, away from the monitor."""

import base64
import hmac
import re
from contextlib import suppress
from functools import lru_cache

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from linelens.line.config import is_loopback

_HEADERS = [
    (b"cache-control", b"no-store"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
    (b"x-frame-options", b"DENY"),
]


class Guard:
    """ASGI middleware around every route."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        await (self._refusal(scope) or self._app)(scope, receive, send_guarded)

    def _refusal(self, scope: Scope) -> JSONResponse | None:
        headers = dict(scope["headers"])
        host = headers.get(b"host", b"")
        if not self._token and not _names_loopback(host):  # a website may point its own name at 127.0.0.1
            return JSONResponse({"detail": "Without a token, open the monitor as 127.0.0.1 or localhost."}, 403)
        is_foreign = headers.get(b"sec-fetch-site", b"none") not in (b"none", b"same-origin")
        is_link_to_page = scope["path"] == "/" and headers.get(b"sec-fetch-dest") == b"document"
        origin = headers.get(b"origin")
        if (is_foreign and not is_link_to_page) or (origin is not None and origin.partition(b"://")[2] != host):
            return JSONResponse({"detail": "Requests from other websites are refused."}, 403)
        if self._token and not hmac.compare_digest(_offered(headers.get(b"authorization", b"")), self._token):
            detail = "Send the token as `Authorization: Bearer TOKEN`, or as the password of any user name."
            return JSONResponse(
                {"detail": detail}, 401, {"WWW-Authenticate": 'Basic realm="linelens", charset="UTF-8"'}
            )
        return None


@lru_cache(maxsize=16)
def _names_loopback(host: bytes) -> bool:
    return is_loopback(re.sub(r":\d+$", "", host.decode("latin-1").lower()).strip("[]"))


def _offered(authorization: bytes) -> bytes:
    """The token of a program (Bearer) or of a browser's sign-in box (Basic)."""
    scheme, _, value = authorization.partition(b" ")
    if scheme.lower() == b"basic":
        with suppress(ValueError):
            return base64.b64decode(value).partition(b":")[2]
    return value if scheme.lower() == b"bearer" else b""
