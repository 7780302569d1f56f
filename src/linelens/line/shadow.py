"""Judges frames a second time, with shadow models, in the time that the line leaves over."""

import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import groupby
from operator import itemgetter

from linelens.line.history.images import Images
from linelens.line.history.store import History
from linelens.line.inspection import Inspection
from linelens.line.judging import CHUNK, judge_shots
from linelens.runtime.model import Model
from linelens.runtime.result import Result

_MAX_WAITING_BYTES, _MAX_WAITING = 128e6, 2000
_NAP_S = _BATCH_S = 0.005
_NICENESS = 10
"""Not the lowest: on a busy PC, a starved thread that holds the GIL would hold up all the others."""


class Shadows:
    """A shadow's result reaches the history alone. Frames that it has no time for are skipped, and counted."""

    def __init__(self, history: History, images: Images, is_hurried: Callable[[], bool]) -> None:
        """No frame is begun while the line `is_hurried`."""
        self._history, self._images, self._is_hurried = history, images, is_hurried
        self._waiting: deque[tuple[Inspection, Model]] = deque()
        self._judged: deque[tuple[Inspection, Model, Result]] = deque()
        self._bytes = self.skipped = 0
        self._batch_size = 1
        self._filled = threading.Condition()

    def offer(self, pairs: Sequence[tuple[Inspection, Model]]) -> None:
        """Take stored inspections of frames, each with its shadow model."""
        with self._filled:
            for pair in pairs:
                if self._bytes < _MAX_WAITING_BYTES and len(self._waiting) < _MAX_WAITING:
                    self._waiting.append(pair)
                    self._bytes += _size(pair[0])
                else:
                    self.skipped += 1
            self._filled.notify()

    def run(self, stop: threading.Event) -> None:
        _lower_priority()
        while not stop.is_set():
            with self._filled:
                self._filled.wait_for(lambda: self._waiting, 0.1)
            stop.wait(_NAP_S)  # lets the PLC read its result first, and a fast camera's frames gather
            while self._waiting and not (stop.is_set() or self._is_hurried()):
                self._judge_some()

    def store(self) -> None:
        """Not on the shadows' thread, which is too easily held up to hold the history's lock. Raises StorageError."""
        if not (judged := [self._judged.popleft() for _ in range(len(self._judged))]):
            return
        with self._filled:
            self._bytes -= sum(_size(live) for live, _, _ in judged)
        self._history.add_shadows(judged)
        self._images.offer([live for live, _, result in judged if result.verdict != live.result.verdict], disputed=True)

    def _judge_some(self) -> None:
        started = time.perf_counter()
        batch = [self._waiting.popleft() for _ in range(min(len(self._waiting), self._batch_size))]
        for model, alike in groupby(batch, itemgetter(1)):
            lives = [live for live, _ in alike]
            results = judge_shots(model, [live.shot for live in lives if live.shot])
            self._judged.extend((live, model, result) for live, result in zip(lives, results, strict=True))
        frame_s = max((time.perf_counter() - started) / len(batch), 1e-6)
        self._batch_size = min(max(int(_BATCH_S / frame_s), 1), CHUNK)


def _size(inspection: Inspection) -> int:
    return inspection.shot.size if inspection.shot else 0


def _lower_priority() -> None:
    """Of the calling thread, so that a live model comes first."""
    if sys.platform == "linux":
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), _NICENESS)
    elif sys.platform == "win32":
        import ctypes

        this_thread, below_normal = ctypes.c_void_p(-2), -1
        ctypes.windll.kernel32.SetThreadPriority(this_thread, below_normal)
