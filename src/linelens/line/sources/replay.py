"""Plays videos and pictures as a camera would give them."""

import math
import queue
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from linelens.core.errors import SettingsError
from linelens.frames.frame import Frame
from linelens.frames.sources import find_files, read_frames
from linelens.frames.view import View
from linelens.line.background import log
from linelens.line.config import SourceConfig
from linelens.line.inspection import Shot
from linelens.line.sources.base import Source, history_paths

_STILLS_PER_S = 5.0
_NAP_S = 0.002
_CATCH_UP_S = 1.0


class Replay(Source):
    """Like a camera, it does not wait for the judging loop: frames that find the inbox full are dropped."""

    def __init__(self, config: SourceConfig, history_folder: Path, view: View) -> None:
        super().__init__(config, view)
        if config.trigger not in ("", "software"):
            raise SettingsError(f'A replay takes trigger = "software" only, not {config.trigger!r}.')
        own = history_paths(history_folder)[1:]
        files = find_files([config.address])
        self._files = [path for path in files if not any(map(path.resolve().is_relative_to, own))]
        if not self._files:
            raise SettingsError(f"{config.address} holds no images or videos to replay.")
        self.streaming = not config.trigger
        self._triggers: queue.SimpleQueue[float] = queue.SimpleQueue()
        self._due = -math.inf

    def trigger(self) -> None:
        if self.config.trigger:
            self._triggers.put(time.perf_counter())

    def read(self, stop: threading.Event) -> None:
        for frame, period_s in self._frames():
            taken = self._await_turn(period_s, stop) if self.streaming else self._await_trigger(stop)
            if stop.is_set():
                return
            self.deliver(Shot(frame, taken))
        self.ended, self.problem = True, "the replay has ended"
        log.info("The replay has ended.")

    def _frames(self) -> Iterator[tuple[Frame, float]]:
        """Each frame, with the seconds from the one before."""
        period_s = 1 / (self.config.rate or _STILLS_PER_S)
        while True:
            for path in self._files:
                before_s = None
                for frame in read_frames(path, grey=self.grey):
                    if not self.config.rate and frame.time_s is not None and before_s is not None:
                        period_s = max(frame.time_s - before_s, 0.0)
                    before_s = frame.time_s
                    yield frame, period_s
            if not self.config.loop:
                return

    def _await_turn(self, period_s: float, stop: threading.Event) -> float:
        now = time.perf_counter()
        self._due = now if now - self._due > _CATCH_UP_S + period_s else self._due + period_s
        # Naps are never shorter than _NAP_S, so a fast video is delivered a few frames at a time.
        while now < self._due and not stop.wait(min(max(self._due - now, _NAP_S), 0.1)):
            self.alive()
            now = time.perf_counter()
        return now

    def _await_trigger(self, stop: threading.Event) -> float:
        while not stop.is_set():
            self.idle(time.perf_counter())
            try:
                return self._triggers.get(timeout=0.05)
            except queue.Empty:
                continue
        return math.inf
