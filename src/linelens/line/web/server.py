"""Runs the web app in uvicorn."""

import socket
import sys
import threading

import uvicorn
from starlette.types import ASGIApp

from linelens.core.errors import SettingsError
from linelens.line.background import run_loop
from linelens.line.config import HttpConfig


class WebServer:
    """Binds at once, so that a busy port is found before any frame is judged."""

    def __init__(self, app: ASGIApp, config: HttpConfig) -> None:
        settings = uvicorn.Config(
            app,
            log_config=None,
            access_log=False,
            lifespan="off",
            ws="none",
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=2,
            ssl_certfile=config.certificate,
            ssl_keyfile=config.private_key,
        )
        is_v6 = ":" in config.host
        try:
            settings.load()
            self._socket = socket.create_server(
                (config.host, config.port), family=socket.AF_INET6 if is_v6 else socket.AF_INET
            )
        except OSError as error:
            raise SettingsError(
                f"Cannot serve HTTP on {config.host}, port {config.port}: {error.strerror}. "
                "Check [http], or choose another --port."
            ) from error
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._server, self._running = uvicorn.Server(settings), threading.Lock()
        host = f"[{config.host}]" if is_v6 else config.host
        self.url = f"{'https' if config.certificate else 'http'}://{host}:{self._socket.getsockname()[1]}"

    def run(self) -> None:
        with self._running:
            if self._server.should_exit:
                return
            if sys.platform == "win32":
                run_loop(self._server.serve([self._socket]))
            else:
                self._server.run([self._socket])  # on uvloop, which is faster

    def stop(self) -> None:
        """Returns once the requests in progress have their answers."""
        self._server.should_exit = True
        with self._running:
            self._socket.close()
