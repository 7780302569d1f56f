"""One camera of the station: its source, its queues, and how its pictures relate to triggers."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from linelens.frames.frame import Frame
from linelens.line.config import SourceConfig
from linelens.line.inbox import Inbox
from linelens.line.inspection import Shot
from linelens.line.sources.base import Source

_QUIET_MS, _WIRED_QUIET_MS = 300.0, 20.0


class Camera:
    """Without a source, its pictures are the uploads."""

    def __init__(self, config: SourceConfig, source: Source | None, *, is_alone: bool) -> None:
        self.name, self.config, self.source = config.name, config, source
        self.uploads = Inbox(config.queue_mb)
        self.inbox = source.inbox if source else self.uploads
        """The frames that may serve the PLC."""
        self.streaming = bool(source and source.streaming)
        self.is_counted = not (self.streaming or config.free_running or config.trigger == "software")
        """Whether it takes one picture for each trigger by itself, so that only the count ties the two together."""
        self.in_order = bool(source and not source.writes_files)
        """Whether its frames come in the order in which they were taken."""
        usual_quiet_ms = _WIRED_QUIET_MS if self.in_order else _QUIET_MS
        self.quiet_s = (usual_quiet_ms if config.quiet_ms is None else config.quiet_ms) / 1000
        self.lag_s = config.delay_s(_QUIET_MS * self.is_counted) if source and source.writes_files else 0.0
        """How long after the gate has shut a file may still show the weld."""
        self.may_trail = self.is_counted and self.lag_s > 0
        """Whether files that keep coming after the gate has shut are the weld's, from a camera that is behind."""
        self._label = "" if is_alone else f"{self.name}: "

    def says(self, text: str) -> str:
        """The text, after this camera's name where there are several."""
        return text and self._label + text

    @property
    def problem(self) -> str:
        return self.says(self.source.problem) if self.source else ""

    @contextmanager
    def receiving(self, part_id: str | None) -> Iterator[float]:
        """Yields the `taken` of an upload, which is expected until the block ends."""
        key = object()
        self.uploads.expected[key] = shot = Shot(Frame(None), time.perf_counter(), part_id=part_id)
        try:
            yield shot.taken
        finally:
            del self.uploads.expected[key]
