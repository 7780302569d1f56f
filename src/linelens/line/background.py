"""The monitor's threads: they stop together, and one that crashes stops them all."""

import asyncio
import logging
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager
from typing import Any, TypeVar

Value = TypeVar("Value")
log = logging.getLogger("linelens")
_JOIN_S = 10.0


def run_loop(work: Coroutine[Any, Any, Value]) -> Value:
    """`asyncio.run` on a selector loop. Windows' default loop closes a listening port after a few reset connections."""
    with asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner:
        return runner.run(work)


class Background:
    """A half-dead monitor would be worse than none, so a crash ends the process for its service manager to restart."""

    def __init__(self) -> None:
        self.stop = threading.Event()
        self.crashed = False
        self._threads: list[threading.Thread] = []

    def start(self, name: str, work: Callable[[], object]) -> None:
        def run() -> None:
            try:
                work()
            except Exception:
                log.exception("The %s thread failed", name)
                self.crashed = True
                self.stop.set()

        thread = threading.Thread(target=run, name=name, daemon=True)
        self._threads.append(thread)
        thread.start()

    def every(self, seconds: float, name: str, work: Callable[[], object]) -> None:
        def repeat() -> None:
            while not self.stop.wait(seconds):
                work()

        self.start(name, repeat)

    def serve(self, name: str, server: AbstractAsyncContextManager[Value]) -> Value:
        """Keep `server` open on an event loop of its own. Returns what it yields, or raises why it cannot start."""
        started: Future[Value] = Future()

        async def hold() -> None:
            try:
                async with server as value:
                    started.set_result(value)
                    await asyncio.to_thread(self.stop.wait)
            except Exception as error:
                if started.done():
                    raise
                started.set_exception(error)

        self.start(name, lambda: run_loop(hold()))
        return started.result()

    def close(self) -> None:
        self.stop.set()
        for thread in self._threads:
            thread.join(_JOIN_S)  # a read from a dead network share may never return
