"""What every source shares: reconnecting, and noticing that it has fallen silent."""

import math
import re
import threading
import time
from abc import ABC, abstractmethod
from pathlib import Path

from linelens.frames.view import View
from linelens.line.background import log
from linelens.line.config import SourceConfig
from linelens.line.inbox import Inbox
from linelens.line.inspection import Shot

_CONNECTING = "the source has not given an image yet"
_RETRY_S = 1.0


class SourceError(Exception):
    """The source is lost. The message is shown and stored, so it holds no password."""


def without_secrets(address: str) -> str:
    """A URL's scheme and host alone: cameras take passwords before the host, in the path and in the query."""
    url = re.fullmatch(r"(\w+://)(?:.*@)?([\w.\-]*(?:\[.*?\])?(?::\d+)?)(.*)", address, re.DOTALL)
    if not url:  # a mistyped one may hold a password all the same
        return re.sub(r"^(?![A-Za-z]:[/\\]).*:.*@", "", address)
    is_ambiguous = re.search(r"://.*[/?].*@", address)  # the @ may be part of a password in the path or query
    return url[1] + ("camera" if is_ambiguous else url[2])


def history_paths(folder: Path) -> list[Path]:
    """What a source must pass over, should the history lie among its files, or be their very folder."""
    folder = folder.resolve()
    return [folder, *(folder / name for name in ("images", "models", "opcua", "reserve"))]


class Source(ABC):
    """Fills an inbox from a thread of its own."""

    Settings: type[SourceConfig] = SourceConfig
    """The keys of its table in the TOML file."""
    streaming = True
    """Whether frames come at their own pace, without pause, wanted or not."""
    writes_files = False
    """Whether a picture may come well after it was taken, and overtake another."""
    writers = 1
    """How many cameras seem to have shared it before the start."""

    def __init__(self, config: SourceConfig, view: View) -> None:
        self.config, self.view, self.grey = config, view, view.reads_grey
        self.name = without_secrets(config.address)
        self.inbox = Inbox(config.queue_mb)
        self.problem = _CONNECTING
        self.ended = False
        self._last_sign = math.inf
        self._lock = threading.Lock()

    @property
    def backlog(self) -> int:
        """How many pictures have piled up, as while the monitor was down, and have yet to be judged."""
        return 0

    @abstractmethod
    def read(self, stop: threading.Event) -> None:
        """Connect, then call `deliver` or `idle` until `stop` is set. Raises SourceError."""

    def trigger(self) -> None:  # noqa: B027
        """The PLC wants a frame. A running camera has nothing to do."""

    def expect(self, *, is_gate_open: bool) -> None:  # noqa: B027
        """The PLC has raised Trigger or Gate, even if in vain, or has dropped Gate."""

    def run(self, stop: threading.Event) -> None:
        self._last_sign = time.perf_counter()
        while not (stop.is_set() or self.ended):
            try:
                self.read(stop)
            except SourceError as error:
                self._lose(str(error))
                stop.wait(_RETRY_S)

    def deliver(self, shot: Shot) -> None:
        self.inbox.put(shot)
        self.alive()

    def idle(self, complete_until: float) -> None:
        """All is well, and every frame taken before that moment has been delivered."""
        self.inbox.complete_until = complete_until
        self.alive()

    def alive(self) -> None:
        self._last_sign = time.perf_counter()
        if self.problem:
            with self._lock:
                if self.problem != _CONNECTING:
                    log.info("%s is back.", self.name)
                self.problem = ""

    def watch(self) -> None:
        """Called from another thread, since a frozen source may never return from a read."""
        if not self.ended and time.perf_counter() - self._last_sign > self.config.timeout_s:
            self._lose(f"nothing new for {self.config.timeout_s:g} s")

    def _lose(self, why: str) -> None:
        """One fault per outage."""
        with self._lock:
            if self.problem in ("", _CONNECTING):
                self.problem = f"lost the source {self.name}: {why}"
                log.warning("Lost the source %s: %s. Trying again.", self.name, why)
                self.inbox.report(self.problem)
